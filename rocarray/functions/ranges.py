"""Grids of coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_shape
from rocarray.functions.attributes import iscomplexobj
from rocarray.functions.creation import arange, empty, meshgrid
from rocarray.functions.joining import stack
from rocarray.functions.views import broadcast_to, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.runtime.device import DeviceLike

__all__ = ["indices", "mgrid", "ogrid"]


def indices(
    dimensions: Sequence[int],
    dtype: DTypeLike = dtypes.int64,
    sparse: bool = False,
    *,
    device: DeviceLike = None,
) -> ROCArray | tuple[ROCArray, ...]:
    """Each element's coordinates, along a new first axis; if `sparse`, arrays that broadcast so."""
    vectors = [arange(n, dtype=dtype, device=device) for n in as_shape("indices", dimensions)]
    grids = meshgrid(*vectors, indexing="ij", sparse=sparse, copy=False)
    if sparse:
        return grids
    return stack(grids) if grids else empty(0, dtype, device=device)


class Grid:
    """Evenly spaced coordinates, made by indexing with one slice for each axis.

    An imaginary step is a number of points, and then the stop is included: `mgrid[0:1:5j]`.
    """

    def __init__(self, name: str, doc: str, *, sparse: bool) -> None:
        self._name, self.__doc__, self._sparse = name, doc, sparse

    def __repr__(self) -> str:
        return f"rocarray.{self._name}"

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        spans = [self._bounds(each) for each in (key if isinstance(key, tuple) else (key,))]
        if isinstance(key, slice) and not iscomplexobj(key.step):
            return arange(*spans[0])
        dtype = np.result_type(
            0, *[n for start, stop, step in spans for n in (start, stop, abs(step))]
        )
        vectors = [_spaced(*span, dtype) for span in spans]
        if isinstance(key, slice):
            return vectors[0]
        shape = [x.size for x in vectors]
        lines = [
            reshape(x, [x.size if other == axis else 1 for other in range(len(shape))])
            for axis, x in enumerate(vectors)
        ]
        if self._sparse:
            return tuple(lines)
        return stack([broadcast_to(x, shape) for x in lines]) if lines else empty(0, dtype)

    def _bounds(self, entry: Any) -> tuple[Any, Any, Any]:
        """A slice's start, stop and step, as numbers on the host."""
        if not isinstance(entry, slice) or entry.stop is None:
            raise TypeError(
                f"{self._name}: it takes a slice with a stop for each axis, as in "
                f"{self._name}[0:3, 0:1:5j], not {entry!r}"
            )
        given = (entry.start, entry.stop, entry.step)
        start, stop, step = (n.get()[()] if isinstance(n, ROCArray) else n for n in given)
        if step == 0 and not iscomplexobj(step):
            raise ValueError(f"{self._name}: the step of {entry} must not be 0")
        return 0 if start is None else start, stop, 1 if step is None else step


def _spaced(start: Any, stop: Any, step: Any, dtype: DType) -> ROCArray:
    """One axis of a grid, rounded as NumPy's is."""
    if iscomplexobj(step):
        count = int(abs(step))
        step = 1 if count == 1 else (stop - start) / float(count - 1)
    else:
        count = max(math.ceil((stop - start) / step), 0)
    counts = arange(count, dtype=dtype)
    return counts if (start, step) == (0, 1) else (counts * step + start).astype(dtype, copy=False)


mgrid = Grid(
    "mgrid",
    "`mgrid[0:3, 0:1:5j]`: each point's coordinates, along a new first axis. `5j` is 5 points.",
    sparse=False,
)
ogrid = Grid("ogrid", "`mgrid`, as one array for each axis, which broadcast together.", sparse=True)
