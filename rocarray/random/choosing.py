"""Choosing and shuffling."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, as_axis, as_integer
from rocarray.functions.gathering import take, take_along_axis
from rocarray.functions.sorting import argsort
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import float64, int64
from rocarray.random import distributions, sampling
from rocarray.random.call import Call, Draws, Parameter, Size, drawn


class Choosing(Draws):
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
        call = self._call("choice", float64, a, p)
        items, axis, population = _population(call, a, axis)
        shape = call.shape(size)
        places = sampling.places(call, population, math.prod(shape), replace, p)
        shaped = reshape(places, shape)
        return drawn(shaped if items is None else take(items, shaped, axis=axis), size)

    def permutation(self, x: Parameter, axis: int = 0) -> ROCArray:
        """A copy of x in a random order along `axis`; for an integer, of `arange(x)`."""
        return _permuted(self._call("permutation", int64, x), x, axis)

    def shuffle(self, x: ROCArray, axis: int = 0) -> None:
        """Put x in a random order along `axis`, in place."""
        if not isinstance(x, ROCArray) or not x.ndim:
            found = "one with no axes" if isinstance(x, ROCArray) else type(x).__name__
            raise TypeError(f"shuffle: it reorders a ROCArray along an axis, not {found}")
        evaluation.store("shuffle", x, _permuted(self._call("shuffle", int64, x), x, axis))

    def bytes(self, length: int) -> builtins.bytes:
        """Random bytes, drawn on the device and copied to the host."""
        call = self._call("bytes", dtypes.uint8)
        count = as_integer("bytes", "length", length)
        return distributions.integers(call, 256, None, count, False).get().tobytes()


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


def permuted(call: Call, given: Any, axis: int | None, out: ROCArray | None) -> ROCArray:
    x = call.on_device(given)
    if out is not None and not isinstance(out, ROCArray):
        raise TypeError(f"permuted: out must be a ROCArray, not {type(out).__name__}")
    if out is not None and out.shape != x.shape:
        raise ValueError(f"permuted: out has the shape {out.shape}, and x has {x.shape}")
    if out is not None and not np.can_cast(x.dtype, out.dtype):
        raise TypeError(f"permuted: out's {out.dtype} cannot hold x's {x.dtype}")
    lines = reshape(x, (x.size,)) if axis is None else x
    along = as_axis("permuted", axis or 0, lines.ndim)
    keys = call.source.integers("permuted", call.device, dtypes.uint64, lines.shape, 0, 2**64 - 1)
    result = reshape(take_along_axis(lines, argsort(keys, axis=along), axis=along), x.shape)
    if out is None:
        return result
    evaluation.store("permuted", out, result)
    return out
