"""What a trace holds of each operation, and its step of the pass back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from rocarray.core.array import ROCArray
from rocarray.ir.layout import Layout
from rocarray.transforms.autodiff.adjoints import Adjoints, Place
from rocarray.transforms.autodiff.kept import Kept
from rocarray.transforms.autodiff.rules import Gradient, Rule, Step


class Entry:
    """By itself, it makes its results of constants."""

    __slots__ = ("effect", "reads", "results")

    def __init__(self, reads: Sequence[Place | None], results: Sequence[Place | None]) -> None:
        self.reads, self.results = reads, results
        #: Whether it gives its results new values, adds to its one result, or changes that in
        #: another way, which `pull` then undoes in the gradient.
        self.effect: Literal["makes", "adds", "updates"] = "makes"

    def pull(self, *gradients: ROCArray | None) -> Sequence[Gradient]:
        """From the gradient of each result, those of the arrays that were read."""
        return ()

    def pull_back(self, adjoints: Adjoints) -> None:
        found: Sequence[Gradient] | None
        if self.effect == "updates" and self.results[0]:
            found = adjoints.rewrite(self.results[0], self.pull)
        else:
            get = adjoints.read if self.effect == "adds" else adjoints.take
            gradients = [None if place is None else get(place) for place in self.results]
            found = self.pull(*gradients) if any(g is not None for g in gradients) else None
        for place, g in zip(self.reads, found or (), strict=False):
            adjoints.add(place, g)


class Call(Entry):
    """Of a primitive."""

    __slots__ = ("arrays", "layouts", "made", "parameters", "rule", "wanted")

    def __init__(
        self,
        rule: Rule,
        reads: Sequence[Place | None],
        layouts: Sequence[Layout | None],
        wanted: Sequence[bool],
        parameters: Sequence[Any],
    ) -> None:
        Entry.__init__(self, reads, ())
        self.rule, self.layouts, self.wanted, self.parameters = rule, layouts, wanted, parameters
        self.arrays: Sequence[Kept | None] = (None,) * len(layouts)
        self.made: Sequence[Kept | None] = ()

    def pull(self, *gradients: ROCArray | None) -> Sequence[Gradient]:
        arrays, made = ([each and each() for each in part] for part in (self.arrays, self.made))
        step = Step(arrays, made, self.layouts, self.wanted, self.parameters)
        return self.rule.pullback(step, *gradients)


class Custom(Entry):
    """Of a function with a derivative of its own."""

    __slots__ = ("pullback",)

    pullback: Callable[..., Sequence[Gradient]]

    def pull(self, *gradients: ROCArray | None) -> Sequence[Gradient]:
        return self.pullback(*gradients)
