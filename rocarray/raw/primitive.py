"""A user's kernel as a primitive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.core.primitive import Primitive, bind

#: Queues a kernel, given its arguments with an address in the place of each array, and the rest.
Start: TypeAlias = Callable[..., object]


class Call:
    """Takes a kernel through `bind`, for arguments that have arrays in these places."""

    def __init__(
        self, name: str, read: Sequence[int], written: Sequence[int], *, bounded: bool = True
    ) -> None:
        """A kernel that is not `bounded` has only pointers, and may reach past its arrays."""
        self.written, self._places, self._bounded = written, (*written, *read), bounded
        self._primitive = Primitive(name, _no_result, self._lower, tuple(range(len(written))))

    def __call__(self, start: Start, values: list[Any], *rest: Any) -> None:
        if self._places:
            bind(self._primitive, [values[place] for place in self._places], start, values, rest)
        else:
            launch(start, (), (), values, *rest)

    def _lower(self, *given: Any) -> None:
        arrays: Sequence[ROCArray] = given[:-3]
        if self._bounded:
            reads, writes = arrays[len(self.written) :], arrays[: len(self.written)]
        else:  # C++ also lets it cast const away
            reads, writes = arrays, [*map(storage.whole_memory, arrays)]
        launch(self._plan, reads, writes, *given[-3:])

    def _plan(self, *given: Any) -> None:
        start, values, rest = given[-3:]
        values, addresses = values.copy(), given[-3 - len(self._places) :]
        for place, address in zip(self._places, addresses, strict=False):
            values[place] = address
        start(values, *rest)


def _no_result(*_: Any) -> tuple[()]:
    return ()
