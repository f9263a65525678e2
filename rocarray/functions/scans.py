"""Running sums and products along an axis, and differences."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_array, as_axis, as_integer, common_device
from rocarray.functions.joining import along, joined
from rocarray.functions.outputs import total_into
from rocarray.functions.reductions import total_dtype
from rocarray.functions.trees import term
from rocarray.functions.views import broadcast_to, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.primitives.scan import SCAN, Running

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]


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
    out = bind(SCAN.named(operation), (x,), running, axis, result, bool(include_initial))
    return total_into(operation, destination, out)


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


def cumsum(
    a: ArrayLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """`cumulative_sum`, which with no axis runs through all the elements in row-major order."""
    return cumulative_sum(reshape(a, -1) if axis is None else a, axis=axis, dtype=dtype, out=out)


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
