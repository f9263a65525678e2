"""`expert_linear`: its checks, its choice of kernels, and its derivatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import Primitive, bind
from rocarray.functions import reductions
from rocarray.functions.arguments import as_array, common_device
from rocarray.functions.creation import ones
from rocarray.functions.data_types import astype
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.experts import dense, quantized
from rocarray.nn.experts.routing import OPERATION, Choices
from rocarray.nn.floats import require_float, require_one_dtype
from rocarray.nn.quantized import products
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.checks import FROZEN
from rocarray.nn.quantized.stacks import DEQUANTIZE_STACK
from rocarray.primitives import checked_indices, index_faults
from rocarray.transforms.autodiff.rules import Step, derivative, refusal

_MOST_PAIRS = 1 << 29


def expert_linear(
    x: ArrayLike,
    weights: ArrayLike | QuantizedArray,
    experts: ArrayLike,
    *,
    bias: ArrayLike | None = None,
) -> ROCArray:
    """Each token times each expert that it has chosen, as (tokens, k, out).

    `weights` is (experts, out, in), dense or quantized, and `bias` is (experts, out). `experts`
    holds integers of shape (tokens, k). x is (tokens, in), or (tokens, k, in) with a row for each
    choice. Dtypes are as for `linear`, except that `llm_int8` does not round x.

    An index outside [0, experts) raises IndexError. It waits to find out only outside a `Graph`
    and `jit`, and only for indices that it has not seen and that `topk` did not give.

    >>> import rocarray as xp
    >>> weights = xp.asarray([[[1.0, 0.0]], [[0.0, 1.0]], [[1.0, 1.0]]])
    >>> xp.nn.expert_linear(xp.asarray([[3.0, 4.0]]), weights, [[2, 0]]).tolist()
    [[[7.0], [3.0]]]
    """
    held = weights._parts["codes"] if isinstance(weights, QuantizedArray) else weights
    device = common_device(OPERATION, x, held, experts, bias)
    stack = weights if isinstance(weights, QuantizedArray) else as_array(OPERATION, held, device)
    x, experts = as_array(OPERATION, x, device), as_array(OPERATION, experts, device)
    bias = None if bias is None else as_array(OPERATION, bias, device)
    _check(x, stack, experts, bias)

    is_checked = checked_indices.are_positions(experts, stack.shape[0])
    wide = evaluation.contiguous(OPERATION, astype(experts, dtypes.int64, copy=False))
    unchecked = None if is_checked else experts.dtype
    if isinstance(stack, QuantizedArray):
        out = _product(x, bias, wide, [*stack._parts.values()], _Call(stack, False, unchecked))
    else:
        out = _product(x, bias, wide, [stack], _Call(None, False, unchecked))
    if not is_checked:
        checked_indices.note_positions(experts, stack.shape[0])
    return out


def _check(
    x: ROCArray, weights: ROCArray | QuantizedArray, experts: ROCArray, bias: ROCArray | None
) -> None:
    require_float(OPERATION, "x", x.dtype)
    given = {"x": x, "weights": weights, "bias": bias}
    require_one_dtype(OPERATION, **{n: a for n, a in given.items() if isinstance(a, ROCArray)})
    if dtypes.kind(experts.dtype) not in "iu":
        raise TypeError(f"{OPERATION}: experts is {experts.dtype}, and must hold integers")
    if (
        (weights.ndim, experts.ndim) != (3, 2)
        or x.shape[-1:] != weights.shape[2:]
        or x.shape[:-1] not in (experts.shape, experts.shape[:1])
    ):
        raise ValueError(
            f"{OPERATION}: x has shape {x.shape}, weights {weights.shape} and experts "
            f"{experts.shape}; their axes must be (tokens, in) or (tokens, k, in), "
            "(experts, out, in) and (tokens, k)"
        )
    if bias is not None and bias.shape != weights.shape[:2]:
        raise ValueError(
            f"{OPERATION}: bias has shape {bias.shape}, and must be {weights.shape[:2]} for "
            f"weights of shape {weights.shape}, whose axes are (experts, out, in)"
        )
    if experts.size and not weights.shape[0]:
        raise IndexError(f"{OPERATION}: weights has shape {weights.shape}, and so no expert")
    if max(experts.size, *weights.shape) > _MOST_PAIRS:
        raise ValueError(
            f"{OPERATION}: experts has shape {experts.shape} and weights {weights.shape}; the "
            "choices and each axis of the weights must number at most 2^29, so split them"
        )


class _Call(NamedTuple):
    #: None if the weights are dense.
    stack: QuantizedArray | None
    #: Whether a quantized expert multiplies without being transposed, as for a gradient.
    backward: bool
    #: The dtype that the experts came in, or None if they are known to be in range.
    unchecked: DType | None = None


def _choices(x: ROCArray, experts: ROCArray, weights: Sequence[ROCArray]) -> Choices:
    return Choices(experts.shape[0], experts.shape[1], weights[0].shape[0], x.ndim == 2)


def _in_registers(x: ROCArray, choices: Choices, call: _Call) -> bool:
    if call.stack is None or call.backward:
        return False
    return quantized.suits_kernels(x._device.target, call.stack._coded, x.dtype, choices)


def _product(
    x: ROCArray, bias: ROCArray | None, experts: ROCArray, weights: Sequence[ROCArray], call: _Call
) -> ROCArray:
    dtype = x.dtype
    if call.stack is not None and not _in_registers(x, _choices(x, experts, weights), call):
        wide = products.known_operand_dtype(call.stack, x)
        x = astype(x, wide, copy=False)
        bias = None if bias is None else astype(bias, wide, copy=False)
    x = evaluation.contiguous(OPERATION, x)
    bias = None if bias is None else evaluation.contiguous(OPERATION, bias)
    return astype(bind(EXPERT_LINEAR, (x, bias, experts, *weights), call), dtype, copy=False)


def _result(x: Layout, _bias: Layout | None, experts: Layout, *given: Any) -> Layout:
    stack, backward, _ = given[-1]
    return layout_of(x.dtype, (*experts.shape, (stack or given[0]).shape[1 + backward]))


def _lower(
    out: ROCArray, x: ROCArray, bias: ROCArray | None, experts: ROCArray, *given: Any
) -> None:
    if not experts.size:
        return
    *weights, call = given
    choices = _choices(x, experts, weights)
    faults = None if call.unchecked is None else index_faults.new_record(OPERATION, x._device, 1)
    if _in_registers(x, choices, call):
        quantized.multiply(out, x, bias, experts, faults, choices, call.stack._coded, weights)
    else:
        pieces = weights if call.stack is None else _dequantized(weights, call, x.dtype)
        dense.multiply(out, x, bias, experts, faults, choices, pieces)
    if faults is not None:
        index_faults.raise_if_faulted(OPERATION, faults, [(0, choices.stacked, call.unchecked)])


def _dequantized(parts: Sequence[ROCArray], call: _Call, dtype: DType) -> Iterator[ROCArray]:
    assert call.stack is not None
    each = call.stack._coded
    step = max(1, products.PIECE_BYTES // max(1, each.rows * each.columns * dtype.itemsize))
    for first in range(0, parts[0].shape[0], step):
        piece = bind(DEQUANTIZE_STACK, [x[first : first + step] for x in parts], each, dtype)
        yield piece.mT if call.backward else piece
        del piece


#: Of a dense x, the bias, dense int64 experts, and the weights or their parts; then a `_Call`.
EXPERT_LINEAR = Primitive(OPERATION, _result, _lower)


def _needed(wanted: Sequence[bool], *_: Any) -> list[int]:
    return [*[0] * wanted[3], 2, *(range(3, len(wanted)) if wanted[0] else ())]


@derivative(EXPERT_LINEAR, keeps=_needed)
def _pullback(step: Step, grad: ROCArray) -> list[ROCArray | None]:
    x, _, experts, *weights = step.arrays
    stack, backward, _ = step.parameters[0]
    if stack is not None and any(step.wanted[3:]):
        raise refusal(f"{OPERATION}'s weights", FROZEN)
    experts, stacked = evaluation.contiguous(OPERATION, experts), step.layouts[3].shape[0]
    found: list[ROCArray | None] = [None] * 4
    if step.wanted[0]:
        turned = [weights[0].mT] if stack is None else weights
        call = _Call(stack, stack is not None and not backward)
        found[0] = _as_given(_product(grad, None, experts, turned, call), step.layouts[0])
    if step.wanted[1]:
        each = ones((len(experts), 1), dtype=grad.dtype, device=grad.device)
        found[1] = _outer(grad, each, experts, stacked)[..., 0]
    if step.wanted[3]:
        found[3] = _outer(grad, x, experts, stacked)
    return found


def _as_given(grad: ROCArray, x: Layout) -> ROCArray:
    """A row that a token's pairs shared gets the sum of their gradients."""
    return reductions.sum(grad, axis=1) if len(x.shape) == 2 else grad


def _outer(left: ROCArray, right: ROCArray, experts: ROCArray, stacked: int) -> ROCArray:
    left, right = (evaluation.contiguous(OPERATION, x) for x in (left, right))
    out: ROCArray = bind(EXPERT_OUTER, (left, right, experts), stacked)
    return out


def _outer_result(left: Layout, right: Layout, _experts: Layout, stacked: int) -> Layout:
    return layout_of(left.dtype, (stacked, left.shape[-1], right.shape[-1]))


def _lower_outer(out: ROCArray, left: ROCArray, right: ROCArray, experts: ROCArray, _: int) -> None:
    if out.size:
        dense.add_outer_products(out, left, right, experts)


#: Of two dense arrays like x, and experts that have been checked; then how many the stack has.
EXPERT_OUTER = Primitive(OPERATION, _outer_result, _lower_outer)


@derivative(EXPERT_OUTER)
def _outer_pullback(step: Step, grad: ROCArray) -> list[ROCArray | None]:
    left, right, experts = step.arrays
    experts = evaluation.contiguous(OPERATION, experts)
    return [
        _as_given(_product(other, None, experts, [by], _Call(None, False)), own) if wanted else None
        for other, by, own, wanted in zip(
            (right, left), (grad, grad.mT), step.layouts, step.wanted, strict=False
        )
    ]
