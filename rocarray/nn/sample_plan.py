"""Planning nn/sample.hip."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target

#: A row's weights, each of up to 2^39, are summed in 64 bits.
MAX_TOKENS = 1 << 24
#: A row gets a block, and HIP's grid holds fewer than 2^32 threads.
MAX_ROWS = 1 << 23
_THREADS = 256
#: Long rows are shared out until there are about this many blocks.
_ENOUGH_BLOCKS = 512
#: What a block's threads load at once. A row of a few of these is not worth several launches.
_LEAST_SPAN = 2048
_SHORT_ROW = 4 * _LEAST_SPAN
# The kernel's `BINS`, and its `LEVELS` by the size of a logit.
_BINS = 2048
_LEVELS = {2: 2, 4: 3, 8: 6}


class SamplePlan(NamedTuple):
    #: It is given out, the notes, the logits, the bits, the step, the coldness, top_k and the tail.
    launch: Launch
    steps: int
    notes: Layout | None


def plan_sample(target: Target, x: Layout, cuts: int) -> SamplePlan:
    """For logits (rows, tokens) that are not empty, and as many `cuts` as top_k and top_p make."""
    (rows, tokens), threads = x.shape, target.block_threads(_THREADS)
    wanted = 1 if tokens <= _SHORT_ROW else max(1, min(_ENOUGH_BLOCKS // rows, threads))
    length = ceil_div(tokens, wanted * _LEAST_SPAN) * _LEAST_SPAN
    spans, histograms = ceil_div(tokens, length), cuts * _LEVELS[x.itemsize]
    constants = {"row_stride": x.strides[0], "stride": x.strides[1], "tokens": tokens}
    constants |= {"length": length, "tallies": histograms * _BINS}
    launch = Launch(_kernel(x.dtype, threads), (rows, spans, 1), constants, x.nbytes)
    if spans == 1:
        return SamplePlan(launch, 1, None)
    notes = layout_of(dtypes.uint64, (rows, histograms * _BINS + 2 * spans))
    return SamplePlan(launch, histograms + 3, notes)


@functools.lru_cache(maxsize=16)
def _kernel(dtype: DType, threads: int) -> Kernel:
    item, real = C_TYPES[dtype], C_TYPES[dtypes.widened(dtype)]
    params = parse_params(
        f"i64* out, u64* notes, const {item}* x, const u64* bits, i32 step, {real} coldness, "
        "i32 top_k, u64 tail, i64 row_stride, i64 stride, i32 tokens, i32 length, i32 tallies"
    )
    body = f"sample::draw<{threads}>({', '.join(param.name for param in params)});"
    return Kernel(f"sample_{item}", "nn/sample.hip", params, body, threads, cooperative=threads > 1)
