"""Of `scipy.spatial`, the distances between sets of points."""

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.scipy.spatial import distance

__all__ = ["distance"]
__getattr__ = _refusal("spatial")


def __dir__() -> list[str]:
    return __all__
