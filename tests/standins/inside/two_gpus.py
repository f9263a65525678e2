"""The hip back end on two GPUs of different chips."""

import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.hip.bindings import binding
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.runtime.kernel_cache import build
from tests.standins.inside.calls import on_device, status
from tests.support import address_of, assert_same, prefer_vendors

prefer_vendors()

GPUS = ("hip:0", "hip:1")
HOST = np.arange(12.0).reshape(3, 4)
STORE = Kernel("store", "array/elementwise.hip", parse_params("f64* out"), "*out = 5;", threads=64)


def current_device():
    return binding("hip").hipGetDevice()[1]


def test_what_the_devices_say_of_themselves():
    assert (xp.is_available(), xp.device_count()) == (True, 2)
    assert [(gpu.model, gpu.arch, gpu.wave_size) for gpu in map(xp.Device, GPUS)] == [
        ("AMD Instinct MI300X", "gfx942", 64),
        ("AMD Radeon RX 7900 XTX", "gfx1100", 32),
    ]
    with pytest.raises(xp.DeviceUnavailableError, match="sees hip:0, hip:1"):
        xp.Device("hip:2")


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations((*GPUS, "cpu"), 2)))
def test_a_copy_waits_for_its_source_and_outlives_it(source, target):
    x = xp.asarray(HOST, device=source)
    x += x
    moved = x.to_device(target)
    x += x
    del x
    xp.memory.release(source)
    assert moved.device.name == target
    assert_same(moved, HOST * 2)


@pytest.mark.parametrize("name", GPUS)
def test_the_host_array_may_change_once_it_is_uploaded(name):
    host = HOST.copy()
    x = xp.asarray(host, device=name)
    host[:] = 0
    assert_same(x, HOST)


@pytest.mark.parametrize(("theirs", "ours"), [(0, "hip:1"), (1, "hip:0")])
def test_another_librarys_current_device_is_kept(theirs, ours):
    x = xp.asarray(HOST, device=ours)

    def run_out_of_memory():
        with pytest.raises(MemoryError):
            xp.empty(2**40, device=ours)

    steps = (
        lambda: assert_same(x + x, HOST * 2),
        lambda: assert_same(x @ x.T, HOST @ HOST.T),
        lambda: assert_same(x.to_device(f"hip:{theirs}"), HOST),
        run_out_of_memory,
        lambda: xp.memory.release(ours),
        xp.synchronize,
    )
    with on_device(theirs):
        for step in steps:
            step()
            assert current_device() == theirs


def test_threads_use_both_gpus_at_once():
    def work(number):
        x = xp.asarray(HOST + number, device=GPUS[number % 2])
        total = x
        for _ in range(200):
            total = total + x
        return total.to_device(GPUS[1 - number % 2]).get(), (x @ x.T).get(), current_device()

    with ThreadPoolExecutor(6) as pool:
        for number, (total, product, current) in enumerate(pool.map(work, range(12))):
            host = HOST + number
            np.testing.assert_array_equal(total, host * 201)
            np.testing.assert_array_equal(product, host @ host.T)
            assert current == 0


def test_a_profile_times_both_gpus():
    first, second = (xp.asarray(HOST, device=name) for name in GPUS)
    with on_device(1), xp.profile() as profile:
        (first + first).to_device("hip:1")
        (second + second).get()
    assert [(each.name, each.device) for each in (*profile.launches, *profile.transfers)] == [
        ("add_f64", "hip:0"),
        ("add_f64", "hip:1"),
        ("hip:0 to hip:1", "hip:1"),
        ("device to host", "hip:1"),
    ]
    assert all(each.seconds > 0 for each in (*profile.launches, *profile.transfers))


def test_a_refused_launch_is_named_and_leaves_nothing_behind():
    foreign = xp.empty(1, device="hip:0")
    start = xp.Device("hip:1").prepare(Launch(STORE, (1, 1, 1), {}, 0))
    with pytest.raises(xp.DeviceError, match="LaunchKernel of store failed with hipErrorIllegal"):
        start(address_of(foreign))
    assert (current_device(), status("hipGetLastError")) == (0, "hipSuccess")


def test_a_dropped_module_finishes_its_work_and_frees_its_image():
    device = xp.Device("hip:1")
    out, binary = xp.empty(1, device=device), build(device.backend.compiler, [STORE])
    references = sys.getrefcount(binary)
    device.backend.load(binary).launcher(Launch(STORE, (1, 1, 1), {}, 0))(0, address_of(out))
    gc.collect()
    device.backend.context.catch_up()
    assert sys.getrefcount(binary) == references
    assert_same(out, [5.0])
