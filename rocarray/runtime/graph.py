"""`Graph`: work that is captured once and replayed with one launch."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Protocol

from rocarray import interrupts
from rocarray.backends.errors import DeviceError
from rocarray.runtime import open_captures, tracing
from rocarray.runtime.blocks import Arena, Capture, Queue
from rocarray.runtime.device import Device, DeviceLike, all_devices


class _Stream(Protocol):
    device: Device
    _queue: Queue


def begin_capture(device: Device, queue: Queue, *, settles: bool = True) -> None:
    pool = device.pool
    tracing.refuse_graph("begin_capture")
    if queue is pool.default_queue:
        raise RuntimeError("begin_capture: the default stream cannot be captured; make a Stream()")
    with device.waiting:
        if open_captures.any_block(pool):
            raise open_captures.CaptureError(
                f"begin_capture: another capture on {device.kind} has not ended; call "
                "end_capture() on its stream"
            )
        if settles:
            device.flush(everything=True)
            device.synchronize()
            pool.sweep()
            device.backend.blas()  # starting it makes calls that a capture cannot hold
        opening = open_captures.add(
            queue, pool.new_arena(queue.handle, of_graph=True), pool, device.backend
        )
        with pool._lock:  # another thread may be waiting for the device, to free memory
            device.backend.queues.begin_capture(queue.handle)
            interrupts.atomically(opening)


class _SureExit:
    """An `__exit__` after which the graph's `_leaving` changes are made, even if it never ran.

    A signal handler can raise before its first line. The `with` statement then still drops the
    bound method, whose finalizer makes them.
    """

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, graph: Graph | None, _owner: object = None) -> Callable[..., None]:
        if graph is None:
            return self._method
        bound = functools.partial(self._method, graph)
        if not graph._was_entered:  # `with` asks before it enters; a debugger may ask later
            interrupts.finalize(bound, interrupts.assignments(graph._leaving))
        return bound


class Graph:
    """The work of a `with Graph() as graph:` block, or of `Stream.begin_capture`.

    Capturing runs nothing. Each `launch` runs the same kernels on the same memory: write new inputs
    into the arrays that the block read, and find the results in the arrays that it made. Python
    numbers are fixed at capture, but random draws advance. The graph keeps all that memory alive,
    its temporaries included.

    >>> import rocarray as xp
    >>> x = xp.zeros(3)
    >>> with xp.Graph() as graph:
    ...     y = x * 2 + 1
    >>> x[...] = 5
    >>> graph.launch()
    >>> y.tolist()
    [11.0, 11.0, 11.0]
    """

    #: Whether a capture starts by finishing all earlier work.
    _settles = True

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = Device(device)
        self._capture: Capture | None = None
        self._arena: Arena | None = None
        self._handle: int | None = None
        self._was_entered = False
        #: The stream of its `with` block, and what gives the thread its own back.
        self._queue: Queue | None = None
        self._leaving: list[interrupts.Change] = []

    def __enter__(self) -> Graph:
        if self._capture is not None or self._was_entered:
            raise RuntimeError("Graph: each graph is captured once; make a new one")
        current, queue = self.device.pool.current, self.device.new_queue(non_blocking=True)
        self._leaving += [(current, "queue", current.queue), (queue, "is_abandoned", True)]
        begin_capture(self.device, queue, settles=self._settles)
        self._queue = current.queue = queue
        self._was_entered = True
        return self

    @_SureExit
    def __exit__(self, kind: object, *_exception: object) -> None:
        assert self._queue is not None
        try:
            if kind is None:
                self._end_capture(self._queue)
            else:
                with interrupts.suppress(DeviceError, MemoryError):  # the first error says more
                    Graph(self.device)._end_capture(self._queue)
        finally:
            interrupts.atomically(interrupts.assignments(self._leaving))
            self._leaving.clear()
            self._queue = None

    def _end_capture(self, queue: Queue) -> Graph:
        device, capture, arena = self.device, queue.capture, queue.arena
        if capture is None:
            raise RuntimeError("end_capture: this stream is not being captured")
        queues = device.backend.queues
        handles: list[int] = []

        def destroy() -> None:
            arena.closed = True
            capture.buffers.clear()
            capture.work.clear()
            capture.checks.clear()
            capture.preludes.clear()
            capture.fault_logs.clear()
            for handle in handles:
                queues.destroy_graph(handle)

        device.pool.retire_after(self, destroy)
        previous, device.pool.current.queue = device.pool.current.queue, queue
        try:
            device.flush(queue, everything=True)
            while capture.endings:
                capture.endings.pop()()
        finally:
            device.pool.current.queue = previous
            open_captures.remove(arena)
            self._handle = queues.end_capture(queue.handle)
            handles += [self._handle] if self._handle else []
        while capture.setups:
            capture.setups.pop()()
            queues.finish_stream(device.stream)
        self._capture, self._arena = capture, arena
        return self

    def launch(self, stream: _Stream | None = None) -> None:
        """Queue the work on `stream`, or on the current one."""
        device, capture = self.device, self._capture
        if tracing.traces:
            tracing.refuse_graph("Graph.launch")
        if capture is None:
            raise RuntimeError("Graph.launch: nothing was captured, or the capture failed")
        if stream is not None and getattr(stream, "device", None) is not device:
            raise ValueError(f"Graph.launch: a graph of {device} cannot run on {stream!r}")
        current = device.pool.current
        previous = current.queue
        queue = previous if stream is None else stream._queue
        if queue.capture is not None:
            raise RuntimeError("Graph.launch: a graph cannot be launched inside a capture")
        if not capture.work:
            message = f"Graph.launch: the graph is empty; no work on {device} was captured"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        if capture.sources and not all(source.has_values for source in capture.sources):
            raise RuntimeError(
                "Graph.launch: this graph reads the results of another that has not run yet; "
                "launch that one first"
            )
        device.flush(everything=True)  # deferred work may read what the graph writes
        current.queue = queue
        try:
            for prelude in capture.preludes:
                prelude()
            device.submit("graph", capture.nbytes, self._replay, uses_handle=capture.uses_handle)
        finally:
            current.queue = previous
        assert self._arena is not None
        self._arena.has_values = True
        device.checks.update(dict.fromkeys(capture.checks, queue))

    def _replay(self) -> None:
        self.device.replays += 1
        if self._handle:
            self.device.backend.queues.launch_graph(self._handle, self.device.stream)
        else:
            interrupts.run_whole(self._repeat_work)

    def _repeat_work(self) -> None:
        assert self._capture is not None
        self.device.pool.held.start()
        for work in self._capture.work:
            work()


def capture_launches(device: Device, work: Callable[[], object]) -> Callable[[], None] | None:
    """What queues, as one graph, the launches that `work` makes on bare addresses.

    Their hazards are the caller's. Other threads that want to wait for the device are held up
    meanwhile, and not refused. None if one of them is capturing.
    """
    graph = Graph(device)
    graph._settles = False

    def capture_holding(devices: list[Device]) -> None:
        if devices:
            with devices[0].waiting:
                capture_holding(devices[1:])
        elif not open_captures.any_block(device.pool):
            with graph:
                work()

    # A signal handler that raised at the wrong moment would leave the driver capturing for good.
    alike = [each for each in all_devices() if each.kind == device.kind]
    interrupts.run_whole(functools.partial(capture_holding, alike))
    if (capture := graph._capture) is None:
        return None
    start = graph._replay if graph._handle else graph._repeat_work
    return functools.partial(
        device.submit, "graph", capture.nbytes, start, uses_handle=capture.uses_handle
    )
