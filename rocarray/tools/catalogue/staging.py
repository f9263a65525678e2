"""Cases for array/staging.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.core.launch import launch
from rocarray.ir import dtypes
from rocarray.primitives import staging
from rocarray.tools.case import Case, Data


def _staged(xp: Any, *arrays: Any) -> tuple[Any, ...]:
    """Copies of all but the first element of each."""
    sources, results = [x[1:] for x in arrays], [xp.empty_like(x)[1:] for x in arrays]
    copy = staging.prepare(arrays[0].device, [x.nbytes for x in sources])

    def plan(to: int, also_to: int, source: int, also_source: int) -> None:
        copy(to, source, sources[0].nbytes, also_to, also_source, sources[1].nbytes)

    launch(plan, sources, results)
    return tuple(results)


def cases() -> Iterator[Case]:
    inputs = (Data((5000,)), Data((44,), dtypes.int8))
    yield Case("staging for jit", inputs, _staged, lambda _np, a, b: (a[1:], b[1:]))
