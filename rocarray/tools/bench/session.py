"""Choosing the benchmark's rows, and measuring them one after another."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from rocarray import fusion
from rocarray.core.policy import Mode
from rocarray.runtime.device import Device
from rocarray.tools.bench import experts, libraries, measure, quantized
from rocarray.tools.bench.measure import Checked
from rocarray.tools.bench.workloads import Workload, workloads
from rocarray.tools.case import Data, Host

Row: TypeAlias = Workload | quantized.Product | experts.Experts

#: What checking one workload may hold on the host, for each element.
CHECK_BYTES = 64


def host_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def select(size: int, texts: list[str] | None, among: Sequence[Row] | None = None) -> list[Row]:
    """The rows with one of `texts` in their group or name, or all."""
    rows: Sequence[Row] = among or [
        *workloads(size),
        *quantized.products(size),
        *experts.products(size),
    ]
    chosen = [r for r in rows if not texts or any(t in f"{r.group} {r.name}" for t in texts)]
    if not chosen:
        groups = dict.fromkeys(row.group for row in rows)
        raise ValueError(f"no case matches {texts}; the groups are {', '.join(groups)}")
    return chosen


def _draw(flat: Data, place: int) -> Host:
    return flat.draw(np.random.default_rng(place))


class Session:
    """A device, the peers that work on it, and its copy rate."""

    def __init__(self, device: Device, size: int, peers: Iterable[str]) -> None:
        self._device, self._size = device, size
        #: What was left out, and why.
        self.notes: list[str] = []
        self._contenders = [libraries.ours(device)]
        for name in peers:
            try:
                self._contenders.append(libraries.PEERS[name](device))
            except (ImportError, RuntimeError, OSError) as error:
                self.notes.append(f"{name} is left out: {error}")
        self._elements = functools.lru_cache(maxsize=16)(_draw)
        with device:
            self._rate = measure.copy_rate(device, 4 * size, self._elements(Data((size,)), 0))
        self.heading = {
            "device": device.name,
            "model": device.model,
            "arch": device.arch,
            "elements": size,
            "copy_bytes_per_second": self._rate,
            "versions": {library.name: library.version for library in self._contenders},
        }

    def measure(self, rows: Sequence[Row]) -> Iterator[dict[str, Any]]:
        """Each row's result, as soon as it is known."""
        device = self._device
        chosen = [row for row in rows if isinstance(row, Workload)]
        for group, library in (("fft", "fft"), ("linalg", "solver")):
            if any(each.group == group for each in chosen) and not device.features[library]:
                self.notes.append(f"{group} is left out: `python -m rocarray doctor` says why")
                chosen = [each for each in chosen if each.group != group]
        room = min(host_bytes() // CHECK_BYTES, device.backend.memory_info()[0] // 32) // self._size
        threads = max(1, min(os.cpu_count() or 1, room, 12))
        with device:
            for first in range(0, len(chosen), 2 * threads):
                batch = chosen[first : first + 2 * threads]
                yield from map(self._time, batch, self._check(batch, threads))
            products = [row for row in rows if isinstance(row, quantized.Product)]
            yield from quantized.run(products, self._contenders)
            yield from experts.run([row for row in rows if isinstance(row, experts.Experts)])

    def _inputs(self, workload: Workload) -> list[Host]:
        """Drawing takes longer than timing, so inputs that differ only in shape are shared."""
        drawn = [
            self._elements(data._replace(shape=(math.prod(data.shape),)), place).reshape(data.shape)
            for place, data in enumerate(workload.case.inputs)
        ]
        return workload.case.adjusted(drawn)

    def _check(self, batch: list[Workload], threads: int) -> list[Checked]:
        """Checks are slow and run on the host, so they run side by side, never beside a timing."""
        device, inputs = self._device, self._inputs
        # "always" checks the kernels that "auto" ends up with, without waiting for it to get there.
        mode: Mode = "never" if fusion.get_mode() == "never" else "always"
        with ThreadPoolExecutor(threads) as pool, fusion.mode(mode):
            jobs = [
                None if each.replayed else pool.submit(measure.check, each, inputs(each), device)
                for each in batch
            ]
            done = [job.result() if job else None for job in jobs]
        # A capture needs the device to itself.
        checks = [
            found or measure.check(each, inputs(each), device)
            for each, found in zip(batch, done, strict=True)
        ]
        device.pool.release()
        return checks

    def _time(self, workload: Workload, checked: Checked) -> dict[str, Any]:
        running = self._contenders
        if workload.replayed:
            running = [libraries.ours(self._device, replayed=True)]
        inputs = self._inputs(workload)
        seconds, peaks = measure.time_workload(workload, inputs, running, self.notes)
        own, *peers = seconds.values()
        bound_by_memory = not (workload.flops or workload.latency or workload.group == "programs")
        return {
            "group": workload.group,
            "name": workload.name,
            "correct": checked.error <= 1,
            "seconds": seconds,
            "of_copy_rate": checked.nbytes / own / self._rate if bound_by_memory else None,
            "flops_per_second": workload.flops / own if workload.flops else None,
            "speed_over_best_peer": min(peers) / own if peers else None,
            "result_bytes": checked.result_bytes,
            "peak_bytes": peaks,
        }
