"""Arithmetic on SIMD vectors and raw pointers. Nothing here checks its input or allocates."""
