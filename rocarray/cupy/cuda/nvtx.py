"""`cupy.cuda.nvtx`. Its marks are for NVIDIA's profilers, and none is made."""

from __future__ import annotations

from rocarray.cupy.lacking import refusal


def Mark(message: str, id_color: int = -1) -> None:
    """Does nothing."""


def RangePush(message: str, id_color: int = -1) -> None:
    """Does nothing."""


def RangePop() -> None:
    """Does nothing."""


__getattr__ = refusal("cupy.cuda.nvtx", "use `with rocarray.profile():`")
