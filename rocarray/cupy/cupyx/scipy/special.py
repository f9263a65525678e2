"""`cupyx.scipy.special`: `rocarray.special`."""

from typing import Any

from rocarray import special as _special
from rocarray.cupy.lacking import refusal

__all__ = [name for name in dir(_special) if name[0] != "_"]

_refuse = refusal(
    "cupyx.scipy.special",
    "call SciPy's own, with SCIPY_ARRAY_API=1 or else on cupy.asnumpy(x)",
)


def __getattr__(name: str) -> Any:
    return getattr(_special, name) if name in __all__ else _refuse(name)


def __dir__() -> list[str]:
    return __all__
