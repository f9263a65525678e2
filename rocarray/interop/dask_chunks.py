"""ROCArray as the chunks of Dask's arrays, and "rocarray" as one of their back ends."""

from __future__ import annotations

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import backends, dispatch

from rocarray.core.array import ROCArray
from rocarray.functions.creation import asarray, empty, full
from rocarray.functions.host_arrays import asnumpy


def _creation(name: str, prototype: str) -> Any:
    """Dask's own function, told by its argument `prototype` what the chunks are to be."""

    def create(*arguments: Any, **options: Any) -> Any:
        if options.get(prototype) is None:
            options[prototype] = empty(())
        with dask.config.set({"array.backend": "numpy"}):
            return getattr(da, name)(*arguments, **options)

    return staticmethod(create)


def _no_random(_backend: object) -> Any:
    raise NotImplementedError(
        "dask.array.random has no rocarray back end. Draw with the numpy one and call "
        "to_backend('rocarray'), or call rocarray.random.default_rng inside map_blocks."
    )


class Backend(backends.ArrayBackendEntrypoint):  # type: ignore[misc]
    ones, zeros = _creation("ones", "meta"), _creation("zeros", "meta")
    empty, full = _creation("empty", "meta"), _creation("full", "meta")
    arange = _creation("arange", "like")
    RandomState = default_bit_generator = property(_no_random)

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


def register() -> None:
    """The functions without a line here reach ours through NumPy's protocols."""
    da.register_chunk_type(ROCArray)
    backends.array_creation_dispatch.register_backend("rocarray", Backend())
    dispatch.to_numpy_dispatch.register(ROCArray, asnumpy)
    dispatch.empty_lookup.register(ROCArray, empty)
    dispatch.numel_lookup.register(ROCArray, _element_count)
    dispatch.nannumel_lookup.register(ROCArray, dispatch.nannumel_lookup.dispatch(np.ndarray))
    dispatch.percentile_lookup.register(ROCArray, dispatch.percentile_lookup.dispatch(np.ndarray))
