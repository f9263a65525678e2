"""Products with a quantized weight, against BLAS on a weight of the same shape in float16."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import rocarray
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.nn.layers import linear
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.quantize import quantize
from rocarray.nn.quantized.quantize_plan import SCHEMES
from rocarray.tools.bench import measure
from rocarray.tools.bench.libraries import Library
from rocarray.tools.case import Host
from rocarray.tools.quantized_reference import Sample

GROUP = "quantized"
#: The formats, and the rows of x, that have a speed target.
TARGETS = (
    *(("int4", count) for count in (1, 16, 64, 2048)),
    *(("int4_sparse", count) for count in (1, 16)),
    *((format, 1) for format in ("nf4", "q4_k", "int8", "fp8")),
    *((format, 1) for format in ("q2_k", "q3_k", "iq4_nl", "iq4_xs", "mxfp4")),
)
FULL_SHAPE = (28672, 8192)
_CHECKED_ROWS = 61


class Product(NamedTuple):
    format: str
    batch: int
    shape: tuple[int, int]

    @property
    def group(self) -> str:
        return GROUP

    @property
    def name(self) -> str:
        return f"{self.format} weight, {self.batch} row{'s' * (self.batch > 1)}"


def products(size: int) -> Iterator[Product]:
    """On a weight of 1.75 * size elements."""
    columns = max(256, 1 << (size.bit_length() - 1) // 2)
    yield from (Product(*each, (size * 7 // 4 // columns, columns)) for each in TARGETS)


def uniform(shape: tuple[int, ...], dtype: DType, low: float = -1, high: float = 1) -> ROCArray:
    drawn = rocarray.random.default_rng(0).random(shape, dtype=dtypes.float32)
    rocarray.evaluate(values := rocarray.astype(drawn * (high - low) + low, dtype))
    return values


def _weight(format: str, dense: ROCArray) -> QuantizedArray:
    if format in SCHEMES:  # only files hold the others
        return quantize(dense, format)
    sample = Sample(format, (dense.shape[0], dense.shape[1]))
    return sample.packed([uniform(*data) for data in sample.inputs().values()])


def _is_correct(x: ROCArray, weight: QuantizedArray) -> bool:
    """Some of the weight's rows, from all over it, against NumPy in double precision."""
    rows = slice(None, None, max(1, weight.shape[0] // _CHECKED_ROWS))
    values = weight.dequantize(dtypes.float32)[rows].get().astype(np.float64)
    return is_close(linear(x, weight)[:, rows].get(), x.get().astype(np.float64) @ values.T)


def is_close(halves: Host, exact: Host) -> bool:
    error = np.abs(halves - exact).max()
    return bool(error <= 2 * float(np.finfo(np.float16).eps) * np.abs(exact).max())


def _taking_turns(function: Callable[..., Any], x: Any, weights: list[Any]) -> Callable[[], Any]:
    turns = itertools.cycle(weights)
    return lambda: function(x, next(turns))


def run(chosen: Sequence[Product], contenders: Sequence[Library]) -> Iterator[dict[str, Any]]:
    """A report for each. Calls take turns among copies of the weight, which no cache can hold."""
    if not chosen:
        return
    shape, wait = chosen[0].shape, contenders[0].wait
    dense = [uniform(shape, dtypes.float16) for _ in range(2)]
    torch = next((each for each in contenders if each.name == "torch"), None)
    theirs = [torch.load(dense[0].get()) for _ in dense] if torch else []

    @functools.lru_cache(maxsize=1)
    def copies(format: str) -> list[QuantizedArray]:
        return [_weight(format, dense[0]) for _ in range(4)]

    computed = contenders[0].bind(lambda _xp, x, weight: linear(x, weight))
    for product in chosen:
        x, weights = uniform((product.batch, shape[1]), dtypes.float16), copies(product.format)
        timers = {
            "quantized": measure.Timer(_taking_turns(computed, x, weights), wait),
            "float16": measure.Timer(_taking_turns(computed, x, dense), wait),
        }
        if torch:
            function = torch.bind(lambda xp, a, b: xp.nn.functional.linear(a, b))
            call = _taking_turns(function, torch.load(x.get()), theirs)
            timers["torch float16"] = measure.Timer(call, torch.wait)
        seconds = measure._medians(timers)
        own, *others = seconds.values()
        yield {
            "name": product.name,
            "shape": shape,
            "correct": _is_correct(x, weights[0]),
            "seconds": seconds,
            "weight_bytes_per_second": weights[0].nbytes / own,
            "speed_over_float16": min(others) / own,
        }
