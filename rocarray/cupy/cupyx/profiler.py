"""`cupyx.profiler`: timing a function on the host and on its devices."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

import rocarray as xp
from rocarray import profile as profile
from rocarray.cupy.cuda.device import resolve
from rocarray.cupy.lacking import refusal


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Timings:
    """The seconds of each run: on the host, and in a row for each device."""

    name: str
    cpu_times: npt.NDArray[np.float64]
    gpu_times: npt.NDArray[np.float64]
    devices: tuple[int, ...]

    def to_str(self, show_gpu: bool = False) -> str:
        rows = {"CPU": self.cpu_times}
        if show_gpu:
            rows |= {f"GPU-{n}": row for n, row in zip(self.devices, self.gpu_times, strict=True)}
        return f"{self.name:<20}:" + "".join(
            f"    {label}: {us.mean():9.3f} us   +/- {us.std():6.3f} "
            f"(min: {us.min():9.3f} / max: {us.max():9.3f}) us"
            for label, us in zip(rows, (row * 1e6 for row in rows.values()), strict=True)
        )

    def __repr__(self) -> str:
        return self.to_str(show_gpu=True)


def benchmark(
    func: Callable[..., object],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    n_repeat: int = 10000,
    *,
    name: str | None = None,
    n_warmup: int = 10,
    max_duration: float = math.inf,
    devices: Sequence[int] | None = None,
) -> Timings:
    """Time `func(*args, **kwargs)`, `n_repeat` times or until `max_duration` seconds have passed.

    Its result is computed, though nothing reads it, and the warm-up waits for its own kernels.
    """
    if not isinstance(args, (tuple, list)):
        raise ValueError(
            f"benchmark: args must be a tuple, such as (x,), not {type(args).__name__}"
        )
    if n_repeat < 1:
        raise ValueError(f"benchmark: n_repeat must be 1 or more, not {n_repeat}")
    places = [*map(resolve, devices)] if devices else [xp.Device()]
    events = [(xp.Event(device=each), xp.Event(device=each)) for each in places]

    def run() -> list[float]:
        for start, _ in events:
            start.record()
        began = time.perf_counter()
        result = func(*args, **kwargs or {})
        for place in places:
            place.flush(everything=True)
        seconds = time.perf_counter() - began
        for _, end in events:
            end.record()
        del result  # only now: a deferred value that nothing holds is never computed
        return [seconds, *(xp.get_elapsed_time(*pair) / 1e3 for pair in events)]

    for turn in range(n_warmup):
        run()
        if not turn:
            xp.fusion.wait()
    deadline, rows = time.perf_counter() + max_duration, [run()]
    while len(rows) < n_repeat and time.perf_counter() < deadline:
        rows.append(run())
    times, label = np.transpose(rows), name or getattr(func, "__name__", repr(func))
    return Timings(str(label), times[0], times[1:], tuple(each.id for each in places))


@contextlib.contextmanager
def time_range(
    message: str | None = None,
    color_id: int | None = None,
    argb_color: int | None = None,
    sync: bool = False,
) -> Iterator[None]:
    """A `with` block or a decorator. It marks nothing; with `sync`, it waits at both ends."""
    if sync:
        xp.Device().synchronize()
    yield
    if sync:
        xp.Device().synchronize()


__getattr__ = refusal("cupyx.profiler")
