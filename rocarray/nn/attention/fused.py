"""`attention` and `attention_backward`: fused kernels that never store the score matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import Plan, launch, once, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.functions.creation import zeros, zeros_like
from rocarray.functions.trees import term
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.attention import plain
from rocarray.nn.attention import plan as planner
from rocarray.nn.attention.arguments import Arguments, checked, checked_results
from rocarray.nn.memory_order import in_order
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import Step, derivative, no_derivative

#: Keeps a finite mask finite in float32, because a row of -inf means something else.
_SATURATED = Formula(
    "saturated",
    "is_finite(x1) ? greater<f64>(-0x1.fffffep127, lesser<f64>(x1, 0x1.fffffep127)) : x1",
)


@overload
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
    return_lse: Literal[False] = False,
) -> ROCArray: ...
@overload
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
    return_lse: Literal[True],
) -> tuple[ROCArray, ROCArray]: ...
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
    return_lse: bool = False,
) -> ROCArray | tuple[ROCArray, ROCArray]:
    """softmax(scale * q @ k.mT + mask) @ v, on arrays of (batch, heads, length, dim).

    k and v may have fewer heads than q: each then serves a run of successive heads of q. v may
    have a dim of its own. `scale` defaults to 1 / sqrt(dim).

    `mask` broadcasts to (batch, heads, q's length, k's length): True attends, and a float is added.
    Positions align the last query with the last key. `causal` hides the keys after a query, and
    `window` those that are `window` or more positions away. A query that sees no key gives zeros.
    If q is a transposed (batch, length, heads, dim) array, so is the result.

    `softcap` turns each scaled product s into softcap * tanh(s / softcap), before the mask.
    `sinks` is (heads,): the score of one more key, which every query sees and whose value is zero.
    It is neither scaled nor capped.

    `return_lse` also gives the log of each row's sum of exponentials, which `attention_backward`
    needs: (batch, heads, q's length), in float32. float64 is computed unfused, with a float64 lse.
    """
    given = checked("attention", (q, k, v), mask, causal, scale, window, softcap, sinks)
    out, lse = bind(ATTENTION, given.arrays, *given.numbers)
    return (out, lse) if return_lse else out


def attention_backward(
    grad_out: ArrayLike,
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    out: ArrayLike,
    lse: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """The gradients of q, k and v, given that of `attention`'s result. They repeat bit for bit.

    `out` and `lse` come from `attention(..., return_lse=True)` with the same mask and options.
    A query that sees no key gets a gradient of zero, and adds nothing to the others.
    For the gradient of `sinks`, use `grad`.
    """
    operation = "attention_backward"
    given = checked(operation, (q, k, v), mask, causal, scale, window, softcap, sinks)
    arrays = (*checked_results(operation, given, grad_out, out, lse), None, *given.arrays)
    grad_q, grad_k, grad_v = bind(ATTENTION_BACKWARD, arrays, *given.numbers)
    return grad_q, grad_k, grad_v


def _heads_as_rows(given: Arguments) -> Arguments:
    """With one query, the heads that share keys become one head's rows, so keys are read once."""
    q, k, v, mask, sinks, scale, softcap, lower, _ = given
    rows = (*k.shape[:2], q.shape[1] // k.shape[1])
    if lower > 0:
        k, v = k[:, :, lower:], v[:, :, lower:]
        mask = mask if mask is None or mask.shape[3] == 1 else mask[..., lower:]
    if mask is not None and mask.shape[1] > 1:
        mask = reshape(mask, (mask.shape[0], *rows[1:], mask.shape[3]))
    if sinks is not None:
        sinks = reshape(sinks, (1, *rows[1:], 1))
    q = reshape(q, (*rows, q.shape[3]))
    return Arguments(q, k, v, mask, sinks, scale, softcap, -rows[2], k.shape[2])


def _forward_layouts(q: Layout, k: Layout, v: Layout, *_: Any) -> tuple[Layout, Layout]:
    return planner.result_like(q, v.shape[3]), layout_of(dtypes.widened(q.dtype), q.shape[:3])


def _forward(out: ROCArray, lse: ROCArray, *arguments: Any) -> None:
    operation, device, given = "attention", out._device, Arguments(*arguments)
    if not given.q.size or not given.k.size:
        alone = Scalar(-math.inf, lse.dtype) if given.sinks is None else given.sinks[..., 0]
        return _fill(operation, (out, lse), (Scalar(0, out.dtype), alone))
    if out.dtype == dtypes.float64:
        return _fill(operation, (out, lse), plain.forward(given))
    ready, problem = _prepared(operation, given if out.shape[2] > 1 else _heads_as_rows(given))
    plan, made, scratch = once(device, _plan_forward, problem)
    written = _destination(operation, out, made)
    spans = None if scratch is None else storage.allocate(operation, device, scratch)
    reads = ready[:4] if ready.sinks is None else ready.arrays
    launch(plan, reads, (written, lse, spans), *_factors(ready))
    return _deliver(operation, out, written)


def _factors(given: Arguments) -> tuple[float, ...]:
    return (given.scale, given.softcap) if given.softcap else (given.scale,)


def _fill(operation: str, results: Sequence[ROCArray], values: Sequence[Value]) -> None:
    for pair in zip(results, values, strict=True):
        evaluation.store(operation, *pair)


def _plan_forward(device: Device, problem: planner.Problem) -> tuple[Plan, Layout, Layout | None]:
    """With the layouts of the result and of the scratch memory."""
    attending, splits, joining, made = planner.plan_forward(device.target, problem)
    if joining is None:
        attend = device.prepare(attending)
        return lambda out, lse, _, *inputs: attend(out, lse, *inputs), made, None
    (attend, join), references = device.prepare_all(attending, joining), 4 * splits * made.size

    def in_spans(out: int, lse: int, spans: int, *inputs: float) -> None:
        attend(spans, spans + references, *inputs)
        join(out, lse, spans, spans + references)

    nbytes = references + 8 * splits * math.prod(made.shape[:3])
    return in_spans, made, layout_of(dtypes.uint8, (nbytes,))


def _gradient_layouts(*operands: Layout) -> tuple[Layout, ...]:
    return tuple([planner.result_like(x, x.shape[3]) for x in operands])


def _backward(*arguments: Any) -> None:
    grads, given = arguments[:3], Arguments(*arguments[7:])
    grad_out, out, lse, grad_lse = arguments[3:7]
    operation, device, wide = "attention_backward", given.q.device, dtypes.float32
    if not given.q.size or not given.k.size:
        return _fill(operation, grads, [Scalar(0, out.dtype)] * 3)
    if out.dtype == dtypes.float64:
        return _fill(operation, grads, plain.backward(given, grad_out, out, lse, grad_lse))
    lse, (ready, problem) = evaluation.contiguous(operation, lse), _prepared(operation, given)
    if not (adds := ready.mask is not None and ready.mask.dtype != dtypes.bool_):
        factors = storage.new_array(operation, device, wide, lse.shape)
        finding = planned(device, planner.plan_factors, problem)
        launch(finding, (lse, *ready[:4]), (factors,), *_factors(ready))
        scaled = cast(term("multiply", cast(grad_out, wide), factors[..., None]), out.dtype)
        grad_out = evaluation.compute_as(operation, device, scaled, _dense_like(grad_out))
        grad_lse = None if grad_lse is None else grad_lse * factors
    delta = evaluation.contiguous(operation, plain.delta_of(grad_out, out, grad_lse))
    grad_out = _readable(operation, grad_out)
    plan, layouts = once(device, _plan_backward, problem, grad_out._layout)
    written = [_destination(operation, *pair) for pair in zip(grads, layouts, strict=True)]
    rests = storage.new_array(operation, device, wide, lse.shape) if adds else None
    launch(plan, (grad_out, lse, delta, *ready[:4]), (*written, rests), *_factors(ready))
    for pair in zip(grads, written, strict=True):
        _deliver(operation, *pair)
    return None


def _dense_like(x: ROCArray) -> Layout:
    return planner.result_like(x._layout, x.shape[3])


def _plan_backward(
    device: Device, problem: planner.Problem, grad_out: Layout
) -> tuple[Plan, tuple[Layout, ...]]:
    queries, keys = device.prepare_all(*planner.plan_backward(device.target, problem, grad_out))

    def both(grad_q: int, grad_k: int, grad_v: int, *others: float) -> None:
        queries(grad_q, *others)
        keys(grad_k, grad_v, *others)

    return both, _gradient_layouts(*problem[:3])


#: Of q, k, v, the mask and the sinks; then the rest of `Arguments`. It gives out and lse.
ATTENTION = Primitive("attention", _forward_layouts, _forward)
#: Of grad_out, out, lse and its gradient or None, and then as `ATTENTION`.
ATTENTION_BACKWARD = Primitive(
    "attention_backward", lambda *given: _gradient_layouts(*given[4:7]), _backward
)
no_derivative(
    "fused attention has no second derivative; write it with matmul and softmax", ATTENTION_BACKWARD
)


@derivative(ATTENTION, results=(0, 1))
def _pullback(
    step: Step, grad_out: ROCArray | None, grad_lse: ROCArray | None
) -> list[ROCArray | None]:
    given, (out, lse) = Arguments(*step.arrays, *step.parameters), step.results
    results = (zeros_like(out) if grad_out is None else grad_out, out, lse, grad_lse)
    grads = [None] * 3
    if any(step.wanted[:3]):
        grads = bind(ATTENTION_BACKWARD, (*results, *given.arrays), *given.numbers)
    of_mask = step.wanted[3] and given.q.size and given.k.size
    return [
        *grads,
        plain.mask_gradient(given, *results) if of_mask else None,
        plain.sinks_gradient(given, *results) if step.wanted[4] else None,
    ]


def _prepared(operation: str, given: Arguments) -> tuple[Arguments, planner.Problem]:
    """The arguments as the kernels can read them, and what a plan depends on."""
    q, k, v = [_readable(operation, x) for x in given[:3]]
    mask = given.mask
    if mask is not None and mask.dtype not in (dtypes.bool_, dtypes.float32, q.dtype):
        stored = mask[tuple(slice(None if stride else 1) for stride in mask._layout.strides)]
        value = Term(_SATURATED, mask.dtype, (stored,)) if mask.dtype == dtypes.float64 else stored
        mask = evaluation.compute(operation, q.device, cast(value, dtypes.float32), stored.shape)
    layouts = q._layout, k._layout, v._layout, None if mask is None else mask._layout
    sinks = None if given.sinks is None else given.sinks._layout
    scoring = (bool(given.softcap), sinks, 2**-64 < given.scale < 2**64)
    problem = planner.Problem(*layouts, given.lower, given.upper, *scoring)
    return given._replace(q=q, k=k, v=v, mask=mask), problem


def _readable(operation: str, x: ROCArray) -> ROCArray:
    """x itself if its rows are whole vectors, else a copy whose rows are, padded with zeros."""
    if planner.readable(x._device.target, x._layout):
        return x
    device, size = x.device, x.shape[3]
    multiple = planner.column_multiple(device.target, x.dtype)
    if size % multiple == 0:
        return evaluation.compute(operation, device, x, x.shape, row_major=True)
    shape = (*x.shape[:3], ceil_div(size, multiple) * multiple)
    padded = zeros(shape, dtype=x.dtype, device=device)
    evaluation.store(operation, padded[..., :size], x)
    return padded


def _destination(operation: str, result: ROCArray, made: Layout) -> ROCArray:
    """`result` if a kernel that writes the layout `made` fills it, else a new array."""
    wanted = result._layout
    if made is wanted or (made.size == wanted.size and made.contiguous and wanted.contiguous):
        return result
    if made.shape == wanted.shape and in_order(made, wanted):
        return result
    return storage.allocate(operation, result._device, made)


def _deliver(operation: str, result: ROCArray, written: ROCArray) -> None:
    """Fill `result` from its `_destination`, without the columns that `_readable` added."""
    if written is not result:
        unpadded = written[..., : result.shape[3]]
        evaluation.store(operation, result, reshape(unpadded, result.shape))
