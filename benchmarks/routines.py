"""NumPy's everyday routines and some special functions: on rocarray, and on CuPy if it is there.

    python benchmarks/routines.py [--size N] [--only TEXT]

Each time is the median of several calls by the host's clock, from an idle device to an idle one.
Each answer is checked against NumPy or SciPy on the first elements, and the two libraries' answers
against each other on all of them.
"""

from __future__ import annotations

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import rocarray as xp

CHECKED = 1 << 16
#: The largest error of any element, over the largest element.
TOLERANCE = 2e-3

TASKS: dict[str, Callable[[Any, Any], Any]] = {
    "bincount, 256 bins": lambda lib, d: lib.bincount(d.labels),
    "bincount, with weights": lambda lib, d: lib.bincount(d.labels, d.x),
    "histogram, 256 bins": lambda lib, d: lib.histogram(d.x, 256, (-4, 4))[0],
    "histogram, 65,536 bins": lambda lib, d: lib.histogram(d.x, 65536, (-4, 4))[0],
    "median": lambda lib, d: lib.median(d.x),
    "quantile, rows of 1,024": lambda lib, d: lib.quantile(d.x.reshape(-1, 1024), 0.9, axis=1),
    "interp, 1,024 points": lambda lib, d: lib.interp(d.x, d.knots, d.knots**2),
    "convolve, 9 taps": lambda lib, d: lib.convolve(d.x, d.x[:9]),
    "convolve, 255 taps": lambda lib, d: lib.convolve(d.x, d.x[:255]),
    "pad, reflect": lambda lib, d: lib.pad(d.x.reshape(-1, 4096), 3, "reflect"),
    "nanmean": lambda lib, d: lib.nanmean(d.holes),
    "nanmax": lambda lib, d: lib.nanmax(d.holes),
    "nanstd, down columns": lambda lib, d: lib.nanstd(d.holes.reshape(-1, 1024), axis=0),
    "isclose": lambda lib, d: lib.isclose(d.x, d.holes),
    "cov, 64 variables": lambda lib, d: lib.cov(d.x.reshape(-1, 64), rowvar=False),
    "einsum bij,bkj->bik": lambda lib, d: lib.einsum(
        "bij,bkj->bik", *[d.x.reshape(-1, 256, 256)] * 2
    ),
    "special.ndtr": lambda lib, d: d.special.ndtr(d.x),
    "special.erfinv": lambda lib, d: d.special.erfinv(d.x / 8),
    "special.gammainc": lambda lib, d: d.special.gammainc(2.5, d.x * d.x),
}


def on_host(x: Any) -> Any:
    return np.asarray(x.get() if hasattr(x, "get") else x, np.float64)


def check(name: str, result: Any, expected: Any) -> None:
    got, wanted = on_host(result), on_host(expected)
    error = np.abs(got - wanted).max() / np.abs(wanted).max()
    if not error <= TOLERANCE:
        raise SystemExit(f"{name}: the answer is off by {error:.2g}")


def make_data(size: int) -> dict[str, xp.ROCArray]:
    rng = xp.random.default_rng(0)
    x = rng.standard_normal(size, dtype=xp.float32)
    labels = rng.integers(0, 256, size, dtype=xp.int32)
    holes = xp.where(labels < 8, xp.nan, x)
    return {"x": x, "labels": labels, "holes": holes, "knots": xp.linspace(-4, 4, 1024)}


def inputs(data: dict[str, xp.ROCArray], convert: Any, special: str, size: int) -> Any:
    arrays = {name: convert(x[:size].copy()) for name, x in data.items()}
    return SimpleNamespace(**arrays, special=importlib.import_module(special))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=1 << 25, help=f"a multiple of {CHECKED}")
    parser.add_argument("--only", default="")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    data = make_data(options.size)
    peers: list[tuple[Any, Any, Any]] = [
        (xp, inputs(data, xp.asarray, "rocarray.special", options.size), xp.synchronize)
    ]
    if xp.Device().kind != "cpu" and importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        theirs = inputs(data, cupy.from_dlpack, "cupyx.scipy.special", options.size)
        peers.append((cupy, theirs, cupy.cuda.runtime.deviceSynchronize))
    few = inputs(data, xp.asarray, "rocarray.special", CHECKED)
    host = inputs(data, xp.asnumpy, "scipy.special", CHECKED)
    print(f"{xp.Device().model}, {options.size:,} float32 elements, in ms")
    for name, task in TASKS.items():
        if options.only not in name:
            continue
        check(name, task(xp, few), task(np, host))
        answers = [task(library, given) for library, given, _ in peers]
        check(f"{name}, between the libraries", answers[0], answers[-1])
        row = f"{name:26}"
        for library, given, synchronize in peers:
            times: list[float] = []
            while len(times) < options.repeats and sum(times) < 1:
                xp.fusion.wait()  # for kernels that are compiling in the background
                synchronize()
                start = time.perf_counter()
                answers[0] = task(library, given)
                synchronize()  # which also runs what rocarray has deferred
                times.append(time.perf_counter() - start)
            row += f"{library.__name__:>10} {statistics.median(times) * 1e3:9.3f}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
