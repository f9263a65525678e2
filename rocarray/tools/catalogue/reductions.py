"""Cases for array/reduce.hip: every reducer along rows, down columns and over everything."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _case(name: str, data: Data, axis: int | tuple[int, ...] | None) -> Case:
    return Case(
        f"{name} of {data.dtype} {data.shape} over axis {axis}",
        (data,),
        lambda xp, a: getattr(xp, name)(a, axis=axis),
        tolerance=1 if data.dtype in dtypes.HALVES else 32,
    )


def cases() -> Iterator[Case]:
    for name in ("min", "mean", "std", "argmin"):
        for axis in (None, 0, 1):
            yield _case(name, Data((1100, 68), low=0), axis)
    yield _case("prod", Data((70, 68), low=0.9, high=1.1), 1)
    yield _case("prod", Data((70, 68), dtypes.float64, low=0.9, high=1.1), 0)
    yield _case("any", Data((700, 8), dtypes.bool_), 1)
    yield _case("all", Data((3, 1700), dtypes.int32), 0)
    for dtype in (
        *(dtypes.bool_, dtypes.int8, dtypes.uint32, dtypes.int64, *dtypes.HALVES),
        *(dtypes.float64, dtypes.complex64),
    ):
        yield _case("sum", Data((40003,), dtype, low=0), None)
    yield _case("var", Data((300, 72), dtypes.float16), 0)
    yield _case("var", Data((72, 300), dtypes.complex128), 1)
    yield _case("argmax", Data((72, 304), dtypes.uint8, 0, 255), 1)
    yield _case("sum", Data((67, 131), low=0), 1)
    yield _case("sum", Data((131, 67), low=0), 0)
    yield _case("sum", Data((5, 1100, 3), low=0), 1)
    yield _case("var", Data((1100, 3), dtypes.float64), 0)
    yield _case("max", Data((9, 33, 20)), (0, 2))
    for name in ("sum", "max", "argmax", "var"):
        yield _case(name, Data((7, 9), low=0), 1)

    beyond_32_bits = (Data((2**32 + 5,), dtypes.int8),)
    yield Case(
        "argmax with 64-bit indices", beyond_32_bits, lambda xp, a: xp.argmax(a), compile_only=True
    )
