"""Sparse products and conjugate gradients: on rocarray, and on CuPy if it is there.

    python benchmarks/scipy_sparse.py [--side SIDE]

The products have SIDE^2 rows, and `cg` a quarter as many. Each time is the median of several calls
by the host's clock, from an idle device to an idle one. Each answer is checked against SciPy's. On
the cpu, try `--side 128`.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy_ndimage import check, seconds

import rocarray as xp

STEPS, PRODUCTS = 200, 20


def stencil(side: int) -> Any:
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    return scipy.sparse.kronsum(line, line, "csr")


def power_law(rows: int) -> Any:
    rng = np.random.default_rng(0)
    indptr = np.cumsum([0, *np.minimum(rng.zipf(2.0, rows), rows // 16)])
    parts = rng.random(indptr[-1]), rng.integers(rows, size=indptr[-1]), indptr
    matrix = scipy.sparse.csr_matrix(parts, (rows, rows))
    matrix.sum_duplicates()
    return matrix


def products(_linalg: Any, matrix: Any, x: Any) -> Any:
    return [matrix @ x for _ in range(PRODUCTS)][-1]


def solve(linalg: Any, matrix: Any, b: Any) -> Any:
    """With no tolerance, every library takes all the steps."""
    name = "rtol" if "rtol" in inspect.signature(linalg.cg).parameters else "tol"
    return linalg.cg(matrix, b, maxiter=STEPS, **{name: 0.0})[0]


def libraries() -> Iterator[tuple[str, Any, Any, Any]]:
    yield "rocarray", xp, xp.scipy.sparse, xp.synchronize
    if xp.Device().kind != "cpu" and importlib.util.find_spec("cupy"):
        names = ("cupy", "cupyx.scipy.sparse", "cupyx.scipy.sparse.linalg")
        cupy, sparse, _ = map(importlib.import_module, names)
        yield "cupy", cupy, sparse, cupy.cuda.runtime.deviceSynchronize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=2048)
    side = parser.parse_args().side
    print(f"{xp.Device().model}, float64, in ms")
    for name, task, make in (
        (f"{PRODUCTS} products, a stencil", products, functools.partial(stencil, side)),
        (f"{PRODUCTS} products, power-law rows", products, functools.partial(power_law, side**2)),
        (f"cg, {STEPS} steps", solve, functools.partial(stencil, side // 2)),
    ):
        matrix, row, times = make(), f"{name:30}", []
        x = np.random.default_rng(1).random(matrix.shape[0])
        expected = task(scipy.sparse.linalg, matrix, x)
        for library, module, sparse, synchronize in libraries():
            given = sparse.linalg, sparse.csr_matrix(matrix), module.asarray(x)
            check(f"{name}, {library}", task(*given), expected)
            times.append(seconds(task, given, synchronize, 7))
            row += f"  {library} {times[-1] * 1e3:9.3f}"
        print(row + f"  {times[-1] / times[0]:5.2f}x" * (len(times) > 1), flush=True)


if __name__ == "__main__":
    main()
