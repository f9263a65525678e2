"""Limiting the norm of a tree of gradients."""

from __future__ import annotations

from typing import Any

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import common_device
from rocarray.functions.elementwise import minimum, sqrt, square
from rocarray.functions.joining import stack
from rocarray.ir import dtypes
from rocarray.nn.floats import real_number
from rocarray.nn.optimizers.trees import check_array
from rocarray.transforms.pytrees import flatten

#: PyTorch's.
_EPS = 1e-6


def clip_grad_norm(grads: Any, max_norm: float) -> tuple[Any, ROCArray]:
    """New gradients whose joint 2-norm is at most `max_norm`, and the norm that `grads` have.

    `grads` is nested lists, tuples and dicts of arrays. The norm is in float64. It never waits.

    >>> import rocarray as xp
    >>> grads, norm = xp.nn.clip_grad_norm([xp.asarray([3.0]), xp.asarray([4.0])], 1)
    >>> float(norm), [round(each.item(), 3) for each in grads]
    (5.0, [0.6, 0.8])
    """
    operation = "clip_grad_norm"
    if not (most := real_number(operation, "max_norm", max_norm)) > 0:
        raise ValueError(f"{operation}: max_norm must be above 0, not {max_norm}")
    leaves, tree = flatten(grads)
    if not leaves:
        raise ValueError(f"{operation}: grads holds no array; pass a list, tuple or dict of them")
    for path, grad in zip(tree.paths("grads"), leaves, strict=True):
        check_array(operation, path, grad)
    common_device(operation, *leaves)
    # In float32, the squares of an exploding gradient would overflow and turn it to zeros.
    norm = sqrt(stack([square(each.astype(dtypes.float64)).sum() for each in leaves]).sum())
    factor = minimum(most / (norm + _EPS), 1)
    wide = dict.fromkeys(dtypes.widened(each.dtype) for each in leaves)
    factors = {dtype: factor.astype(dtype) for dtype in wide}
    scaled = [(x * factors[dtypes.widened(x.dtype)]).astype(x.dtype, copy=False) for x in leaves]
    return tree.filled(scaled), norm
