"""A back end whose compiler is the real hiprtc and whose GPU is the emulator."""

import ctypes

import numpy as np

from rocarray import interrupts
from rocarray.backends.cpu.fft import HostFft
from rocarray.backends.errors import DeviceError
from tests.audit.code_object import CodeObject
from tests.emulator import machine

_ALIGNMENT = 256
_GUARD_BYTES = 4096
#: NaN in every floating type, so a result that was never written cannot pass.
_POISON = 0xFF


class EmulatedBackend:
    """As much of `Backend` as catalogue cases use. With no BLAS, our own GEMM multiplies."""

    compute_units = 64

    def __init__(self, compiler):
        self.compiler = compiler
        self.model = f"{compiler.target.name} in an instruction emulator"
        #: The symbols of the kernels that ran to their end.
        self.ran = set()
        self._guards = {}

    def allocate(self, nbytes):
        block = np.full(nbytes + 2 * _GUARD_BYTES + _ALIGNMENT, _POISON, np.uint8)
        start = _GUARD_BYTES + -block.ctypes.data % _ALIGNMENT
        address = block.ctypes.data + start
        self._guards[address] = block[:start], block[start + nbytes :]
        return address

    def free(self, address):
        del self._guards[address]

    def copy(self, address, source, nbytes, _stream):
        ctypes.memmove(address, source, nbytes)

    upload = download = copy

    def read(self, address, nbytes, _stream):
        return ctypes.string_at(address, nbytes)

    def write(self, address, data, _stream):
        ctypes.memmove(address, data, len(data))

    def receive(self, _fill, _nbytes):
        return None

    def synchronize(self):
        """Nothing is ever pending."""

    def blas(self):
        return None

    def fft(self):
        return HostFft()

    def solver(self):
        return None

    def load(self, binary):
        return _Module(self, CodeObject(binary))

    def run(self, code, launch, packed):
        kernel = launch.kernel
        machine.run(code, kernel.symbol, launch.grid, kernel.threads, packed)
        if any((guard != _POISON).any() for pair in self._guards.values() for guard in pair):
            raise DeviceError(f"{kernel.name} wrote outside its arrays")
        self.ran.add(kernel.symbol)


class _Module:
    def __init__(self, backend, code):
        self._backend = backend
        self._code = code

    def launcher(self, launch):
        packer, packed = launch.prepack()

        def launcher(_stream, *values, then=()):
            self._backend.run(self._code, launch, packer.pack(*values) + packed[packer.size :])
            interrupts.atomically(then)

        return launcher
