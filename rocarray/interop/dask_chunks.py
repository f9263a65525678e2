"""ROCArray as the chunks of Dask's arrays, and "rocarray" as one of their back ends."""

from __future__ import annotations

import functools
import sys
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import backends, dispatch, routines

from rocarray.core.array import ROCArray
from rocarray.functions.creation import asarray, empty, full
from rocarray.functions.host_arrays import asnumpy
from rocarray.functions.joining import stack
from rocarray.functions.masks import nonzero
from rocarray.ir.layout import Shape, dense_strides


def _creation(name: str, prototype: str) -> Any:
    """Dask's own function, told by its argument `prototype` what the chunks are to be."""

    def create(*arguments: Any, **options: Any) -> Any:
        if options.get(prototype) is None:
            options[prototype] = empty(())
        with dask.config.set({"array.backend": "numpy"}):
            return getattr(da, name)(*arguments, **options)

    return staticmethod(create)


def _of_random(name: str) -> Any:
    """Through the namespace, which loads `rocarray.random` on first use."""
    return property(lambda _backend: getattr(sys.modules["rocarray"].random, name))


class Backend(backends.ArrayBackendEntrypoint):  # type: ignore[misc]
    ones, zeros = _creation("ones", "meta"), _creation("zeros", "meta")
    empty, full = _creation("empty", "meta"), _creation("full", "meta")
    arange = _creation("arange", "like")
    RandomState, default_bit_generator = _of_random("RandomState"), _of_random("BitGenerator")

    @classmethod
    def to_backend_dispatch(cls) -> Any:
        return asarray

    @classmethod
    def to_backend(cls, data: Any, **options: Any) -> Any:
        return data if isinstance(data._meta, ROCArray) else data.map_blocks(asarray, **options)


def _element_count(x: ROCArray, axis: Any = None, keepdims: bool = False, **options: Any) -> Any:
    """What Dask divides a sum by. Its own is a NumPy array, which it would join with ours."""
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis) % max(x.ndim, 1)
    kept = [1 if each in axes else extent for each, extent in enumerate(x.shape)]
    shape = kept if keepdims else [n for each, n in enumerate(kept) if each not in axes]
    count = np.prod([x.shape[each] for each in axes])
    dtype = options.get("dtype", np.float64)
    return full(shape, count, dtype=dtype, device=x.device)


def _places(flat: ROCArray, shape: Shape, block_info: Any = None) -> ROCArray:
    """The rows of `argwhere` that fall in one chunk of the flattened array."""
    found = nonzero(flat)[0] + block_info[0]["array-location"][0][0]
    steps = zip(dense_strides(shape), shape, strict=True)
    return stack([found // max(step, 1) % max(extent, 1) for step, extent in steps], axis=1)


_own_argwhere = routines.argwhere


@functools.wraps(_own_argwhere)
def _argwhere(a: Any) -> Any:
    # Dask's own picks from NumPy arrays of all the indices. `nonzero` and its kin call this one.
    if not isinstance(getattr(a, "_meta", None), ROCArray) or not a.ndim or np.isnan(a.size):
        return _own_argwhere(a)
    flat, meta = a.ravel(), empty((0, 0), np.intp, device=a._meta.device)
    chunks = ((np.nan,) * flat.numblocks[0], (a.ndim,))
    return flat.map_blocks(_places, a.shape, chunks=chunks, new_axis=1, meta=meta, dtype=np.intp)


def _computing_samples(apply: Any) -> Any:
    """To learn a draw's dtype, Dask passes one element of each parameter, which is still lazy."""

    def computed(x: Any) -> Any:
        return x.compute() if isinstance(x, da.Array) else x

    @functools.wraps(apply)
    def draw(*given: Any) -> Any:
        *rest, args, options = given
        return apply(*rest, [*map(computed, args)], {n: computed(x) for n, x in options.items()})

    return draw


def register() -> None:
    """The functions without a line here reach ours through NumPy's protocols."""
    da.register_chunk_type(ROCArray)
    da.argwhere = routines.argwhere = _argwhere
    for name in {"_apply_random", "_apply_random_func"} & vars(da.random).keys():
        setattr(da.random, name, _computing_samples(getattr(da.random, name)))
    backends.array_creation_dispatch.register_backend("rocarray", Backend())
    dispatch.to_numpy_dispatch.register(ROCArray, asnumpy)
    dispatch.empty_lookup.register(ROCArray, empty)
    dispatch.numel_lookup.register(ROCArray, _element_count)
    dispatch.nannumel_lookup.register(ROCArray, dispatch.nannumel_lookup.dispatch(np.ndarray))
    dispatch.percentile_lookup.register(ROCArray, dispatch.percentile_lookup.dispatch(np.ndarray))
