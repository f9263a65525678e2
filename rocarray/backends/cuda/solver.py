"""Finding cuSOLVER."""

from __future__ import annotations

from rocarray.backends.cuda.bindings import open_library
from rocarray.backends.gpu.blas import BlasLibrary
from rocarray.backends.gpu.solver import SolverLibrary

_STATUSES = {
    1: "NOT_INITIALIZED",
    2: "ALLOC_FAILED",
    3: "INVALID_VALUE",
    4: "ARCH_MISMATCH",
    5: "MAPPING_ERROR",
    6: "EXECUTION_FAILED",
    7: "INTERNAL_ERROR",
    9: "NOT_SUPPORTED",
}


def load_cusolver(blas: BlasLibrary) -> SolverLibrary:
    return SolverLibrary(
        name="cuSOLVER",
        functions=open_library("cusolver"),
        prefix="cusolverDn",
        statuses=_STATUSES,
        blas=blas,
        blas_functions=open_library("cublas"),
        blas_prefix="cublas",
        lower=0,
        eigen_modes=(0, 1),
    )
