"""What the public functions ask of a device's solver, and the choice of that solver."""

from __future__ import annotations

from typing import Protocol

from rocarray import interrupts
from rocarray.backends.errors import DeviceError, DeviceUnavailableError
from rocarray.core.array import ROCArray
from rocarray.linalg.host import HostRoutines
from rocarray.linalg.matrices import Matrices, Solve
from rocarray.linalg.vendor import VendorRoutines


class Routines(Protocol):
    """Factorizations of one stack that is not empty, in single or double precision.

    Results are new arrays with any strides. `info` is not 0 for a matrix that failed.
    """

    def cholesky(self) -> tuple[ROCArray, ROCArray]:
        """Matrices whose lower triangle is the factor, and `info`."""

    def solver(self) -> Solve:
        """It may queue the factorization, which then runs while the right-hand sides are made."""

    def lu(self) -> tuple[ROCArray, ROCArray]:
        """L below U, and the pivots, which count from 0."""

    def substitute(self, pivots: ROCArray, b: ROCArray) -> None:
        """Take the matrices for what `lu` gives, and solve in a dense, column-major b."""

    def det(self) -> ROCArray: ...

    def slogdet(self) -> tuple[ROCArray, ROCArray]: ...

    def qr(self, columns: int) -> tuple[ROCArray, ROCArray]:
        """That many columns of Q, and matrices whose upper triangle is R."""

    def reflectors(self) -> tuple[ROCArray, ROCArray]:
        """Matrices with R above Householder's vectors, and the factors tau of those."""

    def eigh(self, vectors: bool) -> tuple[ROCArray, ...]:
        """`info`, the rising eigenvalues of the lower triangle and, if asked, the vectors."""

    def svd(self, columns: int) -> tuple[ROCArray, ...]:
        """For M >= N: `info`, the values and, unless `columns` is 0, that many of U, and V^H."""

    def eig(self, vectors: bool) -> tuple[ROCArray, ...]:
        """`info`, the complex eigenvalues and, if asked, the vectors."""


def routines(x: Matrices) -> Routines:
    try:
        try:
            solver = x.device.backend.solver()
        except MemoryError as error:  # the pool may hold what its handle needs
            interrupts.pass_on(error)
            x.device.pool.release()
            solver = x.device.backend.solver()
    except (DeviceUnavailableError, DeviceError, MemoryError) as error:
        interrupts.pass_on(error)
        raise type(error)(f"{x.operation} on {x.device}: {error}") from None
    return HostRoutines(x) if solver is None else VendorRoutines(x, solver)
