"""Kernels that the interpreter stands in for, and when each is compiled after all."""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import Iterator

from rocarray.core import policy
from rocarray.ir.kernel import Kernel
from rocarray.runtime import background
from rocarray.runtime.blocks import observers
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import traces

#: Those that were met last.
_latest: collections.deque[weakref.ref[Missing]] = collections.deque(maxlen=64)
_insisting: list[None] = []


def must_wait(device: Device) -> bool:
    """Whether only a statement's own kernel will do: a graph keeps it, and a profile times it."""
    is_watched = len(observers) > len(traces)
    return is_watched or bool(_insisting) or device.plans_only or policy.settings.mode == "always"


@contextlib.contextmanager
def own_kernels() -> Iterator[None]:
    """Let no interpreter stand in, in any thread, as a check of those kernels needs."""
    _insisting.append(None)
    try:
        yield
    finally:
        _insisting.pop()


class Missing:
    """A statement's own kernels, which are not built, and what running without them has cost."""

    def __init__(self, device: Device, kernels: tuple[Kernel, ...]) -> None:
        self._device, self._kernels = device, kernels
        self._order: background.Order | None = None
        self._is_due = self._was_sought = False
        self._runs, self._lost = 0, 0.0
        #: The seconds that the next run will lose.
        self.cost = 0.0
        _latest.append(weakref.ref(self))

    def is_due(self) -> bool:
        """Whether to use the kernels from now on. If not, the caller runs the stand-in once."""
        if self._is_due or must_wait(self._device):
            return True
        self._runs += 1
        self._lost += self.cost
        is_costly = self._runs > 1 and self._lost >= policy.WORTH_COMPILING_SECONDS
        if self._order is not None:
            if self._order.built:
                self._device.kernels.adopt(self._kernels, self._order.built)
                self._is_due = True
        elif is_costly or self._runs >= policy.HOT_RUNS:
            # Another statement may have built them since. Asking the disk is slow, so only once.
            if not self._was_sought:
                self._was_sought = True
                self._is_due = all(map(self._device.kernels.load_if_built, self._kernels))
            self.request()
        # On a busy machine the background compiler may never get a turn.
        self._is_due |= self._lost >= policy.WORTH_WAITING_SECONDS
        return self._is_due

    def request(self) -> None:
        device = self._device
        if self._order is None and not all(map(device.kernels.is_loaded, self._kernels)):
            self._order = background.request(device.backend.compiler, self._kernels)


def request_latest() -> None:
    """Ask for the kernels of the latest statements, however seldom those have run."""
    for reference in list(_latest):
        if each := reference():
            each.request()
