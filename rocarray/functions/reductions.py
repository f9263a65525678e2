"""Sums, extremes and means over any axes. Half precision is accumulated in float32."""

from __future__ import annotations

import builtins
import math
from typing import Any

from rocarray.compiler.reduce import Reducer, row_major_over
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, PythonScalar, ROCArray
from rocarray.core.jobs import Reduce, copy_form
from rocarray.core.launch import once
from rocarray.core.primitive import bind
from rocarray.core.terms import Position, Scalar, Value, cast
from rocarray.functions.arguments import Axes, as_array, as_axes, as_axis, common_device
from rocarray.functions.data_types import warn_if_imaginary_is_lost
from rocarray.functions.ordering import compute_like
from rocarray.functions.outputs import as_mask, as_out, casts, into, total_into, widened_by
from rocarray.functions.trees import select, term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.ir.layout import Shape

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "max",
    "mean",
    "min",
    "prod",
    "ptp",
    "sum",
]


def _axes_and_divisor(
    reducer: Reducer, shape: Shape, axis: Axes, correction: float, needs_elements: bool
) -> tuple[tuple[int, ...], float]:
    axes = tuple(sorted(as_axes(reducer.name, axis, len(shape))))
    count = math.prod([shape[each] for each in axes])
    if needs_elements and not count:
        raise ValueError(
            f"{reducer.name}: axes {axes} of shape {shape} hold no elements to choose from"
            + ("" if reducer.finds_place else "; pass initial")
        )
    # The standard asks for NaN where the correction leaves no degrees of freedom.
    return axes, count - correction if count > builtins.max(correction, 0) else math.nan


def reduce_axes(
    reducer: Reducer,
    x: ROCArray,
    axis: Axes,
    keepdims: bool,
    *,
    value: Value | None = None,
    correction: float = 0,
    needs_elements: bool = False,
    is_default: bool = False,
) -> ROCArray:
    """`is_default` says that the function of the reducer's name was given no other option."""
    device, layout, keep_order = x._device, x._layout, not reducer.finds_place
    axes, divisor = _axes_and_divisor(reducer, layout.shape, axis, correction, needs_elements)
    if value is not None and value is not x:
        return evaluation.reduce(
            device,
            reducer,
            value,
            x.shape,
            axes,
            keepdims=bool(keepdims),
            divisor=divisor,
            keep_order=keep_order,
        )
    given = (
        reducer,
        copy_form(layout.dtype),
        (layout,),
        layout.shape,
        axes,
        bool(keepdims),
        divisor,
        keep_order,
    )
    job = once(device, evaluation.reduce_job, *given)
    if is_default and _is_simple(axis):
        device.remember((reducer.name, layout, axis, bool(keepdims)), job)
        if axis is None and len(layout.shape) == 1 and not keepdims:
            device.remember((reducer.name, layout.dtype), job)
    result: ROCArray = bind(job, (x,))
    return result


def _is_simple(axis: Axes) -> bool:
    """Whether it equals no axis that means something else."""
    return (
        axis is None or type(axis) is int or (type(axis) is tuple and set(map(type, axis)) == {int})
    )


def _repeated(name: str, x: Any, axis: Axes, keepdims: bool) -> ROCArray | None:
    """The result of a call with no other option, if one like it was made before."""
    if (
        type(x) is not ROCArray
        or type(keepdims) is not bool
        or not (axis is None or _is_simple(axis))
    ):
        return None
    device, layout = x._device, x._layout
    job: Reduce | None = device.plans.get(key := (name, layout, axis, keepdims))
    if job is None:
        is_total = axis is None and len(layout.shape) == 1 and layout.size and not keepdims
        if not is_total or (job := device.plans.get((name, layout.dtype))) is None:
            return None
        job = device.remember(key, job.resized(layout.size, layout.steps))
    result: ROCArray = bind(job, (x,))
    return result


def masked(name: str, x: ROCArray, value: Value, where: ArrayLike, neutral: PythonScalar) -> Value:
    """`value`, with `neutral` for the elements that `where` leaves out."""
    if where is True:
        return value
    mask = as_mask(name, where, common_device(name, x, where), x.shape)
    return select(mask, value, Scalar(neutral, value.dtype))


def _number(initial: ArrayLike) -> PythonScalar:
    number: PythonScalar = initial.item() if hasattr(initial, "item") else initial
    return number


def _with_initial(
    name: str, combine: str, found: ROCArray, initial: ArrayLike | None, dtype: DType
) -> ROCArray:
    """`found`, combined with `initial` if there is one, and only then rounded to `dtype`."""
    if initial is None:
        return found
    value = term(combine, found, cast(Scalar(_number(initial), dtype), found.dtype))
    return evaluation.compute(name, found.device, cast(value, dtype), found.shape)


def _starting_from(
    name: str, x: ROCArray, axis: Axes, value: Value, initial: ArrayLike | None, dtype: DType
) -> tuple[Value, ArrayLike | None]:
    """The factors of a product with `initial` in the first, and `initial` if there is none.

    Joined at the end, it could not bring back a product that had overflowed.
    """
    axes = as_axes(name, axis, x.ndim)
    if initial is None or dtypes.kind(dtype) not in "fc" or 0 in (x.shape[n] for n in axes):
        return value, initial
    wide = dtypes.widened(dtype)
    factor = cast(value, wide)
    first = term("equal", Position(row_major_over(x.shape, axes)), Scalar(0, dtypes.int64))
    started = term("multiply", cast(Scalar(_number(initial), dtype), wide), factor)
    return select(first, started, factor), None


def total_dtype(
    operation: str, x: ROCArray, dtype: DTypeLike | None, out: ROCArray | None
) -> DType:
    """The dtype of a sum or product: `dtype`, else the wider of out's and x's, or 64 bits."""
    if dtype is not None:
        chosen = dtypes.as_dtype(operation, dtype)
        warn_if_imaginary_is_lost(operation, x.dtype, chosen)
        return chosen
    widest = {"b": dtypes.int64, "i": dtypes.int64, "u": dtypes.uint64}
    return widened_by(operation, out, widest.get(dtypes.kind(x.dtype), x.dtype))


def total(
    name: str,
    given: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None,
    out: ROCArray | None,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike,
    value: Value | None = None,
) -> ROCArray:
    """A sum or a product, as `name` ends. `value`, if given, stands for the array's elements."""
    is_default = (
        dtype is None and out is None and initial is None and value is None and where is True
    )
    if is_default and (found := _repeated(name, given, axis, keepdims)) is not None:
        return found
    x = as_array(name, given)
    result, value = total_dtype(name, x, dtype, out), x if value is None else value
    # The kernel converts to the accumulator; only half precision must be rounded to on the way.
    value = cast(value, result) if dtypes.is_half(result) else value
    adds = name.endswith("sum")
    struct, combine, neutral = ("Sum", "add", 0) if adds else ("Product", "multiply", 1)
    value = masked(name, x, value, where, neutral)
    if not adds:
        value, initial = _starting_from(name, x, axis, value, initial, result)
    wide = dtypes.widened(result)
    reducer = Reducer(name, struct, wide, result if initial is None else wide)
    found = reduce_axes(reducer, x, axis, keepdims, value=value, is_default=is_default)
    return total_into(name, out, _with_initial(name, combine, found, initial, result))


def sum(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The sum. Integers and bools add up in 64 bits, unless `dtype` says otherwise."""
    return total("sum", x, axis, dtype, out, keepdims, initial, where)


def prod(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The product. Integers and bools multiply in 64 bits, unless `dtype` says otherwise.

    Floats overflow or underflow only if the whole product does.
    """
    return total("prod", x, axis, dtype, out, keepdims, initial, where)


def common_with(operation: str, out: ROCArray | None, dtype: DType) -> DType:
    """What elements of `dtype` are combined in. As in NumPy, out's dtype counts too."""
    return dtype if out is None else dtypes.promote(dtype, as_out(operation, out).dtype)


def extreme(
    name: str,
    given: ArrayLike,
    axis: Axes,
    out: ROCArray | None,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike,
    value: Value | None = None,
) -> ROCArray:
    """A max or a min, as `name` ends. `value`, if given, stands for the array's elements."""
    is_default = out is initial is value is None and where is True
    if is_default and (found := _repeated(name, given, axis, keepdims)) is not None:
        return found
    x = as_array(name, given)
    value = x if value is None else value
    if initial is None and where is not True:
        raise ValueError(f"{name}: where needs initial, the result if it leaves out every element")
    dtype = value.dtype if initial is None else common_with(name, out, value.dtype)
    if initial is not None:
        value = masked(name, x, cast(value, dtype), where, _number(initial))
    reducer = Reducer(name, name[-3:].title(), dtypes.widened(dtype), dtype)
    found = reduce_axes(
        reducer,
        x,
        axis,
        keepdims,
        value=value,
        needs_elements=initial is None,
        is_default=is_default,
    )
    combine = "maximum" if name.endswith("max") else "minimum"
    return into(name, out, _with_initial(name, combine, found, initial, dtype))


def max(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The largest element; NaN if there is one."""
    return extreme("max", x, axis, out, keepdims, initial, where)


def min(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The smallest element; NaN if there is one."""
    return extreme("min", x, axis, out, keepdims, initial, where)


def ptp(
    a: ArrayLike, /, axis: Axes = None, out: ROCArray | None = None, keepdims: bool = False
) -> ROCArray:
    """The largest element less the smallest."""
    x = as_array("ptp", a)
    high, low = max(x, axis, keepdims=keepdims), min(x, axis, keepdims=keepdims)
    if out is not None and casts("ptp", x.dtype, goal := as_out("ptp", out).dtype, "safe"):
        high = high.astype(goal)
    return into("ptp", out, high - low)


def place(
    name: str,
    struct: str,
    given: ArrayLike,
    axis: int | None,
    keepdims: bool,
    value: Value | None = None,
) -> ROCArray:
    is_default = value is None and (axis is None or type(axis) is int)
    if is_default and (found := _repeated(name, given, axis, keepdims)) is not None:
        return found
    x = as_array(name, given)
    reducer = Reducer(name, struct, dtypes.widened(x.dtype), dtypes.int64, finds_place=True)
    along = None if axis is None else as_axis(name, axis, x.ndim)
    return reduce_axes(
        reducer, x, along, keepdims, value=value, needs_elements=True, is_default=is_default
    )


def index_into(
    name: str,
    out: ROCArray | None,
    found: ROCArray,
    x: ArrayLike,
    axis: int | None,
    dtype: DTypeLike | None,
) -> ROCArray:
    """`dtype` is CuPy's option."""
    if dtype is not None:
        chosen, extents = dtypes.as_dtype(name, dtype), as_array(name, x).shape
        last = (math.prod(extents) if axis is None else extents[axis]) - 1
        if chosen.kind not in "iu" or last not in dtypes.integer_range(chosen):
            raise ValueError(f"{name}: dtype must hold the index {last}, and {chosen} cannot")
        found = found.astype(chosen)
    return into(name, out, found)


def argmax(
    x: ArrayLike,
    /,
    axis: int | None = None,
    out: ROCArray | None = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
) -> ROCArray:
    """The index of the first NaN, or else of the first largest element; row-major for no axis."""
    return index_into("argmax", out, place("argmax", "ArgMax", x, axis, keepdims), x, axis, dtype)


def argmin(
    x: ArrayLike,
    /,
    axis: int | None = None,
    out: ROCArray | None = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
) -> ROCArray:
    """The index of the first NaN, or else of the first smallest element; row-major for no axis."""
    return index_into("argmin", out, place("argmin", "ArgMin", x, axis, keepdims), x, axis, dtype)


def averaged_dtype(name: str, x: ROCArray, dtype: DTypeLike | None, out: ROCArray | None) -> DType:
    """The dtype of a mean: `dtype`, else the wider of out's and x's, or float64."""
    if dtype is None:
        return widened_by(name, out, x.dtype if dtypes.kind(x.dtype) in "fc" else dtypes.float64)
    chosen = dtypes.as_dtype(name, dtype)
    if dtypes.kind(chosen) not in "fc":
        raise TypeError(f"{name}: dtype must be a floating one, not {chosen}; convert the result")
    return chosen


def mean(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ROCArray:
    """The arithmetic mean; float64 for integers, and NaN for no elements."""
    is_default = dtype is None and out is None and where is True
    if is_default and (found := _repeated("mean", x, axis, keepdims)) is not None:
        return found
    x = as_array("mean", x)
    # As in NumPy, an integer dtype holds the sum, and the quotient is truncated.
    asked = None if dtype is None else dtypes.as_dtype("mean", dtype)
    whole = asked if asked is not None and dtypes.kind(asked) in "biu" else None
    if whole is None:
        result = averaged_dtype("mean", x, dtype, out)
        warn_if_imaginary_is_lost("mean", x.dtype, result)
        summed = wide = dtypes.widened(result)
    else:
        result, summed, wide = whole, whole, dtypes.float64
    if where is True and whole is None:
        reducer = Reducer("mean", "Mean", wide, result)
        return into("mean", out, reduce_axes(reducer, x, axis, keepdims, is_default=is_default))
    ones = masked("mean", x, Scalar(1, dtypes.int64), where, 0)
    count = reduce_axes(
        Reducer("mean", "Sum", ones.dtype, ones.dtype), x, axis, keepdims, value=ones
    )
    added = total("sum", x, axis, summed, None, keepdims, None, where)
    value = cast(term("divide", cast(added, wide), cast(count, wide)), result)
    return into("mean", out, compute_like("mean", added, value))


def _truth(name: str, given: ArrayLike, axis: Axes, keepdims: bool, where: ArrayLike) -> ROCArray:
    if where is True and (found := _repeated(name, given, axis, keepdims)) is not None:
        return found
    x = as_array(name, given)
    reducer = Reducer(name, "Max" if name == "any" else "Min", dtypes.bool_, dtypes.bool_)
    return reduce_axes(
        reducer,
        x,
        axis,
        keepdims,
        value=masked(name, x, x, where, name == "all"),
        is_default=where is True,
    )


def any(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ROCArray:
    """Whether some element is not zero."""
    return into("any", out, _truth("any", x, axis, keepdims, where))


def all(
    x: ArrayLike,
    /,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ROCArray:
    """Whether no element is zero."""
    return into("all", out, _truth("all", x, axis, keepdims, where))


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> ROCArray:
    """How many elements are not zero."""
    x = as_array("count_nonzero", x)
    reducer = Reducer("count_nonzero", "Sum", dtypes.int64, dtypes.int64)
    return reduce_axes(reducer, x, axis, keepdims, value=cast(x, dtypes.bool_))
