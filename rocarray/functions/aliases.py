"""NumPy's names for things that the standard calls otherwise, and for its kinds of dtype."""

from __future__ import annotations

from numpy import (
    complexfloating,
    dtype,
    euler_gamma,
    floating,
    generic,
    index_exp,
    inexact,
    integer,
    ndindex,
    number,
    s_,
    signedinteger,
    unsignedinteger,
)

from rocarray.core.array import ROCArray
from rocarray.core.flat import Flat
from rocarray.functions import elementwise, reductions
from rocarray.functions.arranging import vstack
from rocarray.functions.joining import concat
from rocarray.ir import dtypes

# fmt: off
__all__ = [
    "absolute", "amax", "amin", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "bitwise_not", "bool_", "byte", "cdouble", "complexfloating", "concatenate",
    "conjugate", "csingle", "double", "dtype", "euler_gamma", "flatiter", "floating", "generic",
    "half", "index_exp", "inexact", "int_", "intc", "integer", "intp", "invert", "left_shift",
    "long", "longlong", "mod", "ndarray", "ndindex", "number", "power", "right_shift", "row_stack",
    "s_", "short", "signedinteger", "single", "true_divide", "ubyte", "uint", "uintc", "uintp",
    "ulong", "ulonglong", "unsignedinteger", "ushort",
]
# fmt: on

ndarray = ROCArray
flatiter = Flat

bool_ = dtypes.scalar_type(dtypes.bool_)
byte = dtypes.scalar_type(dtypes.int8)
short = dtypes.scalar_type(dtypes.int16)
intc = dtypes.scalar_type(dtypes.int32)
int_ = intp = long = longlong = dtypes.scalar_type(dtypes.int64)
ubyte = dtypes.scalar_type(dtypes.uint8)
ushort = dtypes.scalar_type(dtypes.uint16)
uintc = dtypes.scalar_type(dtypes.uint32)
uint = uintp = ulong = ulonglong = dtypes.scalar_type(dtypes.uint64)
half = dtypes.scalar_type(dtypes.float16)
single = dtypes.scalar_type(dtypes.float32)
double = dtypes.scalar_type(dtypes.float64)
csingle = dtypes.scalar_type(dtypes.complex64)
cdouble = dtypes.scalar_type(dtypes.complex128)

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
row_stack = vstack
