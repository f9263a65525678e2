"""What a new process pays: the import, and first runs with an empty kernel cache in each mode.

    python benchmarks/first_run.py [LOG2_SIZE]

The last column replaces each compile that the script waited for by hiprtc's 0.3 s.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from typing import Any

HIPRTC_SECONDS = 0.3
SCRIPTS = {"GELU as a formula": "chains", "Black-Scholes": "cases", "n-body step": "cases"}
IMPORT = (
    "import time, numpy; t = time.perf_counter(); import rocarray; print(time.perf_counter() - t)"
)


def run_once(name: str, size: int) -> None:
    """In the child: one call of one program, timed from its inputs being on the device."""
    import rocarray as xp
    from rocarray.tools.bench import programs
    from rocarray.tools.case import as_tuple

    case = next(each for each in getattr(programs, SCRIPTS[name])(size) if each.name == name)
    inputs = [xp.asarray(each) for each in case.draw()]
    compiler: Any = type(xp.Device().backend.compiler)
    compile_now, waits = compiler.compile, []

    def timed_compile(*arguments: Any) -> Any:
        start = time.perf_counter()
        binary = compile_now(*arguments)
        waits.append(time.perf_counter() - start)
        return binary

    compiler.compile = timed_compile
    start = time.perf_counter()
    results = as_tuple(case.function(xp, *inputs))
    xp.synchronize()
    seconds, compiles = time.perf_counter() - start, list(waits)
    digest = [zlib.crc32(each.get().tobytes()) for each in results]
    print(json.dumps([seconds, compiles, digest]))


def python(*arguments: str, **environment: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env={**os.environ, **environment}, text=True)


def main(log_size: str = "27") -> None:
    with tempfile.TemporaryDirectory() as bytecode:
        kept = {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        imports = [float(python("-c", IMPORT, **kept)) for _ in range(6)][1:]
    print(f"import rocarray, after NumPy: {statistics.median(imports):.3f} s")
    print(f"{'script':20}{'mode':8}{'seconds':>8}{'compiles':>10}{'with hiprtc':>13}")
    for name in SCRIPTS:
        digests = []
        for mode in ("never", "auto", "always"):
            with tempfile.TemporaryDirectory() as cache:
                # NVIDIA's own cache would let a row gain from the compiles of those before it.
                cold = {"ROCARRAY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
                answer = python(__file__, log_size, name, ROCARRAY_FUSE=mode, **cold)
            seconds, compiles, digest = json.loads(answer)
            digests.append(digest)
            on_amd = seconds - sum(compiles) + HIPRTC_SECONDS * len(compiles)
            print(f"{name:20}{mode:8}{seconds:8.2f}{len(compiles):10}{on_amd:13.2f}")
        if digests != digests[:1] * 3:
            sys.exit(f"{name}: the modes give different bits")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        run_once(sys.argv[2], 1 << int(sys.argv[1]))
    else:
        main(*sys.argv[1:])
