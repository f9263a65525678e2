"""The derivatives of the primitives that fuse: maps, assignments and reductions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Assign, Form, Job, Map, Reduce, job_of
from rocarray.core.launch import once
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.scans import cumulative_prod
from rocarray.functions.selection import where
from rocarray.functions.views import broadcast_to, expand_dims, permute_dims, reshape
from rocarray.ir import dtypes
from rocarray.ir.order import inverse, result_layout
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.formulas import (
    GRADIENT,
    RESULT,
    Derivative,
    NoRule,
    derivative_of,
)
from rocarray.transforms.autodiff.rules import Gradient, Rule, Step, refusal


def _mapped(job: Job, form: Form, arrays: Sequence[ROCArray], numbers: Sequence[float]) -> ROCArray:
    layout = result_layout(form.expr[-1].dtype, job.shape, *[x._layout for x in arrays])
    out: ROCArray = bind(job_of(Map, job.name, job.device, form, layout), arrays, *numbers)
    return out


def _through_map(job: Job, step: Step, g: ROCArray) -> list[Gradient]:
    """g broadcasts to the job's shape."""
    first = int(type(job) is Assign)
    arrays = [*step.arrays[first:], *(step.results or [None]), g]
    found: list[Gradient] = [None] * len(step.arrays)
    sizes = {x.size for x, is_wanted in zip(step.layouts, step.wanted, strict=True) if is_wanted}
    if job.is_large and len(sizes) > 1 and g.size == job.size and not g._layout.repeats:
        evaluation.evaluate(g)  # or the sum for a bias would compute it, and then the other again
    for place in range(first, len(found)):
        if step.wanted[place]:
            is_summed = step.layouts[place].size < job.size or step.layouts[place].repeats
            part = derivative_of(job.form, place - first, g.dtype, type(job) is Map, is_summed)
            if isinstance(part, NoRule):
                raise refusal(part.name, "Give it one with custom_vjp")
            if part and part.form.is_copy and part.arrays == (GRADIENT,):
                found[place] = g if g.shape == job.shape else broadcast_to(g, job.shape)
            elif part:
                given = [arrays[at] for at in part.arrays]
                found[place] = _mapped(job, part.form, given, part.packed(step.parameters))
    return found


def _extreme(job: Reduce, x: ROCArray, y: ROCArray, g: ROCArray) -> ROCArray:
    """Equal elements share the gradient."""
    is_chosen = (x == y) | elementwise.isnan(x)
    count = reductions.sum(is_chosen, job.axes, dtypes.real_of(dtypes.widened(g.dtype)), None, True)
    return where(is_chosen, g / count, 0)


def _product(job: Reduce, x: ROCArray, _y: ROCArray, g: ROCArray) -> ROCArray:
    """The product of the others, with no division, so that zeros are right at every order."""
    order = [*(axis for axis in range(x.ndim) if axis not in job.axes), *job.axes]
    moved = permute_dims(x, order)
    rows = reshape(moved, (-1, math.prod(x.shape[axis] for axis in job.axes)))
    before, after = (
        cumulative_prod(each[:, :-1], axis=1, include_initial=True)
        for each in (rows, rows[:, ::-1])
    )
    return g * permute_dims(reshape(before * after[:, ::-1], moved.shape), inverse(order)).conj()


def _variance(job: Reduce, x: ROCArray, _y: ROCArray, g: ROCArray) -> ROCArray:
    return (x - reductions.mean(x, job.axes, keepdims=True)) * (g * (2 / job.divisor))


def _deviation(job: Reduce, x: ROCArray, y: ROCArray, g: ROCArray) -> ROCArray:
    return _variance(job, x, y, where(y == 0, 0, g / where(y == 0, 1, 2 * y)))


#: For each reducer that is not linear: from the reduced value, the result and its gradient.
_REDUCERS: dict[str, Callable[[Reduce, ROCArray, ROCArray, ROCArray], ROCArray]] = {
    "Max": _extreme,
    "Min": _extreme,
    "Product": _product,
    "Variance": _variance,
    "Deviation": _deviation,
}


def _through_reduction(job: Reduce, step: Step, g: ROCArray) -> list[Gradient]:
    def spread(x: ROCArray) -> ROCArray:
        return expand_dims(x, axis=job.axes) if 0 < x.ndim < len(job.shape) else x

    g, struct = spread(g), job.reducer.struct
    wide = dtypes.widened(g.dtype)
    if struct == "Mean":
        g = g.astype(wide, copy=False) / job.divisor
    elif struct != "Sum":
        x = step.arrays[0]
        if not job.form.is_copy or x.shape != job.shape:
            x = _mapped(job, job.form, step.arrays, step.parameters)
        y = spread(step.results[0])
        if struct in ("Max", "Min"):  # the result may have been rounded
            x = x.astype(y.dtype, copy=False)
        else:
            x = x.astype(job.reducer.accumulator, copy=False)
        g = _REDUCERS[struct](job, x, y, g.astype(wide, copy=False))
    return _through_map(job, step._replace(results=()), g)


@functools.lru_cache(maxsize=4096)
def _needs(form: Form, wanted: tuple[bool, ...], has_result: bool) -> frozenset[int] | None:
    """What the derivatives read. None if they are all zero."""
    dtype = form.expr[-1].dtype
    places = [place for place, is_wanted in enumerate(wanted) if is_wanted]
    parts = [derivative_of(form, place, dtype, has_result, False) for place in places]
    if not any(parts):
        return None
    return frozenset(at for part in parts if type(part) is Derivative for at in part.arrays)


def adds(job: Assign) -> bool:
    """Whether the result's gradient is also that of the first operand, as in `x += y`."""
    part = derivative_of(job.form, 0, job.result.dtype, False, False)
    return type(part) is Derivative and part.form.is_copy and part.arrays == (GRADIENT,)


def rule_of(job: Job, wanted: tuple[bool, ...]) -> Rule | None:
    return once(job.device, _rule, job, wanted)


def _rule(_device: Device, job: Job, wanted: tuple[bool, ...]) -> Rule | None:
    """None if no gradient passes from the result to a wanted array."""
    first, kinds = int(type(job) is Assign), (job.result.dtype, job.form.expr[-1].dtype)
    if not all(dtypes.kind(dtype) in "fc" for dtype in kinds):
        return None
    if (needs := _needs(job.form, wanted[first:], type(job) is Map)) is None:
        return None
    keeps = [first + place for place in needs if place >= 0]
    if not isinstance(job, Reduce):
        return Rule(functools.partial(_through_map, job), keeps, (0,) if RESULT in needs else ())
    pullback = functools.partial(_through_reduction, job)
    return (
        Rule(pullback, None, (0,)) if job.reducer.struct in _REDUCERS else Rule(pullback, keeps, ())
    )
