"""Memory for state that a graph shares with the host from launch to launch."""

from __future__ import annotations

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.runtime.device import Device


def outside_graph(operation: str, device: Device, dtype: DType, shape: Shape) -> ROCArray:
    """A new array that no temporary of the graph being captured shares memory with."""
    queue = device.pool.current.queue
    graph_arena, queue.arena = queue.arena, queue.own_arena
    try:
        array = storage.new_array(operation, device, dtype, shape)
    finally:
        queue.arena = graph_arena
    if queue.tape:
        queue.tape.meet(array._buffer)
    return array
