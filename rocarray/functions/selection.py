"""Elementwise choices among three arguments."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import overload

from rocarray.core import evaluation, scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.functions import dispatch, masks, trees
from rocarray.functions.arguments import (
    Input,
    as_array,
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.outputs import Casting, into
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType

__all__ = ["clip", "where"]


class _Where:
    title = "where"

    def term(self, inputs: Sequence[Input]) -> Term:
        dtype = common_dtype(inputs[1:])
        choices = (as_value(each, dtype) for each in inputs[1:])
        return trees.select(as_value(inputs[0], dtypes.bool_), *choices)


_WHERE = _Where()


@overload
def where(condition: ArrayLike, /) -> tuple[ROCArray, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> ROCArray: ...
def where(
    condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /
) -> ROCArray | tuple[ROCArray, ...]:
    """x1 where `condition` is true, and x2 elsewhere. With neither, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        return masks.nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: give both x1 and x2, or neither")
    return scalars.mutable(dispatch.call(_WHERE, condition, x1, x2))


def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: ROCArray | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    casting: Casting = "same_kind",
) -> ROCArray:
    """x, raised to `min` and then lowered to `max`. NaN in any of them gives NaN.

    As in NumPy the three promote together, so a Python number of x's kind keeps x's dtype.
    `a_min` and `a_max` are NumPy's names for the bounds.
    """
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: a_min and a_max are NumPy's names for min and max; give each once")
    min, max = a_min if min is None else min, a_max if max is None else max
    device = common_device("clip", x, min, max)
    x = as_array("clip", x, device)
    bounds = {
        name: as_input("clip", bound, device)
        for name, bound in (("maximum", min), ("minimum", max))
        if bound is not None
    }
    inputs = [x, *bounds.values()]
    dtype = common_dtype(inputs)
    if casting != "same_kind":
        dispatch.check_inputs("clip", inputs, dtype, casting)
    value: Value = cast(x, dtype)
    for name, bound in bounds.items():
        value = trees.term(name, value, _bound_in(dtype, bound, is_lower=name == "maximum"))
    result = evaluation.compute("clip", device, value, common_shape("clip", inputs))
    return into("clip", out, result, casting)


def _bound_in(dtype: DType, bound: Input, *, is_lower: bool) -> Value:
    """The bound as a value of `dtype`. A Python integer beyond its own end is no bound."""
    if not isinstance(bound, int) or dtypes.kind(dtype) not in "iu":
        return as_value(bound, dtype)
    low, high = (dtypes.integer_range(dtype)[end] for end in (0, -1))
    return Scalar(builtins.max(bound, low) if is_lower else builtins.min(bound, high), dtype)
