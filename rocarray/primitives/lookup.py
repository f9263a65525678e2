"""Moves as deferred operations: each element of the result is looked up in an input.

A form depends on dtypes and ranks. Strides and sizes are numbers, so new shapes need no new kernel.
An array that `grad` follows takes the move's primitive instead, which has the derivative.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from rocarray.core import policy, rewriting, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Form, Move, form_of
from rocarray.core.launch import once
from rocarray.core.primitive import VIEW, bind
from rocarray.ir.dtypes import DType, int32
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Formula, Node
from rocarray.ir.layout import Layout, Shape, Strides, Table, broadcast_strides, layout_of
from rocarray.ir.order import copy_order
from rocarray.runtime import blocks
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import is_followed

#: What lies beyond the ends of an axis, as in `pad`.
Beyond: TypeAlias = Literal["wrap", "edge", "reflect", "symmetric"]

#: Lookups count in 32 bits, and take several arguments for each axis.
_MOST_ELEMENTS, _MOST_AXES = 2**30, 4
#: The most arrays of a deferred value that are moved in its place.
_MOST_LEAVES = 4
_MET = object()
_T = TypeVar("_T")


class Lookup(NamedTuple):
    """What to bind, on its tables and then on its other inputs."""

    job: Move
    tables: tuple[Table, ...]
    numbers: tuple[int, ...]

    def bound(self, arrays: Sequence[ROCArray], *others: ROCArray) -> ROCArray:
        tables = [bind(VIEW, (x,), table, 0) for x, table in zip(arrays, self.tables, strict=True)]
        result: ROCArray = bind(self.job, (*tables, *others), *self.numbers)
        return result


#: A statement that looks in one array twice then has one leaf for it.
table_of = functools.lru_cache(maxsize=4096)(Table)


def once_met_again(device: Device, make: Callable[..., _T], *given: Hashable) -> _T | None:
    """`once`, but None the first time, for small work that has a shorter way. Where shapes keep
    changing, planning for each would cost more than it saves."""
    key = (once_met_again, make, given)
    found = device.plans.get(key)
    if found is None and not device.plans_only and device.current.queue.capture is None:
        device.remember(key, _MET)
        return None
    if found is None or found is _MET:
        return device.remember(key, make(device, *given))
    made: _T = found
    return made


def can_look_up(x: Layout) -> bool:
    """Whether a lookup can address an array, and adjacent threads then stay near."""
    ndim = len(x.shape)
    if not (0 < x.size < _MOST_ELEMENTS and ndim <= _MOST_AXES):
        return False
    if x.contiguous:
        return True
    is_near = x.high - x.low < _MOST_ELEMENTS * x.dtype.itemsize
    return is_near and (ndim < 2 or 0 in x.steps or copy_order(x) == tuple(range(ndim)))


def can_fill(device: Device, result: Layout) -> bool:
    """Whether a lookup is to give this result. The plain cpu cannot vectorize one, and so moves
    large arrays faster as whole rows."""
    if device.target.serial and result.size >= policy.LARGE[True]:
        return False
    return result.contiguous and can_look_up(result)


def counters(shape: Shape) -> tuple[bool, ...]:
    """Which axes of a result have a counter: along the others, it broadcasts as an array does."""
    return tuple([extent > 1 for extent in shape])


class FormBuilder:
    """Collects the arguments of one formula. Each method gives the name of the one that it adds."""

    def __init__(self, dtype: DType, tables: int, counted: tuple[bool, ...]) -> None:
        self._dtype, self._tables, self._counted = dtype, tables, counted
        self._nodes = [Node(LOAD, dtype)] * tables
        self._positions: list[Strides] = []
        self._coordinates: dict[int, str] = {}

    def _add(self, formula: Formula, dtype: DType) -> str:
        self._nodes.append(Node(formula, dtype))
        return f"x{len(self._nodes)}"

    def array(self, dtype: DType) -> str:
        return self._add(LOAD, dtype)

    def number(self) -> str:
        return self._add(SCALAR, int32)

    def coordinate(self, axis: int) -> str:
        """The coordinate along an axis of the result."""
        if self._counted[axis] and axis not in self._coordinates:
            self._positions.append(tuple(int(each == axis) for each in range(len(self._counted))))
            self._coordinates[axis] = self._add(POSITION, int32)
        return self._coordinates.get(axis, "0")

    def offset(self, coordinates: Sequence[str]) -> str:
        """That of an element in a table. It adds a number for each stride."""
        return " + ".join(f"{each} * {self.number()}" for each in coordinates) or "0"

    def form(self, name: str, code: str) -> Form:
        formula = Formula(name, code, raw=True, header="lookups.h", tables=self._tables)
        last = Node(formula, self._dtype, tuple(range(len(self._nodes))))
        return form_of((*self._nodes, last), tuple(self._positions))


def moved(x: ROCArray, shape: Shape, move: Callable[[ROCArray], ROCArray], most: int) -> ROCArray:
    """`move(x)`, of `shape`. If x is a large value that is not stored and is cheap to compute, this
    moves the `most` or fewer arrays that it is made of instead."""
    device, node = x._device, x._buffer
    if (job := node.job) is None or not job.is_large:
        return move(x)

    def move_leaf(leaf: ROCArray) -> ROCArray:
        return move(storage.view(leaf, x.shape, broadcast_strides(leaf._layout, x.shape)))

    with blocks.lock:
        maps = rewriting.maps_of(x, policy.MAX_VIEWED_WORK // (node.runs + 1))
        is_few = maps and maps.steps and 0 < len(maps.leaves) <= min(most, _MOST_LEAVES)
        if maps and is_few and all(can_look_up(layout) for _, _, layout in maps.leaves):
            node.runs += 1
            return rewriting.applied(device, maps, move_leaf, shape)
    return move(x)


def shifted(
    operation: str, x: ROCArray, shape: Shape, shifts: tuple[int, ...], beyond: Beyond
) -> ROCArray | None:
    """A row-major array of `shape` in which x starts at `shifts`. None if no lookup can give it.

    Except for "edge", it reaches at most once across x beyond each end.
    """
    device = x._device

    def move(each: ROCArray) -> ROCArray:
        lookup = once(device, _shifting, operation, each._layout, shape, shifts, beyond)
        return lookup.bound((each,))

    if is_followed(x) or not (
        shape and can_look_up(x._layout) and can_fill(device, result := layout_of(x.dtype, shape))
    ):
        return None
    return moved(x, shape, move, _MOST_LEAVES if result.size <= 2 * x.size else 0)


def _shifting(
    device: Device, operation: str, x: Layout, shape: Shape, shifts: tuple[int, ...], beyond: Beyond
) -> Lookup:
    axes = [axis for axis, shift in enumerate(shifts) if shift or shape[axis] != x.shape[axis]]
    form = _shifted_form(operation, x.dtype, counters(shape), tuple(axes), beyond)
    numbers = (*[n for axis in axes for n in (shifts[axis], x.shape[axis])], *x.steps)
    return Lookup(Move(operation, device, form, layout_of(x.dtype, shape)), (table_of(x),), numbers)


@functools.lru_cache(maxsize=1024)
def _shifted_form(
    name: str, dtype: DType, counted: tuple[bool, ...], axes: tuple[int, ...], beyond: Beyond
) -> Form:
    builder = FormBuilder(dtype, 1, counted)
    places = [builder.coordinate(axis) for axis in range(len(counted))]
    for axis in axes:
        places[axis] = f"{beyond}_place({places[axis]} - {builder.number()}, {builder.number()})"
    return builder.form(name, f"x1[{builder.offset(places)}]")
