"""A kernel's instructions as text, from the LLVM inside ROCm's libamd_comgr."""

import ctypes
import functools
import re
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_uint64, c_void_p
from typing import NamedTuple

from rocarray.backends.hip.libraries import open_library

_Read = CFUNCTYPE(c_uint64, c_uint64, c_void_p, c_uint64, c_void_p)
_Print = CFUNCTYPE(None, c_char_p, c_void_p)
_Annotate = CFUNCTYPE(None, c_uint64, c_void_p)


class Instruction(NamedTuple):
    address: int
    size: int
    text: str

    @property
    def mnemonic(self):
        return self.text.partition(" ")[0]

    @property
    def target(self):
        """Where it jumps to, if it is a branch. The operand counts words, in 16 signed bits."""
        if not self.text.startswith(("s_branch", "s_cbranch")):
            return None
        words = (int(self.text.split()[1], 0) + 2**15) % 2**16 - 2**15
        return self.address + self.size + 4 * words


@functools.cache
def _comgr():
    library = open_library("amd_comgr")
    signatures = {
        "create_disassembly_info": (c_char_p, _Read, _Print, _Annotate, POINTER(c_uint64)),
        "disassemble_instruction": (c_uint64, c_uint64, c_void_p, POINTER(c_uint64)),
        "destroy_disassembly_info": (c_uint64,),
    }
    for name, arguments in signatures.items():
        getattr(library, f"amd_comgr_{name}").argtypes = arguments
    return library


def _decode(code, function):
    """The instructions of one function."""
    end = function.address + function.size
    printed = []

    def read(address, to, size, _):
        data = bytes(code.image[address : min(address + size, end)])
        ctypes.memmove(to, data, len(data))
        return len(data)

    callbacks = (
        _Read(read),
        _Print(lambda text, _: printed.append(text.decode().strip())),
        _Annotate(lambda *_: None),
    )
    comgr, handle, size = _comgr(), c_uint64(), c_uint64()
    if comgr.amd_comgr_create_disassembly_info(code.isa.encode(), *callbacks, handle):
        raise RuntimeError(f"libamd_comgr cannot disassemble {code.isa}")
    try:
        found = []
        address = function.address
        while address < end:
            if comgr.amd_comgr_disassemble_instruction(handle, address, None, size):
                raise RuntimeError(f"no {code.arch} instruction starts at {address:#x}")
            found.append(Instruction(address, size.value, printed.pop()))
            address += size.value
        return found
    finally:
        comgr.amd_comgr_destroy_disassembly_info(handle)


def _referenced_addresses(decoded):
    """Code names a function or a table by adding a literal to the result of s_getpc_b64."""
    counters = {}
    for address, size, text in decoded:
        if taken := re.match(r"s_getpc_b64 s\[(\d+):", text):
            counters[taken[1]] = address + size
        added = re.match(r"s_add(?:_co)?_u32 s\d+, s(\d+), (-?\w+)", text)
        if added and added[1] in counters:
            yield (counters.pop(added[1]) + int(added[2], 0)) % 2**32


def instructions(code, symbol):
    """Those of a kernel of a CodeObject, and of every function that it calls."""
    functions = {each.address: each for each in code.symbols.values() if each.is_function}
    reached = [code.symbols[symbol].address]
    found = []
    for address in reached:
        decoded = _decode(code, functions[address])
        found += decoded
        callees = functions.keys() & set(_referenced_addresses(decoded))
        if not callees and any(each.mnemonic == "s_swappc_b64" for each in decoded):
            raise RuntimeError(f"{symbol} calls a function that the audit cannot find")
        reached += sorted(callees - set(reached))
    return found


def listing(found):
    """The instructions as text, with a label wherever a branch lands."""
    targets = {each.target for each in found}
    lines = []
    for each in found:
        if each.address in targets:
            lines.append(f"L{each.address:x}:")
        text = each.text if each.target is None else f"{each.mnemonic} L{each.target:x}"
        lines.append(f"  {text}")
    return "\n".join(lines)
