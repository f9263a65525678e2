"""The public transforms, and the checking of their arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.fft.passes import FFT, Request
from rocarray.functions.arguments import as_array, as_axes, as_integer, as_integers
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.fft import Kind

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Integers: TypeAlias = Sequence[int] | None

_INVERSES = frozenset(("ifft", "ifft2", "ifftn", "irfft", "irfft2", "irfftn", "ihfft"))


def _lengths(
    operation: str, kind: Kind, x: ROCArray, s: Integers, axes: Integers
) -> dict[int, int]:
    """The signal's length along each axis that is transformed."""
    sizes = None if s is None else as_integers(operation, "each length", s)
    chosen = as_axes(
        operation, range(-len(sizes), 0) if axes is None and sizes is not None else axes, x.ndim
    )
    if kind != "complex" and not chosen:
        raise ValueError(f"{operation}: a real transform needs an axis, and none was given")
    lengths = {axis: x.shape[axis] for axis in chosen}
    if sizes is None:
        if kind == "to_real":
            lengths[chosen[-1]] = 2 * (lengths[chosen[-1]] - 1)
    elif len(sizes) == len(chosen):
        lengths |= {axis: size for axis, size in zip(chosen, sizes, strict=True) if size != -1}
    else:
        raise ValueError(f"{operation}: s={sizes} and axes={chosen} must have the same length")
    for axis, length in lengths.items():
        if length < 1:
            raise ValueError(
                f"{operation}: the transform along axis {axis} of shape {x.shape} would have "
                f"{length} points; ask for a length of at least 1"
            )
    return lengths


def _scale(operation: str, norm: Norm, points: int) -> float:
    if norm not in ("backward", "ortho", "forward", None):
        raise ValueError(
            f"{operation}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}"
        )
    if norm == "ortho":
        return 1 / math.sqrt(points)
    return 1 / points if (norm == "forward") != (operation in _INVERSES) else 1.0


def _along_axes(
    operation: str, kind: Kind, given: ArrayLike, s: Integers, axes: Integers, norm: Norm
) -> ROCArray:
    x = as_array(operation, given)
    if kind == "from_real" and dtypes.kind(x.dtype) == "c":
        raise TypeError(f"{operation}: it takes real arrays, not {x.dtype}; pass the real part")
    lengths = _lengths(operation, kind, x, s, axes)
    # hfft and ihfft run against their kind's own direction, by conjugating the spectrum.
    inverse = operation in _INVERSES if kind == "complex" else kind == "to_real"
    scale = _scale(operation, norm, math.prod(lengths.values()))
    chosen, sizes, conjugate = tuple(lengths), tuple(lengths.values()), operation == "hfft"
    request = Request(operation, kind, chosen, sizes, inverse, scale, conjugate)
    out: ROCArray = bind(FFT.named(operation), (x,), request)
    return out


def _along_axis(
    operation: str, kind: Kind, x: ArrayLike, n: int | None, axis: int, norm: Norm
) -> ROCArray:
    if n is not None and as_integer(operation, "n", n) < 1:
        raise ValueError(f"{operation}: n must be at least 1, not {n}")
    return _along_axes(operation, kind, x, None if n is None else (n,), (axis,), norm)


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> ROCArray:
    """The discrete Fourier transform along `axis`, which is cut or padded with zeros to `n`."""
    return _along_axis("fft", "complex", x, n, axis, norm)


def ifft(
    x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ROCArray:
    """The inverse of `fft`."""
    return _along_axis("ifft", "complex", x, n, axis, norm)


def rfft(
    x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ROCArray:
    """The first `n // 2 + 1` bins of the `fft` of a real array."""
    return _along_axis("rfft", "from_real", x, n, axis, norm)


def irfft(
    x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ROCArray:
    """The inverse of `rfft`: `n` real points, by default `2 * (bins - 1)`.

    The imaginary parts of bin 0 and, for an even `n`, of bin `n // 2` are ignored.
    """
    return _along_axis("irfft", "to_real", x, n, axis, norm)


def hfft(
    x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ROCArray:
    """The real `fft`, of `n` points, of a Hermitian signal whose first half is x."""
    return _along_axis("hfft", "to_real", x, n, axis, norm)


def ihfft(
    x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> ROCArray:
    """The inverse of `hfft`: the first `n // 2 + 1` points of the `ifft` of a real array."""
    out = _along_axis("ihfft", "from_real", x, n, axis, norm)
    evaluation.store("ihfft", out, term("conj", out))
    return out


def fftn(
    x: ArrayLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> ROCArray:
    """`fft` along each of `axes`, with lengths `s`; -1 keeps an axis's length.

    The default axes are the last `len(s)`, or all of them.
    """
    return _along_axes("fftn", "complex", x, s, axes, norm)


def ifftn(
    x: ArrayLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> ROCArray:
    """The inverse of `fftn`."""
    return _along_axes("ifftn", "complex", x, s, axes, norm)


def rfftn(
    x: ArrayLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> ROCArray:
    """`fftn` of a real array, with the last of `axes` halved as by `rfft`."""
    return _along_axes("rfftn", "from_real", x, s, axes, norm)


def irfftn(
    x: ArrayLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> ROCArray:
    """The inverse of `rfftn`. `s` gives the result's lengths."""
    return _along_axes("irfftn", "to_real", x, s, axes, norm)


def fft2(
    x: ArrayLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> ROCArray:
    """`fftn`, by default over the last two axes."""
    return _along_axes("fft2", "complex", x, s, axes, norm)


def ifft2(
    x: ArrayLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> ROCArray:
    """`ifftn`, by default over the last two axes."""
    return _along_axes("ifft2", "complex", x, s, axes, norm)


def rfft2(
    x: ArrayLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> ROCArray:
    """`rfftn`, by default over the last two axes."""
    return _along_axes("rfft2", "from_real", x, s, axes, norm)


def irfft2(
    x: ArrayLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> ROCArray:
    """`irfftn`, by default over the last two axes."""
    return _along_axes("irfft2", "to_real", x, s, axes, norm)
