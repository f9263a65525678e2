"""Recursive filters, forwards or both ways. Their coefficients are read on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_array, as_integer, common_device, host_array
from rocarray.functions.arranging import Values
from rocarray.ir import dtypes
from rocarray.primitives.recurrence import MAX_SECTIONS, RECURRENCE
from rocarray.primitives.recurrence_powers import Host
from rocarray.scipy.lacking import scipys
from rocarray.scipy.signal import lines as ln
from rocarray.scipy.signal.design import to_host

#: A numerator that is longer than this and than the denominator is applied apart.
_SHORT = 9
#: As in SciPy's `lstsq`. NumPy's default grows with the length.
_RCOND = 2.0**-52


def _on_host(name: str, given: Any) -> Host:
    if isinstance(given, ROCArray) and ln.is_recording():
        raise RuntimeError(
            f"{name}: a recursive filter's coefficients are read on the host, which jit cannot "
            "record; pass them as NumPy arrays, from rocarray.asnumpy outside the function"
        )
    return host_array(name, to_host(given))


def _polynomial(name: str, label: str, given: Any) -> Any:
    found = given if isinstance(given, ROCArray) else _on_host(name, given)
    if found.ndim > 1 or not found.size:
        raise ValueError(
            f"{name}: Parameter {label} is not a non-empty 1d array, but of shape {found.shape}"
        )
    return found.reshape(-1)


def _sections(name: str, sos: Any) -> Host:
    found = np.atleast_2d(_on_host(name, sos))
    if found.ndim != 2 or found.shape[1] != 6 or not found.size:
        raise ValueError(f"{name}: sos array must be shape (n_sections, 6), not {found.shape}")
    if not (found[:, 3] == 1).all():
        raise ValueError(f"{name}: sos[:, 3] should be all ones; divide each section by it")
    return found


def recursed(
    name: str, lines: ROCArray, table: Host, initial: ROCArray | None
) -> tuple[ROCArray, ROCArray]:
    """`RECURRENCE` with a row of `table` for each section. States are lines too."""
    dtype = lines.dtype
    if not lines.size:
        shape = ln.with_length(lines.shape, 1, len(table) * (table.shape[1] // 2))
        rest = xp.zeros(shape, dtype=dtype, device=lines.device)
        return lines.copy(), rest if initial is None else initial.copy()
    if ln.is_complex(lines) and not ln.is_complex(table):
        initial = None if initial is None else ln.as_pairs(initial)
        out, last = recursed(name, ln.as_pairs(lines), table, initial)
        return out.view(dtype), xp.ascontiguousarray(last).view(dtype)
    sections = tuple(map(tuple, table.astype(dtype).tolist()))
    arrays = (lines, None if initial is None else initial.mT)
    out, last = bind(RECURRENCE.named(name), arrays, sections)
    return out, last.mT


def _rounded(coefficients: Any, dtype: dtypes.DType) -> Any:
    """In the precision of `dtype`, but still real if they are."""
    return coefficients.astype(dtype if ln.is_complex(coefficients) else dtypes.real_of(dtype))


def _direct(
    name: str, b: Any, a: Any, lines: ROCArray, initial: ROCArray | None
) -> tuple[ROCArray, ROCArray]:
    dtype, length, order = (
        ln.floating(b, a, lines, initial),
        lines.shape[1],
        max(len(a), len(b)) - 1,
    )
    lines = lines.astype(dtype, copy=False)
    initial = None if initial is None else initial.astype(dtype, copy=False)
    a = _rounded(_on_host(name, a) if len(a) > 1 else a, dtype)
    if isinstance(a, np.ndarray) and not a[0]:
        raise ValueError(f"{name}: the first coefficient of a must not be zero")

    def recurse(b: Host, x: ROCArray, state: ROCArray | None) -> tuple[ROCArray, ROCArray]:
        table = np.zeros((2, max(len(a), len(b))), np.result_type(a, b))
        table[0, : len(b)], table[1, : len(a)] = b / a[0], a / a[0]
        return recursed(name, x, np.concatenate([table[0], table[1, 1:]])[None], state)

    if len(a) > 1 and len(b) <= max(len(a), _SHORT):
        return recurse(_rounded(_on_host(name, b), dtype), lines, initial)
    taps = as_array(name, _rounded(b, dtype), lines.device) / a[0]
    full = ln.filtered(name, lines, taps, 0, length + order)
    if initial is not None:  # in this form, state k is just more input at time k
        full[:, :order] += initial
    out, last = full[:, :length], full[:, length:].copy()
    if len(a) > 1:
        out, echo = recurse(a[:1], out, None)
        last[:, : len(a) - 1] += echo
    return out, last


def _cascade(
    name: str, sos: Host, lines: ROCArray, initial: ROCArray | None
) -> tuple[ROCArray, ROCArray]:
    dtype = ln.floating(sos, lines, initial)
    lines, table, lasts = lines.astype(dtype, copy=False), sos[:, [0, 1, 2, 4, 5]], []
    for first in range(0, len(sos), MAX_SECTIONS):
        own = slice(2 * first, 2 * (first + MAX_SECTIONS))
        state = None if initial is None else initial[:, own].astype(dtype, copy=False)
        lines, last = recursed(name, lines, table[first : first + MAX_SECTIONS], state)
        lasts.append(last)
    return lines, xp.concat(lasts, axis=1) if len(lasts) > 1 else lasts[0]


def lfilter(
    b: Values, a: Values, x: Values, axis: int = -1, zi: Values | None = None
) -> ROCArray | tuple[ROCArray, ROCArray]:
    """x through the filter b / a. With the first states `zi`, the last ones are given too."""
    name = "lfilter"
    signal = as_array(name, x, common_device(name, b, a, x, zi))
    top, bottom = _polynomial(name, "b", b), _polynomial(name, "a", a)
    axis, initial = ln.signal_axis(name, signal, axis), None
    if zi is not None:
        given = as_array(name, zi, signal.device)
        shape = ln.with_length(signal.shape, axis, max(len(top), len(bottom)) - 1)
        pairs = enumerate(zip(given.shape, shape, strict=False))
        if given.ndim != len(shape) or any(n != m and (n != 1 or k == axis) for k, (n, m) in pairs):
            raise ValueError(
                f"{name}: Unexpected shape for parameter zi: expected {shape}, found {given.shape}"
            )
        initial = ln.as_lines(xp.broadcast_to(given, shape), axis)
    out, last = _direct(name, top, bottom, ln.as_lines(signal, axis), initial)
    out = out.reshape(signal.shape)
    return out if zi is None else (out, ln.from_lines(last, signal.shape, axis))


def sosfilt(
    sos: Values, x: Values, axis: int = -1, zi: Values | None = None
) -> ROCArray | tuple[ROCArray, ROCArray]:
    """x through second-order sections. With the first states `zi`, the last ones are given too."""
    name = "sosfilt"
    signal = as_array(name, x, common_device(name, sos, x, zi))
    axis, sections = ln.signal_axis(name, signal, axis), _sections(name, sos)
    lines, count = ln.as_lines(signal, axis), len(sections)
    if zi is None:
        return _cascade(name, sections, lines, None)[0].reshape(signal.shape)
    given, (outer, _, inner) = as_array(name, zi, signal.device), lines.shape
    if given.shape != (shape := (count, *ln.with_length(signal.shape, axis, 2))):
        raise ValueError(
            f"{name}: Invalid zi shape. With axis={axis}, x of shape {signal.shape} and {count} "
            f"sections, zi must have shape {shape}, not {given.shape}"
        )
    initial = xp.moveaxis(given, 0, axis).reshape(outer, 2 * count, inner)
    out, last = _cascade(name, sections, lines, initial)
    last = last.reshape(*signal.shape[:axis], count, 2, *signal.shape[axis + 1 :])
    return out.reshape(signal.shape), xp.moveaxis(last, axis, 0)


def _both_ways(
    name: str,
    run: Callable[[ROCArray, ROCArray], tuple[ROCArray, ROCArray]],
    settled: Any,
    x: ROCArray,
    axis: int,
    padtype: str | None,
    padlen: int,
) -> ROCArray:
    """`settled` are the states that an input of ones leads to."""
    ln.check_choice(name, "padtype", padtype, (*ln.ENDS, None))
    axis = ln.signal_axis(name, x, axis)
    edge = 0 if padtype is None else max(0, as_integer(name, "padlen", padlen))
    if x.shape[axis] <= edge:
        raise ValueError(
            f"{name}: The length of the input vector x must be greater than padlen, which is "
            f"{edge}. It is {x.shape[axis]}; pass a smaller padlen"
        )
    states = as_array(name, settled, x.device).reshape(-1, 1)
    lines = ln.as_lines(x, axis).astype(ln.floating(x, states), copy=False)
    lines = ln.extended(lines, edge, edge, ln.ENDS[padtype or "odd"])
    for _ in range(2):
        lines = run(lines, states * lines[:, :1])[0][:, ::-1]
    return lines[:, edge : edge + x.shape[axis]].reshape(x.shape)


def _gustafsson(b: Host, a: Host, lines: ROCArray, irlen: int | None) -> ROCArray:
    """From the first states with which it matters least, which of the two ways is taken first."""

    def forwards(x: ROCArray, initial: ROCArray | None = None) -> ROCArray:
        return _direct("filtfilt", b, a, x, initial)[0]

    def backwards(x: ROCArray) -> ROCArray:
        return forwards(x[:, ::-1])[:, ::-1]

    out = backwards(forwards(lines))
    (outer, length, inner), order = out.shape, max(len(a), len(b)) - 1
    if not (order and out.size):
        return out
    reach = length if irlen is None or length <= 2 * irlen else irlen
    # What each state of the first pass gives after that pass, and after both.
    states = xp.eye(order, dtype=out.dtype, device=out.device)[None]
    once = forwards(xp.zeros((1, reach, order), dtype=out.dtype, device=out.device), states)
    twice = backwards(once)

    def at_both_ends(first: ROCArray, last: ROCArray) -> ROCArray:
        first, last = (ln.extended(x, 0, length - reach, "constant")[0] for x in (first, last))
        return xp.concat([first, last[::-1]], axis=1)

    gaps = xp.moveaxis(forwards(backwards(lines)) - out, 1, 0).reshape(length, -1)
    best = xp.linalg.lstsq(at_both_ends(twice - once, once - twice), gaps, _RCOND)[0]
    return out + xp.moveaxis((at_both_ends(twice, once) @ best).reshape(-1, outer, inner), 0, 1)


def filtfilt(
    b: Values,
    a: Values,
    x: Values,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> ROCArray:
    """x through the filter b / a forwards and then backwards, which shifts no phase."""
    name = "filtfilt"
    ln.check_choice(name, "method", method, ("pad", "gust"))
    signal = as_array(name, x, common_device(name, b, a, x))
    top, bottom = (_on_host(name, _polynomial(name, *each)) for each in (("b", b), ("a", a)))
    size = max(len(top), len(bottom))
    if method == "gust":
        axis = ln.signal_axis(name, signal, axis)
        return _gustafsson(top, bottom, ln.as_lines(signal, axis), irlen).reshape(signal.shape)
    settled = scipys("signal").lfilter_zi(top, bottom) if size > 1 else np.zeros(0, top.dtype)

    def run(lines: ROCArray, initial: ROCArray) -> tuple[ROCArray, ROCArray]:
        return _direct(name, top, bottom, lines, initial)

    edge = 3 * size if padlen is None else padlen
    return _both_ways(name, run, settled, signal, axis, padtype, edge)


def sosfiltfilt(
    sos: Values, x: Values, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> ROCArray:
    """x through second-order sections forwards and then backwards, which shifts no phase."""
    name = "sosfiltfilt"
    signal, sections = as_array(name, x, common_device(name, sos, x)), _sections(name, sos)
    size = 2 * len(sections) + 1 - int((sections[:, [2, 5]] == 0).sum(axis=0).min())

    def run(lines: ROCArray, initial: ROCArray) -> tuple[ROCArray, ROCArray]:
        return _cascade(name, sections, lines, initial)

    edge = 3 * size if padlen is None else padlen
    return _both_ways(name, run, scipys("signal").sosfilt_zi(sections), signal, axis, padtype, edge)
