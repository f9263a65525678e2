"""Timing several ways to one result, on arrays of their own that are gone afterwards."""

from __future__ import annotations

import functools
import statistics
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from rocarray import interrupts
from rocarray.backends.base import MAX_READ_BYTES
from rocarray.backends.errors import CompileError, DeviceError
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.core.missing import own_kernels
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout
from rocarray.runtime import profiling
from rocarray.runtime.device import Device

#: `way(out, *inputs)` queues the work that fills `out`.
Way: TypeAlias = Callable[..., object]

#: A trial's arrays are scaled down to this many bytes.
MAX_BYTES = 1 << 30
#: A sample is a run of calls that lasts about this long, so that the wait at its end hardly counts.
_SAMPLE_SECONDS, _MAX_CALLS = 2e-3, 32
#: Each way gets two samples, and up to this many until the trial has taken that long.
_MAX_ROUNDS, _ENOUGH_SECONDS = 5, 1.0
#: A host that keeps this thread waiting for longer spoils all samples but those far longer still.
_QUIET_SECONDS, _FAR_LONGER = 1e-3, 20
#: Inputs repeat after this many elements. A prime makes all rows differ.
_PERIOD = 16381
#: Results are compared in this many places, and may differ by this share of the largest element.
_PLACES, _TOLERANCE = 16, 1 / 32


class Trial(NamedTuple):
    result: Layout
    inputs: Sequence[Layout]
    #: By name. The others' results must agree with that of the first that runs.
    ways: Mapping[str, Way]


class Timings(NamedTuple):
    """The seconds of a call, for each way that ran and gave the right result."""

    best: dict[str, float]
    second_best: dict[str, float]
    #: False if a way was left out for want of memory.
    is_whole: bool


def run(device: Device, trial: Trial, *, exact: bool = False) -> Timings | None:
    """None if the device lacks the memory, or the host is too busy. No capture may be open.

    With `exact`, the whole results must have the same bits.
    """
    with device.waiting:
        device.pool.wait()
        if 2 * sum(each.high for each in (trial.result, *trial.inputs)) > _room(device):
            return None
        try:
            with own_kernels():
                return profiling.unrecorded(functools.partial(_race, device, trial, exact))
        except MemoryError as error:
            interrupts.pass_on(error)
            return None
        finally:
            device.pool.release()


def _room(device: Device) -> int:
    held = device.pool.stats()
    free = device.backend.memory_info()[0] + held.cached
    return free if held.limit is None else min(free, held.limit - held.in_use)


def _race(device: Device, trial: Trial, exact: bool) -> Timings | None:
    arrays = [_noise(device, each, seed) for seed, each in enumerate((trial.result, *trial.inputs))]
    calls: dict[str, Callable[[], object]] = {}
    expected, is_whole = None, True
    for name, way in trial.ways.items():
        call = functools.partial(way, *arrays)
        _fill(arrays[0], 0)  # or a way that wrote nothing would seem right
        try:
            call()
        except (CompileError, DeviceError, MemoryError) as error:
            interrupts.pass_on(error)
            is_whole &= not isinstance(error, MemoryError)
            continue
        found = _elements(arrays[0], whole=exact)
        expected = found if expected is None else expected
        if _agree(found, expected, exact):
            calls[name] = call
        else:
            warnings.warn(
                f"rocarray: on {device}, the routes {next(iter(calls), name)!r} and {name!r} give "
                f"different results for {' and '.join(str(x.shape) for x in trial.inputs)} in "
                f"{trial.result.dtype}, so {name!r} is not used. Run `python -m rocarray selftest` "
                "and send us its report.",
                RuntimeWarning,
                stacklevel=1,
            )
    return _time(device, arrays[0], calls, is_whole) if calls else None


def _time(
    device: Device, out: ROCArray, calls: Mapping[str, Callable[[], object]], is_whole: bool
) -> Timings | None:
    """The ways take turns, and the best samples count: other work can only add to a time."""
    start, delays = time.perf_counter(), []
    counts = dict.fromkeys(calls, 1)
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for done in range(_MAX_ROUNDS):
        if done >= 2 and time.perf_counter() - start > _ENOUGH_SECONDS:
            break
        for name, call in calls.items():
            delays.append(_delay())
            samples[name].append(_sample(device, out, call, counts[name]))
            counts[name] = min(1 + int(_SAMPLE_SECONDS / min(samples[name])), _MAX_CALLS)
    best, second = ({name: sorted(each)[at] for name, each in samples.items()} for at in (0, 1))
    if statistics.median(delays) > max(_QUIET_SECONDS, max(best.values()) / _FAR_LONGER):
        return None
    return Timings(best, second, is_whole)


def _delay() -> float:
    """How long other threads and processes keep this one from running."""
    start = time.perf_counter()
    time.sleep(_QUIET_SECONDS / 20)
    return time.perf_counter() - start


def _sample(device: Device, out: ROCArray, call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    evaluation.evaluate(out)
    device.backend.queues.finish_stream(device.stream)
    return (time.perf_counter() - start) / count


def _noise(device: Device, layout: Layout, seed: int) -> ROCArray:
    count = layout.high // layout.itemsize
    memory = storage.new_array("timing a route", device, layout.dtype, (count,))
    _fill(x := storage.shifted(memory, layout, 0), seed)
    return x


def _fill(x: ROCArray, seed: int) -> None:
    """With random numbers, since a GPU multiplies zeros faster, and by copies, not by a kernel."""
    backend, nbytes = x._device.backend, x._layout.high
    drawn = np.random.default_rng(seed).uniform(-1, 1, _PERIOD).astype(x.dtype)

    def fill(address: int) -> None:
        stream, filled = x._device.stream, min(drawn.nbytes, nbytes)
        backend.upload(address, drawn.ctypes.data, filled, stream)
        while filled < nbytes:
            backend.copy(address + filled, address, min(filled, nbytes - filled), stream)
            filled *= 2

    launch(fill, (), (x,))


def _elements(x: ROCArray, *, whole: bool) -> npt.NDArray[Any]:
    """Of a dense array: all, or runs of them from its first to its last."""
    run = x.size if whole else min(x.size, MAX_READ_BYTES // x.itemsize)
    starts = sorted({(x.size - run) * place // (_PLACES - 1) for place in range(_PLACES)})
    found, device = np.empty((len(starts), run), x.dtype), x._device

    def read(address: int) -> None:
        for row, start in zip(found, starts, strict=True):
            source = address + start * x.itemsize
            device.backend.download(row.ctypes.data, source, row.nbytes, device.stream)

    launch(read, (x,), ())
    return found


def _agree(found: npt.NDArray[Any], expected: npt.NDArray[Any], exact: bool) -> bool:
    if exact:
        return found.tobytes() == expected.tobytes()
    ours, theirs = (x.astype(dtypes.promote(x.dtype, dtypes.float64)) for x in (found, expected))
    with np.errstate(all="ignore"):
        return bool(np.abs(ours - theirs).max() <= _TOLERANCE * np.abs(theirs).max())
