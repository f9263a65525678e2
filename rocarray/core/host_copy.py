"""What `numpy.asarray(x)` gives: a copy that stands where NumPy's own array would be x itself.

It is read-only, because a write to it would be lost. It has x's strides, because code that has
read `x.strides` applies them to it.
"""

from __future__ import annotations

import mmap
import sys
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import as_strided

from rocarray.core import hazards, transfer
from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import overlap
from rocarray.runtime.blocks import identity_of

#: The gaps between the elements are fetched too while they at most double the copy.
_MOST_SPREAD = 2
_MAP_NORESERVE = 0x4000


class _Origin:
    """The base of a host copy. NumPy cannot make an array over it writable."""

    def __init__(self, x: ROCArray, memory: npt.NDArray[np.uint8]) -> None:
        self.memory = memory
        self.identity, self.offset, self.layout = identity_of(x._buffer), x._offset, x._layout
        interface = memory.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], True)}


def _arranged(x: ROCArray, memory: npt.NDArray[np.uint8]) -> npt.NDArray[Any]:
    return np.ndarray(x.shape, x.dtype, memory, -x._layout.low, x.strides)


def _span(x: ROCArray, *, with_base: bool) -> npt.NDArray[np.uint8]:
    """The bytes from x's lowest element to its highest, within all of its buffer if asked."""
    low, high = x._layout.low, x._layout.high
    hazards.force(x._buffer)
    if with_base and (free_list := x._buffer.free_list) is not None:
        memory = np.empty(free_list.size, np.uint8)
        transfer.fetch(x, memory, -x._offset)
        return memory[x._offset + low :][: high - low]
    if high - low <= _MOST_SPREAD * x.nbytes:
        memory = np.empty(high - low, np.uint8)
        transfer.fetch(x, memory, low)
        return memory
    # Only the pages that hold an element take memory.
    pages = mmap.mmap(-1, high - low, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    memory = np.frombuffer(pages, np.uint8)
    _arranged(x, memory)[...] = transfer.download(x)
    return memory


def host_copy(x: ROCArray, dtype: DType | None, copy: bool | None) -> npt.NDArray[Any]:
    """`x.__array__`. It is writable wherever NumPy would have made a copy too."""
    if copy is False:
        raise ValueError(f"NumPy cannot see an array on {x._device} without a copy")
    if copy or x._layout.is_scalar or not x.size or (dtype is not None and dtype != x.dtype):
        host = transfer.download(x)
        return host if dtype is None else host.astype(dtype, copy=False)
    # `as_strided` may reach all of a view's base, which is too much to fetch for other callers.
    caller = sys._getframe(1).f_back
    memory = _span(x, with_base=caller is not None and caller.f_code is as_strided.__code__)
    return _arranged(x, np.asarray(_Origin(x, memory)))


def stands_for(host: Any, x: ROCArray) -> bool:
    """Whether `host` is, or is a view of, a host copy of memory that meets x's."""
    while isinstance(host, np.ndarray):
        host = host.base
    if not isinstance(host, _Origin) or host.identity is not x._buffer.identity:
        return False
    return overlap(host.offset, host.layout, x._offset, x._layout)
