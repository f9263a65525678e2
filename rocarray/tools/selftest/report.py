"""What the selftest reports, as data and as a table."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

import rocarray
from rocarray.runtime.profiling import format_table
from rocarray.tools import report_file
from rocarray.tools.selftest.runner import FAILURES, Result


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
    started: str = dataclasses.field(default_factory=report_file.now)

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
