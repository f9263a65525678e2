"""The benchmark's results: printed a row at a time, and kept for its JSON."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

_TIME_WIDTH = 9
_VERDICT_WIDTH = 13


class Table:
    """Its columns' widths are set before any result is known."""

    def __init__(self, heading: dict[str, Any], names: Sequence[str], stream: TextIO) -> None:
        self._heading, self._stream = heading, stream
        self._name_width = max(24, *map(len, names))
        self._cases: list[dict[str, Any]] = []
        self._quantized: list[dict[str, Any]] = []
        self._columns: list[str] = []
        self._say(
            f"{heading['device']} ({heading['model']}), 2^{heading['elements'].bit_length() - 1} "
            f"elements, copy rate {heading['copy_bytes_per_second'] / 1e9:.0f} GB/s"
        )
        self._say(", ".join(f"{name} {version}" for name, version in heading["versions"].items()))

    @property
    def correct(self) -> bool:
        return all(each["correct"] for each in (*self._cases, *self._quantized))

    def add(self, result: dict[str, Any]) -> None:
        if "speed_over_float16" in result:
            self._add_quantized(result)
            return
        self._cases.append(result)
        self._head("ms a call", self._heading["versions"], "rate", "vs best peer", "peak MiB")
        rate = "-"
        if result["of_copy_rate"]:
            rate = f"{result['of_copy_rate']:.0%} of copy"
        elif result["flops_per_second"]:
            rate = f"{result['flops_per_second'] / 1e12:.3g} TFLOP/s"
        self._row(result, rate, result["speed_over_best_peer"], _memory(result))

    def _add_quantized(self, result: dict[str, Any]) -> None:
        self._quantized.append(result)
        title = f"ms a call, {' x '.join(map(str, result['shape']))}"
        self._head(title, result["seconds"], "weight read", "vs float16")
        share = result["weight_bytes_per_second"] / self._heading["copy_bytes_per_second"]
        self._row(result, f"{share:.0%} of copy", result["speed_over_float16"])

    def finish(self, notes: list[str]) -> None:
        for note in notes:
            self._say(note)
        if mean := _over_eager_peers(self._cases):
            self._say(f"programs: {mean:.2f}x the faster of cupy and torch (geometric mean)")

    def as_data(self, notes: list[str]) -> dict[str, Any]:
        return {
            **self._heading,
            "cases": self._cases,
            "programs_over_eager_peers": _over_eager_peers(self._cases),
            "notes": notes,
            "quantized": self._quantized,
        }

    def _head(self, title: str, columns: Iterable[str], *others: str) -> None:
        if list(columns) != self._columns:
            self._columns = list(columns)
            self._say("")
            self._line(title, self._columns, *others)

    def _row(self, result: dict[str, Any], rate: str, gain: float | None, memory: str = "") -> None:
        seconds = result["seconds"]
        times = [f"{seconds[n] * 1e3:.4g}" if n in seconds else "-" for n in self._columns]
        verdict = (f"{gain:.2f}x" if gain else "-") if result["correct"] else "WRONG ANSWER"
        self._line(result["name"], times, rate, verdict, memory)

    def _line(self, name: str, times: list[str], rate: str, verdict: str, last: str = "") -> None:
        widths = (max(_TIME_WIDTH, len(column)) for column in self._columns)
        cells = [
            name.ljust(self._name_width),
            *map(str.rjust, times, widths),
            rate.rjust(_VERDICT_WIDTH),
            verdict.rjust(_VERDICT_WIDTH),
            last,
        ]
        self._say("  ".join(cells).rstrip())

    def _say(self, text: str) -> None:
        print(text, file=self._stream, flush=True)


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
