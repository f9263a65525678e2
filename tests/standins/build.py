"""Building the stand-ins, and laying them out as a ROCm installation beside the real hiprtc."""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

_SOURCES = Path(__file__).parent
_BUILT = _SOURCES.parents[1] / "build" / "standins"
_RUNTIME = ("core.c", "faults.c", "devices.c", "memory.c", "queue.c", "modules.c")
_REPLACED = ("amdhip64", "hipblas", "hipfft", "hipsolver", "rocblas", "rocsolver", "MIOpen")
_OPTIONS = (
    *("-std=gnu11", "-O2", "-shared", "-fPIC", "-pthread", "-Wall", "-Werror"),
    *("-D_GNU_SOURCE", "-D__HIP_PLATFORM_AMD__", "-DHIPBLAS_NO_DEPRECATED_WARNINGS"),
    "-Wl,-rpath,$ORIGIN",
)


def _toolchain(variable, must_hold):
    folder = os.environ.get(variable)
    if not folder or not Path(folder, must_hold).exists():
        raise RuntimeError(
            f"the stand-ins need {must_hold} under ${variable}. "
            "Run `.ci/install-rocm DIR`, then `source DIR/env.sh`."
        )
    return Path(folder).resolve()


def real_rocm():
    """The installation that holds the real hiprtc, even in a process over the stand-ins."""
    variable = "STANDIN_REAL_ROCM" if "STANDIN_REAL_ROCM" in os.environ else "ROCM_PATH"
    return _toolchain(variable, "lib/libhiprtc.so")


def real_version():
    """The real HIP's version, under which compiled kernels are shared with the other tests."""
    name = (real_rocm() / "lib/libhiprtc.so").resolve().name
    return re.search(r"\d+\.\d+\.\d+", name)[0]


def _once(folder, fill):
    """`folder`, filled by `fill` if it is absent. It appears whole, since processes race for it."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial = Path(scratch, "partial")
            partial.mkdir()
            fill(partial)
            with contextlib.suppress(OSError):  # another process was faster
                partial.rename(folder)
    return folder


@functools.cache
def _libraries():
    """The folder of the compiled libraries, named after all that shapes them."""
    headers = _toolchain("ROCARRAY_TEST_HEADERS", "hip/hip_runtime_api.h")
    _toolchain("ROCARRAY_TEST_HEADERS", "miopen/miopen.h")  # older installations lack it
    inputs = [*sorted(_SOURCES.glob("*.[ch]")), Path(__file__), headers / "hip/hip_version.h"]
    key = b"".join(map(Path.read_bytes, inputs)) + bytes(real_rocm())

    def compile_all(folder):
        def link(name, sources, *options):
            command = ["cc", *_OPTIONS, "-isystem", headers, f"-Wl,-soname,{name}", "-o", name]
            files = [_SOURCES / source for source in sources]
            subprocess.run([*command, *files, "-L.", *options], cwd=folder, check=True)

        link("libamdhip64.so", _RUNTIME)
        link("libhipfft.so", ["hipfft.c"], "-lamdhip64", "-lm")
        link("librocblas.so.4", ["rocblas.c"], "-lamdhip64")
        link("libMIOpen.so", ["miopen.c"], "-lamdhip64", "-l:librocblas.so.4")
        link("librocsolver.so.0", ["hipsolver_jobs.c"], "-lamdhip64", "-l:librocblas.so.4")
        below = ("-lamdhip64", "-l:librocblas.so.4", "-l:librocsolver.so.0")
        for major in (2, 3):
            link(f"libhipblas.so.{major}", ["hipblas.c"], f"-DSTANDIN_HIPBLAS={major}", *below)
        link("libhipsolver-old.so", ["hipsolver.c"], *below)
        link("libhipsolver-geev.so", ["hipsolver.c"], "-DSTANDIN_GEEV", *below)

    return _once(_BUILT / hashlib.sha256(key).hexdigest()[:16], compile_all)


def installation(hipblas_major, rocblas_archs, hipsolver=None):
    """A folder for ROCM_PATH. `hipsolver` is "old", "geev", or None for none."""
    built = _libraries()

    def lay_out(root):
        lib = root / "lib"
        lib.mkdir()
        # hiprtc finds the libraries that it needs beside the link through which it was opened.
        for real in (real_rocm() / "lib").glob("*.so*"):
            if not real.name.startswith(tuple(f"lib{name}" for name in _REPLACED)):
                (lib / real.name).symlink_to(real)
        shutil.copy(built / "libamdhip64.so", lib)
        shutil.copy(built / "libhipfft.so", lib)
        if hipblas_major:
            shutil.copy(built / "librocblas.so.4", lib)
            shutil.copy(built / f"libhipblas.so.{hipblas_major}", lib)
            (lib / "libhipblas.so").symlink_to(f"libhipblas.so.{hipblas_major}")
            shutil.copy(built / "librocsolver.so.0", lib)
            shutil.copy(built / "libMIOpen.so", lib)
            if hipsolver:
                shutil.copy(built / f"libhipsolver-{hipsolver}.so", lib / "libhipsolver.so")
            (lib / "rocblas/library").mkdir(parents=True)
            for arch in rocblas_archs:
                (lib / f"rocblas/library/TensileLibrary_lazy_{arch}.dat").touch()
                (lib / f"rocblas/library/Kernels.so-000-{arch}.hsaco").touch()

    name = "-".join((f"hipblas{hipblas_major or 0}", f"hipsolver_{hipsolver}", *rocblas_archs))
    return _once(built / name, lay_out)
