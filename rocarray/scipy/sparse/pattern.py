"""Where a sparse matrix has its entries, and what is derived from that once."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import rocarray as xp
from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.gather import REPEATS, gathered
from rocarray.primitives.picks import Picks

_T = TypeVar("_T")
_OURS = Picks("indexing", (0,), (0,), 0, (True,), row_major=True)
_FIXED = "holds a sparse matrix's indices, which cannot change; build a new matrix from a copy"


def pick(x: ROCArray, places: ROCArray | None) -> ROCArray:
    """`x[places]`, for places that are known to be in range. None is all, in order."""
    return x if places is None else gathered(x, (places,), _OURS)


def expanded(ends: ROCArray, total: int) -> ROCArray:
    """Each number i, up to place `ends[i]`."""
    found: ROCArray = bind(REPEATS, (ends.astype(dtypes.int64),), total)
    return found


def index_dtype(*sizes: int) -> DType:
    return dtypes.int32 if max(sizes) < 2**31 else dtypes.int64


def _fixed(x: ROCArray, dtype: DType) -> ROCArray:
    """A read-only copy, so that what has been checked stays so."""
    if (
        x.dtype == dtype
        and x._layout.contiguous
        and x._buffer.notes
        and x._buffer.notes.read_only == _FIXED
    ):
        return x
    x = x.astype(dtype, "C")
    storage.notes(x).read_only = _FIXED
    return x


class Regrouped(NamedTuple):
    pattern: Pattern
    #: The old place of each entry. None if they have not moved.
    order: ROCArray | None = None
    #: If entries in one place are to be summed: a row for each new entry, of those in `order`.
    runs: Pattern | None = None


def _kept(make: Callable[..., _T]) -> Callable[..., _T]:
    """Computed once. What a graph computes has no value outside it, and so is not kept."""

    @functools.wraps(make)
    def get(self: Pattern, *given: Any) -> _T:
        key, queue = (make, *given), self.minors._device.current.queue
        if key not in self._derived:
            if queue.capture is None:
                self._derived[key] = make(self, *given)
            elif queue.tape and queue.tape is not self._tape():
                self._derived[key] = queue.tape.apart(lambda: make(self, *given))
            else:
                return make(self, *given)
        found: _T = self._derived[key]
        return found

    return get


class Pattern:
    """Each entry has a major coordinate and a minor one: in CSR, its row and its column.

    With an `indptr` the entries are grouped by the major one. Otherwise they are in any order.
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        minors: ROCArray,
        *,
        indptr: ROCArray | None = None,
        majors: ROCArray | None = None,
        is_canonical: bool = False,
    ) -> None:
        self.sizes, self.count = sizes, minors.size
        self.dtype = dtype = index_dtype(*sizes, minors.size)
        self.minors = _fixed(minors, dtype)
        self.indptr = None if indptr is None else _fixed(indptr, dtype)
        self._majors = None if majors is None else _fixed(majors, dtype)
        #: Whether it is known to be sorted, with no place twice.
        self._is_canonical = is_canonical
        self._derived: dict[tuple[Any, ...], Any] = {}
        tape = minors._device.current.queue.tape
        self._tape: Callable[[], object] = weakref.ref(tape) if tape else lambda: None

    @_kept
    def majors(self) -> ROCArray:
        if self._majors is not None:
            return self._majors
        assert self.indptr is not None
        return _fixed(expanded(self.indptr[1:], self.count), self.dtype)

    def lengths(self) -> ROCArray:
        """Of the groups."""
        assert self.indptr is not None
        return self.indptr[1:] - self.indptr[:-1]

    def grouped(self, by_minor: bool) -> Regrouped:
        """The same entries with an `indptr`. Those of a group keep their order."""
        return (
            Regrouped(self) if self.indptr is not None and not by_minor else self._sorted(by_minor)
        )

    @_kept
    def _sorted(self, by_minor: bool) -> Regrouped:
        keys, others = (self.minors, self.majors()) if by_minor else (self.majors(), self.minors)
        sizes = self.sizes[::-1] if by_minor else self.sizes
        order = (
            None
            if self._is_canonical and not by_minor
            else _fixed(xp.argsort(keys, stable=True), self.dtype)
        )
        indptr = _bounds(pick(keys, order), sizes[0])
        found = Pattern(sizes, pick(others, order), indptr=indptr, is_canonical=self._is_canonical)
        return Regrouped(found, order)

    def canonical(self) -> Regrouped:
        """Sorted, and with each place once. The first call waits for the device."""
        found = None if self._is_canonical else self._merged()
        return found or Regrouped(self)

    @_kept
    def _merged(self) -> Regrouped | None:
        majors, minors = self.majors(), self.minors
        rises = (majors[1:] > majors[:-1]) | (
            (majors[1:] == majors[:-1]) & (minors[1:] > minors[:-1])
        )
        if xp.all(rises):
            self._is_canonical = True
            return None
        order = _fixed(self.in_order(), self.dtype)
        majors, minors = pick(majors, order), pick(minors, order)
        is_first = (majors != xp.roll(majors, 1)) | (minors != xp.roll(minors, 1))
        is_first[0] = True
        firsts, runs = xp.flatnonzero(is_first), None
        if firsts.size < self.count:
            majors, minors = pick(majors, firsts), pick(minors, firsts)
            runs = Pattern((firsts.size, self.count), order, indptr=xp.append(firsts, self.count))
        return Regrouped(self.like(majors, minors, is_canonical=True), order, runs)

    def in_order(self) -> ROCArray:
        """The places of the entries by major and minor coordinate, and among equals as they are."""
        if self.sizes[0] * self.sizes[1] >= 2**63:
            return xp.lexsort([self.minors, self.majors()])
        dtype = index_dtype(self.sizes[0] * self.sizes[1])
        return xp.argsort(self.majors().astype(dtype) * self.sizes[1] + self.minors, stable=True)

    def like(self, majors: ROCArray, minors: ROCArray, *, is_canonical: bool = False) -> Pattern:
        """Another of these sizes and this kind. If that is grouped, `majors` must ascend."""
        if self.indptr is None:
            return Pattern(self.sizes, minors, majors=majors, is_canonical=is_canonical)
        return Pattern(
            self.sizes, minors, indptr=_bounds(majors, self.sizes[0]), is_canonical=is_canonical
        )

    def ungrouped(self) -> Pattern:
        return Pattern(
            self.sizes, self.minors, majors=self.majors(), is_canonical=self._is_canonical
        )

    def only(self, places: ROCArray) -> Pattern:
        """With just these entries, which ascend."""
        parts = (pick(self.majors(), places), pick(self.minors, places))
        return self.like(*parts, is_canonical=self._is_canonical)

    @_kept
    def starts(self, length: int) -> ROCArray:
        """For `SPARSE_PRODUCT`. Among the entries, the end of row r stands at indptr[r + 1] + r."""
        assert self.indptr is not None
        rows, device = self.sizes[0], self.indptr.device
        ends = self.indptr[1:] + xp.arange(rows, device=device)
        cuts = xp.arange(0, rows + self.count + length, length, device=device)
        return _fixed(xp.searchsorted(ends, cuts), dtypes.int64)


def _bounds(majors: ROCArray, size: int) -> ROCArray:
    """The `indptr` of ascending coordinates."""
    return xp.searchsorted(majors, xp.arange(size + 1, dtype=majors.dtype, device=majors.device))
