"""How `grad` sees operations: while a trace is open, `bind` and `launch` report to it."""

from __future__ import annotations

import inspect
import itertools
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

_T = TypeVar("_T")


class Trace(Protocol):
    #: The one that opened it.
    thread: int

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
            f"grad: {_called()} would {how} a {x.dtype} array of shape {x.shape} that depends on "
            "the arguments, and so cut its gradient. Use operations on arrays; or if no gradient "
            "is to pass, use rocarray.stop_gradient(x)."
        )


def _called() -> str:
    """The function of ours that the user's code has called."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = itertools.takewhile(
        lambda x: x.f_globals.get("__name__", "").startswith("rocarray"), frames
    )
    return [each.f_code.co_name.strip("_") for each in ours][-1]


def refuse_graph(operation: str) -> None:
    if any(each.thread == threading.get_ident() for each in watching()):
        raise RuntimeError(
            f"{operation}: grad cannot see into a graph. Call the plain code inside grad, and "
            "capture the whole of it: rocarray.jit(rocarray.grad(f))."
        )


def before_launch(reads: Sequence[Any], writes: Sequence[Any]) -> None:
    """Outside a primitive, only transfers launch."""
    for x in reads:
        if x is not None:
            refuse_escape(x, "copy off its device")
    for trace in watching():
        for x in writes:
            if x is not None:
                trace.before_overwrite(x)
