"""Bit generators: a seed, and the stream of Philox that comes of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from rocarray import interrupts
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_integer
from rocarray.ir import dtypes
from rocarray.random import distributions
from rocarray.random.call import Call, Size, drawn
from rocarray.random.source import Source, refuse_in_capture

Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | ROCArray | None

_NAME = "Philox4x3210"
#: 2^64 over the golden ratio, whose multiples keep the farthest from each other.
_JUMP = 0x9E3779B97F4A7C15


def as_sequence(operation: str, seed: Any) -> np.random.SeedSequence:
    if isinstance(seed, np.random.SeedSequence):
        return seed
    try:
        listed = seed.tolist() if isinstance(seed, (ROCArray, np.bool_)) else seed
        return np.random.SeedSequence(listed)
    except (TypeError, ValueError) as error:
        interrupts.pass_on(error)
        raise type(error)(
            f"{operation}: a seed is None, a non-negative integer, a sequence of them or a "
            f"numpy.random.SeedSequence, not {seed!r}"
        ) from None


def key_of(sequence: np.random.SeedSequence) -> int:
    return int(sequence.generate_state(1, np.uint64)[0])


class BitGenerator:
    """Philox4x32-10, with a key from `seed`. The other bit generators' names stand for it."""

    __module__ = "rocarray.random"  # for pickles

    def __init__(self, seed: Seed = None) -> None:
        self._seed_seq = as_sequence("BitGenerator", seed)  # Dask reads it by this name
        self._source = Source(key_of(self._seed_seq), repeatable=seed is not None)

    def __getstate__(self) -> dict[str, Any]:
        return {"seed_seq": self._seed_seq, **self.state["state"]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._seed_seq, self._source = state["seed_seq"], Source(state["key"], state["counter"])

    @property
    def seed_seq(self) -> np.random.SeedSequence:
        """What its key came from."""
        return self._seed_seq

    @property
    def state(self) -> dict[str, Any]:
        """The key and the counter. Assign it to go on from that point."""
        key, counter = self._source.take(0)
        return {"bit_generator": _NAME, "state": {"key": key, "counter": counter}}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        refuse_in_capture("state", "restart the draws")
        known = isinstance(state, dict) and state.get("bit_generator") == _NAME
        inner = state.get("state") if known else None
        words = [inner.get(name) for name in ("key", "counter")] if type(inner) is dict else [None]
        if not all(type(word) is int and 0 <= word < 2**64 for word in words):
            raise ValueError(
                "state: it takes what rocarray's `state` or `get_state` gave; NumPy's states are "
                "those of other generators"
            )
        self._source.restart(*words)

    def spawn(self, n_children: int) -> list[Self]:
        """New bit generators, independent of each other and of this one."""
        refuse_in_capture("spawn", "make new generators")
        count = as_integer("spawn", "n_children", n_children)
        if count < 0:
            raise ValueError(f"spawn: n_children must not be negative, not {count}")
        return [type(self)(child) for child in self._seed_seq.spawn(count)]

    def jumped(self, jumps: int = 1) -> Self:
        """A copy that is far ahead in the stream."""
        refuse_in_capture("jumped", "make a new generator")
        twin = type(self)(self._seed_seq)
        key, counter = self._source.take(0)
        twin._source.restart(key, (counter + as_integer("jumped", "jumps", jumps) * _JUMP) % 2**64)
        return twin

    def random_raw(self, size: Size = None, output: bool = True) -> ROCArray | None:
        """Random uint64 words. Without `output` they are drawn and dropped."""
        call = Call.of("random_raw", self._source, None, dtypes.uint64)
        words = drawn(distributions.integers(call, 2**64, None, size, False), size)
        return words if output else None
