"""x times a quantized weight's transpose: the route, and the launches."""

from __future__ import annotations

import itertools
import math
from typing import Any, Literal, NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.creation import zeros
from rocarray.functions.data_types import astype
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.quantized import linear_plan, products
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.coding import Coded
from rocarray.nn.quantized.linear_blocking import most_rows
from rocarray.nn.quantized.linear_plan import Problem
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import derivative

_OPERATION = "linear"
_MOST_ROWS = 1 << 30
#: Of each piece of the scratch memory.
_ALIGNMENT = 256


class _Plan(NamedTuple):
    #: It writes out and the scratch memory, and reads x, the bias and the weight's parts.
    run: Plan
    result: Layout
    scratch: Layout | None


def quantized_linear(x: ROCArray, weight: QuantizedArray, bias: ROCArray | None) -> ROCArray:
    """`linear`, for arguments whose shapes, dtypes and devices fit."""
    x = evaluation.contiguous(_OPERATION, x)
    plan = once(x._device, _plan, x._layout, weight._coded, weight._nbytes)
    if plan is False:
        return _by_other_operations(x, weight, bias)
    bias = None if bias is None else evaluation.contiguous(_OPERATION, bias)
    out: ROCArray = bind(QUANTIZED_LINEAR, (x, bias, *weight._parts.values()), weight, plan)
    return out


def _lower(out: ROCArray, *given: Any) -> None:
    run, _, layout = given[-1]
    scratch = None if layout is None else storage.allocate(_OPERATION, out._device, layout)
    launch(run, given[:-2], (out, scratch))


#: Of a dense x, the bias and the weight's parts; then that weight, and their `_Plan`.
QUANTIZED_LINEAR = Primitive(_OPERATION, lambda *given: given[-1].result, _lower)
derivative(QUANTIZED_LINEAR, keeps=products.weight_parts)(products.pullback)


def _suits_kernels(device: Device, x: Layout, problem: Problem) -> bool:
    if not x.size or not problem.weight.rows or x.dtype == dtypes.float64:
        return False
    if not problem.weight.coding.integer_product:
        return problem.batch <= most_rows(device.target, problem.weight, x.dtype)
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
    elif (dtype := products.operand_dtype(weight, x)) != x.dtype:
        return astype(_by_other_operations(astype(x, dtype), weight, bias), x.dtype)
    else:
        out = bind(products.DEQUANTIZED_LINEAR, (x, None, *weight._parts.values()), weight)
    return out if bias is None else out + bias


def _plan(device: Device, x: Layout, weight: Coded, weight_bytes: int) -> _Plan | Literal[False]:
    """False if other operations serve better."""
    problem = Problem(weight, x.dtype, math.prod(x.shape[:-1]))
    if not _suits_kernels(device, x, problem):
        return False
    result = layout_of(x.dtype, (*x.shape[:-1], weight.rows))
    multiplying, splits = linear_plan.plan_product(device.target, problem, weight_bytes)
    product, coding = device.prepare(multiplying), weight.coding
    moves = coding.has("order") or problem.pitch > weight.columns or not x.aligned
    operand_bytes = problem.batch * problem.pitch * problem.operand.itemsize
    sizes = [4 * splits * result.size, operand_bytes if moves or coding.integer_product else 0]
    if coding.integer_product:
        sizes += [problem.pitch, 4 * (problem.pitch + 1), 4 * problem.batch]
    *offsets, nbytes = itertools.accumulate(ceil_div(n, _ALIGNMENT) * _ALIGNMENT for n in sizes)
    if not nbytes:
        return _Plan(product, result, None)
    if coding.integer_product:
        run = _with_outliers(device, problem, product, splits, offsets)
    else:
        run = _with_ends(device, problem, product, splits, offsets[0] if moves else None)
    return _Plan(run, result, layout_of(dtypes.uint8, (nbytes,)))


def _with_ends(
    device: Device, problem: Problem, product: Plan, splits: int, moved: int | None
) -> Plan:
    """The scratch memory holds the partial sums, and from `moved` on a copy of x."""
    names = [name for name, _ in problem.weight.coding.parts]
    order = names.index("order") if "order" in names else None
    arrange = None if moved is None else planned(device, linear_plan.plan_arrange, problem)
    add_splits = planned(device, linear_plan.plan_add_splits, problem, splits) if splits else None

    def run(out: int, scratch: int, x: int, bias: int, *parts: int) -> None:
        if arrange:
            source, x = x, scratch + (moved or 0)
            arrange(x, source, 0 if order is None else parts[order])
        product(out, scratch if splits else 0, x, bias, *parts)
        if add_splits:
            add_splits(out, scratch, bias)

    return run


def _with_outliers(
    device: Device, problem: Problem, product: Plan, splits: int, offsets: list[int]
) -> Plan:
    """LLM.int8. The scratch memory holds the partial sums, and at `offsets` what rounds x."""
    mark_outliers = planned(device, linear_plan.plan_mark_outliers, problem)
    round_input = planned(device, linear_plan.plan_round_input, problem)
    add_outliers = planned(device, linear_plan.plan_add_outliers, problem, splits)

    def run(out: int, scratch: int, x: int, bias: int, *parts: int) -> None:
        rounded, marks, listed, steps = [scratch + offset for offset in offsets]
        mark_outliers(marks, x)
        round_input(rounded, steps, listed, marks, x)
        product(out, scratch, rounded, bias, *parts)
        add_outliers(out, scratch, bias, steps, listed, x, *parts)

    return run
