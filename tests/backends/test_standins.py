"""The stand-ins for ROCm's libraries are strict: a test that passes over them means something."""

import signal

import pytest

from tests import standins

pytestmark = pytest.mark.slow

# Calls hipBLAS as a program would that had not asked whether rocBLAS can serve the chip.
UNGUARDED = """
    import rocarray as xp
    from rocarray.backends.hip import blas
    from tests.support import prefer_vendors
    prefer_vendors()
    blas.rocblas_has_kernels = blas._claim_rocblas = lambda _arch: True
    for name in ("hip:0", "hip:1"):
        x = xp.asarray([[1.0, 2.0], [3.0, 4.0]], device=name)
        print((x @ x).get().sum(), flush=True)
"""


def test_the_runtime():
    standins.assert_passes_inside("runtime.py")


@pytest.mark.parametrize("version", ["6.4", "7.0"])
def test_hipblas(version):
    standins.assert_passes_inside("blas.py", version=version)


def test_rocblas_aborts_on_a_chip_that_it_has_no_kernels_for():
    result = standins.run(UNGUARDED, rocblas_archs=["gfx1100"])
    assert (result.returncode, result.stdout) == (-signal.SIGABRT, "")
    assert "for GPU arch : gfx942" in result.stderr


def test_rocblas_aborts_on_a_second_kind_of_chip():
    result = standins.run(UNGUARDED)
    assert (result.returncode, result.stdout) == (-signal.SIGABRT, "54.0\n")


@pytest.mark.parametrize(
    "harm",
    ["hip.hipMalloc(48 << 20)", "hip.hipStreamBeginCapture(hip.hipStreamCreate()[1], relaxed)"],
)
def test_a_new_handle_ends_the_process_on_a_full_gpu_or_in_a_capture(harm):
    script = f"""
        import ctypes
        from rocm.bindings import hip
        from rocarray.backends.hip.libraries import open_library
        relaxed = hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        {harm}
        print(open_library("MIOpen").miopenCreate(ctypes.byref(ctypes.c_void_p())))
    """
    result = standins.run(script, devices=[standins.Gpu("gfx1100", memory_bytes=64 << 20)])
    assert (result.returncode, result.stdout) == (1, "")
    assert "hipblasLtCreate" in result.stderr


def test_a_call_in_a_forked_child_aborts():
    script = """
        import os
        from rocm.bindings import hip
        hip.hipGetDeviceCount()
        if not os.fork():
            hip.hipMalloc(4)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert int(standins.run(script).stdout) == -signal.SIGABRT


def test_a_kernel_that_runs_off_its_allocation_crashes():
    script = """
        import rocarray as xp
        from rocarray.ir.kernel import Kernel, Launch, parse_params
        params = parse_params("f64* x, i32 i")
        kernel = Kernel("poke", "array/elementwise.hip", params, "x[i] = 1;", threads=64)
        start, x = xp.Device().prepare(Launch(kernel, (1, 1, 1), {}, 0)), xp.empty(64)
        for index in (63, 64):
            start(x.data_ptr(), index)
            xp.synchronize()
            print(index, flush=True)
    """
    result = standins.run(script)
    assert (result.returncode, result.stdout) == (-signal.SIGSEGV, "63\n")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"HIP_VISIBLE_DEVICES": "1,0"}, "gfx1100 gfx942:sramecc+:xnack-"),
        ({"HIP_VISIBLE_DEVICES": "1,7,0"}, "gfx1100"),
        ({"HSA_OVERRIDE_GFX_VERSION": "9.0.10"}, "gfx90a gfx90a"),
    ],
)
def test_rocms_variables(variables, expected):
    script = """
        from rocarray.backends import discovery
        driver = discovery.driver("hip")
        print(*(driver.describe(index).arch for index in range(driver.device_count())))
    """
    assert standins.run(script, variables).stdout.strip() == expected


def test_without_the_toolchain_they_say_how_to_get_it(monkeypatch):
    monkeypatch.delenv("STANDIN_REAL_ROCM", raising=False)
    monkeypatch.delenv("ROCM_PATH")
    with pytest.raises(RuntimeError, match="install-rocm"):
        standins.environment()
