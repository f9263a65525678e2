"""Arrays beyond 32-bit indices and HIP's limit on a grid."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.source import KERNELS
from rocarray.ir.target import amd_target
from rocarray.tools.catalogue.recording import RecordingDevice
from tests import huge
from tests.support import address_of, assert_same


def test_length_times_stride_beyond_32_bits(device):
    # Only the pages that are touched take memory on the cpu device.
    x = xp.empty((5, 2**30), dtype=xp.int8)
    x[:, 0] = xp.arange(1, 6)
    x[:, -3000:] = x[:, :1] * 2
    assert int(xp.sum(x[:, 0])) == 15
    assert_same(xp.sum(x[::-1, -3000:], axis=1), np.arange(5, 0, -1) * 6000)
    assert_same(xp.argmax(x[:, -3000:], axis=0), np.full(3000, 4))
    del x
    xp.memory.release()


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("shape", [(2**36 + 5,), (2**33 + 1, 3), (3, 2**33 + 1), (2**18, 2**18)])
def test_huge_launches_stay_inside_the_limits(arch, shape):
    with RecordingDevice.for_target(amd_target(arch)) as device:
        x = xp.empty(shape, dtype=xp.float32)
        xp.evaluate(x + x, x[::-1].T.copy(), *(xp.var(x, axis=axis) for axis in (None, 0, -1)))
    assert len(device.launches) >= 5
    for launch in device.launches:
        assert launch.grid[0] * launch.kernel.threads < 2**32
        assert max(launch.grid[1:]) < 2**16
        assert "using Index = i32" not in launch.kernel.declarations


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1], lambda x: x.T])
@pytest.mark.parametrize(
    "shape", [(2**31 - 2**25,), (16, 2**27 - 2**21), (17, 17, 7_000_000)], ids=str
)
def test_the_largest_uncapped_grids_stay_inside_the_limits(shape, view):
    with RecordingDevice.for_target(amd_target("gfx942")) as device:
        x = xp.empty(shape, dtype=xp.complex128)
        xp.evaluate(view(x).copy())
    (launch,) = device.launches
    assert launch.grid[0] * launch.kernel.threads < 2**32


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_every_family_plans_more_than_2_to_the_32_elements_inside_the_limits(arch):
    with RecordingDevice.for_target(amd_target(arch)) as device:
        for work in huge.WORK.values():
            work(2**32)
    families = {str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.hip")}
    assert {launch.kernel.family for launch in device.launches} == families - huge.ONLY_SMALL
    for launch in device.launches:
        assert launch.grid[0] * launch.kernel.threads < 2**32, launch.kernel.name
        assert max(launch.grid[1:]) < 2**16, launch.kernel.name


@pytest.mark.slow
@pytest.mark.parametrize("name", huge.WORK)
def test_every_family_is_right_on_more_than_2_to_the_32_elements(name):
    """It needs a GPU of 80 GB. The cpu device checks the same work at a size that it can afford."""
    huge.WORK[name](2**14 if xp.Device().kind == "cpu" else 2**32)()
    xp.memory.release()


@pytest.mark.slow
def test_more_than_2_to_the_32_elements():
    x = xp.zeros(2**32 + 5, dtype=xp.int8)
    x[-2] = 3
    x += 1
    assert int(xp.sum(x)) == 2**32 + 8
    assert int(xp.argmax(x)) == 2**32 + 3
    assert address_of(x[-1, ...]) - address_of(x) == 2**32 + 4
    del x
    xp.memory.release()
