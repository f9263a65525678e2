"""Cases for array/partition.hip: each size of element and of block, with few and many ranks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.tools.case import Case, Data


def _case(dtype: DType, length: int, kth: list[int], *, indices: bool, **options: Any) -> Case:
    def function(xp: Any, a: Any) -> Any:
        """What is the same however a library arranges the rest."""
        found = a[xp.argpartition(a, kth)] if indices else xp.partition(a, kth)
        return found[kth], xp.sort(found[: kth[0]])

    name = f"{'arg' * indices}partition of {length} at {len(kth)}, {dtype}"
    return Case(name, (Data((length,), dtype, -100, 100),), function, tolerance=0, **options)


def cases() -> Iterator[Case]:
    yield _case(dtypes.float16, 1100, [40], indices=True)
    yield _case(dtypes.float32, 17000, [40], indices=True)
    yield _case(dtypes.float32, 132000, [40, 70000, 70001], indices=False)
    yield _case(dtypes.float64, 17000, [40, 41, 9000, -1], indices=False)
    yield _case(dtypes.complex128, 17000, [40, 41, 9000, -1], indices=False)
    yield _case(dtypes.float32, 2**32, [40], indices=True, compile_only=True)
