"""Time each workload beside the installed peers and the device's copy rate."""

from __future__ import annotations

import argparse
import json
import sys

from rocarray.runtime.device import Device
from rocarray.tools import report_file
from rocarray.tools.bench import libraries, quick
from rocarray.tools.bench.session import Session, select
from rocarray.tools.bench.table import Table
from rocarray.tools.bench.workloads import FULL_SIZE

_CPU_SIZE = 1 << 24
_SIZES = range(12, 31)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as hip:0; the default device if left out")
    parser.add_argument(
        "--size",
        type=int,
        choices=_SIZES,
        metavar="N",
        help="arrays of 2^N elements, for N from 12 to 30 (default: 27 on a GPU, 24 on the cpu)",
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="TEXT",
        help="only the cases with TEXT in their name or group; may be repeated",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=libraries.PEERS,
        help="the libraries to compare with "
        "(default: all that are installed; with --quick on a GPU, cupy and torch)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="time a few cases of each kind within two minutes, and write a report to attach",
    )
    parser.add_argument(
        "--seconds", type=float, help=f"the time that --quick may take (default: {quick.SECONDS})"
    )
    report_file.add_arguments(parser, "bench")


def run(arguments: argparse.Namespace) -> int:
    # Beside JSON, the rows show progress.
    stream = sys.stderr if arguments.json else sys.stdout
    if arguments.quick:
        return quick.run(arguments, stream)
    if arguments.report or arguments.overwrite or arguments.seconds is not None:
        raise ValueError("--report, --overwrite and --seconds belong to --quick; add that")
    device = Device(arguments.device)
    default_size = _CPU_SIZE if device.kind == "cpu" else FULL_SIZE
    size = 1 << arguments.size if arguments.size else default_size
    rows = select(size, arguments.only)
    session = Session(device, size, libraries.PEERS if arguments.peers is None else arguments.peers)
    table = Table(session.heading, [row.name for row in rows], stream)
    for result in session.measure(rows):
        table.add(result)
    table.finish(session.notes)
    if arguments.json:
        print(json.dumps(table.as_data(session.notes), indent=1))
    return 0 if table.correct else 1
