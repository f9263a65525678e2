"""Cases for array/masks.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.functions import masks
from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _negated_where(xp: Any, a: Any, mask: Any) -> Any:
    if not isinstance(a, ROCArray):
        return xp.where(mask, -a, a)
    # Planning reads every count as 1, and `out[mask] =` a single value takes another kernel.
    out = a.copy()
    masks.place_masked("assignment", out, masks.counted("assignment", mask), -a[mask])
    return out


def _updated(_xp: Any, a: Any, mask: Any) -> Any:
    out = a.copy()
    out[mask] = out[mask] ** 2 + a[mask]
    return out


def _masked(_xp: Any, a: Any, mask: Any) -> Any:
    return a[mask]


def cases() -> Iterator[Case]:
    matrix, mask = Data((70, 68)), Data((70, 68), dtypes.bool_)
    yield Case("nonzero of a matrix", (mask,), lambda xp, m: xp.nonzero(m))
    yield Case("a.T[mask.T]", (Data((70, 68), dtypes.int8), mask), lambda xp, a, m: a.T[m.T])
    yield Case("a[mask], small", (Data((9,)), Data((9,), dtypes.bool_)), _masked)
    yield Case("a[mask] = values", (matrix, mask), _negated_where)
    yield Case("a[mask] = a formula of a[mask]", (matrix, mask), _updated, scale=16, fused=True)
    yield Case("a[mask of rows]", (matrix, Data((70,), dtypes.bool_)), _masked)
    long = Data((129 * 4096 + 5,), dtypes.bool_)
    yield Case("nonzero of many tiles", (long,), lambda xp, m: xp.nonzero(m))
    huge = (Data((2**32 + 5,), dtypes.int8), Data((2**32 + 5,), dtypes.bool_))
    yield Case("a[mask] with 64-bit indices", huge, _masked, compile_only=True)
