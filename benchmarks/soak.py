"""Mixed work on ever new shapes, for a long time. It fails if an answer is wrong or memory grows.

    python benchmarks/soak.py [--minutes 60]

The first half lets the bounded caches fill, and the second is compared with its end.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import os
import pickle
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import rocarray as xp
from rocarray import nn

SQUARE = xp.ElementwiseKernel("T x", "T y", "y = x * x")


def streamed(x: Any) -> Any:
    xp.synchronize()
    with xp.Stream(non_blocking=True) as stream:
        total = xp.sum(x, axis=0)
        stream.record().synchronize()
    return total


def replayed(x: Any) -> Any:
    with xp.Graph() as graph:
        doubled = x + x
    graph.launch()
    return doubled


def threaded(x: Any) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(xp.sum, x, axis=0).result()


def profiled(x: Any) -> Any:
    with xp.profile():
        return xp.sum(x, axis=0)


def refused(x: Any) -> Any:
    with contextlib.suppress(IndexError):
        x[np.array([len(x)])]
    with contextlib.suppress(MemoryError):
        xp.empty(2**50, dtype=xp.int8)
    return x


def fused(x: Any) -> Any:
    with xp.fusion.mode("always"):
        y = x * x + 1
        y -= x
        return xp.sum(y, axis=1)


def attended(x: Any) -> Any:
    """With equal scores, attention is the mean of the values."""
    v = xp.tile(x[:, :1], (1, 16))[None, None]
    return nn.attention(xp.zeros_like(v[:, :, :1]), v, v)[0, 0, 0, 0]


def shifted_gram(xp: Any, x: Any) -> Any:
    return x[:20] @ x[:20].T + 1000 * xp.eye(len(x[:20]), dtype=x.dtype)


def in_both(function: Callable[[Any, Any], Any]) -> tuple[Callable[[Any], Any], ...]:
    return (lambda x: function(xp, x)), (lambda x: function(np, x))


#: Each is a function of a matrix of -1, 0 and 1, and its reference.
WORK: list[tuple[Callable[[Any], Any], ...]] = [
    (streamed, lambda x: x.sum(0)),
    (replayed, lambda x: 2 * x),
    (threaded, lambda x: x.sum(0)),
    (profiled, lambda x: x.sum(0)),
    (refused, lambda x: x),
    (fused, lambda x: (x * x + 1 - x).sum(1)),
    (attended, lambda x: x[:, 0].mean()),
    (SQUARE, np.square),
    (lambda x: xp.from_dlpack(x) + 1, lambda x: x + 1),
    (lambda x: pickle.loads(pickle.dumps(x)), lambda x: x),
    (lambda x: nn.softmax(x).sum(1), lambda x: np.ones(len(x))),
    (lambda x: nn.linear(x[:1], nn.quantize(127 * x, "int8")), lambda x: 127 * x[:1] @ x.T),
    in_both(lambda xp, x: xp.sort(x, axis=None)),
    in_both(lambda xp, x: xp.cumsum(x[x > 0])),
    in_both(lambda xp, x: xp.concatenate([x, x[::-1]]).T @ xp.ones(2 * len(x), dtype=x.dtype)),
    in_both(lambda xp, x: xp.fft.irfft(xp.fft.rfft(x))),
    in_both(lambda xp, x: xp.linalg.solve(shifted_gram(xp, x), x[:20])),
]


class Usage(NamedTuple):
    process_mib: int
    #: The driver's count, which takes in other processes on the same GPU.
    device_mib: int
    arrays_kib: int
    objects: int
    mappings: int
    files: int

    @classmethod
    def now(cls) -> Usage:
        gc.collect()
        xp.synchronize()
        xp.memory.release()
        device, own = xp.Device(), Path("/proc/self")
        free, total = (0, 0) if device.kind == "cpu" else device.backend.memory_info()
        return cls(
            int((own / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20,
            total - free >> 20,
            xp.memory.stats().in_use >> 10,
            len(gc.get_objects()),
            (own / "maps").read_text().count("\n"),
            len(os.listdir(own / "fd")),
        )


#: The caches empty themselves when they are full, so their share of these rises and falls.
SLACK = Usage(process_mib=32, device_mib=64, arrays_kib=64, objects=80_000, mappings=100, files=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=60)
    seconds = 60 * parser.parse_args().minutes
    rng, rounds, history = np.random.default_rng(0), 0, []
    print(f"{xp.Device().model}\n{'seconds':>8}{'rounds':>9}", *(f"{n:>11}" for n in Usage._fields))
    start = time.monotonic()
    for tenth in range(1, 11):
        while time.monotonic() - start < seconds * tenth / 10:
            host = rng.integers(-1, 2, rng.integers(2, 300, 2)).astype(np.float32)
            for ours, reference in WORK:
                got = ours(xp.asarray(host)).get()
                np.testing.assert_allclose(got, reference(host), rtol=1e-4, atol=1e-4)
            rounds += 1
        history.append(Usage.now())
        figures = (f"{each:11}" for each in history[-1])
        print(f"{time.monotonic() - start:8.0f}{rounds:9}", *figures, flush=True)
    for name, slack, values in zip(Usage._fields, SLACK, zip(*history, strict=True), strict=True):
        if max(values[5:]) > max(values[:5]) + slack:
            sys.exit(f"{name} grew from {max(values[:5])} to {max(values[5:])}")


if __name__ == "__main__":
    main()
