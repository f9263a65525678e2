"""One launch of a code object in tinygrad's emulator, set up as AMD's runtime would set it up.

Device addresses are host addresses, so a stray access can kill the process.
"""

import ctypes
import functools
import importlib
import os
import struct
import sys
from pathlib import Path

from tests.emulator import calls, patches
from tests.emulator.patches import CannotEmulateError

#: The emulator's name for the instruction set of each chip that it models.
INSTRUCTION_SETS = {"gfx942": "cdna", "gfx1100": "rdna3", "gfx1201": "rdna4"}
#: The patches lean on the emulator's private names.
COMMIT = "a9069c17"

_LDS_GRANULE, _LDS_SHIFT = 512, 15
# Instruction fetches and wide scalar loads read past the end.
_SLACK = bytes(64)


@functools.cache
def emulator():
    checkout = os.environ.get("TINYGRAD_DIR", "")
    if not Path(checkout, "test/mockgpu/amd/emu.py").is_file():
        sys.exit(f"TINYGRAD_DIR is {checkout!r}; it must name a checkout of tinygrad at {COMMIT}")
    sys.path.insert(0, checkout)  # first, to shadow the standard library's `test`
    module = importlib.import_module("test.mockgpu.amd.emu")
    calls.install(module)
    patches.install(module)
    return module


def _argument_segment(metadata, packed, grid, block):
    """The host's bytes, followed by the hidden arguments that the runtime fills in."""
    hidden = {"hidden_grid_dims": 3, "hidden_dynamic_lds_size": 0}
    for axis, count, size in zip("xyz", grid, block, strict=True):
        hidden |= {f"hidden_block_count_{axis}": count, f"hidden_group_size_{axis}": size}
        hidden |= {f"hidden_remainder_{axis}": 0, f"hidden_global_offset_{axis}": 0}
    segment = bytearray(packed.ljust(metadata[".kernarg_segment_size"], b"\0"))
    for argument in metadata.get(".args", []):
        kind, offset, size = argument[".value_kind"], argument[".offset"], argument[".size"]
        if kind in hidden:
            segment[offset : offset + size] = hidden[kind].to_bytes(size, "little")
        elif kind.startswith("hidden_"):
            raise CannotEmulateError(f"the hidden argument {kind}")
    return ctypes.create_string_buffer(bytes(segment) + _SLACK)


def run(code, symbol, grid, threads, packed):
    """Run one kernel of a CodeObject to its end."""
    metadata = code.kernels[symbol]
    descriptor = code.symbols[metadata[".symbol"]].address
    shared, scratch, entry, resources, enabled, preloaded = struct.unpack_from(
        "<II8xq28xIHH", code.image, descriptor
    )
    if code.needs_relocation or preloaded or metadata.get(".uses_dynamic_stack"):
        raise CannotEmulateError("relocations, preloaded arguments or a dynamic stack")
    resources |= -(-shared // _LDS_GRANULE) << _LDS_SHIFT  # the descriptor leaves it to the launch

    block = (threads, 1, 1)
    arguments = _argument_segment(metadata, packed, grid, block)
    sizes = (*block, grid[0] * threads, *grid[1:], scratch, shared)
    packet = ctypes.create_string_buffer(struct.pack("<5H2x5I", 0, 3, *sizes) + _SLACK)
    # What a kernel can ask to find in its first scalar registers, as (words, value).
    offered = [
        (4, 0),  # private segment buffer
        (2, ctypes.addressof(packet)),
        (2, 0),  # queue
        (2, ctypes.addressof(arguments)),
        (2, 0),  # dispatch id
        (2, 0),  # flat scratch
        (1, scratch),
    ]
    registers = [
        value >> 32 * word & 0xFFFFFFFF
        for bit, (words, value) in enumerate(offered)
        if enabled >> bit & 1
        for word in range(words)
    ]
    image = ctypes.create_string_buffer(bytes(code.image) + _SLACK)
    start = descriptor + entry
    emulator().run_asm(
        ctypes.addressof(image) + start,
        len(image) - start,
        *grid,
        *block,
        ctypes.addressof(arguments),
        rsrc2=resources,
        scratch_size=scratch,
        arch=INSTRUCTION_SETS[code.arch],
        user_data=registers,
    )
