"""NumPy's everyday functions that the standard lacks."""
