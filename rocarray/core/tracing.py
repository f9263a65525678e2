"""How `grad` sees operations: while a trace is open, `bind` and `launch` report to it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

_T = TypeVar("_T")


class Trace(Protocol):
    def follows(self, x: Any) -> bool:
        """Whether an array may depend on what is being differentiated."""

    def before_bind(
        self, primitive: Any, arrays: Sequence[Any], parameters: Sequence[Any]
    ) -> Callable[[Any], None] | None:
        """Gives what to call with the result, if the operation concerns this trace."""

    def before_overwrite(self, x: Any) -> None:
        """x is about to be filled with constants, by no primitive."""


#: Those that are open, outermost first. Each is also among the `observers`.
traces: list[Trace] = []


class _Thread(threading.local):
    #: The only traces that see this thread's work, or None for all.
    only: Sequence[Trace] | None = None


here = _Thread()


def watching() -> Sequence[Trace]:
    return tuple(traces) if here.only is None else here.only


def seen_by(only: Sequence[Trace], work: Callable[..., _T], *arguments: Any) -> _T:
    previous = here.only
    try:
        here.only = only
        return work(*arguments)
    finally:
        here.only = previous


def untraced(work: Callable[..., _T], *arguments: Any) -> _T:
    """For work whose result has no derivative, or gets it in another way."""
    return seen_by((), work, *arguments) if traces else work(*arguments)


def is_followed(x: Any) -> bool:
    return bool(traces) and any(each.follows(x) for each in watching())


def refuse_escape(x: Any, how: str) -> None:
    if is_followed(x):
        raise RuntimeError(
            f"grad: a {x.dtype} array of shape {x.shape} that depends on the arguments is being "
            f"{how}, which would cut its gradient. Keep it an array; or if no gradient is to pass, "
            "use rocarray.stop_gradient(x)."
        )


def before_launch(reads: Sequence[Any], writes: Sequence[Any]) -> None:
    """Outside a primitive, only transfers launch."""
    for x in reads:
        if x is not None:
            refuse_escape(x, "copied off its device, as by float, item, get or numpy.asarray")
    for trace in watching():
        for x in writes:
            if x is not None:
                trace.before_overwrite(x)
