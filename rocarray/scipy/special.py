"""`rocarray.special`, under SciPy's path."""

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.special import *
from rocarray.special import __all__ as __all__

__getattr__ = _refusal("special")


def __dir__() -> list[str]:
    return __all__
