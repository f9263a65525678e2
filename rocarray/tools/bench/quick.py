"""`bench --quick`: the rows that say most about a card, within a time limit, and a report.

All work is done by a child process, which can be stopped in the middle of a compile or a kernel,
and whose crash costs one row.
"""

from __future__ import annotations

import argparse
import functools
import json
import math
import os
import re
import time
from collections.abc import Callable
from typing import Any, TextIO, TypeVar

import rocarray
from rocarray.backends.worker import Worker, WorkerError
from rocarray.primitives.tuning import records
from rocarray.runtime.device import Device
from rocarray.tools import doctor, report_file
from rocarray.tools.bench.session import CHECK_BYTES, Row, Session, host_bytes, select
from rocarray.tools.bench.table import Table
from rocarray.tools.bench.workloads import FULL_SIZE

_T = TypeVar("_T")

SECONDS = 120
#: No one step may take more than this share of the time.
_STEP_SHARE = 1 / 3
_CPU_SIZE = 1 << 20
#: The device memory that a row takes, with the peers, for each element.
_DEVICE_BYTES = 80
#: A pattern for each row's name. The most telling come first, since the last may be left out.
_ROWS = (
    r"a \+ b",
    r"sum, whole",
    r"matmul at \d+, float32",
    r"matmul at \d+, bfloat16",
    r"own GEMM at .*",
    r"attention at \(.*, 128\), against flash",
    r"conv2d 3x3/1, .*",
    r"int4 weight, 1 row",
    r"int4 weight, 16 rows",
    r"rms_norm, bfloat16",
    r"a \+ b, 1000 elements",
    r"100 small operations",
    r"Black-Scholes",
    r"heat equation",
    r"cumulative sum, whole",
    r"sort",
    r"a \+ b\.T",
    r"sum, down columns",
    r"fft, rows of 1024",
    r"paged decoding, bfloat16",
    r"take, random rows",
    r"softmax",
    r"solve at \d+",
    r"100 small operations, as a graph",
)


def rows(size: int) -> list[Row]:
    everything = select(size, None)
    return [next(r for r in everything if re.fullmatch(pattern, r.name)) for pattern in _ROWS]


def _open(name: str | None) -> tuple[str, int]:
    """In the child: the device's name, and the size that fits it."""
    device = Device(name)
    room = min(host_bytes() // CHECK_BYTES, device.backend.memory_info()[0] // _DEVICE_BYTES)
    size = min(_CPU_SIZE if device.kind == "cpu" else FULL_SIZE, max(room, 1 << 12))
    return device.name, 1 << size.bit_length() - 1


def _diagnose() -> tuple[dict[str, Any], bool]:
    """In the child: doctor's findings, and whether an AMD GPU is there that cannot be used."""
    found = doctor.diagnose()
    return found.as_data(), found.facts.amd_gpu_present and not found.facts.amd_gpu_usable


@functools.lru_cache(maxsize=1)
def _session(device: str, size: int, peers: tuple[str, ...]) -> Session:
    return Session(Device(device), size, peers)


def _measure(
    device: str, size: int, peers: tuple[str, ...], name: str | None
) -> tuple[dict[str, Any], list[dict[str, Any]], list[str], list[dict[str, Any]]]:
    """In the child: the heading, the result of any row that is named, the notes, and the tuning."""
    session = _session(device, size, peers)
    results = list(session.measure([row for row in rows(size) if row.name == name]))
    return session.heading, results, session.notes, records.findings(Device(device))


class _OutOfTimeError(Exception):
    pass


class _Run:
    """What is known so far."""

    def __init__(self, worker: Worker, seconds: float) -> None:
        self._worker, self._seconds, self._start = worker, seconds, time.monotonic()
        self._started = report_file.now()
        self.table: Table | None = None
        self.doctor: dict[str, Any] | None = None
        self.notes: list[str] = []
        self.tuning: list[dict[str, Any]] = []
        #: The rows that have no result yet, and why.
        self.left_out: dict[str, str] = {}
        self.failed: dict[str, str] = {}
        self.stopped: str | None = None

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Raises WorkerError for a failure, and _OutOfTimeError for a call that was stopped."""
        now = time.monotonic()
        limit = min(self._start + self._seconds - now, self._seconds * _STEP_SHARE)
        if limit <= 0:
            raise _OutOfTimeError("no time was left")
        self._worker.seconds = limit
        try:
            return self._worker.call(function, *arguments)
        except WorkerError as error:
            self._worker.stop()  # after a fault, a GPU's runtime refuses every later call
            if error.raised is None and time.monotonic() >= now + limit:
                raise _OutOfTimeError(f"stopped after {limit:.3g} seconds") from None
            raise

    def as_data(self) -> dict[str, Any]:
        return {
            "stopped": self.stopped,
            "started": self._started,
            "seconds": round(time.monotonic() - self._start, 1),
            "rocarray": rocarray.__version__,
            **(self.table.as_data(self.notes) if self.table else {"notes": self.notes}),
            "left_out": self.left_out,
            "failed": self.failed,
            "tuning": self.tuning,
            "doctor": self.doctor,
        }


def run(arguments: argparse.Namespace, stream: TextIO) -> int:
    seconds = SECONDS if arguments.seconds is None else arguments.seconds
    if not 0 < seconds < math.inf:
        raise ValueError(f"--seconds must be a positive number, not {seconds}")
    with Worker(seconds) as worker:
        state, names = _Run(worker, seconds), []
        # Arguments are refused before the report's file is touched.
        try:
            device, size = state.call(_open, arguments.device)
        except (WorkerError, _OutOfTimeError) as error:
            if isinstance(error, WorkerError) and error.raised == "ValueError":
                raise ValueError(str(error)) from None
            device, size, state.stopped = "", 0, f"the device did not open: {error}"
        else:
            size = 1 << arguments.size if arguments.size else size
            names = [row.name for row in select(size, arguments.only, rows(size))]
        state.left_out = dict.fromkeys(names, "not reached")
        file = report_file.ReportFile("bench", arguments.report, arguments.overwrite)
        try:
            file.write(state.as_data())
            _examine(state, device, bool(arguments.device or os.environ.get("ROCARRAY_DEVICE")))
            if not state.stopped:
                peers = ["numpy"] if device.startswith("cpu") else ["cupy", "torch"]
                peers = peers if arguments.peers is None else arguments.peers
                _time_rows(state, (device, size, tuple(peers)), file, stream)
        except KeyboardInterrupt:
            state.stopped = "interrupted"
        finally:
            file.write(state.as_data())
    _summarize(state, stream)
    print(f"The report, to attach to a bug, is {file.path}", file=stream)
    if arguments.json:
        print(json.dumps(state.as_data(), indent=1))
    if state.stopped:
        return 130 if state.stopped == "interrupted" else 1
    return 0 if state.table and state.table.correct and not state.failed else 1


def _examine(state: _Run, device: str, by_name: bool) -> None:
    try:
        state.doctor, unusable = state.call(_diagnose)
    except (WorkerError, _OutOfTimeError) as error:
        state.notes.append(f"doctor's findings are left out: {error}")
        return
    if unusable and device and not by_name and not device.startswith("hip"):
        state.stopped = (
            "the AMD GPU cannot be used, and `python -m rocarray doctor` says why. To time the "
            f"device that rocarray falls back to, add --device {device}"
        )


def _time_rows(
    state: _Run, session: tuple[Any, ...], file: report_file.ReportFile, stream: TextIO
) -> None:
    names = list(state.left_out)
    try:
        heading, *_ = state.call(_measure, *session, None)
    except (WorkerError, _OutOfTimeError) as error:
        state.stopped = f"loading the peers and timing a copy failed: {error}"
        return
    state.table = Table(heading, names, stream)
    for name in names:
        state.left_out[name] = "running"  # the suspect, if the machine goes down
        file.write(state.as_data())
        try:
            _, results, notes, state.tuning = state.call(_measure, *session, name)
        except _OutOfTimeError as error:
            state.left_out[name] = str(error)
            continue
        except WorkerError as error:
            state.failed[name] = f"{error.raised}: {error}" if error.raised else str(error)
        else:
            state.notes = list(dict.fromkeys([*state.notes, *notes]))
            for result in results:
                state.table.add(result)
        del state.left_out[name]


def _summarize(state: _Run, stream: TextIO) -> None:
    if state.table:
        state.table.finish(state.notes)
    for name, reason in state.failed.items():
        print(f"FAILED: {name}: {reason.partition(os.linesep)[0]}", file=stream)
    for reason in dict.fromkeys(state.left_out.values()):
        names = "; ".join(name for name, why in state.left_out.items() if why == reason)
        print(f"Left out ({reason}): {names}", file=stream)
    if state.stopped:
        print(f"Stopped: {state.stopped}", file=stream)
