"""NumPy-style and Array API arrays on AMD GPUs.

>>> import rocarray as xp
>>> x = xp.arange(6.0)
>>> float(xp.sum(xp.sqrt(x * x)))
15.0

Importing it touches no GPU.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING

from rocarray import (
    _methods,
    _pickles,  # lets the first release's pickles open
)
from rocarray import fusion as fusion
from rocarray import memory as memory
from rocarray._basics import *
from rocarray._version import __version__ as __version__
from rocarray.core.array import API_VERSIONS as _API_VERSIONS
from rocarray.functions.aliases import *
from rocarray.functions.arranging import *
from rocarray.functions.attributes import *
from rocarray.functions.choosing import *
from rocarray.functions.comparing import *
from rocarray.functions.contractions import *
from rocarray.functions.copying import *
from rocarray.functions.creation import *
from rocarray.functions.data_types import *
from rocarray.functions.diagonals import *
from rocarray.functions.editing import *
from rocarray.functions.einsum import *
from rocarray.functions.elementwise import *
from rocarray.functions.files import *
from rocarray.functions.gathering import *
from rocarray.functions.histograms import *
from rocarray.functions.host_arrays import *
from rocarray.functions.indices import *
from rocarray.functions.inspection import __array_namespace_info__ as __array_namespace_info__
from rocarray.functions.joining import *
from rocarray.functions.masks import *
from rocarray.functions.matmul import *
from rocarray.functions.nans import *
from rocarray.functions.numbers import *
from rocarray.functions.padding import *
from rocarray.functions.placing import *
from rocarray.functions.products import *
from rocarray.functions.quantiles import *
from rocarray.functions.ranges import *
from rocarray.functions.reductions import *
from rocarray.functions.rounding import *
from rocarray.functions.scans import *
from rocarray.functions.searching import *
from rocarray.functions.selection import *
from rocarray.functions.sets import *
from rocarray.functions.signals import *
from rocarray.functions.sorting import *
from rocarray.functions.spacing import *
from rocarray.functions.statistics import *
from rocarray.functions.ufuncs import *
from rocarray.functions.variance import *
from rocarray.functions.views import *
from rocarray.interop import dask as _dask  # registers with Dask, if that is ever imported
from rocarray.interop import einops as _einops  # registers with einops, if that is ever imported
from rocarray.interop import matplotlib as _matplotlib  # adapts it, if it is ever imported
from rocarray.interop import missing_names as _missing_names
from rocarray.interop import scipy as _scipy  # guards its sparse products, if it is ever imported
from rocarray.interop import xarray as _xarray  # adapts xarray, if that is ever imported
from rocarray.ir import dtypes as _dtypes
from rocarray.raw import *
from rocarray.transforms import *

_methods.install()

__array_api_version__ = _API_VERSIONS[-1]

#: Imported on first use, so that `import rocarray` stays fast.
_SUBPACKAGES = (
    *("exceptions", "fft", "lib", "linalg", "nn", "polynomial", "random", "scipy", "special"),
    "testing",
)
#: The modules of `lib` that are too, with the names that each adds to the namespace.
_RARER = {
    "applying": "apply_along_axis apply_over_axes fromfunction",
    "assembling": "block c_ r_",
    "bits": "packbits unpackbits",
    "coefficients": "poly polyfit roots vander",
    "converting": "asarray_chkfinite real_if_close require sort_complex",
    "floating_errors": "errstate geterr seterr",
    "formatting": "array2string array_repr array_str base_repr binary_repr format_float_positional "
    "format_float_scientific get_printoptions printoptions set_printoptions",
    "polynomials": "poly1d polyadd polyder polydiv polyint polymul polysub",
    "questions": "broadcast common_type isfortran iterable min_scalar_type mintypecode "
    "shares_memory show_config typename",
    "reading": "frombuffer fromfile fromiter fromstring genfromtxt loadtxt",
    "vectorizing": "vectorize",
    "windows": "bartlett blackman hamming hanning i0 kaiser",
}
_HOMES = {name: module for module, names in _RARER.items() for name in names.split()}

if TYPE_CHECKING:
    from rocarray import exceptions as exceptions
    from rocarray import fft as fft
    from rocarray import lib as lib
    from rocarray import linalg as linalg
    from rocarray import nn as nn
    from rocarray import polynomial as polynomial
    from rocarray import random as random
    from rocarray import scipy as scipy
    from rocarray import special as special
    from rocarray import testing as testing
    from rocarray.lib.applying import *
    from rocarray.lib.assembling import *
    from rocarray.lib.bits import *
    from rocarray.lib.coefficients import *
    from rocarray.lib.converting import *
    from rocarray.lib.floating_errors import *
    from rocarray.lib.formatting import *
    from rocarray.lib.polynomials import *
    from rocarray.lib.questions import *
    from rocarray.lib.reading import *
    from rocarray.lib.vectorizing import *
    from rocarray.lib.windows import *

    bfloat16 = _dtypes.scalar_type(_dtypes.bfloat16)
else:

    def __getattr__(name):
        if name == "bfloat16":  # loaded on first use, because ml_dtypes is slow to import
            return _dtypes.scalar_type(_dtypes.bfloat16)
        if name in (*_SUBPACKAGES, "cupy"):
            return _import_module(f"rocarray.{name}")
        if name not in _HOMES:
            _missing_names.refuse(__name__, name)
        found = getattr(_import_module(f"rocarray.lib.{_HOMES[name]}"), name)
        return globals().setdefault(name, found)

    def __dir__():
        """Without the private names, and the layers that importing them has left here."""
        names = {
            name
            for name, value in globals().items()
            if not isinstance(value, _ModuleType) and (name[0] != "_" or name.endswith("__"))
        }
        return [
            *names - {"TYPE_CHECKING"} | set(_HOMES),
            "bfloat16",
            "fusion",
            "memory",
            *_SUBPACKAGES,
        ]
