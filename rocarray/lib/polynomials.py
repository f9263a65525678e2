"""`poly1d`, and the arithmetic that takes one or a vector of coefficients, highest power first."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import Wrapper, as_arrays, as_integer
from rocarray.functions.arranging import as_vector
from rocarray.functions.attributes import isscalar
from rocarray.functions.comparing import array_equal
from rocarray.functions.creation import arange, asarray, zeros
from rocarray.functions.editing import trim_zeros
from rocarray.functions.joining import concat
from rocarray.functions.numbers import polyval
from rocarray.functions.signals import convolve
from rocarray.lib import coefficients
from rocarray.runtime.streams import Stream

__all__ = ["poly1d", "polyadd", "polyder", "polydiv", "polyint", "polymul", "polysub"]


def _vectors(name: str, *given: Any) -> list[ROCArray]:
    arrays = [each.coeffs if isinstance(each, poly1d) else each for each in given]
    return [as_vector(name, "the coefficients", x) for x in as_arrays(name, *arrays)]


def _like(result: ROCArray, *given: Any) -> Any:
    return poly1d(result) if any(isinstance(each, poly1d) for each in given) else result


def _lengthened(x: ROCArray, size: int) -> ROCArray:
    return concat([zeros(size - x.size, x.dtype, device=x.device), x]) if size > x.size else x


def _trimmed(x: ROCArray) -> ROCArray:
    return _lengthened(trim_zeros(x, "f"), 1)


def polyadd(a1: Any, a2: Any) -> Any:
    """The sum of two polynomials. Like its kin, it gives a `poly1d` if it is given one."""
    a, b = _vectors("polyadd", a1, a2)
    return _like(_lengthened(a, b.size) + _lengthened(b, a.size), a1, a2)


def polysub(a1: Any, a2: Any) -> Any:
    """The difference of two polynomials."""
    a, b = _vectors("polysub", a1, a2)
    return _like(_lengthened(a, b.size) - _lengthened(b, a.size), a1, a2)


def polymul(a1: Any, a2: Any) -> Any:
    """The product of two polynomials. It waits for the device, to drop their leading zeros."""
    return _like(convolve(*map(_trimmed, _vectors("polymul", a1, a2))), a1, a2)  # type: ignore[arg-type]


def polydiv(u: Any, v: Any) -> tuple[Any, Any]:
    """The quotient and the remainder, which loses its leading coefficients of 1e-8 or less."""
    a, b = (x + 0.0 for x in _vectors("polydiv", u, v))
    dtype, steps = (a[0] + b[0]).dtype, max(a.size - b.size + 1, 0)
    quotient, rest = zeros(max(steps, 1), dtype, device=a.device), a.astype(dtype)
    for step in range(steps):
        quotient[step] = factor = 1.0 / b[0] * rest[step]
        rest[step : step + b.size] -= factor * b
    kept = max(trim_zeros(~(abs(rest) <= 1e-8), "f").size, 1)
    return _like(quotient, u, v), _like(rest[-kept:], u, v)


def _order(name: str, m: int) -> int:
    if (order := as_integer(name, "m", m)) < 0:
        raise ValueError(f"{name}: m must be 0 or more, not {m}")
    return order


def polyder(p: Any, m: int = 1) -> Any:
    """The m-th derivative of a polynomial."""
    (x,) = _vectors("polyder", p)
    for _ in range(min(_order("polyder", m), x.size)):
        x = x[:-1] * arange(x.size - 1, 0, -1, device=x.device)
    return _like(x, p)


def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    """The m-th integral of a polynomial, with the constants k: one for all, or one for each."""
    x, constants = _vectors("polyint", p, 0.0 if k is None else k)
    order = _order("polyint", m)
    if constants.size < order and constants.size != 1:
        raise ValueError(f"polyint: k must hold one constant or {order}, not {constants.size}")
    for step in range(order):
        constant = constants[step % constants.size, None]
        x = concat([x / arange(x.size, 0, -1, device=x.device), constant])
    return _like(x, p)


def _is_vector(other: object) -> bool:
    """As in NumPy, an array on the left of an operator meets the coefficients one by one."""
    return isinstance(other, (ROCArray, np.ndarray)) and not isscalar(other)


class poly1d(Wrapper):
    """A polynomial with these coefficients, highest power first; or with `r`, with these roots.

    It can be called, and has arithmetic. `p[k]` is the coefficient of power k. Making one waits
    for the device, to drop leading zeros.
    """

    __hash__ = None  # type: ignore[assignment]
    #: So that NumPy's scalars leave an operator to it.
    __array_priority__ = 100
    _jit_state = ("_array",)

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        is_polynomial = isinstance(c_or_r, (poly1d, np.poly1d))
        given = c_or_r.coeffs if is_polynomial else coefficients.poly(c_or_r) if r else c_or_r
        self._array = _trimmed(as_vector("poly1d", "the coefficients", asarray(given)))
        self._variable: str = variable or (c_or_r.variable if is_polynomial else "x")

    @property
    def coeffs(self) -> ROCArray:
        """The coefficients, highest power first."""
        return self._array

    @coeffs.setter
    def coeffs(self, value: ROCArray) -> None:
        if value is not self._array:  # `p.coeffs *= 2` sets it to itself
            raise AttributeError("poly1d: coeffs cannot be replaced; make a new poly1d")

    c = coef = coefficients = coeffs

    @property
    def variable(self) -> str:
        """The name that `str` gives the variable."""
        return self._variable

    @property
    def order(self) -> int:
        """The highest power."""
        return self._array.size - 1

    o = order

    @property
    def roots(self) -> ROCArray:
        """Where it is zero."""
        return coefficients.roots(self._array)

    r = roots

    def deriv(self, m: int = 1) -> poly1d:
        """Its m-th derivative."""
        return poly1d(polyder(self._array, m))

    def integ(self, m: int = 1, k: Any = 0) -> poly1d:
        """Its m-th integral, with the constants k."""
        return poly1d(polyint(self._array, m, k))

    def get(self, stream: Stream | None = None) -> np.poly1d:
        """A copy as NumPy's `poly1d`."""
        return np.poly1d(self._array.get(stream), variable=self._variable)

    def set(self, polyin: np.poly1d, stream: Stream | None = None) -> None:
        """Fill it from NumPy's `poly1d` of the same order and dtype."""
        self._array.set(polyin.coeffs, stream)
        self._variable = polyin.variable

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        return self._array.__array__(dtype, copy)

    def __repr__(self) -> str:
        return repr(self.get())

    def __str__(self) -> str:
        return str(self.get())

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Iterator[ROCArray]:
        return iter(self._array)

    def __call__(self, val: Any) -> Any:
        return polyval(self._array, val)

    def __getitem__(self, power: int) -> ROCArray:
        if 0 <= power <= self.order:
            return self._array[self.order - power]
        return zeros((), self._array.dtype, device=self._array.device)[()]

    def __setitem__(self, power: int, value: Any) -> None:
        if power < 0:
            raise ValueError(f"poly1d: it has no negative powers, such as {power}")
        self._array = _lengthened(self._array, power + 1)
        self._array[self.order - power] = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, poly1d):
            return NotImplemented
        return bool(array_equal(self._array, other._array))

    def __pos__(self) -> poly1d:
        return self

    def __neg__(self) -> poly1d:
        return poly1d(-self._array)

    def __add__(self, other: Any) -> Any:
        return polyadd(self, other)

    def __radd__(self, other: Any) -> Any:
        return other + self._array if _is_vector(other) else polyadd(other, self)

    def __sub__(self, other: Any) -> Any:
        return polysub(self, other)

    def __rsub__(self, other: Any) -> Any:
        return other - self._array if _is_vector(other) else polysub(other, self)

    def __mul__(self, other: Any) -> Any:
        return poly1d(self._array * other) if isscalar(other) else polymul(self, other)

    def __rmul__(self, other: Any) -> Any:
        return other * self._array if _is_vector(other) else self * other

    def __truediv__(self, other: Any) -> Any:
        return poly1d(self._array / other) if isscalar(other) else polydiv(self, poly1d(other))

    def __rtruediv__(self, other: Any) -> Any:
        if _is_vector(other):
            return other / self._array
        return poly1d(other / self._array) if isscalar(other) else polydiv(poly1d(other), self)

    def __pow__(self, exponent: int) -> poly1d:
        if not isscalar(exponent) or int(exponent) != exponent or exponent < 0:
            raise ValueError(f"poly1d: the exponent must be an integer from 0 up, not {exponent!r}")
        power = asarray([1], device=self._array.device)
        for _ in range(operator.index(exponent)):
            power = convolve(self._array, power)
        return poly1d(power)
