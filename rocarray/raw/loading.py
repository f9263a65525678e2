"""Compiling a program, loading it on a device, and starting its kernels."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rocarray.backends import disk_cache
from rocarray.backends.base import Compiler
from rocarray.backends.errors import CompileError
from rocarray.core.launch import once
from rocarray.ir.kernel import MAX_ARGUMENT_BYTES, Grid
from rocarray.raw import dialect, signature
from rocarray.raw.program import Program
from rocarray.runtime import blocks
from rocarray.runtime.device import Device


class Built(NamedTuple):
    binary: bytes
    #: What launches each of the program's names.
    symbols: list[str]


def build(compiler: Compiler, program: Program) -> Built:
    """The program's binary, from the disk cache if it is there."""
    target, on_host = compiler.target, compiler.suffix == ".so"
    source = dialect.translation_unit(program, target, on_host)
    name = disk_cache.file_name("raw", compiler.identity + source, compiler.suffix)
    if stored := disk_cache.read(name):
        binary, _, symbols = stored.rpartition(b"\0")
        return Built(binary, symbols.decode().split())
    try:
        names = dialect.kernel_names(program, target, on_host)
        built = Built(*compiler.compile_raw(source, program.options, names))
    except CompileError as error:
        raise CompileError(_explained(program, target.name, str(error))) from None
    disk_cache.write(name, built.binary + b"\0" + " ".join(built.symbols).encode())
    return built


def _explained(program: Program, chip: str, log: str) -> str:
    if offsets := re.findall(rf"error: \"?{dialect.ASSEMBLY_ERROR}_(\d+)_", log):
        places = [dialect.place_of(program, each) for each in sorted(set(map(int, offsets)))]
        listed = "".join(f"  line {number} of {name}: {line}\n" for name, number, line in places)
        return (
            f"{program.label} has inline PTX or other assembly that cannot run on {chip}:\n{listed}"
            "Write it in C++ or with an intrinsic. To keep it for NVIDIA, put it under "
            "`#ifdef ROCARRAY_PTX`."
        )
    log = log.replace(dialect.PREFIX, "").rstrip()
    first = re.search(r"^.*\berror\b.*$", log, re.MULTILINE)
    if first and first[0].startswith("name_expressions"):
        log += (
            f"\n\nThe code must define a __global__ function for {', '.join(program.names)}. "
            "A template needs its arguments, as in `scale<float>`."
        )
    return f"{program.label} did not compile for {chip}:\n{log}"


class Function:
    """One kernel on one device."""

    def __init__(self, loaded: Loaded, number: int, name: str) -> None:
        self.name, self.device = name, loaded.device
        self.module, self.symbol = loaded.module, loaded.built.symbols[number]
        self.parameters = signature.parameters(loaded.built.binary, loaded.program.mark, number)
        #: The places of the CArrays. The bytes that follow their pointers are further arguments.
        self.shaped: list[int] = []
        layout, order = "=", []
        for place, parameter in enumerate(self.parameters):
            padding = -struct.calcsize(layout) % (
                8 if parameter.is_pointer else parameter.alignment
            )
            layout += f"{padding}x" + ("Q" if parameter.is_pointer else f"{parameter.nbytes}s")
            order.append(place)
            if parameter.rank is not None:
                layout += f"{8 + 16 * max(parameter.rank, 1)}s"
                order.append(len(self.parameters) + len(self.shaped))
                self.shaped.append(place)
        if (end := struct.calcsize(layout)) > MAX_ARGUMENT_BYTES:
            raise ValueError(
                f"{name}: its parameters take {end} bytes, and {MAX_ARGUMENT_BYTES} is the limit; "
                "pass the large ones as arrays"
            )
        #: What `arguments.launch` has worked out, by the types of arguments that have passed.
        self.calls: dict[tuple[Any, ...], Any] = {}
        pack = struct.Struct(layout).pack
        self._pack: Callable[..., bytes] = (
            (lambda *values: pack(*(values[place] for place in order))) if self.shaped else pack
        )
        self._launcher = self.module.raw_launcher(self.symbol, name)

    @functools.cached_property
    def attributes(self) -> dict[str, int]:
        return self.module.attributes(self.symbol)

    def start(
        self, arguments: Sequence[int | bytes], grid: Grid, block: Grid, shared: int, nbytes: int
    ) -> None:
        """Queue it, given an address for each pointer and bytes for each other parameter."""
        call = (self.device.stream, grid, block, shared, self._pack(*arguments))
        if blocks.observers:
            self.device.submit(self.name, nbytes, functools.partial(self._launcher, *call))
        else:
            self._launcher(*call)


class Loaded:
    """A program on one device."""

    def __init__(self, device: Device, program: Program) -> None:
        if os.environ.get("ROCARRAY_PRINT_SOURCE") == "1":
            print(program.text, file=sys.stderr)
        self.device, self.program = device, program
        self.built = build(device.backend.compiler, program)
        self.module = device.backend.load(self.built.binary)


def load(device: Device, program: Program) -> Loaded:
    """Equal programs share one, so a kernel that is made anew in a loop is loaded once."""
    return once(device, Loaded, program)


def with_c_kernels(compiler: Compiler, program: Program) -> Program:
    """The program with the names of its `extern "C"` kernels, which only compiling it can tell."""
    if not re.search(r'extern\s*"C"', program.text):
        return program
    found = signature.c_kernels(build(compiler, program).binary)
    names = [name.removeprefix(dialect.PREFIX) for name in found]
    return dataclasses.replace(program, names=tuple(dict.fromkeys((*program.names, *names))))
