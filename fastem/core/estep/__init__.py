"""Passes over rows: one tile loop, and what is done with each tile."""
