"""The names that a function's code reads and assigns, found in its bytecode."""

from __future__ import annotations

import dis
import functools
import re
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_LOADS = (*_GLOBAL_LOADS, "LOAD_DEREF", *_ATTRIBUTE_LOADS)
_STORES = tuple(f"{x}_{y}" for x in ("STORE", "DELETE") for y in ("GLOBAL", "DEREF", "ATTR"))
_NOISE = ("EXTENDED_ARG", "NOP")
#: With these, code can read or assign an attribute that it does not name.
_REFLECTION = frozenset(["getattr", "hasattr", "setattr", "delattr", "vars", "__dict__"])
_REFLECTION |= {"attrgetter", "methodcaller", "__getattribute__", "__setattr__", "globals"}
_CONSTRUCTION = frozenset(["type", "__class__", "__init__", "replace", "_replace"])
#: What follows the load of a name in `n += 1` and in `n.append(...)`.
_TALLY = re.compile(r"constant \+= |append ")
#: And in `n.append(1)`, which shows when a function is recorded.
_MARK = re.compile(r"append constant (PRE)?CALL ")
_TALLY_LENGTH = 3
_INSTALLED = re.compile(r"/(site|dist)-packages/")
#: The attributes in a template's field, as in "{0.time}".
_FIELD = re.compile(r"\{\w*\.([\w.]+)")


class Reach(NamedTuple):
    """What a function's code, and the functions inside it, name outside themselves."""

    loaded_globals: tuple[str, ...]
    #: Those that it assigns or deletes, and does not load.
    assigned_globals: tuple[str, ...]
    #: As they are written, so a relative one starts with dots.
    imports: tuple[str, ...]


class Names:
    """Those of all the code that one jitted function has been found to reach."""

    def __init__(self) -> None:
        #: The variables and attributes whose values the code can use.
        self.read: set[str] = set()
        #: Those, and the ones that it only counts or collects in.
        self.loaded: set[str] = set()
        #: Those that it adds a constant to, or appends more than a constant to.
        self.added_to: set[str] = set()
        self.assigned: set[str] = set()
        self.is_reflective = False
        #: Whether it may call `type`.
        self.asks_types = False
        #: Whether it may make an instance of a class that it does not name.
        self.may_construct = False
        self.reach_of: dict[CodeType, Reach] = {}

    @property
    def extent(self) -> object:
        """It changes when the code is found to reach further."""
        return len(self.reach_of), self.is_reflective, self.may_construct

    def add(self, code: CodeType) -> Reach:
        found, assigned, imports = [], [], []
        for steps in _instructions(code):
            for place, step in enumerate(steps):
                if step.opname in _STORES:
                    self.assigned.add(step.argval)
                    assigned += [step.argval] * step.opname.endswith("GLOBAL")
                elif step.opname in _LOADS or step.opname.endswith("DEREF"):
                    self.loaded.add(step.argval)
                    after = steps[place + 1 : place + 1 + _TALLY_LENGTH]
                    roles = "".join(f"{_role(each)} " for each in after)
                    if not _TALLY.match(roles):
                        self.read.add(step.argval)
                    elif not _MARK.match(roles):
                        self.added_to.add(step.argval)
                    found += [step.argval] * (step.opname in _GLOBAL_LOADS)
                elif step.opname == "LOAD_CONST" and type(step.argval) is str:
                    fields = ".".join(_FIELD.findall(step.argval)).split(".")
                    self.loaded.update(fields)
                    self.read.update(fields)
                elif step.opname == "IMPORT_NAME":
                    imports.append("." * steps[place - 2].argval + step.argval)
                elif step.opname == "MATCH_CLASS":
                    self.is_reflective = True
        self.is_reflective |= not _REFLECTION.isdisjoint(self.loaded)
        self.asks_types |= "type" in found
        self.may_construct |= self.is_reflective or not _CONSTRUCTION.isdisjoint(self.loaded)
        groups = (found, [name for name in assigned if name not in found], imports)
        self.reach_of[code] = reach = Reach(*[tuple(dict.fromkeys(each)) for each in groups])
        return reach


def _instructions(code: CodeType) -> Iterator[list[dis.Instruction]]:
    yield [each for each in dis.get_instructions(code) if each.opname not in _NOISE]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _role(step: dis.Instruction) -> str:
    if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(step.argval) is not complex:
        return "constant"
    if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval == "append":
        return "append"
    return step.argrepr if step.opname == "BINARY_OP" else step.opname


def package_of(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


@functools.lru_cache(maxsize=1024)
def is_installed(module: str | None) -> bool:
    """Whether a module is rocarray's, Python's or an installed package's, and not the user's."""
    package = package_of(module)
    if package == "__main__":
        return False
    found = sys.modules.get(package)
    path = vars(found).get("__file__") if found else None
    if package == "rocarray" or not path:
        return package == "rocarray" or package in sys.stdlib_module_names
    return path.startswith(sysconfig.get_path("stdlib")) or bool(_INSTALLED.search(path))
