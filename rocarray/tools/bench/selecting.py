"""Workloads for scans, masks, index arrays and joining."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _running_sum(axis: int) -> Callable[..., Any]:
    def function(xp: Any, a: Any) -> Any:
        return (getattr(xp, "cumulative_sum", None) or xp.cumsum)(a, axis=axis)

    return function


def _concat(axis: int) -> Callable[..., Any]:
    return lambda xp, *arrays: (getattr(xp, "concat", None) or xp.concatenate)(arrays, axis=axis)


def _unseen(key: Any) -> Any:
    """The mask or the indices, which each call is then to count or to check as if they were new."""
    if isinstance(key, ROCArray):
        key._buffer.facts = None
    return key


def _take(xp: Any, a: Any, indices: Any) -> Any:
    return xp.take(a, _unseen(indices), axis=0)


def _add_at(xp: Any, a: Any, indices: Any, values: Any) -> Any:
    """Into a copy of a. PyTorch and JAX spell it their own ways."""
    if hasattr(a, "index_add"):
        return a.index_add(0, indices, values)
    if hasattr(a, "at"):
        return a.at[indices].add(values)
    out = a.copy()
    xp.add.at(out, _unseen(indices), values)
    return out


def _laplacian(xp: Any, a: Any) -> Any:
    return xp.roll(a, 1, 0) + xp.roll(a, -1, 0) + xp.roll(a, 1, 1) + xp.roll(a, -1, 1) - 4 * a


def cases(size: int) -> Iterator[tuple[str, Case]]:
    """Each case, after its group."""
    rows = size // 1024
    for label, shape, axis in (
        ("whole", (size,), 0),
        ("along rows", (rows, 1024), 1),
        ("down columns", (rows, 1024), 0),
    ):
        inputs = (Data(shape, low=0),)
        yield "scans", Case(f"cumulative sum, {label}", inputs, _running_sum(axis), tolerance=64)

    vector, mask = Data((size,)), Data((size,), dtypes.bool_)
    yield "selection", Case("a[mask]", (vector, mask), lambda xp, a, mask: a[_unseen(mask)])
    yield "selection", Case("nonzero", (mask,), lambda xp, mask: xp.nonzero(_unseen(mask)))
    elements, whole_rows = (
        Data((size // 4,), dtypes.int64, 0, size),
        Data((rows,), dtypes.int64, 0, rows),
    )
    yield "selection", Case("take, random elements", (vector, elements), _take)
    yield "selection", Case("take, random rows", (Data((rows, 1024)), whole_rows), _take)
    count, places = size // 4, size // 2048
    added = (Data((places,), low=0), Data((count,), dtypes.int64, 0, places), Data((count,), low=0))
    yield "selection", Case("add.at, 512 values to a place", added, _add_at, tolerance=64)

    yield "joining", Case("concat of 2", (Data((size // 2,)),) * 2, _concat(0))
    yield "joining", Case("concat of 8, side by side", (Data((rows, 128)),) * 8, _concat(1))
    yield "joining", Case("concat of 128 small", (Data((size // 4096,)),) * 128, _concat(0))
    grid = (Data((rows, 1024)),)
    yield "joining", Case("roll along rows", grid, lambda xp, a: xp.roll(a, 3, 1))
    yield "joining", Case("a Laplacian of four rolls", grid, _laplacian, scale=32)
