"""The C++ that a function becomes: variables, the table's operations on them, and jumps.

A value here is a `Variable`, a tuple of values, or any other object, which is a constant. Each
assignment makes a new variable. Where paths meet, each copies its values to common ones.
"""

from __future__ import annotations

import dataclasses
import itertools
import struct
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.core.terms import Scalar, Term, scalar_packer
from rocarray.functions import trees
from rocarray.functions.arguments import common_dtype
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.expr import Formula
from rocarray.lib.vectorizing.integers import Bounds, Fault
from rocarray.primitives.elementwise import OPS

#: The result of an element with a fault. Only those that give it are run again, to ask for one.
SUSPECT = 113
_MAX_LINES = 20_000
_ZEROS = {"b": False, "i": 0, "u": 0, "f": 0.0, "c": 0j}


class Untranslatable(TypeError):
    """The function does something that a kernel cannot."""

    #: The innermost statement or expression that does.
    place = ""

    def __str__(self) -> str:
        return f"vectorize: {self.place}{super().__str__()}"


@dataclasses.dataclass(frozen=True)
class Variable:
    """A number that only the kernel knows."""

    code: str
    dtype: DType
    #: Whether it stands for a Python number, which takes the dtype of what it meets.
    is_weak: bool = False


class Unknown:
    """What a name holds where paths meet that have given it values of no common kind."""


class Path(NamedTuple):
    """A jump whose goal is not known yet: the names' values there, and room for its lines."""

    names: dict[str, Any]
    lines: list[str]


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return not isinstance(value, Variable)


def is_number(value: Any) -> bool:
    return isinstance(value, (Variable, int, float, complex, np.number, np.bool_))


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    if is_number(a):
        return repr(a) == repr(b) and bool(a == b)  # which tells the zeros apart
    return isinstance(a, (str, range, MethodType)) and a == b


def _plain(number: Any) -> Any:
    """A Python number, without its subclass."""
    return next(kind(number) for kind in dtypes.DEFAULTS if isinstance(number, kind))


def _literal(number: Any, dtype: DType) -> str:
    """By its bits, so that it is exact."""
    parts = scalar_packer(dtype)(number)
    if dtypes.kind(dtype) in "biu":
        return f"{C_TYPES[dtype]}({int(parts[0]) % 2**64}ULL)"
    real = C_TYPES[dtypes.real_of(dtype)]
    bits = struct.unpack(f"{len(parts)}Q", struct.pack(f"{len(parts)}d", *parts))
    texts = [f"cast<{real}>(bit_cast<f64>({each:#x}ULL))" for each in bits]
    return f"{C_TYPES[dtype]}{{{', '.join(texts)}}}" if len(texts) > 1 else texts[0]


class Body:
    """One translation. With `as_python`, bools are Python's, whose arithmetic gives integers."""

    def __init__(self, *, as_python: bool) -> None:
        self.as_python = as_python
        #: Whether an element can end with a `Fault`.
        self.may_fail = False
        #: By their code, the integers that are known to lie within less than their dtype's range.
        self._bounds: dict[str, Bounds] = {}
        self.has_while = False
        self.lines: list[str | list[str]] = []
        #: The 0-d ROCArrays that the function reads, which follow the formula's other arguments.
        self.captured: list[ROCArray] = []
        self._entered: dict[int, Variable] = {}
        self._declarations: list[str] = []
        self._headers: set[str] = set()
        self._numbers, self._parameters = itertools.count(), itertools.count(1)
        self._facts: list[tuple[Callable[..., Any], tuple[Any, ...], Any]] = []

    def look(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call it now, on the host. The translation holds for as long as it gives the same."""
        found = function(*arguments)
        self._facts.append((function, arguments, found))
        return self.entered(found)

    def is_current(self) -> bool:
        return all(is_same(function(*given), found) for function, given, found in self._facts)

    def entered(self, found: Any) -> Any:
        """A value from outside the function."""
        if isinstance(found, ROCArray) and not found.ndim:
            if id(found) not in self._entered:
                self.captured.append(found)
                self._entered[id(found)] = self.parameter(found.dtype)
            return self._entered[id(found)]
        if isinstance(found, np.ndarray) and not found.ndim:
            return self.look(found.__getitem__, ())
        return found

    def parameter(self, dtype: DType, stored: DType | None = None) -> Variable:
        """The formula's next argument, as `dtype`, which may be wider than the `stored` one."""
        value = f"cast<{C_TYPES[dtype]}>(x{next(self._parameters)})"
        variable = self.new(dtype, self.as_python and dtype == dtypes.bool_, value)
        if stored is not None and dtypes.kind(stored) in "iu":
            self.bound(variable, Bounds.of(stored))
        return variable

    def bounds(self, value: Any) -> Bounds:
        """Of an integer or a bool."""
        number = self.number(value)
        return self._bounds.get(number.code) or Bounds.of(number.dtype)

    def bound(self, variable: Variable, bounds: Bounds) -> None:
        if bounds.fits(variable.dtype):
            self._bounds[variable.code] = bounds

    def new(self, dtype: DType, is_weak: bool = False, initial: str = "") -> Variable:
        variable = Variable(f"v{next(self._numbers)}", dtype, is_weak)
        self._declarations.append(f"{C_TYPES[dtype]} {variable.code} = {initial or '{}'};")
        if dtypes.kind(dtype) == "c":
            self._headers.add("complex.h")
        return variable

    def add(self, *lines: str | list[str]) -> None:
        self.lines += lines
        if len(self.lines) > _MAX_LINES:
            raise Untranslatable("the function is too long; split it, or unroll fewer elements")

    def number(self, value: Any) -> Variable:
        """A number as a variable, which may be a literal."""
        if not is_number(value):
            raise Untranslatable(f"a number is needed here, not {type(value).__name__}")
        if isinstance(value, Variable):
            return value
        is_typed = isinstance(value, np.generic)
        plain = value.item() if is_typed else _plain(value)
        dtype = dtypes.as_dtype("vectorize", value.dtype) if is_typed else common_dtype([plain])
        dtype = dtypes.uint64 if dtype == dtypes.int64 and plain >= 2**63 else dtype
        if dtypes.kind(dtype) == "c":
            self._headers.add("complex.h")
        literal = Variable(_literal(plain, dtype), dtype, not is_typed)
        if dtypes.kind(dtype) in "iu":
            self.bound(literal, Bounds(plain, plain))
        return literal

    def cast(self, value: Any, dtype: DType, *, is_weak: bool = False) -> Variable:
        source = self.number(value)
        if source.dtype == dtype:
            return Variable(source.code, dtype, is_weak)
        result = self.new(dtype, is_weak)
        self.add(*self._checks(source, dtype))
        self.add(f"{result.code} = cast<{C_TYPES[dtype]}>({source.code});")
        self._bound_by(result, [source])
        return result

    def _checks(self, source: Variable, dtype: DType) -> list[str]:
        """The lines that refuse a number which an integer `dtype` cannot hold, as Python does."""
        kind = dtypes.kind(source.dtype)
        if not self.as_python or dtypes.kind(dtype) not in "iu" or kind == "c":
            return []
        (low, high), x = Bounds.of(dtype), source.code
        if kind == "f":
            wide = dtypes.widened(source.dtype)
            whole, first, end = f"trunc(widen({x}))", _literal(low, wide), _literal(high + 1, wide)
            return [
                self._exit_if(f"is_nan(widen({x}))", Fault.NAN),
                self._exit_if(f"{whole} < {first} || {whole} >= {end}", Fault.OVERFLOW),
            ]
        known = self.bounds(source)
        tests = [f"{x} < {_literal(low, source.dtype)}"] if known.low < low else []
        tests += [f"{x} > {_literal(high, source.dtype)}"] if known.high > high else []
        return [self._exit_if(each, Fault.OVERFLOW) for each in tests]

    def _bound_by(self, variable: Variable, values: Sequence[Any]) -> None:
        """It holds one of these."""
        if all(dtypes.kind(self.number(each).dtype) in "biu" for each in (variable, *values)):
            self.bound(variable, Bounds.around(*itertools.chain(*map(self.bounds, values))))

    def _promoted(self, values: Sequence[Any]) -> tuple[DType, bool]:
        """The common dtype of some numbers, and whether all are Python's."""
        numbers = [*map(self.number, values)]
        kinds = [
            _ZEROS[dtypes.kind(each.dtype)] if each.is_weak else each.dtype for each in numbers
        ]
        return common_dtype(kinds), all(each.is_weak for each in numbers)

    def apply(self, name: str, *given: Any, keeps_weak: bool = False) -> Variable:
        """A row of the table. With `keeps_weak`, Python numbers give one."""
        common, is_weak = self._promoted(given)

        def as_input(value: Any) -> Any:
            if isinstance(value, Variable):
                return Scalar(value, common if value.is_weak else value.dtype)  # type: ignore[arg-type]
            return (
                Scalar(value.item(), value.dtype)
                if isinstance(value, np.generic)
                else _plain(value)
            )

        result = self._emit(trees.build(OPS[name], [*map(as_input, given)]))
        return Variable(result.code, result.dtype, is_weak and keeps_weak)

    def fail_if(self, condition: str, fault: Fault) -> None:
        self.add(self._exit_if(condition, fault))

    def _exit_if(self, condition: str, fault: Fault) -> str:
        """The element ends there, since a loop might never end on a wrong value."""
        self.may_fail = True
        return f"if ({condition}) {{ fault = {fault.value}; goto failed; }}"

    def select(self, condition: Any, chosen: Any, otherwise: Any) -> Variable:
        result, test = self._common([chosen, otherwise]), self.cast(condition, dtypes.bool_)
        first, second = (self.cast(each, result.dtype) for each in (chosen, otherwise))
        self.add(f"{result.code} = {test.code} ? {first.code} : {second.code};")
        self._bound_by(result, [first, second])
        return result

    def _emit(self, value: Any) -> Variable:
        if not isinstance(value, Term):
            if isinstance(value.value, Variable):
                return self.cast(value.value, value.dtype)
            return Variable(_literal(value.value, value.dtype), value.dtype)
        formula, arguments = value.formula, [*map(self._emit, value.args)]
        fetch = "{}" if formula.raw else "widen({})"
        names = (f"const auto x{n} = {fetch.format(x.code)};" for n, x in enumerate(arguments, 1))
        result = self.new(value.dtype)
        self._headers |= {formula.header} if formula.header else set()
        ctype = C_TYPES[value.dtype]
        self.add(f"{{ {' '.join(names)} {result.code} = cast<{ctype}>({formula.code}); }}")
        return result

    def _common(self, numbers: Sequence[Any], kept: Sequence[Variable] = ()) -> Variable:
        """A variable that can hold each: the first, if it is among `kept`; else a new one."""
        dtype, is_weak = self._promoted(numbers)
        first = numbers[0]
        if (
            isinstance(first, Variable)
            and first in kept
            and first == Variable(first.code, dtype, is_weak)
        ):
            return first
        return self.new(dtype, is_weak)

    def joined(self, values: Sequence[Any], made: list[Variable] | None = None) -> Any:
        """What a name holds where paths with these values meet.

        At the start of a loop, where more will come round, new variables join `made`.
        """
        first = values[0]
        if all(is_same(first, each) for each in values):
            return first
        if all(map(is_number, values)):
            common = self._common(values, made or ())
            if made is None:
                self._bound_by(common, values)
            else:
                made.append(common)
            return common
        if all(isinstance(each, tuple) and len(each) == len(first) for each in values):
            return tuple(self.joined(each, made) for each in zip(*values, strict=True))
        return Unknown

    def label(self) -> str:
        name = f"place{next(self._numbers)}"
        self.add(f"{name}:;")
        return name

    def jump(self, path: Path, label: str, names: dict[str, Any]) -> None:
        """End a path at a label, where the names are to have these values."""
        copies = [pair for name in names for pair in self._copies(names[name], path.names[name])]
        # All are read before any is written, as `a, b = b, a` in a loop needs.
        for place, (goal, source) in enumerate(copies):
            path.lines.extend(self._checks(source, goal.dtype))
            path.lines.append(f"const auto c{place} = cast<{C_TYPES[goal.dtype]}>({source.code});")
        path.lines.extend(f"{goal.code} = c{place};" for place, (goal, _) in enumerate(copies))
        path.lines.append(f"goto {label};")

    def _copies(self, goal: Any, source: Any) -> list[tuple[Variable, Variable]]:
        if isinstance(goal, tuple):
            return [pair for each in zip(goal, source, strict=True) for pair in self._copies(*each)]
        if isinstance(goal, Variable) and not is_same(goal, source):
            return [(goal, self.number(source))]
        return []

    def formula(self, result: Any) -> Formula:
        """An expression that runs all the lines, and gives one value."""
        number = self.number(result)
        return self._formula("", number.code, _literal(SUSPECT, number.dtype))

    def fault_formula(self) -> Formula:
        """An element's `Fault`, or 0. A last argument says whether its result was SUSPECT."""
        return self._formula(f"if (!x{next(self._parameters)}) return 0;", "0", "fault")

    def _formula(self, first: str, result: str, if_failed: str) -> Formula:
        head = ["int fault = 0;", first] if self.may_fail else []
        tail = [f"failed: return {if_failed};"] if self.may_fail else []
        lines = (
            each if isinstance(each, str) else f"{{ {' '.join(each)} }}" for each in self.lines
        )
        code = "\n".join(
            ["[&] {", *head, *self._declarations, *lines, f"return {result};", *tail, "}()"]
        )
        header = "every_function.h" if len(self._headers) > 1 else min(self._headers, default=None)
        return Formula("vectorize", code, raw=True, header=header)
