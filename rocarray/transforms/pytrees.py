"""Nested lists, tuples, dicts and dataclasses, as flat lists of their leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from rocarray.transforms import holders


class Tree(NamedTuple):
    """A structure without its leaves. None is an empty structure, and no leaf."""

    #: What builds it from its branches. None for a leaf.
    make: Callable[[list[Any]], Any] | None
    branches: dict[Any, Tree]

    def filled(self, leaves: Iterable[Any]) -> Any:
        """The same structure around other leaves."""
        return self._filled(iter(leaves))

    def _filled(self, leaves: Iterator[Any]) -> Any:
        if self.make is None:
            return next(leaves)
        return self.make([each._filled(leaves) for each in self.branches.values()])

    def paths(self, name: str = "") -> list[str]:
        """How to reach each leaf, as in `name['layers'][0]`."""
        if self.make is None:
            return [name]
        return [x for key, each in self.branches.items() for x in each.paths(f"{name}[{key!r}]")]

    def leaves_of(self, operation: str, name: str, other: Any) -> list[Any]:
        """What another value has in the places of the leaves. Dicts may be in any order.

        None may stand for any part.
        """
        if self.make is None:
            return [other]
        found = holders.contents(other) if holders.is_structure(other) else None
        if other is None:
            return [None] * len(self.paths())
        if found is None or found.keys() != self.branches.keys():
            has = f"is a {type(other).__name__}" if found is None else f"has {list(found)}"
            raise ValueError(
                f"{operation}: {name} {has}, and must be a structure with {list(self.branches)}"
            )
        return [
            leaf
            for key, each in self.branches.items()
            for leaf in each.leaves_of(operation, f"{name}[{key!r}]", found[key])
        ]


def _none(_branches: list[Any]) -> None:
    return None


_LEAF, _NONE = Tree(None, {}), Tree(_none, {})


def flatten(value: Any) -> tuple[list[Any], Tree]:
    leaves: list[Any] = []
    return leaves, _tree_of(value, leaves)


def _tree_of(value: Any, leaves: list[Any]) -> Tree:
    if value is None:
        return _NONE
    if not holders.is_structure(value):
        leaves.append(value)
        return _LEAF
    branches = {key: _tree_of(each, leaves) for key, each in holders.contents(value).items()}
    return Tree(holders.maker(value), branches)
