"""A user's kernel as a primitive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.core.primitive import Primitive, bind
from rocarray.ir.layout import Layout
from rocarray.runtime.device import Device

#: Queues a kernel, given its arguments with an address in the place of each array, and the rest.
Start: TypeAlias = Callable[..., object]


class Call:
    """Takes a kernel through `bind`, for arguments that have arrays in these places."""

    def __init__(
        self,
        name: str,
        start: Start,
        read: Sequence[int],
        written: Sequence[int],
        new: Sequence[Layout] = (),
        *,
        bounded: bool = True,
    ) -> None:
        """Arrays of the layouts `new` are made, and follow the arguments.

        A kernel that is not `bounded` has only pointers, and may reach past its arrays.
        """
        self.written, self._places, self._new = written, (*written, *read), tuple(new)
        self._start, self._outputs = start, len(new) + len(written)
        lower = self._lower if bounded else self._lower_unbounded
        self._primitive = Primitive(name, lambda *_: self._new, lower, tuple(range(len(written))))

    def __call__(self, device: Device, values: list[Any], *rest: Any) -> Sequence[ROCArray]:
        """Returns the new arrays."""
        if self._places:
            arrays = [values[place] for place in self._places]
            results: Sequence[ROCArray] = bind(self._primitive, arrays, values, rest)
        else:  # `bind` takes the device from an array
            results = [storage.allocate(self._primitive.name, device, each) for each in self._new]
            self._lower(*results, values, rest)
        return results

    def _lower(self, *given: Any) -> None:
        launch(self._plan, given[self._outputs : -2], given[: self._outputs], given[-2], given[-1])

    def _lower_unbounded(self, *given: Any) -> None:
        arrays = given[:-2]  # C++ lets a kernel cast const away
        launch(self._plan, arrays, [*map(storage.whole_memory, arrays)], given[-2], given[-1])

    def _plan(self, *given: Any) -> None:
        values, at = [*given[-2], *given[: len(self._new)]], -2 - len(self._places)
        for place in self._places:
            values[place] = given[at]
            at += 1
        self._start(values, *given[-1])
