"""One ROCm serves a process, wherever it is installed and whoever else uses it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rocarray.backends.hip import elf
from tests import standins
from tests.rocm_layouts import CORE, PARTS, Machine, soname

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ROCm is Linux's")
USE_ALL = "use_all(); show(mapped())"


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())


def assert_all_from(files, place, parts=PARTS):
    assert [file for file in files if not file.startswith(str(place))] == []
    assert sorted(Path(file).name[3:].partition(".so")[0] for file in files) == sorted(parts)


@pytest.mark.parametrize("layout", ["amd", "arch", "debian", "fedora", "wheels", "torch"])
def test_each_packagers_layout_serves_with_no_setting(machine, layout):
    place = getattr(machine, layout)()
    assert_all_from(*machine.run(USE_ALL), place)


@pytest.mark.parametrize("layout", ["wheels", "torch"])
def test_no_part_comes_from_another_rocm_on_every_path(machine, layout):
    other, place = machine.amd(), getattr(machine, layout)()
    machine.debian()
    assert_all_from(*machine.run(USE_ALL, ROCM_PATH=other.parent, LD_LIBRARY_PATH=other), place)


def test_wheels_without_their_libraries_do_without(machine):
    other, place = machine.amd(), machine.wheels(libraries=None)
    script = """
        use_core()
        for name in ("hipblas", "MIOpen"):
            attempt(libraries.open_library, name)
        show(mapped())
    """
    *errors, files = machine.run(script, LD_LIBRARY_PATH=other)
    assert ['"rocm[libraries]"' in error for error in errors] == [True, True]
    assert_all_from(files, place, CORE)


def test_of_the_wheels_for_several_families_the_sdk_chooses(machine):
    machine.wheels(family="_gfx110X_all")
    machine.wheels(family="_gfx94X_dcgpu")
    (files,) = machine.run(USE_ALL)
    assert {Path(file).parts[-3] for file in files} == {
        "_rocm_sdk_core",
        "_rocm_sdk_libraries_gfx94X_dcgpu",
    }


def test_wheels_of_two_releases_are_not_mixed(machine):
    machine.wheels(libraries="7.11.0")
    script = """
        from rocarray.backends.gpu.driver import GpuInfo
        from rocarray.backends.hip.driver import HipDriver
        attempt(HipDriver().blas_library, GpuInfo("", "gfx1100", 1, False, 1))
    """
    error, warning = machine.run(script, HSA_ENABLE_DXG_DETECTION=1)
    assert '"rocm[libraries]==7.12.0"' in error
    assert warning.startswith("warning: rocarray: matmul uses rocarray's own kernels, because")


def test_of_debians_two_releases_the_runtimes_is_taken(machine):
    """The development links here are to HIP 7's runtime, but to HIP 6's libraries."""
    machine.debian(7, CORE[:3], bare=True)
    machine.debian(7, ["hiprtc", "rocblas", "hipblas"])
    machine.debian(6, ["amd_comgr", "amdhip64"])
    lib = machine.debian(6, ["hiprtc", "rocblas", "hipblas", "hipsolver"], bare=True)
    script = """
        libraries.open_library("hiprtc")
        show(str(blas.rocblas_kernel_folder()))
        show(mapped())
        attempt(libraries.open_library, "hipsolver")
    """
    kernels, files, error = machine.run(script)
    assert kernels == f"{lib}/rocblas/5/library"
    assert {file[-5:] for file in files} == {"70400"}
    assert "is made for HIP 6, but the runtime" in error


def test_libraries_with_a_folder_each_are_found_on_the_library_path(machine):
    """As Spack and Nix install them."""
    core = machine.amd("store/hip", parts=CORE)
    rest = machine.amd("store/math", parts=[name for name in PARTS if name not in CORE])
    other = machine.amd(major=6)
    files = machine.run(USE_ALL, ROCM_PATH=core.parent, LD_LIBRARY_PATH=f"{other}:{rest}")
    assert_all_from(*files, machine.root / "store")


@pytest.mark.parametrize("major", [6, 7])
@pytest.mark.parametrize("script", ["import torch; use_all()", "use_all(); import torch"])
def test_pytorchs_own_rocm_is_used_in_either_order(machine, script, major):
    machine.amd()
    machine.wheels()
    place = machine.torch(major)
    version, files = machine.run(f"{script}; show(bindings.runtime_version()); show(mapped())")
    assert version // 10**7 == major
    assert_all_from(files, place)


def test_a_pytorch_that_links_to_a_rocm_is_followed(machine):
    machine.amd()
    machine.torch_built_for(place := machine.amd("opt/rocm-7.4.0"))
    assert_all_from(*machine.run("use_all(); import torch; show(mapped())"), place)


def test_amds_pytorch_comes_before_cupy(machine):
    place, other = machine.wheels(), machine.amd()
    machine.torch_over_wheels()
    machine.cupy()
    script = "use_all(); import torch, cupy; show(mapped())"
    assert_all_from(*machine.run(script, LD_LIBRARY_PATH=other), place)


@pytest.mark.parametrize("script", ["import cupy; use_all()", "use_all(); import cupy"])
def test_cupys_rocm_is_used_in_either_order(machine, script):
    machine.wheels()
    machine.amd(major=6)
    place = machine.amd("opt/rocm-7.0.2")
    machine.cupy()
    assert_all_from(*machine.run(f"{script}; show(mapped())", LD_LIBRARY_PATH=place), place)


def test_cupys_rocm_is_found_through_the_loaders_settings(machine):
    machine.wheels()
    place = machine.arch()
    machine.cupy()
    assert_all_from(*machine.run(USE_ALL), place)


def test_a_runtime_that_hip_python_has_loaded_is_kept(machine):
    place = machine.amd()
    machine.torch()
    script = "from rocm.bindings import hip; hip.hipRuntimeGetVersion(); " + USE_ALL
    assert_all_from(*machine.run(script, ROCM_PATH=place.parent), place)


def test_a_hiprtc_that_hip_python_has_loaded_from_elsewhere_is_refused(machine):
    other = machine.amd(major=6)
    machine.torch()
    script = "from rocm.bindings import hiprtc; hiprtc.hiprtcVersion(); attempt(use_core)"
    (error,) = machine.run(script, ROCM_PATH=other.parent)
    assert f"hip-python has already opened {other}/libhiprtc.so.6" in error


def test_a_pytorch_too_old_for_us_and_a_stray_hip_5_are_passed_over(machine):
    place = machine.amd()
    machine.torch(6, version="6.2.41133-dd7f95766")
    machine.library("usr/lib/x86_64-linux-gnu/libamdhip64.so.5")
    stray = f"{machine.root}/usr/lib/x86_64-linux-gnu/libamdhip64.so.5"
    (files,) = machine.run(f"import ctypes; ctypes.CDLL({stray!r}); {USE_ALL}")
    files.remove(stray)
    assert_all_from(files, place)


@pytest.mark.parametrize("named", ["usr", "usr/lib64"])
def test_the_variable_outranks_a_pytorch_that_is_not_imported(machine, named):
    place = machine.fedora()
    machine.torch()
    assert_all_from(*machine.run(USE_ALL, ROCARRAY_ROCM_PATH=machine.root / named), place)


EVERY_WAY_IN = """
    for way in (xp.Device, lambda: xp.Device("hip:0"), xp.is_available, lambda: xp.zeros(1)):
        attempt(way)
    attempt(xp.Device, "cpu")
"""


@pytest.mark.parametrize(
    ("imports", "named", "words"),
    [
        ("cupy, torch", "", "Import torch before anything else"),
        ("torch", "opt/rocm", "Unset ROCARRAY_ROCM_PATH"),
        ("os", "opt/rcom", "which has no lib/libamdhip64.so"),
    ],
)
def test_where_there_is_no_one_rocm_the_cpu_is_not_taken(machine, imports, named, words):
    other = machine.amd()
    machine.torch()
    machine.cupy()
    machine.card()
    variables = {"LD_LIBRARY_PATH": other, "ROCARRAY_ROCM_PATH": named and machine.root / named}
    *errors, by_name = machine.run(f"\n    import {imports}{EVERY_WAY_IN}", **variables)
    assert [error.startswith("error: ") and words in error for error in errors] == [True] * 4
    assert by_name == "cpu"


def test_a_library_that_would_bind_to_another_rocms_is_refused(machine):
    """CuPy takes the runtime that is loaded, and the system's rocBLAS with it."""
    other = machine.amd()
    machine.wheels()
    machine.torch_over_wheels()
    machine.cupy()
    script = "use_core(); import cupy; attempt(libraries.open_library, 'hipblas')"
    (error,) = machine.run(script, LD_LIBRARY_PATH=other)
    assert f"this process has loaded {other}/librocblas.so.5" in error


def test_a_runtime_that_fails_over_another_rocms_hsa_says_so(machine):
    place, other = machine.amd(), machine.debian()
    (place / soname("amdhip64")).resolve().write_bytes(b"cut short")
    script = f"import ctypes; ctypes.CDLL('{other}/libhsa-runtime64.so.1'); attempt(use_core)"
    (error,) = machine.run(script)
    assert f"had loaded {other}/libhsa-runtime64.so.1" in error
    assert f"LD_PRELOAD={place}/libhsa-runtime64.so" in error


def test_a_card_with_no_driver_and_no_rocm_gives_a_warning(machine):
    assert machine.run("attempt(xp.Device)") == ["cpu"]
    machine.card()
    chosen, warning = machine.run("attempt(xp.Device)")
    assert chosen == "cpu"
    assert "Install ROCm" in warning


def test_under_wsl_rocm_is_told_to_look_for_the_gpu(machine):
    machine.amd()
    machine.library("opt/rocm/lib/librocdxg.so")
    assert machine.run("attempt(xp.device_count)") == ["0"]
    machine.wsl()
    assert machine.run("attempt(xp.device_count)") == ["1"]
    chosen, warning = machine.run("attempt(xp.Device)", HSA_ENABLE_DXG_DETECTION=0)
    assert chosen == "cpu"
    assert "HSA_ENABLE_DXG_DETECTION=0 keeps ROCm from the GPU" in warning


def test_under_wsl_a_warning_says_what_is_missing(machine):
    machine.wsl()
    assert "Install ROCm" in machine.run("attempt(xp.Device)")[1]
    machine.amd()
    assert "librocdxg, which is missing" in machine.run("attempt(xp.Device)")[1]


def test_under_wsl_another_vendors_gpu_gives_no_warning(machine):
    machine.wsl("nvidia")
    machine.amd()
    assert machine.run("attempt(xp.Device)") == ["cpu"]


def test_links_are_read_as_readelf_reads_them(machine):
    machine.library("lib/libone.so.1", ("libtwo.so.2", "libthree.so.3"), "$ORIGIN/../x:/y")
    file = machine.root / "lib/libone.so.1"
    listed = subprocess.run(["readelf", "-d", file], capture_output=True, text=True).stdout
    needed = [line.partition("[")[2][:-1] for line in listed.splitlines() if "(NEEDED)" in line]
    assert elf.links(file) == ("libone.so.1", tuple(needed), (), (machine.root / "x", Path("/y")))
    whole = file.read_bytes()
    for damaged in (b"", b"INPUT(libc.so)", whole[:40], whole[:700], whole[:32] + b"\xff" * 900):
        file.write_bytes(damaged)
        assert elf.links(file) == elf.Links()


def inside_pytorch(machine):
    """The stand-ins and the real hiprtc as PyTorch's ROCm, with a useless one in ROCM_PATH."""
    variables = standins.environment(["gfx1100"])
    lib = machine.site / "torch/lib"
    subprocess.run(["cp", "-a", f"{variables['ROCM_PATH']}/lib", lib], check=True)
    machine.torch_built_for(lib)
    machine.library("site-packages/torch/lib/libc10_hip.so", ("libamdhip64.so",), "$ORIGIN")
    variables |= {"ROCM_PATH": machine.amd().parent, "LD_PRELOAD": os.environ.get("LD_PRELOAD")}
    del variables["PYTHONPATH"]
    return variables


@pytest.mark.slow
def test_products_run_on_pytorchs_rocm_and_sharing_ends_with_a_second_runtime(machine):
    script = """
        import ctypes, numpy as np, torch
        from tests.support import prefer_vendors

        prefer_vendors()
        x = xp.asarray(host := np.arange(9.0).reshape(3, 3))
        with xp.profile() as profile:
            assert np.array_equal((x @ x).get(), host @ host)
        show([str(x.device), profile.launches[0].name])

        class Theirs:
            __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

        class ByAddress:
            __cuda_array_interface__ = x.__cuda_array_interface__

        ways = (x.__dlpack__, lambda: x.__cuda_array_interface__)
        ways += (lambda: xp.from_dlpack(Theirs()), lambda: xp.asarray(ByAddress()))
        for way in ways:
            way()
        import late
        for way in ways:
            attempt(way)
        show(float(x.sum()))
    """
    variables = inside_pytorch(machine)
    second = f"{machine.root}/opt/rocm/lib/libamdhip64.so"
    machine.write("site-packages/late.py", f"import ctypes; ctypes.CDLL({second!r})")
    used, *errors, total = machine.run(script, **variables)
    assert used == ["hip:0", "hipBLAS gemm"]
    assert ["has loaded the HIP runtimes" in error for error in errors] == [True] * 4
    assert total == 36


@pytest.mark.slow
def test_compilers_in_child_processes_use_their_parents_rocm(machine, tmp_path):
    """Left to itself a child would take ROCM_PATH's hiprtc, which compiles nothing."""
    script = f"""
        import ctypes
        ctypes.CDLL("{standins.build.real_rocm()}/lib/libamdhip64.so")
        from rocarray.backends.hip.compiler import HipCompiler
        from rocarray.backends.worker import Worker

        compiler = HipCompiler("gfx1100")
        with Worker(120) as child:
            binary = child.call(compiler.compile, 'extern "C" __global__ void f() {{}}')
        show([each[:4].decode() for each in (compiler.probe_binary, binary)])
    """
    variables = {"ROCARRAY_CACHE_DIR": tmp_path / "cache", "LD_PRELOAD": os.getenv("LD_PRELOAD")}
    assert machine.run(script, ROCM_PATH=machine.amd().parent, **variables) == [["\x7fELF"] * 2]
