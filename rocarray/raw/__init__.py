"""Kernels that users write, called as CuPy's are."""
