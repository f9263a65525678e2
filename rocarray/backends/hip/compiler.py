"""Code objects for AMD chips. This needs ROCm's libraries but no GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from rocarray import interrupts
from rocarray.backends import disk_cache
from rocarray.backends.errors import CompileError, DeviceUnavailableError
from rocarray.backends.hip import hiprtc, installation
from rocarray.backends.hip.bindings import runtime_version, version_text
from rocarray.backends.hip.libraries import library_path
from rocarray.backends.worker import Worker, WorkerError
from rocarray.ir.kernel import CompileOptions
from rocarray.ir.target import amd_target

_PROBE_SOURCE = 'extern "C" __global__ void probe() {}'
_PROBE_SECONDS = 120
_COMPILE_SECONDS = 3600
# What CUDA's --use_fast_math means. -ffast-math would also assume that there is no NaN.
_FAST_MATH = (
    "-fgpu-flush-denormals-to-zero",
    "-fno-hip-fp32-correctly-rounded-divide-sqrt",
    "-fgpu-approx-transcendentals",
)


class HipCompiler:
    """Builds code objects for one AMD chip."""

    suffix = ".hsaco"

    def __init__(self, arch: str, compute_units: int | None = None) -> None:
        self.target = amd_target(arch)
        if compute_units:
            self.target = self.target.with_units(compute_units)
        name = self.target.name
        # hiprtcVersion is the same in every release, so the runtime's version stands for it.
        self.release = runtime_version()
        self.identity = f"hiprtc {self.release} {name} {' '.join(hiprtc.OPTIONS)}"
        #: A child process, which has loaded none of what this one has, might choose another.
        self.rocm = installation.current()
        #: An empty kernel. A cache that holds it shows that this hiprtc knows the chip.
        self.probe_name = disk_cache.file_name(f"probe_{name}", self.identity, self.suffix)
        cached = disk_cache.read(self.probe_name)
        self.probe_binary = cached or _probe(name)
        if not cached:
            disk_cache.write(self.probe_name, self.probe_binary)

    def compile(self, source: str) -> bytes:
        installation.keep(self.rocm)
        return hiprtc.compile_for(self.target.name, source)

    def compile_raw(
        self, source: str, options: CompileOptions, names: Sequence[str]
    ) -> tuple[bytes, list[str]]:
        flags = [
            *hiprtc.OPTIONS,  # the later of two options wins
            f"-std=c++{options.standard}",
            f"-ffp-contract={'fast-honor-pragmas' if options.contract else 'off'}",
            *(_FAST_MATH if options.fast_math else ()),
            *options.other,
        ]
        return hiprtc.compile_named(self.target.name, source, flags, names)


class ParallelHipCompiler(HipCompiler):
    """The same binaries from child processes, one for each thread that is compiling.

    A compiler that crashes is then a CompileError. The children end with the `with` block.
    """

    def __init__(self, arch: str) -> None:
        super().__init__(arch)
        self._idle: list[Worker] = []

    def compile(self, source: str) -> bytes:
        try:
            child = self._idle.pop()
        except IndexError as error:
            interrupts.pass_on(error)
            child = Worker(_COMPILE_SECONDS)
        try:
            binary = _compile_in(child, self.target.name, source)
        except BaseException:
            child.stop()  # it may be dead, or still owe an answer that the next caller would get
            raise
        self._idle.append(child)
        return binary

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        while self._idle:
            self._idle.pop().stop()


def _compile_in(child: Worker, arch: str, source: str) -> bytes:
    try:
        if not child.running:
            child.call(installation.keep, installation.current())
        return child.call(hiprtc.compile_for, arch, source)
    except WorkerError as error:
        if error.raised == DeviceUnavailableError.__name__:
            raise DeviceUnavailableError(str(error)) from None
        raise CompileError(str(error) if error.raised else f"hiprtc died: {error}") from None


def _probe(arch: str) -> bytes:
    """Try the chip in a child process, where a crash costs nothing."""
    library_path("hiprtc")  # says so if it is missing, or another release's
    with Worker(_PROBE_SECONDS) as child:
        try:
            return _compile_in(child, arch, _PROBE_SOURCE)
        except CompileError as error:
            raise DeviceUnavailableError(
                f"the hiprtc of HIP {version_text(runtime_version())} cannot compile for {arch} "
                f"({str(error).splitlines()[0]}). "
                "If that is the chip's right name, install a newer ROCm."
            ) from None
