"""The state of a generator, and launching the kernels that draw from it."""

from __future__ import annotations

import threading

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.primitives import random as samplers
from rocarray.primitives.random import Distribution, Sampler
from rocarray.runtime.device import Device

_WORD = 2**64


class Source:
    """Philox's key, and its first unused counter. Both live on the host, and serve any device."""

    def __init__(self, key: int, counter: int = 0) -> None:
        self.key = key
        self.counter = counter
        self._lock = threading.Lock()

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

    def reals(
        self,
        operation: str,
        out: ROCArray,
        distribution: Distribution,
        scale: float = 1.0,
        shift: float = 0.0,
    ) -> ROCArray:
        sampler = samplers.reals(distribution, out.dtype, scaled=(scale, shift) != (1, 0))
        return self.fill(operation, out, sampler, scale, shift)

    def integers(
        self, operation: str, device: Device, dtype: DType, shape: Shape, low: int, last: int
    ) -> ROCArray:
        """A new array of draws from `low` to `last`, which both fit `dtype`."""
        out = storage.new_array(operation, device, dtype, shape)
        sampler = samplers.integers(dtype.itemsize, last - low)
        return self.fill(operation, out, sampler, low % _WORD, last - low)


def _draw(out: ROCArray, source: Source, sampler: Sampler, arguments: tuple[float, ...]) -> None:
    device, size = out._device, out._layout.size
    if not size:
        return
    if device.pool.current.queue.capture is not None:
        raise RuntimeError(
            "random: a graph would replay the same numbers at every launch; draw into an "
            "array before each launch instead"
        )
    plan = planned(device, samplers.plan_draws, sampler, size)
    launch(plan, (), (out,), *source.take(sampler.counters(size)), *arguments)


DRAW = Primitive("random", lambda *_: (), _draw, writes=(0,))
