"""What NumPy keeps in `numpy.lib`."""

from rocarray.lib import stride_tricks

__all__ = ["stride_tricks"]


def __dir__() -> list[str]:
    return __all__
