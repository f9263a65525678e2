"""nn.conv2d over the stand-in MIOpen, and without it."""

import shutil
from pathlib import Path

import pytest

from tests import standins
from tests.backends.test_hipfft import without_functions

pytestmark = pytest.mark.slow

CONVOLVE = """
    import rocarray as xp
    from rocarray import nn
    x = xp.ones((1, 2, 3, 3), dtype=xp.float32, device="hip:0")
    print(x.device.features["convolution"], nn.conv2d(x, x).item())
"""


def test_the_route_through_it_and_its_refusals():
    standins.assert_passes_inside("miopen.py")


def outcome(variables=None, **machine):
    result = standins.run(CONVOLVE, variables, **machine)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_our_kernels_serve_where_it_cannot_start():
    assert outcome() == "True 18.0"
    assert outcome({"STANDIN_MIOPEN_REFUSES": "handle"}) == "False 18.0"
    assert outcome(rocblas_archs=["gfx90a"]) == "False 18.0"


@pytest.mark.parametrize("replace", [None, without_functions])
def test_our_kernels_serve_where_it_is_missing(tmp_path, replace):
    rocm = tmp_path / "rocm"
    shutil.copytree(Path(standins.environment()["ROCM_PATH"]), rocm, symlinks=True)
    (rocm / "lib/libMIOpen.so").unlink()
    if replace:
        replace(rocm / "lib/libMIOpen.so")
    assert outcome({"ROCM_PATH": rocm}) == "False 18.0"
