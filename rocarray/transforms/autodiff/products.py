"""The derivatives of products: of matrices, of vectors, sliding, and running."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.matmul import matmul
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout
from rocarray.primitives.correlate import CORRELATE
from rocarray.primitives.cross import CROSS
from rocarray.primitives.matmul import MATMUL
from rocarray.primitives.scan import SCAN
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative


def _the_other(wanted: Sequence[bool], *_: object) -> list[int]:
    return [1 - place for place in (0, 1) if wanted[place]]


def _product_like(like: Layout, left: ROCArray, right: ROCArray) -> ROCArray:
    """`left @ right`, which lies as `like` does, and is summed over a batch that `like` lacks."""
    if like.ndim <= 2 < left.ndim and left.shape[:-2] == right.shape[:-2]:
        left = reshape(left.mT, (-1, left.shape[-2])).mT
        right = reshape(right, (-1, right.shape[-1]))
    is_transposed = like.ndim > 1 and 0 < abs(like.steps[-2]) < abs(like.steps[-1])
    return matmul(right.mT, left.mT).mT if is_transposed else matmul(left, right)


@derivative(MATMUL, keeps=_the_other)
def _matmul(step: Step, g: ROCArray) -> list[Gradient]:
    (a, b), (left, right) = step.arrays, step.layouts
    g = g[..., None] if right.ndim == 1 else g
    g = g[..., None, :] if left.ndim == 1 else g
    g = g.copy() if g._layout.repeats else g  # once, for both products
    found: list[Gradient] = [None, None]
    if step.wanted[0]:
        part = _product_like(left, g, (b[:, None] if b.ndim == 1 else b).conj().mT)
        found[0] = part[..., 0, :] if left.ndim == 1 else part
    if step.wanted[1]:
        part = _product_like(right, (a[None] if a.ndim == 1 else a).conj().mT, g)
        found[1] = part[..., 0] if right.ndim == 1 else part
    return found


@derivative(CROSS, keeps=_the_other)
def _cross(step: Step, g: ROCArray) -> list[Gradient]:
    a, b = step.arrays
    return [
        bind(CROSS, (b.conj(), g)) if step.wanted[0] else None,
        bind(CROSS, (g, a.conj())) if step.wanted[1] else None,
    ]


@derivative(CORRELATE, keeps=_the_other)
def _correlate(step: Step, g: ROCArray) -> list[Gradient]:
    (signal, taps), start = step.arrays, step.parameters[0]
    length, count = (each.size for each in step.layouts)
    return [
        bind(CORRELATE, (g, taps[::-1].conj()), 1 - count - start, length)
        if step.wanted[0]
        else None,
        bind(CORRELATE, (signal.conj(), g), start, count) if step.wanted[1] else None,
    ]


def _if_product(_wanted: Sequence[bool], running: str, *_: object) -> tuple[int, ...]:
    return (0,) if running == "prod" else ()


@derivative(SCAN, keeps=_if_product)
def _scan(step: Step, g: ROCArray) -> list[Gradient]:
    running, axis = step.parameters[:2]
    wide, length = dtypes.widened(g.dtype), step.layouts[0].shape[axis]
    g = moveaxis(g, axis, 0)[-length:]  # without an initial value
    if running == "sum":
        return [moveaxis(bind(SCAN, (g[::-1],), "sum", 0, wide)[::-1], 0, axis)]
    # s[i] = g[i] + x[i + 1] * s[i + 1], by doubling. With no division, zeros are right.
    x = moveaxis(step.arrays[0], axis, 0).astype(wide).conj()
    total, factors, reach = g.astype(wide), x[1:], 1
    while reach < length:
        total[:-reach] += factors * total[reach:]
        factors, reach = factors[:-reach] * factors[reach:], 2 * reach
    return [moveaxis(total * bind(SCAN, (x[:-1],), "prod", 0, wide, True), 0, axis)]
