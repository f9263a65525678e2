"""Finding hipSOLVER."""

from __future__ import annotations

from rocarray.backends.errors import DeviceUnavailableError
from rocarray.backends.gpu.solver import SolverLibrary
from rocarray.backends.hip.bindings import runtime_version
from rocarray.backends.hip.blas import load_hipblas
from rocarray.backends.hip.libraries import open_library

_STATUSES = {
    1: "NOT_INITIALIZED",
    2: "ALLOC_FAILED",
    3: "INVALID_VALUE",
    4: "MAPPING_ERROR",
    5: "EXECUTION_FAILED",
    6: "INTERNAL_ERROR",
    7: "NOT_SUPPORTED",
    8: "ARCH_MISMATCH",
    9: "HANDLE_IS_NULLPTR",
    10: "INVALID_ENUM",
    11: "UNKNOWN",
}


def load_hipsolver(arch: str) -> SolverLibrary:
    """hipSOLVER, if the rocBLAS under it can serve this chip without aborting the process."""
    try:
        functions = open_library("hipsolver")
        blas = load_hipblas(arch)
    except DeviceUnavailableError as error:
        raise DeviceUnavailableError(f"hipSOLVER cannot be used: {error}") from None
    return SolverLibrary(
        name="hipSOLVER",
        functions=functions,
        prefix="hipsolverDn",
        statuses=_STATUSES,
        blas=blas,
        blas_functions=open_library("hipblas"),
        blas_prefix="hipblas",
        lower=122,
        eigen_modes=(201, 202),
        counts_bytes=runtime_version() < 7 * 10**7,
    )
