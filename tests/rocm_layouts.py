"""Tiny libraries with ROCm's names and links, laid out as each of its packagers does.

The layouts follow AMD's TheRock (wheels), Debian's packages of 7.2.4, Fedora's spec files, Arch's
PKGBUILDs, PyTorch's .ci/manywheel scripts and the cupy-rocm-7-0 wheel.
"""

import functools
import json
import os
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

from tests.support import run_python

#: Each library's major version under HIP 6 and HIP 7, and what it is linked to.
PARTS = {
    "hsa-runtime64": (1, 1, ()),
    "amd_comgr": (2, 3, ()),
    "amdhip64": (6, 7, ("hsa-runtime64",)),
    "hiprtc": (6, 7, ()),
    "rocblas": (4, 5, ("amdhip64",)),
    "hipblas": (2, 3, ("rocblas",)),
    "hipsolver": (0, 1, ("rocblas", "amdhip64")),
    "hipfft": (0, 0, ("amdhip64",)),
    "MIOpen": (1, 1, ("hiprtc", "rocblas", "amdhip64")),
}
CORE = tuple(PARTS)[:4]
CHIP = "gfx1100"
_SOURCES = {
    # It has a GPU only under WSL, once it is told to look there.
    "amdhip64": """
        int hipRuntimeGetVersion(int* version) { *version = MAJOR * 10000000 + 400000; return 0; }
        int hipGetLastError(void) { return 0; }
        int hipGetDeviceCount(int* count) {
          *count = atoi(getenv("HSA_ENABLE_DXG_DETECTION") ?: "0");
          return *count ? 0 : 100;
        }""",
    "hiprtc": """
        int hiprtcVersion(int* major, int* minor) {
          *major = *minor = 0;
          return !dlopen(MAJOR == 6 ? "libamd_comgr.so.2" : "libamd_comgr.so.3", RTLD_NOW);
        }""",
    "rocblas": "void rocblas_initialize(void) {}",
}
_scratch = tempfile.TemporaryDirectory()


def soname(name, major=7):
    return f"lib{name}.so.{PARTS[name][major - 6]}"


@functools.cache
def _library(own_name, needed=(), search="", source=""):
    """A file with that soname, which needs those names and looks for them in `search`."""
    file = Path(tempfile.mkdtemp(dir=_scratch.name), own_name)
    below = [_library(each) for each in needed]
    options = [f"-Wl,-soname,{own_name}", "-Wl,--no-as-needed", *below, "-ldl"]
    # PyTorch and CuPy have an RPATH, which comes before LD_LIBRARY_PATH, and the rest a RUNPATH.
    is_rpath = "/opt/rh/" in search or any(each.endswith(".so") for each in needed)
    options += [f"-Wl,--{'dis' if is_rpath else 'en'}able-new-dtags,-rpath,{search}"] * bool(search)
    command = ["cc", "-shared", "-fPIC", "-o", file, "-xc", "-", "-xnone", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return file


def _part(name, major, search, is_renamed=False):
    needed = tuple(
        f"lib{each}.so" if is_renamed else soname(each, major) for each in PARTS[name][2]
    )
    head = f"#include <dlfcn.h>\n#include <stdlib.h>\n#define MAJOR {major}\n"
    return _library(soname(name, major), needed, search, head + _SOURCES.get(name, ""))


def _put(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, path)


class Machine:
    """A file system's root, and a site-packages folder that hides the real PyTorch and CuPy."""

    def __init__(self, root):
        self.root, self.site = root, root / "site-packages"
        for package in ("torch", "cupy_backends", "rocm_sdk"):
            self.write(f"site-packages/{package}/__init__.py")

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def library(self, name, needed=(), search=""):
        _put(_library(Path(name).name, needed, search), self.root / name)

    def _install(self, folder, major, parts, search="", bare=False, kernels="rocblas/library"):
        lib = self.root / folder
        for name in parts:
            short = lib / soname(name, major)
            _put(_part(name, major, search), lib / f"{short.name}.0.{major}0400")
            short.symlink_to(f"{short.name}.0.{major}0400")
            if bare:
                (lib / f"lib{name}.so").symlink_to(short.name)
        if "rocblas" in parts:
            self.write(f"{folder}/{kernels}/TensileLibrary_lazy_{CHIP}.dat")
        return lib

    def amd(self, folder="opt/rocm", major=7, parts=PARTS):
        self.write(f"{folder}/.info/version", f"{major}.4.0-1\n")
        return self._install(f"{folder}/lib", major, parts, "$ORIGIN", bare=True)

    def arch(self):
        self.write("etc/ld.so.conf.d/rocm.conf", "/opt/rocm/lib\n")
        return self._install("opt/rocm/lib", 7, PARTS, bare=True)

    def debian(self, major=7, parts=PARTS, bare=False):
        """The names without a version are in the development packages, as in Fedora."""
        kernels = f"rocblas/{'5' if major == 7 else '4.4.1'}/library"
        return self._install("usr/lib/x86_64-linux-gnu", major, parts, "", bare, kernels)

    def fedora(self):
        return self._install("usr/lib64", 7, PARTS)

    def wheels(self, libraries="7.12.0", family=""):
        """Wheels cannot hold links, so each file has its soname."""
        search = "$ORIGIN:$ORIGIN/../../_rocm_sdk_core/lib"
        for name in PARTS if libraries else CORE:
            package, version = (
                ("core", "7.12.0") if name in CORE else (f"libraries{family}", libraries)
            )
            _put(_part(name, 7, search), self.site / f"_rocm_sdk_{package}/lib/{soname(name)}")
            wheel = f"rocm_sdk_{package.lower()}"
            metadata = f"Metadata-Version: 2.1\nName: {wheel}\nVersion: {version}\n"
            self.write(f"site-packages/{wheel}-{version}.dist-info/METADATA", metadata)
        if libraries:
            kernels = f"_rocm_sdk_libraries{family}/lib/rocblas/library"
            self.write(f"site-packages/{kernels}/TensileLibrary_lazy_{CHIP}.dat")
        # Like the real one, it knows MIOpen in lower case alone, and trips over an absent wheel.
        self.write(
            "site-packages/rocm_sdk/__init__.py",
            f"""
            from pathlib import Path

            def find_libraries(name):
                if name == "MIOpen":
                    raise ModuleNotFoundError(name)
                package = "core" if name in {CORE} else "libraries{family}"
                if (folder := Path(__file__).parents[1] / f"_rocm_sdk_{{package}}").exists():
                    found = folder
                return sorted(found.glob(f"lib/lib{{name.replace('miopen', 'MIOpen')}}.so*"))
            """,
        )
        return self.site / "_rocm_sdk_"

    def torch(self, major=7, version=None):
        """pytorch.org's wheel. Files and links to them lose their versions, and sonames do not."""
        for name in PARTS:
            _put(_part(name, major, "$ORIGIN", True), self.site / f"torch/lib/lib{name}.so")
        self.write(f"site-packages/torch/lib/rocblas/library/TensileLibrary_lazy_{CHIP}.dat")
        hip = version or f"{major}.4.0"
        self.write("site-packages/torch/version.py", f"hip: Optional[str] = '{hip}'\n")
        self._torch_over("libamdhip64.so", "$ORIGIN")
        return self.site / "torch/lib"

    def torch_over_wheels(self):
        self.write("site-packages/torch/_rocm_init.py")
        self._torch_over("libamdhip64.so.7", "$ORIGIN/../../_rocm_sdk_core/lib")

    def torch_built_for(self, lib):
        self._torch_over("libamdhip64.so.7", str(lib))

    def _torch_over(self, runtime, search):
        self.library("site-packages/torch/lib/libc10_hip.so", (runtime,), search)
        self._importing("torch", "torch/lib/libc10_hip.so")

    def cupy(self, major=7):
        """It has no ROCm of its own, and takes what the loader finds."""
        module = "cupy_backends/cuda/api/runtime.cpython-311-x86_64-linux-gnu.so"
        needed = (soname("amdhip64", major), soname("hipblas", major))
        self.library(f"site-packages/{module}", needed, "/opt/rh/gcc-toolset-9/root/usr/lib64")
        self._importing("cupy", module)

    def _importing(self, package, library):
        text = f"import ctypes\nctypes.CDLL({str(self.site / library)!r})"
        self.write(f"site-packages/{package}/__init__.py", text)

    def card(self):
        self.write("sys/bus/pci/devices/0000:03:00.0/vendor", "0x1002\n")
        self.write("sys/bus/pci/devices/0000:03:00.0/class", "0x030000\n")

    def wsl(self, vendor="amd"):
        self.write("dev/dxg")
        self.write("usr/lib/wsl/lib/libdxcore.so")
        if vendor == "amd":
            self.write("usr/lib/wsl/drivers/u0202082.inf_amd64_61e8e071c4b56ef4/B026184/amdxc64.so")
        else:
            self.write("usr/lib/wsl/drivers/nvlti.inf_amd64_70bff6400ff3c791/libcuda.so.1.1")
            self.write("usr/lib/wsl/lib/libcuda.so.1")

    def variables(self, **more):
        steering = ("ROCM_PATH", "ROCM_HOME", "ROCARRAY_ROCM_PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
        others = ("ROCARRAY_DEVICE", "HIP_VISIBLE_DEVICES", "HSA_ENABLE_DXG_DETECTION")
        path = os.pathsep.join(map(str, (self.site, Path(__file__).parents[1])))
        unset = dict.fromkeys((*steering, *others))
        return {**unset, "CUDA_VISIBLE_DEVICES": "99", "PYTHONPATH": path, **more}

    def run(self, script, **variables):
        """What a script prints, as JSON values, in a process for which this is the machine."""
        prelude = _PRELUDE.format(root=str(self.root), parts=tuple(PARTS), chip=CHIP)
        result = run_python(prelude + textwrap.dedent(script), **self.variables(**variables))
        assert (result.returncode, result.stderr) == (0, "")
        return [json.loads(line) for line in result.stdout.splitlines()]


_PRELUDE = """
import json, pathlib, re, warnings
import rocarray as xp
from rocarray.backends.hip import bindings, blas, libraries, system

system.ROOT = pathlib.Path({root!r})

def show(value):
    print(json.dumps(value))

def attempt(function, *arguments):
    "Shows the result, or the error, and then each warning."
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            show(str(function(*arguments)))
        except xp.DeviceUnavailableError as error:
            show(f"error: {{error}}")
    for warning in caught:
        show(f"warning: {{warning.message}}")

def mapped():
    names = "|".join({parts})
    return sorted(set(re.findall(rf"/.*/lib(?:{{names}})\\.so.*", open("/proc/self/maps").read())))

def use_core():
    bindings.runtime_version()
    assert bindings.binding("hiprtc").hiprtcVersion()[0] == 0

def use_all():
    use_core()
    for name in ("hipblas", "hipsolver", "hipfft", "MIOpen"):
        libraries.open_library(name)
    assert blas.rocblas_has_kernels({chip!r}) and not blas.rocblas_has_kernels("gfx942")
"""
