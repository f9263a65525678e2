"""The cpu device. See `Backend` for the methods. All its work is done when a call returns."""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
from collections.abc import Callable
from typing import Any

from rocarray import interrupts
from rocarray.backends import checking
from rocarray.backends.base import Backend, Blas, Compiler, Queues
from rocarray.backends.cpu.blas import HostBlas
from rocarray.backends.cpu.compiler import HostCompiler
from rocarray.backends.cpu.fft import HostFft
from rocarray.backends.cpu.module import HostModule, core_count, fibers
from rocarray.backends.cpu.queues import HostQueues

_HUGE_PAGE_BYTES = 2 << 20


def _c_library() -> ctypes.CDLL:
    """The C library, with the sanitizer's allocator and copy in front where it is in use."""
    library = fibers() if checking.sanitizing() else ctypes.CDLL(None)
    library.posix_memalign.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    library.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    library.memmove.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    library.free.argtypes = (ctypes.c_void_p,)
    return library


class CpuBackend:
    def __init__(self, arch: str | None) -> None:
        self.compiler: Compiler = HostCompiler(arch)
        self.queues: Queues = HostQueues()
        self.compute_units = core_count()
        self.model = _processor_name() + (f", emulating {arch}" if arch else "")
        self.model += ", sanitized" if checking.sanitizing() else ""
        self.model += f", shuffled by seed {seed}" if (seed := checking.shuffle_seed()) else ""
        self._libc = _c_library()

    def allocate(self, nbytes: int) -> int | None:
        # Linux grants more than it has, and kills the process when that is touched.
        if nbytes > self.memory_info()[1]:
            return None
        huge = nbytes >= 2 * _HUGE_PAGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE")
        address = ctypes.c_void_p()
        if self._libc.posix_memalign(
            ctypes.byref(address), _HUGE_PAGE_BYTES if huge else 256, nbytes
        ):
            return None
        if huge:
            self._libc.madvise(address, nbytes, mmap.MADV_HUGEPAGE)
        return address.value

    def free(self, address: int) -> None:
        self._libc.free(address)

    def memory_info(self) -> tuple[int, int]:
        total = os.sysconf("SC_PHYS_PAGES")
        free = os.sysconf("SC_AVPHYS_PAGES") if "SC_AVPHYS_PAGES" in os.sysconf_names else total
        return free * mmap.PAGESIZE, total * mmap.PAGESIZE

    def copy(self, address: int, source: int, nbytes: int, stream: int, /) -> None:
        self._libc.memmove(address, source, nbytes)

    upload = download = start_upload = start_download = copy

    def read(self, address: int, nbytes: int, stream: int, /) -> bytes:
        return ctypes.string_at(address, nbytes)

    def write(self, address: int, data: bytes, stream: int, /) -> None:
        self._libc.memmove(address, data, len(data))

    def receive(self, fill: Callable[[int], int | None], nbytes: int, /) -> None:
        """There is no copy to spare."""

    def allocate_pinned(self, nbytes: int, /) -> Any:
        return (ctypes.c_char * nbytes)() if nbytes <= self.memory_info()[1] else None

    def copy_from_peer(
        self, address: int, peer: Backend, source: int, nbytes: int, stream: int
    ) -> bool:
        return False

    def load(self, binary: bytes) -> HostModule:
        return HostModule(binary)

    def synchronize(self) -> None:
        """Nothing is ever pending."""

    def blas(self) -> Blas:
        return HostBlas()

    def fft(self) -> HostFft:
        return HostFft()

    def solver(self) -> None:
        return None

    def convolver(self) -> None:
        return None

    def features(self) -> dict[str, bool]:
        return {"blas": True, "fft": True, "solver": True, "convolution": False}


def _processor_name() -> str:
    try:
        with open("/proc/cpuinfo") as lines:
            return next(line for line in lines if "model name" in line).partition(":")[2].strip()
    except (OSError, StopIteration) as error:
        interrupts.pass_on(error)
        return platform.machine()
