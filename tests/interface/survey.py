"""Today's public interface, as a description for each name.

Returned classes that have no public name are listed under the call, as in `profile().launches`.
"""

import argparse
import contextlib
import importlib
import inspect
import re
from unittest import mock

import numpy as np

import rocarray as xp
from rocarray.functions.files import NpzFile
from rocarray.tools import cli
from tests import reference
from tests.support import ROOT

#: Special methods that are means, and not a part of the interface.
_MEANS = {"__del__", "__getstate__", "__init__", "__new__", "__post_init__", "__reduce__"}
_MEANS |= {"__delattr__", "__setattr__", "__setstate__"}
#: Of a class's declared attributes and its properties, those that only the package's layers use.
_INTERNAL = {
    xp.Device: {"backend", "backlog", "checks", "current", "has_streams", "kernels", "plans"}
    | {"plans_only", "pool", "programs", "recorded", "replays", "small_size", "target", "waiting"}
    | reference.INTERNAL[xp.Device]
}


def _signature(function):
    return reference.call("", function) or "()"


def _own_members(holder):
    """Not what comes from Python's own classes, which differs between its releases."""
    members = {}
    for base in filter(reference.is_ours, reversed(holder.__mro__)):
        members |= dict.fromkeys(inspect.get_annotations(base), property())
        members |= {name: getattr(holder, name, None) for name in vars(base)}
    for name, member in members.items():
        is_special = name.endswith("_") and callable(member) and reference.is_ours(member)
        hidden = name in _MEANS or name in _INTERNAL.get(holder, ())
        if not hidden and (is_special or not name.startswith("_")):
            yield name, member


def _members(path, holder, listed):
    for place, field in enumerate(getattr(holder, "_fields", ())):
        yield f"{path}[{place}]", field
    for name, member in _own_members(holder):
        if isinstance(member, property) or not callable(member):
            yield f"{path}.{name}", "attribute"
            if getattr(member, "fset", None):
                yield f"{path}.{name} = ...", "allowed"
            yield from _results(f"{path}.{name}", getattr(member, "fget", None), listed)
        elif name.startswith("_") and name != "__call__" and "=" not in _signature(member):
            yield f"{path}.{name}", "special method"
        else:
            yield from _function(f"{path}.{name}", member, listed)


def _results(path, function, listed):
    function = inspect.unwrap(function) if function else None
    named = str(getattr(function, "__annotations__", {}).get("return"))
    modules = getattr(function, "__globals__", {})
    for first, *rest in (each.split(".") for each in re.findall(r"\w[\w.]*", named)):
        found = reference.find(modules[first], ".".join(rest)) if first in modules else None
        if inspect.isclass(found) and reference.is_ours(found) and found not in listed:
            yield from _members(path, found, listed | {found})


def _function(path, function, listed):
    yield path, _signature(function)
    yield from _results(f"{path}()", function, listed)
    for name, method in vars(function).items():
        if inspect.ismethod(method) and not name.startswith("_"):
            yield from _function(f"{path}.{name}", method, listed)


def _exported(path):
    module = importlib.import_module(path)
    members = reference.public(module)
    if hasattr(module, "__all__") or hasattr(module, "__path__"):
        return members
    return {n: each for n, each in members.items() if getattr(each, "__module__", "") == path}


def _names():
    modules = ["rocarray", *(f"rocarray.{name}" for name in reference.MODULES)]
    modules += [f"rocarray.scipy.{name}" for name in reference.SCIPYS]
    things = {f"{path}.{n}": each for path in modules for n, each in _exported(path).items()}
    classes = {path: each for path, each in things.items() if inspect.isclass(each)}
    listed = {each for path, each in classes.items() if path.endswith(f".{each.__name__}")}
    for name in dir(xp):
        if inspect.ismodule(getattr(xp, name)) and not name.startswith("_"):
            yield f"rocarray.{name}", "module"
    for name in ("__array_api_version__", "__version__"):
        yield f"rocarray.{name}", type(getattr(xp, name)).__name__
    yield from _function("rocarray.__array_namespace_info__", xp.__array_namespace_info__, listed)
    yield from _members("rocarray.load()", NpzFile, listed)
    for path, thing in things.items():
        if isinstance(thing, np.dtype) or not callable(thing):
            shown = re.sub(r"<.*\.(\w+) object at .*>", r"<\1>", repr(thing))
            yield path, f"dtype {thing}" if isinstance(thing, np.dtype) else f"constant {shown}"
        elif not reference.is_ours(thing):
            yield path, f"borrowed {thing.__name__}"
        elif inspect.isclass(thing) and not path.endswith(f".{thing.__name__}"):
            yield path, f"another name for {thing.__name__}"
        elif inspect.isclass(thing):
            yield path, _signature(thing)
            for base in thing.__mro__[1:]:
                if base in listed or issubclass(base, Exception):
                    yield f"{path} < {base.__name__}", "subclass"
            yield from _members(path, thing, listed)
        else:
            yield from _function(path, thing, listed)


def _parser(*words):
    """What the command line builds for `words`."""
    parse = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
    )
    with parse as seen, contextlib.suppress(SystemExit):
        cli.main(words)
    return seen.call_args.args[0]


def _flags(path, parser):
    """A command is described as a function, so that a new flag must be optional."""
    flags = [each for each in parser._actions if each.option_strings and each.dest != "help"]
    listed = sorted(f"{each.dest}{'' if each.required else '=...'}" for each in flags)
    yield path, f"(*, {', '.join(listed)})" if listed else "()"
    for flag in flags:
        how = type(flag).__name__.strip("_").removesuffix("Action").lower()
        takes = "nothing" if flag.nargs == 0 else getattr(flag.type, "__name__", "str")
        for spelling in flag.option_strings:
            yield f"{path} {spelling}", f"{how} {takes}{flag.nargs or ''}"
            yield from ((f"{path} {spelling} {each}", "choice") for each in flag.choices or ())


def _commands():
    yield from _flags("python -m rocarray", _parser())
    for name in _parser()._actions[-1].choices:
        yield from _flags(f"python -m rocarray {name}", _parser(name)._actions[-1].choices[name])


def survey():
    # test_docs.py checks that page against the source.
    variables = re.findall(r"`(ROCARRAY_\w+)`", (ROOT / "docs/environment.md").read_text())
    found = [*_names(), *_commands(), *((f"${name}", "variable") for name in variables)]
    return dict(sorted(found))
