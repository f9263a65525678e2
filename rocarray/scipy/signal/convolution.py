"""Convolutions and correlations, summed directly or by Fourier transforms."""

from __future__ import annotations

import math
import timeit
from collections.abc import Sequence
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import Axes, as_arrays, as_axes, as_integer
from rocarray.functions.arranging import Values
from rocarray.ir import dtypes
from rocarray.lib.stride_tricks import sliding_window_view
from rocarray.primitives.correlate import CORRELATE
from rocarray.scipy.fft import next_fast_len
from rocarray.scipy.signal import lines as ln

_MODES = ("valid", "same", "full")
_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_BOUNDARIES |= {"symm": "symmetric", "symmetric": "symmetric"}
#: Transforms of n elements count as this many times n log2(n) products, in one axis and in more.
_FFT_COSTS = (8, 3)
#: With the product of the inputs' norms below this, a transform's error is well under a half.
_EXACT_NORMS = 2.0**46
#: The length of oaconvolve's transforms, in lengths of the shorter input.
_BLOCK_RATIO = 8


def _inputs(name: str, in1: Values, in2: Values, mode: str) -> tuple[ROCArray, ROCArray]:
    x, y = as_arrays(name, in1, in2)
    if x.ndim != y.ndim:
        raise ValueError(
            f"{name}: in1 and in2 should have the same dimensionality, not shapes {x.shape} and "
            f"{y.shape}"
        )
    ln.check_choice(name, "mode", mode, _MODES)
    return x, y


def _kept(name: str, x: ROCArray, y: ROCArray, mode: str, axes: Sequence[int]) -> list[range]:
    """The part of the full result that `mode` keeps. Axes other than `axes` broadcast."""
    sizes = list(zip(x.shape, y.shape, strict=True))
    gaps = [0, *(x.shape[axis] - y.shape[axis] for axis in axes)]
    if mode == "valid" and min(gaps) < 0 < max(gaps):
        raise ValueError(
            f"{name}: For 'valid' mode, one must be at least as large as the other in every "
            f"dimension, but the shapes are {x.shape} and {y.shape}"
        )
    found = []
    for axis, (n, m) in enumerate(sizes):
        full = n + m - 1 if axis in axes else max(n, m)
        count = {"full": full, "same": n, "valid": abs(n - m) + 1 if axis in axes else full}[mode]
        found.append(range((full - count) // 2, (full - count) // 2 + count))
    return found


def _flipped(x: ROCArray) -> ROCArray:
    return xp.flip(xp.conj(x) if ln.is_complex(x) else x)


def _summed(
    name: str, x: ROCArray, y: ROCArray, kept: list[range], beyond: str = "constant", fill: Any = 0
) -> ROCArray:
    """The `kept` part of the full convolution, where x goes on in `pad`'s mode `beyond`."""
    result = xp.result_type(x.dtype, y.dtype)
    dtype = dtypes.int64 if result == dtypes.bool_ else dtypes.widened(result)
    if x.size < y.size and beyond == "constant" and not fill:
        x, y = y, x
    # The taps are copied: were they shared with another library, every product would be stored.
    x, taps = x.astype(dtype, copy=False), xp.flip(y).astype(dtype)
    if x.ndim == 1:
        found = bind(CORRELATE.named(name), (x, taps), kept[0].start + 1 - y.size, len(kept[0]))
    else:
        firsts = [part.start + 1 - m for part, m in zip(kept, y.shape, strict=True)]
        ends = [part.stop - n for part, n in zip(kept, x.shape, strict=True)]
        widths = [(max(0, -first), max(0, end)) for first, end in zip(firsts, ends, strict=True)]
        options = {"constant_values": fill} if beyond == "constant" else {}
        x = xp.pad(x, widths, beyond, **options)[tuple(slice(max(0, n), None) for n in firsts)]
        counts = [len(part) for part in kept]
        # With the taps' axes first, neighbouring threads have neighbouring results.
        windows = sliding_window_view(x, counts)[tuple(map(slice, y.shape))]
        products = windows * taps.reshape(*y.shape, *[1] * y.ndim)
        found = products.sum(axis=tuple(range(y.ndim)), dtype=dtype)
    return xp.astype(found, result, copy=False)


def _transformed(x: ROCArray, y: ROCArray, axes: Sequence[int]) -> ROCArray:
    """The full convolution along `axes`, and zeros after it."""
    if not axes:
        return x * y
    is_real = not (ln.is_complex(x) or ln.is_complex(y))
    forward, inverse = (xp.fft.rfftn, xp.fft.irfftn) if is_real else (xp.fft.fftn, xp.fft.ifftn)
    lengths = [next_fast_len(x.shape[axis] + y.shape[axis] - 1, is_real) for axis in axes]
    product = forward(x, s=lengths, axes=axes) * forward(y, s=lengths, axes=axes)
    return inverse(product, s=lengths, axes=axes)


def _in_blocks(x: ROCArray, y: ROCArray, axes: Sequence[int]) -> ROCArray:
    """`_transformed`, with the longer input cut up along the axis where the two differ most."""
    ratios = {k: max(x.shape[k] / y.shape[k], y.shape[k] / x.shape[k]) for k in axes}
    if max(ratios.values(), default=0) < 2 * _BLOCK_RATIO:
        return _transformed(x, y, axes)
    axis = max(ratios, key=ratios.__getitem__)
    x, y = sorted((xp.moveaxis(each, axis, -1) for each in (x, y)), key=lambda z: -z.shape[-1])
    block = 1 << (_BLOCK_RATIO * y.shape[-1] - 1).bit_length()
    hop = block - y.shape[-1] + 1
    x = xp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, -x.shape[-1] % hop)])
    others = [k - (k > axis) for k in axes if k != axis]
    pieces = _transformed(x.reshape(*x.shape[:-1], -1, hop), y[..., None, :], [*others, x.ndim])
    return xp.moveaxis(ln.overlap_added(pieces, hop), -1, axis)


def _by_transforms(
    name: str, in1: Values, in2: Values, mode: str, axes: Axes, *, blocks: bool = False
) -> ROCArray:
    x, y = _inputs(name, in1, in2, mode)
    if not x.ndim:
        return x * y
    if not (x.size and y.size):
        return xp.zeros(0, device=x.device)
    if not (named := as_axes(name, axes, x.ndim)):
        raise ValueError(f"{name}: when provided, axes cannot be empty")
    long = [axis for axis in range(x.ndim) if x.shape[axis] > 1 < y.shape[axis]]
    if any(x.shape[axis] != y.shape[axis] for axis in long if axis not in named):
        raise ValueError(f"{name}: incompatible shapes for in1 and in2: {x.shape} and {y.shape}")
    summed = [axis for axis in long if axis in named]
    kept = _kept(name, x, y, mode, summed)
    return _cut((_in_blocks if blocks else _transformed)(x, y, summed), kept)


def _cut(full: ROCArray, kept: list[range]) -> ROCArray:
    return full[tuple(slice(part.start, part.stop) for part in kept)].copy()


def fftconvolve(in1: Values, in2: Values, mode: str = "full", axes: Axes = None) -> ROCArray:
    """The convolution along `axes`, by one Fourier transform of each input."""
    return _by_transforms("fftconvolve", in1, in2, mode, axes)


def oaconvolve(in1: Values, in2: Values, mode: str = "full", axes: Axes = None) -> ROCArray:
    """The convolution along `axes`, by short transforms whose results overlap and are added."""
    return _by_transforms("oaconvolve", in1, in2, mode, axes, blocks=True)


def _method(x: ROCArray, y: ROCArray, kept: list[range]) -> str:
    products = math.prod(map(len, kept)) * min(x.size, y.size)
    full = math.prod(n + m - 1 for n, m in zip(x.shape, y.shape, strict=True))
    kind = dtypes.kind(xp.result_type(x.dtype, y.dtype))
    if kind == "b" or not products or products <= _FFT_COSTS[x.ndim > 1] * full * full.bit_length():
        return "direct"
    if kind in "fc":
        return "fft"
    if ln.is_recording():
        return "direct"
    first, second = (xp.linalg.vector_norm(each.astype(dtypes.float64)) for each in (x, y))
    return "fft" if int(first * second < _EXACT_NORMS) else "direct"


def choose_conv_method(
    in1: Values, in2: Values, mode: str = "full", measure: bool = False
) -> str | tuple[str, dict[str, float]]:
    """'direct' or 'fft', whichever should be faster and keeps integers exact.

    With `measure`, the one that is faster, and the seconds that each takes.
    """
    name = "choose_conv_method"
    x, y = _inputs(name, in1, in2, mode)
    if not measure:
        return _method(x, y, _kept(name, x, y, mode, range(x.ndim)))

    def seconds(method: str) -> float:
        def run() -> None:
            xp.evaluate(convolve(x, y, mode, method))
            x.device.synchronize()

        return min(timeit.repeat(run, number=1, repeat=3))

    times = {method: seconds(method) for method in ("fft", "direct")}
    return min(times, key=times.__getitem__), times


def _convolved(name: str, x: ROCArray, y: ROCArray, mode: str, method: str) -> ROCArray:
    ln.check_choice(name, "method", method, ("auto", "direct", "fft"))
    if not x.ndim:
        return x * y
    if not (x.size and y.size):
        raise ValueError(f"{name}: in1 and in2 cannot be empty, as {x.shape} or {y.shape} is")
    kept, dtype = _kept(name, x, y, mode, range(x.ndim)), xp.result_type(x.dtype, y.dtype)
    if (_method(x, y, kept) if method == "auto" else method) == "direct":
        return _summed(name, x, y, kept)
    x, y = (each.astype(ln.floating(x, y), copy=False) for each in (x, y))
    found = _cut(_in_blocks(x, y, [k for k in range(x.ndim) if x.shape[k] > 1 < y.shape[k]]), kept)
    if dtypes.kind(dtype) in "biu":  # by way of int64, a narrow result wraps as the sum would
        found = xp.round(found).astype(dtypes.int64)
    return found.astype(dtype, copy=False)


def convolve(in1: Values, in2: Values, mode: str = "full", method: str = "auto") -> ROCArray:
    """The convolution along every axis. Integers stay exact, unless method is 'fft'."""
    return _convolved("convolve", *_inputs("convolve", in1, in2, mode), mode, method)


def correlate(in1: Values, in2: Values, mode: str = "full", method: str = "auto") -> ROCArray:
    """The sums of in1[n + k] * conj(in2[n]), for each shift k that `mode` allows."""
    x, y = _inputs("correlate", in1, in2, mode)
    return _convolved("correlate", x, _flipped(y), mode, method)


def correlation_lags(in1_len: int, in2_len: int, mode: str = "full") -> ROCArray:
    """The shift that each element of a correlation of two vectors belongs to."""
    name = "correlation_lags"
    ln.check_choice(name, "mode", mode, _MODES)
    n, m = as_integer(name, "in1_len", in1_len), as_integer(name, "in2_len", in2_len)
    if mode == "same":
        return xp.arange(n) + ((n + m - 1) // 2 - n // 2 + 1 - m)
    return xp.arange(1 - m, n) if mode == "full" else xp.arange(min(0, n - m), max(0, n - m) + 1)


def _planar(
    name: str, in1: Values, in2: Values, mode: str, boundary: str, fillvalue: Any
) -> ROCArray:
    x, y = as_arrays(name, in1, in2)
    if x.ndim != 2 or y.ndim != 2 or not (x.size and y.size):
        raise ValueError(
            f"{name}: inputs must both be 2-D arrays and not empty, not of shapes {x.shape} and "
            f"{y.shape}"
        )
    ln.check_choice(name, "mode", mode, _MODES)
    ln.check_choice(name, "boundary", boundary, _BOUNDARIES)
    fill, dtype = np.asarray(xp.asnumpy(fillvalue)), xp.result_type(x.dtype, y.dtype)
    if fill.size != 1 or (fill.imag.any() and dtypes.kind(dtype) != "c"):
        raise ValueError(f"{name}: fillvalue must be one number that {dtype} holds, not {fill}")
    fill = (fill if dtypes.kind(dtype) == "c" else fill.real).astype(dtype)
    kept = _kept(name, x, y, mode, (0, 1))
    swaps = mode == "valid" and x.size < y.size
    if name == "correlate2d":
        # SciPy conjugates the smaller input here, and centres an even window the other way.
        x, y = (xp.conj(x), xp.flip(y)) if swaps and dtypes.kind(dtype) == "c" else (x, _flipped(y))
        if mode == "same":
            kept = [range(m // 2, m // 2 + n) for n, m in zip(x.shape, y.shape, strict=True)]
    x, y = (y, x) if swaps else (x, y)
    return _summed(name, x, y, kept, _BOUNDARIES[boundary], fill.item())


def convolve2d(
    in1: Values, in2: Values, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> ROCArray:
    """The convolution of two matrices, summed directly. `boundary` says how in1 goes on."""
    return _planar("convolve2d", in1, in2, mode, boundary, fillvalue)


def correlate2d(
    in1: Values, in2: Values, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> ROCArray:
    """The correlation of two matrices, summed directly. `boundary` says how in1 goes on."""
    return _planar("correlate2d", in1, in2, mode, boundary, fillvalue)
