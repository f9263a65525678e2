"""Random draws: rocarray against CuPy's `Generator` and its older functions, if CuPy is there.

    python benchmarks/distributions.py [--size N] [--only TEXT] [--all]

Each time is the median of several calls by the host's clock, from an idle device to an idle one.
Each library's draws are checked against the exact mean and variance. The target is a ratio of 1 or
more to CuPy's faster way, for Poisson, gamma, binomial and multivariate normal draws.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import rocarray as xp


class Task(NamedTuple):
    method: str
    #: A pair stands for an array on the device that runs evenly between the two.
    parameters: tuple[Any, ...]
    mean: float
    variance: float
    #: For a multivariate normal: the variables, and whether `size` counts vectors and not numbers.
    variables: int = 0
    counts_vectors: bool = False

    def __str__(self) -> str:
        if self.variables:
            return f"{self.method}, {self.variables} variables{', vectors' * self.counts_vectors}"
        return f"{self.method}({', '.join(map(str, self.parameters))})"


def tasks(everything: bool) -> Iterator[Task]:
    for lam in (0.1, 1.0, 10.0, 25.0, 1000.0):
        yield Task("poisson", (lam,), lam, lam)
    yield Task("poisson", ((0.0, 4.0),), 2, 2 + 4**2 / 12)
    yield Task("poisson", ((0.0, 100.0),), 50, 50 + 100**2 / 12)
    for shape in (0.5, 1.0, 2.0, 50.0):
        yield Task("gamma", (shape, 2.0), 2 * shape, 4 * shape)
    yield Task("gamma", ((1.0, 9.0), 1.0), 5, 5 + 8**2 / 12)
    for n, p in ((1, 0.5), (10, 0.5), (100, 0.25), (10**5, 0.7)):
        yield Task("binomial", (n, p), n * p, n * p * (1 - p))
    yield Task("binomial", (100, (0.0, 1.0)), 50, 100 / 6 + 100**2 / 12)
    for variables, counts_vectors in ((2, True), (3, True), (8, False), (16, False), (256, False)):
        yield Task("multivariate_normal", (), 1, 2, variables, counts_vectors)
    if everything:
        yield Task("standard_gamma", (2.0,), 2, 2)
        yield Task("beta", (2.0, 3.0), 0.4, 0.04)
        yield Task("standard_t", (10.0,), 0, 1.25)
        yield Task("lognormal", (0.0, 0.5), math.exp(0.125), math.expm1(0.25) * math.exp(0.25))
        yield Task("laplace", (0.0, 1.0), 0, 2)
        yield Task("geometric", (0.25,), 4, 12)
        yield Task("negative_binomial", (5.0, 0.5), 5, 10)
        yield Task("hypergeometric", (100, 100, 50), 25, 12.5 * 150 / 199)


def prepared(task: Task, library: Any, source: Any, size: int) -> Callable[[], Any]:
    method = getattr(source, task.method)
    if task.variables:
        mean = library.ones(task.variables)
        cov = library.asarray(np.eye(task.variables) + 1)
        count = size if task.counts_vectors else size // task.variables
        return lambda: method(mean, cov, count)
    given = [library.linspace(*x, size) if isinstance(x, tuple) else x for x in task.parameters]
    return lambda: method(*given, size)


def milliseconds(task: Task, draw: Callable[[], Any], finish: Callable[[Any], None]) -> float:
    x = draw()
    mean, variance = float(x.mean()), float(x.var())
    allowed = 20 / math.sqrt(len(x))
    if not (
        abs(mean - task.mean) < allowed * math.sqrt(task.variance)
        and abs(variance / task.variance - 1) < allowed
    ):
        raise SystemExit(f"{task}: {type(x).__module__} gives mean {mean}, variance {variance}")
    times = []
    for _ in range(9):
        finish(x)
        del x
        start = time.perf_counter()
        x = draw()
        finish(x)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def finish_ours(x: xp.ROCArray) -> None:
    xp.evaluate(x)
    xp.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=int, default=1 << 25)
    parser.add_argument("--only", default="", help="run the tasks whose name holds this")
    parser.add_argument("--all", action="store_true", help="also those without a target")
    options = parser.parse_args()
    cupy: Any = importlib.util.find_spec("cupy") and importlib.import_module("cupy")
    warnings.filterwarnings("ignore", ".* is experimental")
    print(f"{options.size:,} draws on {xp.empty(0).device}, in ms")
    print(f"{'':44}{'rocarray':>10}{'Generator':>10}{'older':>10}{'ratio':>8}")
    for task in tasks(options.all):
        if options.only not in str(task):
            continue
        draw = prepared(task, xp, xp.random.default_rng(0), options.size)
        ours = milliseconds(task, draw, finish_ours)
        peers = [math.nan, math.nan]
        for place, source in enumerate((cupy.random.default_rng(0), cupy.random) if cupy else ()):
            if hasattr(source, task.method):
                draw = prepared(task, cupy, source, options.size)
                peers[place] = milliseconds(task, draw, lambda _: cupy.cuda.Device().synchronize())
        ratio = np.fmin(peers[0], peers[1]) / ours
        print(f"{task!s:44}{ours:10.3f}{peers[0]:10.3f}{peers[1]:10.3f}{ratio:8.2f}", flush=True)


if __name__ == "__main__":
    main()
