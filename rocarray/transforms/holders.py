"""What holds values: lists, dicts, cells and objects. Reading, copying and changing them alike."""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable
from types import CellType, MemberDescriptorType
from typing import Any

from rocarray import interrupts

#: The value of a name that has none.
ABSENT: Any = object()


class Opened:
    """The base of our own classes whose arrays `jit` follows, as it does a list's."""


def is_structure(value: object) -> bool:
    """Whether an argument or a result is taken apart, and not known by its identity."""
    return isinstance(value, (tuple, list, dict, Opened)) or dataclasses.is_dataclass(type(value))


def has_attributes(value: object) -> bool:
    """Whether it is a list or a dict of a class that can hold attributes beside its items."""
    kind = type(value)
    is_plain = not kind.__dictoffset__ or kind is collections.OrderedDict
    return not is_plain and issubclass(kind, (list, dict))


def can_be_copied(value: object) -> bool:
    """Whether `maker` and `contents` account for all of it."""
    return is_structure(value) and not has_attributes(value)


def contents(holder: Any) -> dict[Any, Any]:
    """A copy of its items, or of its own attributes."""
    if isinstance(holder, (list, tuple)):
        return dict(enumerate(holder))
    if isinstance(holder, dict):
        return dict(holder)
    if type(holder) is CellType:
        with interrupts.suppress(ValueError):
            return {"cell_contents": holder.cell_contents}
        return {}
    has_dict = type(holder).__dictoffset__ or isinstance(holder, threading.local)
    found = dict(vars(holder)) if has_dict else {}
    for kind in type(holder).__mro__:
        if "__slots__" in vars(kind):
            for name, slot in vars(kind).items():
                if type(slot) is MemberDescriptorType:
                    with interrupts.suppress(AttributeError):
                        found[name] = slot.__get__(holder)
    return found


def differences(before: dict[Any, Any], after: dict[Any, Any]) -> dict[Any, Any]:
    """What `update` takes to turn one result of `contents` into another."""
    gone = {key: ABSENT for key in before if key not in after}
    return gone | {key: x for key, x in after.items() if before.get(key, ABSENT) is not x}


def update(holder: Any, changes: dict[Any, Any]) -> None:
    """Set these items or attributes, or for ABSENT remove them."""
    if isinstance(holder, list):
        holder[:] = [x for x in (contents(holder) | changes).values() if x is not ABSENT]
        return
    base: Any = type if isinstance(holder, type) else object
    if isinstance(holder, threading.local):
        base = threading.local
    for key, value in changes.items():
        if isinstance(holder, dict):
            if value is ABSENT:
                holder.pop(key, None)
            else:
                holder[key] = value
        elif value is not ABSENT:
            base.__setattr__(holder, key, value)
        elif key in contents(holder):
            base.__delattr__(holder, key)


def reorder(holder: dict[Any, Any], keys: Iterable[Any]) -> None:
    for key in keys:
        holder[key] = holder.pop(key)


def maker(structure: Any) -> Callable[[list[Any]], Any]:
    """What builds another of its kind from values, given in the order of `contents`."""
    kind, keys = type(structure), list(contents(structure))
    if kind is tuple or kind is list:
        return kind
    if kind is dict:
        return functools.partial(_dict_of, keys)
    if isinstance(structure, tuple):
        return functools.partial(_tuple_of, kind)
    empty = copy.copy(structure)
    update(empty, dict.fromkeys(keys))
    # An "attribute dict" is its own `__dict__`, which a copy of it would not be.
    if is_own_dict := has_attributes(structure) and vars(structure) is structure:
        object.__setattr__(empty, "__dict__", {})
    return functools.partial(_filled_copy, empty, keys, is_own_dict)


def _dict_of(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def _tuple_of(kind: type[tuple[Any, ...]], values: list[Any]) -> Any:
    return tuple.__new__(kind, values)


def _filled_copy(empty: Any, keys: list[Any], is_own_dict: bool, values: list[Any]) -> Any:
    made = copy.copy(empty)
    if is_own_dict:
        object.__setattr__(made, "__dict__", made)
    update(made, _dict_of(keys, values))
    return made
