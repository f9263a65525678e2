"""Finding hipBLAS, and deciding whether it is safe to call."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path

from rocarray.backends.errors import DeviceUnavailableError
from rocarray.backends.gpu.blas import BlasLibrary
from rocarray.backends.hip.libraries import open_library

# A dictionary, because setdefault is atomic.
_claims: dict[str, str] = {}


class _SymbolInfo(ctypes.Structure):
    """What `dladdr` fills in."""

    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def _rocblas_file() -> Path | None:
    """The rocBLAS that hipBLAS is linked to, as the loader names it: links are not followed."""
    symbol = getattr(open_library("hipblas"), "rocblas_initialize", None)
    info = _SymbolInfo()
    if symbol is None or not ctypes.CDLL(None).dladdr(symbol, ctypes.byref(info)):
        return None
    return Path(os.fsdecode(info.file))


def _first_existing(candidates: Iterable[Path]) -> Path | None:
    return next((path for path in candidates if os.access(path, os.R_OK)), None)


def rocblas_kernel_folder() -> Path | None:
    """Where rocBLAS looks for its kernels. It tries no other folder if this one lacks a chip."""
    if (override := os.environ.get("ROCBLAS_TENSILE_LIBPATH")) is not None:
        return _first_existing([Path(f"{override}/")])
    file = _rocblas_file()
    if file is None:
        return None
    # Debian puts `5`, or earlier `4.4.1`, between the two names, and several can be installed.
    major = file.name.partition(".so.")[2].partition(".")[0]
    debian = [file.parent / f"rocblas/{major}/library"] if major else []
    debian += file.parent.glob(f"rocblas/{major}.*/library")
    upstream = (
        *("../../Tensile/library", "library", "../rocblas/library", "../Tensile/library"),
        "rocblas/library",
    )
    return _first_existing([*debian, *(file.parent / place for place in upstream)])


def rocblas_has_kernels(arch: str) -> bool:
    """Whether rocBLAS can serve a chip, named with or without its features.

    This repeats rocBLAS's search for an index of kernels, which aborts the process if it fails.
    """
    top = rocblas_kernel_folder()
    if top is None:
        return False
    chip, *features = arch.split(":")
    own = [f"{chip}-{feature}" for feature in features if feature.startswith("xnack")]
    folder = _first_existing(top / name for name in (*own, chip)) or top

    def has(pattern: str) -> bool:
        return _first_existing(folder.glob(pattern)) is not None

    if has(f"TensileLibrary_lazy_{chip}.*") or has(f"TensileLibrary_{chip}.[dy]a*"):
        return True
    # One index for all chips says nothing of this one; its code objects do.
    return has("TensileLibrary.[dy]a*") and has(f"*{chip}[.-]*co")


def _claim_rocblas(chip: str) -> None:
    """Let only one kind of chip use rocBLAS in this process: the first that asks.

    Up to ROCm 7.2 at least, rocBLAS keeps the first chip's index of kernels for every GPU, and
    the others get failures or wrong products.
    """
    first = _claims.setdefault("rocblas", chip)
    if first != chip:
        raise DeviceUnavailableError(f"rocBLAS serves {first} in this process, so not {chip}")


def load_hipblas(arch: str) -> BlasLibrary:
    """hipBLAS, through ctypes: hip-python 10 cannot reach the right GemmEx of hipBLAS 2."""
    library = open_library("hipblas")
    chip = arch.partition(":")[0]
    if not rocblas_has_kernels(arch):
        raise DeviceUnavailableError(f"the installed rocBLAS has no kernels for {chip}")
    _claim_rocblas(chip)
    # hipBLAS 2 takes today's enums in the _v2 function; hipBLAS 3 dropped the suffix.
    gemm = getattr(library, "hipblasGemmStridedBatchedEx_v2", None)
    library.hipblasStatusToString.restype = ctypes.c_char_p
    return BlasLibrary(
        name="hipBLAS",
        create=library.hipblasCreate,
        set_stream=library.hipblasSetStream,
        gemm=gemm or library.hipblasGemmStridedBatchedEx,
        operations=(111, 112),
        compute_types=(2, 7),
        default_algorithm=160,
        status_name=lambda status: library.hipblasStatusToString(status).decode(),
    )
