"""The AttributeError for a name that NumPy or CuPy has and rocarray lacks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NoReturn

import numpy as np

# fmt: off
#: Names from before NumPy 2, which older programs and CuPy still have, and today's.
_RENAMED = {
    "alltrue": "all", "asfarray": "asarray", "byte_bounds": "lib.array_utils.byte_bounds",
    "cfloat": "complex128", "complex_": "complex128", "cumproduct": "cumprod", "float_": "float64",
    "fromDlpack": "from_dlpack", "in1d": "isin", "Inf": "inf", "Infinity": "inf", "infty": "inf",
    "msort": "sort", "NAN": "nan", "NaN": "nan", "PINF": "inf", "product": "prod",
    "round_": "round", "singlecomplex": "complex64", "sometrue": "any", "trapz": "trapezoid",
    **{name: f"exceptions.{name}" for name in dir(np.exceptions) if name[0].isupper()},
}
_REMOVED = {"issctype", "issubclass_", "issubsctype", "obj2sctype", "sctype2char", "who"}
_CUPY_ONLY = {
    "clear_memo", "cuda", "fuse", "get_array_module", "get_default_memory_pool",
    "get_default_pinned_memory_pool", "memoize",
}
# fmt: on


def _advice(path: list[str], name: str) -> str:
    if not path and name in _RENAMED:
        return f"; use rocarray.{_RENAMED[name]}"
    if not path and name in _REMOVED:
        return "; NumPy 2 removed it too, and its migration guide names what to use instead"
    if not path and name in _CUPY_ONLY:
        return f"; it is CuPy's own, so use rocarray.cupy.{name}"
    if name.startswith("_") or name not in dir(functools.reduce(getattr, path, np)):
        return ""
    theirs = ".".join(["numpy", *path, name])
    return (
        f": rocarray lacks {theirs}. Use NumPy's on the host, with rocarray.asnumpy(x) for an "
        "array and rocarray.asarray for its result"
    )


def refuse(module: str, name: str) -> NoReturn:
    """Raise for a name of the module with that full name, whose twin in NumPy may have it."""
    advice = _advice(module.split(".")[1:], name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}{advice}", name=name)


def module_getattr(module: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of the module with that full name."""
    return functools.partial(refuse, module)
