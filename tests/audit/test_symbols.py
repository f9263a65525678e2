"""Every function that we call is in the real libraries of the release that CI installs.

The hip back end runs over the stand-ins, so their functions include all that it calls.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from rocarray.backends.hip import hiprtc
from tests.standins import build

pytestmark = pytest.mark.slow


def functions(library):
    listed = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" T ((?:hip|miopen)\w+)", listed))


def real(name):
    runtime = Path(os.environ["ROCARRAY_TEST_NEW_PYTHON"]).with_name("lib")
    folders = runtime, Path(os.environ["ROCARRAY_TEST_LIBRARIES"])
    return functions(next(file for each in folders for file in each.glob(f"lib{name}.so*")))


def standin(name, hipblas=3, hipsolver="old"):
    return functions(build.installation(hipblas, (), hipsolver) / "lib" / f"lib{name}.so")


@pytest.mark.parametrize("name", ["amdhip64", "hipblas", "hipfft", "hipsolver", "MIOpen"])
def test_the_stand_ins_have_no_function_of_their_own(name):
    assert standin(name)
    assert standin(name) - real(name) == set()


def test_hiprtc_has_what_we_call():
    called = set(re.findall(r"\bhiprtc[A-Z]\w+", Path(hiprtc.__file__).read_text()))
    assert "hiprtcCompileProgram" in called
    assert called - real("hiprtc") == set()


def test_what_only_other_releases_have_is_missed():
    assert standin("hipblas", hipblas=2) - real("hipblas") == {"hipblasGemmStridedBatchedEx_v2"}
    assert "hipsolverDnXgeev" in standin("hipsolver", hipsolver="geev") - real("hipsolver")
