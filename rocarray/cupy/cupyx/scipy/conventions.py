"""The functions that CuPy's programs call otherwise than SciPy's do."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.cupy.cupyx.scipy.plans import taking_plans
from rocarray.functions.arguments import as_arrays, common_device

_Function = Callable[..., Any]


def _shape_as_structure(function: _Function) -> _Function:
    """A size, or a tuple of one for each axis, stands for a box of ones."""

    def call(input: Any, structure: Any = None, *args: Any, **options: Any) -> Any:
        rank = xp.ndim(input) if options.get("axes") is None else np.size(options["axes"])
        shape = (structure,) * rank if isinstance(structure, numbers.Integral) else structure
        is_shape = isinstance(shape, tuple) and len(shape) == rank
        if is_shape and all(isinstance(each, numbers.Integral) for each in shape):
            structure = np.ones(shape, bool)
        return function(input, structure, *args, **options)

    return call


def _structure_on_device(function: _Function) -> _Function:
    def call(*args: Any, **options: Any) -> Any:
        found = function(*args, **options)
        device = common_device(function.__name__, *args, *options.values())
        if isinstance(found, tuple):  # with its origin
            return xp.asarray(found[0], device=device), found[1]
        return xp.asarray(found, device=device)

    return call


def _affine_hints(function: _Function) -> _Function:
    """Coordinates are always in float64, and no texture is needed for the same result."""

    def call(
        *args: Any, texture_memory: bool = False, float64_coords: bool = False, **options: Any
    ) -> Any:
        return function(*args, **options)

    return call


def _distance_options(function: _Function) -> _Function:
    """`block_params` tunes CuPy's own kernel."""

    def call(
        image: Any,
        sampling: Any = None,
        return_distances: bool = True,
        return_indices: bool = False,
        distances: Any = None,
        indices: Any = None,
        *,
        block_params: Any = None,
        float64_distances: bool = True,
    ) -> Any:
        wanted = (sampling, return_distances, return_indices)
        if float64_distances or not return_distances:
            return function(image, *wanted, distances, indices)
        is_fit = isinstance(distances, xp.ROCArray) and distances.dtype == xp.float32
        if distances is not None and not (is_fit and distances.shape == xp.shape(image)):
            raise RuntimeError(
                "distance_transform_edt: with float64_distances=False, distances must be a float32 "
                f"array of shape {xp.shape(image)} on the device"
            )
        found = function(image, *wanted, None, indices)
        lengths, places = found if isinstance(found, tuple) else (found, None)
        if distances is not None:
            distances[...] = lengths
            return places
        lengths = lengths.astype(xp.float32)
        return lengths if places is None else (lengths, places)

    return _renamed("input", "image")(call)


def _renamed(theirs: str, ours: str) -> Callable[[_Function], _Function]:
    def adapt(function: _Function) -> _Function:
        def call(*args: Any, **options: Any) -> Any:
            if theirs in options and ours not in options:
                options[ours] = options.pop(theirs)
            return function(*args, **options)

        return call

    return adapt


def _older_tolerances(function: _Function) -> _Function:
    """CuPy 13 has `tol` for `rtol`, and None for no `atol`."""

    def call(*args: Any, **options: Any) -> Any:
        if options.get("atol", 0) is None:
            del options["atol"]
        return function(*args, **options)

    return _renamed("tol", "rtol")(call)


def _stacked_vectors(function: _Function) -> _Function:
    """Beside a stack of matrices, CuPy takes a b of one axis less for a vector to each."""

    def call(a: Any, b: Any, *args: Any, **options: Any) -> Any:
        a, b = as_arrays(function.__name__, a, b)
        if a.ndim < 3 or b.shape != a.shape[:-1]:
            return function(a, b, *args, **options)
        if b.shape[-2] == b.shape[-1]:
            raise ValueError(
                f"{function.__name__}: beside a of shape {a.shape}, b of shape {b.shape} is "
                "vectors to CuPy and matrices to SciPy; pass b[..., None] or b[None] to say which"
            )
        return function(a, b[..., None], *args, **options)[..., 0]

    return call


def _unambiguous_state(function: _Function) -> _Function:
    """CuPy's `zi` is longer than SciPy's, and so refused, unless b or a is a single number."""

    def call(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
        if zi is not None and min(xp.size(b), xp.size(a)) == 1:
            raise ValueError(
                "lfilter: where b or a has one coefficient, zi may be CuPy's past samples or "
                "SciPy's state, which have one shape. Call rocarray.scipy.signal.lfilter, with a "
                "zi from lfiltic, lfilter_zi or an earlier call"
            )
        return function(b, a, x, axis, zi)

    return call


def _ascending(function: _Function) -> _Function:
    """CuPy sorts the values even where no vectors come with them."""

    def call(*args: Any, **options: Any) -> Any:
        found = function(*args, **options)
        return found if isinstance(found, tuple) else xp.sort(found)

    return _renamed("a", "A")(call)


_MORPHOLOGY = "binary_closing binary_dilation binary_erosion binary_opening"
_TRANSFORMS = """fft fft2 fftn hfft hfft2 hfftn ifft ifft2 ifftn ihfft ihfft2 ihfftn irfft irfft2
irfftn rfft rfft2 rfftn"""
_ADAPTERS = {
    (part, name): adapter
    for part, names, adapter in (
        ("fft", _TRANSFORMS, taking_plans),
        ("linalg", "expm", _renamed("a", "A")),
        ("linalg", "solve_triangular", _stacked_vectors),
        ("ndimage", "affine_transform", _affine_hints),
        ("ndimage", _MORPHOLOGY, _shape_as_structure),
        ("ndimage", "distance_transform_edt", _distance_options),
        ("ndimage", "generate_binary_structure iterate_structure", _structure_on_device),
        ("signal", "lfilter", _unambiguous_state),
        ("sparse.linalg", "cg gmres minres", _older_tolerances),
        ("sparse.linalg", "eigsh", _ascending),
        ("sparse.linalg", "svds", _renamed("a", "A")),
    )
    for name in names.split()
}


def as_cupys(part: str, name: str, found: Any) -> Any:
    """What `cupyx.scipy` gives for this name of `rocarray.scipy`."""
    if (part, name) not in _ADAPTERS:
        return found
    adapted = functools.wraps(found)(_ADAPTERS[part, name](found))
    adapted.__module__ = f"cupyx.scipy.{part}"  # where a pickle finds it
    return adapted
