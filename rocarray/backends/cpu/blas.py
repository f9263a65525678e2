"""The cpu device's vendor library: the BLAS inside NumPy, on the device's own memory."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.backends.forking import between_forks
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.gemm import Gemm, MatrixLayout


def host_view(
    address: int, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]
) -> npt.NDArray[Any]:
    """A NumPy array over memory that it does not own. `strides` count elements."""
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": dtype.str,
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


class HostBlas:
    name = "NumPy's BLAS"

    def supports(self, dtype: DType) -> bool:
        return dtypes.kind(dtype) in "fc" and not dtypes.is_half(dtype)

    def gemm(self, call: Gemm) -> Callable[..., None]:
        return functools.partial(_multiply, call)


def _multiply(call: Gemm, c: int, a: int, b: int, _stream: int) -> None:
    def matrices(address: int, rows: int, columns: int, at: MatrixLayout) -> npt.NDArray[Any]:
        strides = (1, at.pitch) if at.transposed else (at.pitch, 1)
        shape = (call.batch, rows, columns)
        return host_view(address, call.dtype, shape, (at.batch_stride, *strides))

    out = matrices(c, call.m, call.n, MatrixLayout(False, call.n, call.m * call.n))
    left, right = matrices(a, call.m, call.k, call.a), matrices(b, call.k, call.n, call.b)
    with np.errstate(all="ignore"):
        between_forks(np.matmul, left, right, out)
