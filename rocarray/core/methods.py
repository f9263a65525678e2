"""The methods and attributes that `ROCArray` shares with NumPy's ndarray.

Each is the function of the same name in the namespace, whose docstring gives the details.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self, TypeAlias

from rocarray.core.flat import Flat
from rocarray.core.table import Table
from rocarray.ir.dtypes import DTypeLike

Axes: TypeAlias = int | Sequence[int] | None
Order: TypeAlias = Literal["C", "F", "A", "K", "c", "f", "a", "k"] | None
#: An array, a number, or host data.
ArrayLike: TypeAlias = Any


class Flags(NamedTuple):
    """How an array lies in memory. As in NumPy, `flags["C_CONTIGUOUS"]` works too."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool
    owndata: bool
    aligned: bool = True

    @property
    def forc(self) -> bool:
        return self.f_contiguous or self.c_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    def __getitem__(self, name: Any) -> bool:  # type: ignore[override]
        known = {each.upper(): each for each in (*self._fields, "forc", "fnc")}
        if found := known.get(name) or {each[0].upper(): each for each in self._fields}.get(name):
            return bool(getattr(self, found))
        raise KeyError(f"flags: {name!r} is not one of {', '.join(known)}")


def _one_or_many(given: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` and `x.reshape((2, 3))` mean the same."""
    return given[0] if len(given) == 1 else given


class Methods:
    __slots__ = ()

    _table: Table[Self]

    @property
    def real(self) -> Self:
        """A view of the real parts."""
        return self._table.part(self, 0)

    @real.setter
    def real(self, value: ArrayLike) -> None:
        self._table.part(self, 0, to_write=True).fill(value)

    @property
    def imag(self) -> Self:
        """A view of the imaginary parts. For a real array, zeros."""
        return self._table.part(self, 1)

    @imag.setter
    def imag(self, value: ArrayLike) -> None:
        self._table.part(self, 1, to_write=True).fill(value)

    @property
    def flags(self: Self) -> Flags:
        return Flags(*self._table.flags(self))

    @property
    def base(self) -> Self | None:
        """The array whose memory this one views; None if it has its own."""
        return self._table.base(self)

    @property
    def flat(self) -> Flat[Self]:
        return Flat(self, self._table)

    @flat.setter
    def flat(self, value: ArrayLike) -> None:
        self.flat[:] = value

    def astype(
        self,
        dtype: DTypeLike,
        order: Order = "K",
        casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Self:
        """The elements as `dtype`. With `copy=False`, this array if nothing is to change."""
        return self._table.astype(self, dtype, copy=copy, order=order, casting=casting)

    def copy(self, order: Order = "C") -> Self:
        """A new array with the same elements."""
        return self._table.copied(self, order)

    def view(self, dtype: DTypeLike | None = None) -> Self:
        """The same bytes as `dtype`. If its size differs, the last axis must be contiguous."""
        return self._table.reinterpreted(self, dtype)

    def byteswap(self, inplace: bool = False) -> Self:
        """With the bytes of each number reversed."""
        return self._table.byteswap(self, inplace)

    def dumps(self) -> bytes:
        """Its pickle."""
        return pickle.dumps(self)

    def dump(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write its pickle to a path or an open file."""
        write = Path(file).write_bytes if isinstance(file, (str, os.PathLike)) else file.write
        write(self.dumps())

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements in row-major order: as bytes, or as text if there is a `sep`."""
        self._table.tofile(self, fid, sep, format)

    def reshape(
        self, *shape: int | Sequence[int], order: Order = "C", copy: bool | None = None
    ) -> Self:
        """The same elements in another shape: a view if that is possible."""
        return self._table.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def ravel(self, order: Order = "C") -> Self:
        """The elements as a contiguous vector: a view if that is possible."""
        return self._table.ravel(self, order)

    def flatten(self, order: Order = "C") -> Self:
        """The elements as a new vector."""
        return self._table.flattened(self, order, copy=True)

    def transpose(self, *axes: int | Sequence[int] | None) -> Self:
        """A view with the axes in this order, or reversed."""
        return self._table.transpose(self, _one_or_many(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """A view with two axes exchanged."""
        return self._table.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axes = None) -> Self:
        """A view without the given axes of size 1, or without all of them."""
        return self._table.squeeze(self, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        """A view of a diagonal."""
        return self._table.diagonal(self, offset, axis1, axis2)

    def fill(self: Self, value: ArrayLike) -> None:
        """Set every element to `value`."""
        self._table.setitem(self, ..., value)

    def take(self, indices: ArrayLike, axis: int | None = None, **options: Any) -> Self:
        """The slices at `indices` along `axis`."""
        return self._table.take(self, indices, axis, **options)

    def put(self, indices: ArrayLike, values: ArrayLike, **options: Any) -> None:
        """Store `values` at these places of the flattened array."""
        self._table.put(self, indices, values, **options)

    def choose(self, choices: Any, out: Self | None = None, mode: str = "raise") -> Self:
        """At each place, the element of the array among `choices` that this one numbers."""
        return self._table.choose(self, choices, out, mode)

    def compress(
        self, condition: ArrayLike, axis: int | None = None, out: Self | None = None
    ) -> Self:
        """The slices along `axis` where `condition` is true."""
        return self._table.compress(condition, self, axis, out)

    def repeat(self, repeats: ArrayLike, axis: int | None = None) -> Self:
        """Each slice along `axis`, or each element, `repeats` times."""
        return self._table.repeat(self, repeats, axis)

    def nonzero(self) -> tuple[Self, ...]:
        """The coordinates of the elements that are not zero."""
        return tuple(self._table.nonzero(self))

    def sort(self, axis: int = -1, kind: str | None = None, **options: Any) -> None:
        """Sort in place along `axis`."""
        self.fill(self._table.sort(self, axis, kind, **options))

    def argsort(self, axis: int | None = -1, kind: str | None = None, **options: Any) -> Self:
        """The indices that sort along `axis`."""
        return self._table.argsort(self, axis, kind, **options)

    def partition(self, kth: int | Sequence[int], axis: int = -1) -> None:
        """Put the k-th element in its sorted place, with no larger one before it, in place."""
        self.fill(self._table.partition(self, kth, axis))

    def argpartition(self, kth: int | Sequence[int], axis: int | None = -1) -> Self:
        """The indices that partition along `axis`."""
        return self._table.argpartition(self, kth, axis)

    def searchsorted(
        self, v: ArrayLike, side: Literal["left", "right"] = "left", sorter: ArrayLike | None = None
    ) -> Self:
        """Where each element of v belongs in this ascending vector."""
        return self._table.searchsorted(self, v, side, sorter)

    def clip(
        self,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        out: Self | None = None,
        *,
        casting: str = "same_kind",
    ) -> Self:
        """Each element raised to `min` and then lowered to `max`."""
        return self._table.clip(self, min, max, out, casting=casting)

    def round(self, decimals: int = 0, out: Self | None = None) -> Self:
        """Rounded to `decimals` places; halves go to the even digit."""
        return self._table.around(self, decimals, out)

    def conj(self) -> Self:
        """The complex conjugate; this array itself if it is not complex."""
        return self._table.conjugated(self)

    conjugate = conj

    def dot(self, other: ArrayLike, /, out: Self | None = None) -> Self:
        """The sum of products over the last axis, and the last but one of `other`."""
        return self._table.dot(self, other, out)

    def trace(self, offset: int = 0, *arguments: Any, **options: Any) -> Self:
        """The sum of a diagonal."""
        return self._table.trace(self, offset, *arguments, **options)

    def sum(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """The sum. It also takes `dtype`, `out`, `keepdims`, `initial` and `where`."""
        return self._table.sum(self, axis, *arguments, **options)

    def prod(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """The product. It also takes `dtype`, `out`, `keepdims`, `initial` and `where`."""
        return self._table.prod(self, axis, *arguments, **options)

    def mean(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """The arithmetic mean. It also takes `dtype`, `out`, `keepdims` and `where`."""
        return self._table.mean(self, axis, *arguments, **options)

    def var(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """The variance. It also takes `dtype`, `out`, `ddof`, `keepdims`, `where` and `mean`."""
        return self._table.var(self, axis, *arguments, **options)

    def std(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """The standard deviation. It takes what `var` takes."""
        return self._table.std(self, axis, *arguments, **options)

    def max(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """The largest element. It also takes `out`, `keepdims`, `initial` and `where`."""
        return self._table.max(self, axis, *arguments, **options)

    def min(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """The smallest element. It also takes `out`, `keepdims`, `initial` and `where`."""
        return self._table.min(self, axis, *arguments, **options)

    def ptp(self, axis: Axes = None, out: Self | None = None, keepdims: bool = False) -> Self:
        """The largest element less the smallest."""
        return self._table.ptp(self, axis, out, keepdims)

    def any(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """Whether some element is not zero. It also takes `out`, `keepdims` and `where`."""
        return self._table.any(self, axis, *arguments, **options)

    def all(self, axis: Axes = None, *arguments: Any, **options: Any) -> Self:
        """Whether no element is zero. It also takes `out`, `keepdims` and `where`."""
        return self._table.all(self, axis, *arguments, **options)

    def argmax(
        self,
        axis: int | None = None,
        out: Self | None = None,
        *,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The index of the first largest element."""
        return self._table.argmax(self, axis, out, keepdims=keepdims, dtype=dtype)

    def argmin(
        self,
        axis: int | None = None,
        out: Self | None = None,
        *,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The index of the first smallest element."""
        return self._table.argmin(self, axis, out, keepdims=keepdims, dtype=dtype)

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Self | None = None
    ) -> Self:
        """The running sum along `axis`, or through all the elements."""
        return self._table.cumsum(self, axis, dtype, out)

    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Self | None = None
    ) -> Self:
        """The running product along `axis`, or through all the elements."""
        return self._table.cumprod(self, axis, dtype, out)
