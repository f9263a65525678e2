"""The stand-in hipFFT is strict, and rocarray's plans live and die safely over it."""

from ctypes import byref, c_longlong, c_size_t, c_void_p

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.gpu.fft import MAX_PLANS
from rocarray.backends.hip.libraries import open_library
from tests.standins.inside.calls import allocate, call, download, on_device, shifted, status, upload

C2C, R2C, C2R = 0x29, 0x2A, 0x2C
INVALID_PLAN, INVALID_VALUE, EXEC_FAILED, INVALID_DEVICE, NO_WORKSPACE = 1, 4, 6, 11, 13
TABLE_BYTES = 1 << 16
SIGNAL = np.arange(6, dtype=np.complex64)

library = open_library("hipfft")


def make_plan(kind, *lengths):
    """The status, and a plan that has no work area yet."""
    plan, one = c_void_p(), c_longlong(1)
    assert library.hipfftCreate(byref(plan)) == library.hipfftSetAutoAllocation(plan, 0) == 0
    sizes, dense = (c_longlong * len(lengths))(*lengths), (None, one, one)
    arguments = (len(lengths), sizes, *dense, *dense, kind, one, byref(c_size_t()))
    return library.hipfftMakePlanMany64(plan, *arguments), plan


def plan_for(kind, *lengths):
    made, plan = make_plan(kind, *lengths)
    assert made == 0
    return plan


def test_a_transform_destroys_its_input():
    source, out = upload(SIGNAL), allocate(48)
    assert library.hipfftExecC2C(plan_for(C2C, 6), source, out, -1) == 0
    np.testing.assert_allclose(download(out, 6, np.complex64), np.fft.fft(SIGNAL), atol=1e-5)
    assert np.isnan(download(source, 6, np.complex64)).all()


def test_a_spectrum_that_is_not_hermitian_gives_a_wrong_signal():
    source, out = upload(np.array([1j, 0, 0], np.complex64)), allocate(16)
    assert library.hipfftExecC2R(plan_for(C2R, 4), source, out) == 0
    assert download(out, 4, np.float32).all()


def test_misuse_is_refused():
    source, out = allocate(512), allocate(512)
    assert make_plan(C2C, 2, 2, 2, 2)[0] == INVALID_VALUE
    assert library.hipfftExecC2C(plan_for(R2C, 6), source, out, -1) == INVALID_PLAN
    assert library.hipfftExecC2C(plan_for(C2C, 6), source, shifted(out, 480), -1) == EXEC_FAILED
    assert library.hipfftExecR2C(plan_for(R2C, 6), shifted(source, 4), out) == EXEC_FAILED
    assert library.hipfftExecR2C(plan_for(R2C, 6), source, source) == EXEC_FAILED
    assert library.hipfftExecC2C(plan_for(C2C, 64), source, out, -1) == NO_WORKSPACE
    plan = plan_for(C2C, 6)
    with on_device(1):
        assert library.hipfftExecC2C(plan, source, out, -1) == INVALID_DEVICE


def test_destroying_a_plan_with_work_queued_faults():
    plan = plan_for(C2C, 6)
    assert library.hipfftExecC2C(plan, upload(SIGNAL), allocate(48), -1) == 0
    assert library.hipfftDestroy(plan) != 0
    status("hipGetLastError")


def outside_the_pool(device):
    free, total = device.backend.memory_info()
    stats = device.pool.stats()
    return total - free - stats.in_use - stats.cached


def test_plans_are_reused_and_bounded_and_hold_no_work_area():
    device = xp.Device("hip:0")
    x = xp.ones(4, dtype=xp.complex64, device=device)
    device.backend.fft().release()
    before = outside_the_pool(device)
    for _ in range(3):
        xp.fft.fft(x, n=100)
    assert outside_the_pool(device) - before == TABLE_BYTES
    device.backend.fft().release()  # so that the first plan to go has a result still queued
    results = [xp.fft.fft(x, n=n) for n in range(20, 20 + 2 * MAX_PLANS)]
    assert outside_the_pool(device) - before == MAX_PLANS * TABLE_BYTES
    assert {complex(each[0]) for each in results} == {4}


def test_each_gpu_has_its_own_plans():
    for name in ("hip:1", "hip:0", "hip:1"):
        result = xp.fft.fft(xp.asarray(SIGNAL, device=name))
        np.testing.assert_allclose(result.get(), np.fft.fft(SIGNAL), atol=1e-5)


def test_a_full_gpu_gives_up_its_cached_memory_to_a_plan_or_says_why_not():
    device = xp.Device("hip:0")
    x = xp.asarray(SIGNAL, device=device)
    device.backend.fft().release()
    device.pool.release()
    held = xp.empty(1 << 20, dtype=xp.uint8, device=device)
    xp.empty_like(x)  # a block for the result
    rest = allocate(device.backend.memory_info()[0])
    with pytest.raises(MemoryError, match="fft on hip:0: hipFFT answered PARSE_ERROR"):
        xp.fft.fft(x)
    assert status("hipPeekAtLastError") == "hipSuccess"
    del held
    assert complex(xp.fft.fft(x)[0]) == 15
    call("hipFree", rest)
