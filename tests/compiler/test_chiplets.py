"""The renumbering of blocks for a chip of several chiplets."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.compiler import chiplets
from rocarray.core.launch import launch
from rocarray.ir.kernel import Kernel, Launch, Param
from rocarray.ir.target import amd_target


def numbers(target, blocks, together=1):
    """What each of the hardware's blocks comes to be called."""
    lines = ["Index block = blockIdx.x;", *chiplets.renumber(target, "i32", "block")]
    kernel = Kernel(
        "numbers",
        "include/wave.h",
        (Param("i32*", "out"), *chiplets.params(target, "i32")),
        "\n".join([*lines, "out[blockIdx.x] = block;"]),
        threads=1,
        declarations="using Index = i32;\n",
    )
    device = xp.Device("cpu:gfx942")
    out = xp.asarray(np.full(blocks, -1, np.int32), device=device)
    constants = chiplets.constants(target, blocks, together)
    launch(device.prepare(Launch(kernel, (blocks, 1, 1), constants, 0)), [], [out])
    return out.get()


@pytest.mark.parametrize(
    ("chip", "units", "count"),
    [
        ("gfx942", 304, 8),
        ("gfx942", 228, 6),
        ("gfx942", 38, 1),
        ("gfx942", 80, 1),
        ("gfx950", 256, 8),
    ],
)
@pytest.mark.parametrize(("blocks", "together"), [(5, 1), (48, 1), (101, 1), (140, 7)])
def test_each_chiplet_gets_one_stretch_and_every_block_runs_once(
    chip, units, count, blocks, together
):
    found = numbers(amd_target(chip).with_units(units), blocks, together)
    assert sorted(found) == list(range(blocks))
    whole = blocks - blocks % (count * together)
    by_chiplet = found[:whole].reshape(-1, count).T
    assert by_chiplet.ravel().tolist() == list(range(whole))


def test_a_chip_of_one_piece_keeps_the_order():
    assert numbers(amd_target("gfx1100").with_units(48), 20).tolist() == list(range(20))
