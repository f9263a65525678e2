"""CUDA source as real AMD machine code: `python -m tests.raw_machine_code ARCH SAMPLE...`."""

import math
import sys

import rocarray as xp
from rocarray.backends.hip.compiler import HipCompiler
from tests.audit.code_object import CodeObject
from tests.emulator import machine
from tests.emulator.backend import EmulatedBackend
from tests.raw_sources import SAMPLES


class Module:
    def __init__(self, binary):
        self._code = CodeObject(binary)
        # hiprtc's table of name expressions holds addresses, but no kernel reads it.
        self._code.needs_relocation = False

    def raw_launcher(self, symbol, _name):
        """The emulator's blocks have one axis, which serves kernels that number their threads."""
        return lambda _stream, grid, block, _shared, packed: machine.run(
            self._code, symbol, grid, math.prod(block), packed
        )


class Backend(EmulatedBackend):
    load = Module


if __name__ == "__main__":
    arch, *names = sys.argv[1:]
    with xp.Device.over(f"emulator:{arch}", Backend(HipCompiler(arch))):
        for name in names:
            SAMPLES[name].run(xp)
            print(name)
