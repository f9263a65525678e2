"""Cases for array/compact.hip, gather.hip and join.hip."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.functions import masks
from rocarray.ir import dtypes
from rocarray.ir.layout import Shape
from rocarray.tools.case import Case, Data


def _indices(shape: Shape, extent: int, dtype: dtypes.DType = dtypes.int64) -> Data:
    return Data(shape, dtype, -extent, extent)


def _assigned(_xp: Any, a: Any, key: Any, values: Any) -> Any:
    out = a.copy()
    out[key] = values
    return out


def _negated_where(xp: Any, a: Any, mask: Any) -> Any:
    if not isinstance(a, ROCArray):
        return _assigned(xp, a, mask, -a[mask])
    # Planning reads every count as 1, and `out[mask] =` a single value takes another kernel.
    out = a.copy()
    masks.place_masked("assignment", out, masks.counted("assignment", mask), -a[mask])
    return out


def _selections() -> Iterator[Case]:
    matrix, mask = Data((70, 68)), Data((70, 68), dtypes.bool_)
    table: list[tuple[str, tuple[Data, ...], Callable[..., Any]]] = [
        ("nonzero of a matrix", (mask,), lambda xp, m: xp.nonzero(m)),
        ("a.T[mask.T]", (Data((70, 68), dtypes.int8), mask), lambda xp, a, m: a.T[m.T]),
        ("a[mask], small", (Data((9,)), Data((9,), dtypes.bool_)), lambda xp, a, m: a[m]),
        ("a[mask] = values", (matrix, mask), _negated_where),
        ("a[mask of rows]", (matrix, Data((70,), dtypes.bool_)), lambda xp, a, m: a[m]),
        (
            "a[rows, columns]",
            (matrix, _indices((50, 1), 70, dtypes.int32), _indices((60,), 68, dtypes.int32)),
            lambda xp, a, i, j: a[i, j],
        ),
        (
            "take_along_axis",
            (Data((9, 7), dtypes.float16), _indices((9, 5), 7, dtypes.int8)),
            lambda xp, a, i: xp.take_along_axis(a, i, axis=1),
        ),
        ("a[rows] = values, repeated", (matrix, _indices((200,), 70), Data((200, 68))), _assigned),
        (
            "a[few] = values",
            (Data((3000,), dtypes.int16), _indices((300,), 3000), Data((300,), dtypes.int16)),
            _assigned,
        ),
        (
            "repeat by an array",
            (Data((300,)), Data((300,), dtypes.int32, 0, 4)),
            lambda xp, a, counts: xp.repeat(a, counts),
        ),
        ("roll of two axes", (matrix,), lambda xp, a: xp.roll(a, (3, -5), axis=(0, 1))),
        (
            "concat of mixed dtypes",
            (Data((9, 5)), Data((4, 9), dtypes.int8)),
            lambda xp, a, b: xp.concat([a, b.T], axis=1),
        ),
    ]
    for name, inputs, function in table:
        yield Case(name, inputs, function)


def _beyond_32_bits() -> Iterator[Case]:
    data, mask = Data((2**32 + 5,), dtypes.int8), Data((2**32 + 5,), dtypes.bool_)
    few = _indices((3000,), 2**32)
    table: list[tuple[str, tuple[Data, ...], Callable[..., Any]]] = [
        ("a[mask]", (data, mask), lambda xp, a, m: a[m]),
        ("take", (data, few), lambda xp, a, i: xp.take(a, i)),
        ("a[indices] = values", (data, few, Data((3000,), dtypes.int8)), _assigned),
    ]
    for name, inputs, function in table:
        yield Case(f"{name} with 64-bit indices", inputs, function, compile_only=True)


def cases() -> Iterator[Case]:
    yield from _selections()
    yield from _beyond_32_bits()
