"""The derivatives of the filters, which are their adjoints."""

from __future__ import annotations

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array
from rocarray.primitives.peaks import PEAKS
from rocarray.primitives.polyphase import POLYPHASE
from rocarray.primitives.recurrence import RECURRENCE
from rocarray.scipy.signal import lines as ln
from rocarray.scipy.signal.filtering import recursed
from rocarray.transforms.autodiff.rules import INTEGERS, Gradient, Step, derivative, no_derivative

no_derivative(INTEGERS, PEAKS)


@derivative(POLYPHASE, keeps=lambda wanted, *_: [1 - k for k in (0, 1) if wanted[k]])
def _polyphase(step: Step, g: ROCArray) -> list[Gradient]:
    (x, taps), (up, down, start, count) = step.arrays, step.parameters
    length, size = step.layouts[0].shape[1], step.layouts[1].size
    found: list[Gradient] = [None, None]
    if step.wanted[0]:
        found[0] = ln.filtered("grad", g, taps[::-1].conj(), size - 1 - start, length, down, up)
    if step.wanted[1] and count:
        # x at the high rate, from the first time that a tap meets to the last.
        one = xp.ones(1, dtype=g.dtype, device=g.device)
        met = ln.filtered("grad", x.conj(), one, start - size + 1, (count - 1) * down + size, up)
        found[1] = (ln.frames(met.mT, size, down) * g.mT[..., None]).sum(axis=(0, 1, 2))[::-1]
    return found


@derivative(RECURRENCE, keeps=())
def _recurrence(step: Step, g: ROCArray | None, of_last: ROCArray | None) -> list[Gradient]:
    """Section by section, backwards in time. The last states count as `order` more outputs."""
    layout, table = step.layouts[0], np.conj(step.parameters[0])
    device = next(each.device for each in (g, of_last) if each is not None)
    (outer, length, inner), order = layout.shape, table.shape[1] // 2
    if of_last is None:
        of_last = xp.zeros((outer, inner, len(table) * order), dtype=layout.dtype, device=device)
    g = xp.zeros(layout.shape, dtype=layout.dtype, device=device) if g is None else g
    g, ends, of_initial = g[:, ::-1], of_last.mT[:, ::-1], []
    for place, section in enumerate(table[::-1].astype(layout.dtype)):
        b, a = section[: order + 1], np.insert(section[order + 1 :], 0, 1)
        own = ends[:, place * order : (place + 1) * order]
        lead = ln.filtered("grad", own, as_array("grad", a, device), 0, order)
        poles = np.concatenate([np.eye(1, order + 1)[0], a[1:]])[None]
        inside = recursed("grad", xp.concat([lead, g], axis=1), poles, None)[0]
        of_initial.append(inside[:, length:])
        g = ln.filtered("grad", inside, as_array("grad", b, device), order, length)
    return [g[:, ::-1], xp.concat(of_initial, axis=1)[:, ::-1].mT if step.wanted[1] else None]
