"""Numbers among the arguments whose values may change without a new recording.

The function gets a stand-in for each. Arithmetic on it is noted, and repeated on the host at each
call. An elementwise operation reads it from the device. Whatever else could see its value ends the
recording, which is then made again with the number itself.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from rocarray.core import scalars, storage
from rocarray.core.array import ROCArray
from rocarray.core.tape import Tape
from rocarray.core.terms import STAND_INS, scalar_packer
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.transforms.signature import NUMBERS

#: The bytes that hold one number on the device.
NUMBER_BYTES = 16
_WORDS = struct.Struct("=2Q")
_OPERANDS = (*NUMBERS, bool)


class ValueNeeded(BaseException):
    """Ends a recording. Like KeyboardInterrupt, it passes through `except Exception`."""


class _Formula(NamedTuple):
    #: None for an argument, whose place is then the one operand.
    function: Callable[..., Any] | None
    #: For each: the place of an earlier formula, or None and a constant.
    operands: tuple[tuple[int | None, Any], ...]
    kind: type[Any]


class Numbers:
    """The arithmetic that one recording did on its stand-ins."""

    def __init__(self, tape: Tape) -> None:
        self._tape: Tape | None = tape
        self._formulas: list[_Formula] = []
        #: The scalars that kernels read, by formula and dtype.
        self.scalars: dict[tuple[int, DType], ROCArray] = {}
        #: The places of the arguments whose values were needed after all.
        self.seen: set[int] = set()
        self._made: list[Varying] = []
        self._sent: list[tuple[int, Callable[[Any], bytes]]] = []

    def argument(self, place: int, value: Any) -> Varying:
        return self.derived(None, ((None, place),), value, frozenset([place]))

    def derived(
        self,
        function: Callable[..., Any] | None,
        operands: tuple[tuple[int | None, Any], ...],
        value: Any,
        roots: frozenset[int],
    ) -> Varying:
        self._formulas.append(_Formula(function, operands, type(value)))
        self._made.append(number := Varying(self, len(self._formulas) - 1, value, roots))
        return number

    def on_device(self, formula: int, dtype: DType) -> ROCArray:
        tape = self._tape
        assert tape is not None
        if (formula, dtype) not in self.scalars:
            array = tape.apart(lambda: storage.new_array("jit", tape.device, dtype, ()))
            self.scalars[formula, dtype] = scalars.finished(array)
            self._sent.append((formula, _encoder(dtype)))
        return self.scalars[formula, dtype]

    @property
    def is_open(self) -> bool:
        return self._tape is not None

    def close(self) -> None:
        self._tape = None
        self.scalars.clear()
        while self._made:
            vars(object)["__class__"].__set__(self._made.pop(), _Kept)

    def evaluate(self, arguments: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """The value of each formula, and two words for each scalar.

        Raises ArithmeticError or ValueError where the function itself would raise or differ.
        """
        values: list[Any] = []
        for function, operands, kind in self._formulas:
            if function is None:
                values.append(arguments[operands[0][1]])
                continue
            values.append(function(*[x if at is None else values[at] for at, x in operands]))
            if type(values[-1]) is not kind:
                raise ValueError("a number has changed its type, as 2 ** n does when n is negative")
        words: list[int] = []
        for formula, encode in self._sent:
            words += _WORDS.unpack(encode(values[formula]).ljust(NUMBER_BYTES, b"\0"))
        return values, words


def _encoder(dtype: DType) -> Callable[[Any], bytes]:
    """What gives the bytes of the element that a kernel would make of a number."""
    pack, part = scalar_packer(dtype), dtypes.real_of(dtype)
    if part.kind == "V" or part.char not in "?bhilqBHILQefd":  # bfloat16, by way of float32
        return lambda x: np.array(pack(x), np.float32).astype(part).tobytes()
    code = struct.Struct(part.char * (dtype.itemsize // part.itemsize))
    return lambda x: code.pack(*pack(x))


class Varying:
    """A `StandIn`."""

    __slots__ = ("_formula", "_numbers", "_roots", "_value")
    __array_ufunc__ = None  # NumPy's scalars then leave their operators to it

    def __init__(self, numbers: Numbers, formula: int, value: Any, roots: frozenset[int]) -> None:
        self._numbers, self._formula, self._value = numbers, formula, value
        #: The places of the arguments that it depends on.
        self._roots = roots

    @property
    def kind(self) -> type[Any]:
        return type(self._value)

    def on_device(self, dtype: DType) -> ROCArray:
        return self._numbers.on_device(self._formula, dtype)

    def passed_through(self, check: Callable[[Any], float]) -> Any:
        return self._apply(check, self)

    def refuse(self) -> NoReturn:
        self._numbers.seen |= self._roots
        raise ValueNeeded

    def _look(self) -> Any:
        return self.refuse() if self._numbers.is_open else self._value

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """`isinstance` asks for it."""
        return type(self._look())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._look(), name)

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        if ROCArray in map(type, operands):
            return NotImplemented
        own = [x for x in operands if type(x) is Varying and x._numbers is self._numbers]
        constants = [x for x in operands if type(x) in _OPERANDS]
        if not self._numbers.is_open or len(own) + len(constants) < len(operands):
            return function(*[x._look() if type(x) in (Varying, _Kept) else x for x in operands])
        value = function(*[x._value if type(x) is Varying else x for x in operands])
        if type(value) not in NUMBERS:
            self.refuse()
        places = tuple((x._formula, None) if type(x) is Varying else (None, x) for x in operands)
        roots = frozenset().union(*[x._roots for x in own])
        return self._numbers.derived(function, places, value, roots)


class _Kept(Varying):
    """One that has outlived its recording, and acts as the number that it stood for."""

    __slots__ = ()


def formula_of(number: Varying) -> int:
    return number._formula


def _install() -> None:
    def follow(name: str, function: Callable[..., Any]) -> None:
        setattr(Varying, f"__{name}__", lambda x, *other: x._apply(function, x, *other))

    def reflect(name: str, function: Callable[..., Any]) -> None:
        setattr(Varying, f"__r{name}__", lambda x, other: x._apply(function, other, x))

    def look(name: str, function: Callable[..., Any]) -> None:
        def method(x: Varying, *other: Any) -> Any:
            return NotImplemented if ROCArray in map(type, other) else function(x._look(), *other)

        setattr(Varying, f"__{name}__", method)

    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        follow(name, getattr(operator, name))
        reflect(name, getattr(operator, name))
    for name in ("neg", "pos", "abs"):
        follow(name, getattr(operator, name))
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "index"):
        look(name, getattr(operator, name))
    for function in (bool, int, float, complex, str, repr, format, hash, round):
        look(function.__name__, function)
    STAND_INS.add(Varying)


_install()
