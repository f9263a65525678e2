"""Running sums and products along an axis, and differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.late import method
from rocarray.core.terms import Scalar
from rocarray.functions.arguments import as_array, as_axis, as_integer, common_device
from rocarray.functions.joining import along, joined
from rocarray.functions.ordering import empty_in
from rocarray.functions.outputs import into
from rocarray.functions.reductions import total_dtype
from rocarray.functions.trees import term
from rocarray.functions.views import broadcast_to, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.order import broadcast_order
from rocarray.primitives.scan import Running, plan_scan

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]


class _Level(NamedTuple):
    start: Callable[..., None]
    totals_bytes: int


def scan_into(operation: str, running: Running, out: ROCArray, x: ROCArray, axis: int) -> None:
    """Store the running sum or product of x in `out`: x itself, or other memory of its shape."""
    if not x.size:
        return
    device = x._device
    key = (_Level, running, x._layout, out._layout, axis)
    plan: list[_Level] | None = device.plans.get(key)
    if plan is None:
        levels = plan_scan(device.target, running, x._layout, out._layout, axis)
        plan = device.remember(key, [_Level(device.prepare(one), size) for one, size in levels])

    def run(levels: Sequence[_Level], to: int, source: int) -> None:
        start, totals_bytes = levels[0]
        if not totals_bytes:
            return start(to, source, 0)
        totals = storage.scratch(operation, device, totals_bytes)
        start(0, source, totals.address)
        run(levels[1:], totals.address, totals.address)
        return start(to, source, totals.address)

    source = storage.read(x)
    run(plan, storage.write(operation, out), source)


def _cumulative(
    running: Running,
    given: ArrayLike,
    axis: int | None,
    dtype: DTypeLike | None,
    destination: ROCArray | None,
    include_initial: bool,
) -> ROCArray:
    operation = f"cumulative_{running}"
    x = as_array(operation, given)
    x = x if x.ndim else x[None]
    if axis is None and x.ndim > 1:
        raise ValueError(
            f"{operation}: an array of shape {x.shape} needs an axis; "
            "to run through all its elements, pass reshape(x, -1)"
        )
    axis = as_axis(operation, 0 if axis is None else axis, x.ndim)
    result = total_dtype(operation, x, dtype, destination)
    shape = (*x.shape[:axis], x.shape[axis] + bool(include_initial), *x.shape[axis + 1 :])
    out = body = empty_in(operation, x._device, result, shape, broadcast_order(x.shape, x._layout))
    if include_initial:
        evaluation.store(operation, along(out, axis, 0, 1), Scalar(int(running == "prod"), result))
        body = along(out, axis, 1, None)
    scan_into(operation, running, body, x, axis)
    return into(operation, destination, out)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    include_initial: bool = False,
) -> ROCArray:
    """The running sum along `axis`, which a vector need not name; from 0 if `include_initial`.

    Integers and bools add up in 64 bits, unless `dtype` says otherwise, and half precision in
    float32. Floats are added as a tree, the same one on every run. That is more accurate than
    NumPy's chain, but where an element is below the sum's rounding error, the sums of positive
    numbers may step back by that error.
    """
    return _cumulative("sum", x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    include_initial: bool = False,
) -> ROCArray:
    """The running product along `axis`, which a vector need not name; from 1 if `include_initial`.

    Integers and bools multiply in 64 bits, unless `dtype` says otherwise, and half precision in
    float32. A product that overflows or underflows spoils only its own element: later ones that
    are in range again are right, where NumPy's stay infinite or 0.
    """
    return _cumulative("prod", x, axis, dtype, out, include_initial)


@method
def cumsum(
    a: ArrayLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """`cumulative_sum`, which with no axis runs through all the elements in row-major order."""
    return cumulative_sum(reshape(a, -1) if axis is None else a, axis=axis, dtype=dtype, out=out)


@method
def cumprod(
    a: ArrayLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """`cumulative_prod`, which with no axis runs through all the elements in row-major order."""
    return cumulative_prod(reshape(a, -1) if axis is None else a, axis=axis, dtype=dtype, out=out)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> ROCArray:
    """`x[i + 1] - x[i]` along `axis`, `n` times over; for bools, whether the two differ.

    `prepend` and `append` are joined to x first, even if `n` is 0, as the standard says. A number
    stands for one slice. With nothing to do, the result is x itself.
    """
    device = common_device("diff", x, prepend, append)
    x, order = as_array("diff", x, device), as_integer("diff", "n", n)
    if order < 0:
        raise ValueError(f"diff: n must be 0 or more, not {order}")
    if not order and prepend is None and append is None:
        return x
    if not x.ndim:
        raise ValueError("diff: it takes an array with an axis, not a 0-dimensional one")
    axis = as_axis("diff", axis, x.ndim)
    parts = [as_array("diff", each, device) for each in (prepend, x, append) if each is not None]
    if len(parts) > 1:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        x = joined(
            "diff", [each if each.ndim else broadcast_to(each, edge) for each in parts], axis
        )
    name = "not_equal" if x.dtype == dtypes.bool_ else "subtract"
    for _ in range(min(order, max(x.shape[axis], 1))):
        later, earlier = along(x, axis, 1, None), along(x, axis, None, -1)
        x = evaluation.compute("diff", device, term(name, later, earlier), later.shape)
    return x
