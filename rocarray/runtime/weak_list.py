"""Lists that keep nothing alive. Adding to one costs a fifth of what it does in a WeakSet."""

from __future__ import annotations

import weakref
from typing import TypeAlias, TypeVar

_T = TypeVar("_T")

#: In order of addition. Not thread-safe.
WeakList: TypeAlias = list[weakref.ref[_T]]
#: A shorter list is not worth pruning.
LONG = 32


def prune(references: WeakList[_T]) -> None:
    """Follows each append. At each power of two, it drops the dead if they are half or more."""
    count = len(references)
    if count >= LONG and not count & (count - 1):
        living = [each for each in references if each() is not None]
        if 2 * len(living) <= count:
            references[:] = living


def alive(references: WeakList[_T]) -> list[_T]:
    items = [item for reference in references if (item := reference()) is not None]
    if len(items) < len(references):
        references[:] = map(weakref.ref, items)
    return items
