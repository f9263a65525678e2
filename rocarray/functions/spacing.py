"""A given number of values between two ends: `linspace`, `logspace` and `geomspace`."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Position, Scalar, Value, cast
from rocarray.functions import elementwise
from rocarray.functions.arguments import (
    as_array,
    as_axis,
    as_integer,
    as_shape,
    common_device,
    host_array,
    nested_arrays,
)
from rocarray.functions.creation import arange, as_number, progression
from rocarray.functions.data_types import result_type
from rocarray.functions.selection import where
from rocarray.functions.trees import select, term
from rocarray.functions.views import broadcast_arrays, moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.runtime.device import Device, DeviceLike

__all__ = ["geomspace", "linspace", "logspace"]

Ends: TypeAlias = "ArrayLike | list[Any] | tuple[Any, ...]"


def _is_array(end: object) -> bool:
    return isinstance(end, (list, tuple, range, ROCArray)) or getattr(end, "ndim", 0) > 0


def _as_ends(operation: str, device: DeviceLike, *ends: Ends) -> tuple[ROCArray, ...]:
    """Of one shape."""
    place = common_device(operation, *ends) if device is None else Device(device)
    return broadcast_arrays(*[as_array(operation, x, place).to_device(place) for x in ends])


def _between_numbers(first: complex, last: complex, intervals: int, exact: DType) -> Value:
    span = last - first
    if abs(span.real) == math.inf and intervals > 1:  # the span alone may overflow
        half = progression(first / 2, (last / 2 - first / 2) / intervals, exact)
        value: Value = term("add", half, half)
    elif span and not span / intervals:  # and the step alone may underflow
        share = term("divide", cast(Position((1,)), exact), Scalar(intervals, exact))
        value = term("add", term("multiply", share, Scalar(span, exact)), Scalar(first, exact))
    else:
        value = progression(first, span / intervals, exact)
    for place, end in ((0, first), (intervals, last)):
        at_end = term("equal", Position((1,)), Scalar(place, dtypes.int64))
        value = select(at_end, Scalar(end, exact), value)
    return value


def _between_arrays(first: ROCArray, last: ROCArray, count: int, intervals: int) -> ROCArray:
    """Along a new first axis."""
    places = reshape(arange(count, device=first.device), (count, *[1] * first.ndim))
    span = last - first
    step, half = span / intervals, places * ((last / 2 - first / 2) / intervals) + first / 2
    values = where(step == 0, places / intervals * span, places * step) + first
    values = where(elementwise.isinf(span), half + half, values)
    return where(places == 0, first, where(places == intervals, last, values))


@overload
def linspace(
    start: Ends,
    stop: Ends,
    num: int = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> ROCArray: ...
@overload
def linspace(
    start: Ends,
    stop: Ends,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any: ...
def linspace(
    start: Ends,
    stop: Ends,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, computed in float64 and then rounded.

    Ends that are arrays broadcast, and the values run along a new `axis`. With `retstep`, the
    result is those and the step.
    """
    (count,) = as_shape("linspace", as_integer("linspace", "num", num))
    intervals = count - bool(endpoint)
    ends: list[Any] = [start, stop]
    if has_arrays := any(map(_is_array, ends)):
        first, last = _as_ends("linspace", device, *ends)
        ends = [
            x if type(x) in dtypes.DEFAULTS else own
            for x, own in zip(ends, (first, last), strict=True)
        ]
    else:
        low, high = as_number("linspace", start), as_number("linspace", stop)
    natural = result_type(*[x if hasattr(x, "dtype") else x + 0.0 for x in ends], 0.0)
    chosen = natural if dtype is None else dtypes.as_dtype("linspace", dtype)
    exact = dtypes.promote(natural, dtypes.float64)
    rounds_down = dtypes.kind(chosen) in "iu" and exact == dtypes.float64
    if has_arrays:
        first, last = first.astype(exact), last.astype(exact)
        values = _between_arrays(first, last, count, max(intervals, 1))
        values = (elementwise.floor(values) if rounds_down else values).astype(chosen, copy=False)
        values = moveaxis(values, 0, as_axis("linspace", axis, values.ndim))
        step: Any = ((last - first) / max(intervals, 1)).astype(natural) if retstep else None
    else:
        as_axis("linspace", axis, 1)
        value = _between_numbers(low, high, max(intervals, 1), exact)
        value = cast(term("floor", value) if rounds_down else value, chosen)
        values = evaluation.compute("linspace", Device(device), value, (count,))
        step = natural.type((high - low) / max(intervals, 1)) if retstep else None
    return (values, step if intervals > 0 else math.nan) if retstep else values


def logspace(
    start: Ends,
    stop: Ends,
    num: int = 50,
    endpoint: bool = True,
    base: Ends = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`base` to the power of each value of `linspace`."""
    bases: Any = base
    if _is_array(base):
        start, stop, bases = _as_ends("logspace", device, start, stop, base)
    powers = elementwise.pow(bases, linspace(start, stop, num, endpoint, device=device))
    powers = powers if dtype is None else powers.astype(dtype, copy=False)
    return moveaxis(powers, 0, axis) if axis else powers


def geomspace(
    start: Ends,
    stop: Ends,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`num` values from `start` to `stop`, each the same multiple of the one before.

    If an end is on the device, it waits, to check that.
    """
    on_device = bool(nested_arrays([start, stop]))
    ends: Any = _as_ends("geomspace", device, start, stop) if on_device else (start, stop)
    ends = ends if on_device else np.broadcast_arrays(*[host_array("geomspace", x) for x in ends])
    exact = result_type(*ends, dtypes.float64, dtype or dtypes.float64)
    first, last = (x.astype(exact) for x in ends)
    is_real = dtypes.kind(exact) != "c"
    if ((first == 0) | (last == 0) | (is_real and (first < 0) != (last < 0))).any():
        raise ValueError(
            f"geomspace: {start} and {stop} must be both above 0 or both below it, or else complex"
        )
    sign, place = np.sign(first), first.device if on_device else device
    low, high = np.log10(first / sign), np.log10(last / sign)
    values = logspace(low, high, num, endpoint, device=place) * sign
    if endpoint:
        values[-1:] = last
    values[:1] = first
    values = values if dtype is None else values.astype(dtype, copy=False)
    return moveaxis(values, 0, axis) if axis else values
