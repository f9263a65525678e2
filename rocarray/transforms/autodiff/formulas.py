"""The derivative of an elementwise expression: one more expression for each of its arrays.

A formula's `pullback` is Python in the names of symbols.py. Inside, a complex gradient is
conjugated, so that a holomorphic function's rule is the one for real numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from rocarray.core.jobs import Form, form_of
from rocarray.core.terms import CAST, Position, Scalar, Term, cast, scalar_packer
from rocarray.functions.trees import WHERE
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Expr, Node
from rocarray.ir.layout import Strides
from rocarray.transforms.autodiff.symbols import NAMES, Symbol, apply, where

#: Beside the places of a form's arrays, these name the gradient of its result, and that result.
GRADIENT, RESULT = -1, -2


class _Given(NamedTuple):
    """An array or a number of the forward pass. A number's place is among the packed ones."""

    kind: Literal["array", "number"]
    place: int
    dtype: DType


class Derivative(NamedTuple):
    form: Form
    #: Where each of its arrays comes from.
    arrays: tuple[int, ...]
    #: Its numbers: constants, and slices of the forward ones.
    numbers: tuple[tuple[float, ...] | slice, ...]

    def packed(self, given: Sequence[float]) -> list[float]:
        return [x for each in self.numbers for x in (given[each] if type(each) is slice else each)]


class NoRule(NamedTuple):
    """Takes the place of a derivative that would pass through this formula."""

    name: str


def _terms(form: Form) -> list[Any]:
    """The value of each node."""
    values: list[Any] = []
    arrays, numbers, positions = 0, 0, iter(form.positions)
    for formula, dtype, args in form.expr:
        if formula == LOAD:
            values.append(_Given("array", arrays, dtype))
            arrays += 1
        elif formula == SCALAR:
            values.append(_Given("number", numbers, dtype))
            numbers += 1 + (dtype.kind == "c")
        elif formula == POSITION:
            values.append(Position(next(positions), dtype))
        else:
            values.append(Term(formula, dtype, tuple([values[at] for at in args])))
    return values


def _as_gradient(g: Symbol, dtype: DType) -> Symbol:
    g = g if dtype.kind == "c" else apply("real", g)
    return Symbol(cast(g.value, dtypes.widened(dtype)))


class _Pass:
    """Takes a gradient from an expression's result to one of its arrays."""

    def __init__(self, expr: Expr, values: Sequence[Any], goal: int, result: Any) -> None:
        self._expr, self._values, self._goal, self._result = expr, values, goal, result
        self._depends = {goal}
        for at, node in enumerate(expr):
            if dtypes.kind(node.dtype) in "fc" and self._depends.intersection(node.args):
                self._depends.add(at)
        self.missing: str | None = None

    def back(self, at: int, g: Symbol) -> Symbol | None:
        if at == self._goal or at not in self._depends:
            return g if at == self._goal else None
        node, total = self._expr[at], None
        for place, (arg, part) in enumerate(zip(node.args, self._rule(at, g), strict=True)):
            if part is None and arg in self._depends:
                self.missing = node.formula.name
            if type(part) is not Symbol or arg not in self._depends:
                continue
            found = self.back(arg, _as_gradient(part, self._expr[arg].dtype))
            if found is not None and node.formula == WHERE:
                # Masked last, so that no NaN comes from the branch that was not taken.
                mask = Symbol(self._values[node.args[0]])
                found = where(mask, *((found, 0) if place == 1 else (0, found)))
            if found is not None:
                total = found if total is None else apply("add", total, found)
        return total

    def _rule(self, at: int, g: Symbol) -> Sequence[Symbol | int | None]:
        formula, dtype, args = self._expr[at]
        if formula in (CAST, WHERE):
            return [g] if formula == CAST else [0, g, g]
        if not formula.pullback:
            return [None] * len(args)
        names = {f"x{n + 1}": Symbol(self._values[arg]) for n, arg in enumerate(args)}
        y = self._result if at == len(self._expr) - 1 else self._values[at]

        def same(*given: Symbol) -> Symbol:
            return Symbol(Term(formula, dtypes.widened(dtype), tuple([x.value for x in given])))

        known = {"g": g, "y": Symbol(y), "same": same}
        found: Sequence[Any] = eval(f"{formula.pullback},", NAMES | names | known)
        return found


@functools.lru_cache(maxsize=4096)
def derivative_of(
    form: Form, array: int, gradient: DType, has_result: bool, is_wide: bool
) -> Derivative | NoRule | None:
    """The gradient of one array, element by element, in its dtype or widened. None for zeros.

    Unless it `has_result`, it computes that again where a rule needs it.
    """
    expr, values = form.expr, _terms(form)
    goal = [at for at, node in enumerate(expr) if node.formula == LOAD][array]
    result = _Given("array", RESULT, expr[-1].dtype) if has_result else values[-1]
    walk, dtype = _Pass(expr, values, goal, result), expr[goal].dtype
    start = apply("conj", Symbol(_Given("array", GRADIENT, gradient)))
    found = walk.back(len(expr) - 1, _as_gradient(start, expr[-1].dtype))
    if walk.missing or found is None:
        return NoRule(walk.missing) if walk.missing else None
    value = apply("conj", found).value
    if type(value) is Term and value.formula == CAST and value.args[0].dtype == dtype:
        return _lowered(value.args[0])  # it was only widened
    return _lowered(value if is_wide else cast(value, dtype))


def _lowered(root: Any) -> Derivative:
    nodes: list[Node] = []
    arrays: list[int] = []
    numbers: list[tuple[float, ...] | slice] = []
    positions: list[Strides] = []
    places: dict[object, int] = {}

    def visit(value: Any) -> int:
        args = tuple(map(visit, value.args)) if type(value) is Term else ()
        if (key := (value.formula, value.dtype, args) if args else value) in places:
            return places[key]
        if type(value) is Position:
            formula = POSITION
            positions.append(value.strides)
        elif type(value) is Scalar:
            formula = SCALAR
            numbers.append(scalar_packer(value.dtype)(value.value))
        elif args:
            formula = value.formula
        elif value.kind == "array":
            formula = LOAD
            arrays.append(value.place)
        else:
            formula = SCALAR
            numbers.append(slice(value.place, value.place + 1 + (value.dtype.kind == "c")))
        places[key] = len(nodes)
        nodes.append(Node(formula, value.dtype, args))
        return places[key]

    visit(root)
    return Derivative(form_of(tuple(nodes), tuple(positions)), tuple(arrays), tuple(numbers))
