"""Every NumPy and Array API function, by topic. Each is plain Python over the primitives."""
