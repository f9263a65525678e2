"""`attention` and `attention_backward`: fused kernels that never store the score matrix."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, overload

from rocarray.compiler.indexing import ceil_div
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Term, cast
from rocarray.functions.creation import full, zeros, zeros_like
from rocarray.functions.trees import term
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.layout import Layout
from rocarray.nn import attention_plain
from rocarray.nn.attention_arguments import Arguments, checked, checked_results
from rocarray.nn.memory_order import arranged
from rocarray.nn.plans import attention as planner

__all__ = ["attention", "attention_backward"]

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
    return_lse: bool = False,
) -> ROCArray | tuple[ROCArray, ROCArray]:
    """softmax(scale * q @ k.mT + mask) @ v, on arrays of (batch, heads, length, dim).

    k and v may have fewer heads than q: each then serves a run of successive heads of q. v may
    have a dim of its own. `scale` defaults to 1 / sqrt(dim).

    `mask` broadcasts to (batch, heads, q's length, k's length): True attends, and a float is added.
    Positions align the last query with the last key. `causal` hides the keys after a query, and
    `window` those that are `window` or more positions away. A query that sees no key gives zeros.
    If q is a transposed (batch, length, heads, dim) array, so is the result.

    `return_lse` also gives the log of each row's sum of exponentials, which `attention_backward`
    needs: (batch, heads, q's length), in float32. float64 is computed unfused, with a float64 lse.
    """
    given = checked("attention", (q, k, v), mask, causal, scale, window)
    device, dtype = given.q.device, given.q.dtype
    if not given.q.size or not given.k.size:
        out = zeros(given.out_shape, dtype=dtype, device=device)
        lse = full(out.shape[:3], -math.inf, dtype=dtypes.widened(dtype), device=device)
    elif dtype == dtypes.float64:
        out, lse = attention_plain.forward(given)
    elif given.q.shape[2] == 1:
        out, lse = _forward(_heads_as_rows(given))
        out, lse = reshape(out, (*given.q.shape[:3], out.shape[3])), reshape(lse, given.q.shape[:3])
    else:
        out, lse = _forward(given)
    out = _like("attention", out, given.q, given.v.shape[3])
    return (out, evaluation.contiguous("attention", lse)) if return_lse else out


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
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """The gradients of q, k and v, given that of `attention`'s result. They repeat bit for bit.

    `out` and `lse` come from `attention(..., return_lse=True)` with the same mask and options.
    A query that sees no key gets a gradient of zero, and adds nothing to the others.
    """
    operation = "attention_backward"
    given = checked(operation, (q, k, v), mask, causal, scale, window)
    results = checked_results(operation, given, grad_out, out, lse)
    if not given.q.size or not given.k.size:
        return zeros_like(given.q), zeros_like(given.k), zeros_like(given.v)
    backward = attention_plain.backward if given.q.dtype == dtypes.float64 else _backward
    grad_q, grad_k, grad_v = (
        _like(operation, grad, x, x.shape[3])
        for grad, x in zip(backward(given, *results), given[:3], strict=True)
    )
    return grad_q, grad_k, grad_v


def _heads_as_rows(given: Arguments) -> Arguments:
    """With one query, the heads that share keys become one head's rows, so keys are read once."""
    q, k, v, mask, scale, lower, _ = given
    rows = (*k.shape[:2], q.shape[1] // k.shape[1])
    if lower > 0:
        k, v = k[:, :, lower:], v[:, :, lower:]
        mask = mask if mask is None or mask.shape[3] == 1 else mask[..., lower:]
    if mask is not None and mask.shape[1] > 1:
        mask = reshape(mask, (mask.shape[0], *rows[1:], mask.shape[3]))
    return Arguments(reshape(q, (*rows, q.shape[3])), k, v, mask, scale, -rows[2], k.shape[2])


class _Forward(NamedTuple):
    attend: Callable[..., None]
    splits: int
    join: Callable[..., None] | None
    out: Layout


def _forward(given: Arguments) -> tuple[ROCArray, ROCArray]:
    operation, device = "attention", given.q.device
    ready, problem = _prepared(operation, given)
    key = (_Forward, problem)
    plan: _Forward | None = device.plans.get(key)
    if plan is None:
        attend, splits, join, layout = planner.plan_forward(device.target, problem)
        joining = device.prepare(join) if join else None
        plan = device.remember(key, _Forward(device.prepare(attend), splits, joining, layout))

    out = storage.allocate(operation, device, plan.out)
    lse = storage.new_array(operation, device, dtypes.float32, out.shape[:3])
    if plan.join is None:
        plan.attend(out._address, lse._address, *_inputs(ready))
    else:
        parts = storage.scratch(operation, device, plan.splits * out.size * lse.itemsize)
        references = storage.scratch(operation, device, 2 * plan.splits * lse.nbytes)
        plan.attend(parts.address, references.address, *_inputs(ready))
        plan.join(out._address, lse._address, parts.address, references.address)
    return out, lse


class _Backward(NamedTuple):
    queries: Callable[..., None]
    keys: Callable[..., None]


def _backward(
    given: Arguments, grad_out: ROCArray, out: ROCArray, lse: ROCArray
) -> tuple[ROCArray, ROCArray, ROCArray]:
    operation, device, wide = "attention_backward", given.q.device, dtypes.float32
    products = term("multiply", cast(grad_out, wide), cast(out, wide))
    summing = Reducer(operation, "Sum", wide, wide)
    delta = evaluation.reduce(device, summing, products, out.shape, (3,))
    lse, delta = (evaluation.contiguous(operation, x) for x in (lse, delta))
    per_query = _readable(operation, grad_out), lse, delta
    ready, problem = _prepared(operation, given)
    key = (_Backward, problem, per_query[0]._layout)
    plan: _Backward | None = device.plans.get(key)
    if plan is None:
        launches = planner.plan_backward(device.target, problem, per_query[0]._layout)
        plan = device.remember(key, _Backward(*map(device.prepare, launches)))

    grad_q, grad_k, grad_v = (
        storage.allocate(operation, device, planner.result_like(x._layout, x.shape[3]))
        for x in ready[:3]
    )
    adds = ready.mask is not None and ready.mask.dtype != dtypes.bool_
    rests = storage.scratch(operation, device, lse.nbytes) if adds else None
    inputs = (*map(storage.read, per_query), rests.address if rests else 0, *_inputs(ready))
    plan.queries(grad_q._address, *inputs)
    plan.keys(grad_k._address, grad_v._address, *inputs)
    return grad_q, grad_k, grad_v


def _prepared(operation: str, given: Arguments) -> tuple[Arguments, planner.Problem]:
    """The arguments as the kernels can read them, and what a plan depends on."""
    q, k, v = (_readable(operation, x) for x in given[:3])
    mask = given.mask
    if mask is not None and mask.dtype not in (dtypes.bool_, dtypes.float32, q.dtype):
        once = mask[tuple(slice(None if stride else 1) for stride in mask._layout.strides)]
        value = Term(_SATURATED, once.dtype, (once,)) if once.dtype == dtypes.float64 else once
        mask = evaluation.compute(operation, q.device, cast(value, dtypes.float32), once.shape)
    layouts = q._layout, k._layout, v._layout, None if mask is None else mask._layout
    problem = planner.Problem(*layouts, given.lower, given.upper)
    return given._replace(q=q, k=k, v=v, mask=mask), problem


def _inputs(ready: Arguments) -> tuple[float, ...]:
    mask = 0 if ready.mask is None else storage.read(ready.mask)
    return (*map(storage.read, ready[:3]), mask, ready.scale)


def _readable(operation: str, x: ROCArray) -> ROCArray:
    """x itself if its rows are whole vectors, else a copy whose rows are, padded with zeros."""
    device, size = x.device, x.shape[3]
    if planner.readable(device.target, x._layout):
        return x
    multiple = planner.column_multiple(device.target, x.dtype)
    if size % multiple == 0:
        return evaluation.compute(operation, device, x, x.shape, row_major=True)
    shape = (*x.shape[:3], ceil_div(size, multiple) * multiple)
    padded = zeros(shape, dtype=x.dtype, device=device)
    evaluation.store(operation, padded[..., :size], x)
    return padded


def _like(operation: str, result: ROCArray, x: ROCArray, columns: int) -> ROCArray:
    """`result` without the columns that `_readable` added, and in x's order."""
    unpadded = result if result.shape[3] == columns else result[..., :columns]
    return arranged(operation, unpadded, planner.result_like(x._layout, columns))
