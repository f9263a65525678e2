"""The names in which a formula's `pullback` is written."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from rocarray.core.terms import Scalar, Term, cast
from rocarray.functions.trees import select, term
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.primitives.elementwise import OPS

_TRIGAMMA = Formula("trigamma", "trigamma(x1)", header="special.h")
_ROOT_PI = math.sqrt(math.pi)


class Symbol:
    """A term with operators. Half precision is widened, and Python numbers are weak."""

    def __init__(self, value: Any) -> None:
        self.value = cast(value, dtypes.widened(value.dtype))

    def __neg__(self) -> Any:
        return apply("negative", self)

    def __pow__(self, other: Any) -> Any:
        return (
            apply("square", self)
            if type(other) is int and other == 2
            else apply("pow", self, other)
        )


def _common(given: Sequence[Any]) -> list[Any]:
    found = [each.value.dtype for each in given if type(each) is Symbol]
    dtype = functools.reduce(dtypes.promote, [x for x in found if dtypes.kind(x) in "fc"] or found)
    if complex in map(type, given):
        dtype = dtypes.complex_of(dtype)
    return [cast(x.value, dtype) if type(x) is Symbol else Scalar(x, dtype) for x in given]


def apply(name: str, *given: Any) -> Any:
    if name in ("conj", "real") and given[0].value.dtype.kind != "c":
        return Symbol(given[0].value)
    values = _common(given)
    if name == "conj" and type(values[0]) is Term and values[0].formula.name == "conj":
        return Symbol(values[0].args[0])
    return Symbol(term(name, *values))


def _operator(name: str, is_reflected: bool) -> Callable[[Symbol, Any], Symbol]:
    return lambda x, other: apply(name, other, x) if is_reflected else apply(name, x, other)


for _hook, _name in {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "and": "logical_and",
    "or": "logical_or",
}.items():
    setattr(Symbol, f"__{_hook}__", _operator(_name, False))
    setattr(Symbol, f"__r{_hook}__", _operator(_name, True))


def where(mask: Symbol, x: Any, y: Any) -> Any:
    return Symbol(select(mask.value, *_common([x, y])))


def _difference(x: Any, y: Any) -> Any:
    """0 between equal infinities. Equal finite values are subtracted, for the next derivative."""
    return where((x == y) & apply("isinf", x), 0, x - y)


def _series(x: Any, coefficients: Sequence[float]) -> Any:
    return functools.reduce(lambda total, each: total * x + each, reversed(coefficients))


# The plain forms of the next three cancel, near 0 or far from it.
def _exprel_slope(x: Any) -> Any:
    near = _series(x, [(n + 1) / math.factorial(n + 2) for n in range(14)])
    return where(apply("abs", x) < 0.5, near, (apply("exp", x) * (x - 1) + 1) / x**2)


def _sinc_slope(x: Any) -> Any:
    t = math.pi * x
    near = t * _series(t**2, [(-1) ** n * 2 * n / math.factorial(2 * n + 1) for n in range(1, 10)])
    return math.pi * where(apply("abs", t) < 1, near, (apply("cos", t) - apply("sin", t) / t) / t)


def _erfcx_slope(x: Any) -> Any:
    s = -0.5 / x**2
    far = s * _series(s, [math.prod(range(1, 2 * n + 2, 2)) for n in range(16)]) / _ROOT_PI
    return 2 * where(x > 8, far, x * apply("erfcx", x) - 1 / _ROOT_PI)


NAMES: dict[str, Any] = {
    **{name: functools.partial(apply, name) for name in OPS},
    "pi": math.pi,
    "LN2": math.log(2),
    "LN10": math.log(10),
    "ROOT_PI": _ROOT_PI,
    "difference": _difference,
    "exprel_slope": _exprel_slope,
    "sinc_slope": _sinc_slope,
    "erfcx_slope": _erfcx_slope,
    "normal": lambda x: apply("exp", -0.5 * x**2) * (1 / math.sqrt(2 * math.pi)),
    "trigamma": lambda x: Symbol(Term(_TRIGAMMA, x.value.dtype, (x.value,))),
    "where": where,
    "__builtins__": {},
}
