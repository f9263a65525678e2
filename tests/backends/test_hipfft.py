"""rocarray.fft over the stand-in hipFFT, and without it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests import standins

pytestmark = pytest.mark.slow

ASK = """
    import rocarray as xp
    print(xp.Device("hip:0").features["fft"])
    try:
        xp.fft.fft(xp.ones(4, device="hip:0"))
    except xp.DeviceUnavailableError as error:
        print(error)
    print(float(xp.sum(xp.ones(4, device="hip:0"))))
"""


def test_the_stand_in_and_the_cache_of_plans():
    standins.assert_passes_inside("fft.py")


def not_a_library(path):
    path.write_text("text")


def without_functions(path):
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", path], check=True)


@pytest.mark.parametrize("replace", [None, not_a_library, without_functions])
def test_an_unusable_hipfft_is_named_and_the_rest_works(tmp_path, replace):
    rocm = tmp_path / "rocm"
    shutil.copytree(Path(standins.environment()["ROCM_PATH"]), rocm, symlinks=True)
    library = rocm / "lib/libhipfft.so"
    library.unlink()
    if replace:
        replace(library)
    result = standins.run(ASK, {"ROCM_PATH": rocm})
    assert result.returncode == 0, result.stderr
    feature, message, total = result.stdout.splitlines()
    assert (feature, total) == ("False", "4.0")
    assert message.startswith("fft on hip:0: hipFFT cannot be used: ")
