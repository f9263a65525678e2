"""Cases for nn/attention/ beyond the benchmark's: masks, slices, float32, splits, caps, pages."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.tools import attention_reference
from rocarray.tools.bench.layers import paged_case
from rocarray.tools.case import Case, Data, Host


def _case(
    label: str, dtype: DType, queries: int, keys: int, dim: int, mask: DType, *, backward: bool
) -> Case:
    """Causal, with two heads of queries that share one of keys."""

    def function(xp: Any, q: Any, k: Any, v: Any, grad_out: Any, mask: Any) -> Any:
        out, lse = xp.nn.attention(q, k, v, mask, causal=True, return_lse=True)
        if not backward:
            return out
        return out, *xp.nn.attention_backward(grad_out, q, k, v, out, lse, mask, causal=True)

    def reference(_np: Any, q: Host, k: Host, v: Host, grad_out: Host, mask: Host) -> Any:
        grads = grad_out if backward else None
        return attention_reference.results(q, k, v, grads, mask, causal=True)

    per_query, per_key = (
        Data(shape, dtype, -1, 1) for shape in ((1, 2, queries, dim), (1, 1, keys, dim))
    )
    return Case(
        f"attention of {dtype}, {label}",
        (per_query, per_key, per_key, per_query, Data((queries, keys), mask)),
        function,
        reference,
        tolerance=2 if dtypes.is_half(dtype) else 16,
    )


def _capped(xp: Any, q: Any, k: Any, v: Any, grad_out: Any, sinks: Any) -> Any:
    """With a cap and sinks. The last query attends again, to the last keys of one page."""
    nn, options = xp.nn, {"softcap": 0.5, "sinks": sinks}
    out, lse = nn.attention(q, k, v, causal=True, return_lse=True, **options)
    grads = nn.attention_backward(grad_out, q, k, v, out, lse, causal=True, **options)
    pages = k.swapaxes(1, 2), v.swapaxes(1, 2), xp.asarray([[0]]), xp.asarray([k.shape[2]])
    return out, *grads, nn.paged_attention(q[:, :, -1], *pages, window=9, **options)


def _capped_reference(_np: Any, q: Host, k: Host, v: Host, grad_out: Host, sinks: Host) -> Any:
    results = functools.partial(attention_reference.results, causal=True, softcap=0.5, sinks=sinks)
    (last,) = results(q[:, :, -1:], k[:, :, -9:], v[:, :, -9:], None, None)
    return *results(q, k, v, grad_out, None), last[:, :, 0]


def _append(xp: Any, k: Any, k_cache: Any, v_cache: Any) -> Any:
    table, lengths = xp.asarray([[2, 0]]), xp.asarray([3])
    xp.nn.append_to_pages(k, k, k_cache, v_cache, table, lengths)
    return k_cache, v_cache


def _append_reference(_np: Any, k: Any, *caches: Any) -> Any:
    for cache in caches:
        cache[[2, 0], [3, 0]] = k[0].swapaxes(0, 1)
    return caches


def cases() -> Iterator[Case]:
    half, single = dtypes.float16, dtypes.float32
    yield _case("a boolean mask", single, 35, 70, 40, dtypes.bool_, backward=True)
    yield _case("wide heads", half, 35, 40, 136, half, backward=True)
    # Scores near -40 are rounded to 32 ulps of a weight, and make the backward pass sum rows again.
    coarse = _case("a large added mask", single, 35, 40, 24, single, backward=True)
    mask = coarse.inputs[-1]._replace(low=-41, high=-40)
    yield dataclasses.replace(coarse, inputs=(*coarse.inputs[:-1], mask), tolerance=32)
    yield _case("split keys", half, 1, 520, 128, dtypes.bool_, backward=False)
    per_query, per_key = (Data((1, heads, 35, 64), half, -1, 1) for heads in (2, 1))
    operands = (per_query, per_key, per_key, per_query, Data((2,), single))
    yield Case("attention with a cap and sinks", operands, _capped, _capped_reference, tolerance=2)
    yield paged_case("paged attention, odd head size", dtypes.float16, (1, 2, 41), 1, 128)
    cache = Data((3, 4, 2, 5))
    inputs = (Data((1, 2, 2, 5)), cache, cache)
    yield Case("append to pages", inputs, _append, _append_reference, tolerance=0)
