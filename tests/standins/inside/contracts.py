"""Rules that only AMD's source states: the stand-ins enforce each, and the back end keeps it."""

import gc
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from rocarray.backends.gpu.backend import GpuBackend
from rocarray.backends.gpu.fft import MAX_PLANS
from rocarray.backends.hip.bindings import runtime_version
from rocarray.backends.hip.libraries import open_library
from rocarray.ir.fft import Transform
from rocarray.runtime.kernel_cache import KernelCache
from tests.standins.inside.calls import call, destroyed, make, new_stream, on_device, status
from tests.standins.inside.faults import FILL_MEMORY, census, harm
from tests.standins.inside.programs import HOST, IMAGE, SIGNAL, STACK, same

RELAXED = 2


def destroy_dropped_streams():
    before = census()["stream"]
    gc.collect()
    xp.Device().pool.sweep()
    return before - census()["stream"]


def test_a_small_read_waits_for_its_stream_even_without_pinned_memory():
    backend = GpuBackend(xp.Device().backend.driver, 0)
    x = xp.asarray(HOST) * 2
    address = x.data_ptr()
    with harm(FILL_MEMORY) as seen:
        assert backend.read(address, x.nbytes, 0) == (HOST * 2).tobytes()
    assert "hipHostMalloc" in seen.calls


def test_a_long_copy_is_staged_unless_it_is_pinned_or_no_memory_can_be_locked():
    backend, host = GpuBackend(xp.Device().backend.driver, 0), np.arange(1 << 21)
    backend._copies._threads = 2
    x, pinned = xp.empty_like(xp.asarray(host)), xp.empty_pinned(host.shape, host.dtype)
    pinned[:] = -host

    def copies(source, *harms):
        with harm(*harms) as seen:
            backend.upload(x.data_ptr(), source.ctypes.data, source.nbytes, 0)
        np.testing.assert_array_equal(x.get(), source)
        return seen.calls.count("hipMemcpyAsync")

    assert copies(host + 1, FILL_MEMORY) == 1
    assert copies(host) == 8
    assert copies(pinned) == 1


def test_only_a_pinned_copy_skips_the_wait_and_its_memory_outlasts_it():
    x, pinned = xp.zeros(HOST.shape, HOST.dtype), xp.empty_pinned(HOST.shape, HOST.dtype)
    pinned[:] = HOST
    xp.synchronize()
    for host, waits in ((HOST.copy(), True), (pinned, False)):
        with harm() as seen:
            x.set(host, blocking=False)
            x.get(out=host, blocking=False)
        assert ("hipStreamSynchronize" in seen.calls) is waits
    x.set(pinned[:], blocking=False)
    with harm() as seen:
        del host, pinned
        xp.empty_pinned(1)
    assert seen.calls.index("hipDeviceSynchronize") < seen.calls.index("hipHostFree")
    same(x, HOST)


def test_a_test_of_small_values_takes_no_copy():
    x = xp.asarray(HOST)
    is_less = x[0, 0] * 2 < x[0, 1] + 1000
    with harm() as seen:
        assert bool(is_less)
    assert "hipMemcpyAsync" not in seen.calls
    x[0, 0] = 1e6
    assert bool(is_less)


@pytest.mark.parametrize("prefix", ["hipblas", "hipsolverDn", "miopen"])
def test_a_handle_cannot_leave_a_dead_stream(prefix):
    library = open_library({"hipsolverDn": "hipsolver", "miopen": "MIOpen"}.get(prefix, prefix))
    handle, stream = c_void_p(), new_stream()
    assert library[f"{prefix}Create"](byref(handle)) == 0
    assert library[f"{prefix}SetStream"](handle, stream) == 0
    call("hipStreamDestroy", stream)
    assert library[f"{prefix}SetStream"](handle, None) != 0


def test_every_handle_leaves_a_stream_before_it_dies(capfd):
    x, stack, image = map(xp.asarray, (HOST, STACK, IMAGE))

    def use_every_handle():
        same(x @ x, HOST @ HOST)
        same(xp.linalg.inv(x), np.linalg.inv(HOST))
        same(xp.linalg.inv(stack), np.linalg.inv(STACK))
        assert nn.conv2d(image, image).item() == np.sum(IMAGE**2)

    with xp.Stream():
        use_every_handle()
    assert destroy_dropped_streams() == 1
    use_every_handle()
    assert not capfd.readouterr().err  # conv2d would have gone on without MIOpen


def test_an_event_cannot_be_asked_once_its_stream_is_dead():
    event, stream = make("hipEventCreate"), new_stream()
    call("hipEventRecord", event, stream)
    destroyed(stream, "hipStreamDestroy")
    for name in ("hipEventSynchronize", "hipEventQuery"):
        assert status(name, event) == "hipErrorContextIsDestroyed"
    status("hipGetLastError")


def test_events_and_profiles_keep_their_streams():
    x, event = xp.asarray(HOST), xp.Stream().record()
    with xp.profile() as seen:
        with xp.Stream():
            same(x * 2, HOST * 2)
        assert destroy_dropped_streams() == 0
    event.synchronize()
    assert event.done
    assert seen.launches[0].seconds > 0
    del event
    assert destroy_dropped_streams() == 2


def test_waiting_for_any_gpu_or_for_an_earlier_event_spoils_a_capture():
    def wait_for_the_other_gpu(_event):
        with on_device(1):
            return status("hipDeviceSynchronize")

    for wait in (wait_for_the_other_gpu, lambda event: status("hipEventSynchronize", event)):
        event, stream = make("hipEventCreate"), new_stream()
        call("hipEventRecord", event, stream)
        call("hipStreamBeginCapture", stream, RELAXED)
        assert wait(event) == "hipErrorStreamCaptureUnsupported"
        ended = status("hipStreamEndCapture", stream, byref(c_void_p()))
        assert ended == "hipErrorStreamCaptureInvalidated"
    status("hipGetLastError")


def test_a_capture_outlives_all_that_would_wait_for_a_gpu():
    x, signal, device = xp.asarray(HOST), xp.asarray(SIGNAL), xp.Device()
    there = xp.asarray(HOST, device="hip:1")
    stream, other = xp.Stream(non_blocking=True), xp.Stream()
    xp.empty(1 << 20, device="hip:1")  # an unused block
    earlier, kernels = stream.record(), KernelCache(device.backend)
    kernels, device.kernels = device.kernels, kernels
    device.plans.clear()
    device.programs.clear()
    same(x * 2, HOST * 2)
    same(xp.fft.rfft(signal), np.fft.rfft(SIGNAL))

    stream.begin_capture()
    device.kernels = kernels  # which drops a module
    device.plans.clear()
    device.programs.clear()
    for length in range(2, 2 + MAX_PLANS):  # which drops a plan
        device.backend.fft().plan(Transform("complex", xp.complex64, (length,), 1))
    assert xp.memory.release("hip:1") == 0
    with ThreadPoolExecutor(1) as pool:  # the capturing thread may start no other work
        pool.submit(lambda: same(there.to_device(device), HOST)).result()
    earlier.synchronize()
    other.wait_event(earlier)
    assert earlier.done
    with pytest.raises(RuntimeError, match="cannot be part of a graph"):
        xp.synchronize("hip:1")
    with stream:
        y = x * 2
    during = census()
    graph = stream.end_capture()

    graph.launch()
    same(y, HOST * 2)
    assert during["hipfft"] > MAX_PLANS == census()["hipfft"]
    assert during["module"] > census()["module"]


def test_libraries_start_and_plan_in_the_middle_of_a_capture():
    with xp.Device("hip:1"):  # which no library has been used on
        x, signal, image = map(xp.asarray, (HOST, SIGNAL, IMAGE))
        with xp.Graph() as graph:
            signal *= 2
            spectrum = xp.fft.rfft(signal)
            energy = nn.conv2d(image, image)
            determinant = xp.linalg.det(x)
            signal *= 2
        same(signal, SIGNAL)
        for scale in (1, 4):
            graph.launch()
            same(spectrum, np.fft.rfft(2 * scale * SIGNAL))
        same(signal, 16 * SIGNAL)
        same(determinant, np.linalg.det(HOST))
        assert energy.item() == np.sum(IMAGE**2)
    assert census()["executable graph"] >= 4


def test_another_thread_cannot_plan_during_a_capture():
    x, signal = xp.asarray(HOST), xp.asarray(SIGNAL)
    xp.Device().backend.fft().release()
    with ThreadPoolExecutor(1) as other, xp.Graph() as graph:
        y = x * 2
        with pytest.raises(RuntimeError, match="once before the capture"):
            other.submit(xp.fft.rfft, signal).result()
    graph.launch()
    same(y, HOST * 2)


def test_half_an_fft_plan_is_not_kept():
    signal, fft = xp.asarray(SIGNAL), xp.Device().backend.fft()
    transform = Transform("from_real", xp.complex128, SIGNAL.shape, 1)
    fft.release()
    with harm(FILL_MEMORY, 1), pytest.raises(MemoryError, match="only a part of its plan"):
        fft.plan(transform)
    # HIP 6 forgets the lack of memory, so there the first run is the first sign.
    plan = fft.plan(transform)
    with pytest.raises(xp.DeviceError, match="EXEC_FAILED"):
        plan.run(0, 0, 0, False, 0)
    assert fft.plan(transform) is not plan
    same(xp.fft.rfft(signal), np.fft.rfft(SIGNAL))


def test_a_workspace_is_no_larger_than_rocm_6_needs():
    values = {"m": 1000, "n": 1000, "a": None, "w": None}
    needs = xp.Device().backend.solver().workspace("syevd", xp.float64, values)
    assert runtime_version() < 7 * 10**7
    assert needs["device_bytes"] == needs["lwork"] + 8 * 1000


def test_a_workspace_past_an_int_is_explained():
    values = {"m": 2**29, "n": 2**29, "a": None, "w": None}
    with pytest.raises(xp.DeviceError, match="more than an int holds"):
        xp.Device().backend.solver().workspace("syevd", xp.float64, values)
