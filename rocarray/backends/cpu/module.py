"""Loading host-compiled kernels, and spreading their blocks over the cores."""

from __future__ import annotations

import _ctypes
import ctypes
import faulthandler
import functools
import math
import os
import resource
import tempfile
import threading
import uuid
from collections.abc import Callable
from ctypes import c_char_p, c_uint, c_uint64, c_void_p

from rocarray import interrupts
from rocarray.backends import checking, disk_cache, source
from rocarray.backends.base import Launcher, RawLauncher
from rocarray.backends.cpu.compiler import HostCompiler
from rocarray.backends.errors import DeviceError
from rocarray.interrupts import Steps
from rocarray.ir.kernel import Grid, Launch
from rocarray.ir.target import MAX_BLOCK_THREADS

# Waking another thread takes about as long as one takes over this many bytes.
_BYTES_PER_WORKER = 1 << 20
# The same, in threads of a user's kernel, whose work is unknown.
_THREADS_PER_WORKER = 1 << 13


class _HostLaunch(ctypes.Structure):
    """RaHostLaunch of kernels/host/abi.h."""

    _fields_ = (
        ("runtime", c_void_p),
        ("grid", c_uint * 3),
        ("threads", c_uint),
        ("argument_bytes", c_uint64),
    )


class _RawLaunch(ctypes.Structure):
    """RaRawLaunch of kernels/host/raw_abi.h."""

    _fields_ = (
        ("runtime", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
    )


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


# Checked launches take turns, each on one thread: a seed then repeats its order, and sanitized
# kernels can keep their shared memory in plain variables.
_checked_launch = threading.RLock()


def _after_fork() -> None:
    global _checked_launch
    _checked_launch = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)


def _open_library(binary: bytes) -> ctypes.CDLL:
    """Load a private copy, which nobody can truncate while it is mapped."""
    if checking.sanitizing():
        return _open_for_good(binary)
    failure = None
    for folder in (None, disk_cache.folder()):  # the temporary folder may be mounted noexec
        try:
            # The loader recognizes libraries by path, so a path must never come twice.
            # `NamedTemporaryFile` has a destructor, which would discard a Ctrl-C.
            handle, path = tempfile.mkstemp(prefix=uuid.uuid4().hex, dir=folder)
            try:
                with open(handle, "wb") as file:
                    file.write(binary)
                return ctypes.CDLL(path)
            finally:
                os.unlink(path)
        except OSError as error:
            interrupts.pass_on(error)
            failure = failure or error
    raise DeviceError(f"a compiled kernel did not load: {failure}")


def _open_for_good(binary: bytes) -> ctypes.CDLL:
    """Load from a file that lasts as long as the process: a report reads its line numbers there."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with open(os.memfd_create("kernels"), "wb", closefd=False) as file:
        file.write(binary)
        file.flush()
        return ctypes.CDLL(f"/proc/self/fd/{file.fileno()}")


@functools.cache
def fibers() -> ctypes.CDLL:
    """The runtime of fibers and workers. Loading it starts the sanitizers, and brings them in."""
    compiler, text = HostCompiler(instrument=False), source.inline("host/fibers.cpp")
    name = disk_cache.file_name("fibers", compiler.identity + text, compiler.suffix)
    binary = disk_cache.read(name)
    if binary is None:
        binary = compiler.compile(text)
        disk_cache.write(name, binary)
    library = _open_library(binary)
    library.ra_spread.argtypes = (c_void_p, c_void_p, c_char_p, c_uint64, c_uint)
    library.ra_spread.restype = c_char_p
    c_uint64.in_dll(library, "ra_shuffle_seed").value = checking.shuffle_seed()
    if checking.sanitizing() and not faulthandler.is_enabled():
        faulthandler.enable(2, all_threads=False)  # a report ends with the Python line at fault
    return library


def _runtime(table: str = "ra_host_runtime") -> int:
    """The address of one of the fiber runtime's function tables."""
    return ctypes.addressof(c_void_p.in_dll(fibers(), table))


def _spread(
    name: str,
    entry: Callable[..., bytes | None],
    shape: object,
    arguments: bytes,
    blocks: int,
    parts: int,
    then: Steps = (),
) -> None:
    """Run a grid's blocks in `parts` shares, one of them on this thread."""
    if checking.sanitizing() or checking.shuffle_seed():
        with _checked_launch:
            whole = interrupts.call(entry, shape, arguments, 0, blocks)
            failure = interrupts.atomically(whole, then)
    elif parts == 1 and not then:
        failure = entry(shape, arguments, 0, blocks)
    else:
        shares = interrupts.call(fibers().ra_spread, entry, shape, arguments, blocks, parts)
        failure = interrupts.atomically(shares, then)
    if failure:
        raise DeviceError(f"{name}: {failure.decode(errors='replace')}")


class HostModule:
    """A shared library of kernels. Their launches finish before they return."""

    def __init__(self, binary: bytes) -> None:
        if checking.sanitizing():
            fibers()
        self._library = _open_library(binary)
        interrupts.finalize(self, interrupts.call(_ctypes.dlclose, self._library._handle))

    def launcher(self, launch: Launch) -> Launcher:
        kernel, (packer, packed) = launch.kernel, launch.prepack()
        pack, constants = packer.pack, packed[packer.size :]
        entry = self._entry(f"{kernel.symbol}_host")
        shape = ctypes.pointer(_HostLaunch(_runtime(), launch.grid, kernel.threads, len(packed)))
        blocks = math.prod(launch.grid)
        weight = launch.nbytes * (16 if kernel.cooperative else 1)
        parts = max(1, min(core_count(), blocks, weight // _BYTES_PER_WORKER))
        is_plain = parts == 1 and not (checking.sanitizing() or checking.shuffle_seed())
        # Without declared types, ctypes takes prepared arguments in half the time.
        bare, place = self._library[f"{kernel.symbol}_host"], ctypes.byref(shape.contents)
        bare.restype, first, last = c_char_p, c_uint64.from_param(0), c_uint64.from_param(blocks)

        def launcher(_stream: int, *values: float, then: Steps = ()) -> None:
            if then or not is_plain:
                _spread(kernel.name, entry, shape, pack(*values) + constants, blocks, parts, then)
            elif failure := bare(place, pack(*values) + constants, first, last):
                raise DeviceError(f"{kernel.name}: {failure.decode(errors='replace')}")

        launcher.__dict__["keeps_alive"] = self
        return launcher

    def _entry(self, symbol: str) -> Callable[..., bytes | None]:
        entry = self._library[symbol]
        entry.argtypes = (c_void_p, c_char_p, c_uint64, c_uint64)
        entry.restype = c_char_p
        return entry

    def raw_launcher(self, symbol: str, name: str) -> RawLauncher:
        entry, runtime, cores = self._entry(symbol), _runtime("ra_raw_runtime"), core_count()

        def launcher(_stream: int, grid: Grid, block: Grid, shared: int, arguments: bytes) -> None:
            blocks, threads = math.prod(grid), math.prod(block)
            # Blocks of one thread are there to loop, so each is worth a worker.
            worth = blocks if threads == 1 else blocks * threads // _THREADS_PER_WORKER
            shape = ctypes.byref(_RawLaunch(runtime, grid, block, shared))
            _spread(name, entry, shape, arguments, blocks, max(1, min(cores, blocks, worth)))

        launcher.__dict__["keeps_alive"] = self
        return launcher

    def attributes(self, symbol: str) -> dict[str, int]:
        return {"max_threads_per_block": MAX_BLOCK_THREADS}

    def address_of(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._library, symbol))
