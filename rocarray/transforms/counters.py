"""Variables that a jitted function only adds to, as in `self.time += 0.25`.

While it is recorded, each holds a number that notes what is added, so that replays can add the
same. Unlike a `Varying`, it is a true number to any other thread that reads it.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

from rocarray.transforms.numbers import Numbers


class Counter:
    #: Its place among the call's numbers, and its value when the call began.
    start: tuple[int, Any]
    added: tuple[Any, ...]

    def __iadd__(self, amount: Any) -> Any:
        total = operator.add(self, amount)
        if type(total) not in _CLASSES:  # another thread's sum: the function adds real constants
            return total
        return _counter(total, self.start, (*self.added, amount))

    def as_formula(self, numbers: Numbers) -> Any:
        return functools.reduce(operator.add, self.added, numbers.argument(*self.start))


_CLASSES = {kind: type("Counter", (Counter, kind), {}) for kind in (int, float)}


def _counter(value: float, start: tuple[int, Any], added: tuple[Any, ...]) -> Counter:
    made: Counter = _CLASSES[type(value)](value)
    made.start, made.added = start, added
    return made


def counter(place: int, value: float) -> Counter:
    return _counter(value, (place, value), ())
