"""Compiling kernels that nobody is waiting for.

It happens in a child process of the lowest priority: hiprtc compiles one source at a time, so a
thread would hold up the kernels that are needed now, and a process can be ended at any moment.
"""

from __future__ import annotations

import _thread
import atexit
import collections
import os
import threading
from typing import TYPE_CHECKING

from rocarray.backends.base import Compiler
from rocarray.ir.kernel import Kernel
from rocarray.runtime.kernel_cache import build

if TYPE_CHECKING:
    from rocarray.backends.worker import Worker

_MAX_WAITING = 64
_COMPILE_SECONDS = 600
#: The child ends after this long without work.
_IDLE_SECONDS = 10


class Order:
    """One kernel that was asked for."""

    def __init__(self, compiler: Compiler, kernel: Kernel) -> None:
        self.compiler = compiler
        self.kernel = kernel
        #: Set when it has compiled; also stored in the disk cache.
        self.binary: bytes | None = None


def _build_gently(compiler: Compiler, kernel: Kernel) -> bytes:
    os.nice(19)
    return build(compiler, [kernel])


class _Service:
    def __init__(self) -> None:
        self.waiting: collections.deque[Order] = collections.deque()
        #: The main thread takes it directly: a signal handler can interrupt a Condition's `with`.
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.worker: Worker | None = None
        self.running = False

    def serve(self) -> None:
        from rocarray.backends.worker import Worker, WorkerError

        self.worker = worker = Worker(_COMPILE_SECONDS)
        while order := self._next():
            try:
                order.binary = worker.call(_build_gently, order.compiler, order.kernel)
            except (WorkerError, OSError):
                pass  # the work goes on unfused; ROCARRAY_FUSE=always shows the error
            finally:
                with self.changed:
                    self.waiting.popleft()
                    self.changed.notify_all()
        worker.stop()

    def _next(self) -> Order | None:
        with self.changed:
            self.running = bool(self.changed.wait_for(lambda: self.waiting, _IDLE_SECONDS))
            return self.waiting[0] if self.running else None


_service = _Service()


def request(compiler: Compiler, kernel: Kernel) -> Order | None:
    """Ask for a kernel. None if too many are waiting already."""
    with _service.lock:
        if len(_service.waiting) >= _MAX_WAITING:
            return None
        if not _service.running:
            _service.running = True
            _thread.start_new_thread(_service.serve, ())  # `Thread.start` can be interrupted
        _service.waiting.append(order := Order(compiler, kernel))
        _service.changed.notify_all()
    return order


def wait() -> bool:
    """Wait for every kernel that was asked for. Returns whether there was any."""
    with _service.lock:
        was_busy = bool(_service.waiting)
        _service.changed.wait_for(lambda: not _service.waiting)
    return was_busy


def _forget() -> None:
    global _service
    _service = _Service()


@atexit.register
def _abandon() -> None:
    """A program that has finished does not wait for kernels that it will never run."""
    with _service.lock:
        while len(_service.waiting) > 1:
            _service.waiting.pop()
    if _service.worker:
        _service.worker.kill()


os.register_at_fork(after_in_child=_forget)
