"""Attention and its gradients as array operations: what the kernels compute, spelled out.

These store the whole score matrix. They serve float64 and a mask's gradient, which have no kernel.
"""

from __future__ import annotations

import math

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.terms import cast
from rocarray.functions import elementwise, reductions
from rocarray.functions.creation import arange
from rocarray.functions.data_types import astype
from rocarray.functions.selection import where
from rocarray.functions.trees import term
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.nn.attention.arguments import Arguments
from rocarray.nn.floats import widened


def forward(given: Arguments) -> tuple[ROCArray, ROCArray]:
    """out and lse."""
    scores = _scores(given)
    most = reductions.max(scores, axis=-1, keepdims=True)
    if given.sinks is not None:
        most = where(given.sinks > most, given.sinks, most)
    weights = _exp_below(scores, most)
    total = reductions.sum(weights, axis=-1, keepdims=True)
    if given.sinks is not None:
        total = total + _exp_below(given.sinks, most)
    weights = weights / where(total == 0, 1, total)
    out = _grouped(given, weights) @ widened(given.v)
    return _like(out, given.out_shape, given), (most + elementwise.log(total))[..., 0]


def backward(
    given: Arguments,
    grad_out: ROCArray,
    out: ROCArray,
    lse: ROCArray,
    grad_lse: ROCArray | None = None,
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """grad_q, grad_k and grad_v."""
    q, k, v = given[:3]
    weights, slopes = _slopes(given, grad_out, out, lse, grad_lse)
    if given.softcap:
        slopes = slopes * (1 - (_capped_products(given) / given.softcap) ** 2)
    weights, slopes = _grouped(given, weights), _grouped(given, slopes) * given.scale
    return (
        _like(slopes @ widened(k), q.shape, given),
        _like(slopes.mT @ _grouped(given, q), k.shape, given),
        _like(weights.mT @ _grouped(given, grad_out), v.shape, given),
    )


def mask_gradient(
    given: Arguments, grad_out: ROCArray, out: ROCArray, lse: ROCArray, grad_lse: ROCArray | None
) -> ROCArray:
    """That of a float mask which has the whole shape of the scores."""
    return _slopes(given, grad_out, out, lse, grad_lse)[1]


def sinks_gradient(
    given: Arguments, grad_out: ROCArray, out: ROCArray, lse: ROCArray, grad_lse: ROCArray | None
) -> ROCArray:
    """That of each query's sink, as (batch, heads, queries, 1). It needs no scores."""
    assert given.sinks is not None
    return -_exp_below(given.sinks, lse[..., None]) * delta_of(grad_out, out, grad_lse)[..., None]


def delta_of(grad_out: ROCArray, out: ROCArray, grad_lse: ROCArray | None) -> ROCArray:
    """What a row's gradients of its weights are measured from."""
    wide = dtypes.widened(out.dtype)
    products = term("multiply", cast(grad_out, wide), cast(out, wide))
    summing = Reducer("attention_backward", "Sum", wide, wide)
    delta = evaluation.reduce(out.device, summing, products, out.shape, (3,))
    # lse's slope along a score is that score's weight.
    return delta if grad_lse is None else delta - grad_lse


def _slopes(
    given: Arguments, grad_out: ROCArray, out: ROCArray, lse: ROCArray, grad_lse: ROCArray | None
) -> tuple[ROCArray, ROCArray]:
    """The softmax of the scores, and their gradient."""
    weights = _weights(_scores(given), lse[..., None])
    products = reshape(_grouped(given, grad_out) @ widened(given.v).mT, weights.shape)
    return weights, weights * (products - delta_of(grad_out, out, grad_lse)[..., None])


def _capped_products(given: Arguments) -> ROCArray:
    q, k, cap = given.q, given.k, given.softcap
    scaled = reshape(_grouped(given, q) @ widened(k).mT, (*q.shape[:3], k.shape[2])) * given.scale
    return cap * elementwise.tanh(scaled / cap) if cap else scaled


def _scores(given: Arguments) -> ROCArray:
    """(batch, heads, queries, keys), with -inf where a query does not see a key."""
    q, mask, scores = given.q, given.mask, _capped_products(given)
    queries, keys = scores.shape[2:]
    if mask is not None and mask.dtype == dtypes.bool_:
        scores = where(mask, scores, -math.inf)
    elif mask is not None:
        scores = scores + astype(mask, scores.dtype, copy=False)
    ahead = arange(keys, device=q.device) - arange(queries, device=q.device)[:, None]
    return where((ahead >= given.lower) & (ahead <= given.upper), scores, -math.inf)


def _weights(scores: ROCArray, lse: ROCArray) -> ROCArray:
    """exp(scores - lse), with what rounding took from a huge lse put back."""
    weights = _exp_below(scores, lse)
    total = reductions.sum(weights, axis=-1, keepdims=True)
    rounding = abs(lse) * (2 * float(dtypes.float_info(lse.dtype).eps))
    return weights / where(abs(elementwise.log(total)) < rounding, total, 1)


def _exp_below(scores: ROCArray, base: ROCArray) -> ROCArray:
    """exp(scores - base), and zeros in a row that sees no key."""
    return elementwise.exp(scores - where(base == -math.inf, 0, base))


def _grouped(given: Arguments, x: ROCArray) -> ROCArray:
    """The heads that share their keys, stacked as one tall matrix."""
    return reshape(widened(x), (*given.k.shape[:2], -1, x.shape[3]))


def _like(x: ROCArray, shape: tuple[int, ...], given: Arguments) -> ROCArray:
    return astype(reshape(x, shape), given.q.dtype, copy=False)
