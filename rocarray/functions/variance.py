"""The variance and the standard deviation, of all the elements or of some."""

from __future__ import annotations

import math
from collections.abc import Callable

from rocarray import interrupts
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import CAST, Scalar, Term, Value, cast
from rocarray.functions import elementwise
from rocarray.functions.arguments import Axes, as_array, as_arrays, common_device
from rocarray.functions.outputs import into
from rocarray.functions.reductions import averaged_dtype, masked, reduce_axes
from rocarray.functions.trees import ROOT, select, term
from rocarray.functions.views import broadcast_to
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.expr import Formula

__all__ = ["std", "var"]

# A sum and its count travel as one complex number, and so need one pass.
_WITH_COUNT = Formula("with_count", "Complex<decltype(+x1)>{x1, 1}", pullback="g")
_SQUARE = Formula("square", "real_dot(x1, x1)", header="complex.h", pullback="g * (2 * conj(x1))")


def _as_real(name: str, correction: float) -> float:
    try:
        return float(correction)
    except (TypeError, ValueError) as error:
        interrupts.pass_on(error)
        raise TypeError(f"{name}: correction must be a real number, not {correction!r}") from None


def _lost_freedom(name: str, ddof: float, correction: float) -> float:
    """What a variance takes from the count."""
    ddof, correction = _as_real(name, ddof), _as_real(name, correction)
    if ddof and correction:
        raise ValueError(f"{name}: ddof is NumPy's name for correction; give only one of them")
    return ddof or correction


def sum_and_count(
    name: str, x: ROCArray, value: Value, axis: Axes, keepdims: bool, keep: Callable[[Value], Value]
) -> tuple[ROCArray, ROCArray]:
    """Of the elements of `value` that count. `keep` turns the others into zeros."""

    def added(part: Value) -> ROCArray:
        reducer = Reducer(name, "Sum", part.dtype, part.dtype)
        return reduce_axes(reducer, x, axis, keepdims, value=keep(part))

    if dtypes.kind(value.dtype) == "c":
        return added(value), added(Scalar(1, dtypes.real_of(value.dtype)))
    # A scalar's parts would be copies.
    both = scalars.mutable(added(Term(_WITH_COUNT, dtypes.complex_of(value.dtype), (value,))))
    return elementwise.real(both), elementwise.imag(both)


def counted(name: str, x: ROCArray, node: Term, where: ArrayLike) -> Callable[[Value], Value]:
    """Keeps what `where` selects, and for a function whose name says so, what is not NaN."""

    def keep(part: Value) -> Value:
        if name.startswith("nan") and dtypes.kind(x.dtype) in "fc":
            part = select(term("isnan", node), Scalar(0, part.dtype), part)
        return masked(name, x, part, where, 0)

    return keep


def spread(
    name: str,
    given: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None,
    out: ROCArray | None,
    ddof: float,
    keepdims: bool,
    where: ArrayLike,
    mean: ArrayLike | None,
    correction: float,
) -> ROCArray:
    """A variance or a deviation, as `name` ends. Leaving out elements takes a second pass."""
    x = as_array(name, given, common_device(name, given, where))
    lost, result = _lost_freedom(name, ddof, correction), averaged_dtype(name, x, dtype, out)
    wide = dtypes.complex_of(result) if dtypes.kind(x.dtype) == "c" else dtypes.widened(result)
    if where is True and mean is None and not name.startswith("nan"):
        struct = "Variance" if name == "var" else "Deviation"
        reducer = Reducer(name, struct, wide, dtypes.real_of(result))
        return into(name, out, reduce_axes(reducer, x, axis, keepdims, correction=lost))
    node, real = Term(CAST, x.dtype, (x,)), dtypes.real_of(wide)
    values, keep = cast(node, wide), counted(name, x, node, where)
    if mean is None:
        centre = elementwise.divide(*sum_and_count(name, x, values, axis, True, keep))
    else:
        centre = broadcast_to(as_arrays(name, x, mean)[1], x.shape)
    square = Term(_SQUARE, real, (term("subtract", values, cast(centre, wide)),))
    squares, count = sum_and_count(name, x, square, axis, keepdims, keep)
    freedom = term("subtract", count, Scalar(lost, real))
    enough = term("greater", freedom, Scalar(0, real))
    value = select(enough, term("divide", squares, freedom), Scalar(math.nan, real))
    answer = cast(
        Term(ROOT, real, (value,)) if name.endswith("std") else value, dtypes.real_of(result)
    )
    return into(name, out, evaluation.compute(name, x.device, answer, count.shape))


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float = 0.0,
) -> ROCArray:
    """The variance: the squared distances from the mean, summed, over `count - correction`.

    `ddof` is NumPy's name for `correction`. A `mean` that is known has the shape of `keepdims`.
    """
    return spread("var", x, axis, dtype, out, ddof, keepdims, where, mean, correction)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float = 0.0,
) -> ROCArray:
    """The square root of `var`."""
    return spread("std", x, axis, dtype, out, ddof, keepdims, where, mean, correction)
