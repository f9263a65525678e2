"""The selftest's report: one JSON file, whole after every check, with nothing personal in it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import datetime
import getpass
import itertools
import json
import os
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rocarray
from rocarray.backends import atomic_file, disk_cache
from rocarray.runtime.profiling import format_table
from rocarray.tools.selftest.runner import FAILURES, Result

DEFAULT_STEM = "rocarray-selftest"


@dataclasses.dataclass
class Report:
    device: dict[str, Any] | None = None
    doctor: dict[str, Any] | None = None
    #: The text that checks were chosen by, if not all were.
    only: str | None = None
    results: list[Result] = dataclasses.field(default_factory=list)
    batch_failures: list[str] = dataclasses.field(default_factory=list)
    #: Why the run ended early.
    stopped: str | None = None
    started: str = dataclasses.field(
        default_factory=lambda: datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    )

    @property
    def verdict(self) -> str:
        """It is "passed" only if something passed, and all else was skipped."""
        statuses = {result.status for result in self.results}
        if statuses.intersection(FAILURES):
            return "failed"
        return "passed" if statuses - {"skipped"} == {"passed"} else "incomplete"

    def families(self) -> dict[str, dict[str, Any]]:
        members = collections.defaultdict(list)
        for result in self.results:
            for family in result.families:
                members[family].append(result)
        return {family: _totals(results) for family, results in members.items()}

    def as_data(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "stopped": self.stopped,
            "started": self.started,
            "rocarray": rocarray.__version__,
            "device": self.device,
            "only": self.only,
            "totals": _totals(self.results),
            "families": self.families(),
            "batch_failures": self.batch_failures,
            "doctor": self.doctor,
            "checks": [_row(result) for result in self.results],
        }

    def table(self) -> str:
        counted = ("passed", "failed", "skipped", "not run")
        rows: list[tuple[str, ...]] = [("", *counted, "worst error / allowed")]
        for family, totals in self.families().items():
            worst = "-" if totals["worst_error"] is None else f"{totals['worst_error']:.3g}"
            rows.append((family, *(str(totals[each]) for each in counted), worst))
        return format_table(rows)


def _totals(results: list[Result]) -> dict[str, Any]:
    counts = collections.Counter(result.status for result in results)
    errors = [result.worst_error for result in results if result.worst_error is not None]
    return {
        "passed": counts["passed"],
        "failed": sum(counts[status] for status in FAILURES),
        "skipped": counts["skipped"],
        "not run": counts["not run"] + counts["running"],
        "worst_error": max(errors, default=None),
    }


def _row(result: Result) -> dict[str, Any]:
    return {
        "name": result.check.name,
        "status": result.status,
        "worst_error": result.worst_error,
        "detail": result.detail,
        "seconds": result.seconds,
        "families": result.families,
        "kernels": [kernel.symbol for kernel in result.kernels],
    }


class ReportFile:
    """Where a report goes. It takes the place of another file only if told to."""

    def __init__(self, wanted: Path | None, overwrite: bool) -> None:
        if overwrite and wanted is None:
            wanted = Path(f"{DEFAULT_STEM}.json")
        try:
            self.path = _claim(wanted, overwrite) if wanted else _claim_a_free_name()
        except OSError as error:
            raise OSError(
                f"the report cannot be written to {error.filename} ({error.strerror}); "
                "name another place with --report"
            ) from None
        self._anonymous = anonymizer()

    def write(self, report: Report) -> None:
        """Replace the file in one step, and on the disk: a GPU fault can take the machine down."""
        text = json.dumps(self._anonymous(report.as_data()), indent=1, allow_nan=False)
        atomic_file.write("selftest", self.path, lambda stream: stream.write(f"{text}\n".encode()))


def _claim(path: Path, overwrite: bool) -> Path:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a file; give --report a name such as report.json")
    try:
        path.open("a" if overwrite else "x").close()
    except FileExistsError:
        raise ValueError(f"{path} exists; name another file, or add --overwrite") from None
    return path


def _claim_a_free_name() -> Path:
    numbers = itertools.count(2)
    path = Path(f"{DEFAULT_STEM}.json")
    while True:
        try:
            return _claim(path, overwrite=False)
        except ValueError:
            path = Path(f"{DEFAULT_STEM}-{next(numbers)}.json")


def anonymizer() -> Callable[[Any], Any]:
    """What copies JSON data without the names of the user, the machine and their folders."""
    folders = {
        os.path.expanduser("~"): "~",
        os.getcwd(): "<current folder>",
        str(Path(rocarray.__file__).parents[1]): "<packages>",
        str(disk_cache.folder() or "~"): "<cache>",
        sys.prefix: "<python>",
    }
    rules = [
        (rf"(?<![\w.-]){re.escape(folder)}(?![\w.-])", folders[folder])
        for folder in sorted(folders, key=len, reverse=True)
        if folder not in ("/", "~", "/usr", "/usr/local", "/opt")
    ]
    names = {socket.gethostname(): "<host>"}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    # Only in paths and addresses, since a user may be called "hip" or "passed".
    rules += [
        (rf"(?<=[/@]){re.escape(name)}(?![\w.])|\b{re.escape(name)}(?=@)", mark)
        for name, mark in names.items()
        if name
    ]
    rules += [(r"/home/[^/\s]+", "/home/<user>"), (r"GPU-[0-9a-fA-F-]{8,}", "GPU-<serial>")]
    patterns = [(re.compile(pattern), mark) for pattern, mark in rules]

    def anonymous(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: anonymous(value) for key, value in data.items()}
        if isinstance(data, list):
            return [anonymous(each) for each in data]
        if isinstance(data, str) and ("/" in data or "@" in data or "GPU-" in data):
            for pattern, mark in patterns:
                data = pattern.sub(mark, data)
        return data

    return anonymous
