"""The brief launches that a device holds back, so as to start them as one; see bundles.py.

They belong to the default stream. Asking for any stream's handle starts them, and so does a wait
for the device. The driver therefore sees all work in the program's order.
"""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable, Sequence

from rocarray.backends.base import Launcher
from rocarray.interrupts import Steps
from rocarray.ir.bundle import CAPACITY


class Held:
    __slots__ = ("_emptying", "bundle", "is_starting", "latest", "lock", "records", "room")

    #: Starts the records.
    bundle: Launcher
    #: The last record's own launcher and arguments, which are faster if it stays alone.
    latest: tuple[Launcher, Sequence[float]]

    def __init__(self) -> None:
        self.records: list[bytes] = []
        #: The bytes that may still be added to them.
        self.room = CAPACITY
        self.lock = threading.RLock()
        self.is_starting = False
        refill = functools.partial(setattr, self, "room", CAPACITY)
        self._emptying: list[Callable[[], None]] = [self.records.clear, refill]

    def start(self) -> None:
        """The records stay listed until the driver has them, so that other threads wait for it."""
        with self.lock:
            if not (records := self.records):
                return
            if self.is_starting:
                raise RuntimeError(
                    "a signal handler has used an array while its device was starting work; let "
                    "the handler set a flag or raise, and use the array after it has returned"
                )
            emptied: Steps = map(operator.call, self._emptying)
            try:
                self.is_starting = True
                if len(records) == 1:
                    self.latest[0](0, *self.latest[1], then=emptied)
                else:
                    self.bundle(0, b"".join(records), then=emptied)
            finally:
                self.is_starting = False

    def after_fork(self) -> None:
        self.lock, self.is_starting = threading.RLock(), False
