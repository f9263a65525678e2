"""`RandomState`, with NumPy's older methods."""

from __future__ import annotations

import copy
from typing import Any, Self

from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DTypeLike, float64, int64
from rocarray.random import distributions
from rocarray.random.bits import BitGenerator, Seed, as_sequence, key_of
from rocarray.random.call import Parameter, Size, drawn
from rocarray.random.generator import Seeded
from rocarray.random.source import refuse_in_capture
from rocarray.runtime.device import DeviceLike


class RandomState(Seeded):
    """NumPy's older kind of generator. It draws what `default_rng(seed)` does."""

    __module__ = "rocarray.random"  # for pickles
    _is_legacy = True

    def __init__(self, seed: Seed | BitGenerator = None, *, device: DeviceLike = None) -> None:
        self._start("RandomState", seed, device)

    def __copy__(self) -> Self:
        """As in NumPy, it goes on by itself from the same point."""
        return copy.deepcopy(self)

    def seed(self, seed: Seed = None) -> None:
        """Restart, and then draw as `default_rng(seed)` would."""
        refuse_in_capture("seed", "restart the draws")
        bits = self._bit_generator
        bits._seed_seq = as_sequence("seed", seed)
        bits._source.restart(key_of(bits._seed_seq))  # graphs go on drawing from it

    def get_state(self, legacy: bool = True) -> dict[str, Any]:
        """What `set_state` takes. It is a dict: NumPy's `legacy` tuple is for MT19937 alone."""
        return self._bit_generator.state

    def set_state(self, state: dict[str, Any]) -> None:
        """Go on from where `get_state` was called."""
        self._bit_generator.state = state

    def rand(self, *shape: int, dtype: DTypeLike = float64) -> ROCArray:
        """Uniform floats in [0, 1)."""
        return self.random(shape or None, dtype)

    def randn(self, *shape: int, dtype: DTypeLike = float64) -> ROCArray:
        """Standard normal floats."""
        return self.standard_normal(shape or None, dtype)

    def random_sample(self, size: Size = None, dtype: DTypeLike = float64) -> ROCArray:
        """Uniform floats in [0, 1)."""
        return self.random(size, dtype)

    def randint(
        self,
        low: Parameter,
        high: Parameter | None = None,
        size: Size = None,
        dtype: DTypeLike = int64,
    ) -> ROCArray:
        """Integers in [low, high), or in [0, low)."""
        call = self._call("randint", dtype, low, high)
        return drawn(distributions.integers(call, low, high, size, False), size)

    def random_integers(
        self, low: Parameter, high: Parameter | None = None, size: Size = None
    ) -> ROCArray:
        """Integers in [low, high], or in [1, low]."""
        call = self._call("random_integers", int64, low, high)
        first, last = (1, low) if high is None else (low, high)
        return drawn(distributions.integers(call, first, last, size, True), size)

    def tomaxint(self, size: Size = None) -> ROCArray:
        """Integers from 0 to the largest int64."""
        return self.randint(2**63, size=size)
