"""Compiling kernels that nobody is waiting for.

It happens in a child process of the lowest priority: hiprtc compiles one source at a time, so a
thread would hold up the kernels that are needed now, and a process can be ended at any moment.
"""

from __future__ import annotations

import _thread
import atexit
import collections
import itertools
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rocarray import interrupts
from rocarray.backends import disk_cache
from rocarray.backends.base import Compiler
from rocarray.ir.kernel import Kernel
from rocarray.runtime.kernel_cache import Built, build_linked

if TYPE_CHECKING:
    from rocarray.backends.worker import Worker

_MAX_WAITING = 256
#: The orders that share a compile, most of whose time is fixed.
_MAX_TOGETHER = 16
_COMPILE_SECONDS = 600
#: The child ends after this long without work.
_IDLE_SECONDS = 10


class Order:
    """Kernels that were asked for."""

    def __init__(self, compiler: Compiler, kernels: Sequence[Kernel]) -> None:
        self.compiler = compiler
        self.kernels = kernels
        #: Set when they have compiled; also stored in the disk cache.
        self.built: Built | None = None


def _build(folder: Path | None, compiler: Compiler, kernels: Sequence[Kernel]) -> Built:
    """In the child, which may have started before the program chose its cache."""
    if folder:
        os.environ["ROCARRAY_CACHE_DIR"] = str(folder)
    return build_linked(compiler, kernels)


class _Service:
    def __init__(self) -> None:
        self.waiting: collections.deque[Order] = collections.deque()
        #: The main thread takes it directly: a signal handler can interrupt a Condition's `with`.
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.worker: Worker | None = None
        self.running = False

    def serve(self) -> None:
        from rocarray.backends.worker import Worker

        self.worker = worker = Worker(_COMPILE_SECONDS)
        while self._has_work():
            orders = [self.waiting[0]]
            try:
                if not worker.running:
                    worker.call(os.nice, 19)  # more orders arrive while the child starts
                orders = self._first_orders()
                kernels = {kernel.symbol: kernel for each in orders for kernel in each.kernels}
                built = worker.call(
                    _build, disk_cache.folder(), orders[0].compiler, [*kernels.values()]
                )
                for order in orders:
                    order.built = built
            except Exception as error:
                # The work goes on without them, and whoever waits for them sees the error.
                interrupts.pass_on(error)
            finally:
                with self.changed:
                    for _ in orders[: len(self.waiting)]:
                        self.waiting.popleft()
                    self.changed.notify_all()
        worker.stop()

    def _has_work(self) -> bool:
        with self.changed:
            self.running = bool(self.changed.wait_for(lambda: self.waiting, _IDLE_SECONDS))
            return self.running

    def _first_orders(self) -> list[Order]:
        with self.changed:
            first = list(itertools.islice(self.waiting, _MAX_TOGETHER))
        return list(itertools.takewhile(lambda each: each.compiler is first[0].compiler, first))


_service = _Service()


def request(compiler: Compiler, kernels: Sequence[Kernel]) -> Order | None:
    """Ask for kernels. None if too many are waiting already."""
    with _service.lock:
        if len(_service.waiting) >= _MAX_WAITING:
            return None
        if not _service.running:
            _service.running = True
            _thread.start_new_thread(_service.serve, ())  # `Thread.start` can be interrupted
        _service.waiting.append(order := Order(compiler, kernels))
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
