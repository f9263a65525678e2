"""Products with a few of many quantized experts, replayed from a graph as in a model's step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import rocarray
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.ir.layout import Shape
from rocarray.nn.experts.linear import expert_linear
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.quantize import quantize
from rocarray.tools.bench import measure
from rocarray.tools.bench.quantized import is_close, uniform

#: Gate and up of one layer of Qwen3-30B-A3B, whose tokens choose 8 experts.
FULL_STACK, CHOSEN = (128, 1536, 2048), 8
TOKENS = (1, 32, 2048)
_CHECKED_TOKENS = 3


class Experts(NamedTuple):
    tokens: int
    shape: Shape

    @property
    def group(self) -> str:
        return "experts"

    @property
    def name(self) -> str:
        tokens = f"{self.tokens} token{'s' * (self.tokens > 1)}"
        return f"{CHOSEN} of {self.shape[0]} int4 experts, {tokens}"


def products(size: int) -> Iterator[Experts]:
    """On a stack of 3 * size elements."""
    columns = min(FULL_STACK[2], max(128, 1 << size.bit_length() // 2 >> 3))
    shape = (FULL_STACK[0], 3 * size // FULL_STACK[0] // columns or 1, columns)
    yield from (Experts(tokens, shape) for tokens in TOKENS)


def _is_correct(x: ROCArray, stack: QuantizedArray, experts: ROCArray, out: ROCArray) -> bool:
    """Some tokens, from first to last, against NumPy in double precision."""
    tokens = sorted(set(np.linspace(0, len(x) - 1, _CHECKED_TOKENS, dtype=int).tolist()))
    exact = [
        stack[expert].dequantize(dtypes.float32).get() @ x[token].get().astype(np.float64)
        for token in tokens
        for expert in experts[token].tolist()
    ]
    return is_close(out[tokens].get().reshape(len(exact), -1), np.stack(exact))


def run(chosen: Sequence[Experts]) -> Iterator[dict[str, Any]]:
    """A report for each. A graph's calls take turns among experts and among copies of the stack,
    so that none finds its weights in a cache."""
    if not chosen:
        return
    stacked, _, columns = shape = chosen[0].shape
    dense = uniform(shape, dtypes.float16)
    copies = [quantize(dense, "int4") for _ in range(4)]
    del dense
    for product in chosen:
        x, rng = uniform((product.tokens, columns), dtypes.float16), np.random.default_rng(0)
        turns = max(1, stacked // (CHOSEN * product.tokens))
        orders = rng.random((product.tokens, stacked)).argsort()
        hosts = np.hsplit(orders[:, : turns * CHOSEN], turns)
        calls = [(w, rocarray.asarray(each.copy())) for w in copies for each in hosts]
        with rocarray.Graph() as graph:
            results = [expert_linear(x, *call) for call in calls]
        timer = measure.Timer(graph.launch, lambda _: rocarray.synchronize())
        seconds = measure._medians({"graph": timer})["graph"] / len(calls)
        used = np.mean([len(np.unique(each)) for each in hosts])
        yield {
            "name": product.name,
            "shape": shape,
            "correct": _is_correct(x, *calls[-1], results[-1]),
            "seconds": {"replayed": seconds},
            "weight_bytes_per_second": float(copies[0].nbytes * used / stacked / seconds),
            "speed_over_float16": None,
        }
