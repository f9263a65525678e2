"""Sparse matrices' operators, elementwise functions and reductions."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any, Self

import rocarray as xp
from rocarray.core.array import OPERANDS, ROCArray
from rocarray.core.terms import STAND_INS
from rocarray.functions.arguments import as_array, as_axes, common_device
from rocarray.functions.outputs import into
from rocarray.functions.reductions import total_dtype
from rocarray.ir import dtypes
from rocarray.scipy.lacking import lacking
from rocarray.scipy.sparse.pattern import Pattern
from rocarray.scipy.sparse.products import regrouped, times_dense, times_sparse
from rocarray.scipy.sparse.sources import from_dense, is_scipys, own
from rocarray.scipy.sparse.storage import Stored, built, wrapped

_Function = Callable[[Any, Any], Any]
#: Those that leave a zero a zero, and so are methods.
_OF_ENTRIES = """arcsin arcsinh arctan arctanh ceil deg2rad expm1 floor log1p rad2deg rint sign sin
sinh sqrt tan tanh trunc"""


def is_number(x: Any) -> bool:
    return type(x) in STAND_INS or getattr(x, "ndim", None) == 0 or isinstance(x, numbers.Number)


def _operator(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """It gets one of ours, a number, or a dense array on its device."""

    def apply(self: Stored, other: Any) -> Any:
        if type(other) is not ROCArray:
            if isinstance(other, Stored) or is_scipys(other):
                other = own(other, self.device)
                common_device(method.__name__, self._data, other._data)
            elif not (isinstance(other, OPERANDS) or type(other) in STAND_INS):
                return NotImplemented
            elif not is_number(other):
                other = as_array(method.__name__, other, self.device)
        elif other._device is not self._data._device:
            common_device(method.__name__, self._data, other)
        return method(self, other)

    return apply


def _first_places(
    data: ROCArray, lines: ROCArray, places: ROCArray, best: ROCArray, length: int, explicit: bool
) -> ROCArray:
    """Where each line first has its `best` value. The entries are in order, and none repeats."""
    found = xp.full_like(best, length, dtypes.int64)
    places = places.astype(dtypes.int64)
    xp.minimum.at(found, lines, xp.where((data == best[lines]) | xp.isnan(data), places, length))
    if explicit:
        return found % length
    # The first zero that is not stored follows the entries that leave no gap from the start.
    ranks = xp.arange(data.size, device=data.device) - xp.searchsorted(lines, lines)
    gaps = xp.zeros_like(found)
    xp.add.at(gaps, lines, (ranks == places).astype(dtypes.int64))
    return xp.where(best == 0, xp.minimum(found, gaps), found)


class Arithmetic(Stored):
    def _like(self, other: Stored) -> Any:
        """In the format that SciPy gives an operation's result."""
        return own(other, self.device, self._is_array).asformat(
            "csc" if self.format == "csc" else "csr"
        )

    def _entrywise(self, function: Callable[[ROCArray], ROCArray]) -> Self:
        whole = self._canonical()
        return whole._with(function(whole._data))

    def _combined(self, other: Any, function: _Function) -> Any:
        """A function of each pair of elements, as a sparse array."""
        if isinstance(other, Stored) and other.shape != self.shape:
            raise ValueError(
                f"sparse arrays of shapes {self.shape} and {other.shape} are inconsistent"
            )
        zero = xp.zeros((), self.dtype, device=self.device)
        if isinstance(other, Stored) and not function(zero, xp.zeros_like(zero, dtype=other.dtype)):
            rows, columns = map(
                xp.concat, zip(self._coordinates(), other._coordinates(), strict=True)
            )
            how = Pattern(self._sizes, columns, majors=rows).canonical()
            left = regrouped(how, xp.pad(self._data, (0, other.nnz)))
            right = regrouped(how, xp.pad(other._data, (self.nnz, 0)))
            found = wrapped(
                "coo", self._is_array, function(left, right), how.pattern, False, self._ndim
            )
        elif is_number(other) and not function(zero, other):
            found = self._entrywise(lambda x: function(x, other))
        else:  # the zeros do not stay
            dense = other.toarray() if isinstance(other, Stored) else other
            return self._like(from_dense(function(self.toarray(), dense)))
        return self._like(found._without_zeros())

    def _with_any(self, other: Any, function: _Function) -> Any:
        """Beside a dense array, the result is dense."""
        is_dense = type(other) is ROCArray and other.ndim
        return function(self.toarray(), other) if is_dense else self._combined(other, function)

    def _added(self, other: Any, function: _Function) -> Any:
        if is_number(other) and other != 0:
            raise NotImplementedError(
                "a number cannot be added to a sparse array; add it to toarray()"
            )
        if is_number(other):  # zero, which does not promote
            return self._with(function(self._data, xp.zeros_like(self._data)))
        return self._with_any(other, function)

    def _scaled(self, other: Any, function: _Function) -> Any:
        """By a number, or at the stored entries by an array that broadcasts."""
        whole: Any = self._merged_if_exact()
        if is_number(other):
            return whole._with(function(whole._data, other))
        shape = xp.broadcast_shapes(self.shape, other.shape)
        if len(shape) > 2:
            raise lacking("multiply", f"a sparse array of shape {shape}")
        for axis, (have, want) in enumerate(zip(self._sizes, (1, *shape)[-2:], strict=True)):
            if have != want:
                whole = whole._repeated(axis, want)
        rows, columns = whole._coordinates()
        dense = xp.broadcast_to(other, whole._sizes)
        return built(
            "coo", self._is_array, shape, rows, columns, function(whole._data, dense[rows, columns])
        )

    def _repeated(self, axis: int, times: int) -> Any:
        """Broadcast along an axis of length 1."""
        pair, shape = [xp.tile(each, times) for each in self._coordinates()], list(self._sizes)
        pair[axis], shape[axis] = xp.arange(times, device=self.device).repeat(self.nnz), times
        return built(
            "coo", self._is_array, tuple(shape), pair[0], pair[1], xp.tile(self._data, times)
        )

    @_operator
    def multiply(self, other: Any) -> Any:
        """The product, element by element. It broadcasts."""
        if not isinstance(other, Stored):
            return self._scaled(other, operator.mul)
        if other.shape == self.shape:
            return self._combined(other, operator.mul)
        large, small = sorted([self, own(other, self.device)], key=lambda x: -math.prod(x.shape))
        return self._like(large._scaled(small.toarray(), operator.mul)._without_zeros())

    @_operator
    def __truediv__(self, other: Any) -> Any:
        # As in SciPy, float32 over anything but a dense array gives float64.
        is_widened = self.dtype == dtypes.float32 and (
            is_number(other) or isinstance(other, Stored)
        )
        whole = self._with(self._data.astype(dtypes.float64)) if is_widened else self
        if isinstance(other, Stored):
            return whole.toarray() / other.toarray()
        return whole._scaled(other, operator.truediv)

    @_operator
    def __matmul__(self, other: Any) -> Any:
        if is_number(other):
            raise ValueError("matmul: a number is no operand; use * instead")
        if other.shape[-min(other.ndim, 2)] != self._sizes[1] or other.ndim > 2:
            raise ValueError(
                f"matmul: dimension mismatch, of shapes {self.shape} and {other.shape}"
            )
        if type(other) is ROCArray:
            found = times_dense(*self._grouped(), other)
            return found[0] if self._ndim == 1 else found
        right = other.reshape(-1, 1) if other.ndim == 1 else other
        rows, columns, data = map(
            xp.concat, zip(*times_sparse(*self._grouped(), *right._grouped()), strict=True)
        )
        shape = (*self.shape[:-1], *other.shape[1:])
        if not shape:
            return data.sum(dtype=data.dtype)
        rows, columns = (columns, rows) if other.ndim == 1 else (rows, columns)
        product = built("csr", self._is_array, shape, rows, columns, data)._without_zeros()
        return self._like(product) if len(shape) == 2 else product.tocoo()

    @_operator
    def __rmatmul__(self, other: Any) -> Any:
        if is_number(other):
            raise ValueError("matmul: a number is no operand; use * instead")
        if isinstance(other, Stored):
            return own(other, self.device) @ self
        found = self.T @ other.reshape(math.prod(other.shape[:-1]), other.shape[-1]).T
        return found.T.reshape((*other.shape[:-1], *self.shape[1:]))[()]

    def dot(self, other: Any) -> Any:
        return self * other if is_number(other) else self @ other

    __add__ = __radd__ = _operator(lambda x, y: x._added(y, operator.add))
    __sub__ = _operator(lambda x, y: x._added(y, operator.sub))
    __rsub__ = _operator(lambda x, y: x._added(y, lambda a, b: b - a))
    __eq__ = _operator(lambda x, y: x._with_any(y, operator.eq))
    __ne__ = _operator(lambda x, y: x._with_any(y, operator.ne))
    __lt__ = _operator(lambda x, y: x._with_any(y, operator.lt))
    __le__ = _operator(lambda x, y: x._with_any(y, operator.le))
    __gt__ = _operator(lambda x, y: x._with_any(y, operator.gt))
    __ge__ = _operator(lambda x, y: x._with_any(y, operator.ge))
    maximum = _operator(lambda x, y: x._with_any(y, xp.maximum))
    minimum = _operator(lambda x, y: x._with_any(y, xp.minimum))

    def __imul__(self, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        self._data *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        if not is_number(other):
            return NotImplemented
        self._data /= other
        return self

    def __neg__(self) -> Self:
        return self._with(-self._data)

    def __abs__(self) -> Self:
        return self._entrywise(xp.abs)

    def __round__(self, ndigits: int = 0) -> Self:
        return self._entrywise(lambda x: x.round(ndigits))

    def power(self, n: Any, dtype: Any = None) -> Self:
        """Each entry to a power, which is a number other than 0."""
        if not is_number(n) or n == 0:
            raise NotImplementedError(f"power: to {n}, the zeros would not stay; use toarray()")
        return self._entrywise(lambda x: (x if dtype is None else x.astype(dtype)) ** n)

    def conjugate(self, copy: bool = True) -> Self:
        return (
            self._with(self._data.conj())
            if self.dtype.kind == "c"
            else self.copy()
            if copy
            else self
        )

    conj = conjugate

    @property
    def real(self) -> Self:
        return self._with(self._data.real)

    @property
    def imag(self) -> Self:
        return self._with(self._data.imag)

    def _axis(self, operation: str, axis: Any) -> int | None:
        """None for all."""
        axes = as_axes(operation, axis, self._ndim)
        return None if len(axes) == self._ndim else axes[0]

    def _shaped(self, found: ROCArray, axis: int) -> ROCArray:
        return found if self._is_array else xp.expand_dims(found, axis)

    def sum(self, axis: Any = None, dtype: Any = None, out: ROCArray | None = None) -> ROCArray:
        """Dense. Along an axis, that of a `_matrix` has two axes."""
        whole = self._merged_if_exact()
        if (axis := self._axis("sum", axis)) is None:
            return into("sum", out, whole._data.sum(dtype=dtype))
        pattern, data = whole._grouped(axis == 0)
        data = data.astype(total_dtype("sum", data, dtype, None), copy=False)
        return into("sum", out, self._shaped(times_dense(pattern, data, None), axis))

    def mean(self, axis: Any = None, dtype: Any = None, out: ROCArray | None = None) -> ROCArray:
        count = math.prod(self.shape[each] for each in as_axes("mean", axis, self._ndim))
        found = self.sum(axis, dtypes.widened(usual := dtypes.inexact(self.dtype))) / count
        return into("mean", out, found.astype(usual if dtype is None else dtype, copy=False))

    def _extreme(self, name: str, axis: Any, out: None, explicit: bool) -> Any:
        axis, whole, better = self._axis(name, axis), self._canonical(), getattr(xp, f"{name}imum")
        length = math.prod(self.shape) if axis is None else self.shape[axis]
        if out is not None or not length:
            raise ValueError(
                f"{name}: it takes no out, and needs elements; the shape is {self.shape}"
            )
        zero = xp.zeros((), self.dtype, device=self.device)
        if axis is None:
            best = getattr(whole._data, name)() if whole.nnz else zero[()]
            return best if explicit or whole.nnz == length else better(best, zero)
        pattern, data = whole._grouped(axis == 0)
        counts, found = pattern.lengths(), xp.zeros_like(zero, shape=pattern.sizes[0])
        if whole.nnz:
            found[pattern.majors()] = data
            better.at(found, pattern.majors(), data)
        found = found if explicit else xp.where(counts < length, better(found, zero), found)
        return from_dense(self._shaped(found, axis), self._is_array)

    def max(self, axis: Any = None, out: None = None, *, explicit: bool = False) -> Any:
        """The zeros that are not stored count too, unless `explicit`. Along an axis it is COO."""
        return self._extreme("max", axis, out, explicit)

    def min(self, axis: Any = None, out: None = None, *, explicit: bool = False) -> Any:
        """As `max`."""
        return self._extreme("min", axis, out, explicit)

    def _place_of(self, name: str, axis: Any, out: None, explicit: bool) -> int | ROCArray:
        axis, whole = self._axis(f"arg{name}", axis), self._canonical()
        if explicit and axis is None:
            raise lacking(f"arg{name}", "explicit without an axis")
        best = whole._extreme(name, axis, out, explicit)
        best = best.reshape(1) if axis is None else best.toarray().ravel()
        if axis is None:
            row = whole.reshape(1, -1)._canonical()
            zeros, places = row._coordinates()
            return int(_first_places(row._data, zeros, places, best, row._sizes[1], False)[0])
        pattern, data = whole._grouped(axis == 0)
        lines = (pattern.majors(), pattern.minors, best, pattern.sizes[1])
        return self._shaped(_first_places(data, *lines, explicit), axis)

    def argmax(self, axis: Any = None, out: None = None, *, explicit: bool = False) -> Any:
        """The first place of `max`. With no axis it is an int, which counts row by row."""
        return self._place_of("max", axis, out, explicit)

    def argmin(self, axis: Any = None, out: None = None, *, explicit: bool = False) -> Any:
        """As `argmax`."""
        return self._place_of("min", axis, out, explicit)

    def count_nonzero(self, axis: Any = None) -> int | ROCArray:
        flags = self._entrywise(lambda x: x != 0)
        return (
            int(flags.sum())
            if self._axis("count_nonzero", axis) is None
            else flags.sum(axis).ravel()
        )

    def nonzero(self) -> tuple[ROCArray, ...]:
        whole = self.tocsr() if self.format == "csc" else self
        return tuple(each.copy() for each in whole._only(whole._data)._coordinates()[-self._ndim :])

    def diagonal(self, k: int = 0) -> ROCArray:
        if self._ndim == 1:
            raise ValueError("diagonal: a vector has none")
        (m, n), (rows, columns) = self._sizes, self._coordinates()
        on_it = self._with(
            xp.where(columns.astype(dtypes.int64) - rows == k, self._data, self.dtype.type(0))
        )
        by_columns = self.format == "csc"
        first, length = max(k if by_columns else -k, 0), max(min(m + min(k, 0), n - max(k, 0)), 0)
        return times_dense(*on_it._grouped(by_columns), None)[first : first + length]

    def trace(self, offset: int = 0) -> ROCArray:
        return self.diagonal(offset).sum()


def _method(name: str) -> Callable[[Arithmetic], Any]:
    def method(self: Arithmetic) -> Any:
        return self._entrywise(getattr(xp, name))

    method.__name__, method.__doc__ = name, f"`{name}` of each entry."
    return method


for _name in _OF_ENTRIES.split():
    setattr(Arithmetic, _name, _method(_name))
