"""Calling hiprtc in this process.

hiprtc kills its process on some chips and builtins that it does not know, and compiles one source
at a time however many threads call it. compiler.py answers both with child processes.
"""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.backends.errors import CompileError
from rocarray.backends.hip.bindings import binding, missing_library

OPTIONS = ("-O3", "-std=c++17", "-ffp-contract=off", "-fno-strict-aliasing", "-w")


def compile_for(arch: str, source: str) -> bytes:
    """Compile in this process, which some hiprtc releases kill if they do not know `arch`."""
    return compile_named(arch, source, OPTIONS, ())[0]


def compile_named(
    arch: str, source: str, flags: Sequence[str], names: Sequence[str]
) -> tuple[bytes, list[str]]:
    """The code object, and the symbol of each C++ name."""
    hiprtc = binding("hiprtc")
    # hip-python keeps every str and bytes that it is given for ever, but not a bytearray.
    text = bytearray(source.encode() + b"\0")
    try:
        status, program = hiprtc.hiprtcCreateProgram(text, b"kernel.hip", 0, [], [])
    except RuntimeError as error:
        raise missing_library("hiprtc", error) from None
    if status:
        raise CompileError(f"hiprtcCreateProgram failed with {status.name}")
    try:
        expressions = [bytearray(name.encode() + b"\0") for name in names]
        for expression in expressions:
            hiprtc.hiprtcAddNameExpression(program, expression)
        options = [option.encode() for option in (f"--offload-arch={arch}", *flags)]
        (status,) = hiprtc.hiprtcCompileProgram(program, len(options), options)
        if status:
            log = bytearray(hiprtc.hiprtcGetProgramLogSize(program)[1] + 1)
            hiprtc.hiprtcGetProgramLog(program, log)
            raise CompileError(log.rstrip(b"\0").decode(errors="replace") or status.name)
        code = bytearray(hiprtc.hiprtcGetCodeSize(program)[1])
        (status,) = hiprtc.hiprtcGetCode(program, code)
        if status:
            raise CompileError(f"hiprtcGetCode failed with {status.name}")
        lowered = [hiprtc.hiprtcGetLoweredName(program, each) for each in expressions]
        if any(status for status, _ in lowered):
            raise CompileError(f"hiprtc gave no symbol for one of {', '.join(names)}")
        return bytes(code), [bytes(symbol).decode() for _, symbol in lowered]
    finally:
        hiprtc.hiprtcDestroyProgram(program.createRef())
