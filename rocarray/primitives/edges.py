"""The host's side of kernels/include/edges.h: boundary modes, packed arguments and tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from rocarray.compiler.indexing import grid_size, magic_divisor
from rocarray.core.array import ROCArray
from rocarray.core.transfer import upload
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.kernel import Grid, Param
from rocarray.ir.target import Target
from rocarray.runtime.blocks import observers
from rocarray.runtime.device import Device

#: By SciPy's names for filters.
Mode: TypeAlias = Literal["reflect", "mirror", "nearest", "wrap", "constant"]
MOST_KEPT_BYTES = 4096


def index_dtype(size: int) -> DType:
    """Wide enough for twice the size, which a place reaches before it is folded."""
    return dtypes.int32 if size < 2**30 else dtypes.int64


def own_blocks(target: Target, index: DType, blocks: int) -> Grid:
    """The grid that `for_own_block_item` needs."""
    return (
        blocks if index == dtypes.int32 and not target.serial else grid_size(target, blocks),
        1,
        1,
    )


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


def constant(name: str, host: Any, device: Device) -> ROCArray:
    """A table that nothing will write. A small one is kept, since sending it waits for the GPU."""
    if host.nbytes > MOST_KEPT_BYTES:
        return upload(name, host, device)
    key = (constant, host.dtype, host.shape, host.tobytes())
    kept: ROCArray | None = device.plans.get(key)
    if kept is not None:
        return kept
    sent = upload(name, host, device)
    # What a recording makes belongs to that recording.
    return sent if observers else device.remember(key, sent)


def as_word(number: Any, dtype: DType) -> int:
    """What `from_word` reads."""
    if not number and math.copysign(1, number) > 0:
        return 0
    with np.errstate(all="ignore"):
        return int.from_bytes(np.array(number).astype(dtype).tobytes(), "little")
