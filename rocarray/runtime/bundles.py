"""Joining a loop's brief launches into a few, since each costs the host more than the device.

The kernels that are often launched briefly become the members of one bundle, which is compiled in
the background. From then on their launches are only written down, and held; see held.py.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Protocol

from rocarray import caches, interrupts
from rocarray.backends.base import Compiler, Launcher
from rocarray.interrupts import Steps
from rocarray.ir import bundle
from rocarray.ir.kernel import Kernel, Launch
from rocarray.runtime import background, blocks
from rocarray.runtime.blocks import Queue
from rocarray.runtime.held import Held
from rocarray.runtime.kernel_cache import MAX_LOADED, KernelCache

#: A kernel joins after this many launches. Each time that it has to make way, it needs twice that.
HOT_RUNS = 256
MAX_MEMBERS = 24
#: A longer record would leave room for too few others.
_MAX_WORDS = 64


class Send(Protocol):
    """Queues a launch, given all its arguments. No profile or capture may be open."""

    def __call__(self, queue: Queue, values: Sequence[float], then: Steps = (), /) -> None: ...


def direct(launcher: Launcher) -> Send:
    def send(queue: Queue, values: Sequence[float], then: Steps = (), /) -> None:
        if then:
            launcher(queue.handle, *values, then=then)
        else:
            launcher(queue.handle, *values)

    return send


class _Member:
    __slots__ = ("due", "has_joined", "kernel", "runs")

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.has_joined = False
        self.runs, self.due = 0, HOT_RUNS


class Bundler:
    """One device's choice of members."""

    def __init__(
        self,
        held: Held,
        compiler: Compiler,
        kernels: KernelCache,
        load: Callable[[Launch], Launcher],
    ) -> None:
        self._held, self._compiler, self._kernels, self._load = held, compiler, kernels, load
        self._known: dict[str, _Member] = {}
        #: Those that have joined, oldest first, and those of the bundle that is being compiled.
        self._members: list[_Member] = []
        self._next: list[_Member] = []
        self._order: background.Order | None = None

    def sender(self, launch: Launch, launcher: Launcher) -> Send:
        kernel, held, alone = launch.kernel, self._held, direct(launcher)
        if not launch.is_brief or kernel.threads == 1 or bundle.words_of(kernel) > _MAX_WORDS:
            return alone
        member = self._known.get(kernel.symbol) or caches.remember(
            self._known, kernel.symbol, _Member(kernel), MAX_LOADED
        )
        (packer, packed), head = launch.prepack(), bundle.head_of(kernel)
        pack, tail = packer.pack, packed.ljust(8 * bundle.words_of(kernel), b"\0")[packer.size :]
        size = len(head) + packer.size + len(tail)

        def send(queue: Queue, values: Sequence[float], then: Steps = (), /) -> None:
            if queue.stream:
                return alone(queue, values, then)
            with held.lock:
                if member.has_joined:
                    record = head + pack(*values) + tail
                    if held.room < size or held.is_starting:
                        held.start()
                    # No call comes between these steps, and so no signal handler does.
                    held.records += (record,)
                    held.room, held.latest, _ = held.room - size, (launcher, values), [*then]
                    return None
            member.runs += 1
            if member.runs >= member.due:
                with interrupts.suppress(MemoryError):
                    self._advance(member)
            return alone(queue, values, then)

        return send

    def _advance(self, hot: _Member) -> None:
        """Ask for a bundle with the kernels that have become hot, or take it if it is there."""
        with blocks.lock:
            if self._order is None:
                known = dict.fromkeys([*self._known.values(), hot])
                new = [each for each in known if not each.has_joined and 4 * each.runs >= each.due]
                self._next = (self._members + new)[-MAX_MEMBERS:]
                kernel = self._next_kernel()
                # This may come at any launch, and `os` and `pathlib` hide some exceptions.
                if interrupts.run_whole(functools.partial(self._kernels.load_if_built, kernel)):
                    self._switch()
                else:
                    self._order = background.request(self._compiler, [kernel])
            elif built := self._order.built:
                kernels = self._order.kernels
                interrupts.run_whole(functools.partial(self._kernels.adopt, kernels, built))
                self._switch()

    def _next_kernel(self) -> Kernel:
        distinct = {member.kernel.symbol: member.kernel for member in self._next}
        return bundle.bundle_of(frozenset(distinct.values()))

    def _switch(self) -> None:
        launcher, held = self._load(bundle.launch_of(self._next_kernel())), self._held
        with held.lock:
            held.start()
            for member in set(self._members) - set(self._next):
                member.has_joined, member.runs, member.due = False, 0, 2 * member.due
            held.bundle, self._members, self._order = launcher, self._next, None
            for member in self._members:
                member.has_joined = True
