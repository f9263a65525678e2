"""A tape: launches that are kept instead of run, and can later be pointed at any memory.

While one is recorded, its thread works on a queue of its own. Buffers made there bear that queue's
token. Any other buffer passes `Pool.note_use` first, which enters it in `Tape.outside`. Small
arrays are scheduled as large ones are, since only the number of launches will count.
"""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from rocarray import interrupts
from rocarray.core.addresses import Plan, Ready
from rocarray.interrupts import Steps
from rocarray.runtime import blocks, open_captures
from rocarray.runtime.blocks import Arena, Buffer, Capture, FreeList, Queue, Source, Token
from rocarray.runtime.device import Device

_T = TypeVar("_T")
_NEVER_RUN = "was made in a call of a jitted function that raised; make it again"


@dataclasses.dataclass(eq=False)
class Slot:
    """Memory that launches use: a buffer from outside, or a block that new ones held in turn."""

    number: int
    #: The size of the block. 0 for a buffer from outside.
    nbytes: int = 0
    #: The half-open range of its bytes that launches were given.
    low: int = 1 << 62
    high: int = -(1 << 62)
    is_written: bool = False


class Step(NamedTuple):
    plan: Plan
    #: For each address that the plan takes: a slot's number, and the bytes from the slot's start.
    places: tuple[tuple[int, int], ...]
    numbers: tuple[Any, ...]


class Tape:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.steps: list[Step] = []
        #: The first stands for a null pointer.
        self.slots = [Slot(0)]
        #: The buffers that were made before the recording, or apart from it.
        self.outside: dict[Buffer, Slot] = {}
        self._blocks: dict[tuple[int, int], Slot] = {}
        #: No WeakKeyDictionary, whose callbacks would discard a signal handler's exception.
        self._made: dict[weakref.ref[Buffer], Slot] = {}
        self._own_queue = device.pool.current.queue
        self.queue = Queue(self._own_queue.arena, device.pool.held)
        self.queue.capture = self.capture = Capture()

    def record(self, work: Callable[[], _T]) -> _T:
        """Call `work`, and keep its launches, with those for the values that outlive it."""
        self.capture.tape = self
        begin, end = open_captures.around_tape(self.queue, self.device.pool)
        try:
            begin()
            result = work()
            if self.device.backlog is not None:
                self.device.backlog.flush(self.queue, everything=True)
            while self.capture.endings:
                self.capture.endings.pop()()
            self._require_no_stray_work()
        finally:
            end()
        return result

    def apart(self, work: Callable[[], _T]) -> _T:
        """Do `work` for real, in the midst of the recording."""
        current = self.device.pool.current
        try:
            current.queue, current.is_storing = self._own_queue, True
            return work()
        finally:
            current.queue, current.is_storing = self.queue, False

    def survivors(self) -> dict[Buffer, Slot]:
        """The buffers that were made in the recording, were given to a launch, and still exist."""
        return {x: slot for each, slot in self._made.items() if (x := each()) is not None}

    def abandon(self) -> None:
        """Let every use of an array that was made in the recording raise, since it has no value."""
        never_run = FreeList(Arena(self.queue.stream, of_graph=True), 0)
        with blocks.lock:
            deferred = self.queue.left_deferred + self.queue.deferred
            waiting = [x for each in deferred if (x := each()) is not None]
            for buffer in (*self.survivors(), *waiting):
                buffer.job, buffer.inputs, buffer.depth, buffer.queue = None, (), 0, None
                buffer.free_list, buffer.token = never_run, Token()
                blocks.notes_of(buffer).read_only = _NEVER_RUN

    def meet(self, buffer: Buffer) -> None:
        """Note a buffer from outside. Holding it keeps any result from taking over its memory."""
        if buffer not in self.outside:
            self.outside[buffer] = self._new_slot(0)

    def slot_of(self, buffer: Buffer) -> Slot:
        """Of a buffer that has its memory."""
        if buffer not in self.outside and buffer.token is not self.queue.token:
            self.meet(buffer)
        if slot := self.outside.get(buffer):
            return slot
        assert buffer.free_list is not None
        block = (buffer.address, buffer.free_list.size)
        if block not in self._blocks:
            self._blocks[block] = self._new_slot(block[1])
        self._made[weakref.ref(buffer)] = slot = self._blocks[block]
        return slot

    def _new_slot(self, nbytes: int) -> Slot:
        self.slots.append(slot := Slot(len(self.slots), nbytes, is_written=nbytes > 0))
        return slot

    def add(
        self, plan: Plan, sources: Sequence[Source | None], writes: int, numbers: Sequence[Any]
    ) -> None:
        """Keep a call of `plan`, which writes the first few of `sources`.

        It is called now too, with all that it queues discarded. So it compiles, checks and asks
        what it needs to, and raises if it needs the host.
        """
        self._require_no_stray_work()
        try:
            plan(*[each[0].address + each[1] if each else 0 for each in sources], *numbers)
            if not self.capture.work:
                return
        finally:
            self.capture.work.clear()
        places = [self._place(each, n < writes) for n, each in enumerate(sources)]
        self.steps.append(Step(plan, tuple(places), tuple(numbers)))

    def add_generated(
        self, ready: Ready, sources: Sequence[Source], numbers: Sequence[float], then: Steps
    ) -> None:
        """Only the first result of generated work can be a buffer from outside."""
        self.add(ready.start, sources, 1, numbers)
        interrupts.atomically(then)

    def _place(self, source: Source | None, is_written: bool) -> tuple[int, int]:
        if source is None:
            return 0, 0
        buffer, offset, layout = source
        slot = self.slot_of(buffer)
        slot.low = min(slot.low, offset + layout.low)
        slot.high = max(slot.high, offset + layout.high)
        slot.is_written |= is_written
        return slot.number, offset

    def _require_no_stray_work(self) -> None:
        if self.capture.work:
            raise RuntimeError("jit: work was queued without `launch`, so it cannot be repeated")


def play(steps: Sequence[Step], starts: Sequence[int]) -> None:
    """Queue a tape's launches, given the address at which each slot starts."""
    for plan, places, numbers in steps:
        plan(*[starts[slot] + offset for slot, offset in places], *numbers)
