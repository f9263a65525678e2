"""How much of an expression one kernel can hold, and cutting a longer one into stages.

The limits are AMD's, where a thread that holds more spills or leaves room for few waves.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from rocarray.ir.expr import LOAD, POSITION, SCALAR, Expr, Formula, Node
from rocarray.ir.target import Target

#: The 32-bit registers that a thread may fill with values. Math functions need the others.
_VALUE_WORDS = 96
#: The same for arguments, which AMD keeps in a wave's hundred scalar registers.
_ARGUMENT_WORDS = {"amd": 72, "nvidia": 512, "host": 512}
#: More operations than this compile slowly.
_OPERATIONS = {"amd": 512, "nvidia": 512, "host": 128}
_COPY = Formula("copy", "x1", raw=True)


class Size(NamedTuple):
    """What a part of an expression asks of a kernel."""

    operations: int
    #: Its inputs, counters and results.
    operands: int
    #: The 32-bit words of its numbers, and of its inputs' elements.
    number_words: int
    input_words: int


Fits: TypeAlias = Callable[[Size], bool]


class Stage(NamedTuple):
    """A part of an expression. Places are those of the whole one's nodes."""

    expr: Expr
    results: tuple[int, ...]
    #: The node behind each of its LOAD, POSITION and SCALAR nodes, and behind each result.
    loads: tuple[int, ...]
    positions: tuple[int, ...]
    scalars: tuple[int, ...]
    stores: tuple[int, ...]


def _words(node: Node) -> int:
    return max(1, node.dtype.itemsize // 4)


@functools.lru_cache(maxsize=1024)
def widest_pack(expr: Expr, results: tuple[int, ...]) -> int:
    """The most elements, a power of two, that a thread can work on together."""
    last_use = {arg: place for place, node in enumerate(expr) for arg in node.args}
    last_use |= dict.fromkeys(results, len(expr))
    held = most = sum(_words(node) for node in expr if node.formula in (LOAD, POSITION))
    for place, node in enumerate(expr):
        if node.args:
            most = max(most, held := held + _words(node))
            ended = (expr[arg] for arg in set(node.args) if last_use[arg] == place)
            held -= sum(_words(each) for each in ended if each.formula != SCALAR)
    return 1 << max(0, (_VALUE_WORDS // max(most, 1)).bit_length() - 1)


@functools.cache
def one_kernel(target: Target, ndim: int) -> Fits:
    """The limits of a generated kernel over that many axes."""
    operations, words = _OPERATIONS[target.vendor], _ARGUMENT_WORDS[target.vendor]

    def fits(size: Size) -> bool:
        arguments = size.operands * (2 + ndim) + size.number_words
        is_short = size.operations <= operations
        return is_short and arguments <= words and 3 * size.input_words <= 2 * _VALUE_WORDS

    return fits


def cut(expr: Expr, results: tuple[int, ...], fits: Fits) -> tuple[list[Stage], list[int]]:
    """Stages that each fit or hold one operation, and the place that they store each result as.

    The first result is stored last. That may take a copy, which has a place of its own.
    """
    nodes, stored = list(expr), list(results)
    for number, place in enumerate(results):
        is_used = not number and any(place in node.args for node in expr)
        if is_used or not expr[place].args or place in results[number + 1 :]:
            stored[number] = len(nodes)
            nodes.append(Node(_COPY, expr[place].dtype, (place,)))
    order = [place for place, node in enumerate(nodes) if node.args and place != stored[0]]
    order.append(stored[0])
    uses = [0] * len(nodes)
    for arg in (*stored, *(arg for place in order for arg in nodes[place].args)):
        uses[arg] += 1

    stages, first = [], 0
    while first < len(order):
        end = first + _longest(nodes, order[first:], uses.copy(), fits)
        for place in order[first:end]:
            for arg in nodes[place].args:
                uses[arg] -= 1
        stages.append(_stage(nodes, order[first:end], uses))
        first = end
    return stages, stored


def _longest(nodes: list[Node], order: list[int], uses: list[int], fits: Fits) -> int:
    """How many of these operations make the next stage."""
    inside: set[int] = set()
    met: set[int] = set()
    inputs = outputs = number_words = input_words = 0
    longest = 1
    for count, place in enumerate(order, 1):
        for arg in nodes[place].args:
            uses[arg] -= 1
            if arg in inside:
                outputs -= not uses[arg]
            elif arg not in met:
                met.add(arg)
                if nodes[arg].formula == SCALAR:
                    number_words += _words(nodes[arg])
                else:
                    inputs, input_words = inputs + 1, input_words + _words(nodes[arg])
        inside.add(place)
        outputs += 1
        if fits(Size(count, inputs + outputs, number_words, input_words)):
            longest = count
        elif not fits(Size(count, inputs + 1, number_words, input_words)):
            break  # only its results could still become fewer
    return longest


def _stage(nodes: list[Node], places: list[int], later_uses: list[int]) -> Stage:
    inside = set(places)
    taken = dict.fromkeys(arg for place in places for arg in nodes[place].args if arg not in inside)
    loads = [arg for arg in taken if nodes[arg].formula not in (POSITION, SCALAR)]
    positions = [arg for arg in taken if nodes[arg].formula == POSITION]
    scalars = [arg for arg in taken if nodes[arg].formula == SCALAR]
    moved = {old: new for new, old in enumerate((*loads, *positions, *scalars, *places))}
    expr = (
        *(Node(LOAD, nodes[place].dtype) for place in loads),
        *(
            nodes[place]._replace(args=tuple(moved[arg] for arg in nodes[place].args))
            for place in (*positions, *scalars, *places)
        ),
    )
    stores = tuple(place for place in reversed(places) if later_uses[place])
    results = tuple(moved[place] for place in stores)
    return Stage(expr, results, tuple(loads), tuple(positions), tuple(scalars), stores)
