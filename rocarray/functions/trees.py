"""From a row of the table and its arguments to a term, with its namespace's promotion."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core.array import ROCArray
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.functions.arguments import Input, as_value, common_dtype
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import Formula
from rocarray.primitives.elementwise import COMPARISONS, OPS, Op

WHERE = Formula("where", "x1 ? x2 : x3", raw=True)
#: The power of two at or below a magnitude.
BINADE = Formula("binade", "binade(x1)", header="magnitude.h", pullback="0")
#: The square root that ends a norm or a deviation, whose gradient at zero is zero.
ROOT = OPS["sqrt"].formula(dtypes.float32)._replace(pullback="where(y == 0, 0, g / (2 * y))")
_THREE_WAY = Formula("compare", "three_way(x1, x2)")
# The scalar exponents that get a kernel of their own, with the kinds that they serve.
_POWERS: dict[complex, tuple[str, Formula]] = {
    2: ("iufc", Formula("square", "multiply(x1, x1)", pullback="g * (2 * x1)")),
    3: ("iuf", Formula("cube", "multiply(multiply(x1, x1), x1)", pullback="g * (3 * x1**2)")),
    0.5: ("f", Formula("sqrt", "pow_half(x1)", pullback="g / (2 * y)")),
    -1: ("f", Formula("reciprocal", "1 / x1", pullback="-g * y**2")),
    1.5: ("f", Formula("pow_3_halves", "fabs(x1) * pow_half(x1)", pullback="g * (1.5 * sqrt(x1))")),
    -0.5: ("f", Formula("rsqrt", "1 / pow_half(x1)", pullback="g * (-0.5 * y / x1)")),
    -1.5: (
        "f",
        Formula(
            "pow_minus_3_halves", "1 / pow_half(x1) / fabs(x1)", pullback="g * (-1.5 * y / x1)"
        ),
    ),
}
EXPONENTS = _POWERS.keys()


def term(name: str, *values: Value) -> Term:
    """The named operation on values that already share a dtype which it accepts."""
    op, dtype = OPS[name], values[0].dtype
    return Term(op.formula(dtype), op.result_dtype(dtype), values)


def select(condition: Value, chosen: Value, otherwise: Value) -> Term:
    """`where`, on two values of one dtype."""
    return Term(WHERE, chosen.dtype, (cast(condition, dtypes.bool_), chosen, otherwise))


def build(op: Op, inputs: Sequence[Input]) -> Term:
    """`op` applied to what a user passed."""
    if op.namespace != "rocarray":
        return _rounded_once(op, inputs)
    common = common_dtype(inputs)
    dtype = op.argument_dtype(common)
    if op.widens == "float" and dtype != common:
        # Each becomes a float by itself: int8 and uint8 meet in float16, and not by way of int16.
        typed = [dtypes.floating(x.dtype) for x in inputs if isinstance(x, (ROCArray, Scalar))]
        dtype = common_dtype(typed) if len(typed) == len(inputs) else dtype
    special = None
    if op in COMPARISONS:
        special = _exact_comparison(op, inputs, dtype)
    elif op.name == "pow":
        special = _scalar_power(inputs, dtype)
    return special or term(op.name, *(as_value(each, dtype) for each in inputs))


def _rounded_once(op: Op, inputs: Sequence[Input]) -> Term:
    """A number that meets half precision keeps its digits, and may be beyond that range."""
    if op.namespace == "nn":
        dtype = _activation_dtype(op, inputs)
    else:
        dtype = op.argument_dtype(common_dtype(inputs))
    wide = dtypes.widened(dtype)
    values = (x if type(x) is ROCArray and x.dtype == dtype else as_value(x, wide) for x in inputs)
    return Term(op.formula(dtype), dtype, tuple(values))


def _activation_dtype(op: Op, inputs: Sequence[Input]) -> DType:
    """As in PyTorch, nothing is promoted."""
    named = zip(op.arguments, inputs, strict=True)
    found = {name: common_dtype([x]) for name, x in named if "=" not in name}
    for name, dtype in found.items():
        if dtypes.kind(dtype) != "f":
            raise TypeError(
                f"{op.title}: {name} is {dtype}, and must be float16, bfloat16, float32 or "
                "float64; convert it with astype"
            )
    if len(set(found.values())) > 1:
        listed = ", ".join(f"{name} is {dtype}" for name, dtype in found.items())
        raise TypeError(f"{op.title}: {listed}; they must have one dtype, so convert with astype")
    return found[op.arguments[0]]


def _exact_comparison(op: Op, inputs: Sequence[Input], dtype: DType) -> Term | None:
    """A comparison of integers that their common dtype cannot both hold."""
    kinds = [dtypes.kind(common_dtype([each])) for each in inputs]
    if sorted(kinds) == ["i", "u"] and dtype == dtypes.float64:
        wide = {"i": dtypes.int64, "u": dtypes.uint64}
        pair = tuple(as_value(x, wide[kind]) for x, kind in zip(inputs, kinds, strict=True))
        return term(op.name, Term(_THREE_WAY, dtypes.int8, pair), Scalar(0, dtypes.int8))
    if dtypes.kind(dtype) in "iu":
        for place, each in enumerate(inputs):
            if isinstance(each, int) and each not in dtypes.integer_range(dtype):
                # Every element compares with it as 0 does with its sign.
                signs = [Scalar(0, dtypes.int8)] * 2
                signs[place] = Scalar(1 if each > 0 else -1, dtypes.int8)
                return term(op.name, *signs)
    return None


def _scalar_power(inputs: Sequence[Input], dtype: DType) -> Term | None:
    base, exponent = inputs
    value = exponent.value if isinstance(exponent, Scalar) else exponent
    if not isinstance(value, (int, float, complex)):
        return None
    kind = dtypes.kind(dtype)
    if kind in "iu" and value.real < 0:
        raise ValueError(
            f"pow: {dtype} values cannot be raised to the negative power {value}; "
            "convert them to a float dtype first"
        )
    kinds, formula = _POWERS.get(value, ("", None))
    return Term(formula, dtype, (as_value(base, dtype),)) if formula and kind in kinds else None
