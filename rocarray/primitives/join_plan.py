"""Planning how many arrays are copied into one: which of them share a launch of array/join.hip."""

from __future__ import annotations

import functools
import itertools
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import ceil_div
from rocarray.compiler.source import stored_type
from rocarray.compiler.walk import in_items, index_type_of, item_type, widest_item
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param
from rocarray.ir.layout import Layout, Shape, Strides, axis_order, collapse
from rocarray.ir.target import Target

_THREADS = 256
_UNROLL = 4
_AXES = 3
#: The pieces that a kernel takes. 64 of 48 bytes leave room, within the 4 KB that arguments may
#: fill, for those that HIP adds. The small kernel compiles faster and is sent fewer bytes.
_CAPACITIES = (8, 64)
SLOTS = _CAPACITIES[0]
#: Pieces of one layout at even distances share a region, so a launch takes more of them.
_ALIKE = 128
#: JoinRegion in the kernel, and the same bytes as its arguments.
_REGION, _REGION_WORDS = struct.Struct("=10i"), struct.Struct("=5Q")
_ALL_REGIONS, _ALL_WORDS = struct.Struct(f"={10 * SLOTS}i"), struct.Struct(f"={5 * SLOTS}Q")
#: Beside a piece of this many bytes, a launch of its own costs nothing.
_LARGE_BYTES = 256 << 20
#: From this many bytes, a transposed piece is worth the elementwise kernel's squares.
_TRANSPOSED_BYTES = 4 << 20
#: How many times the blocks of the average piece each piece may get. Spare blocks cost time too.
_MAX_SKEW = 8


class Region(NamedTuple):
    """Where an array goes in the result: its first element, and a stride for each of its axes."""

    offset: int
    strides: Strides


class Batch(NamedTuple):
    """Per call, `launch` takes the result and then the arrays at `places`, which may repeat."""

    launch: Launch
    places: tuple[int, ...]


class _Piece(NamedTuple):
    place: int
    offset: int
    shape: Shape
    source: Strides
    destination: Strides
    #: The most elements that can move as one item.
    width: int


def plan_join(
    target: Target,
    dtype: DType,
    arrays: Sequence[Layout],
    regions: Sequence[Region],
    computed: Sequence[int] = (),
) -> tuple[list[Batch], list[int]]:
    """The shared launches, and the places of the arrays that are better stored one by one.

    Among those are the `computed` ones, which have no memory to copy from.
    """
    groups: dict[DType, list[_Piece]] = {}
    alone = []
    for place, (x, region) in enumerate(zip(arrays, regions, strict=True)):
        if not x.size:
            continue
        if place not in computed and (piece := _piece(place, x, region, dtype)):
            groups.setdefault(x.dtype, []).append(piece)
        else:
            alone.append(place)
    batches = []
    for source, pieces in groups.items():
        pieces.sort(key=lambda piece: math.prod(piece.shape))
        first = 0
        while run := pieces[first : first + _ALIKE]:
            if len(run) > _CAPACITIES[-1] and not _are_alike(run):
                del run[_CAPACITIES[-1] :]
            batches.append(_batch(target, source, dtype, run))
            first += len(run)
    return batches, alone


def _are_alike(pieces: Sequence[_Piece]) -> bool:
    pairs = itertools.pairwise(pieces)
    layouts = {(each.shape, each.source, each.destination) for each in pieces}
    return len(layouts) == len({later.offset - each.offset for each, later in pairs}) == 1


def _piece(place: int, x: Layout, region: Region, dtype: DType) -> _Piece | None:
    shape, strides = collapse(x.shape, [x.strides, region.strides], axis_order(region.strides))
    transposed = abs(strides[0][-1]) > 1 and 1 in strides[0]
    if len(shape) > _AXES or x.nbytes >= (_TRANSPOSED_BYTES if transposed else _LARGE_BYTES):
        return None
    if index_type_of((shape, strides[0]), ((1, *shape), (region.offset, *strides[1]))) != "i32":
        return None
    extra = _AXES - len(shape)
    source, destination = ((0,) * extra + each for each in strides)
    width = 1
    if x.dtype == dtype and x.aligned and source[-1] == destination[-1] == 1:
        counts = (shape[-1], region.offset, *source[:-1], *destination[:-1])
        width = widest_item(dtype.itemsize, counts)
    return _Piece(place, region.offset, (1,) * extra + shape, source, destination, width)


def _batch(target: Target, source: DType, result: DType, pieces: list[_Piece]) -> Batch:
    capacity = next(each for each in (*_CAPACITIES, _ALIKE) if each >= len(pieces))
    width = min(piece.width for piece in pieces)
    filled = pieces + pieces[-1:] * (capacity - len(pieces))
    constants: dict[str, float] = {}
    if capacity == _ALIKE:
        constants["distance"] = (pieces[1].offset - pieces[0].offset) // width
    described = filled[: _regions(capacity)]
    for slot, (_, offset, shape, from_strides, to_strides, _) in enumerate(described):
        sizes = (offset // width, math.prod(shape) // width, shape[1], shape[2] // width)
        region = _REGION.pack(*sizes, *in_items(from_strides, width), *in_items(to_strides, width))
        constants.update(zip(_word_names(slot), _REGION_WORDS.unpack(region), strict=True))

    threads = target.block_threads(_THREADS)
    item = item_type(result.itemsize * width)
    types = (item, item) if source == result else (stored_type(source), C_TYPES[result])
    counts = [math.prod(piece.shape) for piece in pieces]
    blocks = ceil_div(
        min(max(counts), _MAX_SKEW * sum(counts) // len(counts)), width * threads * _UNROLL
    )
    grid = (indexing.grid_size(target, blocks), len(pieces), 1)
    nbytes = sum(counts) * (source.itemsize + result.itemsize)
    others = _usual_kernels(capacity, threads) if source == result else ()
    launch = Launch(_kernel(*types, capacity, threads), grid, constants, nbytes, companions=others)
    return Batch(launch, tuple(piece.place for piece in filled))


def plan_rows(target: Target, dtype: DType, count: int, size: int) -> Launch:
    """For `count` pieces of about `size`. Per call: the result, SLOTS arrays, and `row_words`."""
    threads, item = target.block_threads(_THREADS), item_type(dtype.itemsize)
    grid = (indexing.grid_size(target, ceil_div(size, threads * _UNROLL)), count, 1)
    kernel, nbytes = _kernel(item, item, SLOTS, threads), 2 * count * size * dtype.itemsize
    return Launch(kernel, grid, {}, nbytes, companions=_usual_kernels(SLOTS, threads))


def row_words(sizes: Sequence[int], rows: int, pitch: int, offset: int) -> tuple[int, ...]:
    """The regions of row-major pieces that lie side by side, from `offset` on in each row."""
    fields: list[int] = []
    for size in sizes:
        inner = size // rows
        fields += (offset, size, rows, inner, 0, inner, 1, 0, pitch, 1)
        offset += inner
    return _ALL_WORDS.unpack(_ALL_REGIONS.pack(*fields, *[0] * (10 * SLOTS - len(fields))))


@functools.lru_cache(maxsize=16)
def _usual_kernels(capacity: int, threads: int) -> tuple[Kernel, ...]:
    """The size of an item changes with the arrays' lengths, so most programs meet several."""
    items = map(item_type, (4, 8, 16) if capacity == _CAPACITIES[0] else ())
    return tuple(_kernel(item, item, capacity, threads) for item in items)


def _regions(capacity: int) -> int:
    return 1 if capacity == _ALIKE else capacity


def _word_names(slot: int) -> list[str]:
    return [f"region{slot}_{word}" for word in range(_REGION.size // 8)]


@functools.lru_cache(maxsize=512)
def _kernel(source: str, result: str, capacity: int, threads: int) -> Kernel:
    slots, regions = range(capacity), _regions(capacity)
    is_alike = regions < capacity
    start, region = ("out + blockIdx.y * distance", "0") if is_alike else ("out", "blockIdx.y")
    words = [", ".join(_word_names(slot % regions)) for slot in slots]
    # A switch, because an array of the arguments would be copied to memory by every thread.
    cases = "".join(
        f"    case {slot}: piece = {{x{slot}, {{{words[slot]}}}}}; break;\n" for slot in slots
    )
    return Kernel(
        name=f"join_up_to_{capacity}",
        family="array/join.hip",
        params=(
            Param(f"{result}*", "out"),
            *(Param(f"const {source}*", f"x{slot}") for slot in slots),
            *(Param("u64", name) for slot in range(regions) for name in _word_names(slot)),
            *[Param("i64", "distance")] * is_alike,
        ),
        body=f"JoinPiece<{source}> piece{{}};\n#if RA_INDEXED_ARGUMENTS\n"
        f"  piece = piece_in_arguments<{source}, {capacity}>(blockIdx.y, {region});\n#else\n"
        f"  switch (blockIdx.y) {{\n{cases}  }}\n#endif\n"
        f"  copy_piece<{threads}, {_UNROLL}>({start}, piece);",
        threads=threads,
    )
