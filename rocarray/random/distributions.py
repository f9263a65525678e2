"""Drawing with parameters that are numbers or arrays, which are checked as NumPy checks them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rocarray.core import evaluation, scalars, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import Scalar, Value, cast
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import (
    ShapeLike,
    as_array,
    as_shape,
    common_device,
    common_shape,
    host_array,
)
from rocarray.functions.data_types import astype
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.ir.layout import Shape, broadcasts_to
from rocarray.primitives.random import INTEGERS_WITHIN, Distribution
from rocarray.random.source import Source
from rocarray.runtime.device import Device


class Call(NamedTuple):
    """What every draw of one method call shares."""

    operation: str
    source: Source
    device: Device

    @classmethod
    def of(cls, operation: str, source: Source, bound: Device | None, *given: object) -> Call:
        """The device is the generator's own if it has one, else the arrays', else the default."""
        if bound is None:
            return cls(operation, source, common_device(operation, *given))
        for each in given:
            if isinstance(each, ROCArray) and each.device is not bound:
                raise ValueError(
                    f"{operation}: the generator is on {bound} and an array is on {each.device}; "
                    "move it with x.to_device(...)"
                )
        return cls(operation, source, bound)

    def require(self, holds: ROCArray | bool, complaint: str, error: type = ValueError) -> None:
        """It waits for the device if `holds` is an array."""
        if isinstance(holds, ROCArray):
            holds = not holds.size or bool(reductions.all(holds))
        if not holds:
            raise error(f"{self.operation}: {complaint}")

    def parameter(self, name: str, given: Any, kinds: str) -> Any:
        """A Python number or an array on the device, of one of NumPy's `kinds` of dtype."""
        if isinstance(given, (np.generic, np.ndarray)) and not given.ndim:
            given = given.item()
        if isinstance(given, int) or (isinstance(given, float) and "f" in kinds):
            return given
        x = as_array(self.operation, given, self.device)
        if dtypes.kind(x.dtype) not in kinds and x.size:
            wanted = "real" if "f" in kinds else "an integer"
            raise TypeError(f"{self.operation}: {name} must be {wanted}, not {x.dtype}")
        return x

    def real(self, name: str, given: Any) -> Any:
        """A float, or a float64 array on the device."""
        x = self.parameter(name, given, "biuf")
        return astype(x, dtypes.float64, copy=False) if isinstance(x, ROCArray) else float(x)

    def shape(self, size: ShapeLike | None, parameters: Sequence[Any] = ()) -> Shape:
        """`size`, or else the shape that the parameters broadcast to."""
        if size is not None and ROCArray not in map(type, parameters):
            return as_shape(self.operation, size)
        common = common_shape(self.operation, parameters)
        shape = common if size is None else as_shape(self.operation, size)
        if not broadcasts_to(common, shape):
            raise ValueError(
                f"{self.operation}: parameters of shape {common} do not broadcast to size {shape}"
            )
        return shape


def drawn(result: ROCArray, size: ShapeLike | None) -> ROCArray:
    """As in NumPy, a single draw is a scalar unless a size was given."""
    return scalars.finished(result) if size is None else scalars.mutable(result)


def standard(
    call: Call,
    distribution: Distribution,
    size: ShapeLike | None,
    dtype: DTypeLike,
    out: ROCArray | None,
) -> ROCArray:
    operation = call.operation
    chosen = dtypes.as_dtype(operation, dtype)
    if chosen not in (dtypes.float32, dtypes.float64):
        raise TypeError(f"{operation}: dtype must be float32 or float64, not {chosen}")
    if out is None:
        new = storage.new_array(operation, call.device, chosen, call.shape(size))
        return drawn(call.source.reals(operation, new, distribution), size)
    if not isinstance(out, ROCArray) or out.dtype != chosen:
        found = out.dtype if isinstance(out, ROCArray) else type(out).__name__
        raise TypeError(f"{operation}: out must be a ROCArray of dtype={chosen}, not {found}")
    if size is not None and call.shape(size) != out.shape:
        raise ValueError(f"{operation}: size {size} is not the shape of out, {out.shape}")
    if out._layout.contiguous and out._layout.aligned:
        return call.source.reals(operation, out, distribution)
    evaluation.store(operation, out, standard(call, distribution, out.shape, chosen, None))
    return out


def _leaf(x: ROCArray | float, dtype: DType) -> Value:
    return cast(x, dtype) if isinstance(x, ROCArray) else Scalar(x, dtype)


def _scaled(
    call: Call, distribution: Distribution, scale: Any, shift: Any, size: ShapeLike | None
) -> ROCArray:
    operation, double = call.operation, dtypes.float64
    out = storage.new_array(operation, call.device, double, call.shape(size, (scale, shift)))
    if isinstance(scale, float) and isinstance(shift, float):
        return call.source.reals(operation, out, distribution, scale, shift)
    draws = call.source.reals(operation, out, distribution)
    stretched = term("multiply", draws, _leaf(scale, double))
    evaluation.store(operation, out, term("add", stretched, _leaf(shift, double)))
    return out


def with_scale(
    call: Call, distribution: Distribution, loc: Any, scale: Any, size: ShapeLike | None
) -> ROCArray:
    shift, factor = call.real("loc", loc), call.real("scale", scale)
    # NaN passes, and gives NaN.
    call.require((factor >= 0) | (factor != factor), "scale must not be negative")
    return drawn(_scaled(call, distribution, factor, shift, size), size)


def uniform(call: Call, low: Any, high: Any, size: ShapeLike | None) -> ROCArray:
    first, last = call.real("low", low), call.real("high", high)
    call.shape(size, (first, last))
    width = last - first
    finite = math.isfinite(width) if isinstance(width, float) else elementwise.isfinite(width)
    call.require(finite, "high - low must be finite", OverflowError)
    call.require(width >= 0, "high must not be less than low")
    return drawn(_scaled(call, "uniform", width, first, size), size)


def integers(
    call: Call, low: Any, high: Any, size: ShapeLike | None, dtype: DTypeLike, endpoint: bool
) -> ROCArray:
    operation, device = call.operation, call.device
    chosen = dtypes.as_dtype(operation, dtype)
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
        _leaf(x % 2**64 if isinstance(x, int) else x, dtypes.uint64)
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
    return astype(x, dtypes.uint8) if isinstance(x, ROCArray) and x.dtype == dtypes.bool_ else x
