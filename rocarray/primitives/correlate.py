"""Sliding sums of products of two vectors."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target

_THREADS, _ITEMS = 256, 4
#: The results that the plain cpu computes side by side, in a few vector registers.
_SERIAL_ITEMS = 32
#: Taps are split until there are this many blocks, or a split is down to `_LEAST_SPAN` taps.
_FULL_GRID, _LEAST_SPAN = 1024, 1024


def _result(signal: Layout, taps: Layout, start: int, count: int) -> Layout:
    return layout_of(signal.dtype, (count,))


def _lower(out: ROCArray, signal: ROCArray, taps: ROCArray, start: int, count: int) -> None:
    name, device, dtype = "correlate", out._device, out.dtype
    splits = max(1, min(_FULL_GRID // ceil_div(count, _THREADS * _ITEMS), taps.size // _LEAST_SPAN))
    plan = planned(device, _plan, dtype, signal.size, taps.size, start, count, splits)
    reads = [evaluation.contiguous(name, x) for x in (signal, taps)]
    if splits == 1:
        launch(plan, reads, (out,))
        return
    wide = dtypes.widened(dtype)
    parts = storage.new_array(name, device, wide, (splits, count))
    launch(plan, reads, (parts,))
    total = evaluation.reduce(device, Reducer(name, "Sum", wide, dtype), parts, parts.shape, (0,))
    evaluation.store(name, out, total)


#: `bind(CORRELATE, [signal, taps], start, count)`: the sums of signal[start + i + j] * taps[j], for
#: each i below `count`. The two have one dtype, and nothing is empty.
CORRELATE = Primitive("correlate", _result, _lower)


def _plan(
    target: Target, item: DType, length: int, tap_count: int, start: int, results: int, splits: int
) -> Launch:
    threads, items = (1, _SERIAL_ITEMS) if target.serial else (_THREADS, _ITEMS)
    result = dtypes.widened(item) if splits > 1 else item
    constants = {"length": length, "tap_count": tap_count, "start": start, "results": results}
    return Launch(
        _kernel(C_TYPES[item], C_TYPES[result], threads, items),
        (grid_size(target, ceil_div(results, threads * items) * splits), 1, 1),
        {**constants, "splits": splits, "span": ceil_div(tap_count, splits)},
        (length + tap_count) * item.itemsize + results * splits * result.itemsize,
    )


@functools.lru_cache(maxsize=64)
def _kernel(item: str, result: str, threads: int, items: int) -> Kernel:
    params = parse_params(
        f"{result}* out, const {item}* signal, const {item}* taps, i64 length, i64 tap_count, "
        "i64 start, i64 results, i64 splits, i64 span"
    )
    body = f"correlate<{threads}, {items}>({', '.join(param.name for param in params)});"
    return Kernel(f"correlate_{item}", "array/correlate.hip", params, body, threads)
