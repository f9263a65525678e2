"""Where Python's integers, which have no limit, and a kernel's part ways."""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType


class Fault(enum.IntEnum):
    """Why an element has no result. 0 is for one that has."""

    OVERFLOW = 1
    NEGATIVE_POWER = 2
    NEGATIVE_SHIFT = 3
    NAN = 4
    ZERO_DIVISOR = 5

    def error(self, operation: str) -> Exception:
        message = {
            Fault.OVERFLOW: "an integer outgrew 64 bits, or the dtype that must hold it; use "
            "floats or wider otypes, or to wrap, np.multiply and its kin",
            Fault.NEGATIVE_POWER: "an integer was raised to a negative power; make it a float, as "
            "in 10.0 ** k",
            Fault.NEGATIVE_SHIFT: "a shift has a negative count; shift the other way",
            Fault.NAN: "NaN cannot become an integer; test for it with math.isnan",
            Fault.ZERO_DIVISOR: "an integer met // 0 or % 0; test the divisor first",
        }[self]
        kinds = {Fault.OVERFLOW: OverflowError, Fault.ZERO_DIVISOR: ZeroDivisionError}
        return kinds.get(self, ValueError)(f"{operation}: {message}")


class Bounds(NamedTuple):
    """What is known of an integer before the kernel runs. Both ends are included."""

    low: int
    high: int

    @classmethod
    def of(cls, dtype: DType) -> Bounds:
        values = range(2) if dtype == dtypes.bool_ else dtypes.integer_range(dtype)
        return cls(values[0], values[-1])

    @classmethod
    def around(cls, *values: int) -> Bounds:
        return cls(min(values), max(values))

    def fits(self, dtype: DType) -> bool:
        low, high = self.of(dtype)
        return low <= self.low and self.high <= high


#: The rows that can overflow, each with its true value in floats, of x1, x2 and the result r.
#: A result that wrapped is a multiple of 2**64 away, which even float32 cannot miss.
ESTIMATES = {
    "add": "x1 + x2",
    "subtract": "x1 - x2",
    "multiply": "x1 * x2",
    "negative": "-x1",
    "abs": "fabs(x1)",
    "bitwise_invert": "-x1",
    "floor_divide": "x2 == -1 ? -x1 : r",
    "pow": "pow(x1, x2)",
    "bitwise_left_shift": "x1 * pow(f32(2), minimum(x2, f32(64)))",
    "gcd": "fabs(r)",
    "lcm": "fabs(x1 / maximum(fabs(divisor), f32(1)) * x2)",
}
#: Their extremes are at the ends of their arguments' ranges.
_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": operator.pos,
    "bitwise_invert": operator.invert,
}


def bounds_of(name: str, *given: Bounds) -> Bounds | None:
    """Those of a row's true value, if they are known."""
    if name in _MONOTONIC:
        return Bounds.around(*itertools.starmap(_MONOTONIC[name], itertools.product(*given)))
    first, last = given[0], given[-1]
    size = max(map(abs, first))
    if name == "abs":
        return Bounds(0, size)
    if name == "remainder":
        return Bounds.around(0, *last)
    if name == "bitwise_right_shift" or (name == "floor_divide" and last.low >= 0):
        return Bounds.around(0, *first)
    if name == "floor_divide":
        return Bounds(-size, size)
    if name == "bitwise_and" and max(first.low, last.low) >= 0:
        return Bounds(0, min(each.high for each in given if each.low >= 0))
    if name in ("pow", "bitwise_left_shift") and last.low >= 0 and last.high <= 64:
        most = max(size**last.high, 1) if name == "pow" else size << last.high
        return Bounds(-most if first.low < 0 else 0, most)
    return None
