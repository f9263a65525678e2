"""RDNA's loads from shared memory into half of a register. The emulator writes all of it."""

import ctypes
import re
from types import SimpleNamespace

import numpy as np

from tests.emulator.lanes import Wave
from tests.emulator.sparse import field

_LOAD = re.compile(r"DS_LOAD_(U8|I8|U16)_D16(_HI)?")


def runner(emulator, instruction, address, size, shared):
    """What executes `instruction` in a wave of `size` lanes, or None if it is not one of these."""
    if not (named := _LOAD.fullmatch(emulator._op_name(instruction))):
        return None
    bits, shift = ctypes.c_uint64.from_address(address).value, 16 if named[2] else 0
    memory = np.frombuffer(shared, np.uint8)

    def execute(*buffers):
        wave = Wave(emulator, buffers, size)
        places = wave.vectors[field(bits, 39, 32)] + np.uint32(field(bits, 15, 0))
        low, target = memory[places], wave.vectors[field(bits, 63, 56)]
        high = {"U8": 0 * low, "I8": (low >> 7) * 255, "U16": memory[places + 1]}[named[1]]
        half = high.astype(np.uint32) << 8 | low
        np.copyto(target, target & (0xFFFF0000 >> shift) | half << shift, where=wave.active)
        wave.counter += instruction.size()

    return SimpleNamespace(fxn=execute)
