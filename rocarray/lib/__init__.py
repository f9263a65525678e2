"""What NumPy keeps in `numpy.lib`."""

from rocarray.lib import stride_tricks

__all__ = ["stride_tricks"]
