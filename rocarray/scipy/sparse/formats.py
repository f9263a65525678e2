"""The public classes: three formats, each as an array and as SciPy's older matrix."""

from __future__ import annotations

from typing import Any, Self

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.scipy.sparse.arithmetic import is_number
from rocarray.scipy.sparse.indexing import Indexed
from rocarray.scipy.sparse.pattern import Pattern, pick
from rocarray.scipy.sparse.powers import matrix_power
from rocarray.scipy.sparse.sources import from_any


class SparseWarning(Warning):
    """For programs that filter it. Nothing here gives one."""


class SparseEfficiencyWarning(SparseWarning):
    """For programs that filter it. Nothing here gives one."""


class _Format(Indexed):
    def __init__(self, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> None:
        """From a dense or a sparse matrix, SciPy's too; from a shape; from `(data, (row, col))`;
        or for CSR and CSC from `(data, indices, indptr)`. It waits, to check the indices."""
        found = from_any(type(self).__name__, self.format, self._is_array, arg1, shape, dtype)
        found = found.asformat(self.format)
        self._become(found.astype(found.dtype if dtype is None else dtype, copy=copy))


class sparray:
    """The base of the sparse arrays, whose `*` and `**` go element by element."""

    _is_array = True

    def __mul__(self: Any, other: Any) -> Any:
        return self.multiply(other)

    __rmul__ = __mul__

    @property
    def mT(self: Any) -> Any:
        if self.ndim < 2:
            raise ValueError(f"mT: it takes two axes, not shape {self.shape}")
        return self.T

    def __pow__(self: Any, n: Any) -> Any:
        return self.power(n)


class spmatrix:
    """The base of the sparse matrices, which have two axes, and whose `*` is `@`."""

    _is_array = False

    def __mul__(self: Any, other: Any) -> Any:
        return self.multiply(other) if is_number(other) else self.__matmul__(other)

    def __rmul__(self: Any, other: Any) -> Any:
        return self.multiply(other) if is_number(other) else self.__rmatmul__(other)

    def __pow__(self: Any, n: int) -> Any:
        return matrix_power(self, n)

    @property
    def A(self: Any) -> Any:
        return self.toarray()

    def get_shape(self: Any) -> Any:
        return self.shape

    def getformat(self: Any) -> Any:
        return self.format

    def getnnz(self: Any, axis: int | None = None) -> Any:
        return (
            self.nnz
            if axis is None
            else self._grouped(self._axis("getnnz", axis) == 0)[0].lengths()
        )

    def getrow(self: Any, i: int) -> Any:
        return self.tocsr()[i]

    def getcol(self: Any, j: int) -> Any:
        return self.asformat("csc" if self.format == "csc" else "csr")[:, j]

    def getH(self: Any) -> Any:
        return self.T.conj()

    H = property(getH)

    def asfptype(self: Any) -> Any:
        return self.astype(xp.result_type(self.dtype, xp.float32), copy=False)


class _Compressed(_Format):
    @property
    def indices(self) -> ROCArray:
        """Read-only, as is `indptr`."""
        return self._pattern.minors

    @property
    def indptr(self) -> ROCArray:
        assert self._pattern.indptr is not None
        return self._pattern.indptr

    @property
    def has_sorted_indices(self) -> bool:
        majors = self._pattern.majors()
        return not xp.any((majors[1:] == majors[:-1]) & (self.indices[1:] < self.indices[:-1]))

    @has_sorted_indices.setter
    def has_sorted_indices(self, _claim: bool) -> None:
        """As for `has_canonical_format`, the indices themselves tell."""

    def prune(self) -> None:
        """There is never spare room after the entries."""

    def sorted_indices(self) -> Self:
        """A copy in which each row's or column's entries are in order."""
        order = self._pattern.in_order()
        pattern = Pattern(self._pattern.sizes, pick(self.indices, order), indptr=self.indptr)
        return self._with(pick(self._data, order), pattern)

    def sort_indices(self) -> None:
        if not self.has_sorted_indices:
            self._become(self.sorted_indices())


class _Columns(_Compressed):
    format = "csc"

    def tocoo(self, copy: bool = True) -> Any:
        return self.asformat("coo", copy)


class _Coordinates(_Format):
    format = "coo"

    @property
    def coords(self) -> tuple[ROCArray, ...]:
        """Read-only, as are `row` and `col`."""
        return self._coordinates()[-self._ndim :]

    @property
    def row(self) -> ROCArray:
        return self._coordinates()[0]

    @property
    def col(self) -> ROCArray:
        return self._coordinates()[1]


class csr_array(sparray, _Compressed):
    """Compressed rows: the format for products."""

    format = "csr"


class csc_array(sparray, _Columns):
    """Compressed columns."""


class coo_array(sparray, _Coordinates):
    """A row and a column for each entry, in any order. Entries of one place add up."""


class csr_matrix(spmatrix, _Compressed):
    """`csr_array` as a `spmatrix`."""

    format = "csr"


class csc_matrix(spmatrix, _Columns):
    """`csc_array` as a `spmatrix`."""


class coo_matrix(spmatrix, _Coordinates):
    """`coo_array` as a `spmatrix`."""


def issparse(x: Any) -> bool:
    """Whether x is one of these classes. SciPy's own are not."""
    return isinstance(x, (sparray, spmatrix))


def isspmatrix(x: Any) -> bool:
    return isinstance(x, spmatrix)


def isspmatrix_csr(x: Any) -> bool:
    return isinstance(x, csr_matrix)


def isspmatrix_csc(x: Any) -> bool:
    return isinstance(x, csc_matrix)


def isspmatrix_coo(x: Any) -> bool:
    return isinstance(x, coo_matrix)


# Pickles name the public path.
for _each in (
    sparray,
    spmatrix,
    csr_array,
    csc_array,
    coo_array,
    csr_matrix,
    csc_matrix,
    coo_matrix,
):
    _each.__module__ = "rocarray.scipy.sparse"
