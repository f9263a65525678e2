"""An elementwise expression as the generator sees it: no arrays, sizes or scalar values."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from rocarray.ir.dtypes import DType


class Formula(NamedTuple):
    """How a node computes its value."""

    name: str
    #: A C++ expression in `x1`, `x2`, ... Half-precision arguments arrive as float32, and the
    #: result is rounded to the node's dtype.
    code: str = ""
    #: Pass arguments in their stored type instead, for formulas that only move them.
    raw: bool = False
    #: The C math function that `code` merely calls, which a host may have in vector form.
    libm: str | None = None
    #: A further file under `kernels/include/` that `code` needs.
    header: str | None = None
    #: How many of its first arguments are tables: LOAD nodes that it is given as pointers.
    tables: int = 0
    #: If set, the node reduces each row of its first argument in this type, and `code` is a struct
    #: of reducers.h. The second argument is the divisor. Only compiler/rows.py takes such nodes.
    accumulator: DType | None = None
    #: The gradient of each argument, as Python in `x1`, `x2`, ..., the result `y` and its gradient
    #: `g`: 0 for zeros, and None for no rule. It may call the table's functions, `where`, and
    #: `same`, which is this formula. See transforms/autodiff/formulas.py.
    pullback: str = ""


#: The element of an array.
LOAD = Formula("load")
#: A number passed at launch.
SCALAR = Formula("scalar")
#: The offset that an array with given strides would be read at: a counter that needs no memory.
POSITION = Formula("position")


class Node(NamedTuple):
    """One value. `args` are the places of earlier nodes."""

    formula: Formula
    dtype: DType
    args: tuple[int, ...] = ()


#: Nodes in an order of evaluation; the last is the result. The LOAD and POSITION nodes take the
#: operands, and the SCALAR nodes the scalars, in their order here.
Expr: TypeAlias = tuple[Node, ...]


def operations(expr: Expr) -> list[str]:
    """The names of the nodes that compute something."""
    return [node.formula.name for node in expr if node.args]
