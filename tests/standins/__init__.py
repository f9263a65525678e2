"""Strict stand-ins for ROCm's libamdhip64 and libhipblas, for testing the hip back end with no GPU.

hip-python, hiprtc and rocarray run over them unchanged. They compute real results, refuse what
the real libraries refuse or fault on, and run work as late as its stream allows. They are built
against AMD's headers, so they need what `.ci/install-rocm` installs.

    run_python(script, **environment(devices=[Gpu("gfx1201")]))     # one script
    python -m tests.standins -m pytest --devices hip:0               # any Python command
"""

import os
from pathlib import Path
from typing import NamedTuple

from tests.standins import build
from tests.support import run_python


class Gpu(NamedTuple):
    #: As HIP spells it, with any features.
    arch: str
    name: str = "AMD stand-in"
    compute_units: int = 8
    integrated: bool = False
    memory_bytes: int = 16 << 30


#: Wave 64 and wave 32. The first is the larger, and so the default device.
TWO_GPUS = (
    Gpu("gfx942:sramecc+:xnack-", "AMD Instinct MI300X", 304),
    Gpu("gfx1100", "AMD Radeon RX 7900 XTX", 48),
)


def environment(devices=TWO_GPUS, rocblas_archs=None, version=None, hipblas=True, hipsolver=True):
    """The variables under which a new Python process finds the stand-ins as its ROCm.

    devices: `Gpu` records, or just their archs; none is a ROCm that finds no GPU.
    rocblas_archs: the chips that rocBLAS has kernels for; by default those of `devices`.
    version: HIP's, such as "7.0"; by default the real hiprtc's. From 7 on, hipBLAS is version 3.
    hipblas: False leaves hipBLAS, rocBLAS, hipSOLVER and MIOpen out.
    hipsolver: False leaves hipSOLVER out. From version 7.13 on it has geev.

    The stand-ins also obey HIP_VISIBLE_DEVICES, HSA_OVERRIDE_GFX_VERSION and
    ROCBLAS_TENSILE_LIBPATH.
    """
    gpus = [Gpu(each) if isinstance(each, str) else each for each in devices]
    if rocblas_archs is None:
        rocblas_archs = [gpu.arch.partition(":")[0] for gpu in gpus]
    major, minor, patch = [*map(int, (version or build.real_version()).split(".")), 0][:3]
    hipblas_major = (3 if major >= 7 else 2) if hipblas else None
    solver = ("geev" if (major, minor) >= (7, 13) else "old") if hipsolver else None
    # The library imports loader.py, from whatever folder the process runs in.
    search_path = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    return {
        "ROCM_PATH": str(
            build.installation(hipblas_major, tuple(sorted(set(rocblas_archs))), solver)
        ),
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "STANDIN_REAL_ROCM": str(build.real_rocm()),
        "STANDIN_HIP_VERSION": str(major * 10**7 + minor * 10**5 + patch),
        "STANDIN_DEVICES": "".join(
            f"{gpu.name},{gpu.arch},{gpu.compute_units},{gpu.integrated:d},{gpu.memory_bytes};"
            for gpu in gpus
        ),
    }


def run(script, variables=None, **machine):
    """Run a script on the machine that `environment(**machine)` describes."""
    unset = dict.fromkeys(("ROCARRAY_DEVICE", "HIP_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"))
    return run_python(script, **{**unset, **environment(**machine), **(variables or {})})


def assert_passes_inside(name, *options, variables=None, **machine):
    """Run one file of inside/ with pytest."""
    file = str(Path(__file__).parent / "inside" / name)
    arguments = ["-q", "-p", "no:cacheprovider", *options, file]
    result = run(f"import pytest; raise SystemExit(pytest.main({arguments}))", variables, **machine)
    assert result.returncode == 0, result.stdout + result.stderr
