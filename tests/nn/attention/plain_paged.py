"""What the kernels of paged.py compute, in array operations. These check no arguments."""

from __future__ import annotations

import math

from rocarray.core.array import ROCArray
from rocarray.functions.creation import arange
from rocarray.functions.data_types import astype
from rocarray.functions.selection import where
from rocarray.functions.views import permute_dims, reshape
from rocarray.ir import dtypes
from tests.nn.plain_norms import softmax


def paged_attention(
    q: ROCArray,
    k_cache: ROCArray,
    v_cache: ROCArray,
    block_table: ROCArray,
    lengths: ROCArray,
    *,
    scale: float | None = None,
) -> ROCArray:
    (batch, heads, dim), (_, page_size, kv_heads, _) = q.shape, k_cache.shape
    wide = dtypes.widened(q.dtype)
    tokens = arange(block_table.shape[1] * page_size, device=q.device)
    live = tokens < lengths[:, None]
    pages = where(live, block_table[:, tokens // page_size], 0)

    def by_head(cache: ROCArray) -> ROCArray:
        gathered = where(live[..., None, None], cache[pages, tokens % page_size], 0)
        return permute_dims(astype(gathered, wide), (0, 2, 1, 3))

    queries = reshape(astype(q, wide), (batch, kv_heads, heads // kv_heads, dim))
    scores = queries @ by_head(k_cache).mT * (1 / math.sqrt(dim) if scale is None else scale)
    attends = live[:, None, None]
    weights = where(attends, softmax(where(attends, scores, -math.inf)), 0)
    return astype(reshape(weights @ by_head(v_cache), q.shape), q.dtype)


def append_to_pages(
    k: ROCArray,
    v: ROCArray,
    k_cache: ROCArray,
    v_cache: ROCArray,
    block_table: ROCArray,
    lengths: ROCArray,
) -> None:
    page_size = k_cache.shape[1]
    tokens = lengths[:, None] + arange(k.shape[2] if k.ndim == 4 else 1, device=k.device)
    pages = block_table[arange(k.shape[0], device=k.device)[:, None], tokens // page_size]
    for cache, new in ((k_cache, k), (v_cache, v)):
        by_token = permute_dims(new, (0, 2, 1, 3)) if new.ndim == 4 else new[:, None]
        cache[pages, tokens % page_size] = by_token
