"""The derivatives of gathers, scatters, masks, joins and rolls."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise
from rocarray.functions.creation import arange, zeros
from rocarray.functions.indices import ix_
from rocarray.functions.joining import roll
from rocarray.functions.selection import where
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.primitives.elementwise import OPS
from rocarray.primitives.gather import GATHER, REPEATS, gathered
from rocarray.primitives.join import JOIN, ROLL
from rocarray.primitives.masks import COORDINATES, COUNT_TRUE, PLACE_MASKED, SELECT_MASKED
from rocarray.primitives.picks import Picks
from rocarray.primitives.scatter import SCATTER
from rocarray.primitives.scatter_at import SCATTER_AT
from rocarray.transforms.autodiff.rules import (
    INTEGERS,
    Gradient,
    Step,
    derivative,
    no_derivative,
    refusal,
)

no_derivative(INTEGERS, COORDINATES, COUNT_TRUE, REPEATS)


def _after(count: int) -> range:
    """The places of the indices, however many there are."""
    return range(count, count + 64)


def _checked(picks: Picks) -> Picks:
    """The forward pass has checked the indices, so that nothing need wait for that again."""
    return picks._replace(trusted=(True,) * len(picks.trusted))


def apply_at(
    name: str, x: ROCArray, values: ROCArray, indices: Sequence[ROCArray], picks: Picks
) -> None:
    if picks.along:  # the kernel takes an array for each axis that varies with the indices
        grids = list(ix_(*[arange(size, device=x.device) for size in x.shape]))
        grids[picks.axes[0]], axes = (
            indices[0].astype(dtypes.int64, copy=False),
            tuple(range(x.ndim)),
        )
        indices, picks = grids, Picks(picks.operation, axes, axes, 0, (True,) * x.ndim)
    wide = values.astype(dtypes.widened(x.dtype), copy=False)
    bind(SCATTER_AT, (x, wide, *indices), picks, OPS[name])


@derivative(GATHER, keeps=_after(1))
def _gather(step: Step, g: ROCArray) -> list[Gradient]:
    picks = _checked(step.parameters[0].exact.picks)
    return [lambda total: apply_at("add", total, g, step.arrays[1:], picks)]


@derivative(SCATTER, keeps=_after(2))
def _scatter(step: Step, g: ROCArray) -> list[Gradient]:
    # A scatter takes indices of our own to be distinct, so these keep their first description.
    indices, picks, found = step.arrays[2:], step.parameters[0], None
    if step.wanted[1]:
        # Of repeated places the last wins. To find it, the places hold their writers' numbers.
        taken = gathered(g, indices, _checked(picks))
        writers = reshape(arange(taken.size, device=g.device), taken.shape)
        last = storage.new_array("grad", g.device, writers.dtype, g.shape)
        bind(SCATTER, (last, writers, *indices), picks)
        found = where(gathered(last, indices, _checked(picks)) == writers, taken, 0)
    bind(SCATTER, (g, zeros((), dtype=g.dtype, device=g.device), *indices), picks)
    return [None, found]


def _keeps_of_at(_wanted: Sequence[bool], _picks: Picks, op: Any) -> range:
    return _after(2 if op.name in ("add", "subtract") else 0)


@derivative(SCATTER_AT, keeps=_keeps_of_at)
def _scatter_at(step: Step, g: ROCArray) -> list[Gradient]:
    (x, values, *indices), name = step.arrays, step.parameters[1].name
    picks = _checked(step.parameters[0])
    if name in ("add", "subtract"):
        taken = gathered(g, indices, picks) if step.wanted[1] else None
        return [None, taken if taken is None or name == "add" else -taken]
    if name not in ("maximum", "minimum", "fmax", "fmin"):
        raise refusal(f"{name}.at", "Only add, subtract and the extremes have one")
    # Those that equal the extreme share its gradient.
    apply_at(name, after := x.astype(values.dtype), values, indices, picks)
    has_won, has_stayed = values == gathered(after, indices, picks), x == after
    count = has_stayed.astype(dtypes.real_of(values.dtype))
    apply_at("add", count, has_won, indices, picks)
    share = g / elementwise.maximum(count, 1)
    found = where(has_won, gathered(share, indices, picks), 0)
    g[...] = where(has_stayed, share, 0)
    return [None, found]


@derivative(SELECT_MASKED, keeps=(1, 2))
def _select_masked(step: Step, g: ROCArray) -> list[Gradient]:
    spread = zeros(step.layouts[0].shape, dtype=g.dtype, device=g.device)
    bind(PLACE_MASKED, (spread, g, *step.arrays[1:]))
    return [spread]


@derivative(PLACE_MASKED, keeps=(2, 3))
def _place_masked(step: Step, g: ROCArray) -> list[Gradient]:
    mask, ends = step.arrays[2:]
    found = bind(SELECT_MASKED, (g, mask, ends), step.layouts[1].size) if step.wanted[1] else None
    g[...] = where(mask, 0, g)
    return [None, found]


@derivative(JOIN, keeps=())
def _join(step: Step, g: ROCArray) -> list[Gradient]:
    _, _, axis, stacks = step.parameters[0].joint
    sizes = [1 if stacks else x.size if axis is None else x.shape[axis] for x in step.layouts]
    ranges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    before = (slice(None),) * (axis or 0)
    return [
        reshape(g[(*before, slice(*each))], x.shape) if is_wanted else None
        for each, x, is_wanted in zip(ranges, step.layouts, step.wanted, strict=True)
    ]


@derivative(ROLL, keeps=())
def _roll(step: Step, g: ROCArray) -> list[Gradient]:
    shifts = step.parameters[0]
    return [roll(g, tuple(-n for _, n in shifts), axis=tuple(axis for axis, _ in shifts))]
