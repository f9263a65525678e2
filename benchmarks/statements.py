"""What single statements cost, where the host's time counts for more than the device's.

    python benchmarks/statements.py [--only TEXT]...

On a GPU the peers are CuPy and PyTorch, where installed; on the cpu device, NumPy. Every result of
every call is computed, and each round of calls ends on an idle device. Each answer is compared with
NumPy's, before the timing and after it. The groups are formula, stencil, shapes, jit, calls, cpu,
growth and stream, which repeats the calls once a stream has been made.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import importlib.util
import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import seawater

import rocarray

ROUNDS = 7
CALLS = 128
#: In shuffled order. The first `CALLS` serve to warm up, and each timed call takes a new one.
LENGTHS = (4 + np.random.default_rng(0).permutation((ROUNDS + 1) * CALLS)).tolist()
#: The error allowed in any element, in roundings of the largest one.
ROUNDINGS = 256


class Library(NamedTuple):
    name: str
    xp: Any
    make_stream: Callable[[], object] = object


class Statement(NamedTuple):
    group: str
    name: str
    #: Takes a namespace and the inputs, and returns its result, or the array that it wrote.
    run: Callable[[Any, Any], Any]
    #: The most time that it should take, as a multiple of that peer's.
    target: tuple[float, str]
    calls: int = CALLS
    inputs: Callable[[], dict[str, Any]] | None = None


def namespace(module: Any, **changes: Any) -> Any:
    names = "arange asarray concatenate dot exp float32 full linalg max mean ones_like sin sqrt sum"
    names += " where zeros"
    return SimpleNamespace(**{name: getattr(module, name) for name in names.split()} | changes)


def ours(device: rocarray.Device) -> Library:
    xp = namespace(rocarray, asnumpy=rocarray.asnumpy, synchronize=rocarray.synchronize)
    return Library("rocarray", xp, functools.partial(rocarray.Stream, device=device))


NUMPY = Library(
    "numpy", namespace(np, asarray=np.array, asnumpy=np.array, synchronize=lambda: None)
)


def peers(device: rocarray.Device) -> Iterator[Library]:
    if device.kind == "cpu":
        yield NUMPY
        return
    if importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        wait = cupy.cuda.runtime.deviceSynchronize
        xp = namespace(cupy, asnumpy=cupy.asnumpy, synchronize=wait)
        yield Library("cupy", xp, cupy.cuda.Stream)
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available():
            torch.linalg.solve(*[torch.eye(2, device="cuda")] * 2)  # it loads safely on one thread
            makers = {
                name: functools.partial(getattr(torch, name), device=torch.device("cuda"))
                for name in ("arange", "asarray", "full", "zeros")
            }
            xp = namespace(
                torch,
                **makers,
                asnumpy=lambda x: x.cpu().numpy(),
                synchronize=torch.cuda.synchronize,
            )
            yield Library("torch", xp, torch.cuda.Stream)


@functools.cache
def small_inputs() -> dict[str, Any]:
    draw = functools.partial(np.random.default_rng(1).random, dtype=np.float32)
    arrays = {name: draw(1000) for name in "xy"} | {name: draw((64, 64)) for name in "mn"}
    arrays |= {name: draw(max(LENGTHS)) for name in "uvw"} | {name: draw(16) for name in "abc"}
    system = draw((16, 16)) + 16 * np.eye(16, dtype=np.float32)
    return arrays | {"row": draw(64), "system": system, "number": np.array(1.5, np.float32)}


@functools.cache
def ocean(size: int) -> dict[str, Any]:
    ranges = {"s": (30, 38), "t": (-2, 30), "p": (0, 5000), "level": (0, 5000)}
    ranges |= {"s_slope": (0, 1), "t_slope": (-1, 0)}
    rng = np.random.default_rng(2)
    return {name: rng.uniform(low, high, size) for name, (low, high) in ranges.items()}


def stencil(xp: Any, d: Any) -> Any:
    m = d.m
    d.n[1:-1, 1:-1] = 0.2 * (
        m[1:-1, 1:-1] + m[1:-1, :-2] + m[1:-1, 2:] + m[2:, 1:-1] + m[:-2, 1:-1]
    )
    return d.n


def write_element(xp: Any, d: Any) -> Any:
    d.x[3] = 1.5
    return d.x


def write_row(xp: Any, d: Any) -> Any:
    d.m[3] = d.row
    return d.m


def fill_slice(xp: Any, d: Any) -> Any:
    d.x[10:500] = 0
    return d.x


def add_in_place(xp: Any, d: Any) -> Any:
    d.x += d.y
    return d.x


def hundred_statements(xp: Any, x: Any, y: Any, m: Any, rate: float) -> Any:
    """Twenty rounds of five: formulas, a sum, a write to a slice and a product."""
    for _ in range(20):
        v = 0.5 * y + rate * xp.sin(x)
        x = x + 0.1 * v
        x = x - xp.mean(x)
        v[1:] += 0.25 * x[:-1]
        y = 0.02 * (m @ v)
    return x + y


JITTED = rocarray.jit(hundred_statements)


def on_new_arrays(rates: Callable[[int], float]) -> Callable[[Any, Any], Any]:
    """Each call takes other views as its arguments. The peers run the plain function."""

    def run(xp: Any, d: Any) -> Any:
        k = next(d.lengths)
        function = JITTED if isinstance(d.m, rocarray.ROCArray) else hundred_statements
        return function(xp, d.n[k % 64], d.u[k // 8 * 4 :][:64], d.m, rates(k))

    return run


HOST = np.arange(16, dtype=np.float32)
SINGLE_CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "x + y": lambda xp, d: d.x + d.y,
    "x * 2.5": lambda xp, d: d.x * 2.5,
    "exp(x)": lambda xp, d: xp.exp(d.x),
    "m + row": lambda xp, d: d.m + d.row,
    "x.sum()": lambda xp, d: d.x.sum(),
    "max(x)": lambda xp, d: xp.max(d.x),
    "x.argmax()": lambda xp, d: d.x.argmax(),
    "mean(m, axis=0)": lambda xp, d: xp.mean(d.m, axis=0),
    "m.sum(axis=1)": lambda xp, d: d.m.sum(axis=1),
    "dot(x, y)": lambda xp, d: xp.dot(d.x, d.y),
    "m @ row": lambda xp, d: d.m @ d.row,
    "m @ n": lambda xp, d: d.m @ d.n,
    "zeros(1000)": lambda xp, d: xp.zeros(1000, dtype=xp.float32),
    "full((64, 64), 2.5)": lambda xp, d: xp.full((64, 64), 2.5, dtype=xp.float32),
    "ones_like(x)": lambda xp, d: xp.ones_like(d.x),
    "arange(1000)": lambda xp, d: xp.arange(1000),
    "concatenate([x, y])": lambda xp, d: xp.concatenate([d.x, d.y]),
    "x[10:500]": lambda xp, d: d.x[10:500],
    "m[3]": lambda xp, d: d.m[3],
    "m[1:-1, 2:]": lambda xp, d: d.m[1:-1, 2:],
    "m.T": lambda xp, d: d.m.T,
    "x.reshape(10, 100)": lambda xp, d: d.x.reshape(10, 100),
    "x[3] = 1.5": write_element,
    "m[3] = row": write_row,
    "x[10:500] = 0": fill_slice,
    "x += y": add_in_place,
    "x[3]": lambda xp, d: d.x[3],
    # Far apart, since an element's neighbours are fetched with it.
    "float(x[i])": lambda xp, d: float(d.x[next(d.places)]),
    "float(number)": lambda xp, d: float(d.number),
    "asnumpy(a)": lambda xp, d: xp.asnumpy(d.a),
    "asarray(host)": lambda xp, d: xp.asarray(HOST),
    "synchronize()": lambda xp, d: xp.synchronize(),
    "solve, 16 x 16": lambda xp, d: xp.linalg.solve(d.system, d.a),
}

#: Each has five operations or more.
TINY: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "a cubic": lambda xp, a, b, c: ((2.0 * a + 3.0) * a - 1.0) * a + 0.5,
    "a length": lambda xp, a, b, c: xp.sqrt(a * a + b * b + c * c),
    "a logistic": lambda xp, a, b, c: 1 / (1 + xp.exp(-(a * b + c))),
    "a choice": lambda xp, a, b, c: xp.where(a > b, a - b, 0.5 * b) + c,
    "an Euler step": lambda xp, a, b, c: a + 0.01 * (b - 0.1 * a - xp.sin(c)),
    "a squared error": lambda xp, a, b, c: xp.sum((2.0 * a + b - c) ** 2),
    "second differences": lambda xp, a, b, c: (a[2:] - 2 * a[1:-1] + a[:-2]) * 0.25 + b[1:-1],
    "a softmax": lambda xp, a, b, c: (e := xp.exp(a - xp.max(a))) / xp.sum(e),
}


def with_fixed_shapes(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda xp, d: function(xp, d.a, d.b, d.c)


def with_changing_shapes(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda xp, d: function(xp, d.u[: (k := next(d.lengths))], d.v[:k], d.w[:k])


def statements(device: rocarray.Device) -> Iterator[Statement]:
    power = 16 if device.kind == "cpu" else 22
    yield Statement(
        "formula",
        f"seawater, 2^{power} float64",
        lambda xp, d: seawater.stability(xp, d.s, d.t, d.p, d.s_slope, d.t_slope, d.level),
        (1 / 8, "cupy"),
        calls=4,
        inputs=functools.partial(ocean, 1 << power),
    )
    yield Statement("stencil", "five points, 64 x 64", stencil, (0.25, "torch"))
    yield Statement(
        "shapes", "v[:k] * 2, new k", lambda xp, d: d.v[: next(d.lengths)] * 2, (1, "cupy")
    )
    yield Statement("jit", "100 statements", on_new_arrays(lambda k: 0.1), (1 / 8, "torch"), 32)
    changing = on_new_arrays(lambda k: 1 / k)
    yield Statement("jit", "the same, with a new float", changing, (1 / 8, "torch"), 32)
    for group in ("calls", "stream"):
        for name, run in SINGLE_CALLS.items():
            yield Statement(group, name, run, (1.1, "torch"))
    for group, wrap in (("cpu, fixed", with_fixed_shapes), ("cpu, changing", with_changing_shapes)):
        for name, function in TINY.items():
            yield Statement(group, name, wrap(function), (2.5, "numpy"))


def require_close(what: str, got: Any, expected: Any) -> None:
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape:
        raise SystemExit(f"{what}: the shape is {got.shape}, not {expected.shape}")
    unit = np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    error = np.abs(got - expected).max()
    if not error <= ROUNDINGS * unit * np.abs(expected).max():
        raise SystemExit(f"{what}: an element is off by {error:.2g}")


@functools.cache
def numpy_answer(statement: Statement) -> Any:
    return statement.run(NUMPY.xp, load(statement, NUMPY))


def load(statement: Statement, library: Library) -> Any:
    host = (statement.inputs or small_inputs)()
    arrays = {name: library.xp.asarray(array) for name, array in host.items()}
    lengths, places = itertools.cycle(LENGTHS[:CALLS]), itertools.cycle((3, 900))
    return SimpleNamespace(**arrays, lengths=lengths, places=places)


class Trial:
    """One statement on one library."""

    def __init__(self, statement: Statement, library: Library) -> None:
        self.statement, self.library = statement, library
        self.data = load(statement, library)
        self.is_deferred = isinstance(self.check(), rocarray.ROCArray)
        self.times: list[float] = []

    def check(self) -> Any:
        statement, xp = self.statement, self.library.xp
        result = statement.run(xp, load(statement, self.library))
        if result is not None:
            got = result if isinstance(result, (float, np.ndarray)) else xp.asnumpy(result)
            require_close(f"{statement.name} on {self.library.name}", got, numpy_answer(statement))
        return result

    def round(self) -> float:
        """The seconds that a call takes."""
        run, xp, data, calls = self.statement.run, self.library.xp, self.data, self.statement.calls
        evaluate = rocarray.evaluate
        xp.synchronize()
        start = time.perf_counter()
        if self.is_deferred:
            for _ in range(calls):
                evaluate(run(xp, data))
        else:
            for _ in range(calls):
                run(xp, data)
        xp.synchronize()
        return (time.perf_counter() - start) / calls


def warm_up(trials: Iterable[Trial]) -> None:
    """Until two rounds in a row have left nothing to compile in the background."""
    trials, quiet = list(trials), 0
    while quiet < 2:
        for trial in trials:
            trial.round()
        quiet = 0 if rocarray.fusion.wait() else quiet + 1


def measure(chosen: list[Statement], device: rocarray.Device, libraries: list[Library]) -> None:
    def prepare(statement: Statement, library: Library) -> Trial:
        with device:
            return Trial(statement, library)

    with ThreadPoolExecutor() as pool:  # the first calls compile, which can go on side by side
        list(pool.map(numpy_answer, chosen))
        jobs = [[pool.submit(prepare, each, library) for library in libraries] for each in chosen]
    rows = [[job.result() for job in row] for row in jobs]
    with device:
        warm_up(row[0] for row in rows)
        for group, members in itertools.groupby(rows, lambda row: row[0].statement.group):
            print(f"\n{group + ', us a call':30}" + "".join(f"{x.name:>10}" for x in libraries))
            ratios = [time_row(row) for row in members]
            if len(ratios) > 1 and all(ratios):
                mean = statistics.geometric_mean(ratios)
                print(f"  geometric mean {mean:.2f}x, worst {max(ratios):.2f}x")


def time_row(row: Sequence[Trial]) -> float:
    """Print the medians. Returns our time over the peer's that the target names, if it ran."""
    for trial in row:
        trial.round()
        trial.data.lengths = iter(LENGTHS[CALLS:])
    for _ in range(ROUNDS):
        for trial in row:
            trial.times.append(trial.round())
    row[0].check()
    medians = {trial.library.name: statistics.median(trial.times) for trial in row}
    most, peer = row[0].statement.target
    ratio = medians["rocarray"] / medians[peer] if peer in medians else 0
    cells = "".join(f"{seconds * 1e6:10.1f}" for seconds in medians.values())
    verdict = f"{ratio:8.2f}x {peer}'s time{f', over {most:g}x' * (ratio > most)}" if ratio else ""
    print(f"  {row[0].statement.name:28}{cells}{verdict}", flush=True)
    return ratio


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def image_seconds(count: int, side: int) -> float:
    """The time of one conversion among `count`, all of whose results are kept."""
    image = np.random.default_rng(3).integers(0, 256, (side, side, 3), np.uint8)
    start = time.perf_counter()
    scaled = [rocarray.asarray(image).astype(rocarray.float32) / 255 for _ in range(count)]
    rocarray.evaluate(*scaled)
    rocarray.synchronize()
    seconds = time.perf_counter() - start
    for result in scaled[:: count // 4]:
        require_close("images", result.get(), image.astype(np.float32) / 255)
    return seconds / count


def seconds_among_live_values(count: int) -> dict[str, float]:
    """The time of calls that have no bearing on `count` deferred values."""
    host = np.arange(128, dtype=np.float32)
    source, other, number = map(rocarray.asarray, (host, host, host[7, ...]))
    live = [source[:64] * float(factor) for factor in range(count)]

    def write(target: rocarray.ROCArray) -> None:
        target[100] = 1.5
        rocarray.evaluate(target)

    calls: dict[str, Callable[[], object]] = {
        "a write elsewhere": lambda: write(other),
        "a write beside their input": lambda: write(source),
        "float(number)": lambda: float(number),
        "synchronize()": rocarray.synchronize,  # the first one computes them, so it comes last
    }
    medians = {
        name: statistics.median(seconds_for(call) for _ in range(31))
        for name, call in calls.items()
    }
    for factor in range(0, count, count // 10):
        require_close("live values", live[factor].get(), host[:64] * factor)
    require_close("writes", [float(source[100]), float(other[100]), float(number)], [1.5, 1.5, 7])
    return medians


def growth(device: rocarray.Device) -> None:
    """A cost that does not grow shows as 1x."""

    def show(name: str, few: float, many: float) -> None:
        print(f"  {name:28}{few * 1e6:10.1f}{many * 1e6:10.1f}{many / few:8.2f}x", flush=True)

    side = 32 if device.kind == "cpu" else 224
    image_seconds(400, side)
    seconds_among_live_values(10)
    rocarray.fusion.wait()
    print(f"\n{'growth, us an image':30}{'400':>10}{'4,000':>10}")
    best = (min(image_seconds(count, side) for _ in range(2)) for count in (400, 4000))
    show(f"astype and divide, {side} x {side}", *best)
    print(f"\n{'growth, us among live values':30}{'10':>10}{'10,000':>10}")
    few, many = map(seconds_among_live_values, (10, 10_000))
    for name in few:
        show(name, few[name], many[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only",
        action="append",
        metavar="TEXT",
        help="only the rows with TEXT in 'group name', such as 'calls m @'; may be repeated",
    )
    texts = parser.parse_args().only or [""]
    device, host = rocarray.Device(), rocarray.Device("cpu")
    chosen = [x for x in statements(device) if any(t in f"{x.group} {x.name}" for t in texts)]
    on_host = [each for each in chosen if each.group.startswith("cpu")]
    after_stream = [each for each in chosen if each.group == "stream"]
    first = [each for each in chosen if each not in on_host and each not in after_stream]
    has_growth = any(text in "growth" for text in texts)
    if not chosen and not has_growth:
        parser.error(f"no row matches {texts}")

    print(f"{device} ({device.model})")
    libraries = [ours(device), *peers(device)] if first or after_stream else []
    measure(first, device, libraries)
    measure(on_host, host, [ours(host), NUMPY])
    if has_growth:
        growth(device)
    if after_stream:
        _alive = [library.make_stream() for library in libraries]
        measure(after_stream, device, libraries)


if __name__ == "__main__":
    main()
