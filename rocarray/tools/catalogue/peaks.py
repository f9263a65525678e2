"""Cases for scipy/peaks.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import rocarray
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.primitives.peaks import Goal
from rocarray.scipy.signal.peaks import Terrain
from rocarray.tools.case import Case, Data, Host


def _to_higher(x: ROCArray) -> ROCArray:
    """How far it is from each sample to a higher one, or the end. Nothing is read on the host."""
    starts = rocarray.arange(x.size)
    return Terrain(x).walk(starts, rocarray.full(x.size, x.size), x, 1, Goal.RISE) - starts


def _reference(_: Any, x: Host) -> Host:
    return np.array([np.append(x[n:] > x[n], True).argmax() for n in range(len(x))])


def cases() -> Iterator[Case]:
    yield Case(
        "peak walks", (Data((700,), dtypes.float64),), lambda _, x: _to_higher(x), _reference
    )
