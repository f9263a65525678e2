"""Interned expressions, which are all that the deferred value of a small array consists of.

On small arrays Python is the cost, so they bypass the graph of nodes. Such an array holds an
`Expression` and one flat tuple of arguments: for each input its buffer, offset and layout, and each
operation's numbers after those of its operands. An operation finds its expression with one lookup
and joins its operands' tuples, and nothing walks a tree before the launch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from rocarray import caches
from rocarray.compiler.source import scalar_parts
from rocarray.core import addresses, policy
from rocarray.core.jobs import Form, copy_form
from rocarray.core.programs import MAX_PROGRAMS, Program
from rocarray.core.statements import Joined
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import SCALAR
from rocarray.ir.layout import Layout
from rocarray.runtime.bundles import Send
from rocarray.runtime.device import Device

MAX_EXPRESSIONS = 1 << 14

Arguments = tuple[Any, ...]


class Expression:
    """A form applied to operands, each an expression or None for a stored array."""

    __slots__ = (
        "dtype",
        "inputs",
        "is_copy",
        "is_element",
        "length",
        "name",
        "operands",
        "operations",
        "parts",
    )

    def __init__(self, name: str, form: Form, *operands: Expression | None) -> None:
        self.name, self.operands = name, operands
        self.dtype = form.expr[-1].dtype
        self.is_copy = form.is_copy and operands == (None,)
        #: Whether it is `x[i]`, which remembers where it came from.
        self.is_element = False
        #: A statement's signature, with None for each leaf.
        self.parts: tuple[Form | None, ...] = (form,)
        #: Where each input starts among the arguments, and how many those are.
        self.inputs: tuple[int, ...] = ()
        self.length, self.operations = 0, 1
        for operand in operands:
            starts = operand.inputs if operand else (0,)
            self.inputs += tuple([self.length + start for start in starts])
            self.parts += operand.parts if operand else (None,)
            self.length += operand.length if operand else 3
            self.operations += operand.operations if operand else 0
        self.length += sum(len(scalar_parts(n.dtype)) for n in form.expr if n.formula == SCALAR)

    @property
    def is_too_long(self) -> bool:
        return self.operations > policy.MAX_OPERATIONS or len(self.inputs) > policy.MAX_INPUTS


_interned: dict[tuple[Any, ...], Expression] = {}


def expression_of(key: tuple[Any, ...]) -> Expression:
    """The one `Expression(*key)`."""
    return _interned.get(key) or caches.remember(_interned, key, Expression(*key), MAX_EXPRESSIONS)


@functools.cache
def copy_of(dtype: DType) -> Expression:
    return expression_of(("copy", copy_form(dtype), None))


class Prepared(NamedTuple):
    """An expression on one device."""

    program: Program
    #: Given the result's layout and the arguments, the layouts that the program asks for.
    layouts: Callable[[Layout, Arguments], tuple[Layout, ...]]
    values: addresses.Values
    #: Launches that take vectors of any length and stride, by the bits of a length that suits
    #: them, and their values. With these, a new shape needs no plan at all.
    for_vectors: dict[int, Send]
    vector_values: addresses.Values


def prepare(device: Device, expression: Expression) -> Prepared:
    """What `device.programs` holds for an expression, made now."""
    leaves = iter(range(-1, -1 - len(expression.inputs), -1))
    program = Joined(device, tuple([part or next(leaves) for part in expression.parts])).program(())
    starts = expression.inputs
    layouts = eval(f"lambda out, a: (out, {''.join(f'a[{start + 2}], ' for start in starts)})")
    values = functools.partial(addresses.values_for, starts, expression.length)
    prepared = Prepared(program, layouts, values(), {}, values(for_vectors=True))
    caches.remember(device.programs, expression, prepared, MAX_PROGRAMS)
    return prepared
