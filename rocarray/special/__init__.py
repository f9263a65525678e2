"""Special functions of real arrays, named as in `scipy.special`, which calls them for ROCArrays.

Each is one elementwise operation, so it fuses with those around it. Arguments broadcast.
"""

from rocarray.special import functions as _functions
from rocarray.special.functions import *
from rocarray.special.functions import digamma as _digamma

psi = _digamma

__all__ = ["psi"]
__all__ += _functions.__all__


def __dir__() -> list[str]:
    return __all__
