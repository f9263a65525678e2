"""The cpu device as a GPU: its waves and barriers, and the faults that it must refuse."""

import dataclasses

import numpy as np
import pytest

import rocarray as xp
from rocarray.core.launch import launch
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import amd_target
from tests.support import assert_same, run_python

THREADS = 128


def run(arch, body, cooperative=True, grid=(2, 1, 1)):
    """Each thread's value of `value` after `body`."""
    device = xp.Device(f"cpu:{arch}")
    text = f"int t = threadIdx.x, value = 0; {body} out[blockIdx.x * {THREADS} + t] = value;"
    params = parse_params("i32* out")
    kernel = Kernel("probe", "array/reduce.hip", params, text, THREADS, cooperative=cooperative)
    out = xp.zeros((2, THREADS), dtype=xp.int32, device=device)
    launch(device.prepare(Launch(kernel, grid, {}, 0)), [], [out])
    return out


@pytest.mark.parametrize(("arch", "wave"), [("gfx942", 64), ("gfx1100", 32)])
def test_waves_have_the_chips_size(arch, wave):
    result = run(arch, "value = shuffle(t, WAVE - 1) + __builtin_popcountll(ballot(t % 2)) * 1000;")
    last_lanes = np.arange(THREADS, dtype=np.int32) | (wave - 1)
    assert_same(result, np.tile(last_lanes + wave // 2 * 1000, (2, 1)))


def test_a_missing_barrier_gives_a_wrong_answer():
    body = "__shared__ int s[128]; s[t] = t + blockIdx.x; BARRIER; value = s[0];"
    expected = [[0] * THREADS, [1] * THREADS]
    assert run("gfx1100", body.replace("BARRIER", "__syncthreads()")).tolist() == expected
    assert run("gfx1100", body.replace("BARRIER", "")).tolist() != expected


@pytest.mark.parametrize(
    ("body", "cooperative", "message"),
    [
        ("if (t % 2) value = shuffle(t, 1);", True, "only some lanes"),
        ("__syncthreads();", False, "not marked cooperative"),
        ("value = load_vector<4>(out + 1)[0];", False, "misaligned vector load"),
    ],
)
def test_what_a_gpu_would_get_wrong_is_refused(body, cooperative, message):
    with pytest.raises(xp.DeviceError, match=f"probe: .*{message}"):
        run("gfx942", body, cooperative)


@pytest.mark.parametrize("grid", [(0, 1, 1), (2**25, 1, 1), (1, 65536, 1)])
def test_launch_limits_hold_on_every_device(grid):
    with pytest.raises(ValueError, match="outside the launch limits"):
        run("gfx942", "", grid=grid)


def test_the_portable_fibers_give_the_same_answer():
    code = "import rocarray as xp; print(int(xp.sum(xp.arange(5000, device='cpu:gfx942'))))"
    result = run_python(code, CXX="c++ -DRA_PORTABLE_FIBERS")
    assert result.stdout == f"{sum(range(5000))}\n"


def test_a_strict_stepping_keeps_its_name_and_takes_its_chips_record():
    strict = amd_target("gfx1250-strict:xnack-")
    assert strict == dataclasses.replace(amd_target("gfx1250"), name="gfx1250-strict")
    x = xp.arange(5, device="cpu:gfx1250-strict")
    assert (x.device.arch, int(x.sum())) == ("gfx1250-strict", 10)
    with pytest.raises(ValueError, match="not the name of an AMD chip"):
        amd_target("gfx1250-loose")
