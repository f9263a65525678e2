"""What NumPy keeps in `numpy.lib`: these two modules, and the namespace's rarer functions.

The namespace loads each module of those when one of its names is first used.
"""

from typing import TYPE_CHECKING

from numpy.lib import NumpyVersion

from rocarray.interop.missing_names import module_getattr
from rocarray.lib import array_utils, stride_tricks

__all__ = ["NumpyVersion", "array_utils", "stride_tricks"]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__)
