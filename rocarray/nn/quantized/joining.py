"""Stacking the rows of several weights, so that one product does the work of several."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.joining import concat, stack
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.coding import BAND

_SHARED = ("table", "book", "order")


def join_weights(
    weights: Sequence[ROCArray | QuantizedArray],
) -> list[ROCArray | QuantizedArray]:
    """The rows of `weights`, in order and unchanged, in as few weights as their formats allow.

    Layers that share an input, such as q, k and v, then take one launch of `linear`. Neighbours
    join if they have one format, dtype, width and order of columns. Quantized ones must also
    meet at a multiple of 16 rows and at the end of a group, and have no nested scales.

    Stacks of as many experts, such as gate and up, join likewise along their axis `out`.
    """
    _check("join_weights", weights, (2, 3), "two axes or, for a stack, three")
    runs: list[list[ROCArray | QuantizedArray]] = []
    for weight in weights:
        if not runs or not _fits(runs[-1][-1], weight):
            runs.append([])
        runs[-1].append(weight)
    return [_joined(run) if len(run) > 1 else run[0] for run in runs]


def stack_weights(weights: Sequence[ROCArray | QuantizedArray]) -> ROCArray | QuantizedArray:
    """A copy of `weights`, each (out, in), as one stack (experts, out, in) for `expert_linear`.

    They must be alike in shape, dtype and format. Many checkpoints keep each expert apart.
    """
    _check("stack_weights", weights, (2,), "two axes")
    kinds = list(dict.fromkeys(map(_described, weights)))
    if len(kinds) != 1:
        found = " and ".join(kinds[:2]) or "none"
        raise ValueError(f"stack_weights: it needs weights that are all alike, and got {found}")
    quantized = [each for each in weights if isinstance(each, QuantizedArray)]
    if not quantized:
        return stack([each for each in weights if isinstance(each, ROCArray)])
    first = quantized[0]
    parts = {name: stack([each.parts[name] for each in quantized]) for name in first.parts}
    shape = (len(weights), *first.shape)
    return QuantizedArray(first.format, shape, first.dtype, first.group_size, parts)


def _check(operation: str, weights: object, ranks: tuple[int, ...], axes: str) -> None:
    if not isinstance(weights, (list, tuple)):
        raise TypeError(f"{operation}: weights must be a list, not {type(weights).__name__}")
    for weight in weights:
        if not isinstance(weight, (ROCArray, QuantizedArray)) or weight.ndim not in ranks:
            found = f"{type(weight).__name__} of shape {getattr(weight, 'shape', None)}"
            raise TypeError(
                f"{operation}: each must be a ROCArray or QuantizedArray of {axes}, not {found}"
            )


def _described(weight: ROCArray | QuantizedArray) -> str:
    if isinstance(weight, ROCArray):
        return f"{weight.dtype} of shape {weight.shape} on {weight.device}"
    return f"{weight!r} with {', '.join(f'{x.dtype} {name}' for name, x in weight.parts.items())}"


def _fits(above: ROCArray | QuantizedArray, below: ROCArray | QuantizedArray) -> bool:
    if len({(x.device, x.dtype, x.shape[:-2], x.shape[-1]) for x in (above, below)}) > 1:
        return False
    if isinstance(above, ROCArray) or isinstance(below, ROCArray):
        return type(above) is type(below)
    return (
        (above._coded.coding, above.group_size) == (below._coded.coding, below.group_size)
        and above.shape[-2] % BAND == 0
        and "nested_scales" not in above.parts
        and (not above._format.flat or math.prod(above.shape[-2:]) % above.group_size == 0)
        and all(
            reductions.all(above.parts[name] == below.parts[name])
            for name in _SHARED
            if name in above.parts
        )
    )


def _joined(run: list[ROCArray | QuantizedArray]) -> ROCArray | QuantizedArray:
    quantized = [each for each in run if isinstance(each, QuantizedArray)]
    if not quantized:
        return concat([each for each in run if isinstance(each, ROCArray)], axis=-2)
    first, axis = quantized[0], run[0].ndim - 2
    parts = {
        name: part if name in _SHARED else concat([x.parts[name] for x in quantized], axis=axis)
        for name, part in first.parts.items()
    }
    shape = (*first.shape[:-2], sum(each.shape[-2] for each in run), first.shape[-1])
    return QuantizedArray(first.format, shape, first.dtype, first.group_size, parts)
