"""Copies between the host and one GPU. See `Backend` for the methods.

A GPU reads and writes only page-locked memory of the host. A driver takes other memory through a
buffer of its own on one thread, and that thread is the limit. So here several share a long copy.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from rocarray import interrupts
from rocarray.backends.base import MAX_READ_BYTES
from rocarray.backends.errors import DeviceError
from rocarray.backends.gpu.context import GpuContext
from rocarray.backends.gpu.driver import Direction

#: Each thread's page-locked buffer. A shorter copy is over before the threads have woken.
_SLOT_BYTES, _LEAST_SHARED = 2 << 20, 16 << 20
_MOST_THREADS = 8
_Page = ctypes.c_char * MAX_READ_BYTES


class GpuCopies:
    def __init__(self, context: GpuContext) -> None:
        self._context, self._driver = context, context.driver
        #: What small copies pass through, each with its address, while no thread uses them.
        self._pages: list[tuple[int, Any]] = []
        self._threads = min(_MOST_THREADS, len(os.sched_getaffinity(0)))
        self._workers = concurrent.futures.ThreadPoolExecutor(_MOST_THREADS, "rocarray copy")
        #: The address of the threads' buffers, which one copy at a time may use.
        self._slots: int | None = None
        self._slots_lock = threading.Lock()

    def allocate_pinned(self, nbytes: int) -> Any:
        context = self._context
        context.catch_up()
        if not (address := context.call(self._driver.allocate_pinned, nbytes)):
            return None
        memory = (ctypes.c_char * nbytes).from_address(address)
        free = functools.partial(self._driver.free_pinned, address)
        context.release_after(memory, free, when_idle=True)  # a copy may be under way
        return memory

    def upload(self, address: int, host: int, nbytes: int, stream: int) -> None:
        self._copy(address, host, nbytes, "upload", stream)

    def download(self, host: int, address: int, nbytes: int, stream: int) -> None:
        self._copy(host, address, nbytes, "download", stream)

    def start_upload(self, address: int, host: int, nbytes: int, stream: int) -> None:
        self._context.call(self._driver.copy, address, host, nbytes, "upload", stream)

    def start_download(self, host: int, address: int, nbytes: int, stream: int) -> None:
        self._context.call(self._driver.copy, host, address, nbytes, "download", stream)

    def read(self, address: int, nbytes: int, stream: int) -> bytes:
        if nbytes > MAX_READ_BYTES:
            raise ValueError(f"read: takes up to {MAX_READ_BYTES} bytes, not {nbytes}")
        host, memory = page = self._take_page()
        try:
            arguments = (host, address, nbytes, "download")
            self._context.call(self.finish, self._driver.copy, arguments, stream)
            found: bytes = memory[:nbytes]
            return found
        finally:
            self._pages.append(page)

    def write(self, address: int, data: bytes, stream: int) -> None:
        host, memory = page = self._take_page()
        try:
            memory.raw = data
            arguments = (address, host, len(data), "upload")
            self._context.call(self.finish, self._driver.copy, arguments, stream)
        finally:
            self._pages.append(page)

    def receive(self, fill: Callable[[int], int | None], nbytes: int) -> bytes | None:
        host, memory = page = self._take_page()
        found = None
        if memory.is_pinned and (stream := fill(host)) is not None:
            self._context.call(self._driver.finish_stream, stream)
            found = memory[:nbytes]
        self._pages.append(page)  # but not after an error, when a kernel may yet write it
        return found

    def _take_page(self) -> tuple[int, Any]:
        try:
            return self._pages.pop()
        except IndexError as error:
            interrupts.pass_on(error)
        pinned = self._context.call(self._driver.allocate_pinned, MAX_READ_BYTES)
        memory: Any = _Page.from_address(pinned) if pinned else _Page()
        memory.is_pinned = bool(pinned)
        return ctypes.addressof(memory), memory

    def finish(self, copy: Callable[..., None], arguments: tuple[object, ...], stream: int) -> None:
        """Queue a copy and wait, with this GPU current.

        Neither vendor promises that a copy of pageable memory has ended when its call returns.
        """
        try:
            copy(*arguments, stream)
            self._driver.finish_stream(stream)
        except BaseException:
            # The caller is about to drop memory that the copy may still use.
            with contextlib.suppress(DeviceError):
                self._driver.finish_stream(stream)
            raise

    def _whole(self, to: int, source: int, nbytes: int, way: Direction, stream: int) -> None:
        self._context.call(self.finish, self._driver.copy, (to, source, nbytes, way), stream)

    def _copy(self, to: int, source: int, nbytes: int, way: Direction, stream: int) -> None:
        is_long, host = nbytes >= _LEAST_SHARED, source if way == "upload" else to
        if is_long and self._threads > 1 and not self._context.call(self._driver.is_pinned, host):
            # No signal may end the call while other threads use the caller's memory.
            shared = functools.partial(self._share, to, source, nbytes, way, stream)
            if interrupts.run_whole(shared):
                return
        self._whole(to, source, nbytes, way, stream)

    def _share(self, to: int, source: int, nbytes: int, way: Direction, stream: int) -> bool:
        """False if the buffers cannot be had. Their user may be waiting behind a long kernel."""

        def move(slot: int, starts: Iterator[int]) -> None:
            for start in starts:
                count = min(_SLOT_BYTES, nbytes - start)
                if way == "upload":
                    ctypes.memmove(slot, source + start, count)
                    self._whole(to + start, slot, count, way, stream)
                else:
                    self._whole(slot, source + start, count, way, stream)
                    ctypes.memmove(to + start, slot, count)

        if not self._slots_lock.acquire(blocking=False):
            return False
        others: list[concurrent.futures.Future[None]] = []
        try:
            self._slots = first = self._slots or self._context.call(
                self._driver.allocate_pinned, self._threads * _SLOT_BYTES
            )
            if not first:
                return False
            starts = iter(range(0, nbytes, _SLOT_BYTES))
            with contextlib.suppress(RuntimeError):  # at exit, Python starts no more threads
                for n in range(1, self._threads):
                    others.append(self._workers.submit(move, first + n * _SLOT_BYTES, starts))
            move(first, starts)
            for each in others:
                each.result()
            return True
        finally:
            concurrent.futures.wait(others)
            self._slots_lock.release()
