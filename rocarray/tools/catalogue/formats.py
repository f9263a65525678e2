"""Cases for nn/quantize.hip, nn/dequantize.hip and nn/unpack.hip."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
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


def cases() -> Iterator[Case]:
    yield from (_round_trip(*each) for each in _HALF_STEPS.items())
