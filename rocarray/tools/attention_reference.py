"""Attention in NumPy, one head at a time: what the catalogue and the benchmark compare with."""

from __future__ import annotations

from typing import Any

import numpy as np

from rocarray.tools.case import Host


def results(
    q: Host,
    k: Host,
    v: Host,
    grad_out: Host | None,
    mask: Host | None,
    *,
    causal: bool,
    softcap: float | None = None,
    sinks: Host | None = None,
) -> tuple[Host, ...]:
    """out, and with a `grad_out` the gradients of q, k and v. `mask` is (queries, keys)."""
    (queries, size), keys, group = q.shape[2:], k.shape[2], q.shape[1] // k.shape[1]
    bias: Any = 0 if mask is None else np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    if causal:
        bias = np.where(np.tri(queries, keys, keys - queries, bool), bias, -np.inf)
    out = np.empty((*q.shape[:3], v.shape[3]))
    grad_q, grad_k, grad_v = (np.zeros(x.shape) for x in (q, k, v))
    for own in np.ndindex(q.shape[:2]):
        shared = own[0], own[1] // group
        scores, steepness = q[own] @ k[shared].T * size**-0.5, 1.0
        if softcap:
            scores, steepness = softcap * np.tanh(scores / softcap), np.cosh(scores / softcap) ** -2
        most = (scores := scores + bias).max(axis=1, keepdims=True)
        weights, sunk = np.exp(scores - most), 0 if sinks is None else np.exp(sinks[own[1]] - most)
        weights /= weights.sum(axis=1, keepdims=True) + sunk
        out[own] = weights @ v[shared]
        if grad_out is not None:
            slopes = grad_out[own] @ v[shared].T
            slopes = weights * (slopes - (weights * slopes).sum(axis=1, keepdims=True)) * size**-0.5
            slopes *= steepness
            grad_q[own] = slopes @ k[shared]
            grad_k[shared] += slopes.T @ q[own]
            grad_v[shared] += weights.T @ grad_out[own]
    return (out,) if grad_out is None else (out, grad_q, grad_k, grad_v)
