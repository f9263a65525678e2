"""`linear`, `gelu` and `rope`."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Position, cast
from rocarray.functions import dispatch
from rocarray.functions.arguments import as_array, common_device
from rocarray.functions.joining import concat
from rocarray.functions.matmul import matmul
from rocarray.functions.trees import select, term
from rocarray.functions.views import expand_dims, flip, reshape
from rocarray.ir import dtypes
from rocarray.ir.layout import broadcasts_to
from rocarray.nn.floats import float_arrays, require_float, require_one_dtype
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.linear import quantized_linear
from rocarray.primitives.elementwise import OPS

_GELUS = {"none": dispatch.unary(OPS["gelu"]), "tanh": dispatch.unary(OPS["gelu_by_tanh"])}


def linear(
    x: ArrayLike, weight: ArrayLike | QuantizedArray, bias: ArrayLike | None = None
) -> ROCArray:
    """x @ weight.T + bias, for x (..., in), weight (out, in) and bias (out,), all of one dtype.

    A `QuantizedArray` goes with x of any floating dtype, which the result then has. It is decoded
    in registers, unless x has so many rows that dequantizing it first is faster. Then its values
    are rounded to x's dtype, or to float32 if they are too large for float16. A product with a
    dense or dequantized weight is rounded before the bias is added.
    """
    quantized = isinstance(weight, QuantizedArray)
    device = common_device(
        "linear", x, weight._parts["codes"] if isinstance(weight, QuantizedArray) else weight, bias
    )
    x = as_array("linear", x, device)
    matrix = weight if isinstance(weight, QuantizedArray) else as_array("linear", weight, device)
    bias = None if bias is None else as_array("linear", bias, device)
    require_float("linear", "x", dtype := x._layout.dtype)
    if (not quantized and matrix.dtype != dtype) or (bias is not None and bias.dtype != dtype):
        given = {"x": x, "weight": matrix, "bias": bias}
        arrays = {name: each for name, each in given.items() if isinstance(each, ROCArray)}
        float_arrays("linear", **arrays)
        require_one_dtype("linear", **arrays)
    if matrix.ndim != 2 or x.shape[-1:] != matrix.shape[1:]:
        advice = "transpose a weight that is stored as (in, out)"
        if matrix.ndim == 3:
            advice = "pass one expert, as weight[e], or use expert_linear"
        raise ValueError(
            f"linear: x has shape {x.shape} and weight {matrix.shape}; their axes must be "
            f"(..., in) and (out, in), so {advice}"
        )
    if bias is not None and bias.shape != matrix.shape[:1]:
        raise ValueError(
            f"linear: bias has shape {bias.shape}, and must be {matrix.shape[:1]} for a "
            f"weight of shape {matrix.shape}, whose axes are (out, in)"
        )
    if isinstance(matrix, QuantizedArray):
        return quantized_linear(x, matrix, bias)
    product = evaluation.contiguous("linear", matmul(x, matrix.T))
    return product if bias is None else product + bias


def gelu(x: ArrayLike, approximate: str = "none") -> ROCArray:
    """x times the normal distribution's function of x, or with "tanh" its usual approximation."""
    if not isinstance(approximate, str) or approximate not in _GELUS:
        raise ValueError(f'gelu: approximate is {approximate!r}, and must be "none" or "tanh"')
    return _GELUS[approximate](x)


def rope(x: ArrayLike, cos: ArrayLike, sin: ArrayLike, interleaved: bool = False) -> ROCArray:
    """Rotary position embedding: turn each pair (a, b) to (a cos - b sin, b cos + a sin).

    x is (..., length, dim). cos and sin are (length, dim / 2); all but their last axis broadcast to
    (..., length). They may be more precise than x. Element i pairs with i + dim / 2, as in Llama;
    if `interleaved`, 2i pairs with 2i + 1. It is one kernel, which rounds once.

    If cos and sin have n < dim / 2 columns, the first 2n elements turn as a head of that size
    would, and the others stay.
    """
    x, cos, sin = float_arrays("rope", x=x, cos=cos, sin=sin)
    require_one_dtype("rope", cos=cos, sin=sin)
    is_partial = bool(x.ndim and cos.ndim) and 0 < 2 * cos.shape[-1] < x.shape[-1]
    if not x.ndim or (x.shape[-1] % 2 and not is_partial):
        raise ValueError(f"rope: x has shape {x.shape}; its last axis must have an even size")
    outer, half = x.shape[:-1], cos.shape[-1] if is_partial else x.shape[-1] // 2
    fits = cos.shape[-1:] == (half,) and broadcasts_to(cos.shape, (*outer, half))
    if cos.shape != sin.shape or not fits:
        raise ValueError(
            f"rope: cos has shape {cos.shape} and sin {sin.shape}; for x of shape {x.shape}, whose "
            f"axes are (..., length, dim), both must be {(*outer[-1:], half)}"
        )
    if is_partial:
        return concat(
            [rope(x[..., : 2 * half], cos, sin, interleaved), x[..., 2 * half :]], axis=-1
        )
    axis, shape = (-1, (*outer, half, 2)) if interleaved else (-2, (*outer, 2, half))
    wide = dtypes.widened(dtypes.promote(x.dtype, cos.dtype))
    pairs = reshape(x, shape)
    straight = term("multiply", cast(pairs, wide), cast(expand_dims(cos, axis), wide))
    crossed = term(
        "multiply", cast(flip(pairs, axis=axis), wide), cast(expand_dims(sin, axis), wide)
    )
    is_second = Position((0,) * len(outer) + ((0, 1) if interleaved else (1, 0)), dtypes.int32)
    turned = term("add", straight, select(is_second, crossed, term("negative", crossed)))
    return reshape(evaluation.compute("rope", x.device, cast(turned, x.dtype), shape), x.shape)
