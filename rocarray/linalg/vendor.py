"""The one planner for hipSOLVER and cuSOLVER: which routine, in which batches, with what memory."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from rocarray import interrupts
from rocarray.backends.base import Solver
from rocarray.backends.errors import DeviceError
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch
from rocarray.core.terms import Scalar, Term, Value
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.gemm import BLAS_MAX
from rocarray.ir.layout import dense_strides
from rocarray.linalg import own_kernels
from rocarray.linalg.host import eig_through_host
from rocarray.linalg.matrices import Matrices, Solve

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
        number, dtype = self._x.number, self._x.dtype
        largest = min(_SIDE_PER_MATRIX * number, _LARGEST_SIDES[routine])
        return number > 1 and self._n <= largest and self._solver.has(f"{routine}Batched", dtype)

    def _suits_own_kernels(self, columns: int) -> bool:
        number, sides = self._x.number, (self._m, max(self._n, columns))
        return (
            number > 1
            and sides[0] * sides[1] <= _OWN_ELEMENTS_PER_MATRIX * number
            and all(map(int.__le__, sorted(sides), _OWN_LARGEST_SIDES))
        )

    def _run(self, routine: str, arrays: dict[str, ROCArray], **sizes: Any) -> ROCArray:
        """Call a routine on every matrix, and give `info`."""
        info, queue = self._prepare(routine, arrays, **sizes)
        queue()
        return info

    def _prepare(
        self, routine: str, arrays: dict[str, ROCArray], **sizes: Any
    ) -> tuple[ROCArray, Callable[[], None]]:
        """`info`, and what queues the calls. Each array is dense, with an equal share for each."""
        x, solver = self._x, self._solver
        operation, device, dtype, number = x.operation, x.device, x.dtype, x.number
        layouts = [array._layout for array in arrays.values()]
        nbytes = sum([each.nbytes for each in layouts])
        if max([each.size for each in layouts]) // number > BLAS_MAX:
            raise ValueError(
                f"{operation}: shape {x.shape} needs a matrix of more than 2**31 - 1 elements, "
                f"which {solver.name} cannot index"
            )
        batch = 1
        if routine.endswith("Batched"):
            batch = min(_MAX_BATCH, max(1, _MAX_BATCH_BYTES * number // nbytes))
        info = x.new(dtype=dtypes.int32)
        names, written = (*arrays, "info"), (*arrays.values(), info)
        steps = [each.nbytes // number for each in (*layouts, info._layout)]
        sizes = {"m": self._m, "n": self._n, **sizes}
        # By a call's count: the last batch may be shorter, and nothing promises that it needs less.
        needs: dict[int, dict[str, int]] = {}

        def arguments(first: int, addresses: tuple[int, ...]) -> dict[str, Any]:
            shares = zip(names, addresses, steps, strict=True)
            places = {name: address + first * step for name, address, step in shares}
            return {**sizes, "count": min(batch, number - first), **places}

        def ask(*addresses: int) -> None:
            for first in (0, (number - 1) // batch * batch):
                if (count := min(batch, number - first)) not in needs:
                    needs[count] = solver.workspace(routine, dtype, arguments(first, addresses))

        def most(what: str) -> int:
            return max([each.get(what, 0) for each in needs.values()])

        def run(work: int, *addresses: int) -> None:
            self._host_work = ctypes.create_string_buffer(most("host_bytes"))
            memory = {"work": work, "host_work": ctypes.addressof(self._host_work)}
            for first in range(0, number, batch):
                call = arguments(first, addresses)
                solver.call(routine, dtype, call | needs[call["count"]] | memory, device.stream)

        def start(*addresses: int) -> None:
            name, work = f"{solver.provider(routine)} {routine}", functools.partial(run, *addresses)
            device.submit(name, nbytes, work, uses_handle=True)

        self._launch(ask, written)
        scratch = storage.new_array(operation, device, dtypes.uint8, (most("device_bytes") or 1,))
        return info, functools.partial(self._launch, start, (scratch, *written))

    def _launch(self, plan: Plan, arrays: tuple[ROCArray, ...]) -> None:
        try:
            launch(plan, (), arrays)
        except (DeviceError, MemoryError) as error:
            interrupts.pass_on(error)
            prefix = f"{self._x.operation}: "
            raise type(error)(prefix + str(error).removeprefix(prefix)) from None

    def _best(self, routine: str, arrays: dict[str, ROCArray]) -> str:
        """The routine or its batched form, whose lists of addresses are then added to `arrays`."""
        if not self._batches(routine):
            return routine
        for name in ("a", "b"):
            if name in arrays and f"{name}_list" not in arrays:
                arrays[f"{name}_list"] = own_kernels.addresses(self._x, arrays[name])
        return f"{routine}Batched"

    def cholesky(self) -> tuple[ROCArray, ROCArray]:
        arrays = {"a": self._x.by_columns()}
        return arrays["a"], self._run(self._best("potrf", arrays), arrays)

    def _lu(self) -> tuple[dict[str, ROCArray], ROCArray]:
        arrays = {"a": self._x.by_columns(), "pivots": self._x.new(self._n, dtype=dtypes.int32)}
        return arrays, self._run(self._best("getrf", arrays), arrays)

    def _determinants(self) -> tuple[ROCArray, ...]:
        factors, _ = self._lu()
        return own_kernels.determinants(self._x, factors["a"], factors["pivots"])

    def solver(self) -> Solve:
        factors, info = self._lu()

        def solve(b: ROCArray, check: Callable[[ROCArray], None]) -> None:
            arrays = {**factors, "b": b}
            _, queue = self._prepare(self._best("getrs", arrays), arrays, k=b.shape[-1])
            check(info)
            queue()

        return solve

    def lu(self) -> tuple[ROCArray, ROCArray]:
        factors, _ = self._lu()
        return factors["a"], factors["pivots"] - 1

    def substitute(self, pivots: ROCArray, b: ROCArray) -> None:
        counted = (pivots + 1).astype(dtypes.int32, "C")
        arrays = {"a": self._x.by_columns(), "pivots": counted, "b": b}
        self._run(self._best("getrs", arrays), arrays, k=b.shape[-1])

    def det(self) -> ROCArray:
        return self._determinants()[0]

    def slogdet(self) -> tuple[ROCArray, ROCArray]:
        _, sign, logarithm = self._determinants()
        return sign, logarithm

    def qr(self, columns: int) -> tuple[ROCArray, ROCArray]:
        x, steps = self._x, min(self._m, self._n)
        if self._suits_own_kernels(columns):
            return own_kernels.qr(x, columns)
        (a, tau), q = self.reflectors(), x.new(columns, self._m).mT
        evaluation.store(x.operation, q[..., :steps], a[..., :steps])
        evaluation.store(x.operation, q[..., steps:], Scalar(0, x.dtype))
        self._run("orgqr", {"a": q, "tau": tau}, n=columns, k=steps)
        return q, a[..., :columns, :]

    def reflectors(self) -> tuple[ROCArray, ROCArray]:
        a, tau = self._x.by_columns(), self._x.new(min(self._m, self._n))
        self._run("geqrf", {"a": a, "tau": tau})
        return a, tau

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
