"""Writes `functions/elementwise.pyi` from the table: `python -m rocarray.tools.stubs`."""

from __future__ import annotations

from pathlib import Path

from rocarray.backends import atomic_file
from rocarray.primitives.elementwise import OPS

PATH = Path(__file__).parents[1] / "functions" / "elementwise.pyi"


_HEAD = """\
# Generated from table.py by `python -m rocarray.tools.stubs`.
# fmt: off
# ruff: noqa: E501

from collections.abc import Callable
from typing import Generic, ParamSpec, TypeAlias

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.ir.dtypes import DTypeLike
from rocarray.functions.ufuncs import Methods

_P = ParamSpec("_P")
_Out: TypeAlias = ROCArray | None
_DType: TypeAlias = DTypeLike | None

class _Ufunc(Methods, Generic[_P]):
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> ROCArray: ...

def _ufunc(function: Callable[_P, ROCArray]) -> _Ufunc[_P]: ...
"""
_OPTIONS = "out: _Out = None, where: ArrayLike = True, dtype: _DType = None"


def stub_text() -> str:
    lines = [_HEAD]
    for name, op in sorted(OPS.items()):
        if name == "round":  # the public one takes decimals, and is in rounding.py
            continue
        arguments = "x: ArrayLike" if op.arity == 1 else "x1: ArrayLike, x2: ArrayLike"
        lines += ["@_ufunc"] * (op.arity == 2)
        lines += [f"def {name}({arguments}, /, {_OPTIONS}) -> ROCArray:", f'    """{op.doc}"""', ""]
    return "\n".join(lines)


if __name__ == "__main__":
    atomic_file.write("stubs", PATH, lambda stream: stream.write(stub_text().encode()))
