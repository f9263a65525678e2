"""Every function that the back end binds is exported by ROCm's real libraries.

The stand-ins, which are compiled against the same release's headers, check the signatures.
"""

import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import rocarray as xp
from rocarray.backends.gpu import blas, fft, solver
from rocarray.backends.gpu.driver import function_names
from rocarray.backends.hip import bindings, driver, miopen
from rocarray.backends.hip import solver as hipsolver

pytestmark = pytest.mark.slow
SOURCE = "".join(path.read_text() for path in Path(driver.__file__).parent.glob("*.py"))


def exported(name):
    compilers = Path(os.environ["ROCARRAY_TEST_NEW_PYTHON"]).with_name("lib")
    folder = compilers if name in ("amdhip64", "hiprtc") else os.environ["ROCARRAY_TEST_LIBRARIES"]
    file = min(Path(folder).glob(f"lib{name}.so*"))
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", file]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {line.partition("@")[0] for line in listed.split()}


def named_functions_of(module):
    binding = bindings.imported(module)
    words = set(re.findall(rf"\b{module}[A-Z]\w+", SOURCE))
    kind = type(binding.has_symbol)
    return {word for word in words if type(getattr(binding, word, None)) is kind}


def test_the_runtime():
    unstarted = object.__new__(driver.HipDriver)
    unstarted._hip = bindings.imported("hip")
    names = named_functions_of("hip") | set(unstarted.queue_calls().names.values())
    assert len(names) > len(function_names("hip")) + 15
    # hip-python, like the header, means the structure's current revision.
    assert (names | {"hipGetDevicePropertiesR0600"}) - exported("amdhip64") == set()


def test_hiprtc():
    names = named_functions_of("hiprtc")
    assert "hiprtcCompileProgram" in names
    assert names - exported("hiprtc") == set()


def test_hipblas():
    """With the suffix, the plain name would be the one that takes the old enums."""
    names = set(re.findall(r"\bhipblas[A-Z]\w+", SOURCE))
    assert names - exported("hipblas") == {"hipblasGemmStridedBatchedEx_v2"}


def test_hipsolver_and_the_batched_lu_of_hipblas():
    class Recorder:
        def __getattr__(self, name):
            return name

    unstarted = object.__new__(solver.GpuSolver)
    unstarted._library = SimpleNamespace(
        functions=Recorder(), blas_functions=Recorder(), prefix="hipsolverDn", blas_prefix="hipblas"
    )
    names = {unstarted._own("Create"), unstarted._own("SetStream")}
    for name, routine in solver._ROUTINES.items():
        for dtype in (xp.float32, xp.float64, xp.complex64, xp.complex128):
            suffixes = ("", "_bufferSize") if routine.query else ("",)
            names |= {unstarted._function(name, dtype, suffix) for suffix in suffixes}
        if routine.options:
            names |= {unstarted._own(verb + routine.options) for verb in ("Create", "Destroy")}
    # ROCm 7.13 brings these, and `Solver.has` asks first.
    later = {"hipsolverDnXgeev", "hipsolverDnXgeev_bufferSize"}
    assert names - exported("hipsolver") - exported("hipblas") == later


def test_hipfft_and_miopen():
    assert {f"hipfft{name}" for name in ("Create", *fft._ARGUMENTS)} - exported("hipfft") == set()
    assert {f"miopen{name}" for name in miopen._ARGUMENTS} - exported("MIOpen") == set()


def test_our_tables_of_numbers_are_the_headers():
    widths = {"f32": "R_32F", "f64": "R_64F", "f16": "R_16F", "bf16": "R_16BF"}
    widths |= {"c64": "C_32F", "c128": "C_64F"}
    miopen_types = {"f16": "Half", "f32": "Float", "bf16": "BFloat16"}
    claims = {
        **{f"HIPSOLVER_STATUS_{name}": number for number, name in hipsolver._STATUSES.items()},
        **{f"HIPFFT_{name}": number for number, name in enumerate(fft._STATUSES)},
        **{f"HIPFFT_{name.removeprefix('Exec')}": number for name, number in fft._TYPES.values()},
        **{f"HIP_{widths[name]}": number for name, number in blas.DATA_TYPES.items()},
        **{f"miopen{miopen_types[name]}": number for name, number in miopen._DATA_TYPES.items()},
        "miopenStatusAllocFailed": miopen._ALLOC_FAILED,
        "miopenConvolution": miopen._CROSS_CORRELATION,
        "HIP_LAUNCH_PARAM_END": f"(void*){driver.HipDriver.extra_end}",
    }
    del claims["HIPFFT_LICENSE_ERROR"]  # cuFFT's alone
    headers = ("hip/hip_runtime_api", "hipsolver/hipsolver", "hipfft/hipfft", "miopen/miopen")
    text = "typedef struct miopenTensorArgument_t miopenTensorArgument_t;\n"  # as C needs
    text += "".join(f"#include <{header}.h>\n" for header in headers)
    text += "".join(f'_Static_assert({a} == {b}, "{a}");\n' for a, b in claims.items())
    include = ("-D__HIP_PLATFORM_AMD__", "-isystem", os.environ["ROCARRAY_TEST_HEADERS"])
    command = ["cc", "-fsyntax-only", "-w", *include, "-xc", "-"]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
