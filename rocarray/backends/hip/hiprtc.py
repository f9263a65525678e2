"""Calling hiprtc in this process.

hiprtc kills its process on some chips and builtins that it does not know, and compiles one source
at a time however many threads call it. compiler.py answers both with child processes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rocarray import interrupts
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
        interrupts.pass_on(error)
        raise missing_library("hiprtc", error) from None
    if status:
        raise CompileError(f"hiprtcCreateProgram failed with {status.name}")
    try:
        expressions = [bytearray(name.encode() + b"\0") for name in names]
        for expression in expressions:
            _call("hiprtcAddNameExpression", program, expression)
        options = [option.encode() for option in (f"--offload-arch={arch}", *flags)]
        (status,) = hiprtc.hiprtcCompileProgram(program, len(options), options)
        if status:
            log = bytearray(_call("hiprtcGetProgramLogSize", program) + 1)
            _call("hiprtcGetProgramLog", program, log)
            text_of_log = log.rstrip(b"\0").decode(errors="replace")
            raise CompileError(text_of_log or f"hiprtcCompileProgram failed with {status.name}")
        # hiprtcGetCode is told no size, and writes all of it.
        code = bytearray(_call("hiprtcGetCodeSize", program))
        _call("hiprtcGetCode", program, code)
        lowered = [hiprtc.hiprtcGetLoweredName(program, each) for each in expressions]
        for name, (status, _) in zip(names, lowered, strict=True):
            if status:
                raise CompileError(f"hiprtcGetLoweredName gave no symbol for {name}: {status.name}")
        return bytes(code), [bytes(symbol).decode() for _, symbol in lowered]
    finally:
        _call("hiprtcDestroyProgram", program.createRef())


def _call(name: str, *arguments: object) -> Any:
    status, *results = getattr(binding("hiprtc"), name)(*arguments)
    if status:
        raise CompileError(f"{name} failed with {status.name}")
    return results[0] if results else None
