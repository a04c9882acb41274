"""A model, its statistics, and the M-step that leads from one to the other."""
