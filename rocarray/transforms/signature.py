"""A call's signature: all that its launches can depend on, in its arguments and what it names."""

from __future__ import annotations

import array
import collections
import ctypes
import enum
import hashlib
import mmap
import operator
import struct
import sys
import types
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from rocarray.core import hazards
from rocarray.core.array import ROCArray
from rocarray.core.transfer import MAX_CONSTANT_BYTES
from rocarray.runtime.device import Device
from rocarray.transforms import holders, wrappers
from rocarray.transforms.holders import ABSENT
from rocarray.transforms.names import Names, is_installed, package_of

#: The numbers that may change without a new recording.
NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64, np.int32])
_BY_VALUE = frozenset([type(None), bool, int, str, bytes, range, type(Ellipsis), object])
_IMMUTABLE = (float, complex, np.generic, np.dtype, enum.Enum, Device, type, types.ModuleType)
_BUFFERS = (bytearray, memoryview, array.array, mmap.mmap, ctypes.Array)
_GETTERS = (operator.attrgetter, operator.methodcaller)
#: They are followed only where an instance may be made, since they tend to name all its attributes.
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
#: Where `dataclasses` and `namedtuple` say that their methods are.
_GENERATED = "<string>"
_bits = struct.Struct("d").pack
#: A variable or an attribute: its holder's place among the objects, and its name there.
Variable = tuple[int, str]


def exactly(number: Any) -> object:
    """A key that tells -0.0 from 0.0, and finds a NaN again."""
    return _bits(number) if isinstance(number, (float, np.float32)) else number


def is_immutable(value: object) -> bool:
    return type(value) in _BY_VALUE or isinstance(value, _IMMUTABLE)


def _fingerprint(x: np.ndarray[Any, Any]) -> bytes:
    if x.nbytes <= MAX_CONSTANT_BYTES or x.dtype.hasobject:
        return x.tobytes()
    return hashlib.sha256(np.ascontiguousarray(x).view(np.uint8).data).digest()


class Signature:
    """One walk over a function and its arguments. Calls with equal keys list like things alike."""

    def __init__(
        self, names: Names, package: str, function: object, given: tuple[Any, ...]
    ) -> None:
        self._names, self._package = names, package
        self.key: list[Any] = []
        #: Every array and every other thing with an identity, once. What is named comes first.
        self.objects: list[Any] = []
        self.places: dict[int, int] = {}
        self.arrays: list[ROCArray] = []
        #: The numbers among the arguments. The key has only their types.
        self.numbers: list[Any] = []
        #: Likewise the values of the variables that the code only adds to.
        self.counters: dict[Variable, float] = {}
        #: The values of those that it assigns and never loads. They are not in the key.
        self.unread: dict[Variable, Any] = {}
        #: The places of the objects that only the arguments lead to, by way of structures alone.
        self.passed: set[int] = set()
        #: Whether the function can reach one of those in another way too.
        self.is_entangled = False
        #: Whether it can reach elements that no key can show, as in another library's array.
        self.has_foreign_data = False
        #: The places of the holders that the function may change. True if it does so by name.
        self.holders: dict[int, bool] = {}
        #: What else it may change, though no replay can: sets, queues and NumPy arrays.
        self.watched: list[Any] = []
        #: The places of the lists that it only appends to. Their entries are not in the key.
        self.logs: list[int] = []
        self._appended_to: list[list[Any]] = []
        #: The objects whose ids are in the key, and so must outlive it.
        self.pinned: list[Any] = []
        self._named(function)
        self._argument(given)
        for log in self._appended_to:  # last, since one that is also read is a holder instead
            if self._is_new(log):
                self.logs.append(len(self.objects) - 1)

    def watched_state(self) -> list[object]:
        return [
            _fingerprint(x) if isinstance(x, np.ndarray) else [*map(id, x)] for x in self.watched
        ]

    def likeness(self, value: object) -> object:
        """What is equal, in calls of one key, for values that an assignment cannot tell apart."""
        if type(value) in _BY_VALUE or type(value) in NUMBERS:
            return type(value), exactly(value)
        place = self.places.get(id(value))
        return ("id", id(value)) if place is None else ("place", place)

    def _is_new(self, value: object, is_passed: bool = False) -> bool:
        count = len(self.objects)
        place = self.places.setdefault(id(value), count)
        if place != count:
            self.key += (ABSENT, place)
            self.is_entangled |= not is_passed and place in self.passed
            return False
        self.objects.append(value)
        if is_passed:
            self.passed.add(place)
        return True

    def _array(self, x: ROCArray) -> None:
        self.arrays.append(x)
        self.key += (x._layout, x._device)
        if (notes := x._buffer.notes) is not None or x._layout.is_scalar:
            marks = (notes.is_exposed, notes.was_big_endian) if notes else ()
            if any(traits := (hazards.why_read_only(x), *marks)):
                self.key.append(traits)

    def _argument(self, value: Any) -> None:
        kind = type(value)
        if kind is ROCArray:
            if self._is_new(value, True):
                self._array(value)
        elif kind in NUMBERS:
            self.key.append(kind)
            self.numbers.append(value)
        elif kind is tuple or kind is dict or holders.can_be_copied(value):
            if kind is tuple and not value:
                self.key.append(())
            elif self._is_new(value, True):
                for each in self._opened(value):
                    self._argument(each)
        elif isinstance(value, np.ndarray) and value.nbytes > MAX_CONSTANT_BYTES:
            raise TypeError(
                f"jit: an argument is a NumPy array of shape {value.shape}, which would need the "
                "host at each call; convert it with rocarray.asarray"
            )
        else:
            self._named(value)

    def _opened(self, structure: Any) -> Iterable[Any]:
        """Its values, once the rest of it is in the key."""
        kind, place = type(structure), len(self.objects) - 1
        if not isinstance(structure, tuple):
            self.holders[place] = False
        if kind is tuple or kind is list:
            self.key += (kind, len(structure))
            return structure  # type: ignore[no-any-return]
        items = structure if kind is dict else holders.contents(structure)
        self.key += (kind, tuple(items), kinds := tuple(map(type, items)))
        if not _BY_VALUE.issuperset(kinds):
            self._all(tuple(items))
        if kind is not dict:
            self._class(kind)
            if holders.has_attributes(structure):
                self._named(vars(structure))
        return items.values()

    def _named(self, value: Any) -> None:
        kind = type(value)
        if kind in _BY_VALUE:
            self.key += (kind, value)
        elif kind is float:
            self.key += (kind, _bits(value))
        elif kind is ROCArray:
            if self._is_new(value):
                self._array(value)
        elif kind is complex or issubclass(kind, np.generic):
            self.key += (kind, np.asarray(value).tobytes())
        elif kind is slice:
            self.key.append(kind)
            self._all((value.start, value.stop, value.step))
        elif issubclass(kind, np.dtype):
            self.key += (kind, value)
        elif kind is tuple and not value:
            self.key.append(())
        elif issubclass(kind, type):
            self._class(value, is_named=True)
        elif self._is_new(value):
            self._inside(value, kind)

    def _all(self, values: Iterable[Any]) -> None:
        for each in values:
            self._named(each)

    def _inside(self, value: Any, kind: type[Any]) -> None:
        if kind is types.FunctionType:
            self._function(value)
        elif kind is types.ModuleType:
            self._pin(value)
            if self._is_users(value.__name__):
                self._attributes(vars(value))
        elif kind in wrappers.PARTS:
            self.key.append(kind)
            self._names.may_construct |= kind is classmethod
            self._all(wrappers.PARTS[kind](value))
        elif isinstance(value, (tuple, list, dict, holders.Opened)):
            self._all(self._opened(value))
        elif isinstance(value, (set, frozenset, collections.deque)):
            self.key += (kind, len(value))
            self.watched.append(value)
            self._all(list(value))
            if kind.__dictoffset__:
                self._pin(value)
                self._object(value, kind)
        elif isinstance(value, np.ndarray):
            self.key += (kind, value.dtype, value.shape, value.strides)
            self.watched.append(value)
            if value.dtype == object:
                self._all(value.flat)
            else:
                self.key.append(_fingerprint(value))
        else:
            self._pin(value)
            self._object(value, kind)

    def _pin(self, value: object) -> None:
        self.key.append(id(value))
        self.pinned.append(value)

    def _is_users(self, module: str | None) -> bool:
        return not is_installed(module) or package_of(module) == self._package != "rocarray"

    def _object(self, value: Any, kind: type[Any]) -> None:
        own, package = holders.contents(value), package_of(kind.__module__)
        self._all((own.get("__wrapped__"), own.get("_derivative")))  # as in custom_vjp
        self._all(wrappers.wrapped_by(value))
        self._names.is_reflective |= kind in _GETTERS
        if state := getattr(kind, "_jit_state", ()):  # what our own classes read
            self._all(map(own.get, state))
        if package == "rocarray":
            own = {name: x for name, x in own.items() if state and not name.startswith("_")}
        elif bases := [x for x in kind.__mro__[:-1] if not self._is_users(x.__module__)]:
            if any(map(_holds_elements, bases)):
                self.has_foreign_data = True
            elif any(map(_is_third_partys, bases)):
                self._all(own.values())  # code that is not followed may read any
        if own or state or package != "rocarray":
            # A dataclass's generated methods, and `replace` and `asdict`, read all its fields.
            fields = getattr(kind, "__dataclass_fields__", ())
            self._attributes(own, place=self.places[id(value)], hooks=fields)
            self._class(kind)

    def _class(self, kind: type[Any], *, is_named: bool = False) -> None:
        """One that the code names, or else the class of an object that it does."""
        if not self._is_users(kind.__module__):
            if is_named and self._is_new(kind):
                self._pin(kind)
            return
        if self._is_new(kind):
            self._pin(kind)
            bases = [x for x in kind.__mro__[:-1] if not self._is_users(x.__module__)]
            self._attributes(vars(kind), hooks={name for x in bases for name in vars(x)})
            for other in (*kind.__bases__, type(kind)):
                self._class(other)
        if is_named or self._names.may_construct:
            found = (vars(x).get(name) for x in kind.__mro__[:-1] for name in _CONSTRUCTORS)
            self._all(x for x in found if type(x) in (types.FunctionType, staticmethod))

    def _attributes(self, own: Any, *, place: int = -1, hooks: Container[str] = ()) -> None:
        """Those that any of the code names. `place` is their holder's, if not the latest.

        Code that is not followed may use the `hooks`, as an installed base class does its methods.
        """
        place, names = len(self.objects) - 1 if place < 0 else place, self._names
        self.holders[place] = True
        is_class = issubclass(type(self.objects[place]), type)
        for name, value in list(own.items()):
            if name.startswith("__") and name.endswith("__"):
                if is_class and self._may_call(name, value):
                    self._read(name, value)
            elif names.is_reflective or name in hooks:
                self._read(name, value)
            elif name in names.loaded:
                self._variable(place, name, value)
            elif name in names.assigned:
                if is_class and hasattr(type(value), "__set__"):
                    self._read(name, value)
                else:
                    self.unread[place, name] = value
        self.key.append(ABSENT)

    def _may_call(self, name: str, special: Any) -> bool:
        if name in _CONSTRUCTORS:
            return False
        is_function = type(special) is types.FunctionType
        return not _is_generated(special) if is_function else callable(special)

    def _read(self, name: str, value: object) -> None:
        self.key.append(name)
        self._named(value)

    def _variable(self, place: int, name: str, value: Any) -> None:
        """One that is loaded: to be read, or else only to be counted or logged in."""
        names, kind = self._names, type(value)
        if name in names.read:
            self._read(name, value)
        elif name in names.assigned and kind in (int, float):
            self.key += (name, kind)
            is_cell = type(self.objects[place]) is types.CellType
            self.counters[place, "cell_contents" if is_cell else name] = value
        elif name in names.assigned or kind is not list:
            self._read(name, value)
        elif name in names.added_to:
            self.key += (name, kind)
            self._appended_to.append(value)

    def _function(self, function: types.FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        module = scope.get("__name__")
        if not self._is_users(module):
            self._pin(function)
            self._all(map(vars(function).get, ("__wrapped__", "registry")))  # of singledispatch
            if function.__closure__ and package_of(module) != "rocarray":
                held = [wrappers.held_by(cell) for cell in function.__closure__]
                self._all(each for each in held if callable(each) or type(each) is ROCArray)
            return
        names = self._names
        reach = names.reach_of.get(code) or names.add(code)
        self.key.append(id(code))
        self.pinned.append(code)
        if own := vars(function):
            self._attributes(own)
        if self._is_new(scope):
            self.holders[len(self.objects) - 1] = True
            self._pin(scope)
        place = self.places[id(scope)]
        for name in reach.loaded_globals:
            if name in scope:
                self._variable(place, name, scope[name])
        if "globals" in reach.loaded_globals:
            self._attributes(scope, place=place)
        for name in reach.assigned_globals:
            if name in scope:
                self.unread[place, name] = scope[name]
        for name in reach.imports:
            self._all(wrappers.imported_by(name, scope))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._cell(name, cell)
        if function.__defaults__ or function.__kwdefaults__:
            self._all((function.__defaults__, function.__kwdefaults__))

    def _cell(self, name: str, cell: types.CellType) -> None:
        names, value, place = self._names, wrappers.held_by(cell), -1
        if name in names.assigned:
            self._is_new(cell)
            self.holders[place := self.places[id(cell)]] = False
        if name in names.loaded or name == "__class__":
            self._variable(place, name, value)
        elif place >= 0:
            self.unread[place, "cell_contents"] = value


def _holds_elements(kind: type[Any]) -> bool:
    is_array = "__array__" in vars(kind) and package_of(kind.__module__) != "rocarray"
    return is_array or kind in _BUFFERS


def _is_third_partys(kind: type[Any]) -> bool:
    package = package_of(kind.__module__)
    return package != "rocarray" and package not in sys.stdlib_module_names


def _is_generated(method: Any) -> bool:
    code = getattr(vars(method).get("__wrapped__", method), "__code__", None)
    return code is not None and code.co_filename == _GENERATED
