"""Uniform, normal and exponential floats, and integers: what array/random.hip draws."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import cast
from rocarray.functions.arguments import host_array
from rocarray.functions.data_types import astype
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.random import INTEGERS_WITHIN, Distribution
from rocarray.random.call import Call, Size, drawn


def standard(
    call: Call, size: Size, out: ROCArray | None, fill: Callable[[ROCArray], object], *given: Any
) -> ROCArray:
    """`out` or a new array, after `fill` of a row-major and aligned one."""
    operation, chosen = call.operation, call.dtype
    if chosen not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"{operation}: dtype must be float32 or float64, not {chosen}")
    if out is None:
        new = storage.new_array(operation, call.device, chosen, call.shape(size, given))
        fill(new)
        return drawn(new, size)
    if not isinstance(out, ROCArray) or out.dtype != chosen:
        found = out.dtype if isinstance(out, ROCArray) else type(out).__name__
        raise TypeError(f"{operation}: out must be a ROCArray of dtype={chosen}, not {found}")
    if call.shape(out.shape if size is None else size, given) != out.shape:
        raise ValueError(f"{operation}: size {size} is not the shape of out, {out.shape}")
    # A parameter that is an array might overlap it.
    if out._layout.contiguous and out._layout.aligned and ROCArray not in map(type, given):
        fill(out)
    else:
        evaluation.store(operation, out, standard(call, out.shape, None, fill))
    return out


def plain(call: Call, distribution: Distribution, size: Size, out: ROCArray | None) -> ROCArray:
    return standard(call, size, out, lambda x: call.source.reals(call.operation, x, distribution))


def _scaled(call: Call, distribution: Distribution, scale: Any, shift: Any, size: Size) -> ROCArray:
    operation, precision = call.operation, call.precision
    out = storage.new_array(operation, call.device, precision, call.shape(size, (scale, shift)))
    if isinstance(scale, float) and isinstance(shift, float):
        return call.result(call.source.reals(operation, out, distribution, scale, shift), size)
    draws = call.source.reals(operation, out, distribution)
    stretched = term("multiply", draws, call.leaf(scale, precision))
    evaluation.store(operation, out, term("add", stretched, call.leaf(shift, precision)))
    return call.result(out, size)


def with_scale(
    call: Call, distribution: Distribution, loc: Any, scale: Any, size: Size
) -> ROCArray:
    shift, factor = call.real("loc", loc), call.non_negative("scale", scale)
    return _scaled(call, distribution, factor, shift, size)


def uniform(call: Call, low: Any, high: Any, size: Size, *, rising: bool) -> ROCArray:
    first, last = call.real("low", low), call.real("high", high)
    call.shape(size, (first, last))
    with np.errstate(all="ignore"):
        width = last - first
    largest = float(dtypes.float_info(call.precision).max)
    call.require(abs(width) <= largest, "high - low must be finite", OverflowError)
    if rising:
        call.forbid(width < 0, "high must not be less than low")
    return _scaled(call, "uniform", width, first, size)


def integers(call: Call, low: Any, high: Any, size: Size, endpoint: bool) -> ROCArray:
    operation, device, chosen = call.operation, call.device, call.dtype
    if dtypes.kind(chosen) not in "biu":
        raise TypeError(f"{operation}: dtype must be an integer one or bool, not {chosen}")
    if high is None:
        low, high = 0, low
    first, bound = _bound(call, "low", low, chosen), _bound(call, "high", high, chosen)
    shape = call.shape(size, (first, bound))
    if not math.prod(shape):
        return storage.new_array(operation, device, chosen, shape)

    allowed = range(2) if chosen == dtypes.bool_ else dtypes.integer_range(chosen)
    excluded = int(not endpoint)
    call.require(first >= allowed[0], f"low is out of bounds for {chosen}")
    call.require(bound <= allowed[-1] + excluded, f"high is out of bounds for {chosen}")
    if endpoint:
        call.require(first <= bound, "low must not be greater than high")
    else:
        call.require(first < bound, "low must be less than high")
    if isinstance(first, int) and isinstance(bound, int):
        return call.source.integers(operation, device, chosen, shape, first, bound - excluded)

    # Modulo 2^64, the same arithmetic is right for every dtype.
    start, end, one = (
        call.leaf(x % 2**64 if isinstance(x, int) else x, dtypes.uint64)
        for x in (first, bound, excluded)
    )
    span = term("subtract", term("subtract", end, one), start)
    spans = evaluation.compute(operation, device, span, shape, row_major=True)
    value = term("add", call.source.fill(operation, spans, INTEGERS_WITHIN), start)
    return evaluation.compute(operation, device, cast(value, chosen), shape, row_major=True)


def _bound(call: Call, name: str, given: Any, dtype: DType) -> Any:
    """A Python integer, or an array that compares exactly with one of any size."""
    if isinstance(given, (float, np.floating)):
        call.require(math.isfinite(given), f"{name} must be finite, not {given}")
        return int(given)  # as NumPy truncates a bound such as 1e6
    if isinstance(given, (list, tuple)) and dtype == dtypes.uint64:
        given = host_array(call.operation, given, dtype)  # or [0, 2**63] would become floats
    x = call.parameter(name, given, "biu")
    if isinstance(x, np.ndarray):
        x = call.on_device(x)
    return astype(x, dtypes.uint8) if isinstance(x, ROCArray) and x.dtype == dtypes.bool_ else x
