"""Filters, zoom and label on an image and a volume: on rocarray, and on CuPy if it is there.

    python benchmarks/scipy_ndimage.py [--image SIDE] [--volume SIDE] [--only TEXT]

Each time is the median of several calls by the host's clock, from an idle device to an idle one.
Each answer is checked against SciPy on a corner, and the two libraries' answers against each other
on all of it. On the cpu, try `--image 256 --volume 32`.
"""

from __future__ import annotations

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.ndimage

import rocarray as xp
from rocarray.scipy import ndimage

CORNER = 40
#: The largest error of any element, over the largest element.
TOLERANCE = 1e-5
#: CuPy's `zoom` works out its coordinates in float32, and so is off by about this much a pixel.
PEER_DRIFT = 2**-22

#: Each takes the module, float32 noise, and blobs of bools.
TASKS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "gaussian_filter, sigma 2": lambda module, x, _: module.gaussian_filter(x, 2),
    "median_filter, 3": lambda module, x, _: module.median_filter(x, 3),
    "median_filter, 5": lambda module, x, _: module.median_filter(x, 5),
    "zoom, by 2": lambda module, x, _: module.zoom(x, 2, mode="mirror"),
    "label": lambda module, _, blobs: module.label(blobs)[0],
}


def check(name: str, result: Any, expected: Any, tolerance: float = TOLERANCE) -> None:
    got, wanted = (x.get() if hasattr(x, "get") else x for x in (result, expected))
    if got.dtype.kind == "i":  # CuPy may number the same regions in another order
        pairs = np.unique(got.astype(np.int64) << 32 | wanted)
        if not len(pairs) == got.max() - got.min() + 1 == wanted.max() - wanted.min() + 1:
            raise SystemExit(f"{name}: the regions differ")
    elif not (error := np.abs(got - wanted).max() / np.abs(wanted).max()) <= tolerance:
        raise SystemExit(f"{name}: the answer is off by {error:.2g}")


def seconds(task: Any, given: Any, synchronize: Callable[[], None], repeats: int) -> float:
    times: list[float] = []
    while len(times) < repeats and sum(times) < 2:
        xp.fusion.wait()  # for kernels that are compiling in the background
        synchronize()
        start = time.perf_counter()
        answer = task(*given)
        synchronize()  # which also runs what rocarray has deferred
        times.append(time.perf_counter() - start)
        del answer
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--image", type=int, default=4096)
    parser.add_argument("--volume", type=int, default=256)
    parser.add_argument("--only", default="")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    has_cupy = xp.Device().kind != "cpu" and importlib.util.find_spec("cupy")
    print(f"{xp.Device().model}, in ms")
    gains = []
    for shape in ((options.image,) * 2, (options.volume,) * 3):
        x = xp.random.default_rng(0).standard_normal(shape, dtype=xp.float32)
        data = x, ndimage.gaussian_filter(x, 2) > 0.01
        corner = [each[(slice(CORNER),) * x.ndim] for each in data]
        for name, task in TASKS.items():
            if options.only not in name:
                continue
            check(name, task(ndimage, *corner), task(scipy.ndimage, *map(xp.asnumpy, corner)))
            answer = task(ndimage, *data)
            ours = seconds(task, (ndimage, *data), xp.synchronize, options.repeats)
            row = f"{name:26}{shape[0]:>5}^{x.ndim}  rocarray {ours * 1e3:9.3f}"
            if has_cupy:
                cupy, module = map(importlib.import_module, ("cupy", "cupyx.scipy.ndimage"))
                given = (module, *map(cupy.from_dlpack, [each.copy() for each in data]))
                allowed = TOLERANCE + PEER_DRIFT * shape[0] * ("zoom" in name)
                check(f"{name}, between the libraries", answer, task(*given), allowed)
                theirs = seconds(task, given, cupy.cuda.runtime.deviceSynchronize, options.repeats)
                gains.append(theirs / ours)
                row += f"  cupy {theirs * 1e3:9.3f}  {gains[-1]:5.2f}x"
            print(row, flush=True)
    if gains:
        print(f"geometric mean {statistics.geometric_mean(gains):.2f}x, least {min(gains):.2f}x")


if __name__ == "__main__":
    main()
