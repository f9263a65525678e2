"""The cosine and sine transforms of the types 1 to 4, each as one FFT of about twice the length."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, as_axes, as_axis, as_integers
from rocarray.ir import dtypes

_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}
#: The elements that an orthogonal cosine transform multiplies by the root of 2, and divides by it.
_ENDS: dict[int, tuple[tuple[int, ...], ...]] = {
    1: ((0, -1), (0, -1)),
    2: ((), (0,)),
    3: ((0,), ()),
    4: ((), ()),
}


def _turns(x: ROCArray, step: float, start: float = 0.0) -> ROCArray:
    """exp(i pi (step k + start) / (2 N)), for each place k along x's last axis."""
    n = x.shape[-1]
    angles = (xp.arange(n, dtype=x.dtype, device=x.device) * step + start) * (math.pi / (2 * n))
    return xp.exp(1j * angles)


def _weighted(x: ROCArray, ends: tuple[int, ...], factor: float) -> ROCArray:
    places = xp.arange(x.shape[-1], device=x.device)
    for end in ends:
        x = xp.where(places == end % x.shape[-1], x * factor, x)
    return x


def _cosines(x: ROCArray, kind: int, orthogonal: bool) -> ROCArray:
    """Along the last axis of a real array, with no scaling."""
    n, (before, after) = x.shape[-1], _ENDS[kind if orthogonal else 4]
    x = _weighted(x, before, math.sqrt(2))
    if kind == 1:
        found = xp.fft.rfft(xp.concat([x, x[..., -2:0:-1]], axis=-1)).real.copy()
    elif kind == 2:
        found = 2 * (xp.fft.rfft(x, 2 * n)[..., :n] * _turns(x, -1)).real
    elif kind == 3:
        found = xp.fft.irfft(x * _turns(x, 1), 2 * n, norm="forward")[..., :n].copy()
    else:
        found = 2 * (xp.fft.fft(x * _turns(x, -1), 2 * n)[..., :n] * _turns(x, -1, -0.5)).real
    return _weighted(found, after, math.sqrt(0.5))


def _sines(x: ROCArray, kind: int, orthogonal: bool) -> ROCArray:
    n = x.shape[-1]
    if kind == 1:
        shifted = xp.concat([xp.zeros_like(x[..., :1]), x], axis=-1)
        return -2 * xp.fft.rfft(shifted, 2 * n + 2).imag[..., 1:-1]
    signs = (1 - xp.arange(n, device=x.device) % 2 * 2).astype(x.dtype)
    if kind == 2:
        return _cosines(x * signs, 2, orthogonal)[..., ::-1].copy()
    return _cosines(x[..., ::-1], kind, orthogonal) * signs


def _along(
    name: str,
    x: ROCArray,
    kind: int,
    n: int | None,
    axis: int,
    norm: Any,
    orthogonalize: bool | None,
) -> ROCArray:
    is_inverse, is_sine = name[0] == "i", "dst" in name
    n = x.shape[axis] if n is None else n
    if kind not in _INVERSE_TYPES or norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(
            f"{name}: type is 1 to 4, and norm 'backward', 'ortho' or 'forward'; "
            f"not {kind!r} and {norm!r}"
        )
    if n < 1 + (kind == 1 and not is_sine):
        raise ValueError(f"{name}: a transform of type {kind} cannot have {n} points")
    if x.dtype.kind == "c":
        parts = [
            _along(name, each, kind, n, axis, norm, orthogonalize) for each in (x.real, x.imag)
        ]
        return xp.stack(parts, axis=-1).copy().view(x.dtype)[..., 0]
    rows = xp.moveaxis(x, axis, -1)[..., :n].astype(
        dtypes.widened(dtypes.inexact(x.dtype)), copy=False
    )
    if rows.shape[-1] < n:
        rows = xp.pad(rows, [(0, 0)] * (x.ndim - 1) + [(0, n - rows.shape[-1])])
    orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    found = (_sines if is_sine else _cosines)(
        rows, _INVERSE_TYPES[kind] if is_inverse else kind, orthogonal
    )
    period = 2 * (n + (kind == 1) * (1 if is_sine else -1))
    if norm == "ortho" or (norm == "forward") != is_inverse:
        found = found * period ** (-0.5 if norm == "ortho" else -1)
    return xp.moveaxis(found, -1, axis)


def _pair(name: str, what: str) -> tuple[Callable[..., ROCArray], Callable[..., ROCArray]]:
    def along_axis(
        x: Any,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: bool | None = None,
    ) -> ROCArray:
        x = as_array(name, x)
        return _along(name, x, type, n, as_axis(name, axis, x.ndim), norm, orthogonalize)

    def along_axes(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: bool | None = None,
    ) -> ROCArray:
        found = as_array(several, x)
        sizes = None if s is None else as_integers(several, "s", s)
        chosen = as_axes(
            several, range(-len(sizes), 0) if axes is None and sizes else axes, found.ndim
        )
        if sizes is not None and len(sizes) != len(chosen):
            raise ValueError(f"{several}: s={sizes} and axes={chosen} must have the same length")
        for axis, n in zip(chosen, sizes or [-1] * len(chosen), strict=True):
            found = _along(several, found, type, None if n == -1 else n, axis, norm, orthogonalize)
        return found

    several = f"{name}n"
    for function, own, where in (
        (along_axis, name, "one axis"),
        (along_axes, several, "several axes"),
    ):
        function.__name__ = function.__qualname__ = own
        function.__doc__ = f"The {what} transform, along {where}."
    return along_axis, along_axes


dct, dctn = _pair("dct", "discrete cosine")
idct, idctn = _pair("idct", "inverse cosine")
dst, dstn = _pair("dst", "discrete sine")
idst, idstn = _pair("idst", "inverse sine")
