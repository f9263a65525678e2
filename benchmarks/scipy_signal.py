"""sosfilt, resample_poly and welch: rocarray against `cupyx.scipy.signal`, if CuPy is there.

    python benchmarks/scipy_signal.py [--size N] [--only TEXT]

Each time is the median of several calls by the host's clock, from an idle device to an idle one.
Each library designs its own filter, and its result is checked against SciPy's in double precision.
The target is a ratio of 1 or more on 2^24 samples. On the cpu, try `--size 100000`.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import importlib.util
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.signal

import rocarray as xp
from rocarray.scipy import signal

#: Each takes a `signal` module and the samples, and gives the call to time.
TASKS: dict[str, Callable[[Any, Any], Callable[[], Any]]] = {
    "sosfilt, order 8": lambda s, x: functools.partial(
        s.sosfilt, s.butter(8, 0.1, output="sos").astype(x.dtype), x
    ),
    "resample_poly, 2/3": lambda s, x: lambda: s.resample_poly(x, 2, 3),
    "resample_poly, 160/147": lambda s, x: lambda: s.resample_poly(x, 160, 147),
    "welch, 1024": lambda s, x: lambda: s.welch(x, nperseg=1024)[1],
}
#: The error allowed, as a share of the largest result.
BOUNDS = {np.float32: 1e-4, np.float64: 1e-10}


def milliseconds(
    call: Callable[[], Any], finish: Callable[[Any], None], expected: Any, bound: float
) -> float:
    found = call()
    if not (error := abs(found.get() - expected).max() / abs(expected).max()) < bound:
        raise SystemExit(f"{type(found).__module__} is wrong by {error:.1e}")
    times = []
    for _ in range(9):
        finish(found)
        del found
        start = time.perf_counter()
        found = call()
        finish(found)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def finish_ours(x: xp.ROCArray) -> None:
    xp.evaluate(x)
    xp.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=int, default=1 << 24)
    parser.add_argument("--only", default="", help="run the tasks whose name holds this")
    options = parser.parse_args()
    cupy: Any = importlib.util.find_spec("cupy") and importlib.import_module("cupy")
    samples = np.random.default_rng(0).standard_normal(options.size, np.float32)
    print(f"{options.size:,} samples on {xp.empty(0).device}, in ms")
    print(f"{'':34}{'rocarray':>10}{'CuPy':>10}{'ratio':>8}")
    for name, task in TASKS.items():
        if options.only not in name:
            continue
        expected = task(scipy.signal, samples.astype(np.float64))()
        for dtype, bound in BOUNDS.items():
            call, peer = task(signal, xp.asarray(samples, dtype=dtype)), math.nan
            ours = milliseconds(call, finish_ours, expected, bound)
            if cupy:
                theirs = importlib.import_module("cupyx.scipy.signal")
                call = task(theirs, cupy.asarray(samples, dtype=dtype))
                peer = milliseconds(
                    call, lambda _: cupy.cuda.Device().synchronize(), expected, bound
                )
            print(
                f"{name:26}{dtype.__name__:8}{ours:10.3f}{peer:10.3f}{peer / ours:8.2f}", flush=True
            )


if __name__ == "__main__":
    main()
