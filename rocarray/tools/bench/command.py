"""Time each workload beside the installed peers and the device's copy rate."""

from __future__ import annotations

import argparse
import functools
import json
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from tqdm import tqdm

from rocarray import fusion
from rocarray.core.policy import Mode
from rocarray.runtime.device import Device
from rocarray.runtime.profiling import format_table
from rocarray.tools.bench import libraries, measure, quantized
from rocarray.tools.bench.workloads import FULL_SIZE, Workload, workloads
from rocarray.tools.case import Data, Host

_CPU_SIZE = 1 << 24
_SIZES = range(12, 31)
#: What checking one workload may hold on the host, for each element.
_CHECK_BYTES = 64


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
        default=list(libraries.PEERS),
        help="the libraries to compare with (default: all that are installed)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run(arguments: argparse.Namespace) -> int:
    device = Device(arguments.device)
    default_size = _CPU_SIZE if device.kind == "cpu" else FULL_SIZE
    size = 1 << arguments.size if arguments.size else default_size
    chosen, products = _select(size, arguments.only)
    notes: list[str] = []
    for group, library in (("fft", "fft"), ("linalg", "solver")):
        if any(each.group == group for each in chosen) and not device.features[library]:
            notes.append(f"{group} is left out: `python -m rocarray doctor` says why")
            chosen = [each for each in chosen if each.group != group]
    contenders = [libraries.ours(device)]
    for name in arguments.peers:
        try:
            contenders.append(libraries.PEERS[name](device))
        except (ImportError, RuntimeError, OSError) as error:
            notes.append(f"{name} is left out: {error}")

    with device:
        report = _measure(device, size, chosen, contenders, notes)
        report["quantized"] = quantized.run(products, contenders)
    print(json.dumps(report, indent=1) if arguments.json else _table(report))
    return 0 if all(case["correct"] for case in (*report["cases"], *report["quantized"])) else 1


def _select(size: int, texts: list[str] | None) -> tuple[list[Workload], list[quantized.Product]]:
    def wanted(group: str, name: str) -> bool:
        return not texts or any(text in f"{group} {name}" for text in texts)

    everything = list(workloads(size))
    chosen = [each for each in everything if wanted(each.group, each.case.name)]
    products = [each for each in quantized.products(size) if wanted(quantized.GROUP, each.name)]
    if not chosen and not products:
        groups = dict.fromkeys([*(each.group for each in everything), quantized.GROUP])
        raise ValueError(f"no case matches {texts}; the groups are {', '.join(groups)}")
    return chosen, products


def _measure(
    device: Device,
    size: int,
    chosen: list[Workload],
    contenders: list[libraries.Library],
    notes: list[str],
) -> dict[str, Any]:
    @functools.lru_cache(maxsize=16)
    def elements(flat: Data, place: int) -> Host:
        return flat.draw(np.random.default_rng(place))

    def inputs(workload: Workload) -> list[Host]:
        """Drawing takes longer than timing, so inputs that differ only in shape are shared."""
        drawn = [
            elements(data._replace(shape=(int(np.prod(data.shape)),)), place).reshape(data.shape)
            for place, data in enumerate(workload.case.inputs)
        ]
        return workload.case.adjusted(drawn)

    # Checks are slow and run on the host, so they run side by side, and before any timing.
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    room = min(host_bytes // _CHECK_BYTES, device.backend.memory_info()[0] // 32) // size
    progress: dict[str, Any] = {"total": len(chosen), "leave": False, "disable": None}
    # "always" checks the kernels that "auto" ends up with, without waiting for it to get there.
    mode: Mode = "never" if fusion.get_mode() == "never" else "always"
    with ThreadPoolExecutor(max(1, min(os.cpu_count() or 1, room, 12))) as pool, fusion.mode(mode):
        jobs = [
            None if each.replayed else pool.submit(measure.check, each, inputs(each), device)
            for each in chosen
        ]
        done = [job.result() if job else None for job in tqdm(jobs, "checking", **progress)]
    # A capture needs the device to itself.
    checks = [
        found or measure.check(each, inputs(each), device)
        for each, found in zip(chosen, done, strict=True)
    ]
    device.pool.release()

    rate = measure.copy_rate(device, 4 * size, elements(Data((size,)), 0))
    cases = []
    for workload, checked in tqdm(zip(chosen, checks, strict=True), "timing", **progress):
        running = [libraries.ours(device, replayed=True)] if workload.replayed else contenders
        seconds, peaks = measure.time_workload(workload, inputs(workload), running, notes)
        own, *peers = seconds.values()
        bound_by_memory = not (workload.flops or workload.latency or workload.group == "programs")
        cases.append(
            {
                "group": workload.group,
                "name": workload.case.name,
                "correct": checked.error <= 1,
                "seconds": seconds,
                "of_copy_rate": checked.nbytes / own / rate if bound_by_memory else None,
                "flops_per_second": workload.flops / own if workload.flops else None,
                "speed_over_best_peer": min(peers) / own if peers else None,
                "result_bytes": checked.result_bytes,
                "peak_bytes": peaks,
            }
        )
    return {
        "device": device.name,
        "model": device.model,
        "elements": size,
        "copy_bytes_per_second": rate,
        "versions": {library.name: library.version for library in contenders},
        "cases": cases,
        "programs_over_eager_peers": _over_eager_peers(cases),
        "notes": notes,
    }


def _over_eager_peers(cases: list[dict[str, Any]]) -> float | None:
    """The geometric mean of our speed on the programs over the faster of CuPy's and PyTorch's."""
    ratios = [
        min(theirs) / case["seconds"]["rocarray"]
        for case in cases
        if case["group"] == "programs"
        and (theirs := [case["seconds"][n] for n in ("cupy", "torch") if n in case["seconds"]])
    ]
    return statistics.geometric_mean(ratios) if ratios else None


def _memory(case: dict[str, Any]) -> str:
    peaks = case["peak_bytes"]
    if not peaks:
        return ""
    theirs = f" (cupy {peaks['cupy'] / 2**20:.0f})" if "cupy" in peaks else ""
    over_results = peaks["rocarray"] / case["result_bytes"]
    ratio = f", {over_results:.2f}x its results" if case["group"] == "sorting" else ""
    return f"{peaks['rocarray'] / 2**20:.0f}{theirs}{ratio}"


def _table(report: dict[str, Any]) -> str:
    names = list(report["versions"])
    rows = [("ms a call", *names, "rate", "vs best peer", "peak MiB")]
    for case in report["cases"]:
        times = (f"{case['seconds'][n] * 1e3:.4g}" if n in case["seconds"] else "-" for n in names)
        rate = "-"
        if case["of_copy_rate"]:
            rate = f"{case['of_copy_rate']:.0%} of copy"
        elif case["flops_per_second"]:
            rate = f"{case['flops_per_second'] / 1e12:.3g} TFLOP/s"
        speed = f"{case['speed_over_best_peer']:.2f}x" if case["speed_over_best_peer"] else "-"
        verdict = speed if case["correct"] else "WRONG ANSWER"
        rows.append((case["name"], *times, rate, verdict, _memory(case)))
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    heading = (
        f"{report['device']} ({report['model']}), 2^{report['elements'].bit_length() - 1} "
        f"elements, copy rate {report['copy_bytes_per_second'] / 1e9:.0f} GB/s\n{versions}\n"
    )
    tables = [format_table(rows)] if report["cases"] else []
    if report["quantized"]:
        tables.append(quantized.table(report["quantized"], report["copy_bytes_per_second"]))
    lines = [heading, "\n\n".join(tables), *report["notes"]]
    if mean := report["programs_over_eager_peers"]:
        lines.append(f"programs: {mean:.2f}x the faster of cupy and torch (geometric mean)")
    return "\n".join(lines)
