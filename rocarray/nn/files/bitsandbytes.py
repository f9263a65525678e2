"""The weights that bitsandbytes keeps in safetensors files: NF4, FP4 and LLM.int8."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.compiler.indexing import ceil_div
from rocarray.core.transfer import upload
from rocarray.functions.arguments import as_shape
from rocarray.ir import dtypes
from rocarray.nn.files.entries import Entry, Stored, as_matrix, take
from rocarray.nn.quantized.array import QuantizedArray, checked_sizes
from rocarray.nn.quantized.formats import FORMATS, NESTED_GROUP
from rocarray.nn.quantized.pack import pack
from rocarray.nn.quantized.unpack import from_fields
from rocarray.nn.quantized.unpack_plan import Fields
from rocarray.runtime.device import Device

_STATE_NAME = re.compile(r"(.+)\.quant_state\.bitsandbytes__(\w+)")
_MAX_STATE_BYTES = 1 << 16
#: The name that bitsandbytes gives each part.
_PARTS = {
    "scales": "absmax",
    "table": "quant_map",
    "nested_scales": "nested_absmax",
    "nested_table": "nested_quant_map",
}


def entries(tensors: dict[str, Stored]) -> dict[str, Entry]:
    """The weights among `tensors`, whose parts are removed."""
    found = {}
    for name in list(tensors):
        if state := _STATE_NAME.fullmatch(name):
            found[state[1]] = _four_bits(tensors, tensors.pop(name), state[1], state[2])
        elif name.rpartition(".")[2] == "SCB":
            layer = name.removesuffix("SCB")
            found[f"{layer}weight"] = _eight_bits(tensors, layer)
    return found


def _four_bits(tensors: dict[str, Stored], described: Stored, name: str, format: str) -> Entry:
    if format not in ("nf4", "fp4"):
        described.refuse(f"is of the format {format!r}, and only nf4 and fp4 can be read")
    state = _state(described)
    codes = take(tensors, described.label, name, None)
    shape, group_size = checked_sizes(
        codes.label, FORMATS[format], as_matrix(state["shape"]), state["blocksize"]
    )
    if codes.nbytes != (needed := ceil_div(shape[0] * shape[1], 2)):
        codes.refuse(f"has {codes.nbytes:,} bytes, and its shape of {shape} needs {needed:,}")
    nested = ["nested_offset"] if "nested_offset" in state else []
    parts = {
        part: take(tensors, codes.label, f"{name}.{_PARTS[part]}", wanted.shape, *wanted.dtypes)
        for part, wanted in FORMATS[format].parts(shape, group_size, nested).items()
        if part in _PARTS
    }
    # Experts that share a scale cannot be parted.
    shared = group_size * (NESTED_GROUP if nested else 1)
    stacks = len(state["shape"]) == 3 and math.prod(state["shape"][1:]) % shared == 0

    def make(device: Device) -> QuantizedArray:
        plain = {part: stored.to(device) for part, stored in parts.items()}
        plain |= {part: upload("load", state[part], device) for part in nested}
        plain["codes"] = from_fields(codes.to(device), Fields("nibbles", 4), shape)
        return pack(
            format, state["shape"] if stacks else shape, state["dtype"], group_size, **plain
        )

    return Entry(sum(each.nbytes for each in (codes, *parts.values())), make)


def _state(described: Stored) -> dict[str, Any]:
    """The JSON that says how a weight was quantized."""
    if described.nbytes > _MAX_STATE_BYTES:
        described.refuse(f"has {described.nbytes:,} bytes, too many to describe a weight")
    try:
        given = json.loads(described.read().tobytes())
        state = {
            "shape": as_shape("its shape", given["shape"]),
            "blocksize": int(given["blocksize"]),
            "dtype": dtypes.as_dtype("its dtype", given["dtype"]),
        }
        if "nested_offset" in given:
            state["nested_offset"] = np.array([float(given["nested_offset"])], np.float32)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        interrupts.pass_on(error)
        described.refuse(f"is damaged ({error!r:.200}); download the model again")
    if given["dtype"] not in ("float16", "bfloat16", "float32"):
        described.refuse(f"gives the dtype {given['dtype']}, which bitsandbytes does not quantize")
    if (size := given.get("nested_blocksize", NESTED_GROUP)) != NESTED_GROUP:
        described.refuse(f"nests scales in blocks of {size!r:.20}, and only 256 can be read")
    return state


def _eight_bits(tensors: dict[str, Stored], layer: str) -> Entry:
    codes = take(tensors, tensors[f"{layer}SCB"].label, f"{layer}weight", None, "int8")
    shape, _ = checked_sizes(codes.label, FORMATS["llm_int8"], codes.shape, None)
    scales = take(tensors, codes.label, f"{layer}SCB", shape[:1], "float32")
    layout = tensors.pop(f"{layer}weight_format", None)
    if layout and (layout.nbytes > 8 or layout.read().any()):
        codes.refuse("is in one of NVIDIA's tiled orders; save it again with a newer bitsandbytes")

    def make(device: Device) -> QuantizedArray:
        plain = {"codes": codes.to(device), "scales": scales.to(device)[:, None]}
        return pack("llm_int8", shape, dtypes.float16, None, **plain)

    return Entry(codes.nbytes + scales.nbytes, make)
