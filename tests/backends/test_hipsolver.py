"""linalg on hip devices whose hipSOLVER is old, new, missing or unusable, over the stand-ins."""

import pytest

from tests import standins
from tests.support import ROOT

pytestmark = pytest.mark.slow

ATTEMPT = """
    import rocarray as xp
    from tests.support import prefer_vendors

    prefer_vendors()

    def attempt(device="hip:0"):
        try:
            return xp.linalg.inv(xp.asarray([[2.0]], device=device)).item()
        except (xp.DeviceUnavailableError, MemoryError) as error:
            return f"{type(error).__name__}: {error}"
"""


def lines(script, **machine):
    result = standins.run(ATTEMPT + script, **machine)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize("version", ["6.4", "7.0"])
def test_the_stand_in_is_strict(version):
    standins.assert_passes_inside("solver.py", version=version)


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"hipsolver": False}, "libhipsolver.so could not be loaded"),
        ({"rocblas_archs": ["gfx1100"]}, "rocBLAS has no kernels for gfx942"),
    ],
)
def test_an_unusable_hipsolver_is_named_and_the_rest_works(machine, reason):
    script = """
    print(attempt())
    print(xp.Device().features["solver"], xp.linalg.matrix_norm(xp.ones((2, 2))))
    """
    error, rest = lines(script, **machine)
    assert error.startswith("DeviceUnavailableError: inv on hip:0: hipSOLVER cannot be used")
    assert reason in error
    assert rest == "False 2.0"


def test_a_second_kind_of_chip_is_refused():
    first, second = lines('\n    print(attempt("hip:1"), attempt("hip:0"), sep="\\n")')
    assert first == "0.5"
    assert "hipSOLVER cannot be used: rocBLAS serves gfx1100" in second


def test_the_second_of_two_like_gpus():
    assert lines('\n    print(attempt("hip:1"))', devices=["gfx1100"] * 2) == ["0.5"]


def test_no_room_for_a_handle_is_not_remembered():
    script = """
    hog = xp.empty(240 << 20, dtype=xp.int8)
    print(attempt())
    del hog
    print(attempt())
    """
    first, second = lines(script, devices=[standins.Gpu("gfx942", memory_bytes=256 << 20)])
    assert first.startswith("MemoryError: inv on hip:0: hipSOLVER needs 192 MiB free")
    assert second == "0.5"


@pytest.mark.parametrize(
    ("version", "call", "transfers"),
    [("7.0", "NumPy's LAPACK eig, on the host", 5), ("7.13", "hipSOLVER geev", 1)],
)
def test_the_profile_shows_where_eig_ran(version, call, transfers):
    script = """
    x = xp.eye(3)
    with xp.profile() as seen:
        xp.linalg.eig(x)
    print(len(seen.transfers), *(launch.name for launch in seen.launches), sep="\\n")
    """
    count, *names = lines(script, version=version)
    assert (int(count), call in names) == (transfers, True)


def test_values_on_the_newest_rocm():
    """There lwork counts elements, and eig is hipSOLVER's."""
    chosen = "test_eig or test_nan or test_solve_inv"
    arguments = [
        "-q",
        "--devices",
        "hip:0",
        "-k",
        chosen,
        str(ROOT / "tests/linalg/test_linalg.py"),
    ]
    script = f"\n    import pytest; raise SystemExit(pytest.main({arguments}))"
    assert " passed" in lines(script, version="7.13", devices=["gfx1100"])[-1]


def test_a_batch_is_one_call_for_each_step():
    script = """
    x = xp.broadcast_to(xp.eye(3), (500, 3, 3))
    with xp.profile() as seen:
        xp.linalg.inv(x), xp.linalg.cholesky(x), xp.linalg.eigh(x), xp.linalg.svd(x)
    print(*(launch.name for launch in seen.launches if launch.name.startswith("hip")), sep="\\n")
    """
    assert lines(script) == [
        "hipBLAS getrfBatched",
        "hipBLAS getrsBatched",
        "hipSOLVER potrfBatched",
        "hipSOLVER syevjBatched",
    ]


def test_the_selftest_skips_what_needs_a_missing_hipsolver():
    script = """
    from rocarray.tools.selftest import checks
    for name in ("solve at 256", "batched qr of float32"):
        print(checks.run("hip:0", checks.Check("kernels", name)) is None)
    """
    assert lines(script, hipsolver=False) == ["True", "False"]
