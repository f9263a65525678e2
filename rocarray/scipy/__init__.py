"""SciPy's functions on the device, with SciPy's signatures. Each part loads on first use."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

_PARTS = ("fft", "linalg", "ndimage", "signal", "sparse", "spatial", "special")


def __getattr__(name: str) -> _ModuleType:
    if name not in _PARTS:
        raise AttributeError(
            f"rocarray.scipy has no {name}; it has {', '.join(_PARTS)}. For the rest, call SciPy's "
            "own on rocarray.asnumpy(x)"
        )
    return _import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return list(_PARTS)
