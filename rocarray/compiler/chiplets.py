"""The order of a grid's blocks on a chip whose chiplets each have a cache of their own.

The hardware deals blocks to the chiplets in turn, so neighbours, which read the same operands, do
not share a cache. Here each chiplet's blocks are renumbered to one stretch. That changes no result.
"""

from __future__ import annotations

from rocarray.compiler.indexing import Space
from rocarray.ir.kernel import Param
from rocarray.ir.target import Target

#: A block's turn on its chiplet, and that chiplet.
_DEALT = Space("dealt", 2)


def params(target: Target, index: str) -> list[Param]:
    """The parameters that `renumber` uses."""
    return [Param(index, "stretch"), *_DEALT.params(index)] if target.chiplet_units else []


def renumber(target: Target, index: str, block: str) -> list[str]:
    """Statements that change the variable `block` from the hardware's number to ours."""
    if not target.chiplet_units:
        return []
    return [
        *_DEALT.unravel(index, block),
        f"{block} = dealt0 < stretch ? dealt1 * stretch + dealt0 : {block};",
    ]


def constants(target: Target, blocks: int, together: int = 1) -> dict[str, float]:
    """The values of `params`. Each chiplet gets as many whole sets of `together` blocks.

    Those that are left over keep their numbers, and so are spread over all the chiplets.
    """
    if not target.chiplet_units:
        return {}
    stretch = blocks // together // target.chiplets * together
    return {"stretch": stretch, **_DEALT.constants((stretch, target.chiplets), {})}
