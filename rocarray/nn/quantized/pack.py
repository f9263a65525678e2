"""Making a `QuantizedArray` of plain, row-major codes and scales."""

from __future__ import annotations

import math

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.creation import zeros
from rocarray.functions.views import broadcast_to, permute_dims, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import Shape, layout_of
from rocarray.nn.quantized.array import QuantizedArray, checked_stack_sizes
from rocarray.nn.quantized.checks import FROZEN
from rocarray.nn.quantized.coding import BAND, SUPERGROUP, plan_plane
from rocarray.nn.quantized.formats import format_named
from rocarray.transforms.autodiff.rules import no_derivative

_OPERATION = "pack"


def pack(
    format: str, shape: Shape, dtype: DTypeLike, group_size: int | None, **plain: ROCArray
) -> QuantizedArray:
    """The weight whose parts, before padding and packing, are `plain`.

    `codes` is (rows, columns) of uint8 or int8, and holds the high bits too. For 2:4, it and
    `positions` have two columns for every four. Parts of a group are (rows, groups), and the
    others are as `Format.parts` says. For a stack, the rows are those of all experts in turn, and
    each of the other parts is given for all experts in turn, or once.
    """
    form = format_named(_OPERATION, format)
    shape, group_size = checked_stack_sizes(_OPERATION, form, shape, group_size)
    stack, rows, columns = shape[:-2], math.prod(shape[:-1]), shape[-1]
    coded = (rows, 2 * ceil_div(columns, 4) if form.sparse else columns)
    planes = {
        "codes": (form.low_bits, 0, "KEPT" if form.sparse else "ALL"),
        "high_codes": (form.bits - form.low_bits, form.low_bits, "ALL"),
        "positions": (2, 0, "POSITIONS"),
    }
    parts = dict(plain)
    for name, (extents, _) in form.parts(shape, group_size, plain).items():
        if name in planes:
            source = _of_shape(plain, name.removeprefix("high_"), coded)
            parts[name] = _plane(_in_whole_bands(source, shape, name), extents, planes[name])
        elif len(extents) > 1 + len(stack):
            wide = "subscales" in form.required and name in ("scales", "offsets")
            groups = ceil_div(columns, SUPERGROUP if wide else group_size)
            source = _of_shape(plain, name, (rows, groups))
            parts[name] = _banded(_in_whole_bands(source, shape, name), extents)
        elif stack and name in plain:
            spread = reshape if plain[name].size == math.prod(extents) else broadcast_to
            parts[name] = spread(plain[name], extents)
    return QuantizedArray(format, shape, dtype, group_size, parts)


def _in_whole_bands(values: ROCArray, shape: Shape, part: str) -> ROCArray:
    """The rows of a stack, padded so that each expert begins a band."""
    if len(shape) == 2 or shape[1] % BAND == 0:
        return values
    (experts, rows, _), width = shape, values.shape[1]
    height = ceil_div(rows, BAND) * BAND
    padded = zeros((experts, height, width), dtype=values.dtype, device=values.device)
    padded[:, :rows] = reshape(values, (experts, rows, width))
    if part == "positions":  # the sparse instructions need each pair to ascend
        padded[:, rows:, 1::2] = 1
    return reshape(padded, (experts * height, width))


def _of_shape(plain: dict[str, ROCArray], name: str, shape: Shape) -> ROCArray:
    if name not in plain or plain[name].shape != shape:
        found = f"has shape {plain[name].shape}" if name in plain else "is missing"
        raise ValueError(f"{_OPERATION}: {name} {found}, and must have shape {shape}")
    return plain[name]


def _plane(codes: ROCArray, extents: Shape, how: tuple[int, int, str]) -> ROCArray:
    if codes.dtype not in (dtypes.uint8, dtypes.int8):
        raise TypeError(f"{_OPERATION}: codes and positions must be bytes, not {codes.dtype}")
    plane: ROCArray = bind(PACK, (evaluation.contiguous(_OPERATION, codes),), extents, how)
    return plane


def _lower(plane: ROCArray, codes: ROCArray, extents: Shape, how: tuple[int, int, str]) -> None:
    if plane.size:
        launch(
            planned(codes._device, plan_plane, codes.shape, plane.size, *how), (codes,), (plane,)
        )


PACK = Primitive(_OPERATION, lambda codes, extents, how: layout_of(dtypes.uint32, extents), _lower)
no_derivative(FROZEN, PACK)


def _banded(values: ROCArray, extents: Shape) -> ROCArray:
    bands, (steps, _, across) = math.prod(extents[:-3]), extents[-3:]
    if values.size != math.prod(extents):
        padded = zeros((bands * BAND, steps * across), dtype=values.dtype, device=values.device)
        padded[: values.shape[0], : values.shape[1]] = values
        values = padded
    turned = permute_dims(reshape(values, (bands, BAND, steps, across)), (0, 2, 1, 3))
    return reshape(turned, extents)
