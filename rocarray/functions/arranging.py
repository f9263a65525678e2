"""NumPy's ways to turn, stack and split arrays, in terms of the standard's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import (
    as_array,
    as_axes,
    as_axis,
    as_integer,
    as_integers,
    as_viewed,
    check_view_count,
)
from rocarray.functions.joining import along, as_pieces, concat
from rocarray.functions.outputs import Casting, Order, by_columns
from rocarray.functions.views import flip, moveaxis, permute_dims, reshape
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.order import broadcast_order

# fmt: off
__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "column_stack", "dsplit",
    "dstack", "fliplr", "flipud", "hsplit", "hstack", "ravel", "rollaxis", "rot90", "split",
    "swapaxes", "transpose", "vsplit", "vstack",
]
# fmt: on

_Cuts = int | Sequence[int] | ROCArray
#: An array, or numbers in a list.
Values: TypeAlias = "ArrayLike | Sequence[complex]"


def as_vector(operation: str, name: str, x: ROCArray) -> ROCArray:
    """x, if it is a vector; a number becomes one."""
    if x.ndim > 1:
        raise ValueError(f"{operation}: {name} must be a vector, not of shape {x.shape}")
    return x if x.ndim else x[None]


def along_axis(vector: ROCArray, axis: int, ndim: int) -> ROCArray:
    """A view of a vector that broadcasts along every other axis of `ndim`."""
    return vector[(slice(None), *[None] * (ndim - axis - 1))]


def flattened(x: ROCArray, order: Order, *, copy: bool) -> ROCArray:
    if order in ("K", "k"):
        x = permute_dims(x, broadcast_order(x.shape, x._layout))
    elif by_columns("ravel", order, x):
        x = x.T
    if copy or not x._layout.contiguous:
        return storage.owning(reshape(evaluation.copy(x, "ravel"), -1))
    return reshape(x, -1)


def ravel(a: ArrayLike, /, order: Order = "C") -> ROCArray:
    """The elements as a contiguous vector: a view if they already lie so, else a copy."""
    has_gaps = isinstance(a, np.ndarray) and not (a.flags.c_contiguous or a.flags.f_contiguous)
    return flattened((as_array if has_gaps else as_viewed)("ravel", a), order, copy=False)


def transpose(a: ArrayLike, /, axes: Sequence[int] | None = None) -> ROCArray:
    """A view with the axes in the given order, or reversed."""
    x = as_viewed("transpose", a)
    return x.T if axes is None else permute_dims(x, axes)


def swapaxes(a: ArrayLike, /, axis1: int, axis2: int) -> ROCArray:
    """A view with two axes exchanged."""
    x = as_viewed("swapaxes", a)
    first, second = (as_axis("swapaxes", axis, x.ndim) for axis in (axis1, axis2))
    return permute_dims(x, [{first: second, second: first}.get(n, n) for n in range(x.ndim)])


def rollaxis(a: ArrayLike, /, axis: int, start: int = 0) -> ROCArray:
    """A view with `axis` moved to lie before the axis that is now at `start`."""
    x = as_viewed("rollaxis", a)
    moved = as_axis("rollaxis", axis, x.ndim)
    before = x.ndim if start == x.ndim else as_axis("rollaxis", start, x.ndim)
    return moveaxis(x, moved, before - (moved < before))


def _having_axis(operation: str, given: ArrayLike, axis: int) -> ROCArray:
    x = as_viewed(operation, given)
    if x.ndim <= axis:
        raise ValueError(f"{operation}: it needs {axis + 1} or more axes, not shape {x.shape}")
    return x


def flipud(m: ArrayLike, /) -> ROCArray:
    """A view with the rows in reverse order."""
    return flip(_having_axis("flipud", m, 0), 0)


def fliplr(m: ArrayLike, /) -> ROCArray:
    """A view with the columns in reverse order."""
    return flip(_having_axis("fliplr", m, 1), 1)


def rot90(m: ArrayLike, /, k: int = 1, axes: Sequence[int] = (0, 1)) -> ROCArray:
    """A view turned by k right angles, from the first of `axes` toward the second."""
    x = as_viewed("rot90", m)
    plane, turns = as_axes("rot90", axes, x.ndim), as_integer("rot90", "k", k) % 4
    if len(plane) != 2:
        raise ValueError(f"rot90: axes must name two axes, not {axes}")
    flipped = flip(x, ((), plane[1:], plane, plane[:1])[turns])
    return swapaxes(flipped, *plane) if turns % 2 else flipped


def _vector(x: ROCArray) -> ROCArray:
    return x if x.ndim else x[None]


def _rows(x: ROCArray) -> ROCArray:
    return x if x.ndim > 1 else _vector(x)[None]


def _columns(x: ROCArray) -> ROCArray:
    return x if x.ndim > 1 else _vector(x)[:, None]


def _layers(x: ROCArray) -> ROCArray:
    return x if x.ndim > 2 else _rows(x)[..., None]


def _each(operation: str, widen: Callable[[ROCArray], ROCArray], given: Sequence[ArrayLike]) -> Any:
    results = tuple(widen(as_viewed(operation, each)) for each in given)
    return results[0] if len(results) == 1 else results


@overload
def atleast_1d(a: ArrayLike, /) -> ROCArray: ...
@overload
def atleast_1d(a: ArrayLike, b: ArrayLike, /, *more: ArrayLike) -> tuple[ROCArray, ...]: ...
def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each array, with a number seen as shape (1,)."""
    return _each("atleast_1d", _vector, arrays)


@overload
def atleast_2d(a: ArrayLike, /) -> ROCArray: ...
@overload
def atleast_2d(a: ArrayLike, b: ArrayLike, /, *more: ArrayLike) -> tuple[ROCArray, ...]: ...
def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each array, with a vector seen as shape (1, N)."""
    return _each("atleast_2d", _rows, arrays)


@overload
def atleast_3d(a: ArrayLike, /) -> ROCArray: ...
@overload
def atleast_3d(a: ArrayLike, b: ArrayLike, /, *more: ArrayLike) -> tuple[ROCArray, ...]: ...
def atleast_3d(*arrays: ArrayLike) -> Any:
    """Each array, with a vector seen as shape (1, N, 1) and a matrix as (M, N, 1)."""
    return _each("atleast_3d", _layers, arrays)


def hstack(
    tup: Sequence[ArrayLike], /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> ROCArray:
    """Vectors end to end; other arrays side by side along axis 1."""
    pieces = [_vector(x) for x in as_pieces("hstack", tup)]
    return concat(pieces, int(pieces[0].ndim > 1), dtype=dtype, casting=casting)


def vstack(
    tup: Sequence[ArrayLike], /, *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> ROCArray:
    """The arrays one below another. A vector is a row."""
    return concat([_rows(x) for x in as_pieces("vstack", tup)], 0, dtype=dtype, casting=casting)


def dstack(tup: Sequence[ArrayLike], /) -> ROCArray:
    """The arrays one behind another along axis 2, after `atleast_3d`."""
    return concat([_layers(x) for x in as_pieces("dstack", tup)], 2)


def column_stack(tup: Sequence[ArrayLike], /) -> ROCArray:
    """The arrays side by side. A vector is a column."""
    return concat([_columns(x) for x in as_pieces("column_stack", tup)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ROCArray:
    """A new array of `arr` and then `values` along `axis`; both are flattened for None."""
    return concat(as_pieces("append", [arr, values]), axis)


def _split(operation: str, x: ROCArray, cuts: _Cuts, axis: int, *, evenly: bool) -> list[ROCArray]:
    axis = as_axis(operation, axis, x.ndim)
    extent = x.shape[axis]
    given = cuts.tolist() if isinstance(cuts, ROCArray) else cuts
    if isinstance(given, Sequence) or getattr(given, "ndim", 0) > 0:
        bounds = [0, *as_integers(operation, "each index", given), extent]
    else:
        count = as_integer(operation, "the number of sections", given)
        if count < 1:
            raise ValueError(f"{operation}: the number of sections must be 1 or more, not {count}")
        each, spare = divmod(extent, count)
        if evenly and spare:
            raise ValueError(
                f"{operation}: an axis of size {extent} has no {count} equal sections; "
                "array_split allows unequal ones"
            )
        check_view_count(operation, count)
        bounds = [n * each + min(n, spare) for n in range(count + 1)]
    return [along(x, axis, start, stop) for start, stop in itertools.pairwise(bounds)]


def split(ary: ArrayLike, /, indices_or_sections: _Cuts, axis: int = 0) -> list[ROCArray]:
    """Views of that many equal sections along `axis`, or of those between the given indices."""
    return _split("split", as_viewed("split", ary), indices_or_sections, axis, evenly=True)


def array_split(ary: ArrayLike, /, indices_or_sections: _Cuts, axis: int = 0) -> list[ROCArray]:
    """`split`, but the first sections may be one longer than the rest."""
    x = as_viewed("array_split", ary)
    return _split("array_split", x, indices_or_sections, axis, evenly=False)


def hsplit(ary: ArrayLike, /, indices_or_sections: _Cuts) -> list[ROCArray]:
    """`split` along axis 1, or along a vector."""
    x = _having_axis("hsplit", ary, 0)
    return _split("hsplit", x, indices_or_sections, int(x.ndim > 1), evenly=True)


def vsplit(ary: ArrayLike, /, indices_or_sections: _Cuts) -> list[ROCArray]:
    """`split` along axis 0."""
    return _split("vsplit", _having_axis("vsplit", ary, 1), indices_or_sections, 0, evenly=True)


def dsplit(ary: ArrayLike, /, indices_or_sections: _Cuts) -> list[ROCArray]:
    """`split` along axis 2."""
    return _split("dsplit", _having_axis("dsplit", ary, 2), indices_or_sections, 2, evenly=True)
