"""The instructions that move words between lanes, where the emulator lacks them or errs.

It knows few DPP controls, none on a three-operand instruction, and overwrites lanes that others
have yet to read. Here the words are gathered first, and the emulator runs the plain instruction.
"""

import ctypes
from types import SimpleNamespace

import numpy as np

from tests.emulator.sparse import field

_DPP16, _FIRST_VECTOR_REGISTER, _VOP3 = 250, 256, 0b110101
#: The places of all the buffers that an emulated instruction may be given.
PLACES = tuple(range(6))


def _sources(control, lane, cdna):
    """The lane that each one reads under a DPP control, or -1. None for an unknown control."""
    row, place, count = lane & ~15, lane & 15, control & 15
    if control < 0x100:
        return (lane & ~3) + (control >> lane % 4 * 2 & 3)
    ranges = {
        0x100: np.where(place + count < 16, lane + count, -1),
        0x110: np.where(place >= count, lane - count, -1),
        0x120: row + (place - count) % 16,
        0x150: row + count,
    }
    single = {0x140: lane ^ 15, 0x141: lane ^ 7}
    if cdna:
        single[0x130] = np.where(lane < 63, lane + 1, -1)
        single[0x142] = row - 1
        single[0x143] = np.where(lane >= 32, 31, -1)
    else:
        ranges[0x160] = lane ^ count
    return single.get(control, ranges.get(control - count))


class Wave:
    """The registers behind an instruction's buffers."""

    def __init__(self, emulator, buffers, size):
        def view(buffer, kind, count, skipped=0):
            return np.frombuffer((kind * count).from_address(buffer.value + skipped), kind)

        self.lane = np.arange(size, dtype=np.uint64)
        self.scalars = view(buffers[0], ctypes.c_uint32, 256)
        self.vectors = view(buffers[1], ctypes.c_uint32, 256 * size).reshape(256, size)
        self.counter = view(buffers[0], ctypes.c_uint64, 1, 4 * emulator.PC_LO_IDX)
        mask_type = ctypes.c_uint64 if size == 64 else ctypes.c_uint32
        self.mask = view(buffers[0], mask_type, 1, 4 * emulator.EXEC_LO.offset)

    @property
    def active(self):
        return (self.mask[0] >> self.lane & 1).astype(bool)


def _with_sign(words, negate, absolute, name):
    sign = np.uint32(0x8000 if "F16" in name else 0x80000000)
    return (words & ~sign if absolute else words) ^ (sign if negate else np.uint32(0))


def _dpp(emulator, name, length, address, size, decode):
    """`length` is that of the plain instruction."""
    plain = int.from_bytes(ctypes.string_at(address, length), "little")
    extra = ctypes.c_uint32.from_address(address + length).value
    lane = np.arange(size)
    sources = _sources(field(extra, 16, 8), lane, size == 64)
    if sources is None:
        return None
    chosen = (field(extra, 31, 28) >> lane // 16 & field(extra, 27, 24) >> lane // 4 % 4 & 1) > 0

    # Two registers that the instruction does not name stand in for its operands.
    named = {field(plain, low + 6, low) for low in ((9, 17) if length == 4 else (0, 41, 50))}
    first, second = [each for each in range(8) if each not in named][:2]
    at = 0 if length == 4 else 32
    plain ^= (_DPP16 ^ (_FIRST_VECTOR_REGISTER + first)) << at
    other = field(plain, 16, 9)
    changes_other = length == 4 and field(extra, 23, 22)
    if changes_other:
        plain ^= (other ^ second) << 9
    rewritten = ctypes.create_string_buffer(plain.to_bytes(16, "little"))
    (program, runner), _ = decode(ctypes.addressof(rewritten))

    def execute(*buffers):
        wave = Wave(emulator, buffers, size)
        saved, mask, counter = wave.vectors[[first, second]], wave.mask[0], wave.counter[0]
        found = (sources >= 0) & (wave.active[sources] | bool(field(extra, 18, 18)))
        words = np.where(found, wave.vectors[field(extra, 7, 0)][sources], np.uint32(0))
        if changes_other:
            signs = field(extra, 22, 22), field(extra, 23, 23)
            wave.vectors[second] = _with_sign(wave.vectors[other], *signs, name)
        if length == 4:
            words = _with_sign(words, field(extra, 20, 20), field(extra, 21, 21), name)
        wave.vectors[first] = words
        writing = chosen & (found | bool(field(extra, 19, 19)))
        wave.mask &= (writing.astype(np.uint64) << wave.lane).sum().astype(mask.dtype)
        narrowed = wave.mask[0]
        wave.counter[0] = ctypes.addressof(rewritten)  # the emulator reads its operands from there
        runner.fxn(*(buffers[place] for place in program.arg.globals))
        wave.vectors[[first, second]], wave.counter[0] = saved, counter + length + 4
        if wave.mask[0] == narrowed:  # else it was a comparison that sets the mask
            wave.mask[0] = mask

    return execute


def _moving(emulator, instruction, size, move):
    def execute(*buffers):
        wave = Wave(emulator, buffers, size)
        for register, words in move(wave):
            np.copyto(wave.vectors[register], words, where=wave.active)
        wave.counter += instruction.size()

    return execute


def _swap(bits, distance):
    first, second = field(bits, 24, 17), field(bits, 7, 0)

    def move(wave):
        upper, partner = (wave.lane & distance) > 0, wave.lane ^ distance
        a, b = wave.vectors[first], wave.vectors[second]
        return (first, np.where(upper, b[partner], a)), (second, np.where(upper, b, a[partner]))

    return move


def _swizzle(bits):
    def move(wave):
        within = (wave.lane & field(bits, 4, 0) | field(bits, 9, 5)) ^ field(bits, 14, 10)
        sources = wave.lane & 32 | within
        words = wave.vectors[field(bits, 39, 32)] * wave.active
        return [(field(bits, 63, 56), words[sources])]

    return move


def _across_rows(bits, literal):
    def move(wave):
        low, high = (
            literal if operand == 255 else int(wave.scalars[operand])
            for operand in (field(bits, 49, 41), field(bits, 58, 50))
        )
        places = np.uint64(high << 32 | low) >> wave.lane % 16 * 4 & 15
        return [(field(bits, 7, 0), wave.vectors[field(bits, 39, 32)][~wave.lane & 16 | places])]

    return move


def runner(emulator, instruction, address, size, decode):
    """What executes `instruction` in a wave of `size` lanes, or None if it is not one of these."""
    name, bits = emulator._op_name(instruction), ctypes.c_uint64.from_address(address).value
    # The emulator's decoder overlooks the DPP word of a three-operand comparison.
    is_long = size == 32 and (field(bits, 31, 26), field(bits, 40, 32)) == (_VOP3, _DPP16)
    if is_long or type(instruction).__name__.endswith("DPP16"):
        length = 8 if is_long else instruction.size() - 4
        execute = _dpp(emulator, name, length, address, size, decode)
        return execute and SimpleNamespace(fxn=execute)
    if name in ("V_PERMLANE16_SWAP_B32_E32", "V_PERMLANE32_SWAP_B32_E32"):
        move = _swap(bits, int(name[10:12]))
    elif name == "DS_SWIZZLE_B32" and not field(bits, 15, 15):
        move = _swizzle(bits)
    elif name == "V_PERMLANEX16_B32":
        move = _across_rows(bits, ctypes.c_uint32.from_address(address + 8).value)
    else:
        return None
    return SimpleNamespace(fxn=_moving(emulator, instruction, size, move))
