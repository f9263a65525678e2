"""`cupy.cuda`: devices, streams, events and memory."""

import pickle
import threading

import numpy as np
import pytest

import rocarray as xp
import rocarray.cupy as cp
from rocarray.cupy import cuda
from tests import standins


def test_device_0_is_the_default_device(device):
    with cuda.Device(0) as entered:
        x = cp.empty(1)
    assert x.device is device
    assert entered == x.device == cuda.Device() == cuda.Device(x.device) == cuda.Device(np.int8(0))
    assert isinstance(x.device, cuda.Device)
    assert (x.device.id, int(entered), cuda.runtime.getDevice(), cuda.get_device_id()) == (0,) * 4
    assert {x.device: 1}[pickle.loads(pickle.dumps(entered))] == 1
    assert cp.is_available()


def test_a_device_that_is_not_there_raises(device):
    for number in (-1, cuda.runtime.getDeviceCount()):
        with pytest.raises(cuda.runtime.CUDARuntimeError, match=f"no device {number}"):
            cuda.Device(number)
    with pytest.raises(TypeError, match="a number such as 0"):
        cuda.Device("cuda:0")


def test_use_lasts_to_the_end_of_a_with_block():
    with xp.Device("cpu"):
        with xp.Device("cpu"):
            cuda.Device(xp.Device("cpu:gfx942")).use()
            assert cp.empty(1).device.name == "cpu:gfx942"
        assert cp.empty(1).device.name == "cpu"


def test_the_properties_are_what_a_kernel_meets(device):
    code = "__global__ void ask(int* out) { out[0] = warpSize, out[1] = __CUDA_ARCH__; }"
    out, properties = cp.empty(2, cp.int32), cuda.runtime.getDeviceProperties(0)
    cp.RawKernel(code, "ask")((1,), (properties["maxThreadsPerBlock"],), (out,))
    architecture = 100 * properties["major"] + 10 * properties["minor"]
    assert out.tolist() == [properties["warpSize"], architecture]
    free, total = cuda.runtime.memGetInfo()
    assert 0 < free <= total == properties["totalGlobalMem"]
    assert cuda.runtime.is_hip is (device.kind == "hip")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("default", "expected"), [(None, "hip:0 hip:1"), ("hip:1", "hip:1 hip:0")], ids=["0", "1"]
)
def test_two_gpus_are_numbered_from_the_default_one(default, expected):
    script = """
        import rocarray.cupy as cp
        from rocarray.cupy import cupyx
        runtime, arrays = cp.cuda.runtime, []
        assert runtime.is_hip and runtime.runtimeGetVersion() > 60_000_000
        for number in range(runtime.getDeviceCount()):
            with cp.cuda.Device(number), cp.cuda.Stream(non_blocking=True) as stream:
                start, x = stream.record(), cp.arange(5.0) * 2
                assert cp.cuda.get_elapsed_time(start, stream.record()) >= 0
                assert (x.device.id, stream.device_id, float(x.sum())) == (number, number, 20)
                assert cp.cuda.Stream.null.device is x.device
                arrays.append(x)
        assert runtime.getDevice() == 0
        timed = cupyx.profiler.benchmark(cp.sum, (x,), n_repeat=2, n_warmup=0, devices=(0, 1))
        assert timed.gpu_times.shape == (2, 2)
        runtime.setDevice(1)
        assert cp.empty(1).device is x.device
        print(*(x.device for x in arrays))
    """
    result = standins.run(script, {"ROCARRAY_DEVICE": default})
    assert result.stdout.strip() == expected, result.stderr


def test_streams_and_events(device):
    null, calls = cuda.Stream.null, []
    assert cuda.get_current_stream() == null
    with cuda.Stream(non_blocking=True) as stream:
        assert cuda.get_current_stream() == stream != null
        assert (cuda.get_current_stream().is_non_blocking, null.is_non_blocking) == (True, False)
        start = stream.record()
        x = cp.asarray([1.0, 2.0]) * 2
        stream.launch_host_func(lambda into: into.append(stream.done), calls)
        stream.add_callback(lambda *given: calls.append(given), "argument")
        end = cuda.Event()
        end.record()
    null.wait_event(end)
    assert x.tolist() == [2, 4]
    assert cuda.get_elapsed_time(start, end) > 0
    assert calls == [True, (stream, 0, "argument")]


def test_each_thread_has_a_stream_of_its_own(device):
    def ask():
        with device:
            theirs.append(cuda.Stream.ptds)

    theirs, thread = [], threading.Thread(target=ask)
    thread.start()
    thread.join()
    assert cuda.Stream.ptds == cuda.Stream(ptds=True)
    assert len({cuda.Stream.ptds, cuda.Stream.null, *theirs}) == 3


def test_a_captured_graph_runs_again(device):
    x = cp.asarray([1.0, 2.0])
    with cuda.Stream() as stream:
        stream.begin_capture()
        x *= 2
        graph = stream.end_capture()
        graph.launch()
        graph.launch(stream)
    stream.synchronize()
    assert x.tolist() == [4, 8]


def test_the_pool_counts_frees_and_limits(fresh):
    pool = cp.get_default_memory_pool()
    cuda.set_allocator(cuda.MemoryPool().malloc)
    x = cp.ones(1 << 18, cp.float32)  # deferred, until the pool is asked
    assert (pool.used_bytes(), pool.free_bytes()) == (x.nbytes, 0)
    del x
    assert (pool.used_bytes(), pool.free_bytes(), pool.total_bytes()) == (0, 1 << 20, 1 << 20)
    pool.free_all_blocks()
    assert pool.total_bytes() == 0
    pool.set_limit(size=4096)
    with pytest.raises(cuda.memory.OutOfMemoryError):
        pool.malloc(8192)
    pool.set_limit(fraction=0.5)
    assert pool.get_limit() == cuda.Device().mem_info[1] // 2
    pool.set_limit()
    assert pool.get_limit() == 0
    assert cuda.alloc(8192).ptr


def test_pinned_memory_serves_copies_that_do_not_wait(device, monkeypatch):
    cuda.set_pinned_memory_allocator(cuda.PinnedMemoryPool().malloc)
    memory = cuda.alloc_pinned_memory(32)
    host = np.frombuffer(memory, np.float64, 4)
    assert host.ctypes.data == memory.ptr
    x = cp.asarray([1.0, 2.0, 3.0, 4.0])
    monkeypatch.setattr(device.backend, "download", None)
    x.get(out=host, blocking=False)
    cuda.Stream.null.synchronize()
    assert host.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: cuda.Event(interprocess=True), NotImplementedError),
        (lambda: cuda.MemoryPool(print), NotImplementedError),
        (lambda: cuda.set_allocator(print), NotImplementedError),
        (lambda: cuda.set_allocator(None), RuntimeWarning),
        (lambda: cuda.set_pinned_memory_allocator(print), NotImplementedError),
        (lambda: cuda.MemoryPool().set_limit(1, 0.5), ValueError),
        (lambda: cuda.MemoryPool().set_limit(fraction=2), ValueError),
        (lambda: cuda.MemoryPool().set_limit(-1), ValueError),
    ],
)
def test_an_option_that_is_lacking_or_bad_is_not_ignored(call, error):
    with pytest.raises(error):
        call()


def test_what_memory_and_its_pool_lack_names_the_way_forward():
    with pytest.raises(TypeError, match="slice the array"):
        cp.cuda.alloc(8) + 4
    with pytest.raises(AttributeError, match="get, set or fill"):
        cp.cuda.alloc(8).memset(0, 8)
    with pytest.raises(AttributeError, match="free_bytes"):
        cp.get_default_memory_pool().n_free_blocks()


def test_a_stream_with_a_priority_works():
    with cuda.Stream(priority=-1):
        assert (cp.ones(2) + 1).tolist() == [2, 2]
