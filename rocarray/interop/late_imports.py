"""Telling another library about ROCArray as soon as it is imported, without importing it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Loader:
    """A module's own loader, which it puts back, followed by a call."""

    def __init__(self, spec: ModuleSpec, then: Callable[[], None]) -> None:
        self._spec, self._then = spec, then
        self._own: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._own
        self._own.exec_module(module)
        self._then()


class _Finder:
    """Leaves the finding of one module to the other finders, and all other modules alone."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then, self._searching = name, then, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True  # Python holds its import lock around a finder
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec, self._then)  # type: ignore[assignment]
        return spec


def after_import(name: str, then: Callable[[], None]) -> None:
    """Call `then` once the named module is imported: now, if it already is."""
    if sys.modules.get(name) is not None:
        then()
    else:
        sys.meta_path.insert(0, _Finder(name, then))
