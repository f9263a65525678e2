"""Staying right when a signal handler raises, as Ctrl-C's and a timeout's do.

Python runs handlers on the main thread, between the steps of Python code: when a function starts,
after a call, and when a loop repeats. Their exceptions can split two changes that belong together,
and are discarded in a destructor. Both are avoided by leaving the steps to a C iterator, among
which no Python code runs.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import gc
import itertools
import operator
import threading
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Any, TypeAlias, TypeVar

#: Calls of C functions, made as the iterator advances. Each gives a false value or a failure.
Steps: TypeAlias = Iterable[Any]
#: An object, the name of an attribute, and its new value.
Change: TypeAlias = tuple[object, str, object]

_T = TypeVar("_T")
_ThreadEntry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_finalizers: dict[object, weakref.ref[Any]] = {}
#: Emptied at exit, when finalizers stop.
_running = [True]
atexit.register(_running.clear)


class Finalizer:
    """Calls the C function in its slot `__del__` when it is destroyed."""

    __slots__ = ("__del__",)

    __del__: Callable[[], object]


def call(function: Callable[..., object], *arguments: object) -> Steps:
    """One step."""
    return itertools.starmap(function, (arguments,))


def assignments(changes: Iterable[Change]) -> Steps:
    return itertools.starmap(setattr, changes)


def atomically(*steps: Steps) -> Any:
    """Take all the steps, or those up to the first failure, which is returned."""
    return next(filter(None, itertools.chain(*steps)), None)


def refusal(kind: type[Exception], message: str) -> Callable[[object], Any]:
    """A C function that raises, for a caller that would discard a handler's exception as well."""
    ended = (None for _ in ())
    ended.close()
    return functools.partial(next, map(ended.throw, map(kind, itertools.repeat(message))))


def destructor(steps: Steps) -> Callable[..., object]:
    """A C function that takes the steps, unless the program is ending."""
    unless_ended = itertools.chain.from_iterable(itertools.compress([steps], _running))
    return functools.partial(next, filter(None, itertools.chain(unless_ended, [True])))


def finalize(owner: object, steps: Steps) -> None:
    """Take the steps when `owner` is destroyed. Until then, all that they refer to stays alive."""
    key = object()
    callback = destructor(itertools.chain(call(operator.delitem, _finalizers, key), steps))
    # The callback holds the reference too, which must outlast its call.
    _finalizers[key] = callback.__dict__["reference"] = weakref.ref(owner, callback)


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def on_another_thread(work: Callable[[], object]) -> Steps:
    """Steps that run Python code where no handler runs, and wait for it. It must not raise."""
    library, thread = _c_library(), ctypes.c_void_p()
    entry = _ThreadEntry(lambda _argument: work())
    start = functools.partial(library.pthread_create, ctypes.byref(thread), None, entry, None)
    statuses = map(operator.call, (start, functools.partial(library.pthread_join, thread, None)))
    # A destructor that a collection ran there could need a lock that the waiting thread holds.
    was_collecting: list[bool] = []
    return itertools.chain(
        call(was_collecting.extend, call(gc.isenabled)),
        call(gc.disable),
        call([].extend, itertools.islice(filter(None, statuses), 1)),
        itertools.starmap(gc.enable, itertools.compress([()], was_collecting)),
    )


def run_whole(work: Callable[[], _T]) -> _T:
    """Call `work`, and let handlers run only before or after it."""
    if threading.get_ident() != threading.main_thread().ident or not _running:
        return work()
    results: list[_T] = []
    errors: list[BaseException] = []

    def attempt() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    atomically(on_another_thread(attempt))
    if errors:
        raise errors.pop()
    return results[0] if results else work()  # the system may allow no more threads


def _locals_of(frame: Any) -> Iterator[object]:
    for value in frame.f_locals.values():
        yield from value if type(value) is tuple else (value,)


def pass_on(error: BaseException) -> None:
    """Raise `error` again if it is a handler's. An `except` that hides or rewords starts with this.

    The class does not tell: a timeout's TimeoutError is an OSError. But a handler is given the
    frame that it interrupts, which is also its caller.
    """
    for frame, _ in itertools.islice(traceback.walk_tb(error.__traceback__), 1, None):
        caller = frame.f_back
        if caller is not None and any(value is caller for value in _locals_of(frame)):
            raise error


class suppress(contextlib.suppress):
    """`contextlib.suppress`, which lets a handler's exception through."""

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> bool:
        if error is not None:
            pass_on(error)
        return super().__exit__(kind, error, trace)
