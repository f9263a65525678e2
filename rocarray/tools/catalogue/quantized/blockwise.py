"""Cases for nn/quantized/blockwise.hip."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rocarray.tools.case import Case, Data, Host


def dynamic_code(signed: bool) -> Host:
    """The 256 values of the 8-bit code, from its definition."""
    edges = [np.linspace(0.1, 1, 2 ** (decade + (not signed)) + 1) for decade in range(7)]
    sizes = np.concatenate(
        [10.0 ** (decade - 6) * (each[1:] + each[:-1]) / 2 for decade, each in enumerate(edges)]
    )
    return np.concatenate([-sizes[::-1] if signed else [], [0], sizes, [1]])


def _on_the_code(x: Host) -> list[Host]:
    """Values that the code holds exactly, so that no tie can fall either way."""
    values = 3 * dynamic_code(True)[x]
    values[::256] = 3
    return [values.astype(np.float32)]


def cases() -> Iterator[Case]:
    yield Case(
        "block-wise 8 bits, there and back",
        (Data((700,), low=0, high=255),),
        lambda xp, x: xp.nn.quantize_blockwise(x).dequantize(),
        lambda _np, x: x,
        scale=0,
        adjust=lambda x: _on_the_code(x.astype(np.uint8)),
    )
