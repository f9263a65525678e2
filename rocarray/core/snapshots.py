"""Keeping an array's present value, with no copy unless its memory is written."""

from __future__ import annotations

import weakref

from rocarray.core import backlog, hazards
from rocarray.core.array import ROCArray
from rocarray.core.jobs import copy_job
from rocarray.core.rewriting import array_of
from rocarray.ir.order import result_layout
from rocarray.runtime import blocks


class Snapshot:
    """A deferred copy that no synchronization stores. Only a hazard does, as for any reader."""

    __slots__ = ("_device", "_layout", "_node")

    def __init__(self, x: ROCArray) -> None:
        device, buffer, layout = x._device, x._buffer, x._layout
        queue = device.current.queue
        self._device, self._layout = device, result_layout(layout.dtype, layout.shape, layout)
        if device.backlog is None:
            backlog.open_backlog(device)
        with blocks.lock:
            is_exposed = buffer.token is not queue.token and hazards.admit(device, buffer)
            self._node = node = blocks.new_buffer(queue.token)
            node.inputs, node.numbers = [(buffer, x._offset, layout)], ()
            node.queue, node.runs, node.depth = queue, 0, buffer.depth + 1
            node.job = copy_job(backlog.SNAPSHOT, device, self._layout)
            for listed in (buffer.readers, queue.left_deferred):
                listed.append(weakref.ref(node))
                if not len(listed) % backlog.LONG:
                    backlog.tidy(listed)
            if is_exposed or not layout.size:
                hazards.force(node)

    def value(self) -> ROCArray:
        """To be read at once, and never written: it may be a view of the original."""
        with blocks.lock:
            node = self._node
            if node.job and node.queue is not self._device.current.queue:
                hazards.force(node)  # a recording would go on reading the original
            return array_of(self._device, node.inputs[0] if node.job else (node, 0, self._layout))
