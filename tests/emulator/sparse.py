"""SMFMAC and SWMMAC for halves, which the emulator lacks.

They follow the tables of AMD's Matrix Instruction Calculator. The code is ours, so it checks what
the compiler made of a kernel, and not our reading of those tables.
"""

import ctypes
import re
from types import SimpleNamespace

import ml_dtypes
import numpy as np

_NAME = re.compile(r"V_S(MFMAC|WMMAC)_F32_16X16X32_(B?F16)")
#: The places of the scalar, vector and accumulation registers among an instruction's buffers.
PLACES = (0, 1, 5)


def field(bits, high, low):
    return bits >> low & (1 << high - low + 1) - 1


def runner(emulator, instruction, address):
    """What executes `instruction`, or None if it is not one of these in its plain form."""
    found = _NAME.fullmatch(emulator._op_name(instruction))
    bits = ctypes.c_uint64.from_address(address).value
    # CBSZ and ABID on CDNA, and NEG_HI and OPSEL on RDNA, pick other indices or negate.
    if not found or field(bits, 13, 8) or field(bits, 63, 61):
        return None
    cdna = found[1] == "MFMAC"
    wave, half = 64 if cdna else 32, np.float16 if found[2] == "F16" else ml_dtypes.bfloat16
    groups = wave // 16

    def execute(scalars, vectors, accumulators):
        def registers(first, count, accumulating):
            base = accumulators if cdna and accumulating else vectors
            words = np.ctypeslib.as_array((ctypes.c_uint32 * (256 * wave)).from_address(base.value))
            return words.reshape(256, wave)[first : first + count]

        def operand(low, count, accumulating):
            """As (group of lanes, lane in the group, element)."""
            words = registers(field(bits, low + 7, low), count, accumulating)
            return words.T.copy().view(half).astype(np.float32).reshape(groups, 16, -1)

        kept = operand(32, 8 // groups, field(bits, 59, 59))
        right = operand(41, 16 // groups, field(bits, 60, 60))
        indices = registers(field(bits, 57, 50), 1, False).reshape(groups, 16, 1)
        element = np.arange(kept.shape[-1])
        left = np.zeros_like(right)
        np.put_along_axis(left, element // 2 * 4 + (indices >> 2 * element & 3), kept, axis=-1)
        product = np.einsum("gmk,gnk->mn", left, right).reshape(groups, -1, 16)
        sums = registers(field(bits, 7, 0), 16 // groups, field(bits, 15, 15)).view(np.float32)
        sums += product.transpose(1, 0, 2).reshape(-1, wave)
        ctypes.c_uint64.from_address(scalars.value + 4 * emulator.PC_LO_IDX).value += 8

    return SimpleNamespace(fxn=execute)
