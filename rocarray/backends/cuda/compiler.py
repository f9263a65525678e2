"""NVRTC. It needs no GPU."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray import interrupts
from rocarray.backends.cuda.bindings import INSTALL_HINT, binding
from rocarray.backends.errors import CompileError, DeviceUnavailableError
from rocarray.ir.kernel import CompileOptions
from rocarray.ir.target import nvidia_target


class CudaCompiler:
    """Builds cubins for one compute capability, named as `sm_90`."""

    suffix = ".cubin"

    def __init__(self, arch: str) -> None:
        self.target = nvidia_target(*divmod(int(arch.removeprefix("sm_")), 10))
        nvrtc = binding("bindings.nvrtc")
        arch += "a" * ("large_shared" in self.target.extras)
        self._options = (f"-arch={arch}", "-std=c++17", "--fmad=false", "-default-device", "-w")
        try:
            _, major, minor = nvrtc.nvrtcVersion()
        except RuntimeError as error:
            interrupts.pass_on(error)
            raise DeviceUnavailableError(f"NVRTC did not load ({error}): {INSTALL_HINT}") from None
        self.release = 1000 * major + 10 * minor
        self.identity = f"nvrtc {major}.{minor} {' '.join(self._options)}"

    def compile(self, source: str) -> bytes:
        return self._compile(source, self._options, ())[0]

    def compile_raw(
        self, source: str, options: CompileOptions, names: Sequence[str]
    ) -> tuple[bytes, list[str]]:
        flags = [
            *(flag for flag in self._options if not flag.startswith(("-std", "--fmad"))),
            f"-std=c++{options.standard}",
            f"--fmad={str(options.contract).lower()}",
            *(["--use_fast_math"] if options.fast_math else []),
            *options.nvidia,
            *options.other,
        ]
        return self._compile(source, flags, names)

    def _compile(
        self, source: str, flags: Sequence[str], names: Sequence[str]
    ) -> tuple[bytes, list[str]]:
        nvrtc = binding("bindings.nvrtc")
        status, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.hip", 0, [], [])
        if status:
            raise CompileError(f"nvrtcCreateProgram failed with {status.name}")
        try:
            for name in names:
                nvrtc.nvrtcAddNameExpression(program, name.encode())
            options = [option.encode() for option in flags]
            (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
            if status:
                log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
                nvrtc.nvrtcGetProgramLog(program, log)
                raise CompileError(log.rstrip(b"\0").decode(errors="replace") or status.name)
            code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
            (status,) = nvrtc.nvrtcGetCUBIN(program, code)
            if status:
                raise CompileError(f"nvrtcGetCUBIN failed with {status.name}")
            lowered = [nvrtc.nvrtcGetLoweredName(program, name.encode()) for name in names]
            if any(status for status, _ in lowered):
                raise CompileError(f"NVRTC gave no symbol for one of {', '.join(names)}")
            return bytes(code), [symbol.decode() for _, symbol in lowered]
        finally:
            nvrtc.nvrtcDestroyProgram(program)
