"""Some of `numpy.polynomial`, whose coefficients start with the lowest power."""

from typing import TYPE_CHECKING

from rocarray.interop.missing_names import module_getattr
from rocarray.polynomial import polynomial, polyutils

__all__ = ["polynomial", "polyutils"]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__)
