"""Arrays and numbers as text. NumPy writes it, and its print options are also rocarray's."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import get_printoptions, printoptions, set_printoptions

from rocarray.core import printing
from rocarray.core.array import ROCArray

# fmt: off
__all__ = [
    "array2string", "array_repr", "array_str", "base_repr", "binary_repr",
    "format_float_positional", "format_float_scientific", "get_printoptions", "printoptions",
    "set_printoptions",
]
# fmt: on


def _on_host(x: Any) -> Any:
    return printing.fetched(x) if isinstance(x, ROCArray) else np.asanyarray(x)


def _number(x: Any) -> Any:
    return printing.fetched(x)[()] if isinstance(x, ROCArray) else x


def array2string(a: Any, *args: Any, **kwargs: Any) -> str:
    """The elements as text, by `numpy.array2string` and with its options."""
    return np.array2string(_on_host(a), *args, **kwargs)


def array_repr(
    arr: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """The `repr` that NumPy's array of these elements has."""
    return np.array_repr(_on_host(arr), max_line_width, precision, suppress_small)


def array_str(
    a: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """`str(a)`, with other print options."""
    return np.array_str(_on_host(a), max_line_width, precision, suppress_small)


def format_float_positional(x: Any, *args: Any, **kwargs: Any) -> str:
    """A real number with no exponent, by NumPy's function and with its options."""
    return np.format_float_positional(_number(x), *args, **kwargs)


def format_float_scientific(x: Any, *args: Any, **kwargs: Any) -> str:
    """A real number with an exponent, by NumPy's function and with its options."""
    return np.format_float_scientific(_number(x), *args, **kwargs)


def binary_repr(num: Any, width: int | None = None) -> str:
    """An integer in binary; with a `width`, a negative one is in two's complement."""
    return np.binary_repr(_number(num), width)


def base_repr(number: Any, base: int = 2, padding: int = 0) -> str:
    """An integer in a base from 2 to 36, after `padding` zeros."""
    return np.base_repr(_number(number), base, padding)
