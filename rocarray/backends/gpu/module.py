"""A binary loaded on one GPU, and launching its kernels."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import threading
from itertools import starmap
from typing import Any

from rocarray import interrupts
from rocarray.backends.base import ATTRIBUTES, Launcher, RawLauncher
from rocarray.backends.errors import DeviceError, refuse_after_fork
from rocarray.backends.gpu.context import GpuContext
from rocarray.backends.gpu.driver import Driver
from rocarray.interrupts import Steps
from rocarray.ir.kernel import MAX_ARGUMENT_BYTES, Grid, Launch


class GpuModule:
    """See `Module` for the methods."""

    def __init__(self, context: GpuContext, binary: bytes) -> None:
        self.context = context
        with context.current() as driver:
            self.handle = driver.load(binary)
        self.functions: dict[str, Any] = {}
        # HIP may read the image until the first launch, so the finalizer holds it.
        unload = functools.partial(_unload, driver, self.handle, binary)
        context.release_after(self, unload, when_idle=True)

    def _function(self, symbol: str) -> Any:
        if symbol not in self.functions:
            with self.context.current() as driver:
                self.functions[symbol] = driver.function(self.handle, symbol)
        return self.functions[symbol]

    def launcher(self, launch: Launch) -> Launcher:
        context = self.context
        driver = context.driver
        kernel = launch.kernel
        function = self._function(kernel.symbol)

        packer, packed = launch.prepack()
        arguments = ctypes.create_string_buffer(packed, len(packed))
        words = _extra_list(driver, arguments)
        extra = driver.wrap_extra(ctypes.addressof(words))

        x, y, z = launch.grid
        threads, pack_into, start = kernel.threads, packer.pack_into, driver.launch
        alone, index = context.alone, context.index
        # The driver reads `arguments` with the GIL released.
        lock = threading.Lock()

        shape = (ctypes.c_void_p(int(function)), x, y, z, threads, 1, 1, 0)

        def start_then(stream: int | None, then: Steps) -> Any:
            call = (*shape, stream and ctypes.c_void_p(stream), None, words)
            return interrupts.atomically(starmap(driver.plain_launch, (call,)), then)

        def launcher(handle: int, *values: float, then: Steps = ()) -> None:
            stream = handle or None  # the bindings convert None faster than 0
            with lock:
                pack_into(arguments, 0, *values)
                # A thread's first CUDA launch is refused for want of a context, and repeated.
                if alone and not (
                    start_then(stream, then)
                    if then
                    else start(function, x, y, z, threads, 1, 1, 0, stream, 0, extra)[0]
                ):
                    return
                # `context.current()` written out: as a context manager it costs more than the rest.
                if context.is_inherited:
                    refuse_after_fork()
                previous = None
                try:
                    if alone:
                        driver.forget_error()
                    previous = driver.enter(index)
                    if status := start_then(stream, then):
                        driver.check(_launching(driver, kernel.name), status)
                except DeviceError as error:
                    context.diagnose(error)
                    raise
                finally:
                    if previous is not None:
                        context.leave(previous)

        launcher.__dict__["keeps_alive"] = self, words
        return launcher

    def raw_launcher(self, symbol: str, name: str) -> RawLauncher:
        context, function, lock = self.context, self._function(symbol), threading.Lock()
        driver = context.driver
        arguments = ctypes.create_string_buffer(MAX_ARGUMENT_BYTES)
        words = _extra_list(driver, arguments)
        listed = driver.wrap_extra(ctypes.addressof(words))
        allowed = 0

        def launcher(handle: int, grid: Grid, block: Grid, shared: int, packed: bytes) -> None:
            nonlocal allowed
            call = (function, *grid, *block, shared, handle or None, 0, listed if packed else 0)
            if context.is_inherited:
                refuse_after_fork()
            with lock:
                arguments.raw, words[5] = packed, len(packed)
                if context.alone and shared <= allowed and not driver.launch(*call)[0]:
                    return
                with context.current():
                    if context.alone:
                        driver.forget_error()
                    if shared > allowed:
                        driver.allow_shared(function, shared)
                        allowed = shared
                    (status,) = driver.launch(*call)
                    if status:
                        self._refuse(symbol, name, math.prod(block), status)

        return launcher

    def _refuse(self, symbol: str, name: str, threads: int, status: int) -> None:
        driver = self.context.driver
        try:
            driver.check(_launching(driver, name), status)
        except DeviceError:
            with contextlib.suppress(DeviceError):
                if threads > (most := self.attributes(symbol)["max_threads_per_block"]):
                    raise ValueError(
                        f"{name}: its __launch_bounds__ or its registers allow {most} threads in "
                        f"a block, not {threads}"
                    ) from None
            raise

    def attributes(self, symbol: str) -> dict[str, int]:
        function = self._function(symbol)
        with self.context.current() as driver:
            return {name: driver.attribute(function, at) for at, name in enumerate(ATTRIBUTES)}

    def address_of(self, symbol: str) -> int:
        with self.context.current() as driver:
            return driver.address_of(self.handle, symbol)


def _extra_list(driver: Driver, arguments: ctypes.Array[ctypes.c_char]) -> Any:
    """[BUFFER_POINTER, arguments, BUFFER_SIZE, &size, END], followed by the size itself."""
    words = (ctypes.c_uint64 * 6)(1, ctypes.addressof(arguments), 2, 0, driver.extra_end)
    words[3], words[5] = ctypes.addressof(words) + 40, len(arguments)
    return words


def _launching(driver: Driver, kernel: str) -> str:
    return f"{driver.launch_name} of {kernel}"


def _unload(driver: Driver, handle: Any, _image: bytes) -> None:
    driver.unload(handle)
