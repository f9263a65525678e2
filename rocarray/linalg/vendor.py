"""The one planner for hipSOLVER and cuSOLVER: which routine, in which batches, with what memory."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from rocarray import interrupts
from rocarray.backends.base import Solver
from rocarray.backends.errors import DeviceError
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.core.terms import Scalar, Term, Value
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.gemm import BLAS_MAX
from rocarray.ir.layout import dense_strides
from rocarray.linalg import own_kernels
from rocarray.linalg.host import eig_through_host
from rocarray.linalg.matrices import Matrices

#: Batched routines put the batch on a short axis of the grid, and count their workspace in an int.
_MAX_BATCH = 65535
_MAX_BATCH_BYTES = 1 << 28
#: A batched routine gives a matrix a block or so, where a call of its own gives it the whole GPU.
#: So the larger the matrices, the more of them it takes for a batch to win, and only up to a side.
_SIDE_PER_MATRIX = 32
#: Jacobi's limit is accuracy: cuSOLVER's was off by 30 eps at 32 rows, and by 1250 eps at 256.
_LARGEST_SIDES = {"potrf": 1024, "getrf": 1024, "getrs": 1024, "syevj": 64}
#: The same for our own kernels, whose threads each walk down whole columns.
_OWN_ELEMENTS_PER_MATRIX = 512
_OWN_LARGEST_SIDES = (128, 4096)

# A real matrix's conjugate eigenvectors come as two real columns, p and q: first p + iq, whose
# eigenvalue x1 has a positive imaginary part, then p - iq. x2 to x4 are three adjacent columns.
_UNPACK = "x1.im > 0 ? {T}{{x3, x4}} : x1.im < 0 ? {T}{{x2, -x3}} : {T}{{x3, 0}}"


class VendorRoutines:
    """See `Routines` for the methods. Keep this object until their results have been waited for."""

    def __init__(self, x: Matrices, solver: Solver) -> None:
        self._x = x
        self._solver = solver
        self._real = dtypes.real_of(x.dtype)
        self._m, self._n = x.shape[-2:]
        self._host_work: ctypes.Array[ctypes.c_char] | None = None

    def _batches(self, routine: str) -> bool:
        """Whether the batched form of a routine is there, and beats a call for each matrix."""
        x = self._x
        largest = min(_SIDE_PER_MATRIX * x.number, _LARGEST_SIDES[routine])
        return (
            x.number > 1 and self._n <= largest and self._solver.has(f"{routine}Batched", x.dtype)
        )

    def _suits_own_kernels(self, columns: int) -> bool:
        number, sides = self._x.number, (self._m, max(self._n, columns))
        return (
            number > 1
            and sides[0] * sides[1] <= _OWN_ELEMENTS_PER_MATRIX * number
            and all(map(int.__le__, sorted(sides), _OWN_LARGEST_SIDES))
        )

    def _run(self, routine: str, arrays: dict[str, ROCArray], **sizes: Any) -> ROCArray:
        """Call a routine on every matrix. Each array is dense, with an equal share for each."""
        x, solver = self._x, self._solver
        operation, device = x.operation, x.device
        nbytes = sum(array.nbytes for array in arrays.values())
        if max(array.size for array in arrays.values()) // x.number > BLAS_MAX:
            raise ValueError(
                f"{operation}: shape {x.shape} needs a matrix of more than 2**31 - 1 elements, "
                f"which {solver.name} cannot index"
            )
        batch = 1
        if routine.endswith("Batched"):
            batch = min(_MAX_BATCH, max(1, _MAX_BATCH_BYTES * x.number // nbytes))
        info = x.new(dtype=dtypes.int32)
        arrays = {**arrays, "info": info}
        steps = {name: array.nbytes // x.number for name, array in arrays.items()}
        # The last batch may be shorter, and nothing promises that it then needs less.
        needs: dict[int, dict[str, int]] = {}

        def arguments(first: int, addresses: tuple[int, ...]) -> dict[str, Any]:
            shares = zip(steps.items(), addresses, strict=True)
            places = {name: address + first * step for (name, step), address in shares}
            count = min(batch, x.number - first)
            return {"m": self._m, "n": self._n, "count": count, **sizes, **places}

        def ask(*addresses: int) -> None:
            for first in (0, (x.number - 1) // batch * batch):
                if (call := arguments(first, addresses))["count"] not in needs:
                    needs[call["count"]] = solver.workspace(routine, x.dtype, call)

        def most(what: str) -> int:
            return max(each.get(what, 0) for each in needs.values())

        def run(work: int, *addresses: int) -> None:
            self._host_work = ctypes.create_string_buffer(most("host_bytes"))
            memory = {"work": work, "host_work": ctypes.addressof(self._host_work)}
            for first in range(0, x.number, batch):
                call = arguments(first, addresses)
                solver.call(routine, x.dtype, call | needs[call["count"]] | memory, device.stream)

        def start(*addresses: int) -> None:
            name, work = f"{solver.provider(routine)} {routine}", functools.partial(run, *addresses)
            device.submit(name, nbytes, work, uses_handle=True)

        try:
            launch(ask, (), list(arrays.values()))
            room = (max(1, most("device_bytes")),)
            scratch = storage.new_array(operation, device, dtypes.uint8, room)
            launch(start, (), [scratch, *arrays.values()])
        except (DeviceError, MemoryError) as error:
            interrupts.pass_on(error)
            raise type(error)(f"{operation}: {str(error).removeprefix(f'{operation}: ')}") from None
        return info

    def _run_best(self, routine: str, arrays: dict[str, ROCArray], **sizes: Any) -> ROCArray:
        """`_run` for a routine whose batched form takes lists of addresses, kept in `arrays`."""
        if not self._batches(routine):
            return self._run(routine, arrays, **sizes)
        for name in ("a", "b"):
            if name in arrays and f"{name}_list" not in arrays:
                arrays[f"{name}_list"] = own_kernels.addresses(self._x, arrays[name])
        return self._run(f"{routine}Batched", arrays, **sizes)

    def cholesky(self) -> tuple[ROCArray, ROCArray]:
        a = self._x.by_columns()
        return a, self._run_best("potrf", {"a": a})

    def _lu(self) -> tuple[dict[str, ROCArray], ROCArray]:
        arrays = {"a": self._x.by_columns(), "pivots": self._x.new(self._n, dtype=dtypes.int32)}
        return arrays, self._run_best("getrf", arrays)

    def _determinants(self) -> tuple[ROCArray, ...]:
        factors, _ = self._lu()
        return own_kernels.determinants(self._x, factors["a"], factors["pivots"])

    def solve(self, b: ROCArray) -> ROCArray:
        factors, info = self._lu()
        self._run_best("getrs", {**factors, "b": b}, k=b.shape[-1])
        return info

    def det(self) -> ROCArray:
        return self._determinants()[0]

    def slogdet(self) -> tuple[ROCArray, ROCArray]:
        _, sign, logarithm = self._determinants()
        return sign, logarithm

    def qr(self, columns: int) -> tuple[ROCArray, ROCArray]:
        x, steps = self._x, min(self._m, self._n)
        if self._suits_own_kernels(columns):
            return own_kernels.qr(x, columns)
        a, tau, q = x.by_columns(), x.new(steps), x.new(columns, self._m).mT
        self._run("geqrf", {"a": a, "tau": tau})
        evaluation.store(x.operation, q[..., :steps], a[..., :steps])
        evaluation.store(x.operation, q[..., steps:], Scalar(0, x.dtype))
        self._run("orgqr", {"a": q, "tau": tau}, n=columns, k=steps)
        return q, a[..., :columns, :]

    def eigh(self, vectors: bool) -> tuple[ROCArray, ...]:
        a, values = self._x.by_columns(), self._x.new(self._n, dtype=self._real)
        routine = "syevjBatched" if self._batches("syevj") else "syevd"
        info = self._run(routine, {"a": a, "w": values}, vectors=vectors)
        return (info, values, a) if vectors else (info, values)

    def svd(self, columns: int) -> tuple[ROCArray, ...]:
        x, n = self._x, self._n
        if self._suits_own_kernels(columns):
            return own_kernels.svd(x, columns)
        values, rwork = x.new(n, dtype=self._real), x.new(n, dtype=self._real)
        arrays = {"a": x.by_columns(), "w": values, "rwork": rwork}
        if not columns:
            return self._run("gesvd", arrays, job=b"N", u=None, v=None), values
        u, vh = x.new(columns, self._m).mT, x.new(n, n).mT
        job = b"A" if columns == self._m else b"S"
        return self._run("gesvd", {**arrays, "u": u, "v": vh}, job=job), values, u, vh

    def eig(self, vectors: bool) -> tuple[ROCArray, ...]:
        x, n = self._x, self._n
        if not self._solver.has("geev", x.dtype):
            return eig_through_host(x, vectors)
        values = x.new(n, dtype=dtypes.complex_of(x.dtype))
        arrays = {"a": x.by_columns(), "w": values}
        if not vectors:
            return self._run("geev", arrays, v=None), values
        # A spare column at each end, so that every column has two neighbours to read.
        room = storage.new_array(x.operation, x.device, x.dtype, ((x.number * n + 2) * n,))
        before, packed, after = (
            storage.view(room, x.shape, dense_strides(x.shape), shift * n).mT for shift in range(3)
        )
        info = self._run("geev", {**arrays, "v": packed}, vectors=True)
        value: Value = packed
        if x.dtype != values.dtype:
            unpack = Formula("unpack", _UNPACK.format(T=dtypes.C_TYPES[values.dtype]))
            value = Term(unpack, values.dtype, (values[..., None, :], before, packed, after))
        return info, values, x._replace(value=value).by_rows()
