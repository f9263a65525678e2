"""Cases for scipy/labels.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.core.primitive import bind
from rocarray.ir import dtypes
from rocarray.primitives.labels import LABEL
from rocarray.tools.case import Case, Data


def labelled(xp: Any, x: Any) -> Any:
    """Regions that join at corners too. `ndimage.label` would wait for their count."""
    if xp is not np:
        return bind(LABEL, (x,), np.ones((3, 3), bool))[0]
    firsts, before = np.where(x, np.arange(x.size).reshape(x.shape), x.size), None
    while not np.array_equal(firsts, before):  # type: ignore[arg-type]
        wide = np.pad(before := firsts, 1, constant_values=x.size)
        least = np.lib.stride_tricks.sliding_window_view(wide, (3, 3)).min(axis=(2, 3))
        firsts = np.where(x, least, x.size)
    return np.where(x, np.searchsorted(np.unique(firsts), firsts) + 1, 0)


def cases() -> Iterator[Case]:
    yield Case("label", (Data((90, 101), dtypes.bool_),), labelled, tuned=True)
