"""Products with a weight that is dequantized for the purpose, and dropped straight after."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, once, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.creation import arange
from rocarray.functions.data_types import astype
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.floats import widened
from rocarray.nn.quantized import linear_plan
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.checks import FROZEN, all_finite
from rocarray.nn.quantized.coding import CHUNK
from rocarray.nn.quantized.dequantize import DEQUANTIZE, DEQUANTIZE_ROWS
from rocarray.nn.quantized.linear_plan import Problem
from rocarray.primitives.matmul import MATMUL, _Route, _route, multiply
from rocarray.transforms.autodiff.rules import Step, derivative, refusal

_OPERATION = "linear"
#: A gradient dequantizes about this much of a weight at a time.
PIECE_BYTES = 64 << 20


def operand_dtype(weight: QuantizedArray, x: ROCArray) -> DType:
    """What to round the weight to, for a product with x. For float16 the first call waits."""
    device = x.device
    is_unknown = x.dtype == dtypes.float16 and weight._fits_float16 is None
    if is_unknown and not device.target.serial and device.pool.current.queue.capture is None:
        pieces = _pieces(weight, [*weight._parts.values()], x.dtype)
        weight._fits_float16 = all(all_finite(piece) for _, piece in pieces)
    return known_operand_dtype(weight, x)


def known_operand_dtype(weight: QuantizedArray, x: ROCArray) -> DType:
    """`operand_dtype` with no wait: float32, unless the weight is known to fit x's dtype."""
    if x.dtype not in dtypes.HALVES or x.device.target.serial:  # a cpu's halves are no faster
        return dtypes.widened(x.dtype)
    return x.dtype if x.dtype != dtypes.float16 or weight._fits_float16 else dtypes.float32


def _pieces(
    weight: QuantizedArray, parts: Sequence[ROCArray], dtype: DType
) -> Iterator[tuple[slice, ROCArray]]:
    """Runs of the weight's rows, and their values."""
    (rows, columns), coded = weight.shape, weight._coded
    # Whole chunks keep the columns of the other operand aligned.
    step = CHUNK * max(1, PIECE_BYTES // (CHUNK * columns * dtype.itemsize))
    if rows <= step:
        yield slice(None), bind(DEQUANTIZE, parts, coded, dtype)
        return
    for first in range(0, rows, step):
        picks = arange(first, min(first + step, rows), dtype=dtypes.int64, device=weight.device)
        yield slice(first, first + step), bind(DEQUANTIZE_ROWS, (picks, *parts), True, coded, dtype)


def _lower(out: ROCArray, x: ROCArray, _bias: None, *given: Any) -> None:
    *arrays, weight = given
    parts = dict(zip(weight._parts, arrays, strict=True))
    if "order" in parts:  # x's columns move, so that the weight's need not
        problem = Problem(weight._coded, x.dtype, x.size // x.shape[-1])
        moved = storage.new_array(_OPERATION, x.device, x.dtype, (*x.shape[:-1], problem.pitch))
        plan = planned(x._device, linear_plan.plan_arrange, problem)
        launch(plan, (x, parts.pop("order")), (moved,))
        x = moved[..., : x.shape[-1]]
        weight = QuantizedArray(weight.format, weight.shape, weight.dtype, weight.group_size, parts)
    _multiply_into(out, x, bind(DEQUANTIZE, [*parts.values()], weight._coded, x.dtype).T)


def _multiply_into(out: ROCArray, a: ROCArray, b: ROCArray) -> None:
    """`matmul(a, b, out=out)` would copy the product."""
    route = once(a._device, _route, a._layout, b._layout, None)
    if type(route) is _Route and route.result.contiguous:
        MATMUL.lower(out, a, b, route)
    else:
        evaluation.store(_OPERATION, out, multiply(a, b))


def _product_layout(x: Layout, *given: Any) -> Layout:
    return layout_of(x.dtype, (*x.shape[:-1], given[-1].shape[0]))


#: Of a dense x that is not empty, None for the bias, and the weight's parts; then that weight.
DEQUANTIZED_LINEAR = Primitive(_OPERATION, _product_layout, _lower)


def weight_parts(wanted: Sequence[bool], *_: Any) -> range:
    """The places of all that `pullback` needs."""
    return range(2, len(wanted))


@derivative(DEQUANTIZED_LINEAR, keeps=weight_parts)
def pullback(step: Step, grad: ROCArray) -> list[ROCArray | None]:
    """Any rounding of x on the way to the product counts as exact, as in bitsandbytes."""
    if any(step.wanted[2:]):
        raise refusal("linear's weight", FROZEN)
    parts, weight = step.arrays[2:], step.parameters[0]
    if not step.wanted[0]:
        return [None, grad]
    dtype, total = operand_dtype(weight, grad), None
    matrix = astype(reshape(grad, (-1, weight.shape[0])), dtype, copy=False)
    for rows, piece in _pieces(weight, parts, dtype):
        product = multiply(matrix[:, rows], piece)
        total = product if total is None else widened(total) + widened(product)
        evaluation.evaluate(total)  # or it would keep every product, and maybe every piece
        del piece, product
    assert total is not None
    return [reshape(total, step.layouts[0].shape), grad]
