"""Function calls, which the emulator lacks, and scratch memory, which it shares among waves."""

import ctypes
from types import SimpleNamespace

_SCRATCH_BUFFER = 4
#: For each instruction, whether it keeps the address that follows it, and whether it jumps.
_COUNTER_MOVES = {
    "S_GETPC_B64": (True, False),
    "S_SETPC_B64": (False, True),
    "S_SWAPPC_B64": (True, True),
}


def _program(places, execute):
    return SimpleNamespace(arg=SimpleNamespace(globals=places)), SimpleNamespace(fxn=execute)


def _move_counter(emulator, instruction, address, keeps, jumps):
    def execute(scalars):
        def pair(register):
            return ctypes.c_uint64.from_address(scalars.value + 4 * register)

        following = address + instruction.size()
        target = pair(instruction.ssrc0.offset).value if jumps else following
        if keeps:
            pair(instruction.sdst.offset).value = following
        pair(emulator.PC_LO_IDX).value = target

    return _program([0], execute)


def install(emulator):
    decode, start_wave = emulator._decode_at, emulator._init_wave
    #: Each wave's scratch memory, by the address of its scalar registers.
    scratch = {}

    def patched_start_wave(*arguments):
        wave = start_wave(*arguments)
        size = wave._read_sgpr(emulator.SCRATCH_STRIDE_IDX) * wave.wave_size
        if arguments[1] == 0:  # a block's first
            scratch.clear()
        scratch[wave.sgpr_buf._buf.va_addr] = ctypes.create_string_buffer(b"\xff" * size)
        return wave

    def patched_decode(address, arch):
        encoded = emulator.decode_inst(ctypes.string_at(address, 16), arch)
        if move := _COUNTER_MOVES.get(emulator._op_name(encoded)):
            return _move_counter(emulator, encoded, address, *move), encoded
        (program, runner), instruction = decode(address, arch)
        if "SCRATCH" not in emulator._op_name(instruction):
            return (program, runner), instruction
        places = list(program.arg.globals)
        slot = places.index(_SCRATCH_BUFFER)

        def execute(scalars, *buffers):
            own = ctypes.c_uint64(ctypes.addressof(scratch[scalars.value]))
            runner.fxn(*buffers[:slot], own, *buffers[slot + 1 :])

        return _program([0, *places], execute), instruction

    emulator._decode_at, emulator._init_wave = patched_decode, patched_start_wave
