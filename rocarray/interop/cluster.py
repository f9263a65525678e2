"""A Dask cluster on this machine, with one worker for each GPU."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from typing import Any

from rocarray.backends import discovery
from rocarray.backends.errors import DeviceUnavailableError
from rocarray.backends.kinds import KINDS
from rocarray.runtime.device import Device

_LOOPBACK = "127.0.0.1"


def _usable_devices() -> list[Device]:
    """All GPUs of the default device's make; integrated ones only if there are no others."""
    default = Device()
    if default.kind == "cpu":
        return [default]
    driver, usable = discovery.driver(default.kind), {}
    for index in range(driver.device_count()):
        try:
            usable[Device(f"{default.kind}:{index}")] = driver.describe(index).integrated
        except DeviceUnavailableError:
            continue
    return [device for device, integrated in usable.items() if not integrated] or list(usable)


def _environment(device: Device) -> dict[str, str]:
    """A worker sees its GPU alone, as number 0, so no task can land on another worker's."""
    if device.kind == "cpu":
        return {"ROCARRAY_DEVICE": device.name}
    index, variables = int(device.name.partition(":")[2]), KINDS[device.kind].visibility_variables
    listed = next(filter(None, map(os.environ.get, variables)), None)
    chosen = listed.split(",")[index].strip() if listed else str(index)
    return {"ROCARRAY_DEVICE": f"{device.kind}:0", variables[0]: chosen}


def local_cluster(
    devices: Sequence[Device | str] | None = None,
    *,
    threads_per_worker: int = 1,
    memory_limit: int | str | None = None,
    host: str = _LOOPBACK,
    dashboard_address: str | None = None,
    **worker_options: Any,
) -> Any:
    """A `distributed.SpecCluster` with a worker process for each device, by default each GPU.

    A worker that dies is started again on its device. It spills chunks to disk as they near
    `memory_limit`, by default the lesser of its GPU's memory and its share of the host's. The
    cluster listens on loopback and has no dashboard unless `host` and `dashboard_address` say
    otherwise. The other options go to each `distributed.Nanny`.
    """
    if isinstance(devices, (str, Device, int)):
        raise TypeError(f"local_cluster: devices is a list such as ['hip:0'], not {devices!r}")
    chosen = _usable_devices() if devices is None else [Device(each) for each in devices]
    if not chosen:
        raise ValueError("local_cluster: devices is empty; leave it out to use every GPU")
    try:
        from distributed import Nanny, Scheduler, SpecCluster
        from distributed.system import MEMORY_LIMIT
    except ImportError as error:
        raise ImportError(f"local_cluster: {error}; pip install 'rocarray[dask]'") from None

    workers = {}
    for number, device in enumerate(chosen):
        own = device.backend.memory_info()[1] // chosen.count(device)
        share = min(own, MEMORY_LIMIT // len(chosen))
        options = {
            "host": host,
            "nthreads": threads_per_worker,
            "memory_limit": share if memory_limit is None else memory_limit,
            "dashboard": False,
            "silence_logs": logging.WARNING,
            "dashboard_address": f"{host}:0",
            **worker_options,
            "env": {**worker_options.get("env", {}), **_environment(device)},
        }
        workers[number] = {"cls": Nanny, "options": options}
    # Without a dashboard Dask still serves its metrics, by default on every interface.
    scheduler = {
        "host": host,
        "port": 0,
        "dashboard": dashboard_address is not None,
        "dashboard_address": dashboard_address or f"{host}:0",
    }
    return SpecCluster(
        workers, {"cls": Scheduler, "options": scheduler}, silence_logs=logging.WARNING
    )
