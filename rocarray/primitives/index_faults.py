"""How a kernel's finding of an index out of range becomes an IndexError.

The record is int64 words, all 0 at first. Word 0 is set by any fault, for later kernels to see.
Each array of indices then has two: whether it held a bad index, and one such index.
"""

from __future__ import annotations

from collections.abc import Sequence

from rocarray import interrupts
from rocarray.core import evaluation, storage, transfer
from rocarray.core.array import ROCArray
from rocarray.core.captured import outside_graph
from rocarray.core.launch import once
from rocarray.core.primitive import VIEW, bind
from rocarray.core.terms import Scalar, Term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import Formula
from rocarray.ir.layout import layout_of
from rocarray.runtime.blocks import Capture
from rocarray.runtime.device import Device

#: For each array of indices: the axis, its size, and the indices' dtype.
Bounds = Sequence[tuple[int, int, DType]]
_LOG_WORDS = 1024
_FLAG = layout_of(dtypes.int64, ())
_LATEST = Formula("latest_fault", "x1 ? x1 : x2")


def out_of_bounds(index: int, axis: int, extent: int) -> str:
    return f"index {index} is out of bounds for axis {axis} with size {extent}"


class _FaultLog:
    """The records of many calls in one graph, which cost two launches and one download together."""

    def __init__(self, operation: str, device: Device, capture: Capture) -> None:
        self.live = _zeros(operation, device, _LOG_WORDS)
        self.used = 0
        #: For each record: its first word, the operation and the bounds.
        self.calls: list[tuple[int, str, Bounds]] = []
        # A copy outside the graph's own memory, so that a later launch does not wipe a finding.
        self._kept = outside_graph(operation, device, dtypes.int64, self.live.shape)
        capture.endings.append(self._keep)
        capture.setups.append(self._clear)
        capture.checks.append(self._check)

    def _keep(self) -> None:
        evaluation.store(
            "indexing", self._kept, Term(_LATEST, dtypes.int64, (self.live, self._kept))
        )

    def _clear(self) -> None:
        evaluation.store("indexing", self._kept, Scalar(0, dtypes.int64))

    def _check(self) -> None:
        words, device = self._kept.get(), self._kept.device
        if words.any():
            self._clear()
            device.backend.queues.finish_stream(device.stream)
            for first, operation, bounds in self.calls:
                _raise_for(f"{operation}, in a graph", words[first:].tolist(), bounds)


def _zeros(operation: str, device: Device, words: int) -> ROCArray:
    record = storage.new_array(operation, device, dtypes.int64, (words,))
    evaluation.store(operation, record, Scalar(0, dtypes.int64))
    return record


def _clean_records(_device: Device, _arrays: int) -> list[ROCArray]:
    """Records that are known to hold zeros. Using one again saves a launch to clear it."""
    return []


def new_record(operation: str, device: Device, arrays: int) -> ROCArray:
    """A record for that many arrays of indices. It is the caller's until `raise_if_faulted`."""
    words, capture = 1 + 2 * arrays, device.pool.current.queue.capture
    if capture is None:
        try:
            return once(device, _clean_records, arrays).pop()
        except IndexError as error:
            interrupts.pass_on(error)
            return _zeros(operation, device, words)
    if not capture.fault_logs or capture.fault_logs[-1].used + words > _LOG_WORDS:
        capture.fault_logs.append(_FaultLog(operation, device, capture))
    log: _FaultLog = capture.fault_logs[-1]
    log.used += words
    return storage.view(log.live, (words,), (1,), log.used - words)


def raise_if_faulted(operation: str, record: ROCArray, bounds: Bounds) -> None:
    """Wait for the kernels that fill `record`. Nothing that is queued relies on this wait.

    In a graph nothing can wait, so the next synchronization after a launch raises instead.
    """
    device = record._device
    capture = device.pool.current.queue.capture
    if capture is None:
        if transfer.item(bind(VIEW, (record,), _FLAG, 0)):
            _raise_for(operation, transfer.download(record).tolist(), bounds)
        else:
            once(device, _clean_records, len(bounds)).append(record)
        return
    for log in capture.fault_logs:
        if (nbytes := storage.distance(log.live, record)) is not None:
            log.calls.append((nbytes // record.itemsize, operation, bounds))


def _raise_for(operation: str, words: list[int], bounds: Bounds) -> None:
    for place, (axis, extent, dtype) in enumerate(bounds):
        if words[1 + 2 * place]:
            index = words[2 + 2 * place]
            shown = index % 2**64 if dtype == dtypes.uint64 else index
            raise IndexError(f"{operation}: {out_of_bounds(shown, axis, extent)}")
