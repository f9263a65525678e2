"""`LinearOperator`: a matrix that is known by its products."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array
from rocarray.ir import dtypes
from rocarray.scipy.sparse.arithmetic import is_number
from rocarray.scipy.sparse.sources import is_scipys, own
from rocarray.scipy.sparse.storage import Stored

_Product = Callable[[ROCArray], Any]


class LinearOperator:
    """Give it `matvec`, and `rmatvec` for the adjoint; or subclass it, with `_matvec` or `_matmat`.

    The functions take and give arrays on the device.
    """

    ndim = 2
    __array_ufunc__ = None
    #: The operators and numbers that it combines.
    _operands: tuple[Any, ...] = ()
    _jit_state = ("A", "_operands", "_matvec", "_rmatvec", "_matmat", "_rmatmat")

    def __new__(cls, *_args: Any, **_options: Any) -> LinearOperator:
        return object.__new__(_OfFunctions if cls is LinearOperator else cls)

    def __init__(self, dtype: Any, shape: Any) -> None:
        self.shape: tuple[int, int] = tuple(map(operator.index, shape))  # type: ignore[assignment]
        if len(self.shape) != 2 or min(self.shape) < 0:
            raise ValueError(f"LinearOperator: shape must be two sizes, not {shape}")
        self.dtype: Any = None if dtype is None else dtypes.as_dtype("LinearOperator", dtype)

    def _has(self, name: str) -> bool:
        return name in vars(self) or getattr(type(self), name) is not getattr(LinearOperator, name)

    def _matvec(self, x: ROCArray) -> Any:
        if not self._has("_matmat"):
            raise NotImplementedError(f"{type(self).__name__}: it needs _matvec or _matmat")
        return self.matmat(x.reshape(-1, 1))

    def _matmat(self, x: ROCArray) -> Any:
        return _by_columns(self.matvec, x, self.shape[0])

    def _rmatvec(self, x: ROCArray) -> Any:
        if self._has("_adjoint"):
            return self.H.matvec(x)
        if not self._has("_rmatmat"):
            raise NotImplementedError("LinearOperator: it was given no rmatvec, so has no adjoint")
        return self.rmatmat(x.reshape(-1, 1))

    def _rmatmat(self, x: ROCArray) -> Any:
        return (
            self.H.matmat(x)
            if self._has("_adjoint")
            else _by_columns(self.rmatvec, x, self.shape[1])
        )

    def _adjoint(self) -> LinearOperator:
        return _OfFunctions(
            self.shape[::-1], self.rmatvec, self.matvec, self.rmatmat, self.dtype, self.matmat
        )

    def _applied(self, name: str, given: Any, rows: int, columns: int) -> ROCArray:
        x, is_vector = as_array(name, given), name.endswith("vec")
        if not (
            x.shape in ((columns,), (columns, 1))
            if is_vector
            else x.ndim == 2 and len(x) == columns
        ):
            raise ValueError(f"{name}: dimension mismatch, of shapes {self.shape} and {x.shape}")
        found = getattr(self, f"_{name}")(x)
        if type(found) is not ROCArray:
            raise TypeError(
                f"{name}: the operator gave a {type(found).__name__}, so it computes on the host. "
                "Build it on rocarray's arrays; or if that is meant, return rocarray.asarray(y)."
            )
        return found if found.shape == (rows, *x.shape[1:]) else found.reshape(rows, *x.shape[1:])

    def matvec(self, x: Any) -> ROCArray:
        """A @ x, for x of shape (N,) or (N, 1)."""
        return self._applied("matvec", x, *self.shape)

    def matmat(self, X: Any) -> ROCArray:
        return self._applied("matmat", X, *self.shape)

    def rmatvec(self, x: Any) -> ROCArray:
        """The adjoint's `matvec`."""
        return self._applied("rmatvec", x, *self.shape[::-1])

    def rmatmat(self, X: Any) -> ROCArray:
        return self._applied("rmatmat", X, *self.shape[::-1])

    def adjoint(self) -> LinearOperator:
        return self._adjoint()

    def transpose(self) -> LinearOperator:
        forward, back = (lambda x, op=op: (op @ x.conj()).conj() for op in (self.H, self))
        return _both_ways(self.shape[::-1], self.dtype, forward, back, self)

    H, T = property(adjoint), property(transpose)

    def dot(self, x: Any) -> Any:
        """Times an array; or as an operator, times a number or another operator."""
        if isinstance(x, LinearOperator):
            if x.shape[0] != self.shape[1]:
                raise ValueError(f"dot: operators of shapes {self.shape} and {x.shape} do not fit")
            shape = (self.shape[0], x.shape[1])
            products = (lambda v: self @ (x @ v), lambda v: x.H @ (self.H @ v))
            return _both_ways(shape, _common(self, x), *products, self, x)
        if is_number(x):
            dtype = xp.result_type(_common(self), x)
            products = (lambda v: x * (self @ v), lambda v: x.conjugate() * (self.H @ v))
            return _both_ways(self.shape, dtype, *products, self, x)
        x = as_array("dot", x)
        return self.matvec(x) if x.ndim == 1 or x.shape[1:] == (1,) else self.matmat(x)

    __mul__ = __call__ = dot

    def __matmul__(self, other: Any) -> Any:
        if is_number(other):
            raise ValueError("matmul: a number is no operand; use * instead")
        return self.dot(other)

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ as_array("matmul", other).T).T

    def __rmul__(self, other: Any) -> Any:
        return self.dot(other) if is_number(other) else self.__rmatmul__(other)

    def __truediv__(self, other: Any) -> Any:
        if not is_number(other):
            raise ValueError("an operator can only be divided by a number")
        return self.dot(1 / other)

    def __neg__(self) -> Any:
        return self.dot(-1)

    def __add__(self, x: Any) -> Any:
        if not isinstance(x, LinearOperator):
            return NotImplemented
        if x.shape != self.shape:
            raise ValueError(f"add: operators of shapes {self.shape} and {x.shape} do not fit")
        products = (lambda v: self @ v + x @ v, lambda v: self.H @ v + x.H @ v)
        return _both_ways(self.shape, _common(self, x), *products, self, x)

    def __sub__(self, x: Any) -> Any:
        return self.__add__(-x)

    def __pow__(self, power: int) -> Any:
        if self.shape[0] != self.shape[1] or operator.index(power) < 0:
            raise ValueError(
                f"**: it takes a square operator and a whole power, not {self.shape} and {power}"
            )

        def repeated(op: LinearOperator, x: ROCArray) -> Any:
            return functools.reduce(lambda v, _: op @ v, range(power), x.copy())

        return _both_ways(
            self.shape,
            self.dtype,
            lambda v: repeated(self, v),
            lambda v: repeated(self.H, v),
            self,
            power,
        )

    def __repr__(self) -> str:
        return f"<{self.shape[0]}x{self.shape[1]} LinearOperator with dtype={self.dtype}>"


def _by_columns(product: _Product, x: ROCArray, rows: int) -> ROCArray:
    columns = [product(column[:, None]) for column in x.T]
    return xp.concat(columns, axis=1) if columns else xp.zeros_like(x, shape=(rows, 0))


def _common(*operators: LinearOperator) -> Any:
    return xp.result_type(*[float if each.dtype is None else each.dtype for each in operators])


class _OfFunctions(LinearOperator):
    def __init__(
        self,
        shape: Any,
        matvec: _Product,
        rmatvec: _Product | None = None,
        matmat: _Product | None = None,
        dtype: Any = None,
        rmatmat: _Product | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        given = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat, "_rmatmat": rmatmat}
        vars(self).update({name: each for name, each in given.items() if each is not None})
        if dtype is None:
            self.dtype = self.matvec(xp.zeros(self.shape[1], dtypes.int8)).dtype


class _OfMatrix(_OfFunctions):
    def __init__(self, matrix: Any, forward: _Product, adjoint: _Product) -> None:
        super().__init__(matrix.shape, forward, adjoint, forward, matrix.dtype, adjoint)
        self.A = matrix


def _both_ways(
    shape: Any, dtype: Any, forward: _Product, adjoint: _Product, *operands: Any
) -> LinearOperator:
    found = _OfFunctions(shape, forward, adjoint, forward, dtype, adjoint)
    found._operands = operands
    return found


def aslinearoperator(A: Any) -> LinearOperator:
    """From a sparse or a dense matrix, or an object with `shape` and `matvec`."""
    if isinstance(A, LinearOperator):
        return A
    if hasattr(A, "matvec"):
        parts = (getattr(A, name, None) for name in ("rmatvec", "matmat", "dtype", "rmatmat"))
        return _OfFunctions(A.shape, A.matvec, *parts)
    if not hasattr(A, "shape"):
        raise TypeError(
            f"aslinearoperator: it takes a matrix or an operator, not a {type(A).__name__}"
        )
    if len(A.shape) > 2:
        raise ValueError(f"aslinearoperator: a matrix has two axes, not shape {A.shape}")
    is_sparse = isinstance(A, Stored) or is_scipys(A)
    matrix = (
        own(A, None, None if len(A.shape) == 2 else False)
        if is_sparse
        else xp.atleast_2d(xp.asarray(A))
    )
    return _OfMatrix(matrix, matrix.__matmul__, lambda x: (matrix.T @ x.conj()).conj())


def matrix_of(A: LinearOperator) -> Any:
    """The matrix that it is, or None. What a user's subclass keeps as `A` says nothing."""
    return A.A if type(A) is _OfMatrix else None


def for_many_products(A: Any) -> LinearOperator:
    """For a solver, during which the matrix stays as it is: each direction is laid out once."""
    given = aslinearoperator(A)
    if not isinstance(matrix := matrix_of(given), Stored):
        return given
    forward, adjoint = (
        functools.cache(x) for x in (matrix.tocsr, lambda: matrix.T.conj(False).tocsr())
    )
    return _OfMatrix(matrix, lambda x: forward() @ x, lambda x: adjoint() @ x)


def start_vector(name: str, what: str, given: Any, A: LinearOperator, size: int) -> ROCArray:
    """On the matrix's device."""
    x = as_array(name, given, getattr(matrix_of(A), "device", None))
    if x.shape not in ((size,), (size, 1)):
        raise ValueError(
            f"{name}: the shapes of A, {A.shape}, and of {what}, {x.shape}, are incompatible"
        )
    return x.reshape(size)


def working_dtype(*found: Any) -> Any:
    """Single precision only if all are."""
    known = [dtypes.inexact(dtypes.as_dtype("solver", each)) for each in found if each is not None]
    return dtypes.widened(xp.result_type(*known or [dtypes.float64]))


def length(x: ROCArray) -> float:
    return float(xp.linalg.norm(x))
