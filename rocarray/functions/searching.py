"""Looking elements up in a sorted array: `searchsorted` and `isin`."""

from __future__ import annotations

from typing import Literal

from rocarray import interrupts
from rocarray.core import evaluation, scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.core.terms import Scalar, Value
from rocarray.functions import reductions, trees
from rocarray.functions.arguments import (
    Input,
    as_array,
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.gathering import as_index_array, take
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.elementwise import OPS
from rocarray.primitives.search import CONTAINS, SEARCH
from rocarray.primitives.sort import sorted_rows
from rocarray.runtime.device import Device

__all__ = ["isin", "searchsorted"]


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> ROCArray:
    """Where each element of x2 belongs in x1, a vector in the ascending order of `sort`: int64.

    `side` chooses the place before or after equal elements. Integers of any two dtypes compare
    exactly. `sorter` holds the indices that sort x1; with it, the call waits for the device, to
    raise IndexError for one that is out of range.
    """
    operation = "searchsorted"
    device = common_device(operation, x1, x2, sorter)
    table, queries = as_array(operation, x1, device), as_input(operation, x2, device)
    if table.ndim != 1:
        raise ValueError(
            f"searchsorted: x1 must be a vector, not of shape {table.shape}; "
            "search one row at a time"
        )
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    if sorter is not None:
        table = _in_order(table, as_index_array(operation, sorter, device))

    dtype, shape = _search_dtype(table, queries), common_shape(operation, [queries])
    start, end = Scalar(0, dtypes.int64), Scalar(table.size, dtypes.int64)
    integral = dtypes.kind(dtype) in "iu"
    if isinstance(queries, int) and integral and queries not in dtypes.integer_range(dtype):
        return evaluation.compute(operation, device, end if queries > 0 else start, shape)
    arrays = [_converted(operation, device, each, dtype) for each in (table, queries)]
    places = bind(SEARCH, arrays, side == "right")
    if outside := _outside(queries, dtype):
        below, above = outside
        value = trees.select(below, start, trees.select(above, end, places))
        return evaluation.compute(operation, device, value, shape, row_major=True)
    return scalars.finished(places)


def _in_order(x: ROCArray, sorter: ROCArray) -> ROCArray:
    if dtypes.kind(sorter.dtype) not in "iu":
        raise TypeError(f"searchsorted: sorter must hold integers, not {sorter.dtype}; see argsort")
    if sorter.shape != x.shape:
        raise ValueError(
            f"searchsorted: sorter must have x1's shape {x.shape}, not {sorter.shape}; see argsort"
        )
    try:
        return take(x, sorter)
    except IndexError as error:
        interrupts.pass_on(error)
        reason = str(error).removeprefix("take: ")
        raise IndexError(f"searchsorted: in sorter, {reason}") from None


def isin(
    x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False, invert: bool = False
) -> ROCArray:
    """Whether each element of x1 equals some element of x2, or with `invert`, none.

    Elements compare as in `equal`: NaN is in nothing, and -0 is +0. As in NumPy, a Python float
    counts as a float64. It sorts a copy of x2.
    """
    device = common_device("isin", x1, x2)
    queries, table = as_input("isin", x1, device), as_input("isin", x2, device)
    if not isinstance(queries, ROCArray) or not isinstance(table, ROCArray):
        if dtypes.kind(common_dtype([queries, table])) in "fc":
            queries, table = _typed(queries), _typed(table)
        same = trees.build(OPS["not_equal" if invert else "equal"], [queries, table])
        shape = common_shape("isin", [queries, table])
        compared = evaluation.compute("isin", device, same, shape, row_major=True)
        if isinstance(table, ROCArray):
            compared = reductions.all(compared) if invert else reductions.any(compared)
        return scalars.mutable(compared)

    dtype = _search_dtype(table, queries)
    table = sorted_rows("isin", reshape(_converted("isin", device, table, dtype), -1))
    found = bind(CONTAINS, (table, _converted("isin", device, queries, dtype)), bool(invert))
    if outside := _outside(queries, dtype):
        absent = Scalar(bool(invert), dtypes.bool_)
        value = trees.select(trees.term("logical_or", *outside), absent, found)
        found = evaluation.compute("isin", device, value, found.shape, row_major=True)
    return scalars.mutable(found)


def _typed(x: Input) -> Input:
    """With a Python number in double precision, whatever it meets."""
    if isinstance(x, (ROCArray, Scalar, bool)):
        return x
    return Scalar(x, dtypes.complex128 if isinstance(x, complex) else dtypes.float64)


def _search_dtype(table: ROCArray, queries: Input) -> DType:
    """Integers are looked up in the table's dtype: int64 and uint64 have no exact common one."""
    if all(dtypes.kind(common_dtype([each])) in "iu" for each in (table, queries)):
        return table.dtype
    return common_dtype([table, queries])


def _outside(queries: Input, dtype: DType) -> tuple[Value, Value] | None:
    """Whether each query is below, and above, the range of `dtype`. None if none can be."""
    if common_dtype([dtype, queries]) == dtype:
        return None
    allowed = dtypes.integer_range(dtype)
    return (
        trees.build(OPS["less"], [queries, allowed[0]]),
        trees.build(OPS["greater"], [queries, allowed[-1]]),
    )


def _converted(operation: str, device: Device, x: Input, dtype: DType) -> ROCArray:
    if isinstance(x, ROCArray) and x.dtype == dtype:
        return x
    shape = common_shape(operation, [x])
    return evaluation.compute(operation, device, as_value(x, dtype), shape, row_major=True)
