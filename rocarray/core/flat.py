"""`x.flat`, which behaves as NumPy's does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from rocarray.core.table import Table

#: ROCArray, which is built on this.
_A = TypeVar("_A", bound=Any)


def _comparison(name: str) -> Callable[[Flat[Any], Any], Any]:
    def compare(self: Flat[Any], other: Any) -> Any:
        return getattr(self.base.ravel(), name)(other.copy() if type(other) is Flat else other)

    return compare


class Flat(Generic[_A]):
    """An array's elements in row-major order, to index, assign to, compare and iterate over."""

    def __init__(self, base: _A, table: Table[_A]) -> None:
        self.base, self._table = base, table
        #: The place of the next element.
        self.index = 0

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Flat[_A]:
        return self

    def __next__(self) -> _A:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self._element(self.index - 1)

    def _element(self, place: int) -> _A:
        return self._table.getitem(
            self.base, tuple(map(int, np.unravel_index(place, self.base.shape)))
        )

    def __getitem__(self, key: Any) -> _A:
        self.index = 0
        if type(key) is int and -len(self) <= key < len(self):
            return self._element(key % len(self))
        return self._table.copied(self.base.ravel()[key], "C")

    def __setitem__(self, key: Any, value: Any) -> None:
        self.index = 0
        self._table.assign_flat(self.base, key, value.copy() if type(value) is Flat else value)

    def copy(self) -> _A:
        """The elements as a new vector."""
        return self._table.flattened(self.base, "C", copy=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.base.ravel().__array__(dtype, copy)

    __eq__ = _comparison("__eq__")
    __ne__ = _comparison("__ne__")
    __lt__ = _comparison("__lt__")
    __le__ = _comparison("__le__")
    __gt__ = _comparison("__gt__")
    __ge__ = _comparison("__ge__")
