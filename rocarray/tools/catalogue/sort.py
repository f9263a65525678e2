"""Cases for array/sort.hip and sort_rows.hip: every size of element."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.tools.case import Case, Data


def _sort(xp: Any, a: Any) -> Any:
    return xp.sort(a)


def _argsort(xp: Any, a: Any) -> Any:
    return xp.argsort(a, stable=True)


def _case(
    name: str, function: Callable[..., Any], dtype: DType, *shapes: Shape, **options: Any
) -> Case:
    inputs = tuple(Data(shape, dtype, -100, 100) for shape in shapes)
    return Case(f"{name}, {dtype}", inputs, function, tolerance=0, **options)


def cases() -> Iterator[Case]:
    for dtype in (dtypes.int8, dtypes.float16, dtypes.float64, dtypes.complex128):
        yield _case("sort of tiny rows", _sort, dtype, (40, 7))
        yield _case("argsort of short rows", _argsort, dtype, (2, 200))
        yield _case("sort of a long row", _sort, dtype, (4200,))
    yield _case("sort of a full block", _sort, dtypes.complex64, (4000,))
    yield _case("argsort of a long row", _argsort, dtypes.int64, (4200,))
    yield _case(
        "argsort of strided rows",
        lambda xp, a: xp.argsort(a[::-1, :, ::2], axis=1, stable=True),
        dtypes.complex128,
        (3, 70, 5),
    )
    yield _case("sort of tiny rows", _sort, dtypes.bool_, (40, 7))
    yield _case("sort of a long row", _sort, dtypes.bool_, (4200,))
    for name, function in (("sort", _sort), ("argsort", _argsort)):
        yield _case(f"{name} of 2^32", function, dtypes.float32, (2**32,), compile_only=True)
