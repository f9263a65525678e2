"""Rounding to decimal places, and the quotient with its remainder."""

from __future__ import annotations

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar, Value, cast
from rocarray.functions import dispatch, elementwise
from rocarray.functions.arguments import as_array, as_integer
from rocarray.functions.ordering import compute_in, compute_like
from rocarray.functions.outputs import into
from rocarray.functions.trees import select, term
from rocarray.ir import dtypes
from rocarray.ir.order import copy_order, plain_order
from rocarray.primitives.elementwise import OPS

__all__ = ["around", "divmod", "round"]

_round = dispatch.unary(OPS["round"])


def around(x: ArrayLike, /, decimals: int = 0, out: ROCArray | None = None) -> ROCArray:
    """x rounded to `decimals` places, or to tens for -1. Halves go to the even digit.

    As in NumPy it scales, rounds and scales back. An element that would overflow is kept.
    """
    places = as_integer("round", "decimals", decimals)
    if not places:
        return _round(x, out)
    x = as_array("round", x)
    kind = dtypes.kind(x.dtype)
    if kind == "c":
        result = compute_like("round", x, x)
        result.real, result.imag = around(x.real, places), around(x.imag, places)
        return into("round", out, result)
    value: Value = x
    order = copy_order(x._layout)
    if kind == "f" or places < 0:
        order = plain_order(x._layout)
        wide = dtypes.widened(x.dtype) if kind == "f" else dtypes.float64
        reach = 38 if wide == dtypes.float32 else 308
        scale, exact = Scalar(10.0 ** min(abs(places), reach), wide), cast(x, wide)
        there, back = ("multiply", "divide") if places > 0 else ("divide", "multiply")
        scaled = term(there, exact, scale)
        value = select(term("isinf", scaled), exact, term(back, term("round", scaled), scale))
    return into("round", out, compute_in("round", x.device, cast(value, x.dtype), x.shape, order))


round = around


def divmod(
    x1: ArrayLike,
    x2: ArrayLike,
    out1: ROCArray | None = None,
    out2: ROCArray | None = None,
    /,
    out: tuple[ROCArray | None, ROCArray | None] | None = None,
) -> tuple[ROCArray, ROCArray]:
    """x1 // x2 and x1 % x2."""
    if out is not None and (out1 is not None or out2 is not None or type(out) is not tuple):
        raise TypeError("divmod: give the two outputs by position, or else as a tuple in out")
    first, second = out or (out1, out2)
    quotient, rest = elementwise.floor_divide(x1, x2), elementwise.remainder(x1, x2)
    return into("divmod", first, quotient), into("divmod", second, rest)
