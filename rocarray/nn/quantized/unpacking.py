"""Other tools' packed codes, made plain on the device so that `packing.pack` can take them."""

from __future__ import annotations

from typing import NamedTuple

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.nn.plans.unpacking import Fields, plan_fields, plan_ggml
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.launching import starter
from rocarray.nn.quantized.packing import pack

_OPERATION = "load"


class Blocks(NamedTuple):
    """One of ggml's quantized types."""

    format: str
    elements: int
    nbytes: int


#: By ggml's number.
GGML_BLOCKS = {
    2: Blocks("q4_0", 32, 18),
    3: Blocks("q4_1", 32, 20),
    6: Blocks("q5_0", 32, 22),
    7: Blocks("q5_1", 32, 24),
    8: Blocks("q8_0", 32, 34),
    12: Blocks("q4_k", 256, 144),
    13: Blocks("q5_k", 256, 176),
    14: Blocks("q6_k", 256, 210),
}


def from_ggml(blocks: ROCArray, kind: int, shape: tuple[int, int]) -> QuantizedArray:
    """The weight whose blocks are these dense bytes."""
    name, elements, nbytes = GGML_BLOCKS[kind]
    form, (rows, columns) = FORMATS[name], shape
    group = form.checked_group_size(_OPERATION, None, columns)
    # In the order of the kernel's parameters: each part's dtype, and the columns that share one.
    known = {
        "codes": (dtypes.uint8, 1),
        **dict.fromkeys(("scales", "offsets"), (dtypes.float16, elements)),
        **dict.fromkeys(("subscales", "suboffsets"), (dtypes.int8, group)),
    }
    plain = {
        part: storage.new_array(_OPERATION, blocks.device, dtype, (rows, columns // span))
        for part, (dtype, span) in known.items()
        if part in ("codes", "scales", *form.required)
    }
    if rows * columns:
        start = starter(blocks.device, plan_ggml, rows * columns, kind, nbytes)
        addresses = (plain[part]._address if part in plain else 0 for part in known)
        start(*addresses, storage.read(blocks))
    return pack(name, shape, dtypes.float32, None, **plain)


def from_fields(
    source: ROCArray,
    fields: Fields,
    shape: tuple[int, int],
    dtype: DType = dtypes.uint8,
    order: ROCArray | None = None,
) -> ROCArray:
    """A matrix of bytes from a dense `source`, with its columns in the int64 `order` if given."""
    codes = storage.new_array(_OPERATION, source.device, dtype, shape)
    if codes.size:
        start = starter(source.device, plan_fields, *shape, fields)
        start(codes._address, storage.read(source), 0 if order is None else storage.read(order))
    return codes
