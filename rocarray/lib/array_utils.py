"""What NumPy keeps in `numpy.lib.array_utils`."""

from __future__ import annotations

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from rocarray.core.array import ROCArray

__all__ = ["byte_bounds", "normalize_axis_index", "normalize_axis_tuple"]


def byte_bounds(a: ROCArray) -> tuple[int, int]:
    """The lowest address of an array's elements on its device, and the one past the highest."""
    first = int(a.data_ptr())
    return (first + a._layout.low, first + a._layout.high) if a.size else (first, first)


def __dir__() -> list[str]:
    return __all__
