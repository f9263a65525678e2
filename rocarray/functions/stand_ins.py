"""Elementwise operations on stand-ins for numbers, which a jitted function is recorded with.

The term is built for a marker of the number's type, so it promotes as the number would. The
marker's leaf then gives way to a scalar on the device.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rocarray.core.terms import STAND_INS, Scalar, StandIn, Term, Value
from rocarray.ir import dtypes

#: Markers count up from this, which every integer and floating dtype holds exactly.
_FIRST_MARKER = 101


def marked(given: Sequence[Any], *, exponent: bool) -> Sequence[Any]:
    """The operands, with a marker for each stand-in. With `exponent`, the last is one."""
    if STAND_INS.isdisjoint(map(type, given)):
        return given
    if exponent and type(given[-1]) in STAND_INS:
        given[-1].refuse()  # some exponents have kernels of their own
    return [x.kind(_FIRST_MARKER + n) if type(x) in STAND_INS else x for n, x in enumerate(given)]


def filled(value: Value, given: Sequence[Any], markers: Sequence[Any]) -> Value:
    """A term that was built for the operands that `marked` gave."""
    if markers is not given:
        for place, (each, marker) in enumerate(zip(given, markers, strict=True)):
            if each is not marker:
                value = _with_stand_in(value, each, _FIRST_MARKER + place)
    return value


def _with_stand_in(root: Value, stand_in: StandIn, marker: int) -> Value:
    found = []

    def visit(value: Value) -> Value:
        if isinstance(value, Term):
            return value._replace(args=tuple(map(visit, value.args)))
        if isinstance(value, Scalar) and value.value == marker:
            found.append(value)
            return stand_in.on_device(value.dtype)
        return value

    result = visit(root)
    if len(found) != 1 or dtypes.kind(found[0].dtype) == "b":
        stand_in.refuse()
    return result
