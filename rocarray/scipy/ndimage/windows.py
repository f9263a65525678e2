"""Sliding one window over an array, in the dtypes that the stencil kernels have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.creation import empty, zeros_like
from rocarray.functions.joining import stack
from rocarray.functions.padding import pad
from rocarray.functions.selection import where
from rocarray.functions.views import moveaxis
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.edges import Mode, constant
from rocarray.primitives.stencils import STENCIL, Stencil
from rocarray.scipy.ndimage.arguments import Host, converted, is_complex, work_dtype
from rocarray.transforms import vjp
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative

#: A longer flat window along one axis is built by doubling, in log2(size) passes.
_LONG = 128
_PAD_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def slide(x: ROCArray, stencil: Stencil, values: Any, dtype: DType) -> ROCArray:
    """A stencil's result as `dtype`, for real x and values."""
    if values is not None:
        work = work_dtype(x.dtype, dtype)
        values = values.astype(work, copy=False)
        values = constant("stencil", values, x.device) if type(values) is np.ndarray else values
    if x.dtype == dtypes.bool_ and (values is not None or stencil.kind == "rank"):
        x = x.astype(dtypes.uint8)
    if stencil.kind == "sum":
        x = x if x.dtype == dtype else x.astype(work, copy=False)
    elif stencil.mode == "constant" and not _holds(x.dtype, stencil.fill):
        x = x.astype(dtypes.float64)
    elif values is not None and x.itemsize < dtype.itemsize and dtypes.kind(x.dtype) in "iu":
        x = x.astype(dtypes.float64)  # the sum with a height may not fit x's own dtype
    return converted(bind(STENCIL, (x, values), stencil), dtype)


def _holds(dtype: DType, number: float) -> bool:
    if (kind := dtypes.kind(dtype)) == "f":
        return True
    allowed = range(2) if kind == "b" else dtypes.integer_range(dtype)
    return float(number).is_integer() and int(number) in allowed


def weighted_sum(x: ROCArray, stencil: Stencil, weights: Any, dtype: DType) -> ROCArray:
    """`slide` for a sum, where x, the weights and the fill may be complex."""
    if not is_complex(weights):
        return by_parts(
            x,
            stencil.fill,
            dtype,
            lambda part, fill, real: slide(part, stencil._replace(fill=fill), weights, real),
        )
    re, im = (weighted_sum(x, stencil, part, dtype) for part in (weights.real, weights.imag))
    return _complex(re.real - im.imag, re.imag + im.real, dtype)


def by_parts(
    x: ROCArray, fill: Any, dtype: DType, apply: Callable[[ROCArray, float, DType], ROCArray]
) -> ROCArray:
    """`apply(x, fill, dtype)`, for a linear function that takes real numbers only."""
    real = dtypes.real_of(dtype)
    if not is_complex(x):
        return apply(x, real_fill(fill), real).astype(dtype, copy=False)
    fill = complex(fill)
    return _complex(apply(x.real, fill.real, real), apply(x.imag, fill.imag, real), dtype)


def real_fill(cval: Any) -> float:
    if type(cval) is not float and np.iscomplexobj(cval):
        raise TypeError(f"cval is {cval!r}, and must be real, as the input is")
    return float(cval)


def _complex(re: ROCArray, im: ROCArray, dtype: DType) -> ROCArray:
    """Not `re + 1j * im`, which would turn an infinite part into NaN."""
    out = empty(re.shape, dtype=dtype, device=re.device)
    out.real[...], out.imag[...] = re, im
    return out


def along(axis: int, ndim: int, steps: Host) -> Host:
    """The offsets of taps that lie on one axis."""
    offsets = np.zeros((len(steps), ndim), np.int64)
    offsets[:, axis] = steps
    return offsets


def padded(x: ROCArray, widths: Sequence[Sequence[int]], mode: Mode, fill: float) -> ROCArray:
    if mode == "constant":
        return pad(x, widths, constant_values=fill)
    return pad(x, widths, _PAD_MODES[mode])


def flat_line(
    kind: Literal["sum", "min", "max"],
    x: ROCArray,
    size: int,
    centre: int,
    axis: int,
    mode: Mode,
    fill: float,
    dtype: DType,
) -> ROCArray:
    """The mean, least or greatest of `size` neighbours along an axis."""
    if size <= _LONG or not x.size:
        stencil = Stencil(kind, along(axis, x.ndim, np.arange(size) - centre), mode, fill)
        if kind == "sum":
            return slide(x, stencil._replace(divisor=size), np.ones(size), dtype)
        return slide(x, stencil, None, dtype)
    if kind == "sum" or not _holds(x.dtype, fill):
        x = x.astype(work_dtype(x.dtype, dtype), copy=False)
    combine: Any = {"sum": elementwise.add, "min": elementwise.minimum, "max": elementwise.maximum}[
        kind
    ]
    widths = [(centre, size - 1 - centre) if n == axis else (0, 0) for n in range(x.ndim)]
    blocks, length = moveaxis(padded(x, widths, mode, fill), axis, 0), x.shape[axis]
    total: Any = None
    for bit in range(size.bit_length()):
        span = 1 << bit
        if size & span:
            piece = blocks[size % span :][:length]
            total = piece if total is None else combine(total, piece)
        if 2 * span <= size:
            blocks = combine(blocks[:-span], blocks[span:])
    return converted(moveaxis(total / size if kind == "sum" else total, 0, axis), dtype)


@derivative(STENCIL, results=(0,))
def _stencil(step: Step, g: ROCArray) -> list[Gradient]:
    """The gradient of x with its margins, folded back. Taps that tie share a result's equally."""
    (x, values), (stencil,) = step.arrays, step.parameters
    if not x.size:
        return [None, None]
    offsets = stencil.offsets
    before, after = -offsets.min(axis=0, initial=0), offsets.max(axis=0, initial=0)
    widths = np.column_stack([before, after]).tolist()
    wide, fold = vjp(lambda x: padded(x, widths, stencil.mode, stencil.fill), x)
    windows = [tuple(map(slice, first, first + x.shape)) for first in offsets + before]
    if stencil.kind == "sum":
        g = g / stencil.divisor
        back = stencil._replace(offsets=-offsets, mode="constant", fill=0, divisor=1)
        spread = bind(STENCIL, (pad(g, widths), values), back)
        sums = [
            reductions.sum(g * wide[each], dtype=values.dtype) for each in windows if step.wanted[1]
        ]
        return [fold(spread)[0], stack(sums) if sums else None]

    def is_chosen(tap: int) -> Any:
        seen = wide[windows[tap]]
        return (seen if values is None else (seen + values[tap]).astype(x.dtype)) == step.results[0]

    ties = zeros_like(g)
    for tap in range(len(windows)):
        ties += is_chosen(tap)
    spread, share = zeros_like(wide), g / ties
    for tap, window in enumerate(windows):
        spread[window] += where(is_chosen(tap), share, 0)
    return [fold(spread)[0], None]
