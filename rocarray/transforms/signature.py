"""A call's signature: all that its launches can depend on, in its arguments and what it names."""

from __future__ import annotations

import collections
import enum
import functools
import hashlib
import importlib.util
import struct
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.core import hazards
from rocarray.core.array import ROCArray
from rocarray.core.transfer import MAX_CONSTANT_BYTES
from rocarray.runtime.device import Device
from rocarray.transforms import holders
from rocarray.transforms.holders import ABSENT
from rocarray.transforms.names import Names, is_installed, package_of

#: The numbers that may change without a new recording.
NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64, np.int32])
_BY_VALUE = frozenset([type(None), bool, int, str, bytes, range, type(Ellipsis), object])
_IMMUTABLE = (float, complex, np.generic, np.dtype, enum.Enum, Device, type, types.ModuleType)
_COLLECTIONS = (list, dict, set, collections.deque)
_WRAPPERS = (collections.UserDict, collections.UserList, collections.ChainMap)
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
        #: The places of the holders that the function may change. True if it does so by name.
        self.holders: dict[int, bool] = {}
        #: What else it may change, though no replay can: sets, queues and NumPy arrays.
        self.watched: list[Any] = []
        #: The objects whose ids are in the key, and so must outlive it.
        self.pinned: list[Any] = []
        self._named(function)
        self._argument(given)

    @property
    def all_numbers(self) -> list[Any]:
        return [*self.numbers, *self.counters.values()]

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
        elif kind is tuple or kind is dict or holders.is_structure(value):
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
        self.key += (kind, tuple(items), tuple(map(type, items)))
        if kind is not dict:
            self._class(kind)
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
        elif kind is complex or isinstance(value, np.generic):
            self.key += (kind, np.asarray(value).tobytes())
        elif kind is slice:
            self.key.append(kind)
            self._all((value.start, value.stop, value.step))
        elif isinstance(value, np.dtype):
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
        elif kind in _PARTS:
            self.key.append(kind)
            self._names.may_construct |= kind is classmethod
            self._all(_PARTS[kind](value))
        elif isinstance(value, (tuple, list, dict, holders.Opened)):
            self._all(self._opened(value))
        elif isinstance(value, (set, frozenset, collections.deque)):
            self.key += (kind, len(value))
            self.watched.append(value)
            self._all(list(value))
        elif isinstance(value, np.ndarray) and not isinstance(value, np.memmap):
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
        own = holders.contents(value)
        self._all((own.get("__wrapped__"), own.get("_derivative")))  # as in custom_vjp
        if isinstance(value, _WRAPPERS):
            self._all((own.get("data"), own.get("maps")))
        if state := getattr(kind, "_jit_state", None):  # what our own classes read
            self._all(map(own.get, state))
        if package_of(kind.__module__) != "rocarray":
            if not self._is_users(kind.__module__):  # its own code may read them
                self._all(x for x in own.values() if type(x) in (ROCArray, np.ndarray))
            self._attributes(own, place=self.places[id(value)])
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
            for base in kind.__bases__:
                self._class(base)
        if is_named or self._names.may_construct:
            found = (vars(x).get(name) for x in kind.__mro__[:-1] for name in _CONSTRUCTORS)
            self._all(x for x in found if _is_written(x) or type(x) is staticmethod)

    def _attributes(self, own: Any, *, place: int = -1, hooks: set[str] | None = None) -> None:
        """Those that any of the code names. `place` is their holder's, if not the latest.

        A class has `hooks`: the names in its installed bases, whose code may use its own of those.
        """
        place, names = len(self.objects) - 1 if place < 0 else place, self._names
        self.holders[place] = True
        for name, value in list(own.items()):
            if name.startswith("__") and name.endswith("__"):
                if hooks is not None and name not in _CONSTRUCTORS and _is_written(value):
                    self._variable(place, name, value)
            elif name in names.loaded or names.is_reflective or (hooks and name in hooks):
                self._variable(place, name, value)
            elif name in names.assigned:
                self.unread[place, name] = value
        self.key.append(ABSENT)

    def _variable(self, place: int, name: str, value: Any) -> None:
        names = self._names
        if name not in names.read:
            if self.is_only_a_log(name, value):
                return
            if type(value) in (int, float) and name in names.loaded and name in names.assigned:
                self.key += (name, type(value))
                is_cell = type(self.objects[place]) is types.CellType
                self.counters[place, "cell_contents" if is_cell else name] = value
                return
        self.key.append(name)
        self._named(value)

    def is_only_a_log(self, name: str, value: Any) -> bool:
        """Whether the code only collects in it. That is done once, when it is recorded."""
        names = self._names
        if name in names.read or name not in names.loaded:
            return False
        if not issubclass(type(value), _COLLECTIONS):  # `isinstance` would look at a stand-in
            return False
        return ROCArray not in map(type, value.values() if isinstance(value, dict) else value)

    def _function(self, function: types.FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        module = scope.get("__name__")
        if not self._is_users(module):
            self._pin(function)
            self._all(map(vars(function).get, ("__wrapped__", "registry")))  # of singledispatch
            if function.__closure__ and package_of(module) != "rocarray":
                held = [_held(cell) for cell in function.__closure__]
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
        for name in reach.assigned_globals:
            if name in scope:
                self.unread[place, name] = scope[name]
        for name in reach.imports:
            whole = importlib.util.resolve_name(name, scope.get("__package__"))
            self._all(map(sys.modules.get, (whole, package_of(whole))))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._cell(name, cell)
        if function.__defaults__ or function.__kwdefaults__:
            self._all((function.__defaults__, function.__kwdefaults__))

    def _cell(self, name: str, cell: types.CellType) -> None:
        names, value, place = self._names, _held(cell), -1
        if name in names.assigned and not self.is_only_a_log(name, value):
            self._is_new(cell)
            self.holders[place := self.places[id(cell)]] = False
        if name in names.loaded or name == "__class__":
            self._variable(place, name, value)
        elif place >= 0:
            self.unread[place, "cell_contents"] = value


def _is_written(method: object) -> bool:
    return type(method) is types.FunctionType and method.__code__.co_filename != _GENERATED


def _held(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError as error:
        interrupts.pass_on(error)
        return ABSENT


#: What is inside Python's own wrappers of a function or a dict.
_PARTS: dict[type[Any], Callable[[Any], Iterable[Any]]] = {
    types.MappingProxyType: lambda x: (dict(x),),
    types.BuiltinMethodType: lambda x: (x.__qualname__, x.__self__),
    types.MethodType: lambda x: (x.__func__, x.__self__),
    functools.partial: lambda x: (x.func, x.args, x.keywords),
    functools.cached_property: lambda x: (x.func,),
    property: lambda x: (x.fget, x.fset),
    staticmethod: lambda x: (x.__func__,),
    classmethod: lambda x: (x.__func__,),
}
