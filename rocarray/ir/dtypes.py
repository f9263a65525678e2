"""The element types, which are NumPy's own dtype objects, and NumPy 2's promotion rules."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rocarray import interrupts
from rocarray.ir.scalar_types import ScalarType

DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = DType | ScalarType | type | str

bool_: DType = np.dtype(np.bool_)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)

#: The name of each dtype in kernel source. bfloat16 joins when it is first used.
C_TYPES: dict[DType, str] = {
    bool_: "bool",
    int8: "i8",
    int16: "i16",
    int32: "i32",
    int64: "i64",
    uint8: "u8",
    uint16: "u16",
    uint32: "u32",
    uint64: "u64",
    float16: "f16",
    float32: "f32",
    float64: "f64",
    complex64: "c64",
    complex128: "c128",
}

# Reading one of these three imports ml_dtypes, which takes half a second in its release 0.7.
# Code that every program runs asks `is_half` or `is_bfloat16` instead.
bfloat16: DType
HALVES: tuple[DType, DType]
ALL: tuple[DType, ...]

#: The dtype that a Python scalar has when no array gives it one.
DEFAULTS: dict[type, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}

#: All but bfloat16.
NUMPY_OWN = tuple(C_TYPES)
_CANONICAL = {dtype: dtype for dtype in NUMPY_OWN}
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


@functools.cache
def _load_bfloat16() -> DType:
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    C_TYPES[dtype] = "bf16"
    return _CANONICAL.setdefault(dtype, dtype)


if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in ("bfloat16", "HALVES", "ALL"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        brain = _load_bfloat16()
        globals().update(bfloat16=brain, HALVES=(float16, brain), ALL=(*NUMPY_OWN, brain))
        return globals()[name]


#: The one object that the namespace has for a dtype.
scalar_type = functools.cache(ScalarType)


def of_data(operation: str, dtype: DType) -> DType:
    """The dtype that holds the values of a host array, whatever its byte order."""
    return as_dtype(operation, dtype if dtype.isnative else dtype.newbyteorder("="))


def as_dtype(operation: str, dtype: DTypeLike) -> DType:
    """The one object of this module that equals `dtype`."""
    if type(dtype) is ScalarType:
        return dtype.dtype
    found = None
    try:
        return _CANONICAL[found := np.dtype(dtype)]
    except (TypeError, KeyError, ValueError, SyntaxError) as error:  # "f4,(2" is parsed as Python
        interrupts.pass_on(error)
        if found is not None and not found.isnative:
            raise TypeError(
                f"{operation}: arrays are little-endian, so {dtype!r:.200} is not supported; use "
                f"{found.name}, and convert on the host with x.get().astype({found.str!r})"
            ) from None
        if getattr(dtype, "__name__", str(dtype)) == "bfloat16":
            return _load_bfloat16()
        names = ", ".join(known.name for known in NUMPY_OWN)
        raise TypeError(
            f"{operation}: {dtype!r:.200} is not a supported dtype; use {names} or bfloat16"
        ) from None


def is_half(dtype: DType) -> bool:
    """Whether it is float16 or bfloat16."""
    return dtype.itemsize == 2 and kind(dtype) == "f"


def is_bfloat16(dtype: DType) -> bool:
    return is_half(dtype) and dtype != float16


def kind(dtype: DType) -> str:
    """NumPy's letter for the dtype, one of `b i u f c`. NumPy itself calls bfloat16 `V`."""
    letter = dtype.kind
    return "f" if letter == "V" else letter


def rank(dtype: DType) -> int:
    """The place of the dtype's kind in bool < integer < real < complex."""
    return _RANKS[kind(dtype)]


@functools.cache
def promote(first: DType, second: DType) -> DType:
    """The common dtype. bfloat16 promotes as float16 does, and the two meet in float32."""
    if not is_bfloat16(first) and not is_bfloat16(second):
        return _CANONICAL[np.promote_types(first, second)]
    brain, other = (first, second) if is_bfloat16(first) else (second, first)
    if is_half(other):
        return brain if other == brain else float32
    common = promote(float16, other)
    return brain if common == float16 else common


def promote_weak(dtype: DType, scalar_type: type) -> DType:
    """The common dtype of an array and a Python scalar, whose value plays no part."""
    default = DEFAULTS[scalar_type]
    if rank(default) <= rank(dtype):
        return dtype
    return complex_of(dtype) if kind(dtype) == "f" else default


def widened(dtype: DType) -> DType:
    """The dtype that arithmetic on `dtype` is carried out in."""
    return float32 if is_half(dtype) else dtype


def floating(dtype: DType) -> DType:
    """The dtype that NumPy's math functions return for `dtype`."""
    return dtype if kind(dtype) in "fc" else promote(dtype, float16)


def inexact(dtype: DType) -> DType:
    """The dtype of a mean: float64 for integers and bools."""
    return dtype if kind(dtype) in "fc" else float64


def real_of(dtype: DType) -> DType:
    """The dtype of the real part."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    """The narrowest complex dtype that holds `dtype`."""
    return promote(dtype, complex64)


@functools.cache
def integer_range(dtype: DType) -> range:
    """The values of an integer dtype."""
    info = np.iinfo(dtype)
    return range(info.min, info.max + 1)


def float_info(dtype: DType) -> Any:
    """`numpy.finfo`, which knows bfloat16 too."""
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
