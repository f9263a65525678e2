"""Cases for array/rows.hip: teams of every kind, rows that are held or read again, and results."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.bench.programs import gelu, softmax
from rocarray.tools.bench.rows import standardized
from rocarray.tools.case import Case, Data


def _logsumexp(xp: Any, x: Any) -> Any:
    most = xp.max(x, axis=1)
    return xp.log(xp.sum(xp.exp(x - most[:, None]), axis=1)) + most, most


def _summary(xp: Any, x: Any) -> Any:
    return xp.argmax(x, axis=1), xp.var(x, axis=1), xp.sum(x > 0, axis=1), xp.min(x, axis=1)


def _above_the_mean(xp: Any, x: Any) -> Any:
    return x * x.shape[1] > xp.sum(x, axis=1, keepdims=True)


def _masked(xp: Any, x: Any) -> Any:
    mask = x > -1
    return xp.where(mask, x / xp.sum(x * mask, axis=1, keepdims=True), 0)


def _long_formula(xp: Any, x: Any) -> Any:
    return gelu(xp, gelu(xp, standardized(xp, gelu(xp, x))))


def _case(function: Callable[..., Any], data: Data) -> Case:
    name = f"{function.__name__.strip('_').replace('_', ' ')} of {data.dtype} rows {data.shape}"
    tolerance = 4 if data.dtype in dtypes.HALVES else 32
    return Case(name, (data,), function, tolerance=tolerance, fused=True)


def cases() -> Iterator[Case]:
    yield _case(softmax, Data((75, 30)))
    yield _case(softmax, Data((9, 1001)))
    yield _case(softmax, Data((3, 2048), dtypes.bfloat16))
    yield _case(standardized, Data((2, 30000)))
    yield _case(standardized, Data((2, 5001), dtypes.float64))
    yield _case(standardized, Data((33, 72), dtypes.complex64))
    yield _case(_logsumexp, Data((13, 200)))
    yield _case(_summary, Data((5, 3000)))
    yield _case(_above_the_mean, Data((21, 100), dtypes.int32, -100, 100))
    yield _case(_masked, Data((2, 16384)))
    yield _case(_long_formula, Data((3, 4096), dtypes.float16))
    for data in (Data((256, 50257)), Data((2**22 + 1, 1024))):
        yield dataclasses.replace(_case(softmax, data), compile_only=True)
