"""`rocarray.special` under SciPy's path, with `logsumexp`, the softmaxes and NumPy's few."""

from rocarray import special as _special
from rocarray.scipy.elementary import cbrt, exp2, expm1, log1p, sinc
from rocarray.scipy.exponentials import log_softmax, logsumexp, softmax
from rocarray.scipy.lacking import refusal as _refusal
from rocarray.special import *

__all__ = ["cbrt", "exp2", "expm1", "log1p", "log_softmax", "logsumexp", "sinc", "softmax"]
__all__ += _special.__all__
__getattr__ = _refusal("special")


def __dir__() -> list[str]:
    return __all__
