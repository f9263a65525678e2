"""NumPy's rarer questions about dtypes, shapes and memory."""

from __future__ import annotations

import math
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy import iterable, typename

from rocarray._version import __version__
from rocarray.core import hazards
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_arrays, common_dtype
from rocarray.functions.attributes import may_share_memory
from rocarray.functions.views import broadcast_to
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import broadcast_shapes
from rocarray.runtime.device import Device

# fmt: off
__all__ = [
    "broadcast", "common_type", "isfortran", "iterable", "min_scalar_type", "mintypecode",
    "shares_memory", "show_config", "typename",
]
# fmt: on


def common_type(*arrays: Any) -> type[Any]:
    """NumPy's scalar type of the floating dtype that holds them all. Integers count as float64."""
    found = [dtypes.of_data("common_type", x.dtype) for x in arrays]
    if dtypes.bool_ in found:
        raise TypeError("common_type: it takes arrays of numbers, not of bools")
    scalar: type[Any] = common_dtype([*map(dtypes.inexact, found)] or [dtypes.float16]).type
    return scalar


def min_scalar_type(a: Any, /) -> DType:
    """The narrowest dtype of its kind that holds a number, which waits; an array's own dtype."""
    if isinstance(a, (list, tuple)):
        return as_arrays("min_scalar_type", a)[0].dtype
    if isinstance(a, ROCArray) and a.ndim:
        return a.dtype
    return np.min_scalar_type(a.get() if isinstance(a, ROCArray) else a)


def mintypecode(typechars: Iterable[Any], typeset: str = "GDFgdf", default: str = "d") -> str:
    """The letter of the narrowest dtype in `typeset` that holds these letters' or arrays'."""
    letters = [each.dtype.char if isinstance(each, ROCArray) else each for each in typechars]
    return np.mintypecode(letters, typeset, default)


def isfortran(a: Any) -> bool:
    """Whether the array is column-major, and not also row-major."""
    return bool(a.flags.f_contiguous and not a.flags.c_contiguous)


def _outline(x: ROCArray, address: int) -> Any:
    """A NumPy array that lies as x would at `address`. It must never be read."""
    interface = {"data": (address, True), "shape": x.shape, "strides": x.strides}
    interface |= {"typestr": f"|V{x.itemsize}", "version": 3}  # type: ignore[dict-item]
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def shares_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether two arrays have a byte in common, decided exactly by NumPy's solver."""
    options: dict[str, Any] = {} if max_work is None else {"max_work": max_work}
    if not isinstance(a, ROCArray) and not isinstance(b, ROCArray):
        return np.shares_memory(a, b, **options)
    if not may_share_memory(a, b):
        return False
    if a is b or not (isinstance(a, ROCArray) and isinstance(b, ROCArray)):
        return True
    apart = hazards.distance((a._buffer, a._offset, a._layout), (b._buffer, b._offset, b._layout))
    start = 1 << 60
    return np.shares_memory(_outline(a, start), _outline(b, start + (apart or 0)), **options)


class broadcast:
    """The shape that arrays broadcast to, and `values`: a view of each in that shape.

    Iterating gives a tuple of elements for each place.
    """

    def __init__(self, *arrays: ArrayLike) -> None:
        given = as_arrays("broadcast", *arrays)
        self.shape = broadcast_shapes("broadcast", *(x.shape for x in given))
        self.size, self.numiter = math.prod(self.shape), len(given)
        self.ndim = self.nd = len(self.shape)
        self.values = tuple(broadcast_to(x, self.shape) for x in given)

    def __iter__(self) -> Iterator[tuple[ROCArray, ...]]:
        return (tuple(x[place] for x in self.values) for place in np.ndindex(self.shape))


def show_config() -> None:
    """Print the versions and the default device. `python -m rocarray doctor` tells far more."""
    device = Device()
    print(f"rocarray {__version__}, NumPy {np.__version__}")
    print(f"default device: {device}, {device.model} ({device.arch})")
    print(f"features: {dict(device.features)}")
