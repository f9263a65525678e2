"""The methods and attributes that `ROCArray` shares with NumPy's ndarray.

Each is the function of the same name in the namespace, whose docstring gives the details.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rocarray.core.flat import Flat
from rocarray.core.late import operations

if TYPE_CHECKING:
    from rocarray.core.array import ArrayLike, ROCArray
    from rocarray.ir.dtypes import DTypeLike

    Axes = int | Sequence[int] | None
    Order = Literal["C", "F", "A", "K"] | None
    Out = ROCArray | None


class Flags(NamedTuple):
    """How an array lies in memory. As in NumPy, `flags["C_CONTIGUOUS"]` works too."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    def __getitem__(self, name: Any) -> bool:  # type: ignore[override]
        for field in self._fields:
            if name in (field.upper(), field[0].upper()):
                return bool(getattr(self, field))
        raise KeyError(f"flags: {name!r} is not C_CONTIGUOUS, F_CONTIGUOUS or WRITEABLE")


def _one_or_many(given: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` and `x.reshape((2, 3))` mean the same."""
    return given[0] if len(given) == 1 else given


class Methods:
    __slots__ = ()

    def _apply(self, name: str, /, *arguments: object, **options: object) -> ROCArray:
        result: ROCArray = operations[name](self, *arguments, **options)
        return result

    @property
    def real(self) -> ROCArray:
        """A view of the real parts."""
        return self._apply("part", 0)

    @real.setter
    def real(self, value: ArrayLike) -> None:
        self._apply("part", 0, to_write=True)[...] = value

    @property
    def imag(self) -> ROCArray:
        """A view of the imaginary parts. For a real array, zeros."""
        return self._apply("part", 1)

    @imag.setter
    def imag(self, value: ArrayLike) -> None:
        self._apply("part", 1, to_write=True)[...] = value

    @property
    def flags(self) -> Flags:
        return Flags(*operations["flags"](self))

    @property
    def flat(self) -> Flat:
        return Flat(self)  # type: ignore[arg-type]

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
    ) -> ROCArray:
        """The elements as `dtype`. With `copy=False`, this array if nothing is to change."""
        return self._apply("astype", dtype, copy=copy, order=order, casting=casting)

    def copy(self, order: Order = "C") -> ROCArray:
        """A new array with the same elements."""
        return self._apply("copied", order)

    def view(self, dtype: DTypeLike | None = None) -> ROCArray:
        """The same bytes as `dtype`. If its size differs, the last axis must be contiguous."""
        return self._apply("reinterpreted", dtype)

    def reshape(
        self, *shape: int | Sequence[int], order: Order = "C", copy: bool | None = None
    ) -> ROCArray:
        """The same elements in another shape: a view if that is possible."""
        return self._apply("reshape", _one_or_many(shape), order, copy=copy)

    def ravel(self, order: Order = "C") -> ROCArray:
        """The elements as a contiguous vector: a view if that is possible."""
        return self._apply("ravel", order)

    def flatten(self, order: Order = "C") -> ROCArray:
        """The elements as a new vector."""
        return self._apply("flattened", order, copy=True)

    def transpose(self, *axes: int | Sequence[int] | None) -> ROCArray:
        """A view with the axes in this order, or reversed."""
        return self._apply("transpose", _one_or_many(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> ROCArray:
        """A view with two axes exchanged."""
        return self._apply("swapaxes", axis1, axis2)

    def squeeze(self, axis: Axes = None) -> ROCArray:
        """A view without the given axes of size 1, or without all of them."""
        return self._apply("squeeze", axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ROCArray:
        """A view of a diagonal."""
        return self._apply("diagonal", offset, axis1, axis2)

    def fill(self, value: ArrayLike) -> None:
        """Set every element to `value`."""
        operations["setitem"](self, ..., value)

    def take(self, indices: ArrayLike, axis: int | None = None, **options: Any) -> ROCArray:
        """The slices at `indices` along `axis`."""
        return self._apply("take", indices, axis, **options)

    def put(self, indices: ArrayLike, values: ArrayLike, **options: Any) -> None:
        """Store `values` at these places of the flattened array."""
        operations["put"](self, indices, values, **options)

    def compress(self, condition: ArrayLike, axis: int | None = None, out: Out = None) -> ROCArray:
        """The slices along `axis` where `condition` is true."""
        result: ROCArray = operations["compress"](condition, self, axis, out)
        return result

    def repeat(self, repeats: ArrayLike, axis: int | None = None) -> ROCArray:
        """Each slice along `axis`, or each element, `repeats` times."""
        return self._apply("repeat", repeats, axis)

    def nonzero(self) -> tuple[ROCArray, ...]:
        """The coordinates of the elements that are not zero."""
        return tuple(operations["nonzero"](self))

    def sort(self, axis: int = -1, kind: str | None = None, **options: Any) -> None:
        """Sort in place along `axis`."""
        self.fill(self._apply("sort", axis, kind, **options))

    def argsort(self, axis: int | None = -1, kind: str | None = None, **options: Any) -> ROCArray:
        """The indices that sort along `axis`."""
        return self._apply("argsort", axis, kind, **options)

    def partition(self, kth: int | Sequence[int], axis: int = -1) -> None:
        """Put the k-th element in its sorted place, with no larger one before it, in place."""
        self.fill(self._apply("partition", kth, axis))

    def argpartition(self, kth: int | Sequence[int], axis: int | None = -1) -> ROCArray:
        """The indices that partition along `axis`."""
        return self._apply("argpartition", kth, axis)

    def searchsorted(
        self, v: ArrayLike, side: Literal["left", "right"] = "left", sorter: ArrayLike | None = None
    ) -> ROCArray:
        """Where each element of v belongs in this ascending vector."""
        return self._apply("searchsorted", v, side, sorter)

    def clip(
        self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Out = None
    ) -> ROCArray:
        """Each element raised to `min` and then lowered to `max`."""
        return self._apply("clip", min, max, out)

    def round(self, decimals: int = 0, out: Out = None) -> ROCArray:
        """Rounded to `decimals` places; halves go to the even digit."""
        return self._apply("around", decimals, out)

    def conj(self) -> ROCArray:
        """The complex conjugate; this array itself if it is not complex."""
        return self._apply("conjugated")

    conjugate = conj

    def dot(self, other: ArrayLike, /, out: Out = None) -> ROCArray:
        """The sum of products over the last axis, and the last but one of `other`."""
        return self._apply("dot", other, out)

    def trace(self, offset: int = 0, *arguments: Any, **options: Any) -> ROCArray:
        """The sum of a diagonal."""
        return self._apply("trace", offset, *arguments, **options)

    def sum(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """The sum. It also takes `dtype`, `out`, `keepdims`, `initial` and `where`."""
        return self._apply("sum", axis, *arguments, **options)

    def prod(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """The product. It also takes `dtype`, `out`, `keepdims`, `initial` and `where`."""
        return self._apply("prod", axis, *arguments, **options)

    def mean(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """The arithmetic mean. It also takes `dtype`, `out`, `keepdims` and `where`."""
        return self._apply("mean", axis, *arguments, **options)

    def var(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """The variance. It also takes `dtype`, `out`, `ddof` and `keepdims`."""
        return self._apply("var", axis, *arguments, **options)

    def std(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """The standard deviation. It also takes `dtype`, `out`, `ddof` and `keepdims`."""
        return self._apply("std", axis, *arguments, **options)

    def max(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """The largest element. It also takes `out`, `keepdims`, `initial` and `where`."""
        return self._apply("max", axis, *arguments, **options)

    def min(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """The smallest element. It also takes `out`, `keepdims`, `initial` and `where`."""
        return self._apply("min", axis, *arguments, **options)

    def any(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """Whether some element is not zero. It also takes `out`, `keepdims` and `where`."""
        return self._apply("any", axis, *arguments, **options)

    def all(self, axis: Axes = None, *arguments: Any, **options: Any) -> ROCArray:
        """Whether no element is zero. It also takes `out`, `keepdims` and `where`."""
        return self._apply("all", axis, *arguments, **options)

    def argmax(
        self, axis: int | None = None, out: Out = None, *, keepdims: bool = False
    ) -> ROCArray:
        """The index of the first largest element."""
        return self._apply("argmax", axis, out, keepdims=keepdims)

    def argmin(
        self, axis: int | None = None, out: Out = None, *, keepdims: bool = False
    ) -> ROCArray:
        """The index of the first smallest element."""
        return self._apply("argmin", axis, out, keepdims=keepdims)

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None
    ) -> ROCArray:
        """The running sum along `axis`, or through all the elements."""
        return self._apply("cumsum", axis, dtype, out)

    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None
    ) -> ROCArray:
        """The running product along `axis`, or through all the elements."""
        return self._apply("cumprod", axis, dtype, out)
