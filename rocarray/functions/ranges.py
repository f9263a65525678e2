"""NumPy's other ranges and grids."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_shape
from rocarray.functions.attributes import iscomplexobj, ndim
from rocarray.functions.creation import arange, empty, linspace, meshgrid
from rocarray.functions.joining import stack
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.runtime.device import DeviceLike

__all__ = ["geomspace", "indices", "logspace"]


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`base` to the power of each value of `linspace`."""
    powers = base ** linspace(start, stop, num, endpoint, device=device)
    return powers if dtype is None else powers.astype(dtype, copy=False)


def geomspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`num` values from `start` to `stop`, each the same multiple of the one before."""
    if any(ndim(each) or iscomplexobj(each) for each in (start, stop)):
        raise TypeError(f"geomspace: its bounds must be real numbers, not {start!r} and {stop!r}")
    first, last = float(start), float(stop)
    if not (first and last) or (first < 0) != (last < 0):
        raise ValueError(f"geomspace: {start} and {stop} must be both above 0 or both below it")
    exponents = math.log10(abs(first)), math.log10(abs(last))
    values = math.copysign(1, first) * logspace(*exponents, num, endpoint, device=device)
    if endpoint:
        values[-1:] = last
    values[:1] = first
    return values if dtype is None else values.astype(dtype, copy=False)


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
