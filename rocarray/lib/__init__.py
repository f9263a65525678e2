"""What NumPy keeps in `numpy.lib`."""
