"""Choosing elements among several arrays, or by a mask in row-major order."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar
from rocarray.functions import reductions, trees
from rocarray.functions.arguments import (
    as_array,
    as_arrays,
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.arranging import Values
from rocarray.functions.gathering import Mode, as_index_array, bounded, take, take_along_axis
from rocarray.functions.joining import stack
from rocarray.functions.masks import nonzero
from rocarray.functions.outputs import into
from rocarray.functions.placing import as_destination, cycled
from rocarray.functions.views import broadcast_to, reshape
from rocarray.ir import dtypes

__all__ = ["choose", "extract", "place"]

#: Up to this many choices, reading them all costs less than gathering from a stack of them.
_SELECTED = 4


def choose(
    a: Values,
    choices: Sequence[Values] | ArrayLike,
    out: ROCArray | None = None,
    mode: Mode = "raise",
) -> ROCArray:
    """At each place, the element of the choice that `a` names. All broadcast together.

    With mode "raise" it waits for the device; "wrap" and "clip" are as in `take`.
    """
    name = "choose"
    given = list(choices) if isinstance(choices, (list, tuple)) else [choices]
    device = common_device(name, a, *given)
    which = as_index_array(name, a, device)
    if dtypes.kind(which.dtype) not in "biu":
        raise TypeError(f"choose: a must hold integers, not {which.dtype}; convert with astype")
    table = None if isinstance(choices, (list, tuple)) else as_array(name, choices, device)
    if not (count := len(given if table is None else table)):
        raise ValueError("choose: it needs at least one choice")
    which = bounded(name, which.astype(dtypes.int64, copy=False), count, mode)
    if mode == "raise" and reductions.any(outside := (which < 0) | (which >= count)):
        raise ValueError(f"choose: a holds {which[outside][0]}, but there are {count} choices")
    if table is None:
        inputs = [as_input(name, each, device) for each in given]
        values = [as_value(each, common_dtype(inputs)) for each in inputs]
        shape = common_shape(name, [which, *inputs])
        if count <= _SELECTED:
            value = values[0]
            for number, choice in enumerate(values[1:], 1):
                is_named = trees.term("equal", which, Scalar(number, dtypes.int64))
                value = trees.select(is_named, choice, value)
            return into(name, out, evaluation.compute(name, device, value, shape, row_major=True))
        shape = common_shape(name, inputs)
        table = stack([evaluation.compute(name, device, each, shape) for each in values])
    shape = common_shape(name, [which, table[0]])
    table = table[(slice(None), *[None] * (len(shape) + 1 - table.ndim))]
    return into(name, out, take_along_axis(table, broadcast_to(which, (1, *shape)), 0)[0])


def extract(condition: Values, arr: Values) -> ROCArray:
    """The elements where `condition` is not zero, both in row-major order. It waits."""
    mask, x = as_arrays("extract", condition, arr)
    if mask.size == x.size:
        return reshape(x, -1)[reshape(mask.astype(dtypes.bool_, copy=False), -1)]
    return take(x, nonzero(reshape(mask, -1))[0])


def place(arr: ROCArray, mask: Values, vals: Values) -> None:
    """Store `vals`, in turn and over and over, where `mask` is true. It waits for the device."""
    x = as_destination("place", arr)
    storage.require_writable("place", x)
    chosen = as_arrays("place", x, mask)[1].astype(dtypes.bool_, copy=False)
    if chosen.size != x.size:
        raise ValueError(f"place: the mask has shape {chosen.shape}, and the array {x.shape}")
    values: ArrayLike = cycled("place", vals, int(reductions.count_nonzero(chosen)), x)  # type: ignore[arg-type]
    x[reshape(chosen, x.shape)] = values
