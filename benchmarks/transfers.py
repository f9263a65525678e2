"""Copies between the host and a GPU, beside CuPy and PyTorch where they are installed.

    python benchmarks/transfers.py

Each is timed from an idle device to an idle one, and its bytes are checked.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import rocarray as xp

MEBIBYTES = (4, 32, 256)
ROUNDS = 7
ROWS = ("to a new array", "to a new NumPy array", "from page-locked", "to page-locked")

#: For each of `ROWS`, what copies and gives the destination.
Copies = tuple[Callable[[], Any], ...]


def filled(empty: Any, host: Any) -> Any:
    empty[...] = host
    return empty


def like_ours(library: Any, empty_pinned: Callable[..., Any], host: Any) -> Copies:
    x, target = library.asarray(host), library.zeros(host.shape, host.dtype)
    source, out = (filled(empty_pinned(host.shape, host.dtype), each) for each in (host, 0))
    return (
        lambda: library.asarray(host),
        x.get,
        lambda: target.set(source) or target,
        lambda: x.get(out=out),
    )


def libraries(host: Any) -> Iterator[tuple[str, Copies, Callable[[Any], Any]]]:
    """Each one's name, its copies, and what turns a destination into a NumPy array."""
    yield "rocarray", like_ours(xp, xp.empty_pinned, host), xp.asnumpy
    if importlib.util.find_spec("cupy"):
        cupy, cupyx = map(importlib.import_module, ("cupy", "cupyx"))
        yield "cupy", like_ours(cupy, cupyx.empty_pinned, host), cupy.asnumpy
    if importlib.util.find_spec("torch") and (torch := __import__("torch")).cuda.is_available():
        plain = torch.from_numpy(host)
        x, source, out = plain.cuda(), plain.pin_memory(), torch.zeros_like(plain).pin_memory()
        target = torch.zeros_like(x)
        copies = (plain.cuda, x.cpu, lambda: target.copy_(source), lambda: out.copy_(x))
        yield "torch", copies, lambda tensor: tensor.cpu().numpy()


def seconds_for(work: Callable[[], object]) -> float:
    xp.synchronize()  # which waits for the peers too
    start = time.perf_counter()
    _result = work()
    xp.synchronize()
    return time.perf_counter() - start


def overlap(nbytes: int) -> None:
    """An upload beside kernels of about its length, on one stream and on two."""
    host, x = filled(xp.empty_pinned(nbytes, xp.uint8), 7), xp.empty(nbytes, xp.uint8)
    y, streams = xp.zeros(nbytes // 4, xp.int32), [xp.Stream(non_blocking=True) for _ in "ab"]
    steps = 32

    def both(copying: xp.Stream) -> None:
        x.set(host, copying, blocking=False)
        with streams[0]:
            for _ in range(steps):
                xp.evaluate(xp.add(y, 1, out=y))

    one, two = (
        statistics.median(seconds_for(functools.partial(both, each)) for _ in range(ROUNDS))
        for each in streams
    )
    if not (xp.all(x == 7) and xp.all(y == 2 * ROUNDS * steps)):
        raise SystemExit("the overlapped work gave a wrong answer")
    print(
        f"\nan upload and {steps} kernels: {one * 1e3:.1f} ms on one stream, {two * 1e3:.1f} on two"
    )


def main() -> None:
    device = xp.Device()
    if device.kind == "cpu":
        raise SystemExit("this times copies to a GPU, and there is none")
    print(f"{device} ({device.model})")
    for size in MEBIBYTES:
        host = np.random.default_rng(size).integers(0, 2**63, size << 17)
        found = list(libraries(host))
        print(f"\n{f'{size} MiB, GB/s':24}" + "".join(f"{name:>10}" for name, _, _ in found))
        for row, title in enumerate(ROWS):
            for name, copies, to_numpy in found:
                if not np.array_equal(to_numpy(copies[row]()), host):
                    raise SystemExit(f"{title} on {name}: the bytes differ")
            rounds = [[seconds_for(copies[row]) for _, copies, _ in found] for _ in range(ROUNDS)]
            rates = [host.nbytes / statistics.median(each) for each in zip(*rounds, strict=True)]
            print(f"  {title:22}" + "".join(f"{rate / 1e9:10.1f}" for rate in rates), flush=True)
    overlap(MEBIBYTES[-1] << 20)


if __name__ == "__main__":
    main()
