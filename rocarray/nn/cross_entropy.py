"""`cross_entropy`: one kernel reads the logits, and one more writes their gradient."""

from __future__ import annotations

from typing import Any, Literal

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import Position, Scalar, Value, cast
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array, as_integer, common_device
from rocarray.functions.data_types import astype
from rocarray.functions.trees import select, term
from rocarray.functions.views import moveaxis
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.cross_entropy_plan import MAX_CLASSES, plan_cross_entropy, row_axes
from rocarray.nn.floats import fraction, require_float, require_one_dtype, widened
from rocarray.nn.norms import log_softmax
from rocarray.primitives import index_faults
from rocarray.transforms.autodiff.rules import Step, derivative, refusal

_OPERATION = "cross_entropy"
_AXES = "(classes,) or (batch, classes, ...)"
_IGNORED = -100


def cross_entropy(
    x: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = _IGNORED,
    reduction: Literal["mean", "sum", "none"] = "mean",
    label_smoothing: float = 0.0,
) -> ROCArray:
    """-log(softmax(x)) at each target class, for logits of (classes,) or (batch, classes, ...).

    `target` has x's shape without the classes; or it has x's shape, and holds probabilities.
    `weight` is (classes,), and "mean" divides by the weights of the targets that are not ignored.
    A target that is no class raises IndexError, for which it waits, except under `jit` or in a
    `Graph`. The loss is summed in float32 or wider, and has x's dtype.

    >>> import rocarray as xp
    >>> round(float(xp.nn.cross_entropy(xp.zeros((3, 2)), xp.asarray([0, 1, -100]))), 4)
    0.6931
    """
    device = common_device(_OPERATION, x, target, weight)
    x, target = as_array(_OPERATION, x, device), as_array(_OPERATION, target, device)
    weight = None if weight is None else as_array(_OPERATION, weight, device)
    smoothing = fraction(_OPERATION, "label_smoothing", label_smoothing)
    ignored = as_integer(_OPERATION, "ignore_index", ignore_index)
    if ignored not in dtypes.integer_range(dtypes.int64):
        raise ValueError(f"{_OPERATION}: ignore_index is {ignored}, and must fit int64")
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f'{_OPERATION}: reduction is {reduction!r}, and must be "mean", "sum" or "none"'
        )
    _check_arrays(x, target, weight)
    weight = None if weight is None else widened(weight)

    shares = None
    if dtypes.kind(target.dtype) != "f":
        given = (_classes_last(x), target, weight)
        losses, shares, *_ = bind(CROSS_ENTROPY, given, ignored, smoothing)
    elif ignored < 0:
        losses = _of_probabilities(_classes_last(x), _classes_last(target), weight, smoothing)
    else:
        raise ValueError(
            f"{_OPERATION}: ignore_index is {ignored}, but target holds probabilities; "
            "to leave a row out, make them all 0"
        )
    if reduction != "none":
        count, losses = losses.size, reductions.sum(losses)
        if reduction == "mean":
            losses = losses / (count if shares is None else reductions.sum(shares))
    return astype(losses, x.dtype, copy=False)


def _check_arrays(x: ROCArray, target: ROCArray, weight: ROCArray | None) -> None:
    require_float(_OPERATION, "x", x.dtype)
    axis = int(x.ndim > 1)
    if not x.ndim or not 0 < (classes := x.shape[axis]) <= MAX_CLASSES:
        raise ValueError(
            f"{_OPERATION}: x has shape {x.shape}; its axes must be {_AXES}, with 1 to 2^30 classes"
        )
    kind = dtypes.kind(target.dtype)
    if kind not in "iuf":
        raise TypeError(
            f"{_OPERATION}: target is {target.dtype}, and must hold integer classes or floating "
            "probabilities; convert it with astype"
        )
    shape = x.shape if kind == "f" else x.shape[:axis] + x.shape[axis + 1 :]
    if target.shape != shape:
        raise ValueError(
            f"{_OPERATION}: target is {target.dtype} of shape {target.shape}; as "
            f"{'probabilities' if kind == 'f' else 'integer classes'} for x of shape {x.shape} it "
            f"must have shape {shape}. x's axes are {_AXES}, so pass x.mT for "
            "(batch, length, classes)."
        )
    if weight is not None:
        if weight.shape != (classes,):
            raise ValueError(
                f"{_OPERATION}: weight has shape {weight.shape}, and must be ({classes},) for x of "
                f"shape {x.shape}, whose axes are {_AXES}"
            )
        if weight.dtype != dtypes.widened(x.dtype):
            require_one_dtype(_OPERATION, x=x, weight=weight)


def _classes_last(x: ROCArray) -> ROCArray:
    return moveaxis(x, 1, -1) if x.ndim > 2 else x


def _of_probabilities(
    x: ROCArray, target: ROCArray, weight: ROCArray | None, smoothing: float
) -> ROCArray:
    logs = log_softmax(widened(x))
    wanted = astype(target, logs.dtype, copy=False) * (1 - smoothing) + smoothing / x.shape[-1]
    return -reductions.sum(logs * (wanted if weight is None else wanted * weight), axis=-1)


def _results(x: Layout, *_: Any) -> tuple[Layout, ...]:
    real = layout_of(dtypes.widened(x.dtype), x.shape[:-1])
    return real, real, real, real, layout_of(dtypes.int32, real.shape)


def _lower(*given: Any) -> None:
    *results, x, target, weight, ignored, smoothing = given
    if not x.size:
        return
    if len(row_axes(x._layout)[0]) > 2:
        x = evaluation.copy(x, _OPERATION)
    if target.dtype == dtypes.uint64:  # a larger one could pass for a negative ignore_index
        target = elementwise.minimum(target, 2**63 - 1)
    targets = evaluation.contiguous(_OPERATION, astype(target, dtypes.int64, copy=False))
    weight = None if weight is None else evaluation.contiguous(_OPERATION, weight)
    plan = planned(x._device, plan_cross_entropy, x._layout)
    record = index_faults.new_record(_OPERATION, x._device, 1)
    launch(plan, (x, targets, weight), (*results, record), ignored, smoothing)
    bounds = [(int(x.ndim > 1), x.shape[-1], dtypes.int64)]
    index_faults.raise_if_faulted(f"{_OPERATION}'s target", record, bounds)


#: Of logits (..., classes), integer targets and the widened weight; then the ignored target and the
#: smoothing. It gives the kernel's `Results`.
CROSS_ENTROPY = Primitive(_OPERATION, _results, _lower)


@derivative(CROSS_ENTROPY, keeps=(0, 2), results=(1, 2, 3, 4))
def _pullback(step: Step, *grads: ROCArray | None) -> tuple[ROCArray | None, None, None]:
    """softmax(x) times the sum of a row's weighted targets, less those targets.

    It is one elementwise kernel, which may overwrite the logits if nothing else needs them.
    """
    if step.wanted[2]:
        raise refusal(f"{_OPERATION}'s weight", "it has one only with probabilities as targets")
    # A second derivative comes through the log of the sum. The shift before it counts as constant.
    grad, _, _, grad_log_sums, _ = grads
    if grad is None and grad_log_sums is None:
        return None, None, None
    (x, _target, weight), smoothing = step.arrays, step.parameters[1]
    shares, greatest, log_sums, picked = (each[..., None] for each in step.results[1:])
    wide, classes = shares.dtype, x.shape[-1]

    at_target = total = shares
    if smoothing:
        at_target = (1 - smoothing) * shares
        total = at_target + smoothing * (1 if weight is None else reductions.mean(weight))
    softmax = term("exp", term("subtract", term("subtract", cast(x, wide), greatest), log_sums))
    is_target = term("equal", Position((0,) * (x.ndim - 1) + (1,), dtypes.int32), picked)
    slope = term("multiply", softmax, total)
    slope = term("subtract", slope, select(is_target, at_target, Scalar(0, wide)))
    if smoothing:
        even: Value = Scalar(smoothing / classes, wide)
        slope = term("subtract", slope, even if weight is None else term("multiply", even, weight))
    slope = term("multiply", slope, Scalar(0, wide) if grad is None else grad[..., None])
    if grad_log_sums is not None:
        slope = term("add", slope, term("multiply", softmax, grad_log_sums[..., None]))
    # If every row is ignored, a mean's gradient is infinite, and a product with 0 would be NaN.
    counts = term("greater_equal", picked, Scalar(0, dtypes.int32))
    value = select(counts, slope, Scalar(0, wide))
    return evaluation.compute(_OPERATION, x.device, cast(value, x.dtype), x.shape), None, None
