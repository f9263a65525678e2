"""`profile()`: what was launched and copied, and how long the device took over it."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from rocarray.backends.base import Queues
from rocarray.backends.errors import DeviceError
from rocarray.runtime import display
from rocarray.runtime.blocks import Queue, observers
from rocarray.runtime.pool import format_bytes

#: The profiles now recording.
active: list[Profile] = []

_T = TypeVar("_T")
_is_recorded = contextvars.ContextVar("is_recorded", default=True)


class Record(NamedTuple):
    """A kernel, a vendor library's call, or a copy."""

    name: str
    seconds: float
    #: What it had to read and write, each array counted once.
    bytes: int
    device: str
    #: The array operations that a generated kernel holds.
    operations: tuple[str, ...] = ()


class _Mark:
    """An event for one stream, which it holds: HIP reads that whenever the event is waited for."""

    def __init__(self, queues: Queues, queue: Queue) -> None:
        self.queues, self.queue, self.event = queues, queue, queues.create_event()
        queues.destroy_event_after(self, self.event)

    def record(self) -> None:
        self.queues.record_event(self.event, self.queue.handle)


class _Origin(_Mark):
    """A mark on one device's clock, with the host's time when it was made."""

    def __init__(self, queues: Queues, queue: Queue) -> None:
        super().__init__(queues, queue)
        self.host_time = time.perf_counter()
        self.record()


#: One for each device that has worked since some profile began.
_origins: dict[Queues, _Origin] = {}


class _Timed:
    """Work between two marks. The device is asked for its time only once, and only when needed."""

    def __init__(self, record: Record, origin: _Origin, start: _Mark, end: _Mark) -> None:
        self._record = record
        self._marks: tuple[_Origin, _Mark, _Mark] | None = (origin, start, end)
        #: Why it has no end.
        self.failure: str | None = None
        self._start = 0.0

    def record(self) -> Record:
        if self.failure:
            raise DeviceError(self.failure)
        if marks := self._marks:
            origin, queues = marks[0], marks[0].queues
            start, end = marks[1].event, marks[2].event
            queues.finish_event(origin.event)
            queues.finish_event(end)
            self._start = origin.host_time + queues.seconds_between(origin.event, start)
            self._record = self._record._replace(seconds=queues.seconds_between(start, end))
            self._marks = None
        return self._record

    def span(self) -> tuple[float, float]:
        """When the device began and ended it, by the host's clock."""
        seconds = self.record().seconds
        return self._start, self._start + seconds


class Profile:
    """The work of all threads during a `with profile()` block."""

    def __init__(self) -> None:
        self._launches: list[_Timed] = []
        self._transfers: list[_Timed] = []

    @property
    def launches(self) -> list[Record]:
        """Kernels and vendor calls, in order."""
        return [timed.record() for timed in self._launches]

    @property
    def transfers(self) -> list[Record]:
        """Copies to, from and between devices, in order."""
        return [timed.record() for timed in self._transfers]

    def _groups(self) -> list[list[_Timed]]:
        """The calls of each kernel or kind of copy."""
        groups: dict[Record, list[_Timed]] = {}
        for timed in (*self._launches, *self._transfers):
            groups.setdefault(timed.record()._replace(seconds=0, bytes=0), []).append(timed)
        return list(groups.values())

    def __repr__(self) -> str:
        groups = sorted(self._groups(), key=lambda group: -sum(t.record().seconds for t in group))
        rows = [_HEADINGS, *map(_summary, groups)]
        lines = format_table([row[:-1] for row in rows], text_columns=2).splitlines()
        return "\n".join(
            f"{line}  {row[-1]}".rstrip() for line, row in zip(lines, rows, strict=True)
        )

    def _repr_html_(self) -> str:
        """The table, in the order of first calls, with a track that shows when each call ran."""
        counts = [f"launches: {len(self._launches)}", f"transfers: {len(self._transfers)}"]
        groups = sorted(self._groups(), key=lambda group: group[0].span())
        if not groups:
            return display.titled("Profile", counts, "")
        starts, ends = zip(*(timed.span() for group in groups for timed in group), strict=True)
        first = min(starts)
        length, transfers, rows = max(ends) - first or 1e-9, set(self._transfers), []
        for group in groups:
            spans = (
                ((a - first) / length, (b - first) / length) for a, b in map(_Timed.span, group)
            )
            track = display.track(spans, transfer=group[0] in transfers)
            rows.append(_html_row(_summary(group), track, "td"))
        scale = display.cells([f"timeline: 0 to {length * 1e3:.3f} ms"], "th", left=True)
        return display.titled(
            "Profile", counts, display.table(rows, _html_row(_HEADINGS, scale, "th"))
        )


_HEADINGS = ("name", "device", "calls", "ms", "bytes", "GB/s", "holds")


def _summary(group: list[_Timed]) -> tuple[str, ...]:
    records = [timed.record() for timed in group]
    seconds, nbytes = sum(r.seconds for r in records), sum(r.bytes for r in records)
    rate = f"{nbytes / seconds / 1e9:.1f}" if seconds else "-"
    figures = (str(len(records)), f"{seconds * 1e3:.3f}", format_bytes(nbytes), rate)
    counts = collections.Counter(records[0].operations).items()
    held = ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts)
    return (records[0].name, records[0].device, *figures, held)


def _html_row(row: tuple[str, ...], track: str, tag: str) -> str:
    name, held = (display.cells([text], tag, left=True) for text in (row[0], row[-1]))
    return name + track + display.cells(row[1:-1], tag) + held


def format_table(rows: list[tuple[str, ...]], text_columns: int = 1) -> str:
    """Aligned columns: the first `text_columns` to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if place < text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def timed(
    work: Callable[[], object], record: Record, queues: Queues, queue: Queue, *, transfer: bool
) -> None:
    """Do `work`, and enter it in every active profile."""
    if not _is_recorded.get():
        work()
        return
    origin = _origins.get(queues) or _origins.setdefault(queues, _Origin(queues, queue))
    start, end = _Mark(queues, queue), _Mark(queues, queue)
    entry = _Timed(record, origin, start, end)
    start.record()
    work()
    try:
        end.record()
    except DeviceError as error:  # the work is queued, and must not look as if it had failed
        entry.failure = f"profile: {error}"
    for each in active:
        (each._transfers if transfer else each._launches).append(entry)


def unrecorded(work: Callable[[], _T]) -> _T:
    """Do work that is no part of the user's program, and so of no profile."""
    context = contextvars.copy_context()
    context.run(_is_recorded.set, False)
    return context.run(work)


@contextlib.contextmanager
def record_work() -> Iterator[Profile]:
    """A profile that is active inside the block."""
    recording = Profile()
    active.append(recording)
    observers.append(recording)
    try:
        yield recording
    finally:
        active.remove(recording)
        observers.remove(recording)
        if not active:
            _origins.clear()
    for entry in (*recording._launches, *recording._transfers):
        entry.record()
