"""Calls that no other thread's fork may fall into.

OpenBLAS stops its threads for a fork, and then hangs if a call was using them. A child that
inherits the pipes of a process that is being started keeps them open for as long as it lives.
"""

from __future__ import annotations

import importlib._bootstrap
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

_T = TypeVar("_T")

#: Held for the whole of a fork, so that no call starts.
_gate = threading.RLock()
#: A lock for each call under way, which that call holds.
_calls: set[AbstractContextManager[Any]] = set()


def between_forks(function: Callable[..., _T], *arguments: Any, **options: Any) -> _T:
    """Make the call. Other threads may make theirs at the same time."""
    running = threading.RLock()
    try:
        with running:
            with _gate:
                _calls.add(running)
            return function(*arguments, **options)
    finally:
        _calls.discard(running)


def before_fork() -> None:
    _gate.acquire()
    for running in list(_calls):
        with running:
            pass


def abandon_imports() -> None:
    """In a child: start anew what other threads were importing, or it would wait for them.

    Parts of the library load on first use, so any call may be an import.
    """
    locks: dict[str, Any] = vars(importlib._bootstrap)["_module_locks"]
    for name, reference in list(locks.items()):
        if getattr(reference(), "owner", None) not in (None, threading.get_ident()):
            del locks[name]
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


def after_fork() -> None:
    """In the parent and in the child."""
    _calls.clear()
    _gate.release()
