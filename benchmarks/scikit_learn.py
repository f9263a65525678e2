"""scikit-learn's own estimators on a million rows: on rocarray, and on CuPy if it is there.

    python benchmarks/scikit_learn.py [--rows N] [--features N] [--dtypes float32,float64]

Each time is the median of several calls of `fit` and then `transform` or `predict`, with the data
already on the GPU. The libraries take turns. Each answer is checked against scikit-learn on NumPy
for the first rows, and the two libraries' answers against each other for all of them.
"""

from __future__ import annotations

import argparse
import importlib
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

os.environ["SCIPY_ARRAY_API"] = "1"  # read when SciPy is imported

import numpy as np
import sklearn
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture

import rocarray as xp

CLASSES = 8
CHECKED_ROWS = 20_000
#: The largest error of any element, over the largest element.
TOLERANCES = {"float32": 2e-3, "float64": 1e-9}


class Data(NamedTuple):
    x: Any
    target: Any
    label: Any


class Library(NamedTuple):
    name: str
    asarray: Callable[[Any], Any]
    synchronize: Callable[[], None]


def pca(solver: str) -> Callable[[Data], list[Any]]:
    def run(data: Data) -> list[Any]:
        model = PCA(4, svd_solver=solver)
        return [model.fit_transform(data.x), model.explained_variance_]

    return run


def ridge(data: Data) -> list[Any]:
    model = Ridge(solver="svd").fit(data.x, data.target)
    return [model.predict(data.x), model.coef_]


def discriminant(data: Data) -> list[Any]:
    model = LinearDiscriminantAnalysis().fit(data.x, data.label)
    return [model.decision_function(data.x), model.coef_]


def mixture(data: Data) -> list[Any]:
    """Ten steps, with full covariances."""
    model = GaussianMixture(
        CLASSES, tol=0, max_iter=10, init_params="random_from_data", random_state=0
    ).fit(data.x)
    return [model.score_samples(data.x), model.means_]


TASKS = {
    "PCA, full": pca("full"),
    "PCA, covariance_eigh": pca("covariance_eigh"),
    "Ridge, svd": ridge,
    "LinearDiscriminantAnalysis": discriminant,
    "GaussianMixture": mixture,
}


def make_data(rows: int, features: int, dtype: str) -> Data:
    """Overlapping clusters, whose features have different spreads."""
    rng = xp.random.default_rng(0)
    label = rng.integers(0, CLASSES, rows)
    spreads = xp.geomspace(4, 1, features)
    x = (rng.normal(size=(CLASSES, features))[label] + rng.normal(size=(rows, features))) * spreads
    target = x @ rng.normal(size=features) + rng.normal(size=rows)
    return Data(x.astype(dtype), target.astype(dtype), label)


def libraries() -> list[Library]:
    found = [Library("rocarray", xp.asarray, xp.synchronize)]
    if xp.Device().kind != "cpu":
        try:
            cupy = importlib.import_module("cupy")
        except ImportError:
            return found
        copied = lambda x: cupy.from_dlpack(x.copy()).copy()  # noqa: E731
        found.append(Library("CuPy", copied, cupy.cuda.runtime.deviceSynchronize))
    return found


def check(name: str, results: list[Any], expected: list[Any], tolerance: float) -> None:
    for pair in zip(results, expected, strict=True):
        got, wanted = (each if isinstance(each, np.ndarray) else each.get() for each in pair)
        error = np.abs(got - wanted).max() / np.abs(wanted).max()
        if not error <= tolerance:
            raise SystemExit(f"{name}: the answer is off by {error:.2g}")


def measure(name: str, data: Data, repeats: int) -> dict[str, float]:
    """Each library's seconds for a task."""
    task, tolerance, peers = TASKS[name], TOLERANCES[data.x.dtype.name], libraries()
    few = Data(*(each[:CHECKED_ROWS] for each in data))
    on_host = task(Data(*(each.get() for each in few)))
    inputs, answers = [], []
    for library in peers:
        results = task(Data(*map(library.asarray, few)))
        check(f"{name} on {library.name}", results, on_host, tolerance)
        inputs.append(Data(*map(library.asarray, data)))
        answers.append(task(inputs[-1]))
    check(f"{name}, between the libraries", answers[0], answers[-1], tolerance)
    xp.fusion.wait()  # for kernels that are compiling in the background
    times: dict[str, list[float]] = {library.name: [] for library in peers}
    for _ in range(repeats):
        for library, given in zip(peers, inputs, strict=True):
            library.synchronize()
            start = time.perf_counter()
            answers[0] = task(given)
            library.synchronize()  # which also runs what rocarray has deferred
            times[library.name].append(time.perf_counter() - start)
    return {library: statistics.median(each) for library, each in times.items()}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=64)
    parser.add_argument("--dtypes", default="float32,float64")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args(arguments)
    sklearn.set_config(array_api_dispatch=True)
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"{xp.Device().model}, scikit-learn {sklearn.__version__}")
    print(f"{options.rows:,} rows of {options.features} features")
    for dtype in options.dtypes.split(","):
        data = make_data(options.rows, options.features, dtype)
        for name in TASKS:
            seconds = measure(name, data, options.repeats)
            shown = "".join(f"{each:>10} {value * 1e3:8.1f} ms" for each, value in seconds.items())
            print(f"{name:28}{dtype}{shown}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
