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

    def __call__(self, value: Any = 0, /, *imaginary: Any) -> Any:
        """An array or a scalar converted where it lies; a Python number as NumPy's scalar."""
        if imaginary or not hasattr(value, "astype"):
            return self.dtype.type(value, *imaginary)
        return value.astype(self.dtype)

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

    def __lt__(self, other: Any) -> bool:
        return bool(self.dtype < other)

    def __le__(self, other: Any) -> bool:
        return bool(self.dtype <= other)

    def __gt__(self, other: Any) -> bool:
        return bool(self.dtype > other)

    def __ge__(self, other: Any) -> bool:
        return bool(self.dtype >= other)

    def __or__(self, other: Any) -> Any:
        """For annotations, such as `float32 | None`."""
        return self.dtype.type | (other.type if type(other) is ScalarType else other)

    def __ror__(self, other: Any) -> Any:
        return other | self.dtype.type

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return repr(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)

    def __copy__(self) -> ScalarType:
        return self

    def __deepcopy__(self, memo: object) -> ScalarType:
        return self

    def __reduce_ex__(self, protocol: object) -> Any:
        """Pickles hold the dtype, so they name nothing of ours."""
        return np.dtype, (self.dtype.type,)
