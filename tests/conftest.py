"""Value tests take the `device` fixture, and so run once on each device under test."""

import gc
import signal

import pytest

import rocarray as xp
from tests import heap

CPU_DEVICES = ("cpu", "cpu:gfx942", pytest.param("cpu:gfx1100", marks=pytest.mark.slow))


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        help="comma-separated device names. The default is the GPU if there is one, else the cpu "
        "as itself, as gfx942 (wave 64) and, among the slow tests, as gfx1100 (wave 32).",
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
        else:
            default = xp.Device()
            names = (
                CPU_DEVICES if default.name == "cpu" and default.target.serial else [default.name]
            )
            if names is CPU_DEVICES and metafunc.definition.get_closest_marker(
                "slow_when_optimized"
            ):
                names = (pytest.param("cpu", marks=pytest.mark.slow), *names[1:])
        metafunc.parametrize("device", names, indirect=True)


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
