"""Looking queries up in a sorted vector of their dtype."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.core.terms import Scalar
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target
from rocarray.primitives.order import (
    ORDER,
    ORDER_PARAMS,
    item_type,
    order_constants,
    order_declarations,
)

_ITEMS = 4


def _search(out: ROCArray, table: ROCArray, queries: ROCArray, other: bool) -> None:
    wants_places = out.dtype == dtypes.int64
    if not table.size:
        evaluation.store("search", out, Scalar(other and not wants_places, out.dtype))
    elif out.size:
        plan = planned(out._device, _plan, table._layout, out.size, out.nbytes)
        reads = (table, evaluation.contiguous("search", queries))
        launch(plan, reads, (out, None) if wants_places else (None, out), other)


#: `bind(SEARCH, [table, queries], after_equal)`: where each query belongs.
SEARCH = Primitive("searchsorted", lambda _, x, __: layout_of(dtypes.int64, x.shape), _search)
#: `bind(CONTAINS, [table, queries], invert)`: whether each query is there.
CONTAINS = Primitive("isin", lambda _, x, __: layout_of(dtypes.bool_, x.shape), _search)


def _plan(target: Target, table: Layout, count: int, result_bytes: int) -> Launch:
    """The launch for `count` dense queries. It is given places, found, table, queries, other."""
    threads = target.block_threads(256)
    constants = order_constants(table.dtype)
    constants.update(length=table.size, step=table.strides[0], count=count)
    return Launch(
        _kernel(item_type(table.dtype), threads),
        (grid_size(target, ceil_div(count, threads * _ITEMS)), 1, 1),
        constants,
        count * table.dtype.itemsize + result_bytes,
    )


@functools.lru_cache(maxsize=64)
def _kernel(item: str, threads: int) -> Kernel:
    return Kernel(
        name=f"search_{item}",
        family="array/search.hip",
        params=parse_params(
            "i64* places, bool* found, const Item* table, const Item* queries, i32 other, "
            f"i64 length, i64 step, i64 count, {ORDER_PARAMS}"
        ),
        body=(
            f"search_table<{threads}, {_ITEMS}>(\n"
            f"      places, found, table, queries, other, length, step, count, {ORDER});"
        ),
        threads=threads,
        declarations=order_declarations(item),
    )
