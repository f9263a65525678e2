"""What is inside Python's own wrappers of a function or a value."""

from __future__ import annotations

import collections
import contextvars
import functools
import importlib.util
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from rocarray import interrupts
from rocarray.transforms.holders import ABSENT
from rocarray.transforms.names import package_of

_Parts = Callable[[Any], Iterable[Any]]
_DICT: dict[Any, Any] = {}

#: Those that are nothing but their parts, by their exact type.
PARTS: dict[type[Any], _Parts] = {
    types.MappingProxyType: lambda x: (dict(x),),
    types.BuiltinMethodType: lambda x: (x.__qualname__, x.__self__),
    types.MethodType: lambda x: (x.__func__, x.__self__),
    functools.partial: lambda x: (x.func, x.args, x.keywords),
    functools.partialmethod: lambda x: (x.func, x.args, x.keywords),
    functools.cached_property: lambda x: (x.func,),
    functools.singledispatchmethod: lambda x: (x.dispatcher,),
    property: lambda x: (x.fget, x.fset, x.fdel),
    staticmethod: lambda x: (x.__func__,),
    classmethod: lambda x: (x.__func__,),
    weakref.ref: lambda x: (x(),),
    **dict.fromkeys(weakref.ProxyTypes, lambda x: (x.__repr__.__self__,)),
    **dict.fromkeys(map(type, (_DICT.keys(), _DICT.values(), _DICT.items())), list),
}
#: Those that also have an identity, or a subclass's own attributes.
_BASES: dict[type[Any], _Parts] = {
    property: PARTS[property],
    functools.partial: PARTS[functools.partial],
    collections.UserDict: lambda x: (x.data,),
    collections.UserList: lambda x: (x.data,),
    collections.ChainMap: lambda x: (x.maps,),
    contextvars.ContextVar: lambda x: (x.get(ABSENT),),
}


def wrapped_by(value: object) -> Iterable[Any]:
    for base in type(value).__mro__:
        if base in _BASES:
            return _BASES[base](value)
    return ()


def held_by(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError as error:
        interrupts.pass_on(error)
        return ABSENT


def imported_by(name: str, scope: dict[str, Any]) -> Iterable[Any]:
    """The module and the package that an import in that scope gives, if they are loaded."""
    with interrupts.suppress(ImportError):
        whole = importlib.util.resolve_name(name, scope.get("__package__"))
        return sys.modules.get(whole), sys.modules.get(package_of(whole))
    return ()
