"""Writes what editors read of the elementwise table: `python -m rocarray.tools.stubs`.

That is the type stub of the main namespace's functions, and the functions of `special` and `nn`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from rocarray.backends import atomic_file
from rocarray.primitives.elementwise import Op, rows_of

_PACKAGE = Path(__file__).parents[1]

_HEAD = """\
# Generated from primitives/elementwise/ by `python -m rocarray.tools.stubs`.
# fmt: off
# ruff: noqa: E501

from collections.abc import Callable
from typing import Generic, ParamSpec, TypeAlias

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.outputs import Casting
from rocarray.functions.ufuncs import Methods
from rocarray.ir.dtypes import DTypeLike

_P = ParamSpec("_P")
_Out: TypeAlias = ROCArray | None
_DType: TypeAlias = DTypeLike | None

class _Unary(Generic[_P]):
    nin: int
    nout: int
    nargs: int
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> ROCArray: ...

class _Binary(Methods, _Unary[_P]): ...

def _unary(function: Callable[_P, ROCArray]) -> _Unary[_P]: ...
def _binary(function: Callable[_P, ROCArray]) -> _Binary[_P]: ...
"""
_OPTIONS = (
    "out: _Out = None, where: ArrayLike = True, dtype: _DType = None, "
    'casting: Casting = "same_kind"'
)
# Editors show whatever a `*` imports, so what is not public has an underscore.
_MODULE = '''\
"""{doc}"""

# Generated from primitives/elementwise/ by `python -m rocarray.tools.stubs`.
# fmt: off

from __future__ import annotations

import functools as _functools

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import dispatch as _dispatch
{imports}
from rocarray.primitives.elementwise import OPS as _OPS

__all__ = [
{names}]

{callers}
{functions}'''


def _stub() -> str:
    lines = [_HEAD]
    for name, op in sorted(rows_of("rocarray").items()):
        if name == "round":  # the public one takes decimals, and is in rounding.py
            continue
        arguments = "x: ArrayLike" if op.arity == 1 else "x1: ArrayLike, x2: ArrayLike"
        lines += ["@_binary" if op.arity == 2 else "@_unary"]
        lines += [f"def {name}({arguments}, /, {_OPTIONS}) -> ROCArray:", f'    """{op.doc}"""', ""]
    return "\n".join(lines)


def _caller(op: Op) -> str:
    maker = {1: "_dispatch.unary(", 2: "_dispatch.binary("}.get(op.arity)
    return f'_{op.name} = {maker or "_functools.partial(_dispatch.call, "}_OPS["{op.name}"])\n'


def _special(op: Op) -> tuple[str, str]:
    """Its parameters, and the expression that it returns."""
    parameters = "".join(f"{name}: ArrayLike, " for name in op.arguments)
    result = f'_into("{op.name}", out, _{op.name}({", ".join(op.arguments)}))'
    return f"{parameters}/, out: ROCArray | None = None", result


def _activation(op: Op) -> tuple[str, str]:
    parameters, passed = [], []
    for name, _, default in (each.partition("=") for each in op.arguments):
        parameters.append(f"{name}: float = {default}" if default else f"{name}: ArrayLike")
        passed.append(f'_real_number("{op.name}", "{name}", {name})' if default else name)
    return ", ".join(parameters), f"_{op.name}({', '.join(passed)})"


def _module(
    doc: str, imports: str, rows: Iterable[Op], parts: Callable[[Op], tuple[str, str]]
) -> str:
    ops = [op for op in rows if not op.variant_of]
    functions = (
        f'\ndef {op.name}({parameters}) -> ROCArray:\n    """{op.doc}"""\n    return {result}\n'
        for op, (parameters, result) in zip(ops, map(parts, ops), strict=True)
    )
    text = _MODULE.format(
        doc=doc,
        imports=imports,
        names="".join(f'    "{name}",\n' for name in sorted(op.name for op in ops)),
        callers="".join(map(_caller, ops)),
        functions="\n".join(functions),
    )
    return text if "functools." in text else text.replace("import functools as _functools\n\n", "")


def texts() -> dict[Path, str]:
    return {
        _PACKAGE / "functions" / "elementwise.pyi": _stub(),
        _PACKAGE / "special" / "functions.py": _module(
            "The special functions.",
            "from rocarray.functions.outputs import into as _into",
            rows_of("special").values(),
            _special,
        ),
        _PACKAGE / "nn" / "activations.py": _module(
            "The activations. Each is one elementwise operation, so it fuses with those around it.",
            "from rocarray.nn.floats import real_number as _real_number",
            rows_of("nn").values(),
            _activation,
        ),
    }


def _write(path: Path, text: str) -> None:
    atomic_file.write("stubs", path, lambda stream: stream.write(text.encode()))


if __name__ == "__main__":
    for each in texts().items():
        _write(*each)
