"""SciPy's `ndimage`: filters, morphology, interpolation and measurements, in any number of axes."""

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.scipy.ndimage import (
    binary_morphology,
    grey_morphology,
    interpolation,
    linear_filters,
    measurements,
    rank_filters,
    regions,
)
from rocarray.scipy.ndimage.binary_morphology import *
from rocarray.scipy.ndimage.grey_morphology import *
from rocarray.scipy.ndimage.interpolation import *
from rocarray.scipy.ndimage.linear_filters import *
from rocarray.scipy.ndimage.measurements import *
from rocarray.scipy.ndimage.rank_filters import *
from rocarray.scipy.ndimage.regions import *

__all__: list[str] = []
__all__ += binary_morphology.__all__
__all__ += grey_morphology.__all__
__all__ += interpolation.__all__
__all__ += linear_filters.__all__
__all__ += measurements.__all__
__all__ += rank_filters.__all__
__all__ += regions.__all__

__getattr__ = _refusal("ndimage")


def __dir__() -> list[str]:
    return __all__
