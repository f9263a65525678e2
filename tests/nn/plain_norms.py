"""What the kernels of norms.py compute, in array operations. These check no arguments."""

from __future__ import annotations

import math

from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.data_types import astype
from rocarray.functions.elementwise import exp, log, sqrt
from rocarray.functions.views import reshape
from rocarray.ir import dtypes


def softmax(x: ROCArray, axis: int = -1) -> ROCArray:
    powers = exp(_below_max(x, axis))
    return astype(powers / reductions.sum(powers, axis=axis, keepdims=True), x.dtype)


def log_softmax(x: ROCArray, axis: int = -1) -> ROCArray:
    shifted = _below_max(x, axis)
    return astype(shifted - log(reductions.sum(exp(shifted), axis=axis, keepdims=True)), x.dtype)


def layer_norm(
    x: ROCArray, weight: ROCArray | None = None, bias: ROCArray | None = None, eps: float = 1e-5
) -> ROCArray:
    centred = _centred(_wide(x))
    return astype(_affine(centred * _scale(centred, eps), weight, bias), x.dtype)


def rms_norm(x: ROCArray, weight: ROCArray | None = None, eps: float = 1e-6) -> ROCArray:
    wide = _wide(x)
    return astype(_affine(wide * _scale(wide, eps), weight, None), x.dtype)


def add_rms_norm(
    x: ROCArray, residual: ROCArray, weight: ROCArray | None = None, eps: float = 1e-6
) -> tuple[ROCArray, ROCArray]:
    total = x + residual
    return rms_norm(total, weight, eps), total


def group_norm(
    x: ROCArray,
    groups: int,
    weight: ROCArray | None = None,
    bias: ROCArray | None = None,
    eps: float = 1e-5,
) -> ROCArray:
    rows = reshape(_wide(x), (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    normalized = reshape(layer_norm(rows, eps=eps), x.shape)
    by_channel = (x.shape[1],) + (1,) * (x.ndim - 2)
    weight, bias = (None if each is None else reshape(each, by_channel) for each in (weight, bias))
    return astype(_affine(normalized, weight, bias), x.dtype)


def layer_norm_backward(
    grad_out: ROCArray, x: ROCArray, weight: ROCArray | None = None, eps: float = 1e-5
) -> tuple[ROCArray, ROCArray, ROCArray]:
    grad, dtype = _wide(grad_out), (x if weight is None else weight).dtype
    grad_centred, grad_weight = rms_norm_backward(grad, _centred(_wide(x)), weight, eps)
    grad_x = astype(_centred(grad_centred), x.dtype)
    return grad_x, astype(grad_weight, dtype), astype(_sum_of_rows(grad), dtype)


def rms_norm_backward(
    grad_out: ROCArray, x: ROCArray, weight: ROCArray | None = None, eps: float = 1e-6
) -> tuple[ROCArray, ROCArray]:
    grad, scale = _wide(grad_out), _scale(_wide(x), eps)
    normalized, weighted = x * scale, _affine(grad, weight, None)
    grad_x = scale * (weighted - normalized * _mean(weighted * normalized))
    grad_weight = _sum_of_rows(grad * normalized)
    return astype(grad_x, x.dtype), astype(grad_weight, (x if weight is None else weight).dtype)


def _wide(x: ROCArray) -> ROCArray:
    return astype(x, dtypes.widened(x.dtype), copy=False)


def _below_max(x: ROCArray, axis: int) -> ROCArray:
    return _wide(x) - reductions.max(x, axis=axis, keepdims=True)


def _mean(x: ROCArray) -> ROCArray:
    return reductions.mean(x, axis=-1, keepdims=True)


def _centred(x: ROCArray) -> ROCArray:
    return x - _mean(x)


def _scale(x: ROCArray, eps: float) -> ROCArray:
    return 1 / sqrt(_mean(x * x) + eps)


def _affine(x: ROCArray, weight: ROCArray | None, bias: ROCArray | None) -> ROCArray:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def _sum_of_rows(x: ROCArray) -> ROCArray:
    return reductions.sum(x, axis=tuple(range(x.ndim - 1)))
