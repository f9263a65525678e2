"""Making one GPU current, noticing that it is lost, and giving back what was made on it."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeAlias, TypeVar

from rocarray import interrupts
from rocarray.backends.errors import (
    DeviceError,
    DeviceUnavailableError,
    refuse_after_fork,
)
from rocarray.backends.gpu.driver import Driver

Release: TypeAlias = Callable[[], object]
_T = TypeVar("_T")


class OpenCapture(NamedTuple):
    driver: Driver
    thread: int
    #: Inside it the stream is not being captured. The graph goes on afterwards.
    pause: Callable[[], AbstractContextManager[None]]


#: By stream. In HIP, waiting for any GPU spoils them all.
captured: dict[int, OpenCapture] = {}
#: Held to add to `captured`, and to wait for a GPU because it is empty.
capture_lock = threading.Lock()


class GpuContext:
    """What all calls on one GPU go through."""

    def __init__(self, driver: Driver, index: int) -> None:
        self.driver = driver
        self.index = index
        #: Whether this is a forked child, to which the GPU does not belong.
        self.is_inherited = False
        os.register_at_fork(after_in_child=functools.partial(setattr, self, "is_inherited", True))
        #: With one GPU, nobody can make another one current behind our back.
        self.alone = driver.device_count() == 1
        #: What every call is told once the GPU has failed for good.
        self.lost: str | None = None
        #: Called once with this context and that message. A device sets it.
        self.on_loss: Callable[[GpuContext, str], None] = lambda _context, _message: None
        #: Each moves a library's handles off a stream that is about to be destroyed.
        self.stream_users: list[Callable[[int], None]] = []
        self._postponed: collections.deque[Release] = collections.deque()
        self._until_idle: collections.deque[Release] = collections.deque()

    @contextlib.contextmanager
    def current(self) -> Iterator[Driver]:
        """Make this GPU current, then give the previous one back: other libraries rely on it."""
        if self.is_inherited:
            refuse_after_fork()
        if self.lost:
            raise DeviceError(self.lost)
        previous = None
        try:
            previous = self.driver.enter(self.index)
            yield self.driver
        except (DeviceError, DeviceUnavailableError, MemoryError) as error:
            self.diagnose(error)
            raise
        finally:
            if previous is not None:
                self.leave(previous)

    def call(self, function: Callable[..., _T], *arguments: object) -> _T:
        """One call inside `current()`, which as a context manager costs more than most calls."""
        if self.is_inherited:
            refuse_after_fork()
        if self.lost:
            raise DeviceError(self.lost)
        previous = None
        try:
            previous = self.driver.enter(self.index)
            return function(*arguments)
        except (DeviceError, DeviceUnavailableError, MemoryError) as error:
            self.diagnose(error)
            raise
        finally:
            if previous is not None:
                self.leave(previous)

    @contextlib.contextmanager
    def setting_up(self, what: str, *, is_handle: bool = True) -> Iterator[None]:
        """Where a library, with this GPU current, can safely make a handle or a plan.

        ROCm's make synchronous copies, which spoil every capture. A handle may start hipBLASLt,
        which ends the process if such a copy or its allocation fails.
        """
        driver = self.driver
        if driver.handle_room is None:
            yield
            return
        if is_handle and (free := driver.room_for_libraries()) < driver.handle_room:
            raise MemoryError(
                f"{what} needs {driver.handle_room >> 20} MiB free to start, and GPU {self.index} "
                f"has {free >> 20} MiB. Delete arrays, or use it once before memory is full."
            )
        with capture_lock, contextlib.ExitStack() as pauses:
            for capture in [each for each in list(captured.values()) if each.driver is driver]:
                if capture.thread != threading.get_ident():
                    raise RuntimeError(
                        f"{what} cannot prepare new work while another thread captures a graph. "
                        "Run the same operation once before the capture."
                    )
                pauses.enter_context(capture.pause())
            yield

    def leave(self, previous: int) -> None:
        """The work is queued by now, and a caller that saw an exception might repeat it."""
        try:
            self.driver.leave(previous)
        except DeviceError as error:
            self._warn(f"GPU {self.index} stays the current one", error)

    def diagnose(self, error: Exception) -> None:
        """After a failure, with this GPU current: raise if it is for good.

        Statuses do not tell: libraries translate them, and HIP has no special ones.
        """
        if not self.lost and self.driver.is_lost():
            self.lost = (
                f"GPU {self.index} is lost, and its arrays with it: {error}. An earlier kernel "
                "faulted, or the GPU was reset. Restart the process to use it again."
            )
            self.on_loss(self, self.lost)
        self.driver.forget_error()
        if self.lost:
            raise DeviceError(self.lost) from None

    def release(self, call: Release) -> None:
        """Make a call that frees something. A failure is only a warning.

        A call that fails is not repeated, since it may have done half its work.
        """
        began = False
        try:
            with self.current():
                began = True
                call()
        except DeviceUnavailableError:
            pass  # a forked child has nothing to free
        except (DeviceError, MemoryError) as error:
            interrupts.pass_on(error)
            if not (began or self.lost):
                self._postponed.append(call)
            self._warn("something was not freed", error)

    def release_after(self, owner: object, call: Release, *, when_idle: bool = False) -> None:
        """Once `owner` is destroyed, have `catch_up` make the call.

        `when_idle` also waits for the work that is queued, and for any capture to end.
        """
        waiting = self._until_idle if when_idle else self._postponed
        interrupts.finalize(owner, interrupts.call(waiting.append, call))

    def release_postponed(self) -> None:
        """Make the releases that are due and need no wait."""
        if self._postponed:
            for call in _taken(self._postponed):
                self.release(call)

    def catch_up(self) -> None:
        """Make all the releases that are due."""
        self.release_postponed()
        if self._until_idle and not captured and not capture_lock.locked():
            with capture_lock:
                self._release_when_idle(_taken(self._until_idle))

    def _release_when_idle(self, due: list[Release]) -> None:
        try:
            if not captured:
                with self.current() as driver:
                    driver.synchronize()
                while due:
                    self.release(due.pop())
        except DeviceUnavailableError:
            pass
        except DeviceError as error:
            self._warn("something was not freed", error)
        finally:
            self._until_idle.extend(due)

    def _warn(self, outcome: str, error: Exception) -> None:
        if not (self.lost or self.driver.is_lost()):  # or else the next call says so
            warnings.warn(f"rocarray: {outcome}, because {error}", RuntimeWarning, stacklevel=2)


def _taken(calls: collections.deque[Release]) -> list[Release]:
    """Empty a queue that finalizers and other threads are using too."""
    taken = []
    with interrupts.suppress(IndexError):
        while calls:
            taken.append(calls.popleft())
    return taken
