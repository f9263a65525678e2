"""Primitives, and `bind`, which every operation on an array passes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.ir.layout import Layout


@dataclasses.dataclass(frozen=True, eq=False)
class Primitive:
    """An operation that kernels carry out, above the choice of kernel. An absent array is None."""

    #: What errors call it.
    name: str
    #: `result(*layouts, *parameters)`: the new array's layout, or a tuple with one for each.
    result: Callable[..., Layout | tuple[Layout, ...]]
    #: `lower(*results, *arrays, *parameters)` fills them, through `launch` or other primitives.
    lower: Callable[..., None]
    #: The places of the arrays that it changes.
    writes: tuple[int, ...] = ()

    def named(self, operation: str) -> Primitive:
        """The same, for a function whose errors bear another name."""
        return self if operation == self.name else _renamed(self, operation)


@functools.lru_cache(maxsize=1024)
def _renamed(primitive: Primitive, operation: str) -> Primitive:
    return dataclasses.replace(primitive, name=operation)


def bind(primitive: Primitive, arrays: Sequence[ROCArray | None], *parameters: Any) -> Any:
    """Apply a primitive to arrays of one device, the first of which is not None."""
    name, first = primitive.name, arrays[0]
    assert first is not None
    for place in primitive.writes:
        if (x := arrays[place]) is not None:
            storage.require_writable(name, x)
    found = primitive.result(*[None if x is None else x._layout for x in arrays], *parameters)
    layouts = found if isinstance(found, tuple) else (found,)
    results = tuple([storage.allocate(name, first._device, layout) for layout in layouts])
    primitive.lower(*results, *arrays, *parameters)
    return results if layouts is found else results[0]
