"""A module of the layer's own for each part of `rocarray.scipy`.

Those can take CuPy's names, so that a `from` import of what they lack explains itself.
"""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any

import rocarray as xp
from rocarray.cupy.cupyx.scipy.conventions import as_cupys
from rocarray.cupy.cupyx.scipy.plans import Plan, get_fft_plan
from rocarray.cupy.lacking import refuse_known


def _for_scipy(method: Any, args: Any, options: dict[str, Any]) -> Any:
    """What `scipy.fft.set_backend` calls."""
    given = {name: each for name, each in options.items() if not isinstance(each, Plan)}
    return xp.scipy.fft.__ua_function__(method, args, given)


@functools.cache
def part(path: str) -> ModuleType:
    source = importlib.import_module(f"rocarray.scipy.{path}")
    module = ModuleType(f"{__name__.rpartition('.')[0]}.{path}", source.__doc__)
    names = {name: getattr(source, name) for name in source.__all__}
    for name, found in names.items():
        is_part = isinstance(found, ModuleType)
        names[name] = part(f"{path}.{name}") if is_part else as_cupys(path, name, found)
    if path == "fft":
        names["get_fft_plan"] = get_fft_plan
        vars(module)["__ua_function__"] = _for_scipy

    def other(name: str) -> Any:
        if name.startswith("_") and name != "__ua_domain__":  # a path or a cache is not shared
            raise AttributeError(f"module 'cupyx.scipy.{path}' has no attribute {name!r}")
        refuse_known(f"cupyx.scipy.{path}.{name}")
        return getattr(source, name)

    vars(module).update(names, __all__=list(names), __getattr__=other, __dir__=lambda: list(names))
    return module
