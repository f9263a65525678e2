"""The weights of GPTQ and AWQ checkpoints: `qweight`, `qzeros`, `scales` and perhaps `g_idx`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rocarray.codegen.indexing import ceil_div
from rocarray.codegen.unpacking import Fields
from rocarray.ir import dtypes
from rocarray.nn.quantized.array import QuantizedArray, checked_sizes
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.packing import pack
from rocarray.nn.quantized.unpacking import from_fields
from rocarray.nn.readers.entries import Entry, Stored, take
from rocarray.ops.data_types import astype
from rocarray.ops.sorting import argsort
from rocarray.runtime.device import Device

#: The files that may say how a model was quantized, and the method that each implies.
_SETTINGS_FILES = {"config.json": None, "quantize_config.json": "gptq", "quant_config.json": "awq"}
_LAYOUTS = {"gptq": ("gptq", "gptq_v2"), "awq": ("gemm",)}
#: A word with 1 in each field. GPTQ's first layout stores its words of zero points less this.
_ONES = {4: 0x11111111, 8: 0x01010101}


class _Settings(NamedTuple):
    #: One of `_LAYOUTS`.
    layout: str
    group_size: object


def entries(tensors: dict[str, Stored]) -> dict[str, Entry]:
    """The weights among `tensors`, whose parts are removed. `x.qweight` becomes `x.weight`."""
    names = [name for name in tensors if name.rpartition(".")[2] == "qweight"]
    if not names:
        return {}
    settings = _settings(tensors[names[0]])
    layers = (name.removesuffix("qweight") for name in names)
    return {f"{layer}weight": _entry(tensors, layer, settings) for layer in layers}


def _settings(first: Stored) -> _Settings:
    given: dict[str, Any] = {}
    for name, implied in _SETTINGS_FILES.items():
        if own := _read_settings(first.file.with_name(name)):
            given = {"quant_method": own.get("method", implied), **own, **given}
    if not given:
        first.refuse(
            "is quantized, and only the model's config.json or quantize_config.json says how; "
            "keep that beside it"
        )
    method = str(given["quant_method"]).lower()
    if method not in _LAYOUTS:
        first.refuse(f"was quantized by {method!r:.40}; only GPTQ and AWQ can be read")
    keys = ("checkpoint_format", "format") if method == "gptq" else ("version", "format")
    layout = str(next(filter(None, map(given.get, keys)), _LAYOUTS[method][0])).lower()
    if layout not in _LAYOUTS[method]:
        first.refuse(
            f"is in {method.upper()}'s layout {layout!r:.40}; "
            f"only {' and '.join(map(repr, _LAYOUTS[method]))} can be read"
        )
    return _Settings(layout, given.get("group_size", given.get("q_group_size")))


def _read_settings(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    try:
        given = dict(json.loads(file.read_bytes()))
        return dict(given.get("quantization_config") or {}) if file.stem == "config" else given
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"load: {file} is damaged: it is not a JSON object ({error})") from None


def _entry(tensors: dict[str, Stored], layer: str, settings: _Settings) -> Entry:
    owner, awq = tensors[f"{layer}qweight"].label, settings.layout == "gemm"
    codes, zeros = (take(tensors, owner, layer + x, None, "int32") for x in ("qweight", "qzeros"))
    scales = take(tensors, owner, f"{layer}scales", None, *FORMATS["int4"].scale_dtypes)
    rows, columns, bits = _sizes(codes, zeros, scales, awq)
    groups, format = scales.shape[0], f"int{bits}"
    # Single layers may have a group size of their own, which the settings' does not then fit.
    size = settings.group_size
    if not (isinstance(size, int) and size > 0 and ceil_div(columns, size) == groups):
        size = ceil_div(columns, groups)
    shape, group_size = checked_sizes(owner, FORMATS[format], (rows, columns), size)
    shuffled = None
    if f"{layer}g_idx" in tensors:
        group_of = take(tensors, owner, f"{layer}g_idx", (columns,), "int32", "int64")
        shuffled = group_of if _is_shuffled(group_of, group_size) else None

    centre = 128 if bits == 8 else 0  # int8's codes are signed
    code_fields = Fields("woven row words" if awq else "column words", bits, 0, centre)
    addend = _ONES[bits] if settings.layout == "gptq" else 0
    zero_fields = Fields("woven row words" if awq else "row words", bits, addend, centre)

    def make(device: Device) -> QuantizedArray:
        order = argsort(shuffled.to(device)) if shuffled else None
        plain = {
            "codes": from_fields(codes.to(device), code_fields, shape, order=order),
            "zeros": from_fields(zeros.to(device), zero_fields, (rows, groups), dtypes.int8),
            "scales": scales.to(device).T,
        }
        if order is not None:
            plain["order"] = astype(order, dtypes.int32)
        return pack(format, shape, scales.dtype, group_size, **plain)

    return Entry(codes.nbytes + zeros.nbytes + scales.nbytes, make)


def _sizes(codes: Stored, zeros: Stored, scales: Stored, awq: bool) -> tuple[int, int, int]:
    """The weight's rows and columns, and the bits of a code."""
    found = f"has shape {codes.shape}, qzeros {zeros.shape} and scales {scales.shape}"
    misfit = f"{found}, which do not fit together in {'AWQ' if awq else 'GPTQ'}'s layout"
    if any(len(each.shape) != 2 or 0 in each.shape for each in (codes, zeros, scales)):
        codes.refuse(misfit)
    groups, rows = scales.shape
    bits, rest = divmod(32 * zeros.shape[1], rows)
    if rest or zeros.shape[0] != groups or codes.shape[1] != (zeros.shape[1] if awq else rows):
        codes.refuse(misfit)
    if bits != 4 and (awq or bits != 8):
        readable = "AWQ can be read in 4" if awq else "GPTQ can be read in 4 and 8"
        codes.refuse(f"has {bits} bits a weight, and {readable}; use such a version of the model")
    columns = codes.shape[0] * (1 if awq else 32 // bits)
    if ceil_div(columns, ceil_div(columns, groups)) != groups:
        codes.refuse(misfit)
    return rows, columns, bits


def _is_shuffled(group_of: Stored, group_size: int) -> bool:
    """Whether the columns were quantized in the order of their activations."""
    found = group_of.read()
    in_order = np.arange(found.size) // group_size
    if not np.array_equal(np.sort(found), in_order):
        group_of.refuse(f"does not give {group_size} columns to each group, so it is damaged")
    return not np.array_equal(found, in_order)
