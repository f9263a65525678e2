"""Walks a function's statements and expressions, and writes them into a `Body`."""

from __future__ import annotations

import ast
import builtins
import collections
import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.ir import dtypes
from rocarray.lib.vectorizing import builtin
from rocarray.lib.vectorizing.body import (
    Body,
    Path,
    Unknown,
    Untranslatable,
    Variable,
    is_constant,
    is_number,
    is_same,
)
from rocarray.lib.vectorizing.source import statements_of

# fmt: off
#: Each operator on constants, and its row of the table.
_OPERATORS: dict[type, tuple[Callable[..., Any], str]] = {
    ast.Add: (operator.add, "add"), ast.Sub: (operator.sub, "subtract"),
    ast.Mult: (operator.mul, "multiply"), ast.Div: (operator.truediv, "divide"),
    ast.FloorDiv: (operator.floordiv, "floor_divide"), ast.Mod: (operator.mod, "remainder"),
    ast.Pow: (operator.pow, "pow"), ast.BitAnd: (operator.and_, "bitwise_and"),
    ast.BitOr: (operator.or_, "bitwise_or"), ast.BitXor: (operator.xor, "bitwise_xor"),
    ast.LShift: (operator.lshift, "bitwise_left_shift"),
    ast.RShift: (operator.rshift, "bitwise_right_shift"),
    ast.USub: (operator.neg, "negative"), ast.UAdd: (operator.pos, "positive"),
    ast.Invert: (operator.invert, "bitwise_invert"), ast.Not: (operator.not_, "logical_not"),
    ast.Eq: (operator.eq, "equal"), ast.NotEq: (operator.ne, "not_equal"),
    ast.Lt: (operator.lt, "less"), ast.LtE: (operator.le, "less_equal"),
    ast.Gt: (operator.gt, "greater"), ast.GtE: (operator.ge, "greater_equal"),
}
# fmt: on
#: The name under which a path carries the value of an expression or a call.
_VALUE = "<value>"
_MAX_CALL_DEPTH = 16


@dataclasses.dataclass
class _Loop:
    breaks: list[Path] = dataclasses.field(default_factory=list)
    continues: list[Path] = dataclasses.field(default_factory=list)


def _indexes_by_its_names(loop: ast.For) -> bool:
    """Whether a subscript in the loop reads a name that the loop assigns."""
    nodes = [*ast.walk(loop)]
    assigned = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    parts = (part for x in nodes if isinstance(x, ast.Subscript) for part in ast.walk(x))
    return any(isinstance(part, ast.Name) and part.id in assigned for part in parts)


class Translator:
    """Translates calls. Those of Python functions are written out in place."""

    def __init__(self, body: Body, wrapper: type[Any], callers: tuple[object, ...] = ()) -> None:
        """`wrapper` is the class whose objects stand for their `pyfunc`."""
        self.body, self._wrapper, self._callers = body, wrapper, callers

    def call(self, function: Any, given: Sequence[Any], options: dict[str, Any]) -> Any:
        if isinstance(function, self._wrapper):
            result = self.call(function.pyfunc, given, options)
            if function.otypes and isinstance(result, tuple):
                return tuple(map(self.body.cast, result, function.otypes))
            return self.body.cast(result, *function.otypes) if function.otypes else result
        if isinstance(function, functools.partial):
            return self.call(function.func, [*function.args, *given], function.keywords | options)
        if builtin.is_library(function):
            return builtin.call(self.body, function, given, options)
        if isinstance(function, MethodType):
            return self.call(function.__func__, [function.__self__, *given], options)
        if isinstance(method := getattr(type(function), "__call__", None), FunctionType):  # noqa: B004
            return self.call(method, [function, *given], options)
        if not isinstance(function, FunctionType):
            return builtin.call(self.body, function, given, options)
        if function in self._callers or len(self._callers) > _MAX_CALL_DEPTH:
            raise Untranslatable(f"{function.__name__} calls itself; write it as a loop")
        bound = inspect.signature(function, follow_wrapped=False).bind(*given, **options)
        bound.apply_defaults()
        names = {name: self.body.entered(each) for name, each in bound.arguments.items()}
        inner = Translator(self.body, self._wrapper, (*self._callers, function))
        return _Frame(inner, function, names).run()


class _Frame:
    """One call of a Python function. A method `_<kind>` translates the nodes of that kind."""

    def __init__(self, calls: Translator, function: FunctionType, names: dict[str, Any]) -> None:
        self._calls, self._body, self._function = calls, calls.body, function
        self._names, self._is_reached = names, True
        self._returns: list[Path] = []
        self._loops: list[_Loop] = []

    def run(self) -> Any:
        self._block(statements_of(self._function))
        if self._is_reached or not self._returns:
            raise Untranslatable(
                f"{self._function.__name__} must return a value on every path; end it "
                "with an else or a return"
            )
        return self._arrive_with_value(self._returns)

    def _visit(self, node: Any) -> Any:
        try:
            if (translate := getattr(self, f"_{type(node).__name__}", None)) is None:
                raise Untranslatable(
                    f"a kernel has no {type(node).__name__}; it takes arithmetic, assignments to "
                    "names, calls, if, while, for and return"
                )
            return translate(node)
        except Untranslatable as error:
            interrupts.pass_on(error)
            if not error.place:
                text = ast.unparse(node).partition("\n")[0]
                error.place = f"in `{text:.80}`, line {node.lineno} of {self._function.__name__}: "
            raise

    # Paths

    def _leave(self, **more: Any) -> list[Path]:
        """End the current path, if there is one, with a jump."""
        if not self._is_reached:
            return []
        self._body.add((path := Path(self._names | more, [])).lines)
        self._is_reached = False
        return [path]

    def _branch(self, condition: Any) -> tuple[list[Path], list[Path]]:
        """The paths on which it is true, and false."""
        if not isinstance(condition, Variable):
            return (self._leave(), []) if self._body.look(bool, condition) else ([], self._leave())
        self._body.add(f"if ({self._body.cast(condition, dtypes.bool_).code})")
        taken, self._is_reached = self._leave(), True
        return taken, self._leave()

    def _arrive(self, paths: Sequence[Path]) -> bool:
        """Go on where the paths meet, if there are any. A name that one lacks is dropped."""
        self._is_reached = bool(paths)
        if paths:
            shared = [name for name in paths[0].names if all(name in each.names for each in paths)]
            label, join = self._body.label(), self._body.joined
            self._names = {name: join([each.names[name] for each in paths]) for name in shared}
            for path in paths:
                self._body.jump(path, label, self._names)
        return self._is_reached

    def _arrive_with_value(self, paths: Sequence[Path]) -> Any:
        self._arrive(paths)
        if (value := self._names.pop(_VALUE)) is Unknown:
            raise Untranslatable("every path must give a number, or a tuple of as many numbers")
        return value

    def _repeat(self, entry: list[Path], step: Callable[[], tuple[list[Path], list[Path]]]) -> Any:
        """A loop, whose `step` gives the paths that go round and those that end it.

        The step is translated again until the variables at its start can hold what comes round.
        """
        if not self._arrive(entry):
            return [], []
        (first,), body = self._leave(), self._body
        start, marks = first.names, (len(body.lines), len(self._returns))
        made: list[Variable] = []
        while True:
            label, self._names, self._is_reached = body.label(), dict(start), True
            self._loops.append(_Loop())
            again, done = step()
            breaks = self._loops.pop().breaks
            wider = {
                name: body.joined([value, *(each.names[name] for each in again)], made)
                for name, value in start.items()
            }
            if all(is_same(wider[name], start[name]) for name in start):
                break
            start = wider
            del body.lines[marks[0] :], self._returns[marks[1] :]
        for path in (first, *again):
            body.jump(path, label, start)
        return done, breaks

    def _loop(
        self, node: ast.While | ast.For, test: Callable[[], Any], begin: Callable[[], None]
    ) -> None:
        def step() -> tuple[list[Path], list[Path]]:
            begin()
            self._block(node.body)
            goes_on = self._arrive([*self._leave(), *self._loops[-1].continues])
            return self._branch(test()) if goes_on else ([], [])

        entry, skipped = self._branch(test())
        done, breaks = self._repeat(entry, step)
        self._arrive([*skipped, *done])
        self._block(node.orelse)
        self._arrive([*self._leave(), *breaks])

    # Statements

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for each in statements:
            if self._is_reached:
                self._visit(each)

    def _bind(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = value
        elif isinstance(target, (ast.Tuple, ast.List)):
            values = builtin.elements(self._body, value)
            if len(values) != len(target.elts):
                raise Untranslatable(f"{len(values)} values do not fit {len(target.elts)} names")
            for pair in zip(target.elts, values, strict=True):
                self._bind(*pair)
        else:
            raise Untranslatable("a kernel can assign to names only")

    def _Pass(self, _node: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        self._visit(node.value)

    def _Assign(self, node: ast.Assign) -> None:
        value = self._visit(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._bind(node.target, self._visit(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        change = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
        self._bind(node.target, self._visit(change))

    def _Return(self, node: ast.Return) -> None:
        value = node.value and self._visit(node.value)
        self._names = {_VALUE: value}
        self._returns += self._leave()

    def _Break(self, _node: ast.Break) -> None:
        self._loops[-1].breaks += self._leave()

    def _Continue(self, _node: ast.Continue) -> None:
        self._loops[-1].continues += self._leave()

    def _If(self, node: ast.If) -> None:
        ends = []
        for paths, block in zip(
            self._branch(self._visit(node.test)), (node.body, node.orelse), strict=True
        ):
            self._arrive(paths)
            self._block(block)
            ends += self._leave()
        self._arrive(ends)

    def _While(self, node: ast.While) -> None:
        self._body.has_while = True
        self._loop(node, lambda: self._visit(node.test), lambda: None)

    def _For(self, node: ast.For) -> None:
        source = node.iter
        if isinstance(source, ast.Call) and self._visit(source.func) is range:
            bounds = self._elements(source.args)
        elif isinstance(sequence := self._visit(source), range):
            bounds = (sequence.start, sequence.stop, sequence.step)
        else:
            return self._unroll(node, sequence)
        if is_constant(bounds):
            sequence = range(*bounds)
            if _indexes_by_its_names(node):
                return self._unroll(node, sequence)  # so that its indices are constants
        if any(dtypes.kind(self._body.number(each).dtype) not in "biu" for each in bounds):
            raise Untranslatable("range takes integers")
        whole = [
            int(n) if is_constant(n) else self._body.cast(n, dtypes.int64, is_weak=True)
            for n in bounds
        ]
        start, stop, step = (0, *whole, 1) if len(whole) == 1 else (*whole, 1)[:3]
        counter = f"<counter {len(self._loops)}>"

        def test() -> Any:
            at = self._names[counter]
            if not isinstance(step, Variable):
                return self._operate(ast.Lt if step > 0 else ast.Gt, at, stop)
            toward = self._body.apply("sign", self._operate(ast.Sub, stop, at))
            return self._operate(ast.Gt, self._operate(ast.Mult, toward, step), 0)

        def begin() -> None:
            self._bind(node.target, at := self._names[counter])
            if step in (1, -1) and isinstance(at, Variable):  # it ends at `stop`, so cannot wrap
                self._names[counter] = self._body.apply("add", at, step, keeps_weak=True)
            else:
                self._names[counter] = self._operate(ast.Add, at, step)

        self._names[counter] = start
        return self._loop(node, test, begin)

    def _unroll(self, node: ast.For, sequence: Any) -> None:
        self._loops.append(loop := _Loop())
        for each in builtin.elements(self._body, sequence):
            if self._is_reached:
                self._bind(node.target, each)
                self._block(node.body)
                self._arrive([*self._leave(), *loop.continues])
                loop.continues.clear()
        self._loops.pop()
        self._block(node.orelse)
        self._arrive([*self._leave(), *loop.breaks])

    # Expressions

    def _operate(self, kind: type, *given: Any) -> Any:
        if kind not in _OPERATORS:
            raise Untranslatable("this operator does not take numbers")
        on_host, row = _OPERATORS[kind]
        if is_constant(given):
            try:
                return self._body.look(on_host, *given)
            except ZeroDivisionError as error:  # perhaps on a path that no element takes
                interrupts.pass_on(error)
        return builtin.arithmetic(self._body, row, *given)

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        function, name = self._function, node.id
        code = function.__code__
        if name in code.co_freevars and function.__closure__:
            cell = function.__closure__[code.co_freevars.index(name)]
            return self._body.look(getattr, cell, "cell_contents")
        if name not in (*code.co_varnames, *code.co_cellvars):
            outer = collections.ChainMap(function.__globals__, vars(builtins))
            if name not in outer:
                raise NameError(f"name {name!r} is not defined", name=name)
            return self._body.look(outer.get, name)
        if (value := self._names.get(name, Unknown)) is Unknown:
            raise Untranslatable(
                f"{name} does not hold a number on every path to here; give it one at the start"
            )
        return value

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        self._bind(node.target, value := self._visit(node.value))
        return value

    def _elements(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        found: list[Any] = []
        for each in nodes:
            is_starred = isinstance(each, ast.Starred)
            value = self._visit(each.value if isinstance(each, ast.Starred) else each)
            found += builtin.elements(self._body, value) if is_starred else [value]
        return tuple(found)

    def _Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._elements(node.elts)

    _List = _Tuple

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self._visit(node.value), node.attr
        if not isinstance(owner, Variable):
            return self._body.look(getattr, owner, name)
        if name == "conjugate":
            return functools.partial(np.conjugate, owner)
        if name not in ("real", "imag"):
            raise Untranslatable("a number has real, imag and conjugate here")
        return self._body.apply(name, owner, keeps_weak=True)

    def _Slice(self, node: ast.Slice) -> slice:
        parts = tuple(each and self._visit(each) for each in (node.lower, node.upper, node.step))
        if not is_constant(parts):
            raise Untranslatable("a slice must be the same for all elements")
        return slice(*parts)

    def _Subscript(self, node: ast.Subscript) -> Any:
        owner, key = self._visit(node.value), self._visit(node.slice)
        if isinstance(owner, Variable) or not is_constant(key):
            raise Untranslatable(
                "an index must be the same for all elements; look the values up beforehand, with "
                "take, and pass them as an argument"
            )
        return self._body.look(operator.getitem, owner, key)

    def _Call(self, node: ast.Call) -> Any:
        function, given = self._visit(node.func), self._elements(node.args)
        options: dict[str, Any] = {}
        for each in node.keywords:
            value = self._visit(each.value)
            options.update({each.arg: value} if each.arg else value)
        return self._calls.call(function, given, options)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        return self._operate(type(node.op), self._visit(node.operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self._visit(node.left), self._visit(node.right)
        if isinstance(node.op, ast.Pow) and not is_constant((left, right)):
            is_negated = isinstance(getattr(node.right, "op", None), ast.USub)
            if is_negated or (isinstance(right, int) and right < 0):  # Python's is then a float
                left = self._operate(ast.Mult, left, 1.0)
        return self._operate(type(node.op), left, right)

    def _IfExp(self, node: ast.IfExp) -> Any:
        ends = []
        for paths, choice in zip(
            self._branch(self._visit(node.test)), (node.body, node.orelse), strict=True
        ):
            if self._arrive(paths):
                ends += self._leave(**{_VALUE: self._visit(choice)})
        return self._arrive_with_value(ends)

    def _first(self, wanted: bool, steps: Sequence[Callable[[], Any]]) -> Any:
        """The first value whose truth is as wanted, or else the last. Later steps do not run."""
        ends = []
        for step in steps[:-1]:
            value = step()
            self._names[_VALUE] = value
            others, found = self._branch(value)[:: -1 if wanted else 1]
            ends += found
            if not self._arrive(others):
                return self._arrive_with_value(ends)
            del self._names[_VALUE]
        return self._arrive_with_value([*ends, *self._leave(**{_VALUE: steps[-1]()})])

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        steps = [functools.partial(self._visit, each) for each in node.values]
        return self._first(isinstance(node.op, ast.Or), steps)

    def _Compare(self, node: ast.Compare) -> Any:
        values = [self._visit(node.left)]

        def step(kind: ast.cmpop, other: ast.expr) -> Any:
            values.append(self._visit(other))
            return self._compare(kind, *values[-2:])

        steps = [
            functools.partial(step, *each) for each in zip(node.ops, node.comparators, strict=True)
        ]
        return self._first(False, steps) if len(steps) > 1 else steps[0]()

    def _compare(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(kind, (ast.Is, ast.IsNot)):
            if is_number(left) and is_number(right) and not is_constant((left, right)):
                raise Untranslatable("compare numbers with ==")
            return (left is right) == isinstance(kind, ast.Is)
        if not isinstance(kind, (ast.In, ast.NotIn)):
            return self._operate(type(kind), left, right)
        if is_constant((left, right)):
            found = self._body.look(operator.contains, right, left)
        else:
            tests = (self._operate(ast.Eq, left, x) for x in builtin.elements(self._body, right))
            found = functools.reduce(functools.partial(self._operate, ast.BitOr), tests, False)
        return found if isinstance(kind, ast.In) else self._operate(ast.Not, found)
