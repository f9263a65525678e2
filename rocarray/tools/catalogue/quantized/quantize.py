"""Cases for nn/quantized/quantize.hip, nn/quantized/dequantize.hip and nn/quantized/unpack.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.nn.quantized.unpack import from_fields, from_ggml
from rocarray.nn.quantized.unpack_plan import Fields
from rocarray.tools.case import Case, Data, Host

#: For each format, the most that a value between -1 and 1 may move.
_HALF_STEPS = {"int4": 1 / 15, "int4_sparse": 1 / 14, "nf4": 0.152, "fp8": 1 / 28}


def _two_of_four(x: Host) -> list[Host]:
    x[:, ::4] = x[:, 2::4] = 0
    return [x]


def _round_trip(format: str, half_step: float) -> Case:
    return Case(
        f"quantize to {format} and back",
        (Data((3, 200), dtypes.float16, -1, 1),),
        lambda xp, x: xp.nn.quantize(x, format).dequantize(),
        lambda _np, x: x,
        tolerance=half_step / float(dtypes.float_info(dtypes.float16).eps) + 1,
        tuned=format == "int4",
        adjust=_two_of_four if format == "int4_sparse" else None,
    )


def _ggml_codes(xp: Any, blocks: Any) -> Any:
    blocks[:, :2] = xp.asarray([0, 0x3C], dtype=xp.uint8)  # a scale of 1
    return from_ggml(blocks, 2, (3, 32)).dequantize()


def _ggml_reference(np: Any, blocks: Any) -> Any:
    return np.hstack([blocks[:, 2:] & 15, blocks[:, 2:] >> 4]) - 8.0


def cases() -> Iterator[Case]:
    yield from (_round_trip(*each) for each in _HALF_STEPS.items())
    blocks = Data((3, 18), dtypes.uint8, 0, 256)
    yield Case("unpack GGUF's Q4_0", (blocks,), _ggml_codes, _ggml_reference, tolerance=0)
    yield Case(
        "unpack GPTQ's codes",
        (Data((2, 5), dtypes.int32, -(2**31), 2**31),),
        lambda _xp, words: from_fields(words, Fields("column words", 8), (5, 8)),
        lambda np, words: words.T.copy().view(np.uint8),
    )
