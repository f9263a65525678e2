"""The one place where arrays become addresses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from rocarray.core import deferred, storage
from rocarray.core.array import ROCArray
from rocarray.ir.kernel import Launch
from rocarray.runtime.device import Device

#: Queues work, given the addresses that it writes, then those that it reads, then its numbers.
Plan: TypeAlias = Callable[..., object]

_T = TypeVar("_T")


def launch(
    plan: Plan, reads: Sequence[ROCArray | None], writes: Sequence[ROCArray | None], *numbers: Any
) -> None:
    """Call `plan`, after the deferred work that it depends on or would spoil. None is a null.

    An array that is both read and written is listed among `writes` alone.
    """
    for x in writes:
        if x is not None:
            storage.address(x)
            deferred.prepare_write(x)
    sources = [0 if x is None else storage.read(x) for x in reads]
    plan(*[0 if x is None else storage.address(x) for x in writes], *sources, *numbers)


def once(device: Device, make: Callable[..., _T], *given: Hashable) -> _T:
    """`make(device, *given)`, which is kept among the device's plans."""
    key = (make, given)
    found: _T | None = device.plans.get(key)
    return device.remember(key, make(device, *given)) if found is None else found


def planned(device: Device, planner: Callable[..., Launch], *given: Hashable) -> Plan:
    """`once`, for the launch `planner(target, *given)`."""
    return once(device, _prepared, planner, *given)


def _prepared(device: Device, planner: Callable[..., Launch], *given: Hashable) -> Plan:
    return device.prepare(planner(device.target, *given))
