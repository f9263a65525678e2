"""NumPy's names for things that the standard calls otherwise, and for its kinds of dtype."""

from __future__ import annotations

from numpy import (
    complexfloating,
    dtype,
    euler_gamma,
    floating,
    generic,
    inexact,
    integer,
    number,
    signedinteger,
    unsignedinteger,
)

from rocarray.core.array import ROCArray
from rocarray.functions import elementwise, reductions
from rocarray.functions.joining import concat
from rocarray.ir import dtypes

# fmt: off
__all__ = [
    "absolute", "amax", "amin", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "bitwise_not", "bool_", "cdouble", "complexfloating", "concatenate", "conjugate",
    "csingle", "double", "dtype", "euler_gamma", "floating", "generic", "half", "inexact", "int_",
    "intc", "integer", "intp", "invert", "left_shift", "mod", "ndarray", "number",
    "power", "right_shift", "signedinteger", "single", "true_divide", "uintp", "unsignedinteger",
]
# fmt: on

ndarray = ROCArray

bool_ = dtypes.bool_
intc = dtypes.int32
int_ = intp = dtypes.int64
uintp = dtypes.uint64
half = dtypes.float16
single = dtypes.float32
double = dtypes.float64
csingle = dtypes.complex64
cdouble = dtypes.complex128

absolute = elementwise.abs
arccos = elementwise.acos
arccosh = elementwise.acosh
arcsin = elementwise.asin
arcsinh = elementwise.asinh
arctan = elementwise.atan
arctan2 = elementwise.atan2
arctanh = elementwise.atanh
conjugate = elementwise.conj
invert = bitwise_not = elementwise.bitwise_invert
left_shift = elementwise.bitwise_left_shift
right_shift = elementwise.bitwise_right_shift
mod = elementwise.remainder
power = elementwise.pow
true_divide = elementwise.divide

amax = reductions.max
amin = reductions.min
concatenate = concat
