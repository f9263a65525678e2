"""The LAPACK inside NumPy: the cpu device's solver, and `eig` for a GPU whose solver lacks it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.backends.cpu.blas import host_view
from rocarray.backends.forking import between_forks
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.core.transfer import upload
from rocarray.ir import dtypes
from rocarray.linalg.matrices import Matrices, Solve


def _lapack(name: str, count: int, *arrays: npt.NDArray[Any]) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, arrays[:1])(*arrays)[slice(2) if count == 2 else 0]


#: NumPy does not offer these, so they come from SciPy, which rocarray.scipy needs.
_SCIPYS: dict[str, Callable[..., Any]] = {
    name: np.vectorize(functools.partial(_lapack, name, count), signature=signature)
    for name, count, signature in (
        ("getrf", 2, "(n,n)->(n,n),(n)"),
        ("getrs", 1, "(n,n),(n),(n,k)->(n,k)"),
    )
}


def _apply(
    function: Callable[..., Any],
    inputs: Sequence[npt.NDArray[Any]],
    outputs: Sequence[npt.NDArray[Any]],
    info: npt.NDArray[Any],
) -> None:
    """Store the results for each matrix, or set its `info`."""

    def attempt(place: tuple[int, ...]) -> bool:
        try:
            results = between_forks(function, *(each[place] for each in inputs))
        except np.linalg.LinAlgError:
            return False
        several = results if isinstance(results, tuple) else (results,)
        for out, result in zip(outputs, several, strict=True):
            out[place] = result
        return True

    info[...] = 0
    with np.errstate(all="ignore"):
        if not attempt(()):  # NumPy does not say which matrix failed
            for place in np.ndindex(info.shape):
                info[place] = not attempt(place)


class HostRoutines:
    """See `Routines` for the methods. They work on the cpu device's own memory."""

    def __init__(self, x: Matrices) -> None:
        self._x = x
        self._real = dtypes.real_of(x.dtype)
        self._m, self._n = x.shape[-2:]

    def _run(
        self,
        name: str,
        outputs: Sequence[ROCArray],
        *others: ROCArray,
        updates: bool = False,
        **options: object,
    ) -> ROCArray:
        """Fill `outputs` by NumPy's function of that name, which `updates` them or not.

        Gives `info`.
        """
        x = self._x

        def function(*arrays: npt.NDArray[Any]) -> Any:
            return (_SCIPYS.get(name) or getattr(np.linalg, name))(*arrays, **options)

        matrices, info = x.by_rows(), x.new(dtype=dtypes.int32)
        layouts = [each._layout for each in (info, *outputs, matrices, *others)]

        def start(*addresses: int) -> None:
            flags, *views = (
                host_view(address, each.dtype, each.shape, each.strides)
                for address, each in zip(addresses, layouts, strict=True)
            )
            results, given = views[: len(outputs)], views[len(outputs) :]
            inputs = given + results if updates else given
            work = functools.partial(_apply, function, inputs, results, flags)
            nbytes = sum(each.nbytes for each in (*inputs, *results))
            x.device.submit(f"NumPy's LAPACK {name}", nbytes, work)

        launch(start, (matrices, *others), (info, *outputs))
        return info

    def cholesky(self) -> tuple[ROCArray, ROCArray]:
        factor = self._x.new(self._n, self._n)
        return factor, self._run("cholesky", [factor])

    def solver(self) -> Solve:
        return lambda b, check: check(self._run("solve", [b], updates=True))

    def lu(self) -> tuple[ROCArray, ROCArray]:
        outputs = self._x.new(self._n, self._n), self._x.new(self._n, dtype=dtypes.int32)
        self._run("getrf", outputs)
        return outputs

    def substitute(self, pivots: ROCArray, b: ROCArray) -> None:
        self._run("getrs", [b], pivots.astype(dtypes.int32, "C"), updates=True)

    def det(self) -> ROCArray:
        out = self._x.new()
        self._run("det", [out])
        return out

    def slogdet(self) -> tuple[ROCArray, ROCArray]:
        outputs = self._x.new(), self._x.new(dtype=self._real)
        self._run("slogdet", outputs)
        return outputs

    def qr(self, columns: int) -> tuple[ROCArray, ROCArray]:
        outputs = self._x.new(self._m, columns), self._x.new(columns, self._n)
        self._run("qr", outputs, mode="complete" if columns == self._m else "reduced")
        return outputs

    def reflectors(self) -> tuple[ROCArray, ROCArray]:
        mirrored, tau = self._x.new(self._n, self._m), self._x.new(min(self._m, self._n))
        self._run("qr", [mirrored, tau], mode="raw")
        return mirrored.mT, tau

    def eigh(self, vectors: bool) -> tuple[ROCArray, ...]:
        outputs = [self._x.new(self._n, dtype=self._real)]
        if vectors:
            outputs.append(self._x.new(self._n, self._n))
        return self._run("eigh" if vectors else "eigvalsh", outputs), *outputs

    def svd(self, columns: int) -> tuple[ROCArray, ...]:
        values = self._x.new(self._n, dtype=self._real)
        if not columns:
            return self._run("svdvals", [values]), values
        u, vh = self._x.new(self._m, columns), self._x.new(self._n, self._n)
        return self._run("svd", [u, values, vh], full_matrices=columns == self._m), values, u, vh

    def eig(self, vectors: bool) -> tuple[ROCArray, ...]:
        dtype = dtypes.complex_of(self._x.dtype)
        outputs = [self._x.new(self._n, dtype=dtype)]
        if vectors:
            outputs.append(self._x.new(self._n, self._n, dtype=dtype))
        return self._run("eig" if vectors else "eigvals", outputs), *outputs


def eig_through_host(x: Matrices, vectors: bool) -> tuple[ROCArray, ...]:
    """`Routines.eig` for matrices on a GPU, by copying them to the host and the results back."""
    matrices, info = x.by_rows().get(), np.empty(x.batch, np.int32)
    shapes = (x.shape[:-1], x.shape) if vectors else (x.shape[:-1],)
    outputs = [np.empty(shape, dtypes.complex_of(x.dtype)) for shape in shapes]
    function: Callable[..., Any] = np.linalg.eig if vectors else np.linalg.eigvals
    x.device.submit(
        f"NumPy's LAPACK {function.__name__}, on the host",
        sum(each.nbytes for each in (matrices, *outputs)),
        lambda: _apply(function, [matrices], outputs, info),
    )
    return tuple(upload(x.operation, each, x.device) for each in (info, *outputs))
