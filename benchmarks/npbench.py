"""NPBench's programs, unchanged, beside CuPy; or beside NumPy where there is no GPU or no CuPy.

    git clone https://github.com/spcl/npbench
    python benchmarks/npbench.py npbench [--preset L] [--only NAME ...] [--json FILE]

It runs the Python code in that checkout. rocarray gets NPBench's source for CuPy, with the import
changed, and with its own device in the one program that names CuPy's. NumPy gets the same, but
its own file for that one. JAX, if asked for, gets NPBench's rewrite with `jit`. Programs that loop
over single elements or rows always take preset S.

Each program has a process of its own. They make their inputs and warm up side by side, and are then
timed one at a time, from an idle device to an idle one with every result computed. Answers are
compared with the first peer's by NPBench's tolerances, except that mandelbrot1's is 1e-2. If they
differ, NumPy's answer decides.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import json
import math
import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

import rocarray

OURS = "rocarray"
# fmt: off
ELEMENT_LOOPS = {
    "cholesky", "conv2d_bias", "crc16", "durbin", "floyd_warshall", "gramschmidt", "lenet", "lu",
    "ludcmp", "nussinov", "scattering_self_energies", "seidel_2d", "spmv", "symm", "syr2k", "syrk",
    "trisolv", "trmm",
}
# fmt: on
#: It is chaotic: a last bit moves a few points on the set's edge.
NORM_ERRORS = {"mandelbrot1": 1e-2}
#: A library's runs of one program stop after this many, or this long.
MOST_RUNS, MOST_SECONDS = 7, 0.25
#: What is set aside for each process that is alive, on the host and on the device.
BYTES_PER_PROCESS = 5 << 29
ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async",
}


class Program(NamedTuple):
    name: str
    checkout: Path
    preset: str
    #: NPBench's description of it.
    info: dict[str, Any]

    def file(self, suffix: str) -> Path:
        folder: Path = self.checkout / "npbench/benchmarks" / self.info["relative_path"]
        return folder / f"{self.info['module_name']}{suffix}.py"

    def inputs(self) -> dict[str, Any]:
        data = dict(self.info["parameters"][self.preset])
        if init := self.info.get("init"):
            make = function_in(self.file("").read_text(), init["func_name"])
            made, names = make(*(data[name] for name in init["input_args"])), init["output_args"]
            data.update(zip(names, made if len(names) > 1 else [made], strict=False))
        return data

    def agrees(self, got: Sequence[Any], expected: Sequence[Any]) -> bool:
        rtol, atol = self.info.get("rtol", 1e-5), self.info.get("atol", 1e-8)
        norm_error = NORM_ERRORS.get(self.name, self.info.get("norm_error", 1e-5))
        return [x.shape for x in got] == [x.shape for x in expected] and all(
            np.allclose(wanted, found, rtol, atol, equal_nan=True)
            or np.linalg.norm(wanted - found) < norm_error * np.linalg.norm(wanted)
            for found, wanted in zip(got, expected, strict=True)
        )


def programs_in(checkout: Path, preset: str) -> Iterator[Program]:
    """Those that have a version for CuPy."""
    for path in sorted(checkout.glob("bench_info/*.json")):
        info = json.loads(path.read_text())["benchmark"]
        program = Program(path.stem, checkout, "S" if path.stem in ELEMENT_LOOPS else preset, info)
        if program.file("_cupy").exists():
            yield program


def function_in(source: str, name: str) -> Any:
    namespace: dict[str, Any] = {"__name__": "npbench_program"}
    exec(source, namespace)
    return namespace[name]


class Library(NamedTuple):
    source: str
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any] = np.asarray
    #: Computes the given results, and waits for the device.
    finish: Callable[[list[Any]], object] = lambda _results: None
    #: Gives unused device memory back.
    release: Callable[[], object] = lambda: None


def finish_ours(results: list[Any]) -> None:
    rocarray.evaluate(*(x for x in results if isinstance(x, rocarray.ROCArray)))
    rocarray.synchronize()


def library_for(name: str, program: Program) -> Library:
    if name == "jax":
        jax = importlib.import_module("jax")
        jax.config.update("jax_enable_x64", True)
        source = program.file("_jax").read_text()
        return Library(source, jax.numpy.array, finish=jax.block_until_ready)
    # Three of the files for CuPy import NumPy, which hands their arrays on to CuPy.
    source = program.file("_cupy").read_text().replace("import numpy as np", "import cupy as np")
    if name == "numpy":
        # NPBench's own files for NumPy are at times other programs, with other results.
        own = program.file("_numpy").read_text() if "np.cuda" in source else source
        return Library(own.replace("import cupy as np", "import numpy as np"), np.array)
    if name == "cupy":
        cupy = importlib.import_module("cupy")
        gpu, pool = cupy.cuda.Device(), cupy.get_default_memory_pool()
        return Library(
            source, cupy.array, cupy.asnumpy, lambda _: gpu.synchronize(), pool.free_all_blocks
        )
    source = source.replace("import cupy as np", "import rocarray as np")
    source = source.replace("np.cuda.Device(0)", "np.Device()")
    return Library(source, rocarray.array, np.asarray, finish_ours, rocarray.memory.release)


class Runner:
    """One program on one library. It holds device memory only during `warm_up` and `time`."""

    def __init__(self, name: str, program: Program, data: dict[str, Any]) -> None:
        self.name, self.info, self.data = name, program.info, data
        self.library = library_for(name, program)
        self.function = function_in(self.library.source, self.info["func_name"])

    def upload(self) -> dict[str, Any]:
        return {name: self.library.upload(self.data[name]) for name in self.info["array_args"]}

    def run(self, arrays: dict[str, Any]) -> tuple[float, list[Any]]:
        """The seconds and the results of one run, on copies of `arrays`."""
        values = self.data | {name: array.copy() for name, array in arrays.items()}
        arguments = [values[name] for name in self.info["input_args"]]
        self.library.finish([values[name] for name in arrays])
        start = time.perf_counter()
        returned = self.function(*arguments)
        listed = returned if isinstance(returned, tuple) else [returned]
        results = [each for each in listed if each is not None]
        results += [values[name] for name in self.info["output_args"]]
        self.library.finish(results)
        return time.perf_counter() - start, results

    def warm_up(self) -> list[Any]:
        """The answer, once the kernels that rocarray compiles in the background are in use."""
        arrays = self.upload()
        seconds, results = self.run(arrays)
        for _ in range(12 if self.name == OURS else 0):
            had_compiles = rocarray.fusion.wait()
            del results
            seconds, results = self.run(arrays)
            if seconds > 1 and not had_compiles:
                break
        rocarray.fusion.wait()
        return [self.library.download(each) for each in results]

    def time(self) -> float:
        """The median, without the run that fills the memory pool unless that one is slow."""
        arrays = self.upload()
        times = [first] if (first := self.run(arrays)[0]) > 4 * MOST_SECONDS else []
        while sum(times) < MOST_SECONDS and len(times) < MOST_RUNS:
            times.append(self.run(arrays)[0])
        return statistics.median(times)


@dataclass
class Row:
    preset: str
    #: By library, as are the errors.
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    #: None if there was no pair of answers to compare.
    right: bool | None = None
    #: Whose answer decided, if not the first peer's.
    judge: str | None = None

    def speed_over(self, peer: str) -> float | None:
        timed = self.right and {OURS, peer} <= self.seconds.keys()
        return self.seconds[peer] / self.seconds[OURS] if timed else None


def too_slow(*_arguments: object) -> NoReturn:
    raise TimeoutError("no answer within --timeout")


def work(program: Program, peers: list[str], timeout: int, parent: Connection) -> None:
    """Warm up, say so, wait for a turn, and send the row."""
    row = Row(program.preset)
    runners: dict[str, Runner] = {}
    answers: dict[str, list[Any]] = {}

    def attempt(name: str, step: Callable[[str], object]) -> None:
        signal.alarm(timeout)
        try:
            step(name)
        except Exception as error:  # each library has its own
            row.errors[name] = repr(error)[:200]
        signal.alarm(0)
        if name in runners:
            runners[name].library.release()

    def warm_up(name: str) -> None:
        runners[name] = Runner(name, program, data)
        answers[name] = runners[name].warm_up()

    def compare() -> None:
        if {OURS, peers[0]} <= answers.keys():
            row.right = program.agrees(answers[OURS], answers[peers[0]])
            if not row.right and peers[0] != "numpy":
                row.judge = "numpy"
                row.right = program.agrees(answers[OURS], Runner("numpy", program, data).warm_up())
            answers.clear()

    signal.signal(signal.SIGALRM, too_slow)
    data = program.inputs()
    for name in (*peers, OURS):
        attempt(name, warm_up)
    compare()
    parent.send(None)
    parent.recv()
    # The other processes may have held the memory or the time that it needed.
    for name in list(row.errors):
        del row.errors[name]
        attempt(name, warm_up)
    compare()
    for name in (*peers, OURS):
        if name not in row.errors:
            attempt(name, lambda name: row.seconds.update({name: runners[name].time()}))
    parent.send(row)


def run_batch(batch: Sequence[Program], options: argparse.Namespace) -> Iterator[tuple[str, Row]]:
    """At most `options.jobs` warm up at once. The timing starts when all are idle."""
    spawn, started = multiprocessing.get_context("spawn"), []
    warming: set[Any] = set()
    for program in batch:
        if len(warming) >= options.jobs:
            warming -= set(wait(warming))
        near, far = spawn.Pipe()
        process = spawn.Process(target=work, args=(program, options.peers, options.timeout, far))
        process.start()
        far.close()
        started.append((program, process, near))
        warming.add(near)
    while warming:
        warming -= set(wait(warming))
    for program, process, pipe in started:
        try:
            pipe.recv()
            pipe.send(None)
            row = pipe.recv()
        except (EOFError, OSError):
            process.join()
            row = Row(program.preset, errors={"its process": f"ended with {process.exitcode}"})
        process.join()  # leaving a GPU disturbs the work of others on it
        yield program.name, row


def batches(chosen: list[Program], device: rocarray.Device) -> list[list[Program]]:
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    most = max(1, min(host_bytes, device.backend.memory_info()[1]) // BYTES_PER_PROCESS)
    count = math.ceil(len(chosen) / most)
    return [chosen[first::count] for first in range(count)]


def line(name: str, row: Row, peers: list[str]) -> str:
    times = "".join(f"{row.seconds.get(each, math.nan) * 1e3:11.2f}" for each in (OURS, *peers))
    speed = row.speed_over(peers[0])
    verdict = f"{speed:9.2f}x" if speed else "  WRONG ANSWER" * (row.right is False)
    verdict += f"  checked against {row.judge}" if row.judge else ""
    errors = "".join(f"  {who}: {error}" for who, error in row.errors.items())
    return f"{name:25}{row.preset:>6}{times}{verdict}{errors}"


def summary(rows: dict[str, Row], peers: list[str]) -> Iterator[str]:
    right = sum(bool(row.right) for row in rows.values())
    yield f"{right} of {len(rows)} run unchanged and are right"
    for peer in peers:
        if speeds := {name: x for name, row in rows.items() if (x := row.speed_over(peer))}:
            worst = min(speeds, key=speeds.__getitem__)
            yield (
                f"{statistics.geometric_mean(speeds.values()):.2f}x {peer}'s speed, the geometric "
                f"mean of {len(speeds)}; the worst is {worst}, at {speeds[worst]:.2f}x"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="a clone of spcl/npbench")
    parser.add_argument(
        "--preset", choices=("S", "M", "L", "paper"), help="default: L on a GPU, S on the cpu"
    )
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these programs")
    parser.add_argument("--peers", nargs="+", choices=("cupy", "numpy", "jax"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="warm up so many at once")
    parser.add_argument("--timeout", type=int, default=120, help="seconds, for each warm-up")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    options = parser.parse_args()
    device = rocarray.Device()
    on_gpu = device.kind != "cpu"
    options.peers = options.peers or [
        "cupy" if on_gpu and importlib.util.find_spec("cupy") else "numpy"
    ]
    found = programs_in(options.checkout, options.preset or ("L" if on_gpu else "S"))
    known = {program.name: program for program in found}
    if not known:
        parser.error(f"{options.checkout} has no NPBench programs; clone github.com/spcl/npbench")
    if unknown := [name for name in options.only or () if name not in known]:
        parser.error(f"there is no {', '.join(unknown)}; the programs are {', '.join(known)}")

    os.environ.update(ENVIRONMENT)
    if on_gpu and "numpy" not in options.peers:  # the host's BLAS then only makes inputs
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "2"
    names = "".join(f"{name:>11}" for name in (OURS, *options.peers))
    print(f"{device} ({device.model})\n{'ms a run':25}preset{names}     speed", flush=True)
    rows = {}
    for batch in batches([known[name] for name in options.only or known], device):
        for name, row in run_batch(batch, options):
            rows[name] = row
            print(line(name, row, options.peers), flush=True)
            if options.json:
                table = {name: asdict(row) for name, row in sorted(rows.items())}
                options.json.write_text(json.dumps(table, indent=1))
    print(*summary(rows, options.peers), sep="\n")
    sys.exit(not all(row.speed_over(options.peers[0]) for row in rows.values()))


if __name__ == "__main__":
    main()
