"""x times a quantized weight's transpose: the route, and the launches."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.functions.creation import zeros
from rocarray.functions.data_types import astype
from rocarray.functions.matmul import matmul
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.plans import quantized_product as planning
from rocarray.nn.plans.quantized_blocking import most_rows
from rocarray.nn.plans.quantized_product import Problem
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.launching import all_finite, starter
from rocarray.runtime.blocks import Buffer

_OPERATION = "linear"
_MOST_ROWS = 1 << 30

_Start = Callable[..., None]


class _Plan(NamedTuple):
    problem: Problem
    result: Layout
    #: The launches that make the product's operand of x, if x will not do.
    before: tuple[_Start, ...]
    product: _Start
    splits: int
    #: What makes the result of the partial sums, if there are any.
    after: _Start | None


def quantized_linear(x: ROCArray, weight: QuantizedArray, bias: ROCArray | None) -> ROCArray:
    """`linear`, for arguments whose shapes, dtypes and devices fit."""
    x = evaluation.contiguous(_OPERATION, x)
    key = (_Plan, x._layout, weight._coded)
    plan: _Plan | None = x.device.plans.get(key)
    if plan is None:
        problem = Problem(weight._coded, x.dtype, math.prod(x.shape[:-1]))
        if not _suits_kernels(x, problem):
            return _by_other_operations(x, weight, bias)
        plan = x.device.remember(key, _plan(x, problem, weight.nbytes))
    return _run(plan, x, weight, None if bias is None else evaluation.contiguous(_OPERATION, bias))


def _suits_kernels(x: ROCArray, problem: Problem) -> bool:
    if not x.size or not problem.weight.rows or x.dtype == dtypes.float64:
        return False
    if not problem.weight.coding.integer_product:
        return problem.batch <= most_rows(x.device.target, problem.weight, x.dtype)
    if problem.batch > _MOST_ROWS:
        raise ValueError(
            f"{_OPERATION}: x has shape {x.shape}, and llm_int8 takes at most 2^30 rows at once"
        )
    return True


def _by_other_operations(x: ROCArray, weight: QuantizedArray, bias: ROCArray | None) -> ROCArray:
    if not x.size or not weight.size:
        out = zeros((*x.shape[:-1], weight.shape[0]), dtype=x.dtype, device=x.device)
    elif weight._coded.coding.integer_product:
        out = astype(quantized_linear(astype(x, dtypes.float32), weight, None), x.dtype)
    elif x.dtype in dtypes.HALVES and not _may_round(weight, x):
        wide = _by_other_operations(astype(x, dtypes.float32), weight, bias)
        return astype(wide, x.dtype)
    else:
        if "order" in weight.parts:
            x, weight = _in_stored_order(x, weight)
        out = matmul(x, weight.dequantize(x.dtype).T)
    return out if bias is None else out + bias


def _may_round(weight: QuantizedArray, x: ROCArray) -> bool:
    """Whether to round the weight to x's half precision. For float16 the first call waits."""
    if x.device.target.serial:
        return False  # a cpu has no faster product for halves
    if x.dtype != dtypes.float16:
        return True
    if weight._fits_float16 is None and x.device.pool.current.queue.capture is None:
        weight._fits_float16 = all_finite(weight.dequantize(x.dtype))
    return bool(weight._fits_float16)


def _in_stored_order(x: ROCArray, weight: QuantizedArray) -> tuple[ROCArray, QuantizedArray]:
    """The same product, where x's columns have moved so that the weight's need not."""
    problem, parts = Problem(weight._coded, x.dtype, math.prod(x.shape[:-1])), dict(weight.parts)
    moved = storage.new_array(_OPERATION, x.device, x.dtype, (*x.shape[:-1], problem.pitch))
    arrange = starter(x.device, planning.plan_arrange, problem)
    arrange(moved._address, storage.read(x), storage.read(parts.pop("order")))
    stored = QuantizedArray(weight.format, weight.shape, weight.dtype, weight.group_size, parts)
    return moved[..., : x.shape[-1]], stored


def _plan(x: ROCArray, problem: Problem, weight_bytes: int) -> _Plan:
    device, weight = x.device, problem.weight
    launch, splits = planning.plan_product(device.target, problem, weight_bytes)
    before, after = [], None
    if weight.coding.integer_product:
        before = [planning.plan_mark_outliers, planning.plan_round_input]
        after = planning.plan_add_outliers(device.target, problem, splits)
    else:
        if weight.coding.has("order") or problem.pitch > weight.columns or not x._layout.aligned:
            before = [planning.plan_arrange]
        if splits:
            after = planning.plan_add_splits(device.target, problem, splits)
    return _Plan(
        problem,
        layout_of(x.dtype, (*x.shape[:-1], weight.rows)),
        tuple(device.prepare(each(device.target, problem)) for each in before),
        device.prepare(launch),
        splits,
        device.prepare(after) if after else None,
    )


def _run(plan: _Plan, x: ROCArray, weight: QuantizedArray, bias: ROCArray | None) -> ROCArray:
    device, problem = x.device, plan.problem
    out = storage.allocate(_OPERATION, device, plan.result)
    operand = source = storage.read(x)
    added, parts = 0 if bias is None else storage.read(bias), weight._addresses()
    held: list[Buffer] = []

    def scratch(nbytes: int) -> int:
        held.append(storage.scratch(_OPERATION, device, nbytes))
        return held[-1].address

    outliers: tuple[int, ...] = ()
    if plan.before:
        operand = scratch(problem.batch * problem.pitch * problem.operand.itemsize)
        if problem.weight.coding.integer_product:
            mark_outliers, round_input = plan.before
            marks, listed = scratch(problem.pitch), scratch(4 * (problem.pitch + 1))
            steps = scratch(4 * problem.batch)
            mark_outliers(marks, source)
            round_input(operand, steps, listed, marks, source)
            outliers = (steps, listed, source, *parts)
        else:
            order = weight.parts.get("order")
            plan.before[0](operand, source, 0 if order is None else storage.read(order))
    partials = scratch(4 * plan.splits * out.size) if plan.after else 0
    plan.product(out._address, partials, operand, added, *parts)
    if plan.after:
        plan.after(out._address, partials, added, *outliers)
    return out
