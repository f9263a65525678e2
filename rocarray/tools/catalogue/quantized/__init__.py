"""Cases for nn/quantized/."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.tools.case import Case
from rocarray.tools.catalogue.quantized import blockwise, linear, quantize


def cases() -> Iterator[Case]:
    for module in (blockwise, quantize, linear):
        yield from module.cases()
