"""NumPy's `kron` and `cross`."""

from __future__ import annotations

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_arrays, as_axis
from rocarray.functions.joining import stack
from rocarray.functions.regrouping import moved_last
from rocarray.functions.views import moveaxis, reshape, unstack
from rocarray.ir import dtypes
from rocarray.primitives.cross import CROSS

__all__ = ["cross", "kron"]


def kron(a: ArrayLike, b: ArrayLike) -> ROCArray:
    """The Kronecker product: blocks of b, each scaled by one element of a."""
    first, second = as_arrays("kron", a, b)
    ndim = max(first.ndim, second.ndim)
    first, second = (x[(None,) * (ndim - x.ndim)] for x in (first, second))
    blocks = first[(slice(None), None) * ndim] * second[(None, slice(None)) * ndim]
    return reshape(blocks, [m * n for m, n in zip(first.shape, second.shape, strict=True)])


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> ROCArray:
    """The cross product of vectors of 3 elements, which lie along the given axes.

    A vector of 2 has 0 as its third element, and two such give only the product's third.
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    given = as_arrays("cross", a, b)
    left, right = moved_last("cross", given[0], axisa), moved_last("cross", given[1], axisb)
    if not {left.shape[-1], right.shape[-1]} <= {2, 3}:
        axes = f"axis {axisa}" if axisa == axisb else f"axes {axisa} and {axisb}"
        raise ValueError(
            f"cross: {axes} of shapes {given[0].shape} and {given[1].shape} must have size 3 or 2"
        )
    if left.dtype == right.dtype == dtypes.bool_:
        raise TypeError("cross: it takes numbers, not bools; convert them with astype")
    product: ROCArray
    if left.shape[-1] == right.shape[-1] == 3:
        product = bind(CROSS, (left, right))
    else:
        (ax, ay, *az), (bx, by, *bz) = unstack(left, axis=-1), unstack(right, axis=-1)
        third = ax * by - ay * bx
        if not az and not bz:
            return third
        # With no product by 0, which would turn an infinity into NaN.
        first, second = (-(az[0] * by), az[0] * bx) if az else (ay * bz[0], -(ax * bz[0]))
        product = stack([first, second, third], axis=-1)
    place = as_axis("cross", axisc, product.ndim)
    return product if place == product.ndim - 1 else moveaxis(product, -1, place)
