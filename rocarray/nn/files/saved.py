"""How `nn.save` keeps quantized tensors in a safetensors file.

Each part of a tensor `w` is the plain tensor `w.part`. The file's metadata has the key `rocarray`,
with JSON that gives the `version` of this layout and describes each such tensor under `tensors`.
"""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.compiler.indexing import ceil_div
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_shape
from rocarray.ir import dtypes
from rocarray.nn.files.entries import Entry, Stored, Tensor, label, take
from rocarray.nn.quantized.array import QuantizedArray, checked_stack_sizes
from rocarray.nn.quantized.blockwise import BlockwiseArray, check_block_size
from rocarray.nn.quantized.formats import FORMATS, Part, format_named
from rocarray.runtime.device import Device

KEY = "rocarray"
#: Raise it with any change that an earlier release would misread, and keep reading the old ones.
#: Version 2 added stacks of experts, and version 3 the formats that say so.
VERSION = 3
_BLOCKWISE = "blockwise"


def described(
    tensor: QuantizedArray | BlockwiseArray,
) -> tuple[dict[str, Any], dict[str, ROCArray]]:
    """A tensor's description and its parts."""
    about: dict[str, Any] = {"shape": tensor.shape, "dtype": tensor.dtype.name}
    if isinstance(tensor, QuantizedArray):
        about |= {"format": tensor.format, "group_size": tensor.group_size}
        parts = dict(tensor.parts)
    else:
        about |= {"format": _BLOCKWISE, "group_size": tensor.block_size, "signed": tensor.signed}
        parts = {"codes": tensor.codes, "scales": tensor.scales}
    return {**about, "parts": list(parts)}, parts


def least_version(tensors: dict[str, Any]) -> int:
    """What a reader must know for these descriptions, so that older releases open what they can."""
    weights = [x for x in tensors.values() if x["format"] != _BLOCKWISE]
    needed = [FORMATS[x["format"]].version for x in weights]
    return max([1, *needed, *(2 for x in weights if len(x["shape"]) == 3)])


def descriptions(file: Path, metadata: dict[str, str]) -> dict[str, Any]:
    """The description of each quantized tensor. A file from another tool has none."""
    if KEY not in metadata:
        return {}
    try:
        given = json.loads(metadata[KEY])
        later = given["version"] > VERSION
        found = {**(given.get("tensors", {}) if later else given["tensors"])}
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        interrupts.pass_on(error)
        raise ValueError(f"load: the metadata of {file} is damaged ({error!r:.200})") from None
    if later:
        subject = label(file, str(next(iter(found)))) if found else f"load: {file}"
        raise ValueError(
            f"{subject} was saved in format version {given['version']}, and this release reads up "
            f"to {VERSION}; upgrade rocarray"
        )
    return found


def entry(tensors: dict[str, Stored], file: Path, name: str, about: Any) -> Entry:
    """One quantized tensor, whose parts are removed from `tensors`."""
    owner = label(file, name)
    try:
        format, size, listed = about["format"], about["group_size"], list(about["parts"])
        shape, dtype = as_shape(owner, about["shape"]), dtypes.as_dtype(owner, about["dtype"])
        if dtypes.kind(dtype) != "f":
            raise TypeError(f"its dtype is {dtype}")
        if format == _BLOCKWISE:
            check_block_size(owner, size)
            signed, blocks = bool(about["signed"]), ceil_div(math.prod(shape), size)
            wanted = {"codes": Part(shape, ("uint8",)), "scales": Part((blocks,), ("float32",))}
        else:
            form = format_named(owner, format)
            wanted = form.parts(*checked_stack_sizes(owner, form, shape, size), listed)
    except (TypeError, KeyError) as error:
        interrupts.pass_on(error)
        raise ValueError(f"{owner} has a damaged description ({error!r:.300})") from None
    stored = {
        part: take(tensors, owner, f"{name}.{part}", each.shape, *each.dtypes)
        for part, each in wanted.items()
    }
    if "order" in stored and (np.sort(stored["order"].read()) != np.arange(shape[-1])).any():
        stored["order"].refuse("does not name each column once, so it is damaged")

    def make(device: Device) -> Tensor:
        parts = {part: each.to(device) for part, each in stored.items()}
        if format == _BLOCKWISE:
            return BlockwiseArray(parts["codes"], parts["scales"], dtype, size, signed)
        return QuantizedArray(format, shape, dtype, size, parts)

    return Entry(sum(each.nbytes for each in stored.values()), make)
