"""Cases for array/elementwise.hip: every row of the table, every dtype and every arrangement."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.primitives.elementwise import OPS, Op, rows_of
from rocarray.tools.case import Case, Data

#: No multiple of any pack, wave or block.
_LENGTH = (4099,)
_COMPLEX_SAMPLE = ("divide", "abs", "sqrt", "exp", "log", "tanh", "asin", "pow")
_LAYOUTS: dict[str, tuple[tuple[tuple[int, ...], ...], Callable[..., Any]]] = {
    "a column broadcast": (((70, 64), (70, 1)), lambda xp, a, b: a + b),
    "short rows": (((1500, 3), (3,)), lambda xp, a, b: a - b),
    "misaligned rows": (((67, 65), (67, 65)), lambda xp, a, b: a[1:, 1:] * b[:-1, :-1]),
    "reversed": ((_LENGTH, _LENGTH), lambda xp, a, b: a[::-1] + b),
    "ragged transposed": (((3, 45, 70), (3, 70, 45)), lambda xp, a, b: a + b.mT),
    "three axes": (((9, 1, 64), (1, 11, 64)), lambda xp, a, b: a * b),
    "small and strided": (((5, 6, 7), (7, 6, 5)), lambda xp, a, b: a[::2] + b.T[::2]),
}


def _row(op: Op, dtype: dtypes.DType) -> Case:
    return Case(
        f"{op.name} of {dtype}",
        (Data(_LENGTH, dtype, -4, 4), Data(_LENGTH, dtype, 1, 4))[: op.arity],
        lambda xp, *arrays: getattr(xp, op.name)(*arrays),
        lambda _, *arrays: op.reference(*arrays),
        tolerance=32 if dtypes.kind(dtype) == "c" else max(op.ulps, 1),
    )


def _converted(source: dtypes.DType, dtype: dtypes.DType) -> Case:
    data = Data(_LENGTH, source, 0, 100)
    return Case(f"{source} to {dtype}", (data,), lambda xp, a: a.astype(dtype), tolerance=1)


def cases() -> Iterator[Case]:
    for op in rows_of("rocarray").values():
        yield _row(op, dtypes.float32 if "f" in "".join(op.code) else dtypes.int32)
    for name in _COMPLEX_SAMPLE:
        yield _row(OPS[name], dtypes.complex64)
    for name in ("floor_divide", "remainder", "pow"):
        yield _row(OPS[name], dtypes.int64)
    for name in ("exp", "sin", "divide"):
        yield _row(OPS[name], dtypes.float64)
    for dtype in dtypes.ALL:
        if dtype != dtypes.float32:
            yield _row(OPS["multiply"], dtype)
            yield _converted(dtypes.float32, dtype)
    yield _converted(dtypes.float64, dtypes.float16)
    yield _converted(dtypes.uint8, dtypes.float32)

    for name, (shapes, function) in _LAYOUTS.items():
        yield Case(f"elementwise, {name}", tuple(map(Data, shapes)), function)
    vector, matrix = Data(_LENGTH), Data((64, 72))
    yield Case("a scalar", (vector,), lambda xp, a: 2.5 * a)
    yield Case("a square", (vector,), lambda xp, a: a**2)
    yield Case("where", (vector, vector), lambda xp, a, b: xp.where(a > 0, a, b))
    yield Case("clip", (vector,), lambda xp, a: xp.clip(a, min=-1, max=2))
    yield Case("tril", (matrix,), lambda xp, a: xp.tril(a, k=1))
    yield Case(
        "a transposed copy of bytes", (Data((64, 72), dtypes.int8),), lambda xp, a: a.T.copy()
    )
    yield Case("full", (), lambda xp: xp.full(_LENGTH, 1.5, dtype=xp.float32))
    yield Case("arange", (), lambda xp: xp.arange(-7, 9000, 2))
    yield Case("eye", (), lambda xp: xp.eye(70, k=-2, dtype=xp.float32))
    yield Case(
        "linspace", (), lambda xp: xp.linspace(0, 1, 4099, dtype=xp.float32), uses_float64=True
    )

    beyond_32_bits = Data((5, 2**30), dtypes.int8)
    yield Case("64-bit indices", (beyond_32_bits,), lambda xp, a: a + a[0], compile_only=True)
