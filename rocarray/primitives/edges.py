"""The host's side of kernels/include/edges.h: boundary modes, divisors and packed arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from rocarray.compiler.indexing import magic_divisor
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.kernel import Param

#: By SciPy's names for filters.
Mode: TypeAlias = Literal["reflect", "mirror", "nearest", "wrap", "constant"]


def index_dtype(size: int) -> DType:
    """Wide enough for twice the size, which a place reaches before it is folded."""
    return dtypes.int32 if size < 2**30 else dtypes.int64


def edge(mode: Mode, extent: int) -> tuple[int, ...]:
    """The fields of an `Edge`."""
    rules = {
        "reflect": (-1, 2 * extent - 1, -1),
        "mirror": (0, 2 * extent - 2, -1 if extent > 1 else 0),
        "nearest": (0, extent - 1, 0),
        "wrap": (extent, -extent, 1),
        "constant": (-1, -1, 0),
    }
    return (extent, *rules[mode])


def within_one_fold(offsets: Any, mode: Mode, extent: Any) -> Any:
    """Offsets that name the same elements, and are at most `extent` long, for each column."""
    if mode in ("nearest", "constant"):
        return np.minimum(np.maximum(offsets, -extent), extent)
    period = {"reflect": 2 * extent, "mirror": np.maximum(2 * extent - 2, 1), "wrap": extent}[mode]
    return (offsets + period // 2) % period - period // 2


def divisor(extent: int) -> tuple[int, ...]:
    """The fields of a `Divisor`."""
    return (extent, *magic_divisor(extent))


def packed(fields: Sequence[Any], dtype: DType) -> Any:
    """The value of a `words` parameter that holds structs of such fields."""
    return np.array(fields).astype(dtype).tobytes()


def words(name: str, nbytes: int) -> Param:
    return Param(f"Pack<u64, {nbytes // 8}>", name)


def as_word(number: Any, dtype: DType) -> int:
    """What `from_word` reads."""
    with np.errstate(all="ignore"):
        return int.from_bytes(np.array(number).astype(dtype).tobytes(), "little")
