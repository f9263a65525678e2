"""Other tools' packed codes, made plain on the device so that `pack` can take them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.transfer import upload
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.checks import FROZEN
from rocarray.nn.quantized.code_books import code_books
from rocarray.nn.quantized.coding import SUPERGROUP
from rocarray.nn.quantized.formats import FORMATS, Format
from rocarray.nn.quantized.pack import pack
from rocarray.nn.quantized.unpack_plan import Fields, plan_fields, plan_ggml
from rocarray.transforms.autodiff.rules import no_derivative

_OPERATION = "load"
#: In the order of the kernel's parameters.
_GGML_PARTS = ("codes", "scales", "offsets", "subscales", "suboffsets")


class Blocks(NamedTuple):
    """One of ggml's quantized types."""

    name: str
    elements: int
    nbytes: int
    #: Another type's format, if that holds this one's values exactly.
    held_as: str = ""

    @property
    def form(self) -> Format:
        return FORMATS[self.held_as or self.name.lower()]


#: By ggml's number.
GGML_BLOCKS = {
    2: Blocks("Q4_0", 32, 18),
    3: Blocks("Q4_1", 32, 20),
    6: Blocks("Q5_0", 32, 22),
    7: Blocks("Q5_1", 32, 24),
    8: Blocks("Q8_0", 32, 34),
    10: Blocks("Q2_K", 256, 84),
    11: Blocks("Q3_K", 256, 110),
    12: Blocks("Q4_K", 256, 144),
    13: Blocks("Q5_K", 256, 176),
    14: Blocks("Q6_K", 256, 210),
    16: Blocks("IQ2_XXS", 256, 66, "iq2_xs"),
    17: Blocks("IQ2_XS", 256, 74),
    18: Blocks("IQ3_XXS", 256, 98, "iq4_xs"),
    19: Blocks("IQ1_S", 256, 50),
    20: Blocks("IQ4_NL", 32, 18),
    21: Blocks("IQ3_S", 256, 110, "iq4_xs"),
    22: Blocks("IQ2_S", 256, 82),
    23: Blocks("IQ4_XS", 256, 136),
    29: Blocks("IQ1_M", 256, 56),
    34: Blocks("TQ1_0", 256, 54, "tq2_0"),
    35: Blocks("TQ2_0", 256, 66),
    39: Blocks("MXFP4", 32, 17),
    40: Blocks("NVFP4", 64, 36),
}


def from_ggml(blocks: ROCArray, kind: int, shape: Shape) -> QuantizedArray:
    """The weight or stack whose blocks are these dense bytes."""
    name, form = GGML_BLOCKS[kind].name, GGML_BLOCKS[kind].form
    plain = {x: upload(_OPERATION, y, blocks.device) for x, y in code_books(name, form).items()}
    made = bind(UNPACK_GGML, (blocks, plain.pop("grid", None)), kind, shape)
    plain |= zip(_parts(kind, shape), made, strict=True)
    return pack(form.name, shape, dtypes.float32, None, **plain)


def _parts(kind: int, shape: Shape) -> dict[str, Layout]:
    """Those of `_GGML_PARTS` that this type has."""
    form, rows, columns = GGML_BLOCKS[kind].form, math.prod(shape[:-1]), shape[-1]
    group = form.checked_group_size(_OPERATION, None, columns)
    wide = SUPERGROUP if "subscales" in form.required else group
    scales = (dtypes.as_dtype(_OPERATION, form.scale_dtypes[0]), wide)
    # Each part's dtype, and the columns that share one.
    known = [(dtypes.uint8, 1), scales, scales, *[(dtypes.int8, group)] * 2]
    return {
        part: layout_of(dtype, (rows, columns // span))
        for part, (dtype, span) in zip(_GGML_PARTS, known, strict=True)
        if part in ("codes", "scales", *form.required)
    }


def _unpack_ggml(*given: Any) -> None:
    *results, blocks, grid, kind, shape = given
    plain = dict(zip(_parts(kind, shape), results, strict=True))
    if size := plain["codes"].size:
        _, elements, nbytes, _ = GGML_BLOCKS[kind]
        plan = planned(blocks._device, plan_ggml, size, kind, elements, nbytes)
        launch(plan, (blocks, grid), [*map(plain.get, _GGML_PARTS)])


#: Of the blocks, and the grid or None; then ggml's number for the type, and the weight's shape.
UNPACK_GGML = Primitive(_OPERATION, lambda *given: (*_parts(*given[2:]).values(),), _unpack_ggml)


def from_words(
    words: ROCArray,
    axis: int,
    count: int,
    bits: int,
    centre: int = 0,
    order: ROCArray | None = None,
) -> ROCArray:
    """The first `count` fields along an axis of words, lowest first, less `centre`, as int8."""
    source = evaluation.contiguous(_OPERATION, moveaxis(words, axis, 0))
    others, fields = source.shape[1:], Fields("column words", bits, 0, centre)
    codes = from_fields(source, fields, (math.prod(others), count), dtypes.int8, order)
    return moveaxis(reshape(codes, (*others, count)), -1, axis)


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
