"""Tells Dask about ROCArray, part by part as it is imported, whichever library comes first."""

from __future__ import annotations

from typing import Any

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.functions.creation import asarray
from rocarray.interop.late_imports import after_import
from rocarray.ir import dtypes


def _register_token() -> None:
    from dask.tokenize import normalize_token

    def token(x: ROCArray) -> Any:
        return "rocarray", x.dtype.name, x.shape, normalize_token(_host_bytes(x))

    normalize_token.register(ROCArray, token)


def _register_size() -> None:
    from dask.sizeof import sizeof

    def stored_bytes(x: ROCArray) -> int:
        low, high = x._layout.low, x._layout.high
        return min(x.nbytes, high - low)  # a broadcast view has more elements than memory

    sizeof.register(ROCArray, stored_bytes)


def _host_bytes(x: ROCArray) -> Any:
    return x.get().reshape(-1).view(np.uint8)


def _register_serializers() -> None:
    from distributed.protocol import dask_deserialize, dask_serialize

    def serialize(x: ROCArray) -> tuple[dict[str, Any], list[Any]]:
        return {"dtype": x.dtype.name, "shape": x.shape}, [_host_bytes(x).data]

    def deserialize(header: dict[str, Any], frames: list[Any]) -> ROCArray:
        data = frames[0] if len(frames) == 1 else b"".join(frames)
        dtype = dtypes.as_dtype("deserialize", header["dtype"])
        return asarray(np.frombuffer(data, dtype).reshape(header["shape"]))

    dask_serialize.register(ROCArray, serialize)
    dask_deserialize.register(ROCArray, deserialize)


def _register_chunks() -> None:
    from rocarray.interop import dask_chunks

    dask_chunks.register()


after_import("dask.tokenize", _register_token)
after_import("dask.sizeof", _register_size)
after_import("dask.array", _register_chunks)
after_import("distributed.protocol", _register_serializers)
