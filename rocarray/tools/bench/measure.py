"""Checking and timing one workload."""

from __future__ import annotations

import functools
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rocarray import fusion
from rocarray.core import storage
from rocarray.core.launch import launch
from rocarray.ir import dtypes
from rocarray.runtime.device import Device
from rocarray.tools.bench.libraries import Library, ours
from rocarray.tools.bench.workloads import Workload
from rocarray.tools.case import Host, as_tuple

_ROUNDS = 9
#: Each round of each library lasts about this long, so that the one wait at its end hardly counts.
_ROUND_SECONDS = 0.015
#: A call that takes longer than this is timed in fewer rounds.
_SLOW_SECONDS = 0.05


class Timer:
    """Times runs of calls by the host's clock, waiting for the device at the end of each run."""

    def __init__(
        self, call: Callable[[], Any], wait: Callable[[Any], object], *, fuses: bool = False
    ) -> None:
        self._call, self._wait = call, wait
        self._samples: list[float] = []
        self._run(1)  # compiles, and fills the memory pool
        once = self._run(1)
        quiet = 0
        while fuses and quiet < 2:  # until two rounds have left nothing to compile
            once = self._run(min(1000, 2 + round(_ROUND_SECONDS / once)))
            quiet = 0 if fusion.wait() else quiet + 1
        self._rounds = 2 if once > _SLOW_SECONDS else _ROUNDS
        each = once if once > _ROUND_SECONDS / 10 else self._run(10)
        self._count = max(1, round(_ROUND_SECONDS / each))

    def _run(self, count: int) -> float:
        call = self._call
        start = time.perf_counter()
        for _ in range(count - 1):
            call()
        self._wait(call())
        return (time.perf_counter() - start) / count

    def sample(self) -> None:
        if len(self._samples) < self._rounds:
            self._samples.append(self._run(self._count))

    @property
    def median(self) -> float:
        return statistics.median(self._samples)


def _medians(timers: dict[str, Timer]) -> dict[str, float]:
    """The libraries take turns, in shuffled order: a GPU that throttles is fastest after a rest."""
    order, shuffle = list(timers.values()), random.Random(0).shuffle
    for _ in range(_ROUNDS):
        shuffle(order)
        for timer in order:
            timer.sample()
    return {name: timer.median for name, timer in timers.items()}


def copy_rate(device: Device, nbytes: int, pattern: Host) -> float:
    """Bytes read plus bytes written each second, in the driver's own copy within the device."""
    source = ours(device).load(pattern)
    target = storage.new_array("bench", device, dtypes.uint8, (nbytes,))

    def copy(to: int, address: int) -> None:
        device.backend.copy(to, address, nbytes, device.stream)

    timer = Timer(lambda: launch(copy, [source], [target]), lambda _: device.synchronize())
    return 2 * nbytes / _medians({"copy": timer})["copy"]


class Checked(NamedTuple):
    #: The worst element's error over what is allowed.
    error: float
    nbytes: int
    result_bytes: int


def check(workload: Workload, inputs: list[Host], device: Device) -> Checked:
    """Compare rocarray's answer with NumPy's in double precision."""
    case, library = workload.case, ours(device, replayed=workload.replayed)
    with device:
        outputs = library.bind(case.function)(*map(library.load, inputs))
    results = [each.get() for each in as_tuple(outputs)]
    nbytes = workload.nbytes or sum(each.nbytes for each in (*inputs, *results))
    error = case.worst_error(results, case.expected(inputs))
    return Checked(error, nbytes, sum(each.nbytes for each in results))


class Measured(NamedTuple):
    """By library."""

    #: The median of a call.
    seconds: dict[str, float]
    peak_bytes: dict[str, int]


def time_workload(
    workload: Workload, inputs: list[Host], libraries: Sequence[Library], notes: list[str]
) -> Measured:
    """The first library is ours. A peer that fails gets a note."""
    timers: dict[str, Timer] = {}
    peaks: dict[str, int] = {}

    def enter(library: Library) -> None:
        arrays, bound = list(map(library.load, inputs)), library.bind(workload.case.function)
        call = functools.partial(bound, *arrays)
        timers[library.name] = Timer(call, library.wait, fuses=library is libraries[0])
        if workload.shows_memory and library.peak_bytes:
            peaks[library.name] = library.peak_bytes(call)

    enter(libraries[0])
    for peer in libraries[1:]:
        if peer.name == "numpy" and workload.flops and inputs[0].itemsize < 4:
            continue  # NumPy has no BLAS for half precision, and would take minutes
        try:
            enter(peer)
        except Exception as error:  # each peer has its own exceptions
            reason = str(error).strip().partition("\n")[0]
            notes.append(f"{peer.name} cannot run {workload.case.name}: {reason}")
    return Measured(_medians(timers), peaks)
