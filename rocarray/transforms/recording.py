"""Recording a function for one signature, and calling that recording."""

from __future__ import annotations

import gc
import itertools
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.tape import Slot, Tape
from rocarray.ir.dtypes import uint8
from rocarray.ir.layout import Layout, layout_of
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Buffer, Queue
from rocarray.runtime.device import Device
from rocarray.runtime.kernel_cache import KernelCache
from rocarray.runtime.pool import Pool
from rocarray.transforms import holders, overlaps
from rocarray.transforms.counters import Counter, counter
from rocarray.transforms.names import Names
from rocarray.transforms.numbers import Numbers, ValueNeeded
from rocarray.transforms.outputs import Call, Outputs
from rocarray.transforms.overlaps import Group
from rocarray.transforms.replay import Replay, Role, Use
from rocarray.transforms.signature import NUMBERS, Signature, Variable
from rocarray.transforms.unread import Unread

#: What a plan refers to, but holds none of its arrays through.
_SHARED = (Device, Pool, Queue, KernelCache, ModuleType, FrameType, type)
UNSUITED = object()
_BYTE = layout_of(uint8, (1,))


class Recording:
    """All that a call does, for any arrays and numbers of one signature."""

    def __init__(
        self,
        replay: Replay,
        outputs: Outputs,
        numbers: Numbers,
        inputs: list[int],
        memory: list[Any],
        unread: Unread,
    ) -> None:
        self._replay, self._outputs, self.numbers, self.unread = replay, outputs, numbers, unread
        #: The slot of each group of inputs.
        self._inputs = inputs
        #: An array for each slot that the function reaches in a way that the signature misses.
        self._memory = memory
        self._fixed = {x._buffer for x in memory if x is not None}

    def suits(self, groups: list[Group]) -> bool:
        """False if an input is memory that the function also reaches in such a way."""
        return not self._fixed or self._fixed.isdisjoint([each[0]._buffer for each in groups])

    def call(
        self,
        signature: Signature,
        groups: list[Group],
        numbers: tuple[list[Any], list[int]],
        results: Iterable[tuple[int, ROCArray]] = (),
    ) -> Any:
        """`numbers` is what `Numbers.evaluate` gave, and `results` any memory for those."""
        memory = self._memory.copy()
        for slot, group in zip(self._inputs, groups, strict=True):
            memory[slot] = group[0]
        for slot, x in results:
            memory[slot] = x
        self._replay.run(memory, numbers[1])
        return self._outputs.build(Call(signature.objects, memory, numbers[0], []))


class Recorder:
    """One attempt at a recording.

    The function is given stand-ins for its arguments, in copies of their structures. That tells an
    argument from the same array reached in another way, which a later call need not share.
    """

    def __init__(
        self,
        signature: Signature,
        groups: list[Group],
        device: Device,
        names: Names,
        earlier: Unread | None,
    ) -> None:
        """`earlier` is from a recording of the same signature, which may lack an assignment."""
        self._signature, self._groups, self._names = signature, groups, names
        self._earlier = earlier
        self._is_counting = [True]
        self._log_lengths = {place: len(signature.objects[place]) for place in signature.logs}
        evaluation.evaluate(*signature.arrays)
        self._tape = Tape(device)
        self.numbers = Numbers(self._tape)
        #: The signature's objects, as the function sees them.
        self._objects = list(signature.objects)
        #: The real buffer behind each stand-in's.
        self._real: dict[weakref.ref[Buffer], Buffer] = {}
        self._inputs = [self._enter(group) for group in groups]
        self._before: dict[int, dict[Any, Any]] = {}
        #: False if a later call could not be left with all that this one leaves.
        self._can_repeat = True
        #: The arrays that the function has made and kept, for the first call to fill.
        self._results: list[tuple[int, ROCArray]] = []
        #: Whether any work may have been queued, and in the end what serves later calls.
        self.has_started = False
        self.recording: Recording | None = None

    def _enter(self, group: Group) -> Slot:
        buffer = real = group[0]._buffer
        if overlaps.is_passed(self._signature, group):
            buffer = blocks.new_buffer(blocks.Token())
            buffer.address, buffer.free_list = real.address, real.free_list
            if real.notes:
                buffer.notes = blocks.Notes()
                vars(buffer.notes).update(vars(real.notes), is_exposed=False, users=set())
            if hasattr(real, "element_of"):
                buffer.element_of = real.element_of
            self._real[weakref.ref(buffer)] = real
            buffer.__del__ = int
            for x in group:
                stand_in = _over(x._device, buffer, x._offset, x._layout)
                self._objects[self._signature.places[id(x)]] = stand_in
        self._tape.meet(buffer)
        return self._tape.outside[buffer]

    def _as_seen(self, value: Any, numbers: Iterator[Any], copied: set[int]) -> Any:
        """An argument, as the function is to get it. It visits them as `Signature` does."""
        if type(value) in NUMBERS:
            return next(numbers)
        place = self._signature.places.get(id(value))
        if place is None or place not in self._signature.passed:
            return value
        if type(value) is not ROCArray and place not in copied:
            copied.add(place)
            parts = [self._as_seen(x, numbers, copied) for x in holders.contents(value).values()]
            self._objects[place] = holders.maker(value)(parts)
        return self._objects[place]

    def run(
        self, function: Callable[..., Any], given: tuple[Any, Any], varying: Collection[int]
    ) -> Any:
        """Record the call and make it. If recording raises, nothing has run or been assigned.

        Gives UNSUITED, with the call not made, if the recording serves only other arguments.
        """
        try:
            recording = self._record(function, given, varying)
            result = UNSUITED
            if recording.suits(self._groups):
                numbers = self.numbers.evaluate(self._signature.numbers)
                self.has_started = True
                result = recording.call(self._signature, self._groups, numbers, self._results)
            else:
                self._undo()
        except BaseException:
            self._undo()
            raise
        finally:
            self.numbers.close()
            self._is_counting.clear()
            self._release_stand_ins()
        self.recording = recording if self._can_repeat else None
        return result

    def _record(
        self, function: Callable[..., Any], given: tuple[Any, Any], varying: Collection[int]
    ) -> Recording:
        signature = self._signature
        if not signature.is_entangled:
            numbers = [
                self.numbers.argument(place, x) if place in varying else x
                for place, x in enumerate(signature.numbers)
            ]
            given = self._as_seen(given, iter(numbers), set())
        self._before = {at: holders.contents(self._objects[at]) for at in signature.holders}
        for (at, name), value in signature.counters.items():
            holders.update(self._objects[at], {name: counter(value, (at, name), self._is_counting)})
        layouts = {at: x._layout for at, x in enumerate(self._objects) if type(x) is ROCArray}
        watched = signature.watched_state()
        result = self._tape.record(lambda: function(*given[0], **given[1]))
        if self.numbers.seen:  # a bare `except` has hidden it
            raise ValueNeeded
        self._can_repeat = watched == signature.watched_state()
        return self._finish(result, layouts)

    def _undo(self) -> None:
        for place, changes in self._changes().items():
            before = self._before[place]
            holders.update(
                self._objects[place], {key: before.get(key, holders.ABSENT) for key in changes}
            )
        for place in self._orders():
            holders.reorder(self._objects[place], self._before[place])
        self._take_entries()
        self._tape.abandon()

    def _take_entries(self) -> dict[int, list[Any]]:
        """Remove and give what has been appended to each log."""
        found = {}
        for place, length in self._log_lengths.items():
            log = self._objects[place]
            found[place], log[length:] = log[length:], []
        return found

    def _orders(self) -> dict[int, list[Any]]:
        """The keys of each dict that assigning its changes would leave in another order."""
        found = {}
        for place, before in self._before.items():
            if not isinstance(now := self._objects[place], dict) or self._signature.holders[place]:
                continue
            if (keys := list(now)) != [key for key in before | dict(now) if key in now]:
                found[place] = keys
        return found

    def _changes(self) -> dict[int, dict[Any, Any]]:
        found, names = {}, self._names
        # These are assigned, though perhaps just what they held.
        assigned = [*self._signature.counters, *(self._earlier.assigned if self._earlier else ())]
        for place, before in self._before.items():
            changes = holders.differences(before, now := holders.contents(self._objects[place]))
            changes |= {name: now.get(name, holders.ABSENT) for at, name in assigned if at == place}
            if self._signature.holders[place]:  # other threads may have assigned other names
                changes = {
                    name: value
                    for name, value in changes.items()
                    if (name in names.assigned or names.is_reflective) and not name.startswith("__")
                }
            if changes:
                found[place] = changes
        return found

    def _add_changes(self, outputs: Outputs) -> set[Variable]:
        found = self._changes()
        values = {(at, name): x for at, changes in found.items() for name, x in changes.items()}
        counters = {key: x for key, x in values.items() if issubclass(type(x), Counter)}
        for at, name in counters:
            del found[at][name]
        for at, name in [*self._signature.counters, *counters]:  # the first call counts again
            holders.update(self._objects[at], {name: self._before[at].get(name, holders.ABSENT)})
        if counters:
            outputs.add_counts(counters)
        for place, changes in found.items():
            outputs.add_changes(place, changes)
        return set(values)

    def _finish(self, result: Any, layouts: dict[int, Layout]) -> Recording:
        tape, groups = self._tape, self._groups
        anchors = {slot: group[0]._offset for slot, group in zip(self._inputs, groups, strict=True)}
        outputs = Outputs(tape, self._objects, anchors)
        outputs.set_result(result)
        unread = Unread(self._signature, self._add_changes(outputs), self._earlier)
        for place, entries in self._take_entries().items():
            outputs.add_entries(place, entries)
        for place, keys in self._orders().items():
            outputs.add_order(place, keys)
        for place, layout in layouts.items():
            if self._objects[place]._layout is not layout:
                outputs.add_reshaping(place, self._objects[place]._layout)
        while tape.capture.setups:
            tape.capture.setups.pop()()

        leaked = self._leaked(outputs.buffers)
        self._can_repeat &= outputs.can_repeat and not leaked
        results = outputs.buffers | leaked
        self._results = [(x.number, _over(tape.device, at, 0, _BYTE)) for at, x in results.items()]
        uses = [self._input_use(*each) for each in zip(self._inputs, groups, strict=True)]
        uses += [Use(tape.slot_of(x._buffer), Role.NUMBER) for x in self.numbers.scalars.values()]
        uses += [Use(slot, Role.RESULT) for slot in results.values()]
        taken = {use.slot for use in uses}
        memory: list[Any] = [None] * len(tape.slots)
        for buffer, slot in tape.outside.items():
            if slot not in taken:
                memory[slot.number] = _over(tape.device, buffer, 0, _BYTE)
                uses.append(Use(slot, Role.FIXED, is_wider=True))
        taken.update(tape.outside.values())
        uses += [Use(slot, Role.TEMPORARY) for slot in tape.slots[1:] if slot not in taken]
        outputs.close()
        inputs = [slot.number for slot in self._inputs]
        return Recording(Replay(tape, uses), outputs, self.numbers, inputs, memory, unread)

    def _input_use(self, slot: Slot, group: Group) -> Use:
        """Bytes between an array's elements are not its own, and must not be written back."""
        (low, high), first = overlaps.span(group), group[0]
        is_inside = low <= slot.low and slot.high <= high
        is_dense = any(x.nbytes == high - low and not x._layout.repeats for x in group)
        is_exposed = first._buffer.notes is not None and first._buffer.notes.is_exposed
        may_copy = is_inside and not is_exposed and (is_dense or not slot.is_written)
        is_wider = len(group) > 1 or not is_inside or not is_dense
        return Use(slot, Role.INPUT, first._offset, may_copy, is_wider)

    def _leaked(self, results: Collection[Buffer]) -> dict[Buffer, Slot]:
        """The new arrays that the function has kept where no later call could put its own."""

        def others() -> dict[Buffer, Slot]:
            return {x: slot for x, slot in self._tape.survivors().items() if x not in results}

        if not (found := others()):
            return found
        held = _buffers_in([*self._tape.steps, *self._tape.capture.fault_logs])
        if found.keys() <= held:
            return {}
        del found
        gc.collect(1)
        return {x: slot for x, slot in others().items() if x not in held}

    def _release_stand_ins(self) -> None:
        """Those that the function has kept become views of the real arguments."""
        self._objects.clear()
        self._before.clear()
        self._tape.outside.clear()
        real = {x: buffer for each, buffer in self._real.items() if (x := each()) is not None}
        if real and (kept := real.keys() - _buffers_in(self._tape.steps)):
            for x in gc.get_referrers(*kept):
                if type(x) is ROCArray and x._memory in real:
                    x._buffer = real[x._memory]


def _over(device: Device, buffer: Buffer, offset: int, layout: Layout) -> ROCArray:
    x = object.__new__(ROCArray)
    x._device, x._buffer, x._offset, x._layout = device, buffer, offset, layout
    return x


def _buffers_in(roots: list[Any]) -> set[Buffer]:
    """Those that a tape's own plans hold, as a closure around a library's call may."""
    found, seen = set(), set()
    while roots:
        inner: list[Iterable[Any]] = []
        for each in roots:
            if type(each) is ROCArray:
                found.add(each._memory)
            elif id(each) not in seen and not issubclass(type(each), _SHARED):
                seen.add(id(each))
                is_function = type(each) is FunctionType
                inner.append(each.__closure__ or () if is_function else gc.get_referents(each))
        roots = list(itertools.chain.from_iterable(inner))
    return found
