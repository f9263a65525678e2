"""Checking the floating-point arrays and numbers that the layers take."""

from __future__ import annotations

import numbers
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_arrays
from rocarray.functions.data_types import astype
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout


def float_arrays(operation: str, **given: Any) -> list[ROCArray]:
    """Real floating arrays on one device."""
    arrays = as_arrays(operation, *given.values())
    for name, array in zip(given, arrays, strict=True):
        require_float(operation, name, array._layout.dtype)
    return arrays


def require_float(operation: str, name: str, dtype: DType) -> None:
    if dtypes.kind(dtype) != "f":
        raise TypeError(
            f"{operation}: {name} is {dtype}, and must be float16, bfloat16, float32 or float64; "
            "convert it with astype"
        )


def require_one_dtype(operation: str, **arrays: ROCArray | Layout) -> None:
    if len({array.dtype for array in arrays.values()}) > 1:
        found = ", ".join(f"{name} is {array.dtype}" for name, array in arrays.items())
        raise TypeError(f"{operation}: {found}; they must have one dtype, so convert with astype")


def real_number(operation: str, name: str, value: Any) -> float:
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise TypeError(f"{operation}: {name} must be a real number, not {value!r}")
    return float(value)


def fraction(operation: str, name: str, value: Any) -> float:
    if not 0 <= (number := real_number(operation, name, value)) <= 1:
        raise ValueError(f"{operation}: {name} is {value}, and must be from 0 to 1")
    return number


def widened(x: ROCArray) -> ROCArray:
    """x in the dtype to compute in: float32 for half precision. The cast fuses with its use."""
    return astype(x, dtypes.widened(x.dtype), copy=False)
