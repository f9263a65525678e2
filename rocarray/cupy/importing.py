"""Makes `import cupy` and `import cupyx` give rocarray's layer."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

_PACKAGES = {"cupy": "rocarray.cupy", "cupyx": "rocarray.cupy.cupyx"}
#: A process with this folder early on its path calls `install` when it imports either package.
SHIMS = str(Path(__file__).with_name("shims"))


class _Alias:
    """A loader that gives a module which exists one more name."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        alias(placeholder.__name__, self._module)


class _Finder:
    """Answers for all of both packages, so that no part of an installed CuPy is mixed in."""

    @staticmethod
    def find_spec(name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        parent, _, child = name.rpartition(".")
        if name.partition(".")[0] not in _PACKAGES:
            return None
        try:
            found = (
                getattr(sys.modules[parent], child) if parent else import_module(_PACKAGES[name])
            )
        except AttributeError as error:
            # With no `name`, `from cupy import x` shows this message instead of its own.
            raise ModuleNotFoundError(str(error)) from None
        if not isinstance(found, ModuleType):
            raise ModuleNotFoundError(f"{name} is not a module", name=name)
        return ModuleSpec(name, _Alias(found))  # type: ignore[arg-type]


def alias(name: str, module: ModuleType) -> None:
    """Enter a module under CuPy's name, which those of the layer also take as their own.

    Programs read `xp.__name__`. And as a package of that name, it has a `from` import of what it
    lacks come to the finder, which explains.
    """
    sys.modules[name] = module
    if module.__name__.startswith("rocarray.cupy"):
        module.__name__ = name
        vars(module).setdefault("__path__", [])


def install() -> None:
    """From now on, `import cupy` and `import cupyx` give this layer.

    That holds in this process, and in those that `multiprocessing` starts from it.
    """
    for name, ours in _PACKAGES.items():
        if sys.modules.get(name) not in (None, sys.modules.get(ours)):
            raise RuntimeError(
                f"install: another {name} is imported already, and the two cannot share the name. "
                "Call install() before that import, or start with `python -m rocarray run`."
            )
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if SHIMS not in sys.path:
        sys.path.insert(0, SHIMS)
