"""`python -m rocarray selftest`: every kernel family against NumPy, on this machine's device.

It exits with 0 only if every check that applies to the device ran and passed.
"""

from __future__ import annotations

import argparse
import math
import os
import sys

from tqdm import tqdm

from rocarray.backends.worker import Worker, WorkerError
from rocarray.tools import doctor, report_file
from rocarray.tools.doctor.text import describe_problem
from rocarray.tools.report_file import ReportFile
from rocarray.tools.selftest import checks
from rocarray.tools.selftest.report import Report
from rocarray.tools.selftest.runner import FAILURES, Result, Runner

_INTERRUPTED = "interrupted"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as hip:1; the default is rocarray's own choice")
    report_file.add_arguments(parser, "selftest")
    parser.add_argument(
        "--only", metavar="TEXT", help="run only the checks with this in their name or family"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=180,
        metavar="SECONDS",
        help="after which one compile or check counts as hung (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, not {arguments.timeout}")
    report = Report(only=arguments.only)
    with Worker(arguments.timeout) as worker:
        # Arguments are refused before the report's file is touched.
        runner = _open(worker, arguments.device, report)
        if runner:
            report.results = _choose(runner, arguments.only)
            runner.form_batches(report.results)
        file = ReportFile("selftest", arguments.report, arguments.overwrite)
        try:
            file.write(report.as_data())
            _examine(report, by_name=bool(arguments.device or os.environ.get("ROCARRAY_DEVICE")))
            if runner and not report.stopped:
                _run_checks(runner, report, file)
        except KeyboardInterrupt:
            report.stopped = _INTERRUPTED
        finally:
            _summarize(report)
            file.write(report.as_data())
    print(f"The report, to attach to a bug, is {file.path}")
    if report.stopped == _INTERRUPTED:
        return 130
    return 0 if report.verdict == "passed" else 1


def _open(worker: Worker, device: str | None, report: Report) -> Runner | None:
    """A device that is named rightly but does not open is worth a report."""
    try:
        runner = Runner(worker, device)
    except WorkerError as error:
        if error.raised == "ValueError":
            raise ValueError(str(error)) from None
        report.stopped = str(error)
        return None
    report.device, report.batch_failures = runner.device, runner.batch_failures
    return runner


def _choose(runner: Runner, only: str | None) -> list[Result]:
    planned = [runner.plan(check) for check in checks.cases()]
    chosen = [
        result
        for result in planned
        if any((only or "") in text for text in (result.check.name, *result.families))
    ]
    if not chosen:
        families = ", ".join(sorted({family for each in planned for family in each.families}))
        raise ValueError(f"no check has {only!r} in its name or family; families are {families}")
    return chosen


def _examine(report: Report, by_name: bool) -> None:
    diagnosis = doctor.diagnose()
    report.doctor = diagnosis.as_data()
    for problem in diagnosis.errors:
        print(describe_problem(problem), end="\n\n")
    # Passing on the device that rocarray fell back to would say nothing about the GPU.
    unusable = diagnosis.facts.amd_gpu_present and not diagnosis.facts.amd_gpu_usable
    if unusable and not by_name and report.device and not report.device["name"].startswith("hip"):
        report.stopped = (
            "the AMD GPU cannot be used. To check the device that rocarray falls back to, "
            f"add --device {report.device['name']}"
        )


def _run_checks(runner: Runner, report: Report, file: ReportFile) -> None:
    print("Checking {name} ({model}, {arch})".format(**runner.device), flush=True)
    with tqdm(report.results, unit="check", leave=False, disable=None) as progress:
        for result in progress:
            result.status = "running"
            file.write(report.as_data())
            try:
                runner.run(result)
            except WorkerError as error:
                result.status, report.stopped = "not run", f"the device no longer opens: {error}"
                return
            if result.status in FAILURES:
                first_line = (result.detail or "").partition("\n")[0]
                progress.write(f"{result.status}: {result.check.name}: {first_line}", sys.stdout)


def _summarize(report: Report) -> None:
    if any(result.status != "not run" for result in report.results):
        print(report.table(), end="\n\n")
    if report.stopped:
        print(f"Stopped: {report.stopped}")
    place = f" on {report.device['name']}" if report.device else ""
    amd = report.device is None or report.device["name"].startswith("hip")
    print(f"Selftest {report.verdict}{place}{'' if amd else ', which is not an AMD GPU'}.")
