"""Stacking the rows of several weights, so that one product does the work of several."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.joining import concat
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.coding import BAND

_SHARED = ("table", "order")


def join_weights(
    weights: Sequence[ROCArray | QuantizedArray],
) -> list[ROCArray | QuantizedArray]:
    """The rows of `weights`, in order and unchanged, in as few weights as their formats allow.

    Layers that share an input, such as q, k and v, then take one launch of `linear`. Neighbours
    join if they have one format, dtype, width and order of columns. Quantized ones must also
    meet at a multiple of 16 rows and at the end of a group, and have no nested scales.
    """
    if not isinstance(weights, (list, tuple)):
        raise TypeError(f"join_weights: weights must be a list, not {type(weights).__name__}")
    runs: list[list[ROCArray | QuantizedArray]] = []
    for weight in weights:
        if not isinstance(weight, (ROCArray, QuantizedArray)) or weight.ndim != 2:
            found = f"{type(weight).__name__} of shape {getattr(weight, 'shape', None)}"
            raise TypeError(
                f"join_weights: each must be a ROCArray or QuantizedArray of two axes, not {found}"
            )
        if not runs or not _fits(runs[-1][-1], weight):
            runs.append([])
        runs[-1].append(weight)
    return [_joined(run) if len(run) > 1 else run[0] for run in runs]


def _fits(above: ROCArray | QuantizedArray, below: ROCArray | QuantizedArray) -> bool:
    if (above.device, above.dtype, above.shape[1]) != (below.device, below.dtype, below.shape[1]):
        return False
    if isinstance(above, ROCArray) or isinstance(below, ROCArray):
        return type(above) is type(below)
    return (
        (above._coded.coding, above.group_size) == (below._coded.coding, below.group_size)
        and above.shape[0] % BAND == 0
        and "nested_scales" not in above.parts
        and ("table" not in above.parts or above.size % above.group_size == 0)
        and all(
            reductions.all(above.parts[name] == below.parts[name])
            for name in _SHARED
            if name in above.parts
        )
    )


def _joined(run: list[ROCArray | QuantizedArray]) -> ROCArray | QuantizedArray:
    quantized = [each for each in run if isinstance(each, QuantizedArray)]
    if not quantized:
        return concat([each for each in run if isinstance(each, ROCArray)])
    first = quantized[0]
    parts = {
        name: part if name in _SHARED else concat([each.parts[name] for each in quantized])
        for name, part in first.parts.items()
    }
    shape = (sum(each.shape[0] for each in run), first.shape[1])
    return QuantizedArray(first.format, shape, first.dtype, first.group_size, parts)
