"""The cpu device's streams and events. Work is done when its call returns: they order nothing."""

from __future__ import annotations

import itertools
import time

from rocarray import interrupts


class HostQueues:
    def __init__(self) -> None:
        self._handles = itertools.count(3)  # DLPack gives 0, 1 and 2 meanings of their own
        self._times: dict[int, float] = {}

    def create_stream(self, non_blocking: bool) -> int:
        return next(self._handles)

    def create_event(self, blocking: bool = False, timed: bool = True) -> int:
        return next(self._handles)

    def destroy_event(self, event: int) -> None:
        self._times.pop(event, None)

    def destroy_event_after(self, owner: object, event: int) -> None:
        interrupts.finalize(owner, interrupts.call(self._times.pop, event, None))

    def record_event(self, event: int, stream: int) -> None:
        self._times[event] = time.perf_counter()

    def seconds_between(self, start: int, end: int) -> float:
        return self._times[end] - self._times[start]

    def _nothing(self, *_handles: int) -> None:
        return None

    def _done(self, _handle: int, /) -> bool:
        return True

    destroy_stream = finish_stream = await_event = finish_event = _nothing
    begin_capture = end_capture = launch_graph = destroy_graph = _nothing
    stream_is_done = event_is_done = _done
