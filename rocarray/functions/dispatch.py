"""Calling an elementwise operation.

The first call with some layouts takes the general route and leaves its job in the device's plans.
Later calls on small arrays are one lookup, one block from the pool and one launch.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from rocarray import interrupts
from rocarray.core import evaluation, scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.jobs import Store
from rocarray.core.late import method, operations
from rocarray.core.policy import settings
from rocarray.core.terms import Scalar, Value, cast, lower, scalar_packer
from rocarray.functions import trees
from rocarray.functions.arguments import (
    Input,
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.outputs import as_mask, as_out, casts, check_cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.expr import SCALAR
from rocarray.ir.layout import Shape, broadcasts_to
from rocarray.primitives.elementwise import OPS, Op
from rocarray.runtime.blocks import Buffer, observers

_new = object.__new__
_NUMBERS = frozenset(dtypes.DEFAULTS)
_POW = OPS["pow"]


def _number_key(op: Op, number: Any) -> object:
    """What the kernel may depend on: the type, and for an exponent the value too."""
    return (type(number), number) if op is _POW else type(number)


def _leave_shortcut(key: Hashable, given: tuple[Any, ...], job: Store, op: Op) -> None:
    """Remember the job, if it takes just the given arrays and at most the given number."""
    numbers = [node.dtype for node in job.expr if node.formula == SCALAR]
    arrays = sum(type(each) is ROCArray for each in given)
    plain = len(numbers) == len(given) - arrays or (op is _POW and not numbers)
    if key is not None and job.size and plain and len(job.layouts) == arrays:
        if numbers:
            job.pack = scalar_packer(numbers[0])
        job.device.remember(key, job)


def apply(op: Op, given: tuple[Any, ...], key: Hashable = None) -> ROCArray:
    """The general route."""
    device = common_device(op.name, *given)
    inputs = [as_input(op.name, each, device) for each in given]
    shape = common_shape(op.name, inputs)
    tree = lower(op.name, trees.build(op, inputs))
    job = evaluation.store_job(op.name, device, tree, evaluation.natural_layout(tree, shape))
    _leave_shortcut(key, given, job, op)
    return evaluation.start(job, tree.arrays, tree.numbers)


def call(op: Op, *arguments: Any) -> ROCArray:
    """`op`, of any arity."""
    return apply(op, arguments)


def apply_with(
    op: Op, given: tuple[Any, ...], out: Any, where: ArrayLike, dtype: DTypeLike | None
) -> ROCArray:
    """`op(*given)` with NumPy's options. `out` follows the rules of the in-place operators."""
    name = op.name
    target = None if out is None else as_out(name, out)
    device = common_device(name, *given, target, where)
    inputs = [as_input(name, each, device) for each in given]
    shape = common_shape(name, inputs)
    value: Value = trees.build(op, inputs) if dtype is None else _in_dtype(op, inputs, dtype)
    if target is not None:
        _check_fit(name, target, value, shape, broadcasts_to(shape, target.shape))
    if where is not True:
        rest = Scalar(0, value.dtype) if target is None else target
        mask = as_mask(name, where, device, shape if target is None else target.shape)
        value = trees.select(mask, cast(value, rest.dtype), rest)
    if target is None:
        return evaluation.compute(name, device, value, shape)
    evaluation.store(name, target, value)
    return target


def _in_dtype(op: Op, inputs: Sequence[Input], asked: DTypeLike) -> Value:
    """The result in the dtype asked for, and computed in it if the operation allows."""
    dtype = dtypes.as_dtype(op.name, asked)
    common = common_dtype(inputs)
    from_complex = op.result == "real" and dtypes.kind(common) + dtypes.kind(dtype) == "cf"
    argument = dtypes.complex_of(dtype) if from_complex else dtype
    if op.result != "bool" and op.argument_dtype(argument) == argument:
        check_cast(op.name, common, argument, "same_kind")
        return cast(trees.term(op.name, *(as_value(each, argument) for each in inputs)), dtype)
    if op.result == "bool" and dtype != dtypes.bool_:
        raise TypeError(f"{op.name}: it gives bools, so dtype cannot be {dtype}; use astype")
    value = trees.build(op, inputs)
    check_cast(op.name, value.dtype, dtype, "same_kind")
    return cast(value, dtype)


def _start(job: Store, x: ROCArray, numbers: Sequence[float]) -> ROCArray:
    """`evaluation.start` for one array, with its commonest case written out."""
    device = job.device
    if job.size >= settings.least or x._pending or device.has_streams or observers:
        return evaluation.start(job, (x,), numbers)
    buffer = Buffer()
    try:
        address, buffer.__del__ = job.free_blocks.popped
    except IndexError:
        return _start_and_learn(job, (x,), numbers)
    buffer.address, buffer.home = address, job.free_blocks
    out = _new(ROCArray)
    out._buffer, out._address = buffer, address
    out._device, out._layout, out._pending = device, job.result, None
    job.launcher(0, address, x._address, *numbers)
    return out


def _start_and_learn(job: Store, arrays: Sequence[ROCArray], numbers: Sequence[float]) -> ROCArray:
    """Take the general route, and note what lets later calls on the default stream skip it."""
    out = evaluation.start(job, arrays, numbers)
    if launcher := getattr(job.runner(), "launcher", None):
        job.launcher = launcher
        job.free_blocks = job.device.pool.default_free_list(job.block_size)
    return out


def unary(op: Op) -> Callable[..., ROCArray]:
    def function(
        x: ArrayLike, /, out: ROCArray | None = None, where: Any = True, dtype: Any = None
    ) -> ROCArray:
        if out is not None or where is not True or dtype is not None:
            return apply_with(op, (x,), out, where, dtype)
        if type(x) is not ROCArray:
            return apply(op, (x,))
        key = (op, x._layout)
        job = x._device.plans.get(key)
        return apply(op, (x,), key) if job is None else _start(job, x, ())

    return function


def _with_number(op: Op, array: ROCArray, number: Any, given: tuple[Any, Any]) -> ROCArray:
    key = (op, array._layout, _number_key(op, number), given[0] is array)
    job = array._device.plans.get(key)
    if job is None:
        return apply(op, given, key)
    try:
        numbers = job.pack(number)
    except OverflowError as error:
        interrupts.pass_on(error)
        return apply(op, given)
    return _start(job, array, numbers)


def binary(op: Op) -> Callable[..., ROCArray]:
    def function(
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: ROCArray | None = None,
        where: Any = True,
        dtype: Any = None,
    ) -> ROCArray:
        if out is not None or where is not True or dtype is not None:
            return apply_with(op, (x1, x2), out, where, dtype)
        if type(x1) is not ROCArray:
            if type(x2) is ROCArray and type(x1) in _NUMBERS:
                return _with_number(op, x2, x1, (x1, x2))
            return apply(op, (x1, x2))
        if type(x2) is not ROCArray:
            if type(x2) in _NUMBERS:
                return _with_number(op, x1, x2, (x1, x2))
            return apply(op, (x1, x2))
        device, key = x1._device, (op, x1._layout, x2._layout)
        job = device.plans.get(key)
        if job is None or x2._device is not device:
            return apply(op, (x1, x2), key)
        if (
            job.size >= settings.least
            or x1._pending
            or x2._pending
            or device.has_streams
            or observers
        ):
            return evaluation.start(job, (x1, x2), ())
        # As in `_start`: this is the most travelled path of all.
        buffer = Buffer()
        try:
            address, buffer.__del__ = job.free_blocks.popped
        except IndexError:
            return _start_and_learn(job, (x1, x2), ())
        buffer.address, buffer.home = address, job.free_blocks
        out = _new(ROCArray)
        out._buffer, out._address = buffer, address
        out._device, out._layout, out._pending = device, job.result, None
        job.launcher(0, address, x1._address, x2._address)
        return out

    return function


@method
def update(name: str, x: ROCArray, other: ArrayLike) -> ROCArray:
    """`x op= other`. The result must fit x's shape and be of its kind or a narrower one.

    A scalar is not changed, but replaced by `x op other`.
    """
    if x._layout.is_scalar:
        scalars.check_update(name, x)
        replacement: ROCArray = operations[name](x, other)
        return replacement
    if name == "matmul":
        product = operations[name](x, other)
        _check_fit(name, x, product, product.shape, product.shape == x.shape)
        evaluation.store(name, x, product)
        return x

    op, device = OPS[name], x._device
    key: Hashable = None
    if type(other) is ROCArray and other._device is device:
        key = (update, op, x._layout, other._layout)
        if job := device.plans.get(key):
            evaluation.update(job, (x, other), (), x)
            return x
    elif type(other) in _NUMBERS:
        key = (update, op, x._layout, _number_key(op, other))
        if job := device.plans.get(key):
            try:
                numbers = job.pack(other)
            except OverflowError as error:  # the general route words it
                interrupts.pass_on(error)
            else:
                evaluation.update(job, (x,), numbers, x)
                return x

    inputs = [x, as_input(name, other, common_device(name, x, other))]
    value, shape = trees.build(op, inputs), common_shape(name, inputs)
    _check_fit(name, x, value, shape, broadcasts_to(shape, x.shape))
    tree = lower(name, cast(value, x.dtype))
    job = evaluation.store_job(name, device, tree, x._layout)
    _leave_shortcut(key, (x, other), job, op)
    evaluation.update(job, tree.arrays, tree.numbers, x)
    return x


def _check_fit(name: str, x: ROCArray, value: Value, shape: Shape, fits: bool) -> None:
    if not fits:
        raise ValueError(
            f"{name}: the result, of shape {shape}, does not fit in place in an array of shape "
            f"{x.shape}; assign it to a new name instead"
        )
    if not casts(name, value.dtype, x.dtype, "same_kind"):
        raise TypeError(
            f"{name}: the {value.dtype} result cannot be stored in place in a {x.dtype} array; "
            "assign it to a new name, or convert the array with astype first"
        )
