"""The vendor's library or our own kernel, for each class of large product or convolution.

A class is timed once for a card, and its route never changes within a process. Planners ask here,
and keep the answer in their plan.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TypeAlias

from rocarray.primitives.tuning import records, trials
from rocarray.primitives.tuning.trials import Timings, Trial
from rocarray.runtime import open_captures
from rocarray.runtime.device import Device

#: The names of routes, the best first. If none of them serves, the vendor's own choice does.
Ranking: TypeAlias = tuple[str, ...]

OWN = "own"
#: Ours is taken only if it is this many times as fast as the vendor's best.
GAIN = 1.5
#: Two samples within this factor of each other were not disturbed.
_SPREAD = 1.25

#: By device and class. Unlike a plan, an entry is never dropped; there are only so many classes.
_fixed: dict[tuple[str, str], Ranking] = {}


def _checked(setting: str) -> str:
    if setting not in ("auto", "vendor", OWN):
        raise ValueError(f"ROCARRAY_ROUTE must be 'auto', 'vendor' or 'own', not {setting!r}")
    return setting


setting = _checked(os.environ.get("ROCARRAY_ROUTE") or "auto")


def applies(device: Device) -> bool:
    """Whether timing decides on this device."""
    return setting == "auto" and records.can_time(device)


def band(extent: int) -> int:
    """The power of four that stands in a class for all extents above the one before it."""
    return 1 << ((extent - 1).bit_length() + 1) // 2 * 2


def halved(extent: int) -> int:
    """About half of an extent of 128 or more, with the same alignment."""
    return extent // 128 * 64 + extent % 64


def ranking(device: Device, kind: str, trial: Callable[[], Trial] | None) -> Ranking:
    """For the class `kind`. There is no trial if the vendor's library cannot be had just now."""
    key = device.name, kind
    if key not in _fixed:
        # No other trial runs meanwhile, and no capture begins.
        with device.waiting:
            if key not in _fixed:
                _fixed.setdefault(key, _decide(device, kind, trial) if trial else (OWN,))
    return _fixed[key]


def _decide(device: Device, kind: str, trial: Callable[[], Trial]) -> Ranking:
    if (kept := _kept(device, kind)) is not None:
        return kept
    work = functools.partial(_time_unless_capturing, device, kind, trial)
    tape = device.pool.current.queue.tape
    found: Ranking = tape.apart(work) if tape else work()
    return found


def _kept(device: Device, kind: str) -> Ranking | None:
    names = records.read(device, kind)
    return tuple(names) if names is not None and all(type(x) is str for x in names) else None


def _time_unless_capturing(device: Device, kind: str, trial: Callable[[], Trial]) -> Ranking:
    capture = open_captures.of_this_thread()
    if open_captures.any_block(device.pool) or (capture and not capture.tape):
        return ()
    timings = trials.run(device, trial())
    if (kept := _kept(device, kind)) is not None:  # another process was faster, so agree with it
        return kept
    if timings is None:
        return ()
    if is_sure(timings):
        keep(device, kind, timings)
    return rank(timings.best)


def rank(seconds: dict[str, float]) -> Ranking:
    """Ours is listed only if it beats one of the vendor's."""
    names = sorted(seconds, key=lambda name: seconds[name] * (GAIN if name == OWN else 1))
    return tuple(names[:-1] if names[-1] == OWN else names)


def is_sure(timings: Timings) -> bool:
    """Whether other work on the GPU cannot have made the choice between the vendor's and ours.

    That could only have slowed the loser, and hardly twice by the same amount.
    """
    best, second, is_whole = timings
    ours_wins, wins_again = (rank(each)[:1] == (OWN,) for each in (best, second))
    losers = [name for name in best if (name == OWN) != ours_wins]
    loser = min(losers, key=best.__getitem__, default=None)
    is_steady = loser is None or second[loser] <= _SPREAD * best[loser]
    return is_whole and is_steady and ours_wins == wins_again


def keep(device: Device, kind: str, timings: Timings) -> None:
    """For the processes that have yet to meet the class."""
    records.write(device, kind, list(rank(timings.best)), timings.best)
