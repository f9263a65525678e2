"""Planning nn/norms.hip."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import VECTOR_BYTES
from rocarray.ir.target import Target

#: Each operation's struct, the struct's last argument, and how many whole matrices it moves.
_OPERATIONS = {
    "softmax": ("Softmax", "false", 2),
    "log_softmax": ("Softmax", "true", 2),
    "layer_norm": ("Norm", "norms::Kind::LAYER", 2),
    "rms_norm": ("Norm", "norms::Kind::RMS", 2),
    "add_rms_norm": ("Norm", "norms::Kind::ADD_RMS", 4),
    "group_norm": ("Norm", "norms::Kind::GROUP", 2),
    "layer_norm_backward": ("NormGradient", "norms::Kind::LAYER", 3),
    "rms_norm_backward": ("NormGradient", "norms::Kind::RMS", 3),
    "group_norm_backward": ("NormGradient", "norms::Kind::GROUP", 3),
}
# The kernel's `Phase` and `STATE_REALS`.
_WHOLE, _MEASURE_PARTS, _WRITE_PARTS = range(3)
_STATE_REALS = 5
_BLOCK = 256
#: Long rows are cut into parts until there are about this many blocks.
_ENOUGH_BLOCKS = 1024
_LEAST_PART = 1 << 14


class Rows(NamedTuple):
    """Dense rows, and what is done to them."""

    operation: str
    dtype: DType
    weight_dtype: DType
    number: int
    length: int
    #: Whether all the arrays start at multiples of VECTOR_BYTES.
    aligned: bool
    #: For group_norm: the rows of one sample, and the channels of one row.
    groups: int = 1
    channels: int = 1


class NormsPlan(NamedTuple):
    #: It is given out, extra, scratch, x, other, weight, bias, eps and a phase.
    launch: Launch
    phases: tuple[int, ...]
    scratch_bytes: int


def plan_norms(target: Target, rows: Rows) -> NormsPlan:
    """The launch for rows that are not empty."""
    extent = rows.length // rows.channels
    width = VECTOR_BYTES // rows.dtype.itemsize
    if extent % width or not (rows.aligned or target.serial):
        width = 1
    held = 4 if width > 1 else 16
    teams = () if target.serial else (8, target.wave, 128, 256, 512)
    fitting = [lanes for lanes in teams if rows.length <= lanes * width * held]
    lanes = fitting[0] if fitting else target.block_threads(_BLOCK)
    threads = _BLOCK if fitting and lanes <= target.wave else lanes

    chunk = lanes * width * held
    wanted = min(ceil_div(_ENOUGH_BLOCKS, rows.number), ceil_div(rows.length, _LEAST_PART))
    span = ceil_div(rows.length, chunk * wanted) * chunk
    parts = ceil_div(rows.length, span)
    phases = (_WHOLE,) if parts == 1 else (_MEASURE_PARTS, _WRITE_PARTS)

    shape = _Shape(threads, lanes, width, held, long=not fitting)
    constants = {"count": rows.number, "length": rows.length, "span": span, "extent": extent}
    launch = Launch(
        _kernel(rows.operation, rows.dtype, rows.weight_dtype, shape),
        (grid_size(target, ceil_div(rows.number, threads // lanes)), parts, 1),
        {**constants, "groups": rows.groups, "channels": rows.channels},
        _OPERATIONS[rows.operation][2] * rows.number * rows.length * rows.dtype.itemsize,
    )
    state_bytes = _STATE_REALS * dtypes.widened(rows.dtype).itemsize
    return NormsPlan(launch, phases, 0 if parts == 1 else rows.number * parts * state_bytes)


class _Shape(NamedTuple):
    threads: int
    lanes: int
    width: int
    held: int
    long: bool


@functools.lru_cache(maxsize=256)
def _kernel(operation: str, dtype: DType, weight_dtype: DType, shape: _Shape) -> Kernel:
    item, weight, real = C_TYPES[dtype], C_TYPES[weight_dtype], C_TYPES[dtypes.widened(dtype)]
    struct, option, _ = _OPERATIONS[operation]
    index = "i64" if shape.long else "i32"
    return Kernel(
        name=f"{operation}_{item}",
        family="nn/norms.hip",
        params=parse_params(
            f"{item}* out, void* extra, void* scratch, const {item}* x, const {item}* other, "
            f"const {weight}* weight, const {weight}* bias, {real} eps, i32 phase, "
            f"i64 count, {index} length, {index} span, i64 groups, i64 channels, i64 extent"
        ),
        body=(
            "const Operation operation{\n"
            "      {out, extra, x, other, weight, bias, eps, groups, channels, extent}};\n"
            f"  norms::transform<{shape.threads}, {str(shape.long).lower()}, Share>(\n"
            "      operation, scratch, phase, count, length, span);"
        ),
        threads=shape.threads,
        declarations=(
            f"using Share = norms::Share<{item}, {index}, {shape.lanes}, {shape.width}, "
            f"{shape.held}>;\n"
            f"using Operation = norms::{struct}<Share, norms::Arguments<{item}, {weight}>, "
            f"{option}>;\n"
        ),
        cooperative=shape.lanes > 1,
        expects=frozenset({"wide_loads"} if shape.width > 1 else ()),
    )
