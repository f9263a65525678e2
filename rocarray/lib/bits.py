"""Eight bools to a byte, and back."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.terms import Position, Scalar, Term, Value, cast
from rocarray.functions.arguments import as_array, as_axis, as_integer
from rocarray.functions.arranging import Values
from rocarray.functions.joining import along
from rocarray.functions.padding import pad
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula

__all__ = ["packbits", "unpackbits"]

_PACK = Formula("packbits", " | ".join(f"x{bit + 1} << {bit}" for bit in range(8)))
_UNPACK = Formula("unpackbits", "x1 >> (x2 ^ x3) & 1")


def _with_axis(name: str, x: ROCArray, axis: int | None) -> tuple[ROCArray, int]:
    x = reshape(x, -1) if axis is None or not x.ndim else x
    return x, as_axis(name, 0 if axis is None else axis, x.ndim)


def _is_big(name: str, bitorder: str) -> bool:
    if bitorder not in ("big", "little"):
        raise ValueError(f"{name}: bitorder must be 'big' or 'little', not {bitorder!r}")
    return bitorder == "big"


def _lengthened(x: ROCArray, axis: int, zeros: int) -> ROCArray:
    return pad(x, {axis: (0, zeros)}) if zeros > 0 else x


def packbits(a: Values, /, axis: int | None = None, bitorder: str = "big") -> ROCArray:
    """Each 8 elements along `axis` as a uint8, whose bits are set for those that are not zero."""
    x, axis = _with_axis("packbits", as_array("packbits", a), axis)
    if dtypes.kind(x.dtype) not in "biu":
        raise TypeError(f"packbits: it takes bools or integers, not {x.dtype}; pass x != 0")
    x = _lengthened(x, axis, -x.shape[axis] % 8)
    bits = [x[(*[slice(None)] * axis, slice(first, None, 8))] for first in range(8)]
    lowest_first = bits[::-1] if _is_big("packbits", bitorder) else bits
    value = Term(_PACK, dtypes.uint8, tuple(cast(each, dtypes.bool_) for each in lowest_first))
    return evaluation.compute("packbits", x.device, value, bits[0].shape, row_major=True)


def unpackbits(
    a: Values, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> ROCArray:
    """Each uint8 as 8 elements along `axis`, which are 0 or 1.

    It gives `count` of them, with zeros past the end. A negative count leaves out that many.
    """
    x, axis = _with_axis("unpackbits", as_array("unpackbits", a), axis)
    if x.dtype != dtypes.uint8:
        raise TypeError(f"unpackbits: it takes uint8, not {x.dtype}; pass x.view('uint8')")
    before, length, after = x.shape[:axis], 8 * x.shape[axis], x.shape[axis + 1 :]
    wanted = length if count is None else as_integer("unpackbits", "count", count)
    if wanted < -length:
        raise ValueError(f"unpackbits: count={count} leaves out more than the {length} bits")
    spread = x[(*[slice(None)] * (axis + 1), None)]
    place = Position(tuple(int(each == axis + 1) for each in range(spread.ndim)), dtypes.int32)
    mirror: Value = Scalar(7 * _is_big("unpackbits", bitorder), dtypes.int32)
    value = Term(_UNPACK, dtypes.uint8, (spread, place, mirror))
    shape = (*before, length // 8, 8, *after)
    bits = evaluation.compute("unpackbits", x.device, value, shape, row_major=True)
    bits = _lengthened(reshape(bits, (*before, length, *after)), axis, wanted - length)
    return evaluation.contiguous("unpackbits", along(bits, axis, 0, wanted))
