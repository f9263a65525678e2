"""Special functions, named as in `scipy.special`."""
