"""From a kernel to its loaded binary, compiling only what neither memory nor disk has."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rocarray import caches
from rocarray.backends import disk_cache, source
from rocarray.backends.base import Backend, Compiler, Module
from rocarray.backends.errors import CompileError
from rocarray.ir.kernel import Kernel

#: A loaded host kernel takes five of a process's 65,530 memory mappings.
MAX_LOADED = 2048


def binary_name(compiler: Compiler, kernels: Sequence[Kernel]) -> str:
    """The cache's file name for the binary that holds `kernels`."""
    label = kernels[0].name if len(kernels) == 1 else "several"
    key = compiler.identity + source.translation_unit(kernels, compiler.target)
    return disk_cache.file_name(label, key, compiler.suffix)


def compile_kernels(compiler: Compiler, kernels: Sequence[Kernel]) -> bytes:
    """One binary that holds `kernels`, compiled now."""
    try:
        return compiler.compile(source.translation_unit(kernels, compiler.target))
    except CompileError as error:
        names = ", ".join(kernel.name for kernel in kernels)
        lines = "".join(map(source.entry, kernels)).splitlines()
        numbered = "\n".join(f"{number:4} {line}" for number, line in enumerate(lines, 1))
        raise CompileError(
            f"{names} did not compile for {compiler.target.name}.\n\nThe compiler's log:\n{error}\n"
            f"The generated source; the other files are in {source.KERNELS}:\n{numbered}"
        ) from None


def build(compiler: Compiler, kernels: Sequence[Kernel]) -> bytes:
    """One binary that holds `kernels`, from the disk cache if it is there."""
    name = binary_name(compiler, kernels)
    binary = disk_cache.read(name)
    if binary is None:
        binary = compile_kernels(compiler, kernels)
        disk_cache.write(name, binary)
    return binary


def _link_name(compiler: Compiler, kernel: Kernel) -> str:
    """The file that holds the name of a binary with several kernels, this one among them."""
    return disk_cache.file_name("link", binary_name(compiler, [kernel]), compiler.suffix)


class Built(NamedTuple):
    """A binary, and its file's name."""

    name: str
    binary: bytes


def build_linked(compiler: Compiler, kernels: Sequence[Kernel]) -> Built:
    """`build`, such that a later process finds each of the kernels by itself."""
    built = Built(binary_name(compiler, kernels), build(compiler, kernels))
    for kernel in kernels if len(kernels) > 1 else ():
        disk_cache.write(_link_name(compiler, kernel), built.name.encode())
    return built


class KernelCache:
    """One device's loaded kernels. Two threads may build the same one; either result serves."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._modules: dict[str, Module] = {}
        #: The loaded binaries that hold several kernels, by file name.
        self._shared: dict[str, Module] = {}

    def module(self, kernel: Kernel, companions: Iterable[Kernel] = ()) -> Module:
        """If it must be compiled, so are the `companions`: most of a compile's time is fixed."""
        found = self._modules.get(kernel.symbol) or self._find(kernel)
        return found or self._compile(self._missing([kernel, *companions]) or [kernel])

    def load_together(self, kernels: Iterable[Kernel]) -> None:
        """Compile the kernels that are still missing as one binary, which is much faster."""
        if missing := self._missing(kernels):
            self._compile(missing)

    def is_loaded(self, kernel: Kernel) -> bool:
        return kernel.symbol in self._modules

    def load_if_built(self, kernel: Kernel) -> bool:
        """Load a kernel from the disk, but compile nothing. Whether it is loaded."""
        return self.is_loaded(kernel) or self._find(kernel) is not None

    def adopt(self, kernels: Sequence[Kernel], built: Built) -> Module:
        """Take `kernels` from a binary, which may hold others too."""
        module = self._shared.get(built.name) or self._backend.load(built.binary)
        caches.remember(self._shared, built.name, module, MAX_LOADED // 4)
        return self._keep(kernels, module)

    def _missing(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        distinct = {kernel.symbol: kernel for kernel in kernels}.values()
        return [kernel for kernel in distinct if not self.load_if_built(kernel)]

    def _find(self, kernel: Kernel) -> Module | None:
        """From the disk, where it has a binary of its own or shares one."""
        compiler = self._backend.compiler
        if binary := disk_cache.read(binary_name(compiler, [kernel])):
            return self._keep([kernel], self._backend.load(binary))
        if not (link := disk_cache.read(_link_name(compiler, kernel))):
            return None
        name = link.decode()
        if module := self._shared.get(name):
            return self._keep([kernel], module)
        binary = disk_cache.read(name)
        return self.adopt([kernel], Built(name, binary)) if binary else None

    def _compile(self, kernels: list[Kernel]) -> Module:
        built = build_linked(self._backend.compiler, kernels)
        if len(kernels) == 1:
            return self._keep(kernels, self._backend.load(built.binary))
        return self.adopt(kernels, built)

    def _keep(self, kernels: Sequence[Kernel], module: Module) -> Module:
        if os.environ.get("ROCARRAY_PRINT_SOURCE") == "1":
            print(*map(source.entry, kernels), sep="\n", file=sys.stderr)
        for kernel in kernels:
            caches.remember(self._modules, kernel.symbol, module, MAX_LOADED)
        return module
