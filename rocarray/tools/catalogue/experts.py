"""Cases for nn/experts.hip, and for experts in the kernels of quantized products."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.nn.experts.linear import expert_linear
from rocarray.nn.quantized.pack import pack
from rocarray.tools.bench.experts import CHOSEN, FULL_STACK, TOKENS
from rocarray.tools.case import Case, Data
from rocarray.tools.quantized_reference import Sample


def _inputs(shape: Shape, dtype: DType, tokens: int, k: int) -> tuple[Data, ...]:
    """x, the bias and the experts."""
    experts = Data((tokens, k), dtypes.int64, 0, shape[0])
    return Data((tokens, shape[2]), dtype, -1, 1), Data(shape[:2], dtype, -1, 1), experts


def _reference(x: Any, bias: Any, experts: Any, weights: Any) -> Any:
    return np.einsum("ti,tkoi->tko", x, weights[experts]) + bias[experts]


def _quantized(format: str, shape: Shape, dtype: DType, tokens: int, k: int) -> Case:
    sample, is_full = Sample(format, (shape[0] * shape[1], shape[2])), shape == FULL_STACK

    def run(_xp: Any, x: Any, bias: Any, experts: Any, *plain: Any) -> Any:
        parts = dict(zip(sample.inputs(), plain, strict=True))
        weights = pack(format, shape, dtypes.float32, None, **parts)
        return expert_linear(x, weights, experts, bias=bias)

    return Case(
        f"expert_linear of {tokens} {dtype} tokens by {k} of {shape[0]} {format} experts",
        (*_inputs(shape, dtype, tokens, k), *sample.inputs().values()),
        run,
        lambda _np, x, bias, experts, *plain: _reference(
            x, bias, experts, sample.values(plain).reshape(shape)
        ),
        tolerance=2 if dtype in dtypes.HALVES else 16,
        scale=math.sqrt(shape[2]),
        tuned=is_full,
        compile_only=is_full,
        adjust=lambda *drawn: [*drawn[:3], *sample.adjusted(drawn[3:])],
    )


def _dense(xp: Any, x: Any, bias: Any, experts: Any, weights: Any, grad: Any) -> tuple[Any, Any]:
    """The product, and the weights' gradient."""
    if xp is np:
        chosen = np.eye(len(weights))[experts]
        return _reference(x, bias, experts, weights), np.einsum("tke,tko,ti->eoi", chosen, grad, x)
    out, pull = xp.vjp(lambda w: expert_linear(x, w, experts, bias=bias), weights)
    return out, *pull(grad)


def cases() -> Iterator[Case]:
    half, brain = dtypes.float16, dtypes.bfloat16
    for tokens in TOKENS:
        yield _quantized("int4", FULL_STACK, half, tokens, CHOSEN)
    yield _quantized("int4", (5, 32, 256), half, 1, 3)
    yield _quantized("q8_0", (3, 16, 128), dtypes.float32, 7, 2)
    yield _quantized("q8_0", (2, 16, 128), dtypes.float32, 40, 2)  # which are dequantized
    shape = (3, 24, 72)
    yield Case(
        "expert_linear by dense experts, and their gradient",
        (*_inputs(shape, brain, 9, 2), Data(shape, brain, -1, 1), Data((9, 2, 24), brain, -1, 1)),
        _dense,
        tolerance=2,
        scale=4,
    )
