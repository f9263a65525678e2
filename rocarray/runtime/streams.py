"""`Stream` and `Event`, with CuPy's names."""

from __future__ import annotations

import threading

from rocarray.runtime.blocks import Queue
from rocarray.runtime.device import Device, DeviceLike, refuse_in_capture
from rocarray.runtime.graph import Graph, begin_capture


class _Entered(threading.local):
    def __init__(self) -> None:
        #: The queues that this thread's `with` blocks have replaced.
        self.previous: list[Queue] = []


_entered = _Entered()


class Stream:
    """A queue of work on one device. Work on different streams may overlap.

    In a `with` block, or after `use()`, it takes this thread's work on its device. Unless it is
    `non_blocking`, it and the default stream wait for each other's earlier work. `null=True` gives
    the default stream itself.
    """

    def __init__(
        self, null: bool = False, non_blocking: bool = False, *, device: DeviceLike = None
    ) -> None:
        self.device = Device(device)
        self._queue = (
            self.device.pool.default_queue if null else self.device.new_queue(non_blocking)
        )

    @property
    def ptr(self) -> int:
        """The driver's handle."""
        return self._queue.handle

    @property
    def done(self) -> bool:
        """Whether all its work so far has finished."""
        self._flush("Stream.done")
        return self.device.backend.queues.stream_is_done(self.ptr)

    def _flush(self, what: str) -> None:
        if self.is_capturing():
            refuse_in_capture(what)
        self.device.flush(self._queue)

    def synchronize(self) -> None:
        """Wait for its work, deferred work included."""
        self._flush("Stream.synchronize")
        self.device.backend.queues.finish_stream(self.ptr)
        self.device.report_faults()

    def record(self, event: Event | None = None) -> Event:
        """Mark its present end with `event`, or with a new one."""
        event = Event(disable_timing=True, device=self.device) if event is None else event
        _require_event("Stream.record", event)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Make its later work wait for `event`. The host does not wait."""
        _require_event("wait_event", event)
        if self.is_capturing():
            raise RuntimeError(
                "wait_event: a graph holds one stream's work; wait before the capture"
            )
        if event._predates_capture():
            return
        if event.device.kind == self.device.kind:
            self.device.backend.queues.await_event(self.ptr, event.ptr)
        else:
            event.synchronize()

    def begin_capture(self) -> None:
        """From here to `end_capture`, record this stream's work instead of running it."""
        begin_capture(self.device, self._queue)

    def end_capture(self) -> Graph:
        """The work since `begin_capture`, ready to launch."""
        return Graph(self.device)._end_capture(self._queue)

    def is_capturing(self) -> bool:
        return self._queue.capture is not None

    def use(self) -> Stream:
        """Make it this thread's current stream on its device."""
        self.device.pool.current.queue = self._queue
        return self

    def __enter__(self) -> Stream:
        _entered.previous.append(self.device.pool.current.queue)
        return self.use()

    def __exit__(self, *_exception: object) -> None:
        self.device.pool.current.queue = _entered.previous.pop()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other._queue is self._queue

    def __hash__(self) -> int:
        return hash(self._queue)

    def __repr__(self) -> str:
        return f"<Stream {self.ptr:#x} on {self.device}>"


def get_current_stream(device: DeviceLike = None) -> Stream:
    """The stream that takes this thread's work on `device`."""
    stream = Stream(null=True, device=device)
    stream._queue = stream.device.pool.current.queue
    return stream


class Event:
    """A point in a stream, to wait for or to time from.

    With `block`, a host thread that waits for it sleeps instead of spinning.
    """

    def __init__(
        self, block: bool = False, disable_timing: bool = False, *, device: DeviceLike = None
    ) -> None:
        self.device = Device(device)
        self._queues = self.device.backend.queues
        self._timed = not disable_timing
        #: Where it was last recorded. HIP reads that stream whenever the event is waited for.
        self._marked: Queue | None = None
        #: The driver's handle.
        self.ptr = self._queues.create_event(bool(block), self._timed)
        self._queues.destroy_event_after(self, self.ptr)

    def record(self, stream: Stream | None = None) -> None:
        """Mark the present end of `stream`, or of the current one, after its deferred work."""
        stream = get_current_stream(self.device) if stream is None else stream
        if not isinstance(stream, Stream) or stream.device is not self.device:
            raise ValueError(f"Event.record: an event of {self.device} cannot mark {stream!r}")
        if stream.is_capturing():
            raise RuntimeError("Event.record: a graph holds no events; record around its launch")
        self.device.flush(stream._queue)
        self._queues.record_event(self.ptr, stream.ptr)
        self._marked = stream._queue

    def _predates_capture(self) -> bool:
        """Such an event has been reached, and asking HIP 6 about it would spoil the capture."""
        return self._marked is not None and self._marked.capture is not None

    @property
    def done(self) -> bool:
        """Whether the work before it has finished."""
        return self._predates_capture() or self._queues.event_is_done(self.ptr)

    def synchronize(self) -> None:
        """Wait for the work before it."""
        if not self._predates_capture():
            self._queues.finish_event(self.ptr)
        self.device.report_faults()


def _require_event(operation: str, event: object) -> None:
    if not isinstance(event, Event):
        raise TypeError(f"{operation}: takes an Event, not {type(event).__name__}")


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """The milliseconds between two recorded events of one device. It waits for both."""
    events = (start_event, end_event)
    for event in events:
        _require_event("get_elapsed_time", event)
    if not all(event._timed and event._marked for event in events):
        raise ValueError("get_elapsed_time: both events must be recorded, without disable_timing")
    if start_event.device is not end_event.device:
        raise ValueError(
            f"get_elapsed_time: the events are on {start_event.device} and {end_event.device}"
        )
    for event in events:
        event.synchronize()
    return 1e3 * start_event._queues.seconds_between(start_event.ptr, end_event.ptr)
