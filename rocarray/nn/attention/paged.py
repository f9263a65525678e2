"""A cache of keys and values in pages: appending to it, and attending to it.

Token t of sequence b lies at `cache[block_table[b, t // page_size], t % page_size]`.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import scalar_packer
from rocarray.functions.arguments import as_arrays
from rocarray.functions.views import permute_dims
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.attention.arguments import checked_sinks, checked_softcap, checked_window
from rocarray.nn.attention.paged_plan import (
    MAX_DIM,
    MAX_HEADS,
    MAX_TOKENS,
    Pages,
    Scoring,
    plan_append,
    plan_attend,
    plan_check,
)
from rocarray.nn.floats import real_number, require_float, require_one_dtype
from rocarray.primitives import index_faults
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import no_derivative

_CACHE_AXES = "(pages, page_size, kv_heads, dim)"


def paged_attention(
    q: ArrayLike,
    k_cache: ArrayLike,
    v_cache: ArrayLike,
    block_table: ArrayLike,
    lengths: ArrayLike,
    *,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
) -> ROCArray:
    """Attention of one query for each sequence over its first `lengths[b]` cached tokens.

    q and the result are (batch, heads, dim), with dim up to 512. The caches are (pages, page_size,
    kv_heads, dim) with any strides, and heads is a multiple of kv_heads. block_table is (batch,
    pages a sequence) and lengths (batch,), in int32 or int64. Entries past a sequence's end are
    ignored, and an empty sequence gives zeros. `scale` is 1 / sqrt(dim) by default.

    With `window`, the query sees only that many of the last tokens, and the table's entries for
    earlier pages are ignored too. `softcap` and `sinks` are as in `attention`.

    A page number outside the cache, or a length outside the table, raises IndexError. So the call
    waits for earlier work, though not for its own. In a graph the next synchronization raises.
    """
    operation = "paged_attention"
    q, k_cache, v_cache, table, lengths = as_arrays(
        operation, q, k_cache, v_cache, block_table, lengths
    )
    pages = _check_attention(
        q._layout, k_cache._layout, v_cache._layout, table._layout, lengths._layout
    )
    dim = q._layout.shape[2]
    factor = 1 / math.sqrt(dim) if scale is None else real_number(operation, "scale", scale)
    q, table, lengths = [evaluation.contiguous(operation, x) for x in (q, table, lengths)]
    if window is not None:
        pages = pages._replace(window=min(checked_window(operation, window), MAX_TOKENS))
    if sinks is not None:
        sinks = evaluation.contiguous(operation, checked_sinks(operation, sinks, q))
    arrays, cap = (q, sinks, k_cache, v_cache, table, lengths), checked_softcap(operation, softcap)
    out: ROCArray = bind(PAGED_ATTENTION, arrays, pages, factor, cap)
    return out


def append_to_pages(
    k: ArrayLike,
    v: ArrayLike,
    k_cache: ROCArray,
    v_cache: ROCArray,
    block_table: ArrayLike,
    lengths: ArrayLike,
) -> None:
    """Write new keys and values into the caches, after each sequence's first `lengths[b]` tokens.

    k and v are (batch, kv_heads, new tokens, dim), or (batch, kv_heads, dim) for one token. The
    rest is as in `paged_attention`, errors and waiting included; after an error the caches are
    unchanged. `lengths` is not advanced. No two new tokens may go to the same slot.
    """
    operation = "append_to_pages"
    if not isinstance(k_cache, ROCArray) or not isinstance(v_cache, ROCArray):
        raise TypeError(
            f"{operation}: the caches are written in place, so they must be ROCArrays, not "
            f"{type(k_cache).__name__} and {type(v_cache).__name__}"
        )
    k, v, table, lengths, _, _ = as_arrays(operation, k, v, block_table, lengths, k_cache, v_cache)
    pages = _check_appending(
        k._layout, v._layout, k_cache._layout, v_cache._layout, table._layout, lengths._layout
    )
    if not k.size:
        return
    new = [_token_major(operation, each, k_cache, v_cache) for each in (k, v)]
    table, lengths = [evaluation.contiguous(operation, x) for x in (table, lengths)]
    bind(APPEND_TO_PAGES, (k_cache, v_cache, *new, table, lengths), pages)


def _attend(out: ROCArray, *given: Any) -> None:
    *arrays, pages, scale, cap = given
    operation, device = "paged_attention", out._device
    if not out._layout.size:
        return
    scoring = Scoring(arrays[1] is not None, bool(cap), bool(pages.window))
    check, attend, scratch = once(device, _plan_attention, arrays[0]._layout, pages, scoring)
    partials = storage.allocate(operation, device, scratch)
    record = index_faults.new_record(operation, device, 2)
    launch(check, arrays[4:], (record,))
    _raise_if_faulted(operation, record, pages)
    launch(attend, arrays, (out, partials, record), scale, cap)


def _plan_attention(
    device: Device, q: Layout, pages: Pages, scoring: Scoring
) -> tuple[Plan, Plan, Layout]:
    """What checks the pages, what attends, and the layout of its scratch memory."""
    plan = plan_attend(device.target, q, pages, scoring)
    packed = scalar_packer(dtypes.widened(q.dtype))
    launches = plan_check(device.target, pages), plan.attend, plan.merge
    check, attend, merge = device.prepare_all(*launches)

    def checking(faults: int, table: int, lengths: int) -> None:
        check(0, 0, table, lengths, faults)

    def attending(out: int, partials: int, faults: int, *given: float) -> None:
        queries, sinks, *places, scale, cap = given
        options = (*[sinks] * scoring.has_sinks, *packed(scale), *packed(cap) * scoring.caps)
        attend(partials, queries, *options, *[pages.window] * scoring.has_window, *places, faults)
        merge(out, *[partials + offset for offset in plan.merge_offsets])

    return checking, attending, layout_of(dtypes.uint8, (plan.partial_bytes,))


def _append(k_cache: ROCArray, v_cache: ROCArray, *given: Any) -> None:
    *arrays, pages = given
    operation, device = "append_to_pages", k_cache._device
    plan = once(device, _plan_appending, arrays[0]._layout, pages)
    record = index_faults.new_record(operation, device, 2)
    launch(plan, arrays, (k_cache, v_cache, record))
    _raise_if_faulted(operation, record, pages)


def _plan_appending(device: Device, k: Layout, pages: Pages) -> Plan:
    start = device.prepare(plan_append(device.target, k, pages))

    def appending(k_cache: int, v_cache: int, faults: int, k: int, v: int, *places: int) -> None:
        for writes in (False, True):  # the first only checks, so that an error changes nothing
            start(k, v, writes, k_cache, v_cache, *places, faults)

    return appending


#: Of a dense q and sinks, the caches, the table and the lengths; then `Pages`, scale and cap.
PAGED_ATTENTION = Primitive("paged_attention", lambda q, *_: layout_of(q.dtype, q.shape), _attend)
#: Of the caches, k and v by token, the table and the lengths; then their `Pages`.
APPEND_TO_PAGES = Primitive("append_to_pages", lambda *_: (), _append, writes=(0, 1))
no_derivative(
    "a paged cache is for inference; train with attention", PAGED_ATTENTION, APPEND_TO_PAGES
)


def _token_major(operation: str, x: ROCArray, *caches: ROCArray) -> ROCArray:
    """x as dense (batch, tokens, heads, dim), in memory that writing the caches leaves alone."""
    x = x[:, None] if x.ndim == 3 else permute_dims(x, (0, 2, 1, 3))
    if x._layout.contiguous and not any(storage.may_overlap(x, cache) for cache in caches):
        return x
    return evaluation.copy(x, operation)


@functools.lru_cache(maxsize=1024)
def _check_attention(
    q: Layout, k_cache: Layout, v_cache: Layout, table: Layout, lengths: Layout
) -> Pages:
    operation = "paged_attention"
    require_float(operation, "q", q.dtype)
    require_one_dtype(operation, q=q, k_cache=k_cache, v_cache=v_cache)
    if len(q.shape) != 3:
        raise ValueError(
            f"{operation}: q has shape {q.shape}; its axes must be (batch, heads, dim)"
        )
    batch, heads, dim = q.shape
    pages = _checked_pages(operation, batch, k_cache, v_cache, table, lengths)
    if dim != k_cache.shape[3] or heads % k_cache.shape[2]:
        raise ValueError(
            f"{operation}: q has shape {q.shape} and the caches {k_cache.shape}; dim must be the "
            "same, and heads a multiple of kv_heads. Axes are (batch, heads, dim) and "
            f"{_CACHE_AXES}: check their order."
        )
    if dim > MAX_DIM or batch * heads > MAX_HEADS:
        raise ValueError(
            f"{operation}: q has shape {q.shape}; dim may be at most {MAX_DIM}, and batch * heads "
            f"at most {MAX_HEADS}"
        )
    return pages


@functools.lru_cache(maxsize=1024)
def _check_appending(
    k: Layout, v: Layout, k_cache: Layout, v_cache: Layout, table: Layout, lengths: Layout
) -> Pages:
    operation = "append_to_pages"
    require_float(operation, "k", k.dtype)
    require_one_dtype(operation, k=k, v=v, k_cache=k_cache, v_cache=v_cache)
    if (
        k.shape != v.shape
        or len(k.shape) not in (3, 4)
        or (k.shape[1], k.shape[-1]) != k_cache.shape[-2:]
    ):
        raise ValueError(
            f"{operation}: k has shape {k.shape}, v {v.shape} and k_cache {k_cache.shape}; their "
            f"axes must be (batch, kv_heads, new tokens, dim) for k and v, and {_CACHE_AXES}"
        )
    return _checked_pages(operation, k.shape[0], k_cache, v_cache, table, lengths)


def _checked_pages(
    operation: str,
    batch: int,
    k_cache: Layout,
    v_cache: Layout,
    table: Layout,
    lengths: Layout,
) -> Pages:
    """With the table and the lengths as they are once dense."""
    if len(k_cache.shape) != 4 or k_cache.shape != v_cache.shape or not all(k_cache.shape[1:]):
        raise ValueError(
            f"{operation}: k_cache has shape {k_cache.shape} and v_cache {v_cache.shape}; both "
            f"must be {_CACHE_AXES}, where only pages may be 0"
        )
    for name, array in (("block_table", table), ("lengths", lengths)):
        if array.dtype not in (dtypes.int32, dtypes.int64):
            raise TypeError(
                f"{operation}: {name} is {array.dtype}, and must be int32 or int64; convert it "
                "with astype"
            )
    if len(table.shape) != 2 or table.shape[0] != batch or lengths.shape != (batch,):
        raise ValueError(
            f"{operation}: block_table has shape {table.shape} and lengths {lengths.shape}; for a "
            f"batch of {batch} they must be ({batch}, pages a sequence) and ({batch},)"
        )
    if max(table.shape[1], 1) * k_cache.shape[1] > MAX_TOKENS:
        raise ValueError(
            f"{operation}: {table.shape[1]} pages of {k_cache.shape[1]} tokens are more than the "
            f"{MAX_TOKENS} that a sequence may have; pass fewer columns of block_table"
        )
    table, lengths = (layout_of(x.dtype, x.shape) for x in (table, lengths))
    return Pages(k_cache, v_cache, table, lengths)


def _raise_if_faulted(operation: str, record: ROCArray, pages: Pages) -> None:
    index_faults.raise_if_faulted(
        f"{operation} (axis 0 is the cache's pages, axis 1 the tokens that block_table can place)",
        record,
        [(0, pages.keys.shape[0], dtypes.int64), (1, pages.capacity, dtypes.int64)],
    )
