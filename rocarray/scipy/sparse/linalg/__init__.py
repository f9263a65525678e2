"""Iterative solvers, for sparse and dense matrices and for operators."""

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.scipy.sparse.linalg.least_squares import lsqr
from rocarray.scipy.sparse.linalg.operators import LinearOperator, aslinearoperator
from rocarray.scipy.sparse.linalg.spectra import ArpackNoConvergence, eigsh, norm, svds
from rocarray.scipy.sparse.linalg.systems import bicgstab, cg, gmres, minres
from rocarray.scipy.sparse.powers import matrix_power

__all__ = [
    *("ArpackNoConvergence", "LinearOperator", "aslinearoperator", "bicgstab", "cg", "eigsh"),
    *("gmres", "lsqr", "matrix_power", "minres", "norm", "svds"),
]
__getattr__ = _refusal("sparse.linalg")


def __dir__() -> list[str]:
    return __all__
