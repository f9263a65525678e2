"""Cases for scipy/distances.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.core.primitive import bind
from rocarray.ir import dtypes
from rocarray.primitives.distances import DISTANCES
from rocarray.tools.case import Case, Data


def envelope(xp: Any, costs: Any) -> Any:
    """One pass of the distance transform, along rows."""
    if xp is not np:
        return bind(DISTANCES, (costs,), 1, 0.5)
    places = np.arange(costs.shape[1]) / 2
    through = costs[:, None, :] + (places[:, None] - places) ** 2
    return through.min(axis=2), through.argmin(axis=2)


def cases() -> Iterator[Case]:
    yield Case(
        "distance_transform_edt, one axis", (Data((70, 45), dtypes.float64, 0, 50),), envelope
    )
