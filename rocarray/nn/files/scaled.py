"""Codes with a grid of scales: float8 checkpoints, and those of compressed-tensors."""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from rocarray.compiler.indexing import ceil_div
from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.creation import full
from rocarray.functions.data_types import astype
from rocarray.functions.sorting import argsort
from rocarray.functions.views import broadcast_to, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.nn.files.entries import FLOAT8, Entry, Stored, as_matrix, take
from rocarray.nn.files.gptq import kept_group_size, listed_groups
from rocarray.nn.files.schemes import METHODS, Scheme, schemes
from rocarray.nn.files.settings import Settings
from rocarray.nn.quantized.array import QuantizedArray, checked_stack_sizes
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.pack import pack
from rocarray.nn.quantized.unpack import from_words
from rocarray.runtime.device import Device

_PACKED = "_packed"
#: The formats whose codes may take an element each.
_UNPACKED: dict[DType, list[str]] = {FLOAT8: ["fp8"], dtypes.int8: ["int8", "int4"]}
#: Both multiply. The second is the inverse of what the weight was multiplied by.
_SCALES = ("_scale", "_scale_inv")
#: Second scales, which belong to other schemes.
_OTHER_SCALES = ("_global_scale", "_scale_2")
#: What a layer would round its activations by, which `linear` does not do.
_OF_ACTIVATIONS = (
    *(f"{side}_{part}" for side in ("input", "output") for part in ("scale", "zero_point")),
    "activation_scale",
)


class _Weight(NamedTuple):
    shape: Shape
    scheme: Scheme
    codes: Stored
    scales: Stored
    #: The shape of the scales, with as many axes as the weight.
    grid: Shape
    zeros: Stored | None
    #: Each column's group, if those are in the order of activations.
    shuffled: Stored | None
    group_size: int


def entries(tensors: dict[str, Stored], settings: Settings) -> dict[str, Entry]:
    """The weights among `tensors`, whose parts are removed. `x_packed` becomes `x`."""
    allowed, found = schemes(settings), {}
    stated = any(method in settings.methods for method in METHODS)
    for stored in list(tensors.values()):
        name = stored.name.removesuffix(_PACKED)
        # A float weight with scales may be codes too, so it goes on to be refused.
        coded = stored.dtype == FLOAT8 or (stated and name.rpartition(".")[2] == "weight")
        coded |= stated and stored.dtype.kind == "i"
        if coded and any(name + suffix in tensors for suffix in _SCALES):
            found[name] = _entry(_weight(tensors, tensors.pop(stored.name), name, allowed))
    for name in found:
        for part in _OF_ACTIVATIONS:
            tensors.pop(name[: name.rfind(".") + 1] + part, None)
    return found


def _weight(tensors: dict[str, Stored], codes: Stored, name: str, allowed: list[Scheme]) -> _Weight:
    owner, shape = codes.label, codes.shape
    if len(shape) not in (2, 3) or 0 in shape:
        codes.refuse(f"has shape {shape}, and only matrices and stacks of them can be read")
    suffix = next(suffix for suffix in _SCALES if name + suffix in tensors)
    for other in (name + each for each in (*_SCALES, *_OTHER_SCALES) if each != suffix):
        if other in tensors:
            codes.refuse(f"comes with {other[:200]!r}, in a scheme that cannot be read")
    if codes.name == name:
        formats = _UNPACKED.get(codes.dtype, [])
    else:
        stated = take(tensors, owner, f"{name}_shape", (len(shape),), "int32", "int64")
        shape = tuple(stated.read().tolist())
        words = {f"int{n}": (*shape[:-1], ceil_div(shape[-1] * n, 32)) for n in (4, 8)}
        formats = [x for x in words if (words[x], dtypes.int32) == (codes.shape, codes.dtype)]
    scales = take(tensors, owner, name + suffix, None, *FORMATS["fp8"].scale_dtypes)
    one = math.prod(scales.shape) == 1
    grid = (1,) * len(shape) if one else scales.shape + (1,) * (len(shape) - len(scales.shape))
    zeros = tensors.pop(f"{name}_zero_point", None)

    fitting = {
        # An int4 code that has a byte to itself is an int8.
        Scheme(formats[0] if codes.name == name else each.format, block)
        for each in allowed
        if each.format in formats and (each.symmetric or zeros)
        if (block := _fitted(each.block, shape, grid))
    }
    if len(fitting) != 1:
        codes.refuse(
            f"is {codes.dtype} of shape {codes.shape}, for a weight of {shape} with scales of "
            f"{scales.shape} and {'with' if zeros else 'no'} zero points, which "
            f"{'several schemes' if fitting else 'no scheme'} of its settings can give; keep the "
            "model's own config.json beside it"
        )
    scheme, shuffled = fitting.pop(), None
    checked_stack_sizes(owner, FORMATS[scheme.format], shape, shape[-1])
    if f"{name}_g_idx" in tensors:
        group_of = take(tensors, owner, f"{name}_g_idx", shape[-1:], "int32", "int64")
        if (group_of.read() != -1).any():  # which stands for none
            size, shuffled = listed_groups(group_of, grid[-1], {"group_size": scheme.block[1]})
            if size != scheme.block[1] or (shuffled and codes.name == name):
                group_of.refuse("gives an order of columns that does not suit its weight's scheme")
    group_size = kept_group_size(codes, scheme.block[1], grid[-1])
    zeros = zeros and _checked_zeros(zeros, scheme, scales, grid)
    return _Weight(shape, scheme, codes, scales, grid, zeros, shuffled, group_size)


def _fitted(block: tuple[int, int], shape: Shape, grid: Shape) -> tuple[int, int] | None:
    """The block, cut to the weight, if it gives this grid."""
    height, width = map(min, block, shape[-2:])
    across = (ceil_div(shape[-2], height), ceil_div(shape[-1], width))
    fits = grid == (*shape[:-2], *across) or math.prod(grid) == math.prod(across) == 1
    return (height, width) if fits else None


def _checked_zeros(zeros: Stored, scheme: Scheme, scales: Stored, grid: Shape) -> Stored | None:
    """They are bytes, or words that each hold those of adjacent rows."""
    words = (*grid[:-2], ceil_div(grid[-2] * FORMATS[scheme.format].bits, 32), grid[-1])
    if scheme.format == "fp8":
        if zeros.shape != scales.shape or zeros.read().any():
            zeros.refuse("gives zero points to float8 codes, in a scheme that cannot be read")
        return None
    if (zeros.dtype, zeros.shape) not in ((dtypes.int8, scales.shape), (dtypes.int32, words)):
        zeros.refuse(
            f"is {zeros.dtype} of shape {zeros.shape}, and the rest of its weight needs int8 of "
            f"shape {scales.shape} or int32 of shape {words}"
        )
    return zeros


def _entry(weight: _Weight) -> Entry:
    parts = filter(None, (weight.codes, weight.scales, weight.zeros))
    return Entry(sum(each.nbytes for each in parts), lambda device: _make(weight, device))


def _make(weight: _Weight, device: Device) -> QuantizedArray:
    shape, (format, (height, width), _), codes, scales, grid, zeros, shuffled, size = weight
    bits, columns = FORMATS[format].bits, shape[-1]
    # The file adds half the range to what it packs. Our int4 keeps that, and our int8 is signed.
    added, centre = (8, 0) if bits == 4 else (0, 128)

    def spread(part: ROCArray) -> ROCArray:
        """A value for each row and group."""
        part = broadcast_to(reshape(part, grid), (*shape[:-2], *grid[-2:]))
        if height > 1:
            part = part[..., np.arange(shape[-2]) // height, :]
        if width != size:
            part = part[..., np.arange(0, columns, size) // width]
        return reshape(part, as_matrix(part.shape))

    plain = {"scales": spread(scales.to(device))}
    if zeros and zeros.dtype == dtypes.int32:
        plain["zeros"] = spread(from_words(zeros.to(device), -2, grid[-2], bits, centre))
    elif zeros:
        plain["zeros"] = spread(zeros.to(device) + added)
    elif format == "int4":
        plain["zeros"] = full(plain["scales"].shape, added, dtype=dtypes.int8, device=device)

    if format == "fp8":
        as_bytes = dataclasses.replace(codes, read=lambda: codes.read().view(np.uint8))
        coded = as_bytes.to(device)
        if not reductions.all(coded & 0x7F != 0x7F):
            codes.refuse("holds NaN, so it is damaged; get the model again")
    elif codes.dtype == dtypes.int8:
        coded = codes.to(device)
    else:
        order = argsort(shuffled.to(device)) if shuffled else None
        coded = from_words(codes.to(device), -1, columns, bits, centre, order)
        if order is not None:
            plain["order"] = astype(order, dtypes.int32)
    return pack(format, shape, scales.dtype, size, codes=reshape(coded, as_matrix(shape)), **plain)
