"""The MXFP4 weights of gpt-oss: `x_blocks` and `x_scales`, or `x.blocks` and `x.scales`."""

from __future__ import annotations

import re

import numpy as np

from rocarray.core.transfer import upload
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.nn.files.entries import Entry, Stored, as_matrix, as_weight, take
from rocarray.nn.quantized.array import QuantizedArray, checked_stack_sizes
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.pack import pack
from rocarray.nn.quantized.unpack import from_words
from rocarray.runtime.device import Device

_BLOCKS = re.compile(r"(.+)([._])blocks")
_BLOCK_BYTES = 16


def entries(tensors: dict[str, Stored]) -> dict[str, Entry]:
    """The weights among `tensors`, whose parts are removed."""
    found = {}
    for name, blocks in list(tensors.items()):
        named = _BLOCKS.fullmatch(name)
        fits = len(blocks.shape) > 2 and blocks.shape[-1] == _BLOCK_BYTES
        if named and fits and blocks.dtype == dtypes.uint8:
            scales = f"{named[1]}{named[2]}scales"
            if scales in tensors:
                if named[1] in found:
                    blocks.refuse(f"is a second spelling of {named[1][:200]!r}; keep one of them")
                found[named[1]] = _entry(tensors.pop(name), tensors, scales)
    return found


def _entry(blocks: Stored, tensors: dict[str, Stored], scales_name: str) -> Entry:
    scales = take(tensors, blocks.label, scales_name, blocks.shape[:-1], "uint8")
    shape = as_weight((*scales.shape[:-1], scales.shape[-1] * 2 * _BLOCK_BYTES))
    checked_stack_sizes(blocks.label, FORMATS["mxfp4"], shape, None)
    rows, columns = as_matrix(shape)

    def make(device: Device) -> QuantizedArray:
        words = blocks.read().reshape(rows, columns // 2).view(np.int32)
        codes = from_words(upload("load", words, device), 1, columns, 4)
        exponents = reshape(scales.to(device), as_matrix(scales.shape))
        return pack("mxfp4", shape, dtypes.bfloat16, None, codes=codes, scales=exponents)

    return Entry(blocks.nbytes + scales.nbytes, make)
