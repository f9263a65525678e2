"""Variables that a jitted function only adds to, as in `self.time += 0.25`.

While it is recorded, each holds a number that notes what is added, so that replays can add the
same. Unlike a `Varying`, it is a true number to any other thread that reads it.
"""

from __future__ import annotations

import operator
from typing import Any

from rocarray.transforms.signature import Variable


class Counter:
    #: The variable whose value it started from.
    origin: Variable
    added: tuple[Any, ...]
    #: Emptied when the recording ends, after which a copy that was kept notes nothing.
    is_open: list[bool]

    def __iadd__(self, amount: Any) -> Any:
        total = operator.add(self, amount)
        if not self.is_open or type(total) not in _CLASSES:
            return total
        return counter(total, self.origin, self.is_open, (*self.added, amount))

    def __reduce_ex__(self, _protocol: object) -> Any:
        return type(plain := operator.mul(self, 1)), (plain,)


_CLASSES = {kind: type("Counter", (Counter, kind), {}) for kind in (int, float)}


def counter(
    value: float, origin: Variable, is_open: list[bool], added: tuple[Any, ...] = ()
) -> Counter:
    made: Counter = _CLASSES[type(value)](value)
    made.origin, made.is_open, made.added = origin, is_open, added
    return made
