"""Cases for array/matmul.hip: every dtype, both blockings, and every way of reading an operand.

Also for array/matmul_direct.hip, with each way of sharing out a sum.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from rocarray.functions.matmul import matmul_without_blas
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.tools.case import Case, Data

_View = Callable[[Any], Any]


def _same(x: Any) -> Any:
    return x


def _transposed(x: Any) -> Any:
    return x.mT


def _case(
    label: str,
    dtype: DType,
    shapes: tuple[Shape, Shape],
    views: tuple[_View, _View] = (_same, _same),
    *,
    compile_only: bool = False,
) -> Case:
    """Our kernel computes it even on a device that has a BLAS."""
    left, right = views
    bound = 100 if dtypes.kind(dtype) in "iu" else 1
    return Case(
        f"own matmul of {dtype}, {label}",
        tuple(Data(shape, dtype, -bound, bound) for shape in shapes),
        lambda _, a, b: matmul_without_blas(left(a), right(b)),
        lambda _, a, b: left(a) @ right(b),
        tolerance=1 if dtype in dtypes.HALVES else 16,
        scale=math.sqrt(max(shapes[0][-2:])),
        compile_only=compile_only,
    )


def _direct_cases() -> Iterator[Case]:
    for dtype in dtypes.ALL:
        if dtypes.kind(dtype) in "fc":
            yield Case(
                f"small products of {dtype}",
                tuple(Data(shape, dtype, -1, 1) for shape in ((41, 75), (75,), (90, 3, 3))),
                lambda _, a, x, tiny: (a @ x, x[:41] @ a, tiny @ tiny.mT),
                tolerance=1 if dtype in dtypes.HALVES else 16,
                scale=math.sqrt(75),
            )
            many = (Data((1 << 20, 3, 3), dtype),)
            yield Case(f"tiny products of {dtype}", many, lambda _, a: a @ a, compile_only=True)


def cases() -> Iterator[Case]:
    yield from _direct_cases()
    for dtype in dtypes.ALL:
        if dtypes.kind(dtype) not in "bu":  # these share the signed integers' loops
            yield _case("whole vectors", dtype, ((70, 112), (112, 80)))
    # With a longer k, every result would be true.
    yield _case("short", dtypes.bool_, ((37, 3), (3, 45)))
    for dtype in (dtypes.float16, dtypes.int8, dtypes.float32):
        yield _case("both transposed", dtype, ((112, 80), (70, 112)), (_transposed, _transposed))
        yield _case("ragged stacks", dtype, ((2, 1, 35, 67), (3, 67, 29)))
    yield _case("strided", dtypes.bfloat16, ((66, 90), (45, 40)), (lambda a: a[::-1, ::2], _same))
    yield _case("a long k", dtypes.float16, ((24, 2200), (2200, 32)))
    yield _case("large blocks", dtypes.float16, ((64, 136, 72), (64, 72, 72)))

    large = ((2048, 2048), (2048, 2048))
    for dtype in (dtypes.int8, dtypes.int32, dtypes.int64, dtypes.float64, dtypes.complex64):
        yield _case("large", dtype, large, compile_only=True)
    yield _case("large, a @ b.T", dtypes.bfloat16, large, (_same, _transposed), compile_only=True)
    yield _case("large, a.T @ b", dtypes.float16, large, (_transposed, _same), compile_only=True)
    yield _case("64-bit indices", dtypes.float16, ((2**26, 64), (64, 128)), compile_only=True)
