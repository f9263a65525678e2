"""What concerns all the devices at once: counting, awaiting and profiling them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rocarray.backends import discovery, kinds
from rocarray.backends.errors import DeviceUnavailableError
from rocarray.runtime import profiling
from rocarray.runtime.default_choice import largest_usable
from rocarray.runtime.device import Device, DeviceLike, all_devices, named_devices


def device_count() -> int:
    """The number of AMD GPUs that HIP sees."""
    try:
        return discovery.driver(kinds.AMD).device_count()
    except DeviceUnavailableError as error:
        if discovery.is_misinstalled(error):
            raise
        return 0


def is_available() -> bool:
    """Whether some AMD GPU can be used."""
    return device_count() > 0 and largest_usable(Device, kinds.AMD, []) is not None


def synchronize(device: DeviceLike = None) -> None:
    """Wait for the work of `device`, or of every device in use."""
    for each in named_devices() if device is None else [Device(device)]:
        each.synchronize()


@contextlib.contextmanager
def profile() -> Iterator[profiling.Profile]:
    """Record launches and transfers, deferred ones included. Print the result for a table.

    >>> import rocarray as xp
    >>> x = xp.ones(100)
    >>> with xp.profile() as p:
    ...     total = float(xp.sum(x))
    >>> [launch.name for launch in p.launches], len(p.transfers)
    (['sum_f64'], 1)
    """
    for device in all_devices():
        device.flush()
    with profiling.record_work() as recording:
        yield recording
        for device in all_devices():
            device.flush()
