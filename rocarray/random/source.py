"""The state of a generator, and launching the kernels that draw from it."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.captured import outside_graph
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import scalar_packer
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.primitives import random as samplers
from rocarray.primitives.random import Distribution, Sampler
from rocarray.primitives.variates import TABLE_WORDS, plan_table, plan_tabled, plan_variates
from rocarray.runtime import open_captures
from rocarray.runtime.blocks import Capture
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative, no_derivative

_WORD = 2**64


class Source:
    """Philox's key, and its first unused counter. Both live on the host, and serve any device."""

    def __init__(self, key: int, counter: int = 0, *, repeatable: bool = True) -> None:
        self.key = key
        self.counter = counter
        self._lock = threading.Lock()
        capture = open_captures.of_this_thread() if repeatable else None
        #: The capture in which it was made, if making it again would give the same draws.
        self.seeded_in = capture and weakref.ref(capture)

    def fill(self, operation: str, out: ROCArray, sampler: Sampler, *arguments: float) -> ROCArray:
        """Draw into `out`, which is row-major and aligned, from counters of this call's own."""
        bind(DRAW.named(operation), (out,), self, sampler, arguments)
        return out

    def take(self, count: int) -> tuple[int, int]:
        """The key, and the first of `count` counters that nobody else will get."""
        with self._lock:
            first = self.counter
            self.counter = (first + count) % _WORD
            return self.key, first

    def restart(self, key: int, counter: int = 0) -> None:
        with self._lock:
            self.key, self.counter = key, counter

    def reals(
        self,
        operation: str,
        out: ROCArray,
        distribution: Distribution,
        scale: float = 1.0,
        shift: float = 0.0,
    ) -> ROCArray:
        sampler = samplers.reals(distribution, out.dtype, scaled=(scale, shift) != (1, 0))
        packed = scalar_packer(out.dtype)
        return self.fill(operation, out, sampler, *packed(scale), *packed(shift))

    def integers(
        self, operation: str, device: Device, dtype: DType, shape: Shape, low: int, last: int
    ) -> ROCArray:
        """A new array of draws from `low` to `last`, which both fit `dtype`."""
        out = storage.new_array(operation, device, dtype, shape)
        sampler = samplers.integers(dtype.itemsize, last - low)
        return self.fill(operation, out, sampler, low % _WORD, last - low)


class _Replay:
    """One generator's draws in one graph. Before each launch it takes the counters for them all."""

    def __init__(self, source: Source, device: Device, capture: Capture) -> None:
        self.used = 0
        self.origin = outside_graph("random", device, dtypes.uint64, (2,))
        self._set_origin = planned(device, samplers.plan_origin)
        self._found, self._start = weakref.ref(source), (source.key, source.counter)
        # A generator that is seeded and dropped inside the capture starts again at each launch.
        self._source = None if source.seeded_in == weakref.ref(capture) else source
        capture.setups.append(self._keep)
        capture.preludes.append(self)

    def is_of(self, source: Source) -> bool:
        return self._found() is source

    def _keep(self) -> None:
        self._source = self._found()

    def __call__(self) -> None:
        start = self._start if self._source is None else self._source.take(self.used)
        launch(self._set_origin, (), (self.origin,), *start)


def _start(device: Device, source: Source, used: int) -> tuple[ROCArray | None, int, int]:
    """A graph's origin, the key and the first counter, for a launch that takes `used` counters."""
    capture = device.pool.current.queue.capture
    if capture is None:
        return None, *source.take(used)
    known = (each for each in capture.preludes if type(each) is _Replay and each.is_of(source))
    replay = next(known, None) or _Replay(source, device, capture)
    first, replay.used = replay.used, replay.used + used
    return replay.origin, 0, first


def _draw(out: ROCArray, source: Source, sampler: Sampler, arguments: tuple[float, ...]) -> None:
    device, size = out._device, out._layout.size
    if size:
        plan = planned(device, samplers.plan_draws, sampler, size)
        origin, *start = _start(device, source, sampler.counters(size))
        launch(plan, (origin,), (out,), *start, *arguments)


def _variates(out: ROCArray, *given: Any) -> None:
    *arrays, source, law, kind, numbers = given
    device, size = out._device, out._layout.size
    if size:
        plan = planned(device, plan_variates, law, out._layout.dtype, size)
        varying = sum(1 << n for n, x in enumerate(arrays) if x is not None and x.size > 1)
        origin, *start = _start(device, source, size)
        launch(plan, (origin, *arrays), (out,), *start, law.kinds.index(kind), varying, *numbers)


def _tabled(out: ROCArray, source: Source, law: tuple[float, ...], first: int, sign: int) -> None:
    device, size = out._device, out._layout.size
    table = storage.new_array("random", device, dtypes.uint64, (TABLE_WORDS,))
    launch(planned(device, plan_table), (), (table,), *law)
    plan = planned(device, plan_tabled, out._layout.dtype, size)
    origin, *start = _start(device, source, size)
    launch(plan, (origin, table), (out,), *start, first, sign)


DRAW = Primitive("random", lambda *_: (), _draw, writes=(0,))
#: `bind(VARIATES, [out, *arrays], source, law, kind, numbers)`. Each of the law's parameters is an
#: array of one element, a row-major one of out's shape, or None and then its number.
VARIATES = Primitive("variates", lambda *_: (), _variates, writes=(0,))
#: `bind(TABLED, [out], source, law, first, sign)` fills a new array that is not empty with
#: `first + sign * count`. `law` holds the four numbers of the kernel `tabulate`.
TABLED = Primitive("variates", lambda *_: (), _tabled, writes=(0,))

no_derivative(
    "Draw with fixed parameters and then scale, as in loc + scale * rng.standard_normal(n)",
    VARIATES,
    TABLED,
)


@derivative(DRAW, keeps=())
def _overwritten(_step: Step, g: ROCArray) -> list[Gradient]:
    g[...] = 0
    return []


def refuse_in_capture(operation: str, effect: str) -> None:
    if open_captures.of_this_thread() is not None:
        raise RuntimeError(
            f"{operation}: a graph would not {effect} at each launch; call it before the capture, "
            "or draw from a default_rng(seed) that is made inside it"
        )
