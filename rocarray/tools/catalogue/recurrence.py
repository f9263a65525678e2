"""Cases for scipy/recurrence.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.scipy import signal
from rocarray.tools.case import Case, Data, Host

_B, _A = np.array([0.25, 0.5, 0.25], np.float32), np.array([1, -0.75, 0.25], np.float32)
#: Too high an order for one thread's registers.
_ECHO = np.array([1, *[0] * 39, -0.5], np.float32)


def stepped(b: Host, a: Host, x: Host) -> Host:
    """The difference equation, one sample at a time along the last axis."""
    y = np.zeros_like(x)
    for n in range(x.shape[-1]):
        inputs, outputs = x[..., n::-1][..., : len(b)], y[..., n::-1][..., 1 : len(a)]
        y[..., n] = inputs @ b[: n + 1] - outputs @ a[1 : n + 1]
    return y


def cases() -> Iterator[Case]:
    def filters(_: Any, x: Any) -> Any:
        return signal.sosfilt(np.tile([*_B, *_A], (2, 1)), x), signal.lfilter(_B, _ECHO, x)

    def reference(_: Any, x: Host) -> tuple[Host, Host]:
        return stepped(_B, _A, stepped(_B, _A, x)), stepped(_B, _ECHO, x)

    yield Case("recursive filters", (Data((2, 701)),), filters, reference, scale=16)
