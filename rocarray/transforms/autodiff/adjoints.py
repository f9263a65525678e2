"""Gradients, by the memory that they belong to.

A view is only a layout over a variable, so views need no rule. Reading elements adds to their
gradient, and writing them hands it on and leaves zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.creation import empty, zeros
from rocarray.functions.views import broadcast_to, flip, permute_dims, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape, axis_order, layout_of, may_share
from rocarray.ir.order import inverse
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import Gradient

_MOST_PIECES = 8


class Variable:
    """The contents of a buffer, as far as they depend on what is being differentiated."""

    __slots__ = ("device", "dtype", "high", "low")

    def __init__(self, x: ROCArray) -> None:
        #: A complex number counts as two real ones.
        self.device: Device = x._device
        self.dtype: DType = dtypes.real_of(x.dtype)
        #: The half-open range of the buffer's bytes that has been read or written.
        self.low, self.high = x._offset + x._layout.low, x._offset + x._layout.high

    def cover(self, x: ROCArray) -> None:
        self.low = min(self.low, x._offset + x._layout.low)
        self.high = max(self.high, x._offset + x._layout.high)


class Place(NamedTuple):
    """Where an array lies in a buffer, and the variables that it stands for there."""

    variables: tuple[Variable, ...]
    offset: int
    layout: Layout


def unbroadcast(layout: Layout) -> Shape:
    pairs = zip(layout.shape, layout.steps, strict=True)
    return tuple(size if step else min(size, 1) for size, step in pairs)


def summed_to(g: ROCArray, shape: Shape, dtype: DType) -> ROCArray:
    """The gradient of an array of this shape and dtype, from that of its broadcast and cast."""
    if g.dtype.kind == "c" != dtype.kind:
        g = g.real
    if g.shape != shape:
        extra = g.ndim - len(shape)
        axes = [n for n, size in enumerate(g.shape) if n < extra or shape[n - extra] == 1 != size]
        if axes:
            keeps = len(axes) > extra
            g = reductions.sum(g, tuple(axes), keepdims=keeps)
            g = reshape(g, g.shape[extra:]) if keeps and extra > 0 else g
        g = g if g.shape == shape else broadcast_to(g, shape)
    return g if g.dtype == dtype else g.astype(dtype)


def _rearranged(g: ROCArray, have: Layout, want: Layout) -> ROCArray:
    """The gradient of one dense view of some memory, as that of another."""
    if have.shape == want.shape and have.steps == want.steps:
        return g
    if have.contiguous and want.contiguous:
        return reshape(g, want.shape)
    order = axis_order(want.steps)
    g = permute_dims(_forwards(g, have), axis_order(have.steps))
    return _forwards(permute_dims(reshape(g, [want.shape[n] for n in order]), inverse(order)), want)


def _forwards(g: ROCArray, layout: Layout) -> ROCArray:
    axes = tuple(axis for axis, step in enumerate(layout.steps) if step < 0)
    return flip(g, axis=axes) if axes else g


def without_overlaps(target: ROCArray, g: ROCArray) -> Iterator[tuple[ROCArray, ROCArray]]:
    """Slices of sliding windows, in none of which two elements share memory."""
    shape, steps, reach, last = target.shape, target._layout.steps, 0, 0
    for axis in reversed(axis_order(steps)):
        if 0 < abs(steps[axis]) <= reach:
            cut = min(axis, last, key=shape.__getitem__)
            for index in range(shape[cut]):
                key = (*[slice(None)] * cut, index, ...)
                yield from without_overlaps(target[key], g[key])
            return
        reach, last = reach + (shape[axis] - 1) * abs(steps[axis]), axis
    yield target, g


class _Total:
    """One variable's gradient: the sum of `whole` and `parts`, which are None for zeros."""

    __slots__ = ("layout", "parts", "pieces", "variable", "whole")

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
        #: The gradient of the view `layout` of all of it. It is never written, so its sums fuse.
        self.whole: ROCArray | None = None
        self.layout: Layout
        #: Memory that mirrors the variable's, for reads and writes of some of its elements.
        self.parts: ROCArray | None = None
        #: Before there is such memory: gradients of views that do not meet, and may fill it.
        self.pieces: list[tuple[int, Layout, ROCArray]] = []

    @property
    def is_zero(self) -> bool:
        return self.whole is None and self.parts is None and not self.pieces

    def is_whole(self, layout: Layout) -> bool:
        return (
            layout.nbytes == self.variable.high - self.variable.low
            and not layout.repeats
            and (self.whole is None or layout.dtype == self.layout.dtype)
        )

    def mirror(self, offset: int, layout: Layout) -> ROCArray:
        """A view of `parts`."""
        variable, dtype = self.variable, layout.dtype
        start = variable.low - variable.low % VECTOR_BYTES
        if self.parts is None:
            count = (variable.high - start) // variable.dtype.itemsize
            pieces, self.pieces = self.pieces, []
            is_full = sum(each.nbytes for _, each, _ in pieces) == variable.high - start
            self.parts = (empty if is_full else zeros)(
                count, variable.dtype, device=variable.device
            )
            for at, each, g in pieces:
                evaluation.store("grad", self.mirror(at, each), g)
        first = (offset - start) // dtype.itemsize
        return storage.view(self.parts, layout.shape, layout.strides, first, dtype)

    def merge(self) -> None:
        """Move `whole` into `parts`."""
        if self.whole is not None:
            whole, self.whole = self.whole, None
            self._add_part(self.variable.low - self.layout.low, self.layout, whole)

    def _add_part(self, offset: int, layout: Layout, g: ROCArray) -> None:
        is_apart = self.parts is None and len(self.pieces) < _MOST_PIECES and not layout.repeats
        if is_apart and not any(may_share(offset, layout, *each[:2]) for each in self.pieces):
            self.pieces.append((offset, layout, g))
            return
        for view, part in without_overlaps(self.mirror(offset, layout), g):
            view += part

    def add(self, offset: int, layout: Layout, g: ROCArray) -> None:
        if not self.is_whole(layout):
            self._add_part(offset, layout, g)
        elif self.whole is None:
            self.whole, self.layout = g, layout
        else:
            self.whole = self.whole + _rearranged(g, layout, self.layout)

    def read(self, offset: int, layout: Layout) -> ROCArray | None:
        """The gradient of these elements. The copy is stored only if `parts` changes too soon."""
        if self.is_zero:
            return None
        if self.is_whole(layout):
            self.whole, self.layout = self.take(offset, layout), layout
            return self.whole
        self.merge()
        return self.mirror(offset, layout).copy("K")

    def take(self, offset: int, layout: Layout) -> ROCArray | None:
        """`read`, which leaves zeros."""
        if self.is_zero:
            return None
        if not self.is_whole(layout):
            found = self.read(offset, layout)
            self.mirror(offset, layout)[...] = 0
            return found
        whole = None if self.whole is None else _rearranged(self.whole, self.layout, layout)
        if self.parts is not None or self.pieces:
            view = self.mirror(offset, layout)
            whole = view if whole is None else whole + view
        self.whole = self.parts = None
        return whole


class Adjoints:
    """The gradients of one pass back."""

    def __init__(self) -> None:
        self._totals: dict[Variable, _Total] = {}

    def _total(self, variable: Variable) -> _Total:
        return self._totals.get(variable) or self._totals.setdefault(variable, _Total(variable))

    def add(self, place: Place | None, g: Gradient) -> None:
        if place is None or g is None:
            return
        variables, offset, layout = place
        if callable(g):
            if not layout.repeats:
                for variable in variables:
                    g(self._total(variable).mirror(offset, layout))
                return
            g(dense := zeros(layout.shape, dtype=layout.dtype, device=variables[0].device))
            g = dense
        if layout.repeats:  # each element of a broadcast takes the sum over its copies
            g = summed_to(g, layout.shape, g.dtype)
            layout = layout_of(layout.dtype, unbroadcast(layout), layout.strides)
        g = summed_to(g, layout.shape, layout.dtype)
        for variable in variables:
            self._total(variable).add(offset, layout, g)

    def read(self, place: Place) -> ROCArray | None:
        return self._total(place.variables[0]).read(place.offset, place.layout)

    def take(self, place: Place | None) -> ROCArray | None:
        """The gradient of an array that was made or written there: that of its first variable."""
        if place is None:
            return None
        first, *others = map(self._total, place.variables)
        for total in others:
            total.take(place.offset, place.layout)
        found = first.take(place.offset, place.layout)
        if first.is_zero:
            del self._totals[first.variable]
        return found

    def rewrite(
        self, place: Place, change: Callable[[ROCArray], Sequence[Gradient]]
    ) -> Sequence[Gradient] | None:
        """Let `change` write the gradient of an array. Gives its answer for the first variable."""
        answers: list[Sequence[Gradient] | None] = []
        for total in map(self._totals.get, place.variables):
            if total is None or total.is_zero:
                answers.append(None)
            else:
                total.merge()
                answers.append(change(total.mirror(place.offset, place.layout)))
        return answers[0]
