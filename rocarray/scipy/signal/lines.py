"""Signals as the middle one of three axes, and ways to extend, cut and join them."""

from __future__ import annotations

import math
from typing import Any

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_axis
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.lib.stride_tricks import sliding_window_view
from rocarray.primitives.polyphase import POLYPHASE
from rocarray.runtime import open_captures

#: The extensions that `pad` has.
_PADS: dict[str, dict[str, str]] = {
    **{mode: {"mode": mode} for mode in ("wrap", "edge", "symmetric", "reflect")},
    "antireflect": {"mode": "reflect", "reflect_type": "odd"},
}
EXTENSIONS = ("constant", *_PADS, "antisymmetric", "smooth", "line")
#: The same by the names that `filtfilt` and `stft` give them.
ENDS = {"even": "reflect", "odd": "antireflect", "constant": "edge"}


def check_choice(name: str, option: str, value: Any, choices: Any) -> None:
    if not isinstance(value, (str, type(None))) or value not in choices:
        raise ValueError(
            f"{name}: {option} must be one of {', '.join(map(repr, choices))}, not {value!r}"
        )


def is_complex(x: Any) -> bool:
    return dtypes.kind(x.dtype) == "c"


def is_recording() -> bool:
    """Whether jit or a graph is recording, so that no value can be read on the host."""
    return open_captures.of_this_thread() is not None


def floating(*given: Any) -> DType:
    """The common dtype, in single precision at least, and double for integers."""
    common = xp.result_type(*(each.dtype for each in given if each is not None))
    return dtypes.widened(dtypes.inexact(common))


def single_or_double(x: ROCArray) -> DType:
    """x's dtype if it is of single or double precision, and else float64."""
    return x.dtype if floating(x) == x.dtype else dtypes.float64


def signal_axis(name: str, x: ROCArray, axis: int) -> int:
    if not x.ndim:
        raise ValueError(f"{name}: x must be at least 1-D, not a single number")
    return as_axis(name, axis, x.ndim)


def as_lines(x: ROCArray, axis: int) -> ROCArray:
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def from_lines(lines: ROCArray, shape: Shape, axis: int) -> ROCArray:
    """Undoes `as_lines` of an array of `shape`, though the length may have changed."""
    return lines.reshape(with_length(shape, axis, lines.shape[1]))


def as_pairs(lines: ROCArray) -> ROCArray:
    """Complex signals as twice as many real ones, which real coefficients treat alike."""
    return xp.ascontiguousarray(lines).view(dtypes.real_of(lines.dtype))


def extended(lines: ROCArray, before: int, after: int, mode: str, value: Any = 0) -> ROCArray:
    """With more samples at each end, in one of the `EXTENSIONS`."""
    widths, length = ((0, 0), (before, after), (0, 0)), lines.shape[1]
    if not (before or after):
        return lines
    if mode == "constant":
        return xp.pad(lines, widths, constant_values=value)
    if mode in _PADS:
        return xp.pad(lines, widths, **_PADS[mode])
    place = xp.arange(-before, length + after, device=lines.device)[:, None]
    if mode == "antisymmetric":
        mirrored = xp.pad(lines, widths, "symmetric")
        return xp.where(place // length % 2 == 0, mirrored, -mirrored)
    gap = min(1, length - 1) if mode == "smooth" else length - 1
    ends = []
    for side, steps in ((lines, -place[:before]), (lines[:, ::-1], place[before:][1 : after + 1])):
        slope = (side[:, :1] - side[:, gap : gap + 1]) / max(gap, 1)
        ends.append(side[:, :1] + slope * steps.astype(lines.dtype))
    return xp.concat([ends[0], lines, ends[1]], axis=1)


def filtered(
    name: str, lines: ROCArray, taps: ROCArray, start: int, count: int, up: int = 1, down: int = 1
) -> ROCArray:
    """`count` samples of the full convolution at `up` times the rate, `down` apart from `start`."""
    dtype = floating(lines, taps)
    lines = lines.astype(dtype, copy=False)
    if is_complex(lines) and not is_complex(taps) and lines.size:
        return filtered(name, as_pairs(lines), taps, start, count, up, down).view(dtype)
    arrays = (lines, taps.astype(dtype, copy=False))
    found: ROCArray = bind(POLYPHASE.named(name), arrays, up, down, start, count)
    return found


def frames(x: ROCArray, width: int, hop: int) -> ROCArray:
    """A view of the last axis as windows that begin `hop` apart."""
    return sliding_window_view(x, width, -1)[..., ::hop, :]


def overlap_added(pieces: ROCArray, hop: int) -> ROCArray:
    """The sum of the rows, each `hop` later than the one before."""
    *others, count, width = pieces.shape
    laps = -(-width // hop)
    out = xp.zeros((*others, count + laps - 1, hop), dtype=pieces.dtype, device=pieces.device)
    flat = out.reshape(*others, (count + laps - 1) * hop)
    if count < laps:
        for row in range(count):
            flat[..., row * hop : row * hop + width] += pieces[..., row, :]
    else:
        for lap in range(laps):
            part = pieces[..., lap * hop : (lap + 1) * hop]
            out[..., lap : lap + count, : part.shape[-1]] += part
    return flat[..., : (count - 1) * hop + width]
