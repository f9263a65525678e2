"""Choosing devices, and using them from threads and forked children."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.base import MAX_READ_BYTES
from rocarray.ir.target import amd_target
from tests.support import assert_same, run_python


def test_importing_touches_no_gpu_and_no_compiler():
    code = """
        import sys, rocarray
        print([name for name in sys.modules if name.split(".")[0] in ("rocm", "hip", "cuda")
               or name.startswith(("rocarray.backends.cpu", "rocarray.tools"))])
    """
    assert run_python(code).stdout == "[]\n"


@pytest.mark.parametrize("dtype", ["xp.bfloat16", "'bfloat16'", "__import__('ml_dtypes').bfloat16"])
def test_ml_dtypes_is_imported_for_bfloat16_alone(dtype):
    code = f"""
        import sys, rocarray as xp
        x = xp.ones((3, 3), dtype=xp.float16)
        xp.sum(x @ x + 1).item(), xp.finfo(x)
        print("ml_dtypes" in sys.modules, xp.sum(x.astype({dtype})).get().dtype)
    """
    assert run_python(code).stdout == "False bfloat16\n"


def test_small_reads_give_each_thread_its_own_bytes(device):
    host = np.random.default_rng(0).integers(256, size=MAX_READ_BYTES, dtype=np.uint8)
    x = xp.asarray(host)
    address, spans = x.data_ptr(), [(0, MAX_READ_BYTES), *((at, at % 16 + 1) for at in range(200))]
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda span: device.backend.read(address + span[0], span[1], 0), spans)
        )
    assert found == [host[at : at + nbytes].tobytes() for at, nbytes in spans]


def test_a_name_is_one_device():
    assert xp.Device("cpu") is xp.Device("cpu:0") is xp.Device(xp.Device("cpu"))
    assert pickle.loads(pickle.dumps(xp.Device("cpu"))) is xp.Device("cpu")
    assert xp.Device("cpu") != xp.Device("cpu:gfx942")
    assert xp.Device("cpu").features["blas"]


def test_with_blocks_nest_and_belong_to_their_thread():
    outside = xp.Device()
    with xp.Device("cpu:gfx942"):
        with xp.Device("cpu:gfx1100"):
            assert xp.empty(1).device.wave_size == 32
        assert xp.empty(1).device.wave_size == 64
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(xp.Device).result() is outside
    assert xp.Device() is outside


def test_the_environment_chooses_device_and_target():
    code = "import rocarray as xp; d = xp.empty(1).device; print(d, d.arch, d.wave_size)"
    result = run_python(code, ROCARRAY_DEVICE="cpu", ROCARRAY_CPU_TARGET="gfx90a")
    assert result.stdout == "cpu gfx90a 64\n"


@pytest.mark.parametrize("name", ["hip:99", "cuda:99"])
def test_a_device_that_cannot_be_had_says_why(name):
    with pytest.raises(xp.DeviceUnavailableError, match=f"device {name} cannot be used: .+"):
        xp.zeros(1, device=name)


def test_a_device_named_in_the_environment_never_falls_back():
    result = run_python("import rocarray as xp; xp.ones(1)", ROCARRAY_DEVICE="hip:99")
    assert "DeviceUnavailableError: device hip:99 cannot be used" in result.stderr


def test_a_missing_host_compiler_is_named():
    result = run_python("import rocarray as xp; xp.Device('cpu')", CXX="no-such-c++")
    assert "no-such-c++, does not run" in result.stderr


@pytest.mark.parametrize("name", ["gpu", "hip:-1", "hip:a", "cpu:1", "cpu:gfx", "cpu:gfx99999", ""])
def test_bad_names_are_refused(name):
    with pytest.raises(ValueError, match=r"is not (a device name|the name of an AMD chip)"):
        xp.Device(name)


@pytest.mark.parametrize(
    ("arch", "wave", "matrix"),
    [
        ("gfx942:sramecc+:xnack-", 64, "cdna3"),
        ("gfx1103", 32, "rdna3"),
        ("gfx1035", 32, "dot"),
        ("gfx906", 64, "fma"),
        ("gfx1310", 32, "fma"),
    ],
)
def test_a_chip_gets_its_familys_record_or_the_plain_one(arch, wave, matrix):
    target = amd_target(arch)
    assert (target.name, target.wave, target.matrix) == (arch.partition(":")[0], wave, matrix)


def test_threads_share_a_device(device):
    def work(number):
        x = xp.full(3000, number, device=device)
        for _ in range(50):
            x = x + x - number
        return xp.sum(x)

    with ThreadPoolExecutor(4) as pool:
        for number, total in enumerate(pool.map(work, range(8))):
            assert_same(total, np.int64(3000 * number))


def test_the_cpu_device_works_in_a_forked_child():
    code = """
        import os, warnings, rocarray as xp
        warnings.simplefilter("ignore")
        x = xp.ones(2**22)
        xp.sum(x)  # starts the worker threads, which a child does not inherit
        if not os.fork():
            os._exit(int(xp.sum(x)) // 2**20)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, timeout=120, ROCARRAY_DEVICE="cpu").stdout == "4\n"


def test_availability_agrees_with_opening():
    if xp.is_available():
        assert xp.Device(f"hip:{xp.device_count() - 1}").kind == "hip"
    else:
        with pytest.raises(xp.DeviceUnavailableError):
            xp.Device("hip:0")
