"""The weights of GPTQ and AWQ checkpoints: `qweight`, `qzeros`, `scales` and perhaps `g_idx`."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.compiler.indexing import ceil_div
from rocarray.core.array import ROCArray
from rocarray.functions.data_types import astype
from rocarray.functions.sorting import argsort
from rocarray.ir import dtypes
from rocarray.nn.files.entries import Entry, Stored, take
from rocarray.nn.files.settings import Settings
from rocarray.nn.quantized.array import QuantizedArray, checked_sizes
from rocarray.nn.quantized.coding import CHUNK
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.pack import pack
from rocarray.nn.quantized.unpack import from_fields
from rocarray.nn.quantized.unpack_plan import Fields
from rocarray.runtime.device import Device

_LAYOUTS = {"gptq": ("gptq", "gptq_v2"), "awq": ("gemm",)}
#: A word with 1 in each field. GPTQ's first layout stores its words of zero points less this.
_ONES = {4: 0x11111111, 8: 0x01010101}
#: The group sizes below a chunk that a `QuantizedArray` can have, largest first.
_SHORT_GROUPS = (64, 32, 16)


def entries(tensors: dict[str, Stored], settings: Settings) -> dict[str, Entry]:
    """The weights among `tensors`, whose parts are removed. `x.qweight` becomes `x.weight`."""
    names = [name for name in tensors if name.rpartition(".")[2] == "qweight"]
    if not names:
        return {}
    layout = _layout(tensors[names[0]], settings)
    layers = (name.removesuffix("qweight") for name in names)
    return {f"{layer}weight": _entry(tensors, layer, layout, settings.values) for layer in layers}


def _layout(first: Stored, settings: Settings) -> str:
    """One of `_LAYOUTS`."""
    if settings.damaged:
        raise ValueError(
            f"load: {settings.damaged[0]} is damaged or unreadable: it gives no JSON object; "
            "download it again"
        )
    if not settings.methods:
        first.refuse(
            "is quantized, and only the model's config.json or quantize_config.json says how; "
            "keep that beside it"
        )
    method, given = next(iter(settings.methods)), settings.values
    if method not in _LAYOUTS:
        first.refuse(f"is named as GPTQ's and AWQ's weights are, but {method!r:.40} quantized it")
    keys = ("checkpoint_format", "format") if method == "gptq" else ("version", "format")
    layout = str(next(filter(None, map(given.get, keys)), _LAYOUTS[method][0])).lower()
    if layout not in _LAYOUTS[method]:
        first.refuse(
            f"is in {method.upper()}'s layout {layout!r:.40}; "
            f"only {' and '.join(map(repr, _LAYOUTS[method]))} can be read"
        )
    if rotation := given.get("rotation"):
        first.refuse(
            f"was quantized with the rotation {rotation!r:.40}, so its inputs must be rotated too; "
            "use a version of the model without one"
        )
    return layout


def _entry(tensors: dict[str, Stored], layer: str, layout: str, given: dict[str, Any]) -> Entry:
    owner, awq = tensors[f"{layer}qweight"].label, layout == "gemm"
    codes, zeros = (take(tensors, owner, layer + x, None, "int32") for x in ("qweight", "qzeros"))
    scales = take(tensors, owner, f"{layer}scales", None, *FORMATS["int4"].scale_dtypes)
    rows, columns, bits = _sizes(codes, zeros, scales, awq)
    groups, format = scales.shape[0], f"int{bits}"
    shape, _ = checked_sizes(owner, FORMATS[format], (rows, columns), columns)
    shuffled = None
    if f"{layer}g_idx" in tensors:
        group_of = take(tensors, owner, f"{layer}g_idx", (columns,), "int32", "int64")
        size, shuffled = listed_groups(group_of, groups, given)
    else:
        size = _stated_group_size(codes, columns, groups, given)
    group_size = kept_group_size(codes, size, groups)

    def regrouped(part: ROCArray) -> ROCArray:
        return part if group_size == size else part[:, np.arange(0, columns, group_size) // size]

    centre = 128 if bits == 8 else 0  # int8's codes are signed
    code_fields = Fields("woven row words" if awq else "column words", bits, 0, centre)
    addend = _ONES[bits] if layout == "gptq" else 0
    zero_fields = Fields("woven row words" if awq else "row words", bits, addend, centre)

    def make(device: Device) -> QuantizedArray:
        order = argsort(shuffled.to(device)) if shuffled else None
        zero_points = from_fields(zeros.to(device), zero_fields, (rows, groups), dtypes.int8)
        plain = {
            "codes": from_fields(codes.to(device), code_fields, shape, order=order),
            "zeros": regrouped(zero_points),
            "scales": regrouped(scales.to(device).T),
        }
        if order is not None:
            plain["order"] = astype(order, dtypes.int32)
        return pack(format, shape, scales.dtype, group_size, **plain)

    return Entry(codes.nbytes + zeros.nbytes + scales.nbytes, make)


def kept_group_size(codes: Stored, size: int, groups: int) -> int:
    """A group of a length that we lack, such as 96, is kept as several that share its scale."""
    whole = groups == 1 or size % CHUNK == 0
    kept = size if whole else next((x for x in _SHORT_GROUPS if size % x == 0), 0)
    if not kept:
        codes.refuse(
            f"has groups of {size}, and only multiples of {_SHORT_GROUPS[-1]} can be read; "
            "use a version of the model with such groups"
        )
    return kept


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


def listed_groups(
    group_of: Stored, groups: int, given: dict[str, Any]
) -> tuple[int, Stored | None]:
    """The group size that `g_idx` shows, and `g_idx` if it is in the order of activations."""
    found = group_of.read()
    columns, first = found.size, int(np.count_nonzero(found == 0))
    # One group may be longer than the row, which only the settings can say.
    sizes = (first if groups > 1 else 0, _group_size(given, columns), ceil_div(columns, groups))
    size = next(each for each in sizes if _fits(each, columns, groups))
    in_order = np.arange(columns) // size
    if not np.array_equal(np.sort(found), in_order):
        group_of.refuse(f"does not give {size} columns to each group, so it is damaged")
    return size, None if np.array_equal(found, in_order) else group_of


def _stated_group_size(codes: Stored, columns: int, groups: int, given: dict[str, Any]) -> int:
    """The group size of a layer without `g_idx`. Shapes leave it open: 768 is 512 + 256 too."""
    own = given | _overrides(codes, given)
    if groups > 1 and own.get("desc_act") and not own.get("static_groups"):
        codes.refuse("is in activation order and has no g_idx to give it; download the model again")
    # If the layer's own does not fit, it had another name when it was quantized.
    stated = [_group_size(each, columns) for each in (own, *_dynamic(given).values())]
    usual = [1 << power for power in range(4, 29)] + [columns // groups] * (columns % groups == 0)
    for sizes in (stated[:1], [columns], stated, usual):
        if fitting := {size for size in sizes if _fits(size, columns, groups)}:
            break
    if len(fitting) != 1:
        codes.refuse(
            f"has {columns} columns in {groups} groups, which the group size in its settings does "
            "not give; keep the model's own config.json or quantize_config.json beside it"
        )
    return fitting.pop()


def _overrides(codes: Stored, given: dict[str, Any]) -> dict[str, Any]:
    """GPTQModel's `dynamic` maps patterns to settings. The first that starts the name counts."""
    for key, overrides in _dynamic(given).items():
        try:
            if re.match(key.removeprefix("+:"), codes.name.removesuffix(".qweight")):
                return overrides
        except (re.error, OverflowError, RecursionError) as error:
            interrupts.pass_on(error)
            codes.refuse(
                f"has no g_idx, and the pattern {key!r:.200} in its dynamic settings cannot be "
                f"read ({error!s:.100}); rewrite it for Python's re"
            )
    return {}


def _dynamic(given: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Without the patterns that begin with "-:", whose layers are not quantized."""
    dynamic = given.get("dynamic")
    pairs = dynamic.items() if isinstance(dynamic, dict) else ()
    return {key: each for key, each in pairs if isinstance(each, dict) and not key.startswith("-:")}


def _group_size(given: dict[str, Any], columns: int) -> int:
    """0 if it is not given."""
    size = given.get("group_size", given.get("q_group_size"))
    return columns if size == -1 else size if type(size) is int and size < 1 << 31 else 0


def _fits(size: int, columns: int, groups: int) -> bool:
    return size > 0 and ceil_div(columns, size) == groups
