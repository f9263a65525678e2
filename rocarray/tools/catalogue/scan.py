"""Cases for array/scan.hip."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _scan(name: str, data: Data, axis: int, include_initial: bool = False) -> Case:
    return Case(
        f"{name} of {data.dtype} {data.shape} along axis {axis}",
        (data,),
        lambda xp, a: getattr(xp, name)(a, axis=axis, include_initial=include_initial),
        # Every multiplication adds its error to all later products.
        tolerance=1 if dtypes.is_half(data.dtype) else 16 if name == "cumulative_sum" else 128,
    )


def cases() -> Iterator[Case]:
    yield _scan("cumulative_sum", Data((7, 9), low=0), 1)
    yield _scan("cumulative_sum", Data((131, 67), low=0), 0)
    yield _scan("cumulative_sum", Data((3, 1001), dtypes.float64, low=0), 1, include_initial=True)
    yield _scan("cumulative_sum", Data((20003,), dtypes.float16, 0, 1), 0)
    yield _scan("cumulative_sum", Data((9001,), dtypes.bool_), 0)
    yield _scan("cumulative_sum", Data((40, 72), dtypes.complex64, low=0), 1)
    yield _scan("cumulative_prod", Data((40, 72), low=0.8, high=1.25), 1)
    yield _scan("cumulative_prod", Data((70, 33), dtypes.complex128, 0.5, 0.9), 0)
    yield _scan("cumulative_prod", Data((9, 30), dtypes.int32, 1, 4), 1)
    yield Case(
        "cumulative_sum with 64-bit indices",
        (Data((2**32 + 5,), dtypes.int8),),
        lambda xp, a: xp.cumulative_sum(a, dtype=a.dtype),
        compile_only=True,
    )
