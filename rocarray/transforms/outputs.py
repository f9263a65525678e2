"""What a call leaves behind in Python: its result, and what it has assigned to its holders."""

from __future__ import annotations

import copy
import functools
import operator
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rocarray.core import hazards, storage
from rocarray.core.array import ROCArray
from rocarray.core.primitive import VIEW, bind
from rocarray.core.tape import Slot, Tape
from rocarray.ir.layout import Layout
from rocarray.runtime.blocks import Buffer, identity_of, notes_of
from rocarray.transforms import holders
from rocarray.transforms.counters import Counter
from rocarray.transforms.numbers import Varying, formula_of
from rocarray.transforms.signature import Variable, is_immutable


class Call(NamedTuple):
    """What one call's outputs are built from."""

    #: Those of its signature.
    objects: list[Any]
    #: For each slot that an output lies in, an array there.
    memory: list[Any]
    #: The values of the formulas of its numbers.
    numbers: list[Any]
    #: The values that have been built so far.
    values: list[Any]


class Outputs:
    """The steps that build them again, with the same things shared among them."""

    def __init__(self, tape: Tape, objects: list[Any], anchors: dict[Slot, int]) -> None:
        """`anchors` has the offset at which an input lay in its slot."""
        self._tape, self._anchors = tape, anchors
        self._objects = {id(each): place for place, each in enumerate(objects)}
        self._known: dict[int, tuple[int, object]] = {}
        self._steps: list[Callable[[Call], Any]] = []
        self._result = 0
        #: The new buffers that outputs lie in.
        self.buffers: dict[Buffer, Slot] = {}
        #: False if an output is a new object that cannot be built again.
        self.can_repeat = True

    def set_result(self, result: Any) -> None:
        self._result = self._add(result)

    def add_changes(self, place: int, changes: dict[Any, Any]) -> None:
        """Assignments to the holder at that place among the signature's objects."""
        values = {key: self._add(value) for key, value in changes.items()}
        self._steps.append(
            lambda call: holders.update(
                call.objects[place], {key: call.values[at] for key, at in values.items()}
            )
        )

    def add_counts(self, counters: dict[Variable, Counter]) -> None:
        """They start from the values at the end of the call, so that other threads' counts stay."""
        sums = [(*x.origin, x.added) for x in counters.values()]
        variables, lock = list(counters), threading.RLock()

        def count(call: Call) -> None:
            with lock:
                totals = [
                    functools.reduce(operator.add, added, holders.contents(call.objects[at])[name])
                    for at, name, added in sums
                ]
                for (at, name), total in zip(variables, totals, strict=True):
                    holders.update(call.objects[at], {name: total})

        self._steps.append(count)

    def add_entries(self, place: int, entries: list[Any]) -> None:
        """What is appended to the list at that place."""
        parts = [self._add(each) for each in entries]
        self._steps.append(lambda call: call.objects[place].extend([call.values[n] for n in parts]))

    def add_order(self, place: int, keys: list[Any]) -> None:
        self._steps.append(lambda call: holders.reorder(call.objects[place], keys))

    def add_reshaping(self, place: int, layout: Layout) -> None:
        self._steps.append(lambda call: setattr(call.objects[place], "_layout", layout))

    def close(self) -> None:
        """Let go of the recording's own values."""
        del self._tape, self._known, self._objects, self.buffers

    def build(self, call: Call) -> Any:
        values = call.values
        for step in self._steps:
            values.append(step(call))
        return values[self._result]

    def _add(self, value: Any) -> int:
        if id(value) not in self._known:
            self._steps.append(self._step(value))
            self._known[id(value)] = len(self._steps) - 1, value
        return self._known[id(value)][0]

    def _step(self, value: Any) -> Callable[[Call], Any]:
        if type(value) is Varying:
            formula = formula_of(value)
            return lambda call: call.numbers[formula]
        if (place := self._objects.get(id(value))) is not None:
            return lambda call: call.objects[place]
        if type(value) is ROCArray and value._device is self._tape.device:
            return self._array(value)
        if holders.is_structure(value) and not _has_other_attributes(value):
            parts = [self._add(each) for each in holders.contents(value).values()]
            make = holders.maker(value)
            return lambda call: make([call.values[at] for at in parts])
        if type(value) is np.ndarray and value.base is None and value.dtype != object:
            kept = copy.copy(value)
            return lambda _call: copy.copy(kept)
        self.can_repeat &= is_immutable(value)
        return lambda _call: value

    def _array(self, x: ROCArray) -> Callable[[Call], Any]:
        buffer, layout = x._buffer, x._layout
        hazards.force(buffer)
        slot = self._tape.slot_of(buffer)
        is_new = buffer not in self._tape.outside
        if not is_new and slot not in self._anchors:
            return lambda _call: x
        number, offset = slot.number, x._offset - self._anchors.get(slot, 0)
        if is_new:
            self.buffers[buffer] = slot
        read_only = buffer.notes.read_only if is_new and buffer.notes else ""
        source = self._source_of_element(buffer) if is_new else None
        if not is_new:
            return lambda call: bind(VIEW, (call.memory[number],), layout, offset)
        base = storage.base(x)
        of_base = None if base is None else (base._layout, base._offset - x._offset)

        def marked(call: Call) -> Any:
            memory = call.memory[number]
            view = bind(VIEW, (memory,), layout, offset)
            # Its base is what it was in the recording, and not the array that holds the slot.
            if of_base is None:
                storage.owning(view)
            elif view._memory.owner[0]() is memory:
                storage.owning(bind(VIEW, (view,), *of_base))
            if read_only:
                notes_of(view._buffer).read_only = read_only
            if source is not None and (whole := call.memory[source]) is not None:
                view._buffer.element_of = identity_of(whole._buffer)
            return view

        return marked

    def _source_of_element(self, buffer: Buffer) -> int | None:
        """The slot of the live array that a scalar such as `x[0]` was taken from."""
        identity = getattr(buffer, "element_of", None)
        whole = identity and identity[0]()
        return self._tape.slot_of(whole).number if whole and whole.job is None else None


def _has_other_attributes(value: object) -> bool:
    return holders.has_attributes(value) and vars(value) is not value and bool(vars(value))
