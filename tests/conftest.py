"""Value tests take the `device` fixture, and so run once on each device under test."""

import gc
import signal
from pathlib import Path

import pytest

import rocarray as xp
from tests import heap

CPU_DEVICES = ("cpu", "cpu:gfx942", "cpu:gfx1100")
#: The folders that test kernels. The others test the code above those, and take gfx942 only among
#: the slow tests.
OF_KERNELS = {"backends", "compiler", "nn", "primitives", "raw", "tools"}
#: For these, one emulated chip is enough.
OF_HOST_CODE = {"core", "cupy", "interop", "lib", "runtime", "transforms"}


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        help="comma-separated device names. The default is the GPU if there is one, else the cpu "
        "as itself, as gfx942 (wave 64) and as gfx1100 (wave 32), partly among the slow tests.",
    )


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    heap.freeze()


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        if chosen := metafunc.config.getoption("--devices"):
            names = chosen.split(",")
        elif (default := xp.Device()).name == "cpu" and default.target.serial:
            names = _cpu_devices(metafunc.definition)
        else:
            names = [default.name]
        metafunc.parametrize("device", names, indirect=True)


def _cpu_devices(test):
    folder = test.path.relative_to(Path(__file__).parent).parts[0]
    if test.get_closest_marker("slow_when_optimized"):
        quick = {"cpu:gfx942"}
    elif folder in OF_KERNELS:
        quick = {"cpu", "cpu:gfx942"}
    else:
        quick = {"cpu"}
    names = CPU_DEVICES[:2] if folder in OF_HOST_CODE else CPU_DEVICES
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in names]


@pytest.fixture(scope="module", autouse=True)
def _short_scans():
    """Peers that tests import, and plans that they leave, would slow every later collection.

    This runs between tests, since a device that was frozen would keep its kernels mapped for good.
    """
    gc.collect()
    heap.freeze()


@pytest.fixture
def device(request):
    """The device under test, which is also the default for new arrays."""
    with xp.Device(request.param) as entered:
        yield entered


@pytest.fixture
def fresh(device):
    """The device under test, with a pool and plans of its own."""
    with xp.Device.over(device.name, device.backend) as own:
        yield own
    gc.collect()
    own.pool.release()
