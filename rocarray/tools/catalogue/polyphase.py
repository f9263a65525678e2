"""Cases for scipy/polyphase.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.scipy import signal
from rocarray.tools.case import Case, Data, Host


def _two_thirds(_: Any, taps: Host, x: Host) -> Host:
    stuffed = np.zeros(2 * len(x) - 1)
    stuffed[::2] = x
    return np.convolve(stuffed, taps)[::3]


def cases() -> Iterator[Case]:
    inputs = (Data((21,)), Data((9001,)))
    yield Case("upfirdn", inputs, lambda _, h, x: signal.upfirdn(h, x, 2, 3), _two_thirds, scale=32)
