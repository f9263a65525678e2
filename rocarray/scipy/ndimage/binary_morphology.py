"""Erosion and dilation of arrays of bools, and what is made of them."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_array, as_integer
from rocarray.functions.comparing import array_equal
from rocarray.functions.creation import full_like, ones_like, zeros, zeros_like
from rocarray.functions.gathering import take
from rocarray.functions.placing import put
from rocarray.functions.selection import where
from rocarray.ir import dtypes
from rocarray.primitives.labels import LABEL
from rocarray.primitives.stencils import STENCIL, Stencil
from rocarray.scipy.lacking import scipys
from rocarray.scipy.ndimage.arguments import (
    Axes,
    Host,
    Integers,
    Output,
    chosen_axes,
    each_axis,
    is_complex,
    on_host,
    output_array,
    real_image,
    window_offsets,
)

__all__ = [
    "binary_closing",
    "binary_dilation",
    "binary_erosion",
    "binary_fill_holes",
    "binary_hit_or_miss",
    "binary_opening",
    "binary_propagation",
    "generate_binary_structure",
    "iterate_structure",
]

#: Up to this many iterations just run. With more, the host asks this often whether any changes.
_UNCHECKED = 32


def generate_binary_structure(rank: int, connectivity: int) -> Host:
    """The neighbours that differ in at most `connectivity` coordinates, as a NumPy array."""
    steps = np.abs(np.indices((3,) * max(rank, 0)) - 1).sum(axis=0)
    return np.asarray(steps <= max(connectivity, 1))


def iterate_structure(structure: Any, iterations: int, origin: Integers | None = None) -> Any:
    """A structure dilated with itself, as a NumPy array; with an origin, also the new origin."""
    return scipys("ndimage").iterate_structure(
        on_host("iterate_structure", structure), iterations, origin
    )


class _Element(NamedTuple):
    """A structuring element, and how it is applied."""

    offsets: Host
    iterations: int
    mask: ROCArray | None
    border: bool

    def once(self, x: ROCArray, dilates: bool) -> ROCArray:
        if not len(self.offsets):
            found = full_like(x, not dilates)
        else:
            offsets = -self.offsets if dilates else self.offsets
            stencil = Stencil("max" if dilates else "min", offsets, "constant", self.border)
            found = bind(STENCIL, (x, None), stencil)
        return found if self.mask is None else where(self.mask, found, x)

    def apply(self, x: ROCArray, dilates: bool) -> ROCArray:
        if self.iterations < 1 and x.size and (structure := self._connections()) is not None:
            return self._flooded(x, dilates, structure)
        for done in itertools.count(1):
            before, x = x, self.once(x, dilates)
            if done == self.iterations or (not done % _UNCHECKED and array_equal(before, x)):
                break
        return x

    def _connections(self) -> Host | None:
        """The structure for `label`, if the element is symmetric, 3 wide, and holds its centre."""
        ndim = self.offsets.shape[1]
        if not ndim or np.abs(self.offsets).max(initial=0) > 1:
            return None
        structure = np.zeros((3,) * ndim, bool)
        structure[tuple(self.offsets.T + 1)] = True
        fits = structure[(1,) * ndim] and (structure == np.flip(structure)).all()
        return structure if fits else None

    def _flooded(self, x: ROCArray, dilates: bool, structure: Host) -> ROCArray:
        """Where the iterations end: each part of the mask that the first step touches is filled."""
        mask = ones_like(x) if self.mask is None else self.mask
        labels, _ = bind(LABEL, (mask,), structure)
        touched = zeros(x.size + 1, dtype=dtypes.bool_, device=x.device)
        put(touched, where(self.once(x, dilates) == dilates, labels, 0), True, mode="clip")
        return where(mask, take(touched, labels, mode="clip") == dilates, x)


def _start(name: str, given: Any, output: Any, mask: Any = None) -> tuple[ROCArray, Output]:
    """The input as bools. As in SciPy, an `output` that is only a dtype still gives bools."""
    x = real_image(name, given, output, mask).astype(dtypes.bool_, copy=False)
    array = output_array(name, output)
    if array is not None and is_complex(array):
        raise TypeError(f"{name}: Complex output type not supported; pass an array of bools")
    return x, Output.of(name, array, x)


def _element(
    name: str,
    x: ROCArray,
    structure: Any,
    origin: Any,
    axes: Axes,
    iterations: int = 1,
    mask: Any = None,
    border_value: int = 0,
) -> _Element:
    chosen = chosen_axes(name, axes, x.ndim)
    structure = generate_binary_structure(len(chosen), 1) if structure is None else structure
    offsets = window_offsets(name, on_host(name, structure, bool), origin, chosen, x.ndim)
    if mask is not None:
        mask = as_array(name, mask, x.device).astype(dtypes.bool_, copy=False)
        if mask.shape != x.shape:
            raise RuntimeError(f"{name}: mask has shape {mask.shape}, and the input {x.shape}")
    return _Element(offsets, as_integer(name, "iterations", iterations), mask, bool(border_value))


def binary_erosion(
    input: ArrayLike,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Integers = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> ROCArray:
    """True where the whole structure lies on true elements.

    With `iterations` below 1 it repeats until nothing changes. `brute_force` changes no result.
    """
    x, out = _start("binary_erosion", input, output, mask)
    element = _element("binary_erosion", x, structure, origin, axes, iterations, mask, border_value)
    return out.give(element.apply(x, False))


def binary_dilation(
    input: ArrayLike,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Integers = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> ROCArray:
    """True where the mirrored structure meets a true element. See `binary_erosion`."""
    name = "binary_dilation"
    x, out = _start(name, input, output, mask)
    element = _element(name, x, structure, origin, axes, iterations, mask, border_value)
    return out.give(element.apply(x, True))


def binary_opening(
    input: ArrayLike,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Integers = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> ROCArray:
    """An erosion and then a dilation, which removes what is thinner than the structure."""
    x, out = _start("binary_opening", input, output, mask)
    element = _element("binary_opening", x, structure, origin, axes, iterations, mask, border_value)
    return out.give(element.apply(element.apply(x, False), True))


def binary_closing(
    input: ArrayLike,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Integers = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> ROCArray:
    """A dilation and then an erosion, which fills gaps thinner than the structure."""
    x, out = _start("binary_closing", input, output, mask)
    element = _element("binary_closing", x, structure, origin, axes, iterations, mask, border_value)
    return out.give(element.apply(element.apply(x, True), False))


def binary_propagation(
    input: ArrayLike,
    structure: Any = None,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """A dilation within the mask, repeated until nothing changes."""
    x, out = _start("binary_propagation", input, output, mask)
    element = _element("binary_propagation", x, structure, origin, axes, -1, mask, border_value)
    return out.give(element.apply(x, True))


def binary_fill_holes(
    input: ArrayLike,
    structure: Any = None,
    output: Any = None,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray | None:
    """True but where false elements lead to the border. None if `output` is an array."""
    x, out = _start("binary_fill_holes", input, output)
    element = _element("binary_fill_holes", x, structure, origin, axes, -1, ~x, 1)
    result = out.give(~element.apply(zeros_like(x), True))
    return result if out.array is None else None


def binary_hit_or_miss(
    input: ArrayLike,
    structure1: Any = None,
    structure2: Any = None,
    output: Any = None,
    origin1: Integers = 0,
    origin2: Integers | None = None,
    *,
    axes: Axes = None,
) -> ROCArray | None:
    """True where `structure1` lies on true elements, and `structure2` on false ones.

    It gives None if `output` is an array.
    """
    name = "binary_hit_or_miss"
    x, out = _start(name, input, output)
    count = len(chosen_axes(name, axes, x.ndim))
    hits = generate_binary_structure(count, 1) if structure1 is None else structure1
    misses = ~on_host(name, hits, bool) if structure2 is None else structure2
    origin1 = each_axis(name, "origin1", origin1, count)
    hit = _element(name, x, hits, origin1, axes)
    miss = _element(name, x, misses, origin1 if origin2 is None else origin2, axes, border_value=1)
    result = out.give(hit.once(x, False) & miss.once(~x, False))
    return result if out.array is None else None
