"""The host's C++ compiler."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from rocarray import interrupts
from rocarray.backends import checking
from rocarray.backends.errors import CompileError, DeviceUnavailableError
from rocarray.backends.forking import between_forks
from rocarray.ir.kernel import CompileOptions
from rocarray.ir.target import HOST, amd_target

_OPTIONS = (
    *("-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-DRA_HOST=1"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"),
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector"),
    "-fvisibility=hidden",
)
# Without -fno-gnu-unique, two kernels' libraries would share a template's shared memory.
# GCC 12 bases some of its own addresses on null, and would then drop the stores that follow them.
_GCC_OPTIONS = ("-fno-gnu-unique", "-fno-delete-null-pointer-checks")
# These keep a pack in vector registers; otherwise its loops become calls to memcpy.
_GCC_SPEED = ("-fvect-cost-model=dynamic", "-fno-tree-loop-distribute-patterns", "-fpeel-loops")
_VECTOR_MATH = (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "exp", "expm1"),
    *("hypot", "log", "log10", "log1p", "log2", "pow", "sin", "sinh", "tan", "tanh"),
)


class HostCompiler:
    """Builds shared libraries for the host, as itself or posing as the AMD chip `arch`."""

    suffix = ".so"

    def __init__(self, arch: str | None = None, *, instrument: bool = True) -> None:
        """Without `instrument`, code links to the sanitizers in use but is not checked itself."""
        self._command, version = _find_compiler(os.environ.get("CXX"))
        gcc = "Free Software Foundation" in version
        self._options = [*_OPTIONS, *(_GCC_OPTIONS if gcc else ())]
        # Kernels need no C++ library, and leaving it out halves the time to link.
        self._libraries = ["-nodefaultlibs", "-lm", "-lc", "-lgcc"] if gcc else ["-lm"]
        if arch is None:
            vector_math = _vector_math() if "ziglang" not in self._command else frozenset()
            self.target = dataclasses.replace(HOST, vector_math=vector_math)
            self._options += ["-O2", "-ftree-vectorize", *(_GCC_SPEED if gcc else ())]
            self._libraries += ["-l:libmvec.so.1"] if vector_math else []
        else:
            self.target = amd_target(arch)
            self._options += ["-O1"]  # emulation is for checking, where compile time dominates
        if checking.sanitizing():
            self._libraries = [*_sanitizer_libraries(self._command, gcc), *self._libraries]
            self._options += checking.SANITIZER_OPTIONS if instrument else ["-DRA_SANITIZE=1"]
        else:
            self._options += ["-s"]
        if _cpu_flags():
            self._options += ["-march=native", "-mprefer-vector-width=512"]
        described = (
            self.target.name,
            version,
            *self._options,
            *self._libraries,
            *platform.libc_ver(),
        )
        self.identity = " ".join((*described, platform.machine(), *sorted(_cpu_flags())))

    def compile(self, source: str) -> bytes:
        return self._compile(source, ())

    def compile_raw(
        self, source: str, options: CompileOptions, names: Sequence[str]
    ) -> tuple[bytes, list[str]]:
        entries = "".join(f"RA_RAW_ENTRY({number}, {name})\n" for number, name in enumerate(names))
        # A user's variable or function may have the name of one in a library that is loaded.
        flags = (f"-std=c++{options.standard}", "-Wl,-Bsymbolic", *options.other)
        binary = self._compile(f"{source}\n{entries}", flags)
        return binary, [f"ra_entry_{number}" for number in range(len(names))]

    def _compile(self, source: str, flags: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory(prefix="rocarray-") as folder:
            text, binary = Path(folder, "kernel.cpp"), Path(folder, "kernel.so")
            text.write_text(source, "utf-8")
            command = [*self._command, *self._options, *flags, text, "-o", binary]
            command += self._libraries
            output: dict[str, Any] = {"stdout": DEVNULL, "stderr": PIPE, "errors": "replace"}
            with between_forks(subprocess.Popen, command, **output) as compiler:
                try:
                    _, log = compiler.communicate()
                except BaseException:
                    compiler.kill()
                    raise
            if compiler.returncode:
                raise CompileError(log or f"exit status {compiler.returncode}")
            return binary.read_bytes()


@functools.lru_cache(maxsize=4)
def _find_compiler(chosen: str | None) -> tuple[tuple[str, ...], str]:
    """The compiler's command and version text."""
    if chosen:
        command = tuple(shlex.split(chosen))
    elif shutil.which("c++"):
        command = ("c++",)
    elif importlib.util.find_spec("ziglang"):
        # `zig c++` would spend a minute building a C++ library that kernels do not use.
        command = (sys.executable, "-m", "ziglang", "cc")
    else:
        raise DeviceUnavailableError(
            "it needs a C++ compiler and finds none. Install g++ or clang++, name one in $CXX, "
            "or pip install 'rocarray[cpu]', which brings one."
        )
    try:
        answer = subprocess.run([*command, "--version"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        interrupts.pass_on(error)
        raise DeviceUnavailableError(
            f"its C++ compiler, {shlex.join(command)}, does not run ({error}). "
            "Name a working one in $CXX."
        ) from None
    return command, answer.stdout


@functools.lru_cache(maxsize=4)
def _sanitizer_libraries(command: tuple[str, ...], gcc: bool) -> list[str]:
    """The linker's arguments for the sanitizers' runtimes."""
    questions = ([*command, f"-print-file-name=lib{name}.so"] for name in ("asan", "ubsan"))
    paths = [
        subprocess.run(each, capture_output=True, text=True).stdout.strip() for each in questions
    ]
    if not gcc or not all(map(os.path.isabs, paths)):
        raise DeviceUnavailableError(
            f"ROCARRAY_SANITIZE needs GCC with libasan and libubsan, which {shlex.join(command)} "
            "is not. Install them, and name g++ in $CXX."
        )
    return ["-Wl,--no-as-needed", *paths]


@functools.cache
def _cpu_flags() -> frozenset[str]:
    """The x86 processor's features, which -march=native builds on; empty elsewhere."""
    try:
        with open("/proc/cpuinfo") as lines:
            return frozenset(next(line for line in lines if line.startswith("flags")).split()[2:])
    except (OSError, StopIteration) as error:
        interrupts.pass_on(error)
        return frozenset()


@functools.cache
def _vector_math() -> frozenset[str]:
    """The functions that this glibc has for AVX2 and AVX-512, in both precisions."""
    try:
        library = ctypes.CDLL("libmvec.so.1")
    except OSError as error:
        interrupts.pass_on(error)
        return frozenset()
    return frozenset(
        name
        for name in _VECTOR_MATH
        if {"avx2", "fma"} <= _cpu_flags()
        and any(hasattr(library, f"_ZGVdN8{arity}_{name}f") for arity in ("v", "vv"))
    )
