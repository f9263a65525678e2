"""Calling an elementwise operation.

The first call with some dtypes promotes them and leaves a template. The first with some layouts
leaves a job. After that, a call is one lookup and `bind`.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any, Protocol

import numpy as np

from rocarray import caches, interrupts
from rocarray.core import evaluation, scalars, shortcuts
from rocarray.core.array import OPERANDS, TYPED, ArrayLike, ROCArray
from rocarray.core.jobs import Assign, Form, Job, Map, job_of
from rocarray.core.primitive import bind, defer
from rocarray.core.shortcuts import Operator, Template
from rocarray.core.small_writes import write
from rocarray.core.terms import STAND_INS, Scalar, Term, Value, cast, lower, scalar_packer
from rocarray.functions import stand_ins, trees
from rocarray.functions.arguments import (
    Input,
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.data_types import warn_if_imaginary_is_lost
from rocarray.functions.outputs import Casting, as_mask, as_out, casts, check_cast, like_layout
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.ir.expr import SCALAR
from rocarray.ir.layout import Layout, Shape, broadcast_shapes, broadcasts_to
from rocarray.ir.order import result_layout
from rocarray.primitives.elementwise import OPS, Op
from rocarray.primitives.matmul import multiply
from rocarray.runtime.blocks import observers

_POW = OPS["pow"]
_MAX_TEMPLATES = 8192
_NUMBERS = frozenset([*dtypes.DEFAULTS, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")])


class Recipe(Protocol):
    """An elementwise function that is no row of the table. Its term may depend on dtypes alone."""

    @property
    def title(self) -> str: ...
    def term(self, inputs: Sequence[Input]) -> Term: ...


_templates: dict[tuple[object, ...], Template] = {}


def _term(op: Op | Recipe, inputs: Sequence[Input]) -> Term:
    return trees.build(op, inputs) if isinstance(op, Op) else op.term(inputs)


def _exponent_kind(number: Any) -> object:
    """What the kernel of a power may depend on."""
    if type(number) not in _NUMBERS:
        return type(number)
    return type(number), number if number in trees.EXPONENTS else bool(number.real < 0)


def _packer(found: Sequence[DType]) -> Callable[..., tuple[float, ...]]:
    packers = [scalar_packer(dtype) for dtype in found]
    if len(packers) == 1:
        return packers[0]
    return lambda *given: sum([pack(x) for pack, x in zip(packers, given, strict=False)], ())


def _learn(op: Op | Recipe, given: Sequence[Any], form: Form, key: tuple[object, ...]) -> None:
    found = [node.dtype for node in form.expr if node.formula == SCALAR]
    arrays = sum(type(each) is ROCArray for each in given)
    is_plain = len(found) == len(given) - arrays or (op is _POW and not found)
    if is_plain and form.loads == arrays and all(type(x) in _NUMBERS | {ROCArray} for x in given):
        template = Template(form, _packer(found))
        caches.remember(_templates, key, template, _MAX_TEMPLATES)


def call(op: Op | Recipe, *given: Any) -> ROCArray:
    """`op`, of any arity."""
    result: ROCArray = _call(op, given, None)
    return result


def _call(op: Op | Recipe, given: Sequence[Any], out: ROCArray | None) -> Any:
    """A new array; or with `out`, the job that stores the result there and its arguments."""
    arrays, numbers = [], []
    exact: list[object] = [op]
    general: list[object] = [op]
    for each in given:
        if type(each) is ROCArray:
            arrays.append(each)
            exact.append(each._layout)
            general.append(each._layout.dtype)
        else:
            numbers.append(each)
            exact.append(kind := _exponent_kind(each) if op is _POW else type(each))
            general.append((kind,))  # a dtype equals its type
    if out is not None:
        exact += (Assign, out._layout)
        general += (Assign, out._layout.dtype)
    device = (
        arrays[0]._device if arrays and out is None else out._device if out is not None else None
    )
    if device is not None and not [x for x in arrays if x._device is not device]:
        job: Job | None = device.plans.get(tuple(exact))
        if job is None and (template := _templates.get(tuple(general))):
            layout = _layout(
                op.title, template.form.expr[-1].dtype, [x._layout for x in arrays], out
            )
            job = (Map if out is None else Assign)(op.title, device, template.form, layout)
            job.pack = template.pack
            device.remember(tuple(exact), job)
        if job is not None:
            try:
                packed = job.pack(*numbers) if numbers else ()
            except OverflowError as error:  # the general route words it, or knows better
                interrupts.pass_on(error)
            else:
                return bind(job, arrays, *packed) if out is None else (job, arrays, packed)

    name, marked = op.title, stand_ins.marked(given, exponent=op is _POW)
    device = common_device(name, *marked, out)
    inputs = [as_input(name, each, device) for each in marked]
    shape = common_shape(name, inputs)
    value = stand_ins.filled(_term(op, inputs), given, marked)
    if out is not None:
        _check_fit(name, out, value.dtype, shape, broadcasts_to(shape, out.shape))
        value = cast(value, out.dtype)
    form, arrays, packed = lower(name, value, shape)
    _learn(op, given, form, tuple(general))
    if out is not None:
        return job_of(Assign, name, device, form, out._layout), arrays, packed
    layout = result_layout(value.dtype, shape, *[x._layout for x in arrays])
    return bind(job_of(Map, name, device, form, layout), arrays, *packed)


def _layout(name: str, dtype: DType, layouts: Sequence[Layout], out: ROCArray | None) -> Layout:
    shape = layouts[0].shape if layouts else ()
    for each in layouts:
        if each.shape and each.shape != shape:
            shape = broadcast_shapes(name, *[x.shape for x in layouts]) if shape else each.shape
    if out is None:
        return result_layout(dtype, shape, *layouts)
    if shape != out._layout.shape:
        _check_fit(name, out, dtype, shape, broadcasts_to(shape, out.shape))
    return out._layout


def apply_with(
    op: Op,
    given: tuple[Any, ...],
    out: Any,
    where: ArrayLike,
    dtype: DTypeLike | None,
    casting: Casting = "same_kind",
) -> ROCArray:
    """`op(*given)` with NumPy's options. `out` follows the rules of the in-place operators."""
    name = op.title
    target = None if out is None else as_out(name, out)
    if target is not None and where is True and dtype is None and casting == "same_kind":
        job, arrays, packed = _call(op, given, target)
        bind(job, (target, *arrays), *packed)
        return target
    device = common_device(name, *given, target, where)
    inputs = [as_input(name, each, device) for each in given]
    shape = common_shape(name, inputs)
    value: Value = (
        trees.build(op, inputs) if dtype is None else _in_dtype(op, inputs, dtype, casting)
    )
    if casting != "same_kind" and dtype is None:
        check_inputs(op.name, inputs, op.argument_dtype(common_dtype(inputs)), casting)
    if target is not None:
        _check_fit(name, target, value.dtype, shape, broadcasts_to(shape, target.shape), casting)
    if where is not True:
        rest = Scalar(0, value.dtype) if target is None else target
        mask = as_mask(name, where, device, shape if target is None else target.shape)
        value = trees.select(mask, cast(value, rest.dtype), rest)
    if target is None:
        return evaluation.compute(name, device, value, shape)
    evaluation.store(name, target, value)
    return target


def check_inputs(name: str, inputs: Sequence[Input], goal: DType, casting: Casting) -> None:
    """A Python number counts by its kind alone."""
    for each in inputs:
        is_weak = type(each) in dtypes.DEFAULTS
        check_cast(name, common_dtype([goal, each] if is_weak else [each]), goal, casting)


def _in_dtype(op: Op, inputs: Sequence[Input], asked: DTypeLike, casting: Casting) -> Value:
    """The result in the dtype asked for, and computed in it if the operation allows."""
    dtype = dtypes.as_dtype(op.name, asked)
    common = common_dtype(inputs)
    from_complex = op.result == "real" and dtypes.kind(common) + dtypes.kind(dtype) == "cf"
    argument = dtypes.complex_of(dtype) if from_complex else dtype
    if op.result != "bool" and op.argument_dtype(argument) == argument:
        check_inputs(op.name, inputs, argument, casting)
        warn_if_imaginary_is_lost(op.name, common, argument)
        return cast(trees.term(op.name, *(as_value(each, argument) for each in inputs)), dtype)
    if op.result == "bool" and dtype != dtypes.bool_:
        raise TypeError(f"{op.name}: it gives bools, so dtype cannot be {dtype}; use astype")
    value = trees.build(op, inputs)
    check_cast(op.name, value.dtype, dtype, casting)
    return cast(value, dtype)


def _check_fit(
    name: str, x: ROCArray, dtype: DType, shape: Shape, fits: bool, casting: Casting = "same_kind"
) -> None:
    if not fits:
        raise ValueError(
            f"{name}: the result, of shape {shape}, does not fit in place in an array of shape "
            f"{x.shape}; assign it to a new name instead"
        )
    if not casts(name, dtype, x.dtype, casting):
        raise TypeError(
            f"{name}: the {dtype} result cannot be stored in place in a {x.dtype} array; "
            "assign it to a new name, or convert the array with astype first"
        )
    warn_if_imaginary_is_lost(name, dtype, x.dtype)


def _single(op: Op) -> Operator:
    def otherwise(x: ROCArray, _nothing: None) -> Any:
        job = x._device.plans.get((op, x._layout))
        return _call(op, (x,), None) if job is None else bind(job, (x,))

    def find(dtype: DType, _kind: type) -> Template | None:
        return _templates.get((op, dtype))

    return shortcuts.with_number(op.title, find, type, otherwise)


def unary(op: Op) -> Callable[..., ROCArray]:
    single = _single(op)

    def function(
        x: ArrayLike,
        /,
        out: ROCArray | None = None,
        where: Any = True,
        dtype: Any = None,
        casting: Casting = "same_kind",
    ) -> Any:
        if out is not None or where is not True or dtype is not None or casting != "same_kind":
            return apply_with(op, (x,), out, where, dtype, casting)
        return single(x, None) if type(x) is ROCArray else _call(op, (x,), None)

    return function


def _with_number(op: Op, otherwise: Operator, *, is_reflected: bool) -> Operator:
    """`op(x, other)` or `op(other, x)`. `otherwise` takes the calls whose job is not known."""
    kind_of = _exponent_kind if op is _POW else type

    def by_job(x: ROCArray, other: Any) -> Any:
        layout, kind = x._layout, kind_of(other)
        job = x._device.plans.get((op, kind, layout) if is_reflected else (op, layout, kind))
        if job is not None:
            try:
                packed = job.pack(other)
            except OverflowError as error:
                interrupts.pass_on(error)
            else:
                if job.is_large and not observers:
                    return defer(job, (x,), packed)
                return bind(job, (x,), *packed)
        return otherwise(x, other)

    def find(dtype: DType, kind: object) -> Template | None:
        return _templates.get((op, (kind,), dtype) if is_reflected else (op, dtype, (kind,)))

    return shortcuts.with_number(op.title, find, kind_of, by_job)


def _forward(op: Op, otherwise: Operator) -> Operator:
    """`op(x, other)` for an array x."""

    def by_job(x: ROCArray, y: ROCArray) -> Any:
        device = x._device
        job = device.plans.get((op, x._layout, y._layout))
        if job is None or y._device is not device:
            return otherwise(x, y)
        return defer(job, (x, y), ()) if job.is_large and not observers else bind(job, (x, y))

    def find(first: DType, second: DType) -> Template | None:
        return _templates.get((op, first, second))

    return shortcuts.with_other(
        op.title, find, _with_number(op, otherwise, is_reflected=False), by_job
    )


def binary(op: Op) -> Callable[..., ROCArray]:
    forward = _forward(op, lambda x, other: _call(op, (x, other), None))
    reflected = _with_number(op, lambda x, other: _call(op, (other, x), None), is_reflected=True)

    def function(
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: ROCArray | None = None,
        where: Any = True,
        dtype: Any = None,
        casting: Casting = "same_kind",
    ) -> Any:
        if out is not None or where is not True or dtype is not None or casting != "same_kind":
            return apply_with(op, (x1, x2), out, where, dtype, casting)
        if type(x1) is ROCArray:
            return forward(x1, x2)
        return reflected(x2, x1) if type(x2) is ROCArray else _call(op, (x1, x2), None)

    return function


def _takes(name: str, x: ROCArray, other: object) -> bool:
    """Other libraries' operands get their turn. As in NumPy, so does the list of `[0] * n`."""
    counts = name == "multiply" and x._layout.is_scalar and x.dtype.kind in "iu"
    return type(other) in STAND_INS or isinstance(other, (*TYPED, range) if counts else OPERANDS)


def operators(name: str) -> tuple[Operator, Operator, Operator]:
    """`x op y`, `y op x` and `x op= y`.

    The last one's result must fit x's shape and be of its kind or a narrower one. A scalar is not
    changed, but replaced by `x op y`.
    """
    op = OPS[name]

    def first(x: ROCArray, other: Any) -> Any:
        return _call(op, (x, other), None) if _takes(name, x, other) else NotImplemented

    def second(x: ROCArray, other: Any) -> Any:
        return _call(op, (other, x), None) if _takes(name, x, other) else NotImplemented

    forward = _forward(op, first)

    def in_place(x: ROCArray, other: Any, /) -> Any:
        layout, device, is_array = x._layout, x._device, type(other) is ROCArray
        if not (is_array or type(other) in _NUMBERS or _takes(name, x, other)):
            return other * int(x) if isinstance(other, (list, tuple)) else NotImplemented
        if layout.is_scalar:
            if observers:
                scalars.check_update(name, x)
            return forward(x, other)
        if layout.size < device.small_size and x._arguments is None and not observers:
            # With a stored operand, and no views of x, `update` has a shorter way still.
            is_worth = other._arguments or getrefcount(x._memory) > 2 if is_array else True
            if is_worth and (is_array or type(other) in _NUMBERS):
                result = forward(x, other)
                if write(device, x._memory, x._offset, layout, result):
                    return x
                del result  # or the write below would have to store it
        if is_array and other._device is device:
            job = device.plans.get((op, layout, other._layout, Assign, layout))
            if job is not None:
                evaluation.update(job, (x, other), ())
                return x
        evaluation.update(*_call(op, (x, other), x))
        return x

    return forward, _with_number(op, second, is_reflected=True), in_place


def prefix(name: str) -> Callable[[ROCArray], ROCArray]:
    """`op x`."""
    single = _single(OPS[name])

    def operator(x: ROCArray, /) -> Any:
        return single(x, None)

    return operator


def _equals_only_itself(other: Any) -> bool:
    kind: Any = type(other)
    hooks = ("__array__", "__cuda_array_interface__", "__dlpack__", "__getitem__")
    is_plain = (kind.__eq__, kind.__ne__) == (object.__eq__, object.__ne__)
    return is_plain and not any(hasattr(kind, hook) for hook in hooks)


def equality(name: str) -> Operator:
    """No element equals None, a string, or an object that equals only itself.

    Python's own answer, one bool, would pass for a mask.
    """
    op = OPS[name]

    def compare(x: ROCArray, other: Any) -> Any:
        if other is None or isinstance(other, (str, bytes)) or _equals_only_itself(other):
            value = Scalar(name == "not_equal", dtypes.bool_)
            return evaluation.compute_as(
                name, x._device, value, like_layout(name, x, "K", value.dtype, x.shape)
            )
        if isinstance(other, (*OPERANDS, Sequence, numbers.Number)):
            return _call(op, (x, other), None)  # which says how to convert what it cannot take
        return NotImplemented

    return _forward(op, compare)


def matmul_operators(matmul: Callable[[Any, Any], ROCArray]) -> tuple[Operator, Operator, Operator]:
    def forward(x: ROCArray, other: Any, /) -> Any:
        if type(other) is ROCArray and other._device is x._device:
            return multiply(x, other)
        return matmul(x, other) if isinstance(other, OPERANDS) else NotImplemented

    def reflected(x: ROCArray, other: Any, /) -> Any:
        return matmul(other, x) if isinstance(other, OPERANDS) else NotImplemented

    def in_place(x: ROCArray, other: Any, /) -> Any:
        if (product := forward(x, other)) is NotImplemented:
            return product
        _check_fit("matmul", x, product.dtype, product.shape, product.shape == x.shape)
        evaluation.store("matmul", x, product)
        return x

    return forward, reflected, in_place
