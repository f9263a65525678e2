"""Running a tape on a call's arrays, as one graph wherever that pays.

A graph's addresses are fixed. Small inputs and results are therefore copied into and out of memory
that the replay keeps. Large ones are used where they lie: the pool hands out the same blocks again
and again, so a few graphs serve most calls, and for the others the launches are made one by one.
"""

from __future__ import annotations

import enum
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rocarray import caches, interrupts
from rocarray.backends.errors import DeviceError
from rocarray.core import hazards, storage
from rocarray.core.launch import launch
from rocarray.core.tape import Slot, Tape, play
from rocarray.ir.dtypes import uint8
from rocarray.ir.layout import Layout, layout_of
from rocarray.primitives import staging
from rocarray.runtime.graph import capture_launches
from rocarray.transforms.numbers import NUMBER_BYTES

#: Fewer launches cost no more than a graph with a copy before it and after it.
_LEAST_STEPS = 4
#: A graph shortens the gap between kernels by about 1 us, which is nothing beside so many bytes.
_MAX_BYTES_PER_STEP = 256 << 20
#: The bytes that are worth copying to save one launch: on a GPU, on the plain cpu.
_BYTES_PER_STEP = [256 << 10, 4 << 10]
_MAX_KEPT_BYTES = 16 << 20
_MAX_GRAPHS, _MAX_SIGHTINGS = 8, 64
_ALIGNMENT = 256


class Role(enum.Enum):
    #: An array of the signature.
    INPUT = enum.auto()
    #: Memory from outside that is the same at each call.
    FIXED = enum.auto()
    NUMBER = enum.auto()
    RESULT = enum.auto()
    TEMPORARY = enum.auto()


class Use(NamedTuple):
    """What a slot is to each call."""

    slot: Slot
    role: Role
    #: The bytes from the slot's start to the first element of the array that stands for it.
    anchor: int = 0
    #: Whether launches may be given a copy of its bytes, which is then copied back.
    may_copy: bool = True
    #: Whether launches reach elements that this array does not show.
    is_wider: bool = False


class Replay:
    def __init__(self, tape: Tape, uses: Sequence[Use]) -> None:
        self._device = device = tape.device
        self._steps, self._capture = tape.steps, tape.capture
        count = len(tape.steps)
        self._wants_graph = _LEAST_STEPS <= count > tape.capture.nbytes // _MAX_BYTES_PER_STEP
        budget = min(count * _BYTES_PER_STEP[device.target.serial], _MAX_KEPT_BYTES)
        used = [each for each in uses if each.slot.low < each.slot.high]
        kept = [each for each in uses if each.role is Role.NUMBER]
        if self._wants_graph:
            kept += _smallest(used, (Role.INPUT, Role.RESULT), budget)
            kept += _smallest(used, (Role.TEMPORARY,), min(count << 18, _MAX_KEPT_BYTES))
        self._kept_at, nbytes = _laid_out(kept)
        self._kept = storage.new_array("jit", device, uint8, (nbytes,)) if kept else None

        copied = [each for each in kept if each.role in (Role.INPUT, Role.RESULT)]
        pointed = [each for each in used if each.slot.number not in self._kept_at]
        given = sorted(copied + pointed, key=lambda each: not each.slot.is_written)
        #: The slots whose arrays go to `launch`. The kept memory goes before them.
        self._writes = [each.slot.number for each in given if each.slot.is_written]
        self._reads = [each.slot.number for each in given if not each.slot.is_written]
        self._wider = [x.slot.number for x in given if x.slot.is_written and x.is_wider]
        self._new: list[tuple[int, Layout]] = [
            (each.slot.number, layout_of(uint8, (each.slot.nbytes,)))
            for each in uses
            if each.role is Role.RESULT or (each.role is Role.TEMPORARY and each in pointed)
        ]
        self._temporaries = [x.slot.number for x in reversed(pointed) if x.role is Role.TEMPORARY]
        at = {each.slot: place for place, each in enumerate(given)}
        self._pointed = [(each.slot.number, at[each.slot], each.anchor) for each in pointed]
        self._key_places = [place for _, place, _ in self._pointed]
        self._slots = len(tape.slots)

        self._numbers = [self._kept_at[x.slot.number] for x in kept if x.role is Role.NUMBER]
        self._copies_in = [self._run_of(x, at) for x in copied if x.role is Role.INPUT]
        self._copies_out = [self._run_of(x, at) for x in copied if x.slot.is_written]
        sizes = [run[-1] for run in self._copies_in] + [8] * (2 * len(self._numbers))
        self._copy_in = staging.prepare(device, sizes)
        self._copy_out = staging.prepare(device, [run[-1] for run in self._copies_out])

        self._graphs: dict[tuple[int, ...], Callable[[], None]] = {}
        self._sightings: dict[tuple[int, ...], int] = {}
        self._patience = 1
        self._lock = threading.RLock()
        self._last_user = device.pool.current.queue.own_arena
        self._has_state = self._wants_graph or bool(
            kept or tape.capture.preludes or tape.capture.checks
        )

    def _run_of(self, use: Use, at: dict[Slot, int]) -> tuple[int, int, int, int]:
        """Its start in the kept memory, its array's place, the bytes from that, and its size."""
        slot = use.slot
        start = self._kept_at[slot.number] + slot.low
        return start, at[slot], slot.low - use.anchor, slot.high - slot.low

    def run(self, memory: list[Any], words: Sequence[int]) -> None:
        """`memory` has an array for each slot from outside. This adds one for each result."""
        device, capture = self._device, self._capture
        for slot, layout in self._new:
            if memory[slot] is None:
                memory[slot] = storage.allocate("jit", device, layout)
        writes = [self._kept, *[memory[slot] for slot in self._writes]]
        queue = device.pool.current.queue
        for slot in self._wider:
            hazards.force(memory[slot]._buffer)
            hazards.release(device, memory[slot]._buffer)
        with self._lock:
            if self._last_user is not queue.own_arena and self._has_state:
                self._take_turn()
            for prelude in capture.preludes:
                prelude()
            launch(self._start, [memory[slot] for slot in self._reads], writes, words)
        if capture.checks:
            device.checks.update(dict.fromkeys(capture.checks, queue))
        writes.clear()
        for slot in self._temporaries:  # in this order the next call gets the same blocks
            memory[slot] = None

    def _take_turn(self) -> None:
        """Streams share the kept memory, so each waits for the one before."""
        pool, last = self._device.pool, self._last_user
        if not (last.closed or last.capturing):
            pool.order_streams(last.stream, pool.current.queue.handle)
        self._last_user = pool.current.queue.own_arena

    def _start(self, kept: int, *addresses: Any) -> None:
        """The plan. The words of the numbers come after the addresses."""
        runs: list[int] = []
        for start, place, shift, nbytes in self._copies_in:
            runs += (kept + start, addresses[place] + shift, nbytes)
        for place, word in enumerate(addresses[-1]):
            runs += (kept + self._numbers[place >> 1] + 8 * (place & 1), 0, word)
        if runs:
            self._copy_in(*runs)
        key = tuple([addresses[place] for place in self._key_places])
        (self._graphs.get(key) or self._launches(key, kept, addresses))()
        if self._copies_out:
            runs = []
            for start, place, shift, nbytes in self._copies_out:
                runs += (addresses[place] + shift, kept + start, nbytes)
            self._copy_out(*runs)

    def _launches(
        self, key: tuple[int, ...], kept: int, addresses: Sequence[int]
    ) -> Callable[[], None]:
        """A new graph if these addresses keep coming back, else the launches one by one."""
        starts = [0] * self._slots
        for slot, start in self._kept_at.items():
            starts[slot] = kept + start
        for slot, place, anchor in self._pointed:
            starts[slot] = addresses[place] - anchor
        one_by_one = functools.partial(play, self._steps, starts)
        if not self._wants_graph:
            return one_by_one
        sightings = self._sightings.pop(key, 0)
        if sightings < self._patience or not (graph := self._captured(one_by_one)):
            caches.remember(self._sightings, key, sightings + 1, _MAX_SIGHTINGS)
            return one_by_one
        if len(self._graphs) >= _MAX_GRAPHS:
            self._patience *= 2  # or else a long cycle of addresses would be captured for ever
        return caches.remember(self._graphs, key, graph, _MAX_GRAPHS)

    def _captured(self, work: Callable[[], None]) -> Callable[[], None] | None:
        try:
            return capture_launches(self._device, work)
        except (DeviceError, MemoryError) as error:  # a library may make calls that no graph holds
            interrupts.pass_on(error)
            self._wants_graph = False
            return None


def _smallest(uses: Sequence[Use], roles: Sequence[Role], budget: int) -> list[Use]:
    """Those of these roles that fit the budget, none of them taking more than a quarter."""
    chosen, left = [], budget
    for use in sorted(uses, key=_size):
        if use.role in roles and use.may_copy and _size(use) <= min(left, budget // 4):
            chosen.append(use)
            left -= _size(use)
    return chosen


def _size(use: Use) -> int:
    return NUMBER_BYTES if use.role is Role.NUMBER else use.slot.high - use.slot.low


def _laid_out(kept: Sequence[Use]) -> tuple[dict[int, int], int]:
    """Where each slot would start in the kept memory, which holds only its used bytes."""
    starts, end = {}, 0
    for use in kept:
        low = 0 if use.role is Role.NUMBER else use.slot.low
        starts[use.slot.number] = end - (low - low % _ALIGNMENT)
        end += -(-(low % _ALIGNMENT + _size(use)) // _ALIGNMENT) * _ALIGNMENT
    return starts, end
