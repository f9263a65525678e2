"""What a new process pays: the import, and the compiles that it waits for on an empty kernel cache.

    python benchmarks/first_run.py [--cells FILE] [--log2-size N] [--list]

FILE holds a notebook's cells, one to a line; without it, those below are used. To see what an AMD
GPU would wait for, set ROCARRAY_DEVICE=cpu:gfx1100: if hiprtc is installed, the last column is then
its time for the same sources.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

SCRIPTS = {"GELU as a formula": "chains", "Black-Scholes": "cases", "n-body step": "cases"}
IMPORT = (
    "import time, numpy; t = time.perf_counter(); import rocarray; print(time.perf_counter() - t)"
)
CELLS = """\
import rocarray as xp
rng = xp.random.default_rng(1); X = rng.random((1500, 8), dtype=xp.float32); X[:3]
X = (X - X.min(axis=0)) / (X.max(axis=0) - X.min(axis=0)); X.mean(), X.var(axis=0)
y = (X[:, 0] + 0.5 * X[:, 3] > 0.8).astype(xp.float32); y.sum()
w = xp.zeros(8, dtype=xp.float32); p = 1 / (1 + xp.exp(-(X @ w))); p[:4]
w -= 0.1 * X.T @ (p - y) / len(y); w
-(y * xp.log(p) + (1 - y) * xp.log(1 - p)).mean()
((p > 0.5) == (y == 1)).mean()
centers = X[:4]; d = ((X[:, None] - centers[None]) ** 2).sum(axis=-1); d.min(axis=1).sum()
labels = d.argmin(axis=1); xp.bincount(labels)
X[labels == 0].std(axis=0)
order = xp.argsort(d[:, 0]); X[order[:5]]
e = xp.exp(-d + d.min(axis=1, keepdims=True)); (e / e.sum(axis=1, keepdims=True))[:2]
grid = xp.zeros((64, 64)); grid[0] = 1; grid[:3, :3]
grid[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
abs(xp.diff(grid, axis=0)).max()
n = xp.arange(1, 1001); (n[n % 3 == 0] ** 2).sum()
xp.cumsum(1 / n)[-1] - xp.log(1000.0 * xp.ones(()))
xp.concatenate([n[:3], n[-3:]]), xp.tril(xp.ones((4, 4)))
xp.linalg.solve(X.T @ X, X.T @ y)
"""


def run_cells(cells: str) -> list[int]:
    """As a notebook does: the value of a cell's last expression is shown, unless `;` follows."""
    names: dict[str, Any] = {}
    sys.displayhook = repr
    for cell in cells.splitlines():
        if cell.strip() and not cell.startswith("#"):
            mode = "exec" if cell.rstrip().endswith(";") else "single"
            exec(compile(cell, "cell", mode), names)
    return []


def prepared_script(name: str, size: int) -> Callable[[], list[int]]:
    """One call of a program whose inputs are on the device. It gives its results' checksums."""
    import rocarray as xp
    from rocarray.tools.bench import programs
    from rocarray.tools.case import as_tuple

    case = next(each for each in getattr(programs, SCRIPTS[name])(size) if each.name == name)
    inputs = [xp.asarray(each) for each in case.draw()]
    return lambda: [zlib.crc32(x.get().tobytes()) for x in as_tuple(case.function(xp, *inputs))]


def hiprtc_seconds(arch: str, sources: list[str]) -> float | None:
    from rocarray.backends.errors import DeviceUnavailableError
    from rocarray.backends.hip.compiler import HipCompiler

    try:
        compiler = HipCompiler(arch)
    except DeviceUnavailableError:
        return None
    start = time.process_time()
    for text in sources:
        compiler.compile(text)
    return time.process_time() - start


def measure(name: str, size: int, cells: str) -> None:
    """In the child, whose cache is empty."""
    import rocarray as xp

    device = xp.Device()
    work = prepared_script(name, size) if name in SCRIPTS else lambda: run_cells(cells)
    compiler: Any = type(device.backend.compiler)
    compile_now, waits = compiler.compile, {}

    def timed_compile(own: Any, text: str) -> Any:
        start = time.perf_counter()
        binary = compile_now(own, text)
        if "__global__" in text:  # not the cpu device's own runtime
            waits[text] = time.perf_counter() - start
        return binary

    compiler.compile = timed_compile
    start = time.perf_counter()
    digest = work()
    seconds, sources = time.perf_counter() - start, list(waits)
    emulated = device.kind == "cpu" and device.target.vendor == "amd"
    report = {
        "seconds": seconds,
        "waiting": sum(waits.values()),
        "compiles": [re.findall(r"namespace ra::in_(\w+)_\w+ ", text) for text in sources],
        "hiprtc": hiprtc_seconds(device.arch, sources) if emulated else None,
        "digest": digest,
    }
    print(json.dumps(report))


def python(*arguments: str, folder: str | None = None, **environment: str) -> str:
    command, variables = [sys.executable, *arguments], {**os.environ, **environment}
    return subprocess.check_output(command, env=variables, cwd=folder, text=True)


def row(name: str, mode: str, arguments: argparse.Namespace) -> Any:
    """Measure in a new process, and print. Returns the checksums."""
    options = ["--child", name, "--log2-size", str(arguments.log2_size)]
    options += ["--cells", str(arguments.cells.resolve())] if arguments.cells else []
    with tempfile.TemporaryDirectory() as folder:
        # NVIDIA's own cache would let a row gain from the compiles of those before it.
        cold = {"ROCARRAY_CACHE_DIR": folder, "CUDA_CACHE_DISABLE": "1", "MPLBACKEND": "agg"}
        script = os.path.abspath(__file__)
        answer = python(script, *options, folder=folder, ROCARRAY_FUSE=mode, **cold)
    report = json.loads(answer.splitlines()[-1])
    hiprtc = "" if report["hiprtc"] is None else f"{report['hiprtc']:8.2f}"
    compiles, times = report["compiles"], f"{report['seconds']:8.2f}{report['waiting']:9.2f}"
    print(f"{name:20}{mode:8}{len(compiles):9}{times}{hiprtc}", flush=True)
    for kernels in compiles if arguments.list else ():
        print("   ", *kernels)
    return report["digest"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=Path, metavar="FILE", help="measure this notebook alone")
    parser.add_argument("--log2-size", type=int, default=27, metavar="N", help="for the scripts")
    parser.add_argument("--list", action="store_true", help="name the kernels of each compile")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        cells = arguments.cells.read_text() if arguments.cells else CELLS
        return measure(arguments.child, 1 << arguments.log2_size, cells)

    with tempfile.TemporaryDirectory() as bytecode:
        kept = {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        imports = [float(python("-c", IMPORT, **kept)) for _ in range(6)][1:]
    print(f"import rocarray, after NumPy: {statistics.median(imports):.3f} s")
    print(f"{'':20}{'mode':8}{'compiles':>9}{'seconds':>8}{'waiting':>9}{'hiprtc':>8}")
    row("notebook", "auto", arguments)
    for name in () if arguments.cells else SCRIPTS:
        digests = [row(name, mode, arguments) for mode in ("never", "auto", "always")]
        if digests != digests[:1] * 3:
            sys.exit(f"{name}: the modes give different bits")
    return None


if __name__ == "__main__":
    main()
