"""`jit`: finding a call's recording, or making it."""

from __future__ import annotations

import functools
import inspect
import linecache
import threading
import traceback
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from rocarray import caches, interrupts
from rocarray.backends.errors import DeviceError
from rocarray.runtime import open_captures, tracing
from rocarray.runtime.blocks import observers
from rocarray.runtime.device import Device, default_device
from rocarray.runtime.open_captures import CaptureError
from rocarray.transforms import overlaps
from rocarray.transforms.names import Names, is_installed, package_of
from rocarray.transforms.numbers import ValueNeeded
from rocarray.transforms.overlaps import Group
from rocarray.transforms.recording import UNSUITED, Recorder, Recording
from rocarray.transforms.signature import Signature, exactly

_P = ParamSpec("_P")
_R = TypeVar("_R")

MAX_RECORDINGS = 64
#: An integer is often a size or a count, so it is given more values before it counts as changing.
_FLOAT_VALUES, _INTEGER_VALUES = 2, 3


class _Pattern:
    """The calls whose signatures differ only in the values of the numbers among their arguments."""

    def __init__(self, signature: Signature) -> None:
        self._pinned = signature.pinned
        self._values: list[set[object]] = [set() for _ in signature.numbers]
        #: The places of the numbers that recordings follow, and of those that they cannot.
        self.varying: frozenset[int] = frozenset()
        self._fixed: set[int] = set()

    def key(self, numbers: list[Any], varying: frozenset[int]) -> tuple[object, ...]:
        return (self, *[None if n in varying else exactly(x) for n, x in enumerate(numbers)])

    def note_values(self, numbers: list[Any]) -> None:
        for place, (values, x) in enumerate(zip(self._values, numbers, strict=True)):
            if place not in self._fixed and place not in self.varying:
                values.add(exactly(x))
                if len(values) >= (_INTEGER_VALUES if hasattr(x, "__index__") else _FLOAT_VALUES):
                    self.varying |= {place}

    def forget_values(self) -> None:
        self.varying = frozenset()
        for values in self._values:
            values.clear()

    def fix(self, places: frozenset[int] | set[int]) -> None:
        self._fixed |= places
        self.varying -= places


def _package_of(function: Callable[..., Any]) -> str:
    if isinstance(inner := inspect.unwrap(function), functools.partial):
        return _package_of(inner.func)
    return package_of(getattr(inner, "__module__", None))


class Jitted(Generic[_P, _R]):
    """What `jit` returns. `__wrapped__` is the plain function."""

    __wrapped__: Callable[_P, _R]
    _jit_state = ("__wrapped__",)

    def __init__(self, function: Callable[_P, _R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._package = _package_of(function)
        self._names = Names()
        self._patterns: dict[tuple[object, ...], _Pattern] = {}
        self._recordings: dict[tuple[object, ...], Recording] = {}
        self._lock = threading.RLock()

    def __get__(self, instance: object, _owner: object = None) -> Callable[..., _R]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        found = inspect.getmodule(self.__wrapped__)
        name = getattr(self, "__qualname__", "")
        return name if getattr(found, name, None) is self else (jit, (self.__wrapped__,))

    def clear(self) -> None:
        """Drop the recordings, with the memory and the objects that they keep alive."""
        self._recordings.clear()
        self._patterns.clear()

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        function, names = self.__wrapped__, self._names
        if observers and (tracing.traces or open_captures.of_this_thread() is not None):
            return function(*args, **kwargs)  # it becomes part of that gradient or graph
        given, known = (args, kwargs), None
        while known != names.extent:  # new code may name more of what was passed over
            known = names.extent
            signature = Signature(names, self._package, function, given)
        device = _device_of(signature)
        groups = overlaps.grouped(signature, device)
        if signature.has_foreign_data or overlaps.meet_elsewhere(groups):
            return function(*args, **kwargs)
        key = tuple(signature.key)
        recording = None
        if pattern := self._patterns.get(key):
            recording = self._recordings.get(pattern.key(signature.numbers, pattern.varying))
        if recording is None or not recording.unread.suit(signature):
            with self._lock:
                result: _R = self._record(key, signature, groups, device, given)
        else:
            result = self._replay(recording, signature, groups, given)
        return result

    def _replay(
        self, recording: Recording, signature: Signature, groups: list[Group], given: Any
    ) -> Any:
        try:
            numbers = recording.numbers.evaluate(signature.numbers)
        except (ArithmeticError, ValueError) as error:
            interrupts.pass_on(error)
            numbers = None
        if numbers is None or not recording.suits(groups):
            return self.__wrapped__(*given[0], **given[1])
        try:
            return recording.call(signature, groups, numbers)
        except DeviceError:
            self.clear()  # the next recording does without a library that has refused
            raise

    def _record(
        self,
        key: tuple[object, ...],
        signature: Signature,
        groups: list[Group],
        device: Device,
        given: Any,
    ) -> Any:
        pattern = self._patterns.get(key)
        if pattern is None:
            pattern = caches.remember(self._patterns, key, _Pattern(signature), MAX_RECORDINGS)
        # `type(x)` is the one look at a stand-in that it cannot notice.
        if not (signature.is_entangled or self._names.asks_types):
            pattern.note_values(signature.numbers)
        while True:
            varying = pattern.varying
            own_key = pattern.key(signature.numbers, varying)
            recording = self._recordings.get(own_key)
            if recording and recording.unread.suit(signature):
                return self._replay(recording, signature, groups, given)
            earlier = recording.unread if recording else None
            recorder = Recorder(signature, groups, device, self._names, earlier)
            try:
                result = recorder.run(self.__wrapped__, given, varying)
                break
            except (ValueNeeded, Exception) as error:
                interrupts.pass_on(error)
                if varying and not recorder.has_started:
                    pattern.fix(recorder.numbers.seen or varying)
                elif isinstance(error, CaptureError):
                    raise _with_line(error) from None
                else:
                    raise
        if recorder.recording:
            caches.remember(self._recordings, own_key, recorder.recording, MAX_RECORDINGS)
        else:
            pattern.forget_values()  # the function keeps things, and could keep a stand-in
        return self.__wrapped__(*given[0], **given[1]) if result is UNSUITED else result


def _device_of(signature: Signature) -> Device:
    """That of the first array among the arguments, or else among those that the function names."""
    default = default_device()
    signature.key.append(default)
    for x in signature.arrays:
        if signature.places[id(x)] in signature.passed:
            return x._device
    return signature.arrays[0]._device if signature.arrays else default


def _with_line(error: CaptureError) -> BaseException:
    """The same error, naming the last line of the user's that led to it."""
    frames = [
        (frame.f_globals.get("__name__"), frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    others = [each for each in frames if package_of(each[0]) != "rocarray"]
    users = [each for each in others if not is_installed(each[0])] or others
    if not users:
        return error
    _, path, line = users[-1]
    text = linecache.getline(path, line).strip()
    reason = str(error).partition(" Do it before or after")[0]
    message = (
        f"jit: {path}, line {line}{f', `{text}`' * bool(text)}: {reason} Move this out of the "
        "jitted function; in it, choose with `where` rather than with `if` or a mask."
    )
    return RuntimeError(message).with_traceback(error.__traceback__)


def jit(function: Callable[_P, _R], /) -> Jitted[_P, _R]:
    """`function`, recorded once for each signature and then replayed as one graph on new arrays.

    It gives the same bits as the plain call. Writes to arguments work, random draws advance, and
    results of earlier calls keep their values. The signature holds the arrays' layouts and
    overlaps, and the numbers and arrays that the function names in its closure and globals. Other
    Python state is read once. What needs the host, such as `float(x)`, raises.

    >>> import rocarray as xp
    >>> @xp.jit
    ... def step(x, rate):
    ...     x -= rate * x
    ...     return x.sum()
    >>> x = xp.ones(4)
    >>> [float(step(x, rate)) for rate in (0.5, 0.25)]
    [2.0, 1.5]
    """
    if not callable(function):
        raise TypeError(f"jit: takes a function, not {type(function).__name__}")
    return Jitted(function)
