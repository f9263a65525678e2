"""Making arrays, from host data or from nothing."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, Literal

import numpy as np

from rocarray import interrupts
from rocarray.core import evaluation, storage, transfer
from rocarray.core.array import ArrayLike, PythonScalar, ROCArray
from rocarray.core.jobs import Form, Map, job_of
from rocarray.core.launch import once
from rocarray.core.primitive import bind
from rocarray.core.terms import Position, Scalar, Value, cast, lower, scalar_packer
from rocarray.functions.arguments import (
    ShapeLike,
    Wrapper,
    as_array,
    as_arrays,
    as_integer,
    as_shape,
    common_device,
    host_array,
    in_dtype,
    nested_arrays,
)
from rocarray.functions.data_types import astype
from rocarray.functions.indexing import assign, filling
from rocarray.functions.ordering import compute_in
from rocarray.functions.outputs import Order, by_columns, dense_layout, like_layout
from rocarray.functions.trees import select, term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.order import broadcast_order
from rocarray.runtime.device import Device, DeviceLike
from rocarray.sharing import addresses

__all__ = [
    "arange",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


def _chosen(operation: str, dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else dtypes.as_dtype(operation, dtype)


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    order: Order = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    blocking: bool = False,
) -> ROCArray:
    """An array from a ROCArray, a NumPy array, a number, nested sequences or a buffer.

    A ROCArray is returned as it is, unless `copy` is true or its dtype or device is to change.
    Another library's array on a GPU is shared in the same way. Host data is always copied, and
    keeps its memory order. A scalar gives a new 0-d array. `blocking` is CuPy's, and changes
    nothing: host data may be written again as soon as this returns.
    """
    if (
        dtype is None
        and order is None
        and copy is None
        and type(obj) is np.ndarray
        and obj.dtype.kind != "O"
    ):
        return transfer.upload("asarray", obj, Device(device))
    wanted = None if dtype is None else dtypes.as_dtype("asarray", dtype)
    if order not in ("K", "A", "k", "a", None):
        x = asarray(obj, wanted, device=device, copy=copy)
        arranged = astype(x, x.dtype, copy=False, order=order)
        if copy is False and arranged is not x and not storage.may_overlap(arranged, x):
            raise ValueError(f"asarray: order={order!r} takes a copy, but copy=False")
        return arranged
    if isinstance(obj, ROCArray):
        place = obj.device if device is None else Device(device)
        wanted = obj.dtype if wanted is None else wanted
        if copy is False and (wanted != obj.dtype or place is not obj.device):
            raise ValueError(
                f"asarray: {obj.dtype} on {obj.device} cannot become {wanted} on {place} "
                "with copy=False"
            )
        if obj._layout.is_scalar and copy is not False:
            obj, copy = evaluation.copy(obj, "asarray"), None
        return astype(obj, wanted, copy=bool(copy), device=place)
    is_host_data = isinstance(obj, (np.ndarray, list, tuple, int, float))
    if isinstance(obj, Wrapper):
        return asarray(obj._array, wanted, device=device, copy=copy)
    if not is_host_data and (shared := addresses.shared_from_gpu(obj)) is not None:
        return asarray(shared, wanted, device=device, copy=copy)
    if copy is False:
        raise ValueError(f"asarray: a {type(obj).__name__} must be copied, but copy=False")
    obj = obj if is_host_data else addresses.host_view(obj)
    if inner := nested_arrays(obj):
        own = common_device("asarray", *inner)
        given = obj if wanted is None else in_dtype("asarray", obj, wanted, own)
        return asarray(as_array("asarray", given), device=device)
    return transfer.upload("asarray", host_array("asarray", obj, wanted), Device(device))


asarray.__module__ = "rocarray"  # for pickles


def pickled(x: ROCArray) -> Any:
    """What pickle stores: a NumPy array, which loads onto the default device of that process."""
    if x._layout.is_scalar:
        return operator.getitem, (asarray(x), ())
    return asarray, (astype(x, x.dtype, copy=False, order="A").get(),)


def _layout(operation: str, shape: ShapeLike, dtype: DTypeLike | None, order: Order) -> Layout:
    extents, chosen = as_shape(operation, shape), _chosen(operation, dtype, dtypes.float64)
    if order == "C":
        return layout_of(chosen, extents)
    return dense_layout(chosen, extents, by_columns(operation, order))


def _like(
    operation: str,
    x: Any,
    dtype: DTypeLike | None,
    order: Order,
    shape: ShapeLike | None,
    device: DeviceLike,
) -> tuple[Device, Layout]:
    x = as_array(operation, x)
    extents = x._layout.shape if shape is None else as_shape(operation, shape)
    layout = like_layout(operation, x, order, _chosen(operation, dtype, x._layout.dtype), extents)
    return x._device if device is None else Device(device), layout


def _filled(operation: str, device: Device, layout: Layout, value: ArrayLike) -> ROCArray:
    """A large array takes its memory now, so that a lack of it is raised here."""
    if type(value) in (float, int) and value == value and layout.size < device.small_size:
        job = once(device, filling, Map, operation, layout)
        try:
            numbers = job.pack(value)
        except OverflowError as error:  # the general route words it
            interrupts.pass_on(error)
        else:
            deferred: ROCArray = bind(job, (), *numbers)
            return deferred
    out = storage.allocate(operation, device, layout)
    assign(operation, out, value)
    return out


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """An array whose elements are whatever its memory held."""
    return storage.allocate("empty", Device(device), _layout("empty", shape, dtype, order))


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """An array of zeros, float64 by default."""
    return _filled("zeros", Device(device), _layout("zeros", shape, dtype, order), 0)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """An array of ones, float64 by default."""
    return _filled("ones", Device(device), _layout("ones", shape, dtype, order), 1)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """An array with `fill_value` everywhere, by default in that value's dtype."""
    if isinstance(fill_value, ROCArray):
        natural, device = fill_value.dtype, fill_value.device if device is None else device
    else:
        own = dtypes.DEFAULTS.get(type(fill_value), None) or host_array("full", fill_value).dtype
        natural = dtypes.of_data("full", own)
    return _filled(
        "full",
        Device(device),
        _layout("full", shape, natural if dtype is None else dtype, order),
        fill_value,
    )


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`empty`, with x's shape and by default its dtype, memory order and device."""
    return storage.allocate("empty_like", *_like("empty_like", x, dtype, order, shape, device))


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`zeros`, with x's shape and by default its dtype, memory order and device."""
    return _filled("zeros_like", *_like("zeros_like", x, dtype, order, shape, device), 0)


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`ones`, with x's shape and by default its dtype, memory order and device."""
    return _filled("ones_like", *_like("ones_like", x, dtype, order, shape, device), 1)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """`full`, with x's shape and by default its dtype, memory order and device."""
    return _filled("full_like", *_like("full_like", x, dtype, order, shape, device), fill_value)


def as_number(operation: str, value: Any) -> Any:
    """A Python number from one, a NumPy scalar or a 0-dimensional array."""
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(number, (int, float, complex)):
        raise TypeError(f"{operation}: its bounds and step must be numbers, not {value!r}")
    return number


def progression(first: PythonScalar, step: PythonScalar, dtype: DType) -> Value:
    """first + i * step, in `dtype`."""
    scaled = term("multiply", cast(Position((1,)), dtype), Scalar(step, dtype))
    return term("add", scaled, Scalar(first, dtype))


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float | None = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """start, start + step, ... short of `stop`; from 0 if only one bound is given."""
    step = 1 if step is None else step
    given: tuple[Any, ...] = (0, start, step) if stop is None else (start, stop, step)
    first, last, stride = given
    if not (whole := type(first) is type(last) is type(stride) is int):
        first, last, stride = numbers = [as_number("arange", each) for each in given]
        whole = all(isinstance(each, int) for each in numbers)
        if any(isinstance(each, complex) for each in numbers):
            raise TypeError(f"arange: its bounds and step must be real, not {tuple(numbers)}")
    if stride == 0:
        raise ZeroDivisionError("arange: the step must not be 0")
    if not whole and not math.isfinite((last - first) / stride):
        raise ValueError(f"arange: the range from {first} to {last} by {stride} has no length")
    chosen = _chosen("arange", dtype, dtypes.int64 if whole else dtypes.float64)
    if chosen == dtypes.bool_:
        if (count := _length(first, last, stride, whole)) > 2:
            raise TypeError(f"arange: a range of bools has at most 2 elements, not {count}")
        return astype(arange(first, last, stride, device=device), chosen)
    given = (first, last, stride, chosen, whole)
    # Floats are no keys: 0.0 equals -0.0.
    job, packed = once(Device(device), _range, *given) if whole else _range(Device(device), *given)
    values: ROCArray = bind(job, (), *packed)
    return values


def _length(first: Any, last: Any, stride: Any, whole: bool) -> int:
    return int(max(0, -((first - last) // stride) if whole else math.ceil((last - first) / stride)))


def _range(
    device: Device, first: Any, last: Any, stride: Any, chosen: DType, whole: bool
) -> tuple[Map, tuple[float, ...]]:
    shape = as_shape("arange", count := _length(first, last, stride, whole))
    if dtypes.kind(chosen) in "iu":
        first, stride = int(first), int(first + stride) - int(first)  # as NumPy truncates
        end, allowed = first + (count - 1) * stride, dtypes.integer_range(chosen)
        if count and not (first in allowed and end in allowed):
            raise OverflowError(f"arange: the values {first} to {end} do not fit {chosen}")
        bits = 64 if chosen.itemsize == 8 else 32
        wrapping = dtypes.uint64 if bits == 64 else dtypes.uint32
        first, stride, exact = first % 2**bits, stride % 2**bits, wrapping
    elif whole and max(abs(first), abs(last), abs(stride)) < 2**62:
        exact = dtypes.int64  # and then rounded once
    else:
        exact = dtypes.widened(dtypes.real_of(chosen))
        stride = (first + stride) - first if exact == dtypes.float64 and count > 1 else stride
    form, pack = _counting(exact, chosen, count > 1), scalar_packer(exact)
    job = job_of(Map, "arange", device, form, layout_of(chosen, shape))
    return job, (*pack(stride), *pack(first))


@functools.cache
def _counting(exact: DType, dtype: DType, moves: bool) -> Form:
    """A progression that takes its step, and then its first value."""
    return lower("arange", cast(progression(0, 0, exact), dtype), (1 + moves,))[0]


def _diagonal(operation: str, comparison: str, shape: Shape, k: int) -> Value:
    """Compares each element's diagonal, column - row, with k."""
    reach = max(shape[-2:]) + 1
    offset = max(-reach, min(as_integer(operation, "k", k), reach))
    diagonals = Position((0,) * (len(shape) - 2) + (-1, 1))
    return term(comparison, diagonals, Scalar(offset, dtypes.int64))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """An N by M matrix with ones on the k-th diagonal above the main one, and zeros elsewhere."""
    shape = as_shape("eye", (N, N if M is None else M))
    if by_columns("eye", order):
        return eye(shape[1], shape[0], -as_integer("eye", "k", k), dtype, device=device).T
    value = cast(_diagonal("eye", "equal", shape, k), _chosen("eye", dtype, dtypes.float64))
    return evaluation.compute("eye", Device(device), value, shape)


def _triangle(operation: str, comparison: str, given: ArrayLike, k: int) -> ROCArray:
    x = as_array(operation, given)
    if not x.ndim:
        raise ValueError(f"{operation}: it takes matrices or a vector, not a 0-dimensional array")
    if x.ndim == 1:
        x = storage.view(x, x.shape * 2, (0, *x._layout.strides))
    value = select(_diagonal(operation, comparison, x.shape, k), x, Scalar(0, x.dtype))
    order = broadcast_order(x.shape, x._layout, layout_of(dtypes.bool_, x.shape[-2:]))
    return compute_in(operation, x.device, value, x.shape, order)


def tril(x: ArrayLike, /, k: int = 0) -> ROCArray:
    """Each matrix of x, with zeros above its k-th diagonal. A vector is each row of a square."""
    return _triangle("tril", "less_equal", x, k)


def triu(x: ArrayLike, /, k: int = 0) -> ROCArray:
    """Each matrix of x, with zeros below its k-th diagonal. A vector is each row of a square."""
    return _triangle("triu", "greater_equal", x, k)


def meshgrid(
    *arrays: ArrayLike,
    indexing: Literal["xy", "ij"] = "xy",
    sparse: bool = False,
    copy: bool = True,
) -> tuple[ROCArray, ...]:
    """One coordinate array for each vector. With "xy" the first two axes are swapped.

    If `sparse`, each has size 1 along the others' axes. Without `copy`, they are views.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    vectors = [evaluation.contiguous("meshgrid", x) for x in as_arrays("meshgrid", *arrays)]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = tuple(vectors[axis].size for axis in axes)
    grids = []
    for vector, own in zip(vectors, axes, strict=True):
        strides = tuple(int(axis == own) for axis in range(len(shape)))
        extents = tuple(
            n if step or not sparse else 1 for n, step in zip(shape, strides, strict=True)
        )
        grids.append(storage.view(vector, extents, strides))
    return tuple(evaluation.copy(grid, "meshgrid") if copy else grid for grid in grids)
