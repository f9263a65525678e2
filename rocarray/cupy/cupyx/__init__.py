"""`cupyx`: what CuPy has beyond NumPy's names."""

from rocarray.cupy.cupyx import cusparse as cusparse
from rocarray.cupy.cupyx import profiler as profiler
from rocarray.cupy.cupyx import scipy as scipy
from rocarray.cupy.cupyx.functions import *
from rocarray.cupy.cupyx.pinned import *
from rocarray.cupy.lacking import refusal as _refusal

__getattr__ = _refusal("cupyx")
