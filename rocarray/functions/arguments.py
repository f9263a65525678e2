"""Checking and normalizing what users pass: arrays, scalars, axes and shapes."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from rocarray import interrupts
from rocarray.core import scalars, storage
from rocarray.core.array import PythonScalar, ROCArray
from rocarray.core.evaluation import contiguous
from rocarray.core.terms import Scalar, Value, cast
from rocarray.core.transfer import upload
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import MAX_SIZE, Shape, broadcast_shapes
from rocarray.primitives.join import Joint, joining
from rocarray.runtime.device import Device, default_device
from rocarray.sharing.addresses import shared_from_gpu

Axes: TypeAlias = int | Sequence[int] | None
ShapeLike: TypeAlias = int | Sequence[int]
#: An array, a NumPy scalar (which keeps its dtype), or a Python number (which takes one).
Input: TypeAlias = ROCArray | Scalar | PythonScalar

#: Each view is a Python object of about 200 bytes.
_MAX_VIEWS = 1 << 24
_HOST_DATA = (np.ndarray, np.generic, list, tuple, range, int, float, complex)


class Wrapper:
    """An object, such as a `poly1d`, that stands for its array wherever one is taken."""

    _array: ROCArray


def host_array(operation: str, data: Any, dtype: DType | None = None) -> npt.NDArray[Any]:
    """Host data as a NumPy array, of `dtype` if that is given."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{operation}: a masked array would lose its mask; pass x.filled(value)")
    if data is None or isinstance(data, (str, bytes, dict, set)):
        raise TypeError(f"{operation}: cannot make an array of numbers from {type(data).__name__}")
    try:
        with np.errstate(over="ignore"):
            host = np.asarray(data, dtype=dtype)
    except (ValueError, TypeError, OverflowError) as error:
        interrupts.pass_on(error)
        raise type(error)(f"{operation}: {error}") from None
    except MemoryError as error:
        interrupts.pass_on(error)
        raise MemoryError(f"{operation}: the host has no room for the data") from None
    if host.dtype == object and all(isinstance(each, int) for each in host.flat):
        raise OverflowError(f"{operation}: an integer does not fit in 64 bits; pass a float dtype")
    return host


def nested_arrays(data: Any) -> list[ROCArray]:
    """The ROCArrays inside nested lists and tuples."""
    if not isinstance(data, (list, tuple)) or {ROCArray, list, tuple}.isdisjoint(map(type, data)):
        return []
    return [x for each in data for x in ([each] if type(each) is ROCArray else nested_arrays(each))]


def as_array(operation: str, x: Any, device: Device | None = None) -> ROCArray:
    """x if it is a ROCArray; a copy on `device`, or the default one, if it is host data."""
    if isinstance(x, ROCArray):
        return x
    if inner := nested_arrays(x):  # NumPy would fetch them to the host
        own = common_device(operation, *inner)
        return _stacked([as_array(operation, each, own) for each in x]).to_device(device or own)
    if isinstance(x, Wrapper):
        return x._array
    if not isinstance(x, _HOST_DATA):
        if (shared := shared_from_gpu(x)) is not None:
            return shared if device is None else shared.to_device(device)
        kind = f"{type(x).__module__}.{type(x).__qualname__}".removeprefix("builtins.")
        raise TypeError(
            f"{operation}: expected an array or a number, not {kind}; "
            "convert array-like objects with rocarray.asarray"
        )
    host = host_array(operation, x)
    if isinstance(x, np.ndarray) and _has_own_arithmetic(type(x)):
        raise TypeError(
            f"{operation}: a {type(x).__name__} has arithmetic of its own, which would be lost; "
            "convert it with rocarray.asarray, and write a matrix product with @"
        )
    array = upload(operation, host, device or default_device())
    return array if host.ndim or isinstance(x, np.ndarray) else scalars.finished(array)


def as_viewed(operation: str, x: Any, device: Device | None = None) -> ROCArray:
    """`as_array`, for a function that gives a view.

    That of a NumPy array is a view of a copy, and so is read-only while the NumPy array exists.
    """
    array = as_array(operation, x, device)
    if isinstance(x, np.ndarray) and array.size:
        owner = x.base if isinstance(x.base, np.ndarray) else x
        storage.notes(array).stands_for = weakref.ref(owner)
    return array


def _has_own_arithmetic(kind: type[Any]) -> bool:
    hooks = ("__mul__", "__array_ufunc__")
    return any(getattr(kind, hook) is not getattr(np.ndarray, hook) for hook in hooks)


def in_dtype(operation: str, x: Any, dtype: DType, device: Device) -> Any:
    """A Python sequence as an array of `dtype`, which its numbers must fit; anything else as it is.

    By way of a dtype of its own, the sequence would be rounded or wrapped.
    """
    if not isinstance(x, (list, tuple, range)) or type(x) is Scalar:
        return x
    if not nested_arrays(x):
        return upload(operation, host_array(operation, x, dtype), device)
    parts = []
    for each in x:
        part = in_dtype(operation, each, dtype, device)
        if not isinstance(part, ROCArray):
            part = upload(operation, host_array(operation, part, dtype), device)
        parts.append(part.to_device(device).astype(dtype, copy=False))
    return _stacked(parts)


def _stacked(parts: Sequence[ROCArray]) -> ROCArray:
    joint = Joint("stack", common_dtype(list({x.dtype for x in parts})), 0, stacks=True)
    layouts = tuple([each._layout for each in parts])
    return contiguous("stack", joining(joint, layouts).bound(parts))


def common_device(operation: str, *given: object) -> Device:
    """The one device of the ROCArrays among `given`; the default if there are none."""
    device = None
    for each in given:
        if isinstance(each, ROCArray) and each._device is not device:
            if device is not None:
                raise ValueError(
                    f"{operation}: the arrays are on different devices, {device} and "
                    f"{each._device}; move one with x.to_device(...)"
                )
            device = each._device
    return device or default_device()


def as_arrays(operation: str, *given: Any) -> list[ROCArray]:
    """Arrays on one device."""
    device = common_device(operation, *given)
    return [as_array(operation, each, device) for each in given]


def as_input(operation: str, x: Any, device: Device) -> Input:
    """Like `as_array`, but numbers stay numbers, to be passed at launch."""
    if type(x) is ROCArray or type(x) is Scalar:
        return x
    if isinstance(x, np.generic):
        return Scalar(x.item(), dtypes.as_dtype(operation, x.dtype))
    for number in dtypes.DEFAULTS:
        if isinstance(x, number):
            exact: PythonScalar = number(x)
            return exact
    return as_array(operation, x, device)


def common_dtype(inputs: Sequence[Input | DType]) -> DType:
    """NumPy 2's promotion: Python numbers count by their kind alone."""
    given: Sequence[Any] = inputs
    weak: tuple[Any, ...] = tuple([type(each) for each in given if type(each) in dtypes.DEFAULTS])
    typed = [getattr(each, "dtype", each) for each in given if type(each) not in dtypes.DEFAULTS]
    return _promoted(tuple(typed), weak)


@functools.lru_cache(maxsize=1024)
def _promoted(typed: tuple[DType, ...], weak: tuple[type, ...]) -> DType:
    # Floats first: promotion is not associative, and int8 and uint8 should not widen a float16.
    strong = sorted(typed, key=lambda dtype: -dtypes.rank(dtype))
    common = strong[0] if strong else dtypes.bool_
    for dtype in strong[1:]:
        common = dtypes.promote(common, dtype)
    for scalar_type in weak:
        common = dtypes.promote_weak(common, scalar_type)
    return common


def as_value(x: Input, dtype: DType) -> Value:
    """An input as a leaf of `dtype`."""
    return cast(x, dtype) if isinstance(x, (ROCArray, Scalar)) else Scalar(x, dtype)


def common_shape(operation: str, inputs: Sequence[Input]) -> Shape:
    return broadcast_shapes(operation, *(x.shape for x in inputs if isinstance(x, ROCArray)))


def as_integer(operation: str, name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError as error:
        interrupts.pass_on(error)
        raise TypeError(f"{operation}: {name} must be an integer, not {value!r}") from None


def as_integers(operation: str, name: str, values: Any) -> tuple[int, ...]:
    """One integer, or a sequence of them, as a tuple."""
    several = isinstance(values, (tuple, list, range)) or getattr(values, "ndim", 0) == 1
    return tuple(as_integer(operation, name, each) for each in (values if several else [values]))


def as_shape(operation: str, shape: ShapeLike) -> Shape:
    if type(shape) is int and 0 <= shape <= MAX_SIZE:
        return (shape,)
    if (
        type(shape) is tuple
        and set(map(type, shape)) == {int}
        and min(shape) > 0
        and math.prod(shape) <= MAX_SIZE
    ):
        return shape
    extents = as_integers(operation, "each size in a shape", shape)
    if any(extent < 0 for extent in extents):
        raise ValueError(f"{operation}: shape {extents} has a negative size")
    if math.prod(filter(None, extents)) > MAX_SIZE:
        raise ValueError(f"{operation}: shape {extents} has more than 2**63 - 1 elements")
    return extents


def check_view_count(operation: str, count: int) -> None:
    if count > _MAX_VIEWS:
        raise ValueError(
            f"{operation}: it gives at most 2**24 arrays, not {count}; reshape or slice instead"
        )


def as_axis(operation: str, axis: Any, ndim: int) -> int:
    """An axis counted from the front."""
    number = as_integer(operation, "an axis", axis)
    if not -ndim <= number < ndim:
        raise np.exceptions.AxisError(number, ndim, operation)
    return number % ndim


def as_axes(operation: str, axes: Axes, ndim: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given; all of them for None."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int:
        return (as_axis(operation, axes, ndim),)
    if type(axes) is tuple and all(type(n) is int and 0 <= n < ndim for n in axes):
        found = axes
    else:
        found = tuple(as_axis(operation, n, ndim) for n in as_integers(operation, "an axis", axes))
    if len(set(found)) < len(found):
        raise ValueError(f"{operation}: axes {axes} name one axis twice")
    return found
