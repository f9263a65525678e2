"""`Generator`, with NumPy's methods."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from rocarray import interrupts
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import ShapeLike, as_array, as_axis
from rocarray.functions.gathering import take
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.random import distributions, sampling
from rocarray.random.distributions import Call, drawn
from rocarray.random.source import Source
from rocarray.runtime.device import Device, DeviceLike

Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | None
Size: TypeAlias = ShapeLike | None
Parameter: TypeAlias = "ArrayLike | Sequence[Any]"


class Generator:
    """A stream of random numbers. Make one with `default_rng`.

    With `size=None` a result is a 0-d scalar. Results are on the generator's device if it was given
    one, else on that of the arrays passed, else on the default device. A method waits for the
    device only to check parameters that are arrays, and where it uses `take`. Threads may share a
    generator, and never get the same draws; a pickled or deep-copied one goes on from the same
    point.
    """

    __module__ = "rocarray.random"  # for pickles

    def __init__(self, seed: Seed = None, *, device: DeviceLike = None) -> None:
        try:
            given = isinstance(seed, np.random.SeedSequence)
            sequence: Any = seed if given else np.random.SeedSequence(seed)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            interrupts.pass_on(error)
            raise type(error)(
                "default_rng: a seed is None, a non-negative integer, a sequence of them or a "
                f"numpy.random.SeedSequence, not {seed!r}"
            ) from None
        self._source = Source(
            int(sequence.generate_state(1, np.uint64)[0]), repeatable=seed is not None
        )
        self._device = None if device is None else Device(device)

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "key": self._source.key, "counter": self._source.counter}
        del state["_source"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        if "_source" not in own:  # the first release stored it whole
            self._source = Source(own.pop("key"), own.pop("counter"))

    def __copy__(self) -> Self:
        """As in NumPy, it shares the stream."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        return f"Generator(Philox4x32-10{f', {self._device}' if self._device else ''})"

    def _call(self, operation: str, *given: object) -> Call:
        return Call.of(operation, self._source, self._device, *given)

    def random(
        self, size: Size = None, dtype: DTypeLike = dtypes.float64, out: ROCArray | None = None
    ) -> ROCArray:
        """Uniform floats in [0, 1): multiples of 2^-53, or of 2^-24 in float32."""
        return distributions.standard(self._call("random", out), "uniform", size, dtype, out)

    def uniform(self, low: Parameter = 0.0, high: Parameter = 1.0, size: Size = None) -> ROCArray:
        """`low + (high - low) * random()`, in float64. Rounding can make that equal `high`."""
        return distributions.uniform(self._call("uniform", low, high), low, high, size)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = dtypes.float64, out: ROCArray | None = None
    ) -> ROCArray:
        """Normal floats of mean 0 and variance 1. They reach 9.4, or 6.7 in float32."""
        call = self._call("standard_normal", out)
        return distributions.standard(call, "normal", size, dtype, out)

    def normal(self, loc: Parameter = 0.0, scale: Parameter = 1.0, size: Size = None) -> ROCArray:
        """`loc + scale * standard_normal()`, in float64."""
        call = self._call("normal", loc, scale)
        return distributions.with_scale(call, "normal", loc, scale, size)

    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike = dtypes.float64,
        method: Literal["zig", "inv"] = "zig",
        out: ROCArray | None = None,
    ) -> ROCArray:
        """Exponential floats of mean 1. Both methods invert the distribution function."""
        if method not in ("zig", "inv"):
            raise ValueError(f"standard_exponential: method must be 'zig' or 'inv', not {method!r}")
        call = self._call("standard_exponential", out)
        return distributions.standard(call, "exponential", size, dtype, out)

    def exponential(self, scale: Parameter = 1.0, size: Size = None) -> ROCArray:
        """`scale * standard_exponential()`, in float64."""
        call = self._call("exponential", scale)
        return distributions.with_scale(call, "exponential", 0.0, scale, size)

    def integers(
        self,
        low: Parameter,
        high: Parameter | None = None,
        size: Size = None,
        dtype: DTypeLike = dtypes.int64,
        endpoint: bool = False,
    ) -> ROCArray:
        """Equally likely integers in [low, high), or in [0, low). `endpoint` includes the end."""
        call = self._call("integers", low, high)
        return drawn(distributions.integers(call, low, high, size, dtype, endpoint), size)

    def choice(
        self,
        a: Parameter,
        size: Size = None,
        replace: bool = True,
        p: Parameter | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> ROCArray:
        """Items along `axis` of `a`, or of `arange(a)` for an integer, with probabilities `p`.

        The sample is in a random order whatever `shuffle` is.
        """
        call = self._call("choice", a, p)
        items, axis, population = _population(call, a, axis)
        shape = call.shape(size)
        places = sampling.places(call, population, math.prod(shape), replace, p)
        shaped = reshape(places, shape)
        return drawn(shaped if items is None else take(items, shaped, axis=axis), size)

    def permutation(self, x: Parameter, axis: int = 0) -> ROCArray:
        """A copy of x in a random order along `axis`; for an integer, of `arange(x)`."""
        return _permuted(self._call("permutation", x), x, axis)

    def shuffle(self, x: ROCArray, axis: int = 0) -> None:
        """Put x in a random order along `axis`, in place."""
        if not isinstance(x, ROCArray) or not x.ndim:
            found = "one with no axes" if isinstance(x, ROCArray) else type(x).__name__
            raise TypeError(f"shuffle: it reorders a ROCArray along an axis, not {found}")
        evaluation.store("shuffle", x, _permuted(self._call("shuffle", x), x, axis))


def _population(call: Call, given: Any, axis: int) -> tuple[ROCArray | None, int, int]:
    """The items, or None if an integer stands for them; their axis; and their number."""
    if not isinstance(given, (int, np.integer)):
        items = as_array(call.operation, given, call.device)
        if items.ndim:
            along = as_axis(call.operation, axis, items.ndim)
            return items, along, items.shape[along]
        call.require(
            dtypes.kind(items.dtype) in "iu",
            f"it takes an integer or an array with an axis, not a single {items.dtype}",
        )
        given = items.item()
    call.require(0 <= int(given) < 2**63, f"the population must be 0 to 2**63 - 1, not {given}")
    return None, 0, int(given)


def _permuted(call: Call, given: Any, axis: int) -> ROCArray:
    items, axis, population = _population(call, given, axis)
    order = sampling.shuffled_places(call, population)
    return order if items is None else items[(*[slice(None)] * axis, order)]


def default_rng(seed: Seed | Generator = None, *, device: DeviceLike = None) -> Generator:
    """A new generator, seeded by the system if `seed` is None. A Generator is returned as it is."""
    if not isinstance(seed, Generator):
        return Generator(seed, device=device)
    if device is not None and Device(device) is not seed._device:
        raise ValueError(f"default_rng: {seed} cannot move to {device}; pass a seed instead")
    return seed
