"""Other tools' packed codes, made plain on the device so that `packing.pack` can take them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.checks import FROZEN
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.pack import pack
from rocarray.nn.quantized.unpack_plan import Fields, plan_fields, plan_ggml
from rocarray.transforms.autodiff.rules import no_derivative

_OPERATION = "load"
#: In the order of the kernel's parameters.
_GGML_PARTS = ("codes", "scales", "offsets", "subscales", "suboffsets")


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


def from_ggml(blocks: ROCArray, kind: int, shape: Shape) -> QuantizedArray:
    """The weight or stack whose blocks are these dense bytes."""
    plain = dict(zip(_parts(kind, shape), bind(UNPACK_GGML, (blocks,), kind, shape), strict=True))
    return pack(GGML_BLOCKS[kind].format, shape, dtypes.float32, None, **plain)


def _parts(kind: int, shape: Shape) -> dict[str, Layout]:
    """Those of `_GGML_PARTS` that this type has."""
    name, elements, _ = GGML_BLOCKS[kind]
    form, rows, columns = FORMATS[name], math.prod(shape[:-1]), shape[-1]
    group = form.checked_group_size(_OPERATION, None, columns)
    # Each part's dtype, and the columns that share one.
    known = [(dtypes.uint8, 1), *[(dtypes.float16, elements)] * 2, *[(dtypes.int8, group)] * 2]
    return {
        part: layout_of(dtype, (rows, columns // span))
        for part, (dtype, span) in zip(_GGML_PARTS, known, strict=True)
        if part in ("codes", "scales", *form.required)
    }


def _unpack_ggml(*given: Any) -> None:
    *results, blocks, kind, shape = given
    plain = dict(zip(_parts(kind, shape), results, strict=True))
    if size := plain["codes"].size:
        plan = planned(blocks._device, plan_ggml, size, kind, GGML_BLOCKS[kind].nbytes)
        launch(plan, (blocks,), [*map(plain.get, _GGML_PARTS)])


UNPACK_GGML = Primitive(_OPERATION, lambda _, *given: (*_parts(*given).values(),), _unpack_ggml)


def from_fields(
    source: ROCArray,
    fields: Fields,
    shape: tuple[int, int],
    dtype: DType = dtypes.uint8,
    order: ROCArray | None = None,
) -> ROCArray:
    """A matrix of bytes from a dense `source`, with its columns in the int64 `order` if given."""
    codes: ROCArray = bind(UNPACK_FIELDS, (source, order), dtype, shape, fields)
    return codes


def _unpack_fields(codes: ROCArray, source: ROCArray, order: ROCArray | None, *given: Any) -> None:
    _, shape, fields = given
    if codes.size:
        launch(planned(codes._device, plan_fields, *shape, fields), (source, order), (codes,))


UNPACK_FIELDS = Primitive(
    _OPERATION, lambda source, order, dtype, shape, _: layout_of(dtype, shape), _unpack_fields
)
no_derivative(FROZEN, UNPACK_GGML, UNPACK_FIELDS)
