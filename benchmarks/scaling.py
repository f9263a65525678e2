"""Time and memory at a usual size and at ten times that. It fails if either grows too fast.

    python benchmarks/scaling.py

Half of the jobs grow in elements. The others grow in the number of arrays, operations or tensors,
where the cost is the host's.
"""

from __future__ import annotations

import functools
import gc
import operator
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import rocarray as xp
from rocarray import nn

#: Ten times the work may take this many times as long: the larger size leaves the caches, and a
#: sort has a logarithm. A quadratic cost would give 100.
MOST_TIME, MOST_MEMORY = 30, 11
#: So short that the host's cost is what counts, and not that of touching new memory.
LENGTH = 1 << 10


class Job(NamedTuple):
    size: int
    #: Gives a number which must equal the size.
    run: Callable[[int], Any]


def ones(*shape: int) -> Any:
    return xp.ones(shape, dtype=xp.float32)


def attention(n: int) -> Any:
    keys = ones(1, 1, n, 16)
    return n * xp.mean(nn.attention(ones(1, 1, 64, 16), keys, keys))


def chain(n: int) -> Any:
    one = ones(LENGTH)
    return functools.reduce(operator.add, [one] * n)[0]


def readers(n: int) -> Any:
    """Many deferred values read one array, which is then written."""
    x = ones(LENGTH)
    products = [x * x for _ in range(n)]
    x[...] = 0
    return xp.sum(xp.stack([each[0] for each in products]))


def graph(n: int) -> Any:
    total = xp.zeros(8, dtype=xp.float32)
    with xp.Graph() as captured:
        for _ in range(n):
            total += 1
    captured.launch()
    return total[0]


def file(n: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        nn.save(path := Path(folder, "weights.safetensors"), {str(k): ones(4) for k in range(n)})
        return xp.sum(xp.stack([each[0] for each in nn.load(path).values()]))


JOBS = {
    "a chain into a sum": Job(10**6, lambda n: xp.sum(ones(n) * ones(n))),
    "cumulative_sum": Job(10**6, lambda n: xp.cumulative_sum(ones(n))[-1]),
    "sort": Job(10**6, lambda n: xp.sort(xp.arange(n, 0, -1, dtype=xp.int32))[-1]),
    "unique_values": Job(10**6, lambda n: xp.unique_values(xp.arange(n, dtype=xp.int32)).size),
    "a mask": Job(10**6, lambda n: ones(2 * n)[xp.arange(2 * n) % 2 == 0].size),
    "bincount": Job(10**5, lambda n: xp.bincount(xp.zeros(n, dtype=xp.int32))[0]),
    "attention, in keys": Job(10**4, attention),
    "concat, in arrays": Job(1000, lambda n: xp.sum(xp.concat([ones(1) for _ in range(n)]))),
    "a chain, in operations": Job(1000, chain),
    "a write, in deferred readers": Job(100, readers),
    "a graph, in operations": Job(1000, graph),
    "save and load, in tensors": Job(300, file),
}


def measure(name: str, size: int) -> tuple[float, int]:
    """The least seconds of three calls after a first, and the most bytes that arrays held."""
    times = []
    for _ in range(4):
        gc.collect()
        xp.memory.release()
        xp.memory.reset_peak()
        start = time.perf_counter()
        answer = float(JOBS[name].run(size))
        times.append(time.perf_counter() - start)
        if abs(answer - size) > 1e-4 * size:
            sys.exit(f"{name} gives {answer}, not {size}")
    return min(times[1:]), xp.memory.stats().peak


def main() -> int:
    xp.fusion.set_mode("always")
    print(f"{xp.Device().model}\n{'':30}{'size':>9}{'ms':>9}{'x time':>9}{'x memory':>9}")
    failed = False
    for name, job in JOBS.items():
        (seconds, peak), larger = measure(name, job.size), measure(name, 10 * job.size)
        slower, bigger = larger[0] / seconds, larger[1] / peak
        print(f"{name:30}{job.size:9}{seconds * 1e3:9.2f}{slower:9.1f}{bigger:9.1f}", flush=True)
        failed |= slower > MOST_TIME or bigger > MOST_MEMORY
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
