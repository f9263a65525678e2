"""`cupy.typing`, for annotations that are evaluated."""

from types import GenericAlias
from typing import Any, TypeVar

from numpy.typing import ArrayLike, DTypeLike

from rocarray import ROCArray

__all__ = ["ArrayLike", "DTypeLike", "NDArray"]

_Scalar = TypeVar("_Scalar")
NDArray = GenericAlias(ROCArray, (Any, _Scalar))
