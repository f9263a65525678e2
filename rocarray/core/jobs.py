"""The primitives that fuse: maps, reductions and assignments, each on given layouts."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from rocarray.compiler.reduce import Reducer
from rocarray.compiler.rows import RowOrder
from rocarray.core import policy
from rocarray.ir.dtypes import DType, bool_
from rocarray.ir.expr import LOAD, SCALAR, Expr, Node
from rocarray.ir.layout import Layout, Shape, Strides
from rocarray.runtime.device import Device


class Form:
    """An expression, whatever arrays and numbers it is given. Made by `form_of`."""

    __slots__ = ("expr", "is_copy", "is_plain", "loads", "positions")

    def __init__(self, expr: Expr, positions: tuple[Strides, ...]) -> None:
        self.expr = expr
        #: The strides of its counters.
        self.positions = positions
        self.loads = sum(node.formula == LOAD for node in expr)
        self.is_copy = expr[-1].formula == LOAD
        #: False for a copy of bools, which keeps their bytes only in a kernel of its own.
        self.is_plain = not (self.is_copy and expr[-1].dtype == bool_)


#: Forms hash by identity, which makes a statement's signature a cheap key.
form_of = functools.lru_cache(maxsize=8192)(Form)


@functools.cache
def copy_form(dtype: DType) -> Form:
    return form_of((Node(LOAD, dtype),), ())


@functools.cache
def number_form(dtype: DType) -> Form:
    return form_of((Node(SCALAR, dtype),), ())


class Job:
    """One operation with a known result. `bind` is given its arrays, and its numbers as packed."""

    __slots__ = (
        *("block_size", "depth", "device", "form", "is_large", "map_shape", "name"),
        *("pack", "ready", "runs", "result", "shape", "size"),
    )

    #: Turns a Python number into kernel arguments. The functions that keep a job set it.
    pack: Callable[[Any], tuple[float, ...]]

    def __init__(self, name: str, device: Device, form: Form, result: Layout) -> None:
        self.name = name
        self.device = device
        self.form = form
        self.result = result
        #: The shape that the expression is evaluated over, and its number of elements.
        self.shape, self.size = result.shape, result.size
        #: The same, if a kernel over that shape can compute it on the way to something else.
        self.map_shape: Shape | None = result.shape
        self.block_size = device.pool.size_class(result.nbytes)
        self.is_large = result.size >= policy.LARGE[device.target.serial]
        #: What it adds to a chain. An empty result is not deferred.
        self.depth = 1 if result.size else policy.AT_ONCE
        #: What runs it alone on small stored arrays, once that is known.
        self.ready: Any = None
        self.runs = 0


class Map(Job):
    """Gives a new array of its expression's values."""

    __slots__ = ()


class Assign(Job):
    """Stores its expression in the first of its arrays, as if the others were read beforehand."""

    __slots__ = ()


class Move(Job):
    """Gives elements of its inputs in other places, as a roll or a gather does.

    Its form looks them up in `Table` inputs, and fuses as a map's does. With no `map_shape`, only
    its own kernel can compute it.
    """

    __slots__ = ("alone",)

    def __init__(
        self,
        name: str,
        device: Device,
        form: Form,
        result: Layout,
        alone: Callable[..., object] | None = None,
    ) -> None:
        Job.__init__(self, name, device, form, result)
        #: A plan that is faster where nothing fuses, given the result's and the inputs' addresses.
        self.alone = alone


class Reduce(Job):
    """Reduces its expression over `axes`, in the order that suits the strides `guide`."""

    __slots__ = ("axes", "divisor", "guide", "out", "reducer", "row_order")

    #: Set by core/row_frames.py when it is first needed.
    row_order: RowOrder | None

    def __init__(
        self,
        device: Device,
        form: Form,
        result: Layout,
        reducer: Reducer,
        shape: Shape,
        axes: tuple[int, ...],
        guide: Strides,
        out: Strides,
        divisor: float,
    ) -> None:
        Job.__init__(self, reducer.name, device, form, result)
        self.shape, self.map_shape, self.size = shape, None, math.prod(shape)
        self.is_large = self.size >= policy.LARGE[device.target.serial]
        self.depth = self.depth if self.size else policy.AT_ONCE
        self.reducer, self.axes, self.guide, self.divisor = reducer, axes, guide, divisor
        #: The result's strides along the axes of `shape`.
        self.out = out

    def resized(self, size: int, guide: Strides) -> Reduce:
        """The same for vectors of another length, which is also the divisor."""
        result, reducer = self.result, self.reducer
        return Reduce(self.device, self.form, result, reducer, (size,), (0,), guide, (0,), size)


_J = TypeVar("_J", Map, Assign)


def job_of(kind: type[_J], name: str, device: Device, form: Form, result: Layout) -> _J:
    """The one such job among the device's plans."""
    key: Any = (kind, name, form, result)
    found: _J | None = device.plans.get(key)
    return found or device.remember(key, kind(name, device, form, result))


def copy_job(name: str, device: Device, result: Layout) -> Map:
    return job_of(Map, name, device, copy_form(result.dtype), result)
