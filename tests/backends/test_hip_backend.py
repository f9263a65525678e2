"""The hip back end, with the real hip-python and hiprtc, over the stand-ins for ROCm's runtime."""

import textwrap
from pathlib import Path

import pytest

from tests import standins
from tests.standins import Gpu

pytestmark = pytest.mark.slow

PRELUDE = """
import os, warnings
import numpy as np
import rocarray as xp
from tests.support import prefer_vendors

prefer_vendors()

def works(device=None):
    x = xp.asarray([1.0, 2.0], device=device)
    return (x + x).get().tolist() == [2, 4]

def multiplier(device=None):
    "What multiplied two matrices, rightly."
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    with xp.profile() as profile:
        product = xp.asarray(a, device=device) @ xp.asarray(b, device=device)
    assert np.array_equal(product.get(), a @ b)
    return "hipBLAS" if profile.launches[0].name == "hipBLAS gemm" else "own"
"""
CHOICE = """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        print(xp.Device(), xp.empty(1).device, xp.device_count(), xp.is_available(), works())
    for warning in caught:
        print(warning.message)
"""
#: A chip that no hiprtc knows.
FUTURE = Gpu("gfx1999", compute_units=500)


def output(script, variables=None, **machine):
    # An NVIDIA GPU in the machine would be the default wherever the cpu is expected.
    variables = {"CUDA_VISIBLE_DEVICES": "99", **(variables or {})}
    result = standins.run(PRELUDE + textwrap.dedent(script), variables, **machine)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_two_gpus():
    standins.assert_passes_inside("two_gpus.py")


def test_the_default_gpu_has_the_most_compute_units():
    devices = [Gpu("gfx1102", compute_units=6, integrated=True), Gpu("gfx1100", compute_units=48)]
    assert output(CHOICE, devices=devices) == ["hip:1 hip:1 2 True True"]


@pytest.mark.parametrize(("mode", "reported"), [(None, 48), ("1", 48), ("0", 96), ("false", 96)])
def test_a_radeons_pairs_of_compute_units_count_as_two(mode, reported):
    """A Radeon RX 7900 XTX has 96, and an Instinct MI50 60."""
    devices = [Gpu("gfx906", compute_units=60), Gpu("gfx1100", compute_units=reported)]
    script = "print(xp.Device(), *(xp.Device(f'hip:{n}').backend.compute_units for n in (0, 1)))"
    assert output(script, {"GPU_ENABLE_WGP_MODE": mode}, devices=devices) == ["hip:1 60 96"]


def test_an_unusable_gpu_that_is_not_the_largest_is_passed_over_quietly():
    devices = [FUTURE._replace(compute_units=2, integrated=True), Gpu("gfx1100")]
    assert output(CHOICE, devices=devices) == ["hip:1 hip:1 2 True True"]


@pytest.mark.parametrize(
    ("devices", "expected", "cause"),
    [
        ([FUTURE, "gfx1100"], "hip:1 hip:1 2 True True", "cannot compile for gfx1999"),
        ([FUTURE], "cpu cpu 1 False True", "cannot compile for gfx1999"),
        (["navi"], "cpu cpu 1 False True", "'navi' is not the name of an AMD chip"),
    ],
)
def test_an_unusable_gpu_gives_one_warning_with_the_cause(devices, expected, cause):
    choice, warning = output(CHOICE, devices=devices)
    assert choice == expected
    assert "hip:0 cannot be used" in warning
    assert cause in warning


@pytest.mark.parametrize(
    ("variables", "devices", "cause"),
    [
        ({}, [], "HIP finds no AMD GPU (hipErrorNoDevice from hipGetDeviceCount)"),
        ({"HIP_VISIBLE_DEVICES": "-1"}, ["gfx1100"], "HIP finds no AMD GPU"),
        ({"ROCM_PATH": Path(__file__).parent}, ["gfx1100"], "libamdhip64.so could not be loaded"),
    ],
    ids=["no GPU", "hidden", "no ROCm"],
)
def test_without_a_gpu_the_cpu_serves_and_hip_says_why(variables, devices, cause):
    by_name = """
    try:
        xp.Device("hip:0")
    except xp.DeviceUnavailableError as error:
        print(error)
    """
    choice, error = output(CHOICE + by_name, variables, devices=devices)
    assert choice == "cpu cpu 0 False True"
    assert cause in error
    assert "rocarray doctor" in error


def test_work_goes_on_after_memory_runs_out():
    script = """
        from rocm.bindings import hip
        held = xp.empty(40 << 20, dtype=xp.int8)
        try:
            xp.empty(30 << 20, dtype=xp.int8)
        except MemoryError as error:
            print(error)
        print(hip.hipGetLastError()[0].name, works())
        del held  # it stays in the pool, in another size class, until room is needed
        print(xp.empty(60 << 20, dtype=xp.int8).nbytes >> 20)
    """
    error, *rest = output(script, devices=[Gpu("gfx1100", memory_bytes=64 << 20)])
    assert "hip:0 has no room for 30 MiB" in error
    assert "24 MiB free of 64 MiB" in error
    assert rest == ["hipSuccess True", "60"]


def test_hipblas_is_tried_again_once_it_has_room():
    script = """
        from rocm.bindings import hip
        held = xp.empty(240 << 20, dtype=xp.int8)
        print(multiplier(), hip.hipGetLastError()[0].name)
        del held
        xp.memory.release()
        print(multiplier())
    """
    devices = [Gpu("gfx1100", memory_bytes=256 << 20)]
    assert output(script, devices=devices) == ["own hipSuccess", "hipBLAS"]


def test_a_child_works_if_its_parent_only_imported():
    script = """
        if not os.fork():
            print(xp.Device(), works(), multiplier(), flush=True)
            os._exit(0)
        print(os.wait()[1], works())
    """
    assert output(script) == ["hip:0 True hipBLAS", "0 True"]


@pytest.mark.parametrize("devices", [standins.TWO_GPUS, ["gfx1100"]], ids=["two", "one"])
def test_a_child_of_a_parent_that_used_the_gpu_is_told_so(devices):
    script = """
        x = xp.asarray(np.eye(2))
        uses = [works, multiplier, x.get, x.copy, xp.synchronize, lambda: xp.sum(x)]
        uses += [lambda: x + x, lambda: x @ x, lambda: x.__iadd__(x)]
        for use in uses:
            use()
        if not os.fork():
            for use in uses:
                try:
                    use()
                except xp.DeviceUnavailableError as error:
                    print("'spawn'" in str(error), end=" ")
            print(works("cpu"))
            raise SystemExit  # through the interpreter's own exit, with its finalizers
        print(os.wait()[1], works())
    """
    assert output(script, devices=devices) == [" ".join(["True"] * 10), "0 True"]


def test_a_child_of_a_parent_that_counted_gpus_does_not_drop_to_the_cpu():
    script = """
        xp.device_count()
        if not os.fork():
            try:
                works()
            except xp.DeviceUnavailableError as error:
                print("forked" in str(error), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert output(script) == ["True", "0"]


@pytest.mark.parametrize("version", ["6.4", "7.0"], ids=["hipBLAS 2", "hipBLAS 3"])
def test_hipblas_multiplies_every_float_type_and_layout(version):
    script = """
        rng = np.random.default_rng(0)
        for dtype in (xp.float16, xp.bfloat16, xp.float32, xp.float64, xp.complex64, xp.complex128):
            # The operands differ in pitch and in batch stride, so neither can pass for the other.
            parts = [rng.integers(-3, 4, shape) for shape in ((2, 2, 9, 11), (2, 2, 7, 6))]
            wide = [x[0] + 1j * x[1] if dtype.kind == "c" else x[0] for x in parts]
            arrays = [xp.asarray(x.astype(dtype)) for x in wide]
            for pick in (
                lambda a, b: (a[:, :3, :5], b[:, :5, :4]),
                lambda a, b: (a[:, :5, :3].mT, b[:, :5, :4]),
                lambda a, b: (a[:, :3, :5], b[:, :4, :5].mT),
                lambda a, b: (a[0, :5, :3].mT, b[:, :4, :5].mT),
            ):
                with xp.profile() as profile:
                    product = xp.matmul(*pick(*arrays))
                assert np.array_equal(product.get(), np.matmul(*pick(*wide)).astype(dtype))
                print(*(launch.name for launch in profile.launches))
    """
    assert output(script, version=version) == ["hipBLAS gemm"] * 24


@pytest.mark.parametrize("machine", [{"rocblas_archs": ["gfx1101"]}, {"hipblas": False}], ids=str)
def test_our_own_kernels_multiply_where_rocblas_cannot(machine):
    script = "print(multiplier(), xp.Device().features['blas'])"
    assert output(script, devices=["gfx1100"], **machine) == ["own False"]


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"devices": ["gfx1100", "gfx1100"]}, "hipBLAS hipBLAS"),
        ({}, "hipBLAS own"),
        ({"rocblas_archs": ["gfx942"]}, "own hipBLAS"),
    ],
    ids=["alike", "different", "the first lacks kernels"],
)
def test_rocblas_serves_one_kind_of_chip_in_a_process(machine, expected):
    assert output("print(multiplier('hip:1'), multiplier('hip:0'))", **machine) == [expected]


def test_chips_of_one_family_share_no_binary(tmp_path):
    script = "print(works('hip:0'), works('hip:1'))"
    variables = {"ROCARRAY_CACHE_DIR": tmp_path, "ROCARRAY_FUSE": "always"}
    assert output(script, variables, devices=["gfx1100", "gfx1102"]) == ["True True"]
    built = {path: path.stat().st_mtime_ns for path in tmp_path.glob("add_f64-*.hsaco")}
    assert len(built) == 2
    assert output(script, variables, devices=["gfx1102", "gfx1100"]) == ["True True"]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("add_f64-*.hsaco")} == built


def test_rocblas_is_found_through_hipblas():
    script = """
        from rocarray.backends.hip.blas import rocblas_kernel_folder
        print(rocblas_kernel_folder().resolve().relative_to(os.environ["ROCM_PATH"]))
    """
    assert output(script) == ["lib/rocblas/library"]
