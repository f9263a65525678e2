"""`Generator`, with NumPy's methods."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DTypeLike, int64
from rocarray.random import choosing, distributions, multivariate
from rocarray.random.bits import BitGenerator, Seed, as_sequence
from rocarray.random.call import Parameter, Size, drawn
from rocarray.random.continuous import Continuous
from rocarray.random.discrete import Discrete
from rocarray.random.source import Source
from rocarray.runtime.device import Device, DeviceLike


class Seeded(Continuous, Discrete, multivariate.Multivariate, choosing.Choosing):
    """All that a `Generator` and a `RandomState` share."""

    _bit_generator: BitGenerator

    def _start(self, operation: str, seed: Seed | BitGenerator, device: DeviceLike) -> None:
        if not isinstance(seed, BitGenerator):
            seed = BitGenerator(None if seed is None else as_sequence(operation, seed))
        self._bit_generator = seed
        self._device = None if device is None else Device(device)

    @property
    def _source(self) -> Source:
        return self._bit_generator._source

    def __repr__(self) -> str:
        return f"{type(self).__name__}(Philox4x32-10{f', {self._device}' if self._device else ''})"


class Generator(Seeded):
    """A stream of random numbers. Make one with `default_rng`.

    With `size=None` a result is a 0-d scalar. Results are on the generator's device if it was given
    one, else on that of the arrays passed, else on the default device. A method waits for the
    device only to check parameters that are ROCArrays, and where it uses `take`. Threads may share
    a generator, and never get the same draws; a pickled or deep-copied one goes on from the same
    point.
    """

    __module__ = "rocarray.random"  # for pickles

    def __init__(self, seed: Seed | BitGenerator = None, *, device: DeviceLike = None) -> None:
        self._start("default_rng", seed, device)

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        if "_bit_generator" not in own:  # earlier pickles hold a Source or its numbers, and no seed
            source = own.pop("_source", None) or Source(own.pop("key"), own.pop("counter"))
            self._bit_generator = BitGenerator(np.random.SeedSequence(source.key))
            self._bit_generator._source = source

    def __copy__(self) -> Self:
        """As in NumPy, it shares the stream."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def bit_generator(self) -> BitGenerator:
        """What holds its seed and its state."""
        return self._bit_generator

    def spawn(self, n_children: int) -> list[Self]:
        """New generators, independent of each other and of this one."""
        children = self._bit_generator.spawn(n_children)
        return [type(self)(bits, device=self._device) for bits in children]

    def integers(
        self,
        low: Parameter,
        high: Parameter | None = None,
        size: Size = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
    ) -> ROCArray:
        """Equally likely integers in [low, high), or in [0, low). `endpoint` includes the end."""
        call = self._call("integers", dtype, low, high)
        return drawn(distributions.integers(call, low, high, size, endpoint), size)

    def permuted(
        self, x: Parameter, *, axis: int | None = None, out: ROCArray | None = None
    ) -> ROCArray:
        """x with each line along `axis` in a random order of its own, or all of x shuffled."""
        return choosing.permuted(self._call("permuted", int64, x, out), x, axis, out)

    def multivariate_hypergeometric(
        self,
        colors: Parameter,
        nsample: int,
        size: Size = None,
        method: Literal["marginals", "count"] = "marginals",
        dtype: DTypeLike = int64,
    ) -> ROCArray:
        """Items of each color among `nsample` that are taken without replacement.

        Both methods draw the same way.
        """
        call = self._call("multivariate_hypergeometric", dtype, colors, nsample)
        call.require(
            method in ("marginals", "count"),
            f"method must be 'marginals' or 'count', not {method!r}",
        )
        return multivariate.multivariate_hypergeometric(call, colors, nsample, size)


def default_rng(
    seed: Seed | BitGenerator | Seeded = None, *, device: DeviceLike = None
) -> Generator:
    """A new generator, seeded by the system if `seed` is None. A Generator is returned as it is.

    It shares the stream of a `BitGenerator` or a `RandomState`.
    """
    if not isinstance(seed, Seeded):
        return Generator(seed, device=device)
    if not isinstance(seed, Generator):
        return Generator(seed._bit_generator, device=seed._device if device is None else device)
    if device is not None and Device(device) is not seed._device:
        raise ValueError(f"default_rng: {seed} cannot move to {device}; pass a seed instead")
    return seed
