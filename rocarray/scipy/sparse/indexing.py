"""`A[key]` and `A[key] = value` for sparse matrices."""

from __future__ import annotations

from typing import Any

import rocarray as xp
from rocarray import interrupts
from rocarray.core.array import ROCArray
from rocarray.functions.gathering import as_index_array
from rocarray.ir import dtypes
from rocarray.primitives.index_faults import out_of_bounds
from rocarray.scipy.lacking import lacking
from rocarray.scipy.sparse.arithmetic import Arithmetic
from rocarray.scipy.sparse.pattern import Pattern, pick
from rocarray.scipy.sparse.products import members
from rocarray.scipy.sparse.sources import from_dense, is_scipys, own
from rocarray.scipy.sparse.storage import Stored, built, wrapped


def _entry(x: Stored, given: Any, axis: int) -> range | ROCArray:
    """A slice's range, or checked integers that are not negative."""
    size = x.shape[axis]
    if isinstance(given, slice):
        return range(*given.indices(size))
    indices = as_index_array("indexing", given, x.device)
    if indices.dtype == dtypes.bool_ and indices.shape == (size,):
        return xp.flatnonzero(indices)
    if indices.dtype.kind not in "iu" or indices.ndim > 2:
        raise IndexError(
            f"indexing: axis {axis} takes a slice, integers, or {size} bools, not {indices.dtype} "
            f"of shape {indices.shape}"
        )
    for end in xp.stack([indices.min(), indices.max()]).tolist() if indices.size else ():
        if not -size <= end < size:
            raise IndexError(out_of_bounds(end, axis, size))
    return indices.astype(dtypes.int64) % max(size, 1)


def _parsed(x: Stored, key: Any) -> list[range | ROCArray]:
    """What selects rows, and what selects columns."""
    mask = key[0] if type(key) is tuple and len(key) == 1 else key
    if getattr(mask, "shape", None) == x.shape and mask.dtype == dtypes.bool_:
        key = mask.nonzero()
    entries = list(key) if isinstance(key, tuple) else [key]
    if any(each is None for each in entries):
        raise lacking("indexing", "a new axis of a sparse array")
    gaps = [place for place, each in enumerate(entries) if each is Ellipsis]
    if len(gaps) > 1 or len(entries) - len(gaps) > x.ndim:
        raise IndexError(f"indexing: the key has too many indices for shape {x.shape}")
    place = gaps[0] if gaps else len(entries)
    entries[place : place + 1] = [slice(None)] * (x.ndim - len(entries) + len(gaps))
    found = [_entry(x, each, axis) for axis, each in enumerate(entries)]
    return found if x.ndim == 2 else [xp.zeros((), dtypes.int64, device=x.device), *found]


def _listed(x: Stored, entry: range | ROCArray) -> ROCArray:
    return (
        xp.arange(entry.start, entry.stop, entry.step, device=x.device)
        if isinstance(entry, range)
        else entry
    )


def _taken(x: Any, entry: range | ROCArray, axis: int) -> Any:
    """Those rows or columns of a matrix."""
    if isinstance(entry, range) and entry == range(x.shape[axis]):
        return x
    if axis:
        return _taken(x.T, entry, 0).T
    if isinstance(entry, range) and x.format == "csc":  # no need to regroup it
        shifted = x._pattern.minors.astype(dtypes.int64) - entry.start
        rows, rest = divmod(shifted, entry.step)
        places = xp.flatnonzero((rest == 0) & (rows >= 0) & (rows < len(entry)))
        parts = (pick(each, places) for each in (rows, x._pattern.majors(), x._data))
        return built("csc", True, (len(entry), x.shape[1]), *parts)
    (pattern, data), chosen = x._grouped(), _listed(x, entry).ravel()
    owners, places = members(pattern, chosen)
    indptr = xp.searchsorted(owners, xp.arange(chosen.size + 1, device=x.device))
    found = Pattern((chosen.size, x.shape[1]), pick(pattern.minors, places), indptr=indptr)
    return wrapped("csr", True, pick(data, places), found, False)


def _found(x: Stored, rows: ROCArray, columns: ROCArray) -> tuple[ROCArray, ROCArray]:
    """For a canonical matrix with entries: where each place is stored, and whether it is."""
    pattern = x._pattern.grouped(False).pattern
    assert pattern.indptr is not None
    majors, minors = (columns, rows) if x._is_flipped else (rows, columns)
    low, high = pick(pattern.indptr, majors), pick(pattern.indptr[1:], majors)
    end, last = high, x.nnz - 1
    for _ in range(min(x.nnz, pattern.sizes[1]).bit_length()):
        middle = low + (high - low) // 2
        is_before = (low < high) & (pick(pattern.minors, xp.minimum(middle, last)) < minors)
        low, high = xp.where(is_before, middle + 1, low), xp.where(is_before, high, middle)
    places = xp.minimum(low, last)
    return places, (low < end) & (pick(pattern.minors, places) == minors)


def _pairs(rows: ROCArray, columns: ROCArray) -> list[ROCArray]:
    try:
        return list(xp.broadcast_arrays(rows, columns))
    except ValueError as error:
        interrupts.pass_on(error)
        raise IndexError(f"indexing: {error}") from None


class Indexed(Arithmetic):
    def __getitem__(self, key: Any) -> Any:
        """A copy. Two arrays of indices that pair up give dense values."""
        rows, columns = _parsed(self, key)
        ranks = [1 if isinstance(each, range) else each.ndim for each in (rows, columns)]
        if not (isinstance(rows, range) or isinstance(columns, range)):
            is_outer = (
                ranks[0] == 2
                and rows.shape[1] == 1
                and columns.shape[:-1] in ((), (1,))
                and ranks[1]
            )
            if not is_outer and sorted(ranks) != [0, 1]:
                return self._pointwise(*_pairs(rows, columns))
        elif max(ranks) > 1:
            raise IndexError(
                "indexing: a matrix of indices beside a slice would give three axes; ravel it"
            )
        found = wrapped(self.format, True, self._data, self._pattern, self._is_flipped)
        for axis in (1, 0) if self.format == "csc" else (0, 1):
            found = _taken(found, (rows, columns)[axis], axis)
        found = found.copy() if found._data is self._data else found
        if self._is_array and 0 in ranks:
            return found.reshape(-1).asformat(
                "csr" if self._ndim == 1 == (self.format == "csr") else "coo"
            )
        found = found.asformat(self.format)
        return wrapped(self.format, self._is_array, found._data, found._pattern, found._is_flipped)

    def _pointwise(self, rows: ROCArray, columns: ROCArray) -> Any:
        whole, values = self._canonical(), xp.zeros(rows.size, self.dtype, device=self.device)
        if whole.nnz and rows.size:
            places, is_stored = _found(whole, rows.ravel(), columns.ravel())
            values = xp.where(is_stored, pick(whole._data, places), values)
        if rows.ndim == 2:
            return from_dense(values.reshape(rows.shape), self._is_array).asformat(self.format)
        return values[0] if not rows.ndim else values if self._is_array else values[None]

    def __setitem__(self, key: Any, value: Any) -> None:
        """Unless every place is stored already, it builds the matrix anew."""
        entries = _parsed(self, key)
        rows, columns = (_listed(self, each) for each in entries)
        if columns.ndim and any(isinstance(each, range) for each in entries):
            rows = rows[..., None] if rows.ndim else rows
        rows, columns = _pairs(rows, columns)
        is_sparse = isinstance(value, Stored) or is_scipys(value)
        dense = own(value, self.device).toarray() if is_sparse else value
        dense = xp.asarray(dense, dtype=self.dtype, device=self.device)
        dense = (
            dense.reshape(rows.shape)
            if dense.size == rows.size and dense.squeeze().shape == rows.squeeze().shape
            else dense
        )
        self._assign(rows.ravel(), columns.ravel(), xp.broadcast_to(dense, rows.shape).flatten())

    def _assign(self, rows: ROCArray, columns: ROCArray, values: ROCArray) -> None:
        if not rows.size:
            return
        self.sum_duplicates()
        is_new = xp.ones_like(values, bool)
        if self.nnz:
            places, is_stored = _found(self, rows, columns)
            self._data[places[is_stored]] = values[is_stored]
            is_new = ~is_stored
        if not xp.any(is_new):
            return
        # Of a place that is named twice, the last value wins.
        fresh = built("coo", True, self._sizes, rows, columns, values)
        order = fresh._only(is_new) if self.nnz else fresh
        how = order._pattern.canonical()
        lasts = None if how.runs is None else how.runs.indptr[1:] - 1
        fresh = order._with(pick(pick(order._data, how.order), lasts), how.pattern)._without_zeros()
        rows, columns = map(xp.concat, zip(self._coordinates(), fresh._coordinates(), strict=True))
        data = xp.concat([self._data, fresh._data])
        self._become(built(self.format, self._is_array, self.shape, rows, columns, data))

    def __iter__(self) -> Any:
        rows = self if self.format == "csr" else self.tocsr()
        return map(rows.__getitem__, range(self.shape[0]))

    def setdiag(self, values: Any, k: int = 0) -> None:
        """Set a diagonal to one number, or as much of it as there are values."""
        (m, n), given = self._sizes, xp.asarray(values, dtype=self.dtype, device=self.device)
        if k and not -m < k < n:
            raise ValueError(f"setdiag: shape {self.shape} has no diagonal {k}")
        length = min(m + min(k, 0), n - max(k, 0), *given.shape)
        steps = xp.arange(length, device=self.device)
        self[steps - min(k, 0), steps + max(k, 0)] = given[:length] if given.ndim else given
