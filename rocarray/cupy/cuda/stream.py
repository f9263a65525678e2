"""`cupy.cuda.Stream` and `Event`: rocarray's, with CuPy's further names."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import rocarray as xp
from rocarray import get_elapsed_time as get_elapsed_time
from rocarray.cupy.cuda.device import resolve
from rocarray.cupy.lacking import refusal


class _OwnStreams(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[xp.Device, xp.Stream] = {}


_own_streams = _OwnStreams()


class _OfCurrentDevice:
    """A class attribute that is made when it is asked for, since importing touches no GPU."""

    def __init__(self, **options: bool) -> None:
        self._options = options

    def __get__(self, _instance: object, _owner: object = None) -> Stream:
        return Stream(**self._options)


class Event(xp.Event):
    def __init__(
        self, block: bool = False, disable_timing: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError(
                "Event: rocarray has no interprocess events; synchronize, and then tell the other "
                "process through a pipe or a queue"
            )
        super().__init__(block, disable_timing)


class Stream(xp.Stream):
    """`ptds=True` gives a stream that is this thread's own. `priority` is a hint, and is unused."""

    null = _OfCurrentDevice(null=True)
    ptds = _OfCurrentDevice(ptds=True)

    def __init__(
        self,
        null: bool = False,
        non_blocking: bool = False,
        ptds: bool = False,
        priority: int | None = None,
    ) -> None:
        if ptds and not null:
            own, device = _own_streams.by_device, xp.Device()
            vars(self).update(vars(own.get(device) or own.setdefault(device, xp.Stream())))
        else:
            super().__init__(null, non_blocking)

    @property
    def device_id(self) -> int:
        return self.device.id

    @property
    def is_non_blocking(self) -> bool:
        return not self._queue.blocking

    def record(self, event: xp.Event | None = None) -> xp.Event:
        """Mark its present end with `event`, or with a new one that can be timed."""
        with self.device:
            return super().record(Event() if event is None else event)

    def launch_host_func(self, callback: Callable[[Any], object], arg: Any) -> None:
        """Call `callback(arg)` between its earlier and its later work. This thread waits."""
        self.synchronize()
        callback(arg)

    def add_callback(self, callback: Callable[[Stream, int, Any], object], arg: Any) -> None:
        """`launch_host_func`, with the stream and a status of 0 before `arg`."""
        self.launch_host_func(lambda given: callback(self, 0, given), arg)


def get_current_stream(device_id: int | None = -1) -> Stream:
    """The stream that takes this thread's work on that device, or on the current one."""
    current = xp.get_current_stream(resolve(None if device_id == -1 else device_id))
    stream = object.__new__(Stream)
    vars(stream).update(vars(current))
    return stream


__getattr__ = refusal("cupy.cuda.stream")
