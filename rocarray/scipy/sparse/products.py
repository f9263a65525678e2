"""Products of a sparse matrix's entries with dense arrays, and with another's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.sparse import SPARSE_PRODUCT, tile_length
from rocarray.scipy.sparse.pattern import Pattern, Regrouped, expanded, pick
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative

#: With so few columns, the kernel for a vector is faster even though it runs for each.
_FEW_COLUMNS = 4
#: A product of two sparse matrices holds about this many terms at a time before it sums them.
_TERMS = 1 << 25


def _summed_in(dtype: DType) -> DType:
    """Sums of integers wrap alike in any width."""
    return dtypes.widened(dtype) if dtypes.kind(dtype) in "fc" else dtypes.int64


def times_dense(pattern: Pattern, values: ROCArray, x: ROCArray | None) -> ROCArray:
    """For a grouped pattern, and a vector or a matrix. With no x, the sum of each group."""
    dtype = values.dtype if x is None else dtypes.promote(values.dtype, x.dtype)
    wide, columns = _summed_in(dtype), 1 if x is None or x.ndim == 1 else x.shape[1]
    if x is not None and 1 < columns <= _FEW_COLUMNS and not x.device.target.serial:
        return xp.stack([times_dense(pattern, values, each) for each in x.T], axis=1)
    if values.dtype != wide and (x is None or dtypes.kind(values.dtype) not in "fc"):
        values = values.astype(wide)
    if x is not None and x.dtype != wide:
        x = x.astype(wide)
    starts = pattern.starts(tile_length(values.device.target, columns))
    out: ROCArray = bind(
        SPARSE_PRODUCT, (values, x, pattern.indptr, pattern.minors, starts), pattern
    )
    return out if wide is dtype else out.astype(dtype, copy=False)


@derivative(SPARSE_PRODUCT, keeps=lambda wanted, _: [1 - n for n in (0, 1) if wanted[n]])
def _product(step: Step, g: ROCArray) -> Sequence[Gradient]:
    (values, x), pattern = step.arrays[:2], step.parameters[0]
    of_values = of_x = None
    if step.wanted[0]:
        of_values = pick(g, pattern.majors())
        if x is not None:
            of_values = of_values * pick(x, pattern.minors).conj()
            of_values = of_values.sum(1) if x.ndim > 1 else of_values
    if step.wanted[1]:
        transposed, order, _ = pattern.grouped(True)
        of_x = times_dense(transposed, pick(values, order).conj(), g)
    return of_values, of_x


def regrouped(how: Regrouped, values: ROCArray) -> ROCArray:
    """The values in their new places."""
    values = pick(values, how.order)
    return values if how.runs is None else times_dense(how.runs, values, None)


def members(pattern: Pattern, groups: ROCArray) -> tuple[ROCArray, ROCArray]:
    """For the entries of each of these groups in turn: the place in `groups`, and its own."""
    assert pattern.indptr is not None
    firsts, afters = pick(pattern.indptr[:-1], groups), pick(pattern.indptr[1:], groups)
    ends = xp.cumsum(afters - firsts, dtype=dtypes.int64)
    owners = expanded(ends, int(ends[-1]) if ends.size else 0)
    return owners, xp.arange(owners.size, device=ends.device) + pick(afters - ends, owners)


def times_sparse(
    left: Pattern, a: ROCArray, right: Pattern, b: ROCArray
) -> Iterator[tuple[ROCArray, ROCArray, ROCArray]]:
    """Rows, columns and values of the product of two grouped patterns, in a few batches."""
    ends = xp.cumsum(pick(right.lengths(), left.minors), dtype=dtypes.int64)
    limits = xp.arange(_TERMS, int(ends[-1]) if ends.size else 0, _TERMS, device=a.device)
    for first, last in itertools.pairwise([0, *xp.searchsorted(ends, limits).tolist(), left.count]):
        owners, places = members(right, left.minors[first:last])
        rows, sizes = pick(left.majors()[first:last], owners), (left.sizes[0], right.sizes[1])
        how = Pattern(sizes, pick(right.minors, places), majors=rows).canonical()
        values = regrouped(how, pick(a[first:last], owners) * pick(b, places))
        yield how.pattern.majors(), how.pattern.minors, values
