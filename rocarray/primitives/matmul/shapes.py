"""The block shapes that `python -m rocarray tune` tries for large products, and the one it chose.

A shape changes no bit of a result: it only shares out the same sums in another way.
"""

from __future__ import annotations

from rocarray.core.launch import once
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.target import Target
from rocarray.primitives.matmul.tiles import Blocking, blockings
from rocarray.primitives.tuning import records
from rocarray.runtime.device import Device

_TILE, _MAX_THREADS = 16, 512


def candidates(target: Target, dtype: DType) -> list[Blocking]:
    """The default first."""
    _, usual = blockings(target, dtype)
    rows, columns, depth, down, across = usual[:5]
    others = (
        usual._replace(depth=2 * depth),
        usual._replace(read_ahead=not usual.read_ahead),
        usual._replace(waves_down=2 * down),
        usual._replace(rows=2 * rows),
        usual._replace(rows=2 * rows, waves_down=2 * down),
        usual._replace(columns=2 * columns, waves_across=2 * across),
        usual._replace(rows=rows // 2),
    )
    found = [usual]
    for each in others:
        stage_bytes = (each.rows + each.columns) * each.depth * dtype.itemsize
        stages = min(each.stages, target.shared_bytes // stage_bytes)
        if (
            stages >= 2
            and each.waves_down * each.waves_across * target.wave <= _MAX_THREADS
            and each.rows % (each.waves_down * _TILE) == 0
        ):
            found.append(each._replace(stages=stages))
    return found


def question(kernel: str, dtype: DType) -> str:
    """What the choice is kept under. `kernel` also says how it reads its operands."""
    return f"blocks of {kernel}, {dtype}"


def tuned(device: Device, kernel: str, dtype: DType) -> Blocking | None:
    if not records.can_time(device) or dtypes.kind(dtype) != "f":
        return None
    return once(device, _read, kernel, dtype)[0]


def _read(device: Device, kernel: str, dtype: DType) -> tuple[Blocking | None]:
    kept = records.read(device, question(kernel, dtype))
    return (next((x for x in candidates(device.target, dtype) if list(x) == kept), None),)
