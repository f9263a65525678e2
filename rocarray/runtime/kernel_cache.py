"""From a kernel to its loaded binary, compiling only what neither memory nor disk has."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence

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


class KernelCache:
    """One device's loaded kernels. Two threads may build the same one; either result serves."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._modules: dict[str, Module] = {}

    def module(self, kernel: Kernel) -> Module:
        return self._modules.get(kernel.symbol) or self._load([kernel])

    def load_together(self, kernels: Iterable[Kernel]) -> None:
        """Load the kernels that are still missing as one binary, which compiles much faster."""
        missing = {each.symbol: each for each in kernels if each.symbol not in self._modules}
        if missing:
            self._load(list(missing.values()))

    def load_if_built(self, kernel: Kernel, binary: bytes | None = None) -> bool:
        """Load a kernel from `binary` or the disk, but compile nothing. Whether it is loaded."""
        if kernel.symbol not in self._modules:
            binary = binary or disk_cache.read(binary_name(self._backend.compiler, [kernel]))
            if binary is None:
                return False
            self._load([kernel], binary)
        return True

    def _load(self, kernels: list[Kernel], binary: bytes | None = None) -> Module:
        if os.environ.get("ROCARRAY_PRINT_SOURCE") == "1":
            print(*map(source.entry, kernels), sep="\n", file=sys.stderr)
        module = self._backend.load(binary or build(self._backend.compiler, kernels))
        for kernel in kernels:
            caches.remember(self._modules, kernel.symbol, module, MAX_LOADED)
        return module
