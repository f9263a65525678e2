"""The values that a pass back needs: kept as they were, or computed again under `checkpoint`."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from rocarray.core import evaluation, hazards, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Assign, Map
from rocarray.core.primitive import VIEW, Primitive, bind
from rocarray.core.snapshots import Snapshot
from rocarray.functions.views import broadcast_to
from rocarray.ir.layout import VECTOR_BYTES, Layout, layout_of
from rocarray.runtime import tracing
from rocarray.runtime.blocks import Buffer
from rocarray.transforms.autodiff.adjoints import unbroadcast, without_overlaps
from rocarray.transforms.autodiff.rules import RULES

#: Gives an array's value of the time, which must not be written.
Kept: TypeAlias = Callable[[], ROCArray]

#: A buffer that a segment has written is kept whole once it reads this share of it back.
_ADOPTED_SHARE = 8


def keep(x: ROCArray, outer: Sequence[tracing.Trace]) -> Kept:
    """For a higher derivative, the `outer` traces must see where the value has come from."""
    layout = x._layout
    if layout.repeats and (shape := unbroadcast(layout)) != layout.shape:
        part = keep(tracing.seen_by(outer, storage.view, x, shape, layout.strides), outer)
        return lambda: broadcast_to(part(), layout.shape)
    if any(each.follows(x) for each in outer):
        copy = tracing.seen_by(outer, x.copy, "K")
        return lambda: copy
    return Snapshot(x).value


def _in_layout(kept: Kept, layout: Layout) -> ROCArray:
    """A kept value in its first layout, for which an operation may have been planned."""
    value, skipped = kept(), 0 if layout.aligned else layout.itemsize
    if value._layout is layout:
        return value
    start = skipped - layout.low // VECTOR_BYTES * VECTOR_BYTES
    room = storage.new_array(
        "grad", value.device, value.dtype, ((start + layout.high) // layout.itemsize,)
    )
    distinct = storage.view(room, unbroadcast(layout), layout.strides, start // layout.itemsize)
    for part, source in without_overlaps(distinct, value[(*map(slice, distinct.shape), ...)]):
        part[...] = source
    seen: ROCArray = bind(VIEW, (room,), layout, start)
    return seen


class _Inside(NamedTuple):
    """A view of one of the buffers that a replay makes again."""

    number: int
    offset: int
    layout: Layout


class _Instruction(NamedTuple):
    #: Takes the arrays, and gives the new ones.
    run: Callable[..., Sequence[ROCArray]]
    arrays: Sequence[_Inside | Kept | None]
    #: The buffers that it makes or writes. With none, it delivers a kept value.
    changes: Sequence[int]


class Segment:
    """The operations of one call of a `checkpoint`, from which its inner values come again.

    Only primitives are repeated, never the Python function. What they took from elsewhere is kept,
    random draws included, so the second values have the bits of the first.
    """

    def __init__(self, outer: Sequence[tracing.Trace]) -> None:
        self._outer = outer
        self._program: list[_Instruction] = []
        self._inside: dict[weakref.ref[Buffer], int] = {}
        self._written: set[weakref.ref[Buffer]] = set()
        self._count = 0
        self._values: dict[int, Kept] = {}

    def _add(self, x: ROCArray) -> int:
        self._count += 1
        self._inside[weakref.ref(x._buffer)] = self._count
        return self._count

    def _find(self, x: ROCArray | None) -> _Inside | None:
        if x is None or x._arguments is not None:
            return None
        if (key := weakref.ref(x._memory)) in self._written and key not in self._inside:
            self._adopt(x)
        number = self._inside.get(key)
        return None if number is None else _Inside(number, x._offset, x._layout)

    def _adopt(self, x: ROCArray) -> None:
        """State that is updated in place would otherwise be kept at every step."""
        hazards.force(x._buffer)
        block = x._buffer.free_list
        if block is not None and _ADOPTED_SHARE * x.nbytes >= block.size:
            layout = layout_of(x.dtype, (block.size // x.itemsize,))
            whole = tracing.seen_by(self._outer, bind, VIEW, (x,), layout, -x._offset)
            kept = keep(whole, self._outer)
            self._program.append(
                _Instruction(lambda: [evaluation.copy(kept())], (), [self._add(x)])
            )

    def keep(self, x: ROCArray) -> Kept:
        if (inside := self._find(x)) is None:
            return keep(x, self._outer)
        key, values = len(self._program), self._values

        def deliver(value: ROCArray) -> Sequence[ROCArray]:
            values[key] = keep(value, tracing.watching())
            return ()

        def kept() -> ROCArray:
            if key not in values:
                self._replay()
            return values.pop(key)()

        self._program.append(_Instruction(deliver, (inside,), ()))
        return kept

    def forget(self, x: ROCArray) -> None:
        """x is written by something that cannot be repeated."""
        self._inside.pop(weakref.ref(x._buffer), None)

    def before_bind(
        self, primitive: Any, arrays: Sequence[Any], parameters: Sequence[Any], is_followed: bool
    ) -> Callable[[Any], None] | None:
        if type(primitive) is Primitive and (primitive.writes or primitive.origin not in RULES):
            for place in primitive.writes:
                if arrays[place] is not None:
                    self.forget(arrays[place])
            return None
        target = type(primitive) is Assign and weakref.ref(arrays[0]._buffer)
        if target and target not in self._inside:
            return lambda _: self._written.add(target)
        found = [self._find(x) for x in arrays]
        if not (is_followed or any(found)):
            return None
        inputs = [
            inside or (None if x is None else self._keep_input(primitive, x))
            for x, inside in zip(arrays, found, strict=True)
        ]

        def run(*given: ROCArray) -> Sequence[ROCArray]:
            return several(bind(primitive, given, *parameters))

        def after(out: Any) -> None:
            changes = [self._inside[target]] if target else [*map(self._add, several(out))]
            self._program.append(_Instruction(run, inputs, changes))

        return after

    def _keep_input(self, primitive: Any, x: ROCArray) -> Kept:
        kept = keep(x, self._outer)
        return kept if type(primitive) is Map else functools.partial(_in_layout, kept, x._layout)

    def _replay(self) -> None:
        needed: set[int] = set()
        steps: list[tuple[_Instruction, set[int]]] = []
        for each in reversed(self._program):
            if not each.changes or needed.intersection(each.changes):
                last_read = {x.number for x in each.arrays if type(x) is _Inside} - needed
                needed |= last_read
                steps.append((each, last_read))
        memory: dict[int, ROCArray] = {}

        def array(x: _Inside | Kept | None) -> ROCArray | None:
            if not isinstance(x, _Inside):
                return x and x()
            seen: ROCArray = bind(VIEW, (memory[x.number],), x.layout, x.offset)
            return seen

        for (run, arrays, changes), last_read in reversed(steps):
            memory.update(zip(changes, run(*map(array, arrays)), strict=False))
            for number in last_read:
                del memory[number]


def several(out: Any) -> Sequence[ROCArray]:
    return out if isinstance(out, tuple) else () if out is None else (out,)
