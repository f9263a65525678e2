"""`rocarray.float32` and its kin: each stands for a dtype, and converts when it is called."""

from __future__ import annotations

from typing import Any

import numpy as np


class ScalarType:
    """It has its dtype's attributes and hash, so `x.dtype in {float32, float64}` holds.

    NumPy's scalar classes have neither, and its dtypes cannot be called.
    """

    __slots__ = ("__bases__", "dtype")

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        #: What `issubclass` looks at.
        self.__bases__ = (dtype.type,)

    def __call__(self, value: Any = 0, /) -> Any:
        """An array or a scalar converted where it lies; a Python number as NumPy's scalar."""
        return value.astype(self.dtype) if hasattr(value, "astype") else self.dtype.type(value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Libraries ask `isinstance(t, numpy.dtype)`."""
        return type(self.dtype)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.dtype.type)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self.dtype.type)

    def __getattr__(self, name: str) -> Any:
        return self.dtype.name if name == "__name__" else getattr(self.dtype, name)

    def __eq__(self, other: object) -> bool:
        return self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return repr(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)

    def __reduce_ex__(self, protocol: object) -> Any:
        """Pickles and copies hold the dtype, so they name nothing of ours."""
        return np.dtype, (self.dtype.type,)
