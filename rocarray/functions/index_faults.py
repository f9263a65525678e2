"""How a kernel's finding of an index out of range becomes an IndexError.

The record is int64 words, all 0 at first. Word 0 is set by any fault, for later kernels to see.
Each array of indices then has two: whether it held a bad index, and one such index.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import Lowered, Scalar, lower
from rocarray.functions.trees import select
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.runtime.blocks import Capture
from rocarray.runtime.device import Device

#: For each array of indices: the axis, its size, and the indices' dtype.
Bounds = Sequence[tuple[int, int, DType]]
_LEDGER_WORDS = 1024


def out_of_bounds(index: int, axis: int, extent: int) -> str:
    return f"index {index} is out of bounds for axis {axis} with size {extent}"


@functools.cache
def _zero() -> Lowered:
    """Lowered once, because the device idles while a call that waits is being prepared."""
    return lower("indexing", Scalar(0, dtypes.int64))


class _Ledger:
    """The records of many calls in one graph, which cost two launches and one download together."""

    def __init__(self, operation: str, device: Device, capture: Capture) -> None:
        self.live = _zeros(operation, device, _LEDGER_WORDS)
        self.used = 0
        #: For each record: its first word, the operation and the bounds.
        self.calls: list[tuple[int, str, Bounds]] = []
        # A copy outside the graph's own memory, so that a later launch does not wipe a finding.
        queue = device.pool.current.queue
        graph_arena, queue.arena = queue.arena, queue.own_arena
        try:
            self._kept = storage.new_array(operation, device, dtypes.int64, self.live.shape)
        finally:
            queue.arena = graph_arena
        capture.endings.append(self._keep)
        capture.setups.append(self._clear)
        capture.checks.append(self._check)

    def _keep(self) -> None:
        evaluation.store("indexing", self._kept, select(self.live, self.live, self._kept))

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
    evaluation.store_job(operation, device, _zero(), record._layout).runner()(record._address, 0)
    return record


def new_record(operation: str, device: Device, arrays: int) -> ROCArray:
    words, capture = 1 + 2 * arrays, device.pool.current.queue.capture
    if capture is None:
        return _zeros(operation, device, words)
    if not capture.ledgers or capture.ledgers[-1].used + words > _LEDGER_WORDS:
        capture.ledgers.append(_Ledger(operation, device, capture))
    ledger: _Ledger = capture.ledgers[-1]
    ledger.used += words
    return storage.view(ledger.live, (words,), (1,), ledger.used - words)


def raise_if_faulted(operation: str, record: ROCArray, bounds: Bounds) -> None:
    """Wait for the kernels that fill `record`. Nothing that is queued relies on this wait.

    In a graph nothing can wait, so the next synchronization after a launch raises instead.
    """
    capture = record.device.pool.current.queue.capture
    if capture is None:
        _raise_for(operation, record.get().tolist(), bounds)
        return
    ledger = next(each for each in capture.ledgers if each.live._buffer is record._buffer)
    first = (record._address - ledger.live._address) // record.itemsize
    ledger.calls.append((first, operation, bounds))


def _raise_for(operation: str, words: list[int], bounds: Bounds) -> None:
    for place, (axis, extent, dtype) in enumerate(bounds):
        if words[1 + 2 * place]:
            index = words[2 + 2 * place]
            shown = index % 2**64 if dtype == dtypes.uint64 else index
            raise IndexError(f"{operation}: {out_of_bounds(shown, axis, extent)}")
