"""Comparing whole arrays, or within a tolerance. What gives a Python bool waits for the device."""

from __future__ import annotations

from rocarray import interrupts
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.functions import trees
from rocarray.functions.arguments import (
    as_arrays,
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.arranging import Values
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.layout import Shape
from rocarray.primitives.elementwise import OPS
from rocarray.runtime.device import Device

__all__ = ["allclose", "array_equal", "array_equiv", "isclose"]

_CLOSE = "({0}(x1 - x2) <= x4 + x3 * {0}(x2)) & is_finite(x2) | (x1 == x2)"
_BOTH_NAN = " | (x5 & is_nan(x1) & is_nan(x2))"


def _closeness(
    name: str, given: tuple[Values, ...], equal_nan: bool
) -> tuple[Device, Value, Shape]:
    device = common_device(name, *given)
    inputs = [as_input(name, each, device) for each in given]
    common = dtypes.inexact(common_dtype(inputs[:2]))
    dtype = dtypes.widened(common)
    real = dtypes.real_of(dtype)
    values = [cast(as_value(each, common), dtype) for each in inputs[:2]]
    values += [as_value(each, real) for each in inputs[2:]]
    formula = Formula(
        "isclose", _CLOSE.format("fabs" if dtype == real else "magnitude") + _BOTH_NAN
    )
    close = Term(formula, dtypes.bool_, (*values, Scalar(bool(equal_nan), dtypes.bool_)))
    return device, close, common_shape(name, inputs)


def _holds(name: str, device: Device, value: Value, shape: Shape) -> bool:
    reducer = Reducer(name, "Min", dtypes.bool_, dtypes.bool_)
    return bool(evaluation.reduce(device, reducer, value, shape, tuple(range(len(shape)))))


def isclose(
    a: Values, b: Values, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> ROCArray:
    """Whether abs(a - b) <= atol + rtol * abs(b). An infinity is close only to itself."""
    return evaluation.compute("isclose", *_closeness("isclose", (a, b, rtol, atol), equal_nan))


def allclose(
    a: Values, b: Values, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return _holds("allclose", *_closeness("allclose", (a, b, rtol, atol), equal_nan))


def array_equal(a1: Values, a2: Values, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and elements."""
    a, b = as_arrays("array_equal", a1, a2)
    same = trees.build(OPS["equal"], [a, b])
    if equal_nan:
        both = trees.term("logical_and", trees.term("isnan", a), trees.term("isnan", b))
        same = trees.term("logical_or", same, both)
    return a.shape == b.shape and _holds("array_equal", a.device, same, a.shape)


def array_equiv(a1: Values, a2: Values) -> bool:
    """Whether two arrays broadcast together, and are then equal."""
    a, b = as_arrays("array_equiv", a1, a2)
    try:
        shape = common_shape("array_equiv", [a, b])
    except ValueError as error:
        interrupts.pass_on(error)
        return False
    return _holds("array_equiv", a.device, trees.build(OPS["equal"], [a, b]), shape)
