"""Streams, events and graphs on one GPU. See `Queues` for the methods."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from rocarray import interrupts
from rocarray.backends.errors import DeviceError
from rocarray.backends.gpu.context import GpuContext, OpenCapture, capture_lock, captured
from rocarray.backends.gpu.driver import QueueCalls


class GpuQueues:
    def __init__(self, calls: QueueCalls, context: GpuContext) -> None:
        self._calls = calls
        self._context = context
        self._current = context.current
        #: The streams that the driver is capturing now.
        self._open: set[int] = set()
        #: A capture that was paused gives several graphs. The finished ones, by stream.
        self._finished: dict[int, list[int]] = {}
        #: The graphs that are launched before another, whose handle stands for them all.
        self._earlier: dict[int, list[int]] = {}

    def _bare_call(self, function: str, *arguments: object) -> Any:
        return self._calls.call(self._calls.names[function], *arguments)

    def _release(self, function: str, handle: object) -> None:
        self._context.release(functools.partial(self._bare_call, function, handle))

    def _call(self, function: str, *arguments: object) -> Any:
        return self._context.call(self._calls.call, self._calls.names[function], *arguments)

    def _is_ready(self, function: str, handle: int) -> bool:
        return self._context.call(self._calls.is_ready, self._calls.names[function], handle)

    def create_stream(self, non_blocking: bool) -> int:
        return int(self._call("StreamCreate", int(non_blocking)))

    def destroy_stream(self, stream: int) -> None:
        def destroy() -> None:
            # When rocBLAS is given a stream it first queries the one before, dead or alive.
            for leave in self._context.stream_users:
                leave(stream)
            self._bare_call("StreamDestroy", stream)

        self._context.release(destroy)

    def finish_stream(self, stream: int) -> None:
        self._context.call(self._context.driver.finish_stream, stream)

    def stream_is_done(self, stream: int) -> bool:
        return self._is_ready("StreamQuery", stream)

    def create_event(self, blocking: bool = False, timed: bool = True) -> int:
        self._context.release_postponed()
        return int(self._call("EventCreate", int(blocking) | (0 if timed else 2)))

    def destroy_event(self, event: int) -> None:
        self._release("EventDestroy", event)

    def destroy_event_after(self, owner: object, event: int) -> None:
        destroy = functools.partial(self._bare_call, "EventDestroy", event)
        self._context.release_after(owner, destroy)

    def record_event(self, event: int, stream: int) -> None:
        self._call("EventRecord", event, stream)

    def await_event(self, stream: int, event: int) -> None:
        self._call("StreamWaitEvent", stream, event, 0)

    def finish_event(self, event: int) -> None:
        self._call("EventSynchronize", event)

    def event_is_done(self, event: int) -> bool:
        return self._is_ready("EventQuery", event)

    def seconds_between(self, start: int, end: int) -> float:
        return float(self._call("EventElapsedTime", start, end)) / 1e3

    def begin_capture(self, stream: int) -> None:
        pause = functools.partial(self._pause, stream)
        with self._current() as driver, capture_lock:
            self._begin_part(stream)
            self._finished[stream] = []
            captured[stream] = OpenCapture(driver, threading.get_ident(), pause)

    def end_capture(self, stream: int) -> int | None:
        parts = self._finished.pop(stream)
        try:
            last = self._end_part(stream)
            self._earlier[last], parts = parts, []
            return last
        finally:
            for part in parts:
                self._release("GraphExecDestroy", part)
            if stream in self._open:  # the driver was not reached, and would refuse every wait
                self._context.release(lambda: self._bare_call("GraphDestroy", self._close(stream)))
            del captured[stream]
            self._context.catch_up()

    @contextlib.contextmanager
    def _pause(self, stream: int) -> Iterator[None]:
        with _without_fallback():
            self._finished[stream].append(self._end_part(stream))
        try:
            yield
        finally:
            with _without_fallback(), self._current():
                self._begin_part(stream)

    def _begin_part(self, stream: int) -> None:
        self._bare_call("StreamBeginCapture", stream, self._calls.relaxed_capture)
        self._open.add(stream)

    def _end_part(self, stream: int) -> int:
        with self._current():
            if stream not in self._open:
                raise DeviceError("end_capture: the capture was broken off by an earlier error")
            graph = self._close(stream)
            try:
                return int(self._bare_call("GraphInstantiate", graph, 0))
            finally:
                self._release("GraphDestroy", graph)

    def _close(self, stream: int) -> object:
        """The capture is over even if this fails, and HIP 6 crashes on a second attempt."""
        self._open.discard(stream)
        return self._bare_call("StreamEndCapture", stream)

    def launch_graph(self, graph: int, stream: int) -> None:
        def launch() -> None:
            for part in (*self._earlier[graph], graph):
                self._call("GraphLaunch", part, stream)

        if self._earlier[graph]:
            interrupts.run_whole(launch)
        else:
            self._call("GraphLaunch", graph, stream)

    def destroy_graph(self, graph: int) -> None:
        for part in (*self._earlier.pop(graph), graph):
            self._release("GraphExecDestroy", part)


@contextlib.contextmanager
def _without_fallback() -> Iterator[None]:
    """After a DeviceError callers try other kernels, which would now run instead of being kept."""
    try:
        yield
    except DeviceError as error:
        raise RuntimeError(f"the capture of a graph cannot go on: {error}") from None
