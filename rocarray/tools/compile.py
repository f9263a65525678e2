"""`python -m rocarray compile`: the catalogue as a ready kernel cache, built without a GPU."""

from __future__ import annotations

import argparse
import os
import shlex
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tqdm import tqdm

from rocarray.backends import disk_cache
from rocarray.backends.base import Compiler
from rocarray.backends.cpu.module import core_count
from rocarray.backends.hip.bindings import runtime_version, version_text
from rocarray.backends.hip.compiler import ParallelHipCompiler
from rocarray.ir.kernel import Kernel
from rocarray.ir.target import amd_target
from rocarray.runtime import kernel_cache
from rocarray.tools import catalogue

#: Each job is a process that holds a copy of LLVM, and more would only wait to start.
_MAX_DEFAULT_JOBS = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arch", required=True, help="the chip, such as gfx942 or gfx1100")
    parser.add_argument(
        "--out",
        required=True,
        metavar="DIR",
        help="the folder for the code objects; ROCARRAY_CACHE_DIR=DIR then uses them",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(core_count(), _MAX_DEFAULT_JOBS),
        help="how many kernels to compile at once (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    target = amd_target(arguments.arch)
    if arguments.jobs < 1:
        raise ValueError(f"--jobs is {arguments.jobs}; it must be 1 or more")
    if not arguments.out:
        raise ValueError("--out is empty; name a folder")
    folder = Path(os.path.abspath(os.path.expanduser(arguments.out)))
    _require_writable(folder)

    kernels = [entry.kernel for entry in catalogue.entries(target)]
    with ParallelHipCompiler(target.name) as compiler:
        added = fill(folder, compiler, kernels, arguments.jobs)
        disk_cache.store(folder, compiler.probe_name, compiler.probe_binary, shared=True)
    print(
        f"{len(kernels)} kernels for {target.name} are in {folder} ({added} added).\n"
        f"To use them with HIP {version_text(runtime_version())}: "
        f"export ROCARRAY_CACHE_DIR={shlex.quote(str(folder))}"
    )
    return 0


def fill(folder: Path, compiler: Compiler, kernels: Sequence[Kernel], jobs: int) -> int:
    """Add each kernel that `folder` lacks, and count those. A failure keeps what is finished."""
    named = {kernel_cache.binary_name(compiler, [kernel]): kernel for kernel in kernels}
    missing = [name for name in named if disk_cache.read(name, folder) is None]

    def add(name: str) -> None:
        disk_cache.store(folder, name, kernel_cache.build(compiler, [named[name]]), shared=True)

    present = len(named) - len(missing)
    with tqdm(desc=compiler.target.name, total=len(named), initial=present, unit="kernel") as bar:
        threads = ThreadPoolExecutor(jobs)
        try:
            for job in as_completed([threads.submit(add, name) for name in missing]):
                job.result()
                bar.update()
        finally:
            threads.shutdown(cancel_futures=True)
    return len(missing)


def _require_writable(folder: Path) -> None:
    """Try to write there, or where it would be made, so that a later failure leaves no folder."""
    try:
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise OSError(
            f"cannot write to {folder} ({error.strerror}). Give --out a folder that you can write."
        ) from None
