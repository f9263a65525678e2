"""Rounding a dense weight to one of the quantized formats."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.transfer import upload
from rocarray.functions import reductions
from rocarray.functions.creation import arange, ones, zeros
from rocarray.functions.joining import concat
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn.floats import float_arrays
from rocarray.nn.quantized import blockwise
from rocarray.nn.quantized.array import QuantizedArray, checked_stack_sizes
from rocarray.nn.quantized.checks import FROZEN, refuse_values
from rocarray.nn.quantized.formats import FORMATS, NESTED_GROUP, Format
from rocarray.nn.quantized.pack import pack
from rocarray.nn.quantized.quantize_plan import SCHEMES, plan_quantize
from rocarray.transforms.autodiff.rules import no_derivative

_OPERATION = "quantize"
_FP4_SIZES = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3], np.float32) / 12
#: What each code stands for. NF4's are quantiles of the normal distribution (arXiv:2305.14314).
TABLES = {
    "fp4": np.concatenate([_FP4_SIZES, 0 - _FP4_SIZES]),
    "nf4": np.array(
        [
            *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
            *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
            *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
            *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
        ],
        np.float32,
    ),
}
#: The formats that are GGUF's, with the largest magnitude that their float16 scales reach.
_GGUF_LIMITS = {"q4_0": 8 * 65504.0, "q8_0": 127 * 65504.0}


def quantize(
    weight: ArrayLike, format: str, group_size: int | None = None, *, nested: bool = False
) -> QuantizedArray:
    """`weight`, of shape (out, in), rounded to `format` on its device, for use in `linear`.

    One of shape (experts, out, in) becomes a stack for `expert_linear`, each expert as if alone.

    | `format` | Each group has | Default `group_size` |
    |---|---|---|
    | `int8`, `fp8` (e4m3) | a scale | a row |
    | `llm_int8` | a scale; `linear` also rounds its input to int8 | always a row |
    | `int4` | a scale and a zero point | 128 |
    | `int4_sparse` | a scale, and only the two largest of every four elements | 128 |
    | `nf4`, `fp4` | a scale, which takes 8 bits instead of 32 if `nested` | 64 |
    | `q4_0`, `q8_0` | a scale, as in GGUF | always 32 |

    It waits for the device, to refuse values that are not finite.

    >>> import rocarray as xp
    >>> packed = xp.nn.quantize(xp.asarray([[-5.0, 0.0, 2.2, 10.0]], dtype=xp.float32), "int4")
    >>> packed.dequantize().tolist()
    [[-5.0, 0.0, 2.0, 10.0]]
    """
    form = _format(format, nested)
    if isinstance(weight, QuantizedArray):
        raise TypeError(f"{_OPERATION}: weight is already {weight.format}; dequantize() it first")
    (weight,) = float_arrays(_OPERATION, weight=weight)
    shape, group_size = checked_stack_sizes(_OPERATION, form, weight.shape, group_size)
    dtype = dtypes.float32 if format in _GGUF_LIMITS else weight.dtype
    # A value may grow by half a step, and must still be finite in `dtype` and in float32.
    largest = min(float(dtypes.float_info(each).max) for each in (dtype, dtypes.float32))
    _check_values(weight, format, _GGUF_LIMITS.get(format, largest * 0.875))

    plain = _encode(evaluation.contiguous(_OPERATION, weight), form, group_size)
    if format in TABLES:
        plain["table"] = upload(_OPERATION, TABLES[format], weight.device)
        nests = [_nest(scales) for scales in plain["scales"]] if nested else []
        if nests:
            plain |= {name: concat([each[name] for each in nests]) for name in nests[0]}
        plain["scales"] = reshape(plain["scales"], (-1,))
    return pack(format, shape, dtype, group_size, **plain)


def _format(name: object, nested: bool) -> Format:
    if not isinstance(name, str) or name not in SCHEMES:
        loads = isinstance(name, str) and name in FORMATS
        cause = "can be loaded from GGUF, but not made" if loads else "is not a format"
        raise ValueError(f"{_OPERATION}: {name!r} {cause}; use one of {', '.join(SCHEMES)}")
    if nested and name not in TABLES:
        raise ValueError(f"{_OPERATION}: only nf4 and fp4 have nested scales, and {name} does not")
    return FORMATS[name]


def _check_values(weight: ROCArray, format: str, limit: float) -> None:
    if weight.size and not (
        float(reductions.max(weight)) <= limit and float(reductions.min(weight)) >= -limit
    ):
        cause = f"has values beyond {limit:.4g}, which {format} cannot hold; scale it down"
        refuse_values(_OPERATION, "weight", weight, cause)


def _encode(weight: ROCArray, form: Format, group_size: int) -> dict[str, ROCArray]:
    """The plain parts that the kernel makes."""
    made = bind(QUANTIZE, (weight,), form, group_size)
    return dict(zip(_parts(weight._layout, form, group_size), made, strict=True))


def _walked(weight: Layout, form: Format) -> Shape:
    """A table's groups run through the whole of a weight or an expert, as if it were one row."""
    first = -2 if form.name in TABLES else -1
    return math.prod(weight.shape[:first]), math.prod(weight.shape[first:])


def _parts(weight: Layout, form: Format, group_size: int) -> dict[str, Layout]:
    rows, columns, walked = math.prod(weight.shape[:-1]), weight.shape[-1], _walked(weight, form)
    grouped = (walked[0], ceil_div(walked[1], group_size))
    own_scales = weight.dtype.name in form.scale_dtypes
    scale_dtype = weight.dtype if own_scales else np.dtype(form.scale_dtypes[-1])
    codes = layout_of(dtypes.uint8, (rows, 2 * ceil_div(columns, 4) if form.sparse else columns))
    parts = {"codes": codes, "scales": layout_of(scale_dtype, grouped)}
    if "zeros" in form.required:
        parts["zeros"] = layout_of(dtypes.int8, grouped)
    if form.sparse:
        parts["positions"] = codes
    return parts


def _lower(*given: Any) -> None:
    *results, weight, form, group_size = given
    if not weight.size:
        return
    plain = dict(zip(_parts(weight._layout, form, group_size), results, strict=True))
    facts = (form.name, weight.dtype, plain["scales"].dtype, _walked(weight._layout, form))
    launch(
        planned(weight._device, plan_quantize, *facts, group_size),
        (weight, _ladder(form.name, weight)),
        [*map(plain.get, ("codes", "scales", "zeros", "positions"))],
    )


#: Of a dense weight; then the `Format` and the group size. It gives the plain parts.
QUANTIZE = Primitive(_OPERATION, lambda *given: (*_parts(*given).values(),), _lower)
no_derivative(FROZEN, QUANTIZE)


def _ladder(format: str, weight: ROCArray) -> ROCArray | None:
    """What the kernel's `Table` searches."""
    if format not in TABLES:
        return None
    codes = np.argsort(TABLES[format], kind="stable")
    values = TABLES[format][codes]
    ladder = np.concatenate([(values[:-1] + values[1:]) / 2, codes], dtype=np.float32)
    return upload(_OPERATION, ladder, weight.device)


def _nest(scales: ROCArray) -> dict[str, ROCArray]:
    """Scales as block-wise 8-bit distances from their mean."""
    device, wide = scales.device, dtypes.float32
    if scales.size:
        mean = reductions.sum(scales / scales.size, keepdims=True)
    else:
        mean = zeros(1, dtype=wide, device=device)
    distances = blockwise.encode(_OPERATION, scales - mean, NESTED_GROUP, signed=True)
    every_code = arange(256, dtype=dtypes.uint8, device=device)
    table = blockwise.BlockwiseArray(
        every_code, ones(1, dtype=wide, device=device), wide, 256, True
    )
    return {
        "scales": distances.codes,
        "nested_table": table.dequantize(),
        "nested_scales": distances.scales,
        "nested_offset": mean,
    }
