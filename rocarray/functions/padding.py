"""`pad`: a lookup, or a copy into the middle of a new array whose margins are filled by axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Position, Scalar, Term, Value, cast
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array, as_axis
from rocarray.functions.arranging import along_axis
from rocarray.functions.creation import arange
from rocarray.functions.data_types import astype
from rocarray.functions.host_arrays import asnumpy
from rocarray.functions.indexing import assign, assigned_value
from rocarray.functions.ordering import empty_in
from rocarray.functions.quantiles import median
from rocarray.functions.views import moveaxis
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.layout import Shape
from rocarray.ir.order import plain_order
from rocarray.primitives import lookup

__all__ = ["pad"]

_STATISTICS: dict[str, Callable[..., ROCArray]] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": median,
}
#: The one option that each mode takes, and its default.
_OPTIONS: dict[str, tuple[str, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(["reflect", "symmetric"], ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
    **dict.fromkeys(["edge", "wrap", "empty"], ("", None)),
}


def pad(
    array: ArrayLike, pad_width: Any, mode: str | Callable[..., object] = "constant", **kwargs: Any
) -> ROCArray:
    """The array with margins, in any of NumPy's named modes and with their options.

    `pad_width` is one width, a pair (before, after), a pair for each axis, or a dict by axis.
    A function as the mode is called in a Python loop, as `mode(line, widths, axis, kwargs)`, to
    fill the margins of each line in place.
    """
    x = as_array("pad", array)
    if callable(mode):
        return _by_function(x, _widths(pad_width, x.ndim), mode, kwargs)
    option = _option(mode, kwargs)
    widths = _widths(pad_width, x.ndim)
    for axis, size in enumerate(x.shape):
        if not size and any(widths[axis]) and mode not in ("constant", "empty"):
            raise ValueError(f"pad: mode {mode!r} cannot extend the empty axis {axis} of {x.shape}")
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))
    if (looked_up := _looked_up(x, shape, widths, mode, option)) is not None:
        return looked_up
    out = empty_in("pad", x.device, x.dtype, shape, plain_order(x._layout))
    middle = tuple(slice(n, n + size) for size, (n, _) in zip(x.shape, widths, strict=True))
    assign("pad", out[(*middle, ...)], x)
    if mode == "empty" or not out.size:
        return out
    numeric = option is not None and not isinstance(option, str)
    values = _pairs(_OPTIONS[mode][0], option, x.ndim) if numeric else [[option] * 2] * x.ndim
    for axis, (before, after) in enumerate(widths):
        # The earlier axes have their margins by now, and so the corners come from this one.
        lines = moveaxis(out[(*[slice(None)] * (axis + 1), *middle[axis + 1 :])], axis, 0)
        if mode in ("reflect", "symmetric") and x.shape[axis] > 1:
            _mirror(lines, before, after, skip=int(mode == "reflect"), odd=option == "odd")
            continue
        for side, width, value in ((lines, before, 0), (lines[::-1], after, 1)):
            if width:
                _fill(side, width, x.shape[axis], mode, values[axis][value])
    return out


def _by_function(
    x: ROCArray, widths: list[list[int]], fill: Callable[..., object], options: dict[str, Any]
) -> ROCArray:
    out = pad(x, widths) if x.ndim else x.copy()
    for axis, pair in enumerate(widths):
        lines = moveaxis(out, axis, -1)
        for place in np.ndindex(lines.shape[:-1]):
            fill(lines[(*place, ...)], tuple(pair), axis, options)
    return out


def _looked_up(
    x: ROCArray, shape: Shape, widths: list[list[int]], mode: str, option: Any
) -> ROCArray | None:
    """The result as a deferred value, if each element is one of x's or a single constant."""
    if mode == "constant":
        is_plain = type(option) in dtypes.DEFAULTS
    else:
        reaches = (
            max(pair) + (mode == "reflect") - n for pair, n in zip(widths, x.shape, strict=True)
        )
        is_near = mode in ("wrap", "reflect", "symmetric") and max(reaches, default=0) <= 0
        is_plain = mode == "edge" or (is_near and option != "odd")
    if not (is_plain and any(map(any, widths)) and plain_order(x._layout) == tuple(range(x.ndim))):
        return None
    beyond: Any = "edge" if mode == "constant" else mode
    out = lookup.shifted("pad", x, shape, tuple([before for before, _ in widths]), beyond)
    if out is None or mode != "constant":
        return out
    bounds: list[Value] = []
    for axis, (before, after) in enumerate(widths):
        if before or after:
            place = Position(tuple([int(each == axis) for each in range(x.ndim)]), dtypes.int32)
            bounds += (place, Scalar(before, dtypes.int32), Scalar(x.shape[axis], dtypes.int32))
    constant = cast(assigned_value("pad", option, x.dtype, (), x.device), x.dtype)
    value = Term(_inside(len(bounds) // 3), x.dtype, (out, constant, *bounds))
    return evaluation.compute("pad", x.device, value, shape, row_major=True)


@functools.cache
def _inside(axes: int) -> Formula:
    """x1 or else x2. Each axis adds a coordinate, and the start and the length of its range."""
    tests = " & ".join(f"(u32(x{n} - x{n + 1}) < u32(x{n + 2}))" for n in range(3, 3 + 3 * axes, 3))
    return Formula("margin", f"{tests} ? x1 : x2", raw=True)


def _option(mode: Any, given: dict[str, Any]) -> Any:
    if not isinstance(mode, str) or mode not in _OPTIONS:
        raise ValueError(f"pad: mode must be one of {', '.join(_OPTIONS)}, not {mode!r}")
    name, default = _OPTIONS[mode]
    if unknown := sorted(set(given) - {name}):
        raise ValueError(f"pad: mode {mode!r} takes {name or 'no option'}, not {unknown[0]}")
    option = given.get(name, default)
    if name == "reflect_type" and option not in ("even", "odd"):
        raise ValueError(f"pad: reflect_type must be 'even' or 'odd', not {option!r}")
    return option


def _pairs(name: str, given: Any, ndim: int) -> Any:
    """A Python number for each side of each axis."""
    try:
        return np.broadcast_to(asnumpy(given), (ndim, 2)).tolist()
    except ValueError as error:
        interrupts.pass_on(error)
        raise ValueError(
            f"pad: {name} must be a number, a pair, or a pair for each of {ndim} axes, "
            f"not {given!r}"
        ) from None


def _widths(given: Any, ndim: int) -> list[list[int]]:
    if type(given) is int and given >= 0:
        return [[given, given]] * ndim
    if isinstance(given, dict):
        by_axis = {as_axis("pad", axis, ndim): width for axis, width in given.items()}
        given = [_pairs("pad_width", by_axis.get(axis, 0), 1)[0] for axis in range(ndim)]
    widths: list[list[int]] = _pairs("pad_width", given, ndim)
    if not all(isinstance(width, int) for pair in widths for width in pair):
        raise TypeError(f"pad: pad_width must hold integers, not {given!r}")
    if any(width < 0 for pair in widths for width in pair):
        raise ValueError(f"pad: pad_width {given!r} is negative; slice the array to shorten it")
    return widths


def _fill(lines: ROCArray, width: int, size: int, mode: str, value: Any) -> None:
    """Fill the first `width` places of axis 0, from the `size` that follow them."""
    margin, data = lines[:width], lines[width : width + size]
    integral = dtypes.kind(lines.dtype) in "iu"
    if mode == "constant":
        assign("pad", margin, value)
    elif mode == "wrap":
        start = width
        while start:  # what is filled so far repeats too, so each step doubles it
            period = width + size - start
            count = min(start, period)
            assign("pad", lines[start - count : start], lines[start - count + period :][:count])
            start -= count
    elif mode == "linear_ramp":
        steps = along_axis(arange(width, device=lines.device), 0, lines.ndim)
        edge = astype(data[:1], dtypes.promote(lines.dtype, dtypes.float64))
        ramp = steps * ((edge - value) / width) + value
        assign("pad", margin, elementwise.floor(ramp) if integral else ramp)
    elif mode in _STATISTICS:
        if value is not None and (value != int(value) or value < 1):
            raise ValueError(f"pad: stat_length must be a whole number from 1 up, not {value}")
        found = _STATISTICS[mode](data[: value and int(value)], axis=0, keepdims=True)
        assign(
            "pad",
            margin,
            elementwise.rint(found) if integral and found.dtype != lines.dtype else found,
        )
    else:
        assign("pad", margin, data[:1])


def _mirror(lines: ROCArray, before: int, after: int, *, skip: int, odd: bool) -> None:
    """Fill both margins of axis 0. A wide one takes several steps, which mirror what is filled."""
    period = len(lines) - before - after - skip
    missing = [before, after]
    while any(missing):
        usable = (len(lines) - sum(missing) - skip) // period * period
        for end, side in enumerate((lines, lines[::-1])):
            edge, count = missing[end], min(missing[end], usable)
            if count:
                image = side[edge + skip : edge + skip + count][::-1]
                image = 2 * side[edge : edge + 1] - image if odd else image
                assign("pad", side[edge - count : edge], image)
                missing[end] -= count
