"""The places of samples that stand above or below their neighbours."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array
from rocarray.functions.arranging import Values
from rocarray.scipy.signal import lines as ln


def argrelextrema(
    data: Values,
    comparator: Callable[[Any, Any], Any],
    axis: int = 0,
    order: int = 1,
    mode: str = "clip",
) -> tuple[ROCArray, ...]:
    """Where `comparator(sample, neighbour)` holds for `order` neighbours on each side. It waits."""
    name = "argrelextrema"
    x = as_array(name, data)
    axis = ln.signal_axis(name, x, axis)
    ln.check_choice(name, "mode", mode, ("clip", "wrap"))
    if int(order) != order or order < 1:
        raise ValueError(f"{name}: order must be an integer >= 1, not {order}")
    places, holds = xp.arange(x.shape[axis], device=x.device), xp.ones_like(x, bool)
    for step in range(1, int(order) + 1):
        for near in (places - step, places + step):
            holds = holds & comparator(x, x.take(near, axis=axis, mode=mode))
    return xp.nonzero(holds)


def argrelmax(
    data: Values, axis: int = 0, order: int = 1, mode: str = "clip"
) -> tuple[ROCArray, ...]:
    """The strict local maxima. A flat top is none."""
    return argrelextrema(data, xp.greater, axis, order, mode)


def argrelmin(
    data: Values, axis: int = 0, order: int = 1, mode: str = "clip"
) -> tuple[ROCArray, ...]:
    """The strict local minima."""
    return argrelextrema(data, xp.less, axis, order, mode)
