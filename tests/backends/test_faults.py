"""A call of a driver, a compiler or a vendor library may fail, and a GPU may be lost."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from rocarray.backends.cuda import driver as cuda_driver
from rocarray.backends.errors import CompileError, DeviceError
from rocarray.backends.gpu.context import GpuContext
from rocarray.backends.hip import hiprtc
from rocarray.backends.hip.bindings import binding
from tests import standins

# Idle threads of the stand-ins' LAPACK would spin between its tiny calls.
DEFERRING = {"ROCARRAY_FUSE": "always", "OPENBLAS_NUM_THREADS": "1"}


@pytest.mark.slow
def test_each_call_and_allocation_fails_on_the_newest_rocm():
    machine = {"devices": ["gfx1100"] * 2, "version": "7.13"}
    standins.assert_passes_inside("failures.py", variables=DEFERRING, **machine)


@pytest.mark.slow
def test_launches_and_products_fail_on_one_gpu_and_rocm_6():
    """One GPU has a launch path of its own, and hipBLAS 2 another GEMM."""
    chosen = ("-k", "deferred or own_kernel or graph or products")
    standins.assert_passes_inside("failures.py", *chosen, variables=DEFERRING, devices=["gfx1100"])


@pytest.mark.slow
def test_the_rules_in_amds_source():
    standins.assert_passes_inside("contracts.py", devices=["gfx1100"] * 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted(set(re.findall(r"\bhiprtc[A-Z]\w+", Path(hiprtc.__file__).read_text())))
)
def test_each_hiprtc_call_fails(name, monkeypatch):
    real, made = binding("hiprtc"), []

    def counted(function, change):
        def call(*arguments):
            made.append(change)
            return function(*arguments)

        return call

    functions = {each: getattr(real, each) for each in dir(real)}
    functions["hiprtcCreateProgram"] = counted(real.hiprtcCreateProgram, 1)
    functions["hiprtcDestroyProgram"] = counted(real.hiprtcDestroyProgram, -1)
    outputs = [None] * bool(re.search("Create|Size|Lowered", name))
    functions[name] = lambda *_: (real.hiprtcResult.HIPRTC_ERROR_INTERNAL_ERROR, *outputs)
    monkeypatch.setattr(hiprtc, "binding", lambda _name: SimpleNamespace(**functions))

    source = "__global__ void f() {" + ("" if "Log" in name else "}")
    with pytest.raises(CompileError, match=f"{name} .*INTERNAL_ERROR"):
        hiprtc.compile_named("gfx1100", source, hiprtc.OPTIONS, ["f"])
    assert sum(made) == (name == "hiprtcDestroyProgram")


@pytest.mark.parametrize(
    ("name", "is_fatal"),
    [
        *((name, True) for name in ("ILLEGAL_ADDRESS", "LAUNCH_FAILED", "ASSERT")),
        *((name, True) for name in ("MISALIGNED_ADDRESS", "LAUNCH_TIMEOUT", "ECC_UNCORRECTABLE")),
        *((name, False) for name in ("INVALID_CONTEXT", "OUT_OF_MEMORY", "INVALID_VALUE")),
    ],
)
def test_cuda_is_lost_only_by_an_error_that_lasts(name, is_fatal, monkeypatch):
    """Over a pretended driver, which answers `name` until the test lets it recover."""
    results = pytest.importorskip("cuda.bindings.driver").CUresult
    good, answer = results.CUDA_SUCCESS, [getattr(results, f"CUDA_ERROR_{name}")]
    pretended = SimpleNamespace(
        CUresult=results,
        cuLaunchKernel=None,
        cuInit=lambda _flags: (good,),
        cuDeviceGetCount=lambda: (good, 1),
        cuDeviceGet=lambda index: (good, index),
        cuDevicePrimaryCtxRetain=lambda _device: (good, 1),
        cuCtxGetCurrent=lambda: (good, 1),
        cuCtxSynchronize=lambda: (answer[0],),
        cuMemGetInfo=lambda: (answer[0], 1, 2),
    )
    monkeypatch.setattr(cuda_driver, "binding", lambda _name: pretended)
    context = GpuContext(cuda_driver.CudaDriver(), 0)
    first = f"cuCtxSynchronize failed with CUDA_ERROR_{name}"
    with pytest.raises(DeviceError, match=first), context.current() as driver:
        driver.synchronize()
    answer[0] = good
    if is_fatal:
        with pytest.raises(DeviceError, match=f"GPU 0 is lost.*{first}"), context.current():
            pass
    else:
        with context.current() as driver:
            assert driver.memory_info() == (1, 2)
