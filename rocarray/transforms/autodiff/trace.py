"""The record of one call under `grad`: each operation on an array that depends on the arguments."""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from rocarray import interrupts
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Assign
from rocarray.core.primitive import VIEW, Primitive, bind
from rocarray.ir import dtypes
from rocarray.runtime import tracing
from rocarray.runtime.blocks import Buffer, observers
from rocarray.transforms.autodiff import jobs
from rocarray.transforms.autodiff.adjoints import Adjoints, Place, Variable
from rocarray.transforms.autodiff.entries import Call, Entry
from rocarray.transforms.autodiff.kept import Kept, Segment, keep, several
from rocarray.transforms.autodiff.rules import Rule, rule_of

_T = TypeVar("_T")
_CONSTANT = Rule(lambda *_: (), (), ())


class _Alias(NamedTuple):
    """Tells one array from the others over its memory, as in `grad(f)(x, x)`. Views inherit it."""

    array: weakref.ref[ROCArray]
    buffer: weakref.ref[Buffer]
    #: What reading it also reads. None if no gradient passes through it at all.
    variable: Variable | None


def is_inexact(x: ROCArray) -> bool:
    return dtypes.kind(x._layout.dtype) in "fc"


class Trace:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.thread = threading.get_ident()
        #: While a `custom_vjp`'s `fwd` is running: the buffers that it has written.
        self.custom_writes: set[weakref.ref[Buffer]] | None = None
        #: While a `checkpoint` is running.
        self.segment: Segment | None = None
        self.outer: Sequence[tracing.Trace] = ()
        #: Buffers are held weakly, since a value that nothing names need not be stored.
        self._variables: dict[weakref.ref[Buffer], Variable] = {}
        self._of_aliases: dict[weakref.ref[Buffer], list[Variable]] = {}
        self._aliases: dict[int, _Alias] = {}

    def record(self, work: Callable[[], _T]) -> _T:
        lists: tuple[list[Any], ...] = (observers, tracing.traces)
        begin, end = (
            interrupts.destructor(itertools.starmap(change, [(each, self) for each in lists]))
            for change in (list.append, list.remove)
        )
        self.outer, tracing.here.only = tuple(tracing.traces), None
        try:
            begin()
            return work()
        finally:
            end()

    def alias(self, x: ROCArray, variable: Variable | None) -> ROCArray:
        """Another array over x's elements, which stands for this variable."""
        seen: ROCArray = bind(VIEW, (x,), x._layout, 0)
        self._name(seen, variable)
        if variable is not None:
            self._of_aliases.setdefault(weakref.ref(seen._memory), []).append(variable)
        return seen

    def _name(self, x: ROCArray, variable: Variable | None) -> None:
        self._aliases[id(x)] = _Alias(weakref.ref(x), weakref.ref(x._memory), variable)

    def _alias_of(self, x: ROCArray) -> _Alias | None:
        found = self._aliases.get(id(x))
        return found if found and found.array() is x and found.buffer() is x._memory else None

    def _read_by(self, x: ROCArray | None) -> tuple[Variable, ...]:
        if x is None or x._arguments is not None or not x._layout.size:
            return ()
        own, alias = self._variables.get(weakref.ref(x._memory)), self._alias_of(x)
        if alias and alias.variable is None:
            return ()
        return tuple(filter(None, (own, alias and alias.variable)))

    def follows(self, x: ROCArray) -> bool:
        return bool(self._read_by(x))

    def touches(self, x: ROCArray) -> bool:
        """Whether any variable lies in x's memory."""
        key = weakref.ref(x._buffer)
        return key in self._variables or key in self._of_aliases

    def place_of(self, x: ROCArray | None) -> Place | None:
        variables = self._read_by(x)
        return _place(x, variables) if x is not None and variables else None

    def written(self, x: ROCArray, is_followed: bool) -> Place | None:
        """The buffer's own variable comes first, and takes the new values."""
        key, notes = weakref.ref(x._buffer), x._buffer.notes
        if not x.size or not (is_followed or self.touches(x)):
            return None
        if (alias := self._alias_of(x)) and alias.variable is None:
            raise ValueError(
                "custom_vjp: the function writes to its argument; write to a copy, or if a raw "
                "kernel only reads it, declare it const"
            )
        if is_followed and notes and notes.is_exposed:
            raise RuntimeError(
                "grad: a value that depends on the arguments is being written to memory that "
                "another library shares, which would cut its gradient. Write to a copy of that "
                "array; or if no gradient is to pass, use rocarray.stop_gradient(x)."
            )
        own = (
            self._variables.setdefault(key, Variable(x))
            if is_followed
            else self._variables.get(key)
        )
        return _place(x, (*filter(None, [own]), *self._of_aliases.get(key, ())))

    def _made(self, x: ROCArray) -> Place | None:
        if not (is_inexact(x) and x._layout.size):
            return None
        # A small deferred value has no buffer to be known by, so asking for it stores it.
        self._variables[weakref.ref(x._buffer)] = variable = Variable(x)
        return Place((variable,), x._offset, x._layout)

    def keep(self, x: ROCArray) -> Kept:
        is_inside = self.segment and self.thread == threading.get_ident()
        return self.segment.keep(x) if self.segment and is_inside else keep(x, self.outer)

    def _note_write(self, x: ROCArray) -> None:
        if (
            self.custom_writes is not None
            and self.thread == threading.get_ident()
            and is_inexact(x)
        ):
            self.custom_writes.add(weakref.ref(x._buffer))

    def before_overwrite(self, x: ROCArray) -> None:
        self._note_write(x)
        if segment := self.segment:
            segment.forget(x)
        if place := self.written(x, False):
            self.entries.append(Entry((), (place,)))

    def before_bind(
        self, primitive: Any, arrays: Sequence[Any], parameters: Sequence[Any]
    ) -> Callable[[Any], None] | None:
        if primitive is VIEW:
            alias = self._alias_of(arrays[0])
            return alias and functools.partial(self._name, variable=alias.variable)
        reads = [self.place_of(x) for x in arrays]
        recorded = self._before(primitive, arrays, parameters, reads)
        replayed = None
        if (segment := self.segment) and self.thread == threading.get_ident():
            replayed = segment.before_bind(primitive, arrays, parameters, any(reads))
        elif segment:
            for x in _targets(primitive, arrays).values():
                segment.forget(x)
        if not (recorded and replayed):
            return recorded or replayed

        def both(out: Any) -> None:
            replayed(out)
            recorded(out)

        return both

    def _before(
        self,
        primitive: Any,
        arrays: Sequence[Any],
        parameters: Sequence[Any],
        reads: list[Place | None],
    ) -> Callable[[Any], None] | None:
        is_opaque = type(primitive) is Primitive
        writes = _targets(primitive, arrays)
        targets = list(writes.values())
        for x in targets:
            self._note_write(x)
        if not (any(reads) or any(map(self.touches, targets))):
            return None
        if (
            writes
            and not is_opaque
            and primitive.form.is_copy
            and reads[1]
            and reads[0] == reads[1]
        ):
            return None  # the second half of `x[i] += y`
        for place in writes:
            reads[place] = None
        wanted = tuple(map(bool, reads))
        rule = rule_of(primitive) if is_opaque else jobs.rule_of(primitive, wanted)
        if rule is None:  # nothing in the result depends on the arguments
            if not writes:
                return None
            rule, reads = _CONSTANT, []
        entry = Call(
            rule, reads, [None if x is None else x._layout for x in arrays], wanted, parameters
        )
        if targets:
            written = self.written(targets[0], any(reads) and is_inexact(targets[0]))
            if written is None:
                return None
            entry.results, entry.effect = (written,), "updates" if is_opaque else "makes"
            if not is_opaque and reads and _is_same(written, reads[1]) and jobs.adds(primitive):
                entry.effect, entry.wanted = "adds", (False, False, *wanted[2:])
        places = rule.keeps(wanted, *parameters) if callable(rule.keeps) else rule.keeps
        if places is None or places:
            entry.arrays = [
                self.keep(x) if x is not None and (places is None or place in places) else None
                for place, x in enumerate(arrays)
            ]
        return functools.partial(self._after, entry)

    def _after(self, entry: Call, out: Any) -> None:
        made = several(out)
        entry.results = entry.results or tuple(map(self._made, made))
        if any(entry.results):
            places = entry.rule.results
            entry.made = tuple([self.keep(x) if n in places else None for n, x in enumerate(made)])
            self.entries.append(entry)

    def pull_back(self, adjoints: Adjoints, *, is_last: bool) -> None:
        """The last pass frees each kept value as soon as it has been used."""
        entries = self.entries if is_last else self.entries.copy()
        while entries:
            entries.pop().pull_back(adjoints)


def _targets(primitive: Any, arrays: Sequence[Any]) -> dict[int, ROCArray]:
    """What it writes, by place."""
    kind = type(primitive)
    places = primitive.writes if kind is Primitive else (0,) if kind is Assign else ()
    return {place: arrays[place] for place in places if arrays[place] is not None}


def _place(x: ROCArray, variables: tuple[Variable, ...]) -> Place:
    for variable in variables:
        if not is_inexact(x) or dtypes.real_of(x.dtype) != variable.dtype:
            raise TypeError(
                f"grad: the bytes of a {variable.dtype} array that depends on the arguments are "
                f"being used as {x.dtype}, which has no derivative. Convert it with astype; or if "
                "no gradient is to pass, use rocarray.stop_gradient(x)."
            )
        variable.cover(x)
    return Place(variables, x._offset, x._layout)


def _is_same(written: Place, read: Place | None) -> bool:
    """Whether a read is of all that the write replaces."""
    return bool(read and read[1:] == written[1:] and read.variables == written.variables)
