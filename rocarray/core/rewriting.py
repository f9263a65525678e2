"""Computing a deferred value in another way: the same maps, applied to other arrays.

Callers hold `blocks.lock` from finding the maps until they have used them.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rocarray import interrupts
from rocarray.core import nodes
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Map, job_of
from rocarray.core.primitive import bind
from rocarray.ir.layout import Shape, Table, layout_of
from rocarray.ir.order import result_layout
from rocarray.runtime.blocks import Buffer, Source
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import traces

_new = object.__new__


class Maps(NamedTuple):
    """The deferred maps of one shape that give a value, element by element, from some arrays."""

    root: Source
    #: For each map's result: its job, inputs and numbers. Each comes after its inputs.
    steps: dict[Source, tuple[Map, Sequence[Source], Sequence[float]]]
    #: Those arrays, apart from the ones with a single element.
    leaves: list[Source]


def source_of(x: ROCArray) -> Source:
    return x._buffer, x._offset, x._layout


def array_of(device: Device, source: Source) -> ROCArray:
    x = _new(ROCArray)
    x._device = device
    x._buffer, x._offset, x._layout = source
    return x


def is_whole_value(device: Device, source: Source) -> bool:
    """Whether these are just the elements of a node that is deferred on the current stream."""
    node, _, layout = source
    is_current = node.token is device.pool.current.queue.token
    return is_current and node.job is not None and layout is node.job.result


def maps_of(x: ROCArray, most: int) -> Maps | None:
    """None if there are more than `most`, or if `grad` would take the new maps for the user's."""
    if traces:
        return None
    found = Maps(source_of(x), {}, [])
    return found if _add(found, x._device, found.root, most) and len(found.steps) <= most else None


def _add(found: Maps, device: Device, source: Source, most: int) -> bool:
    node, _, layout = source
    if source in found.steps or source in found.leaves or layout.size == 1:
        return True
    job = node.job
    if not (
        is_whole_value(device, source) and layout.shape == found.root[2].shape and _is_map(node)
    ):
        found.leaves.append(source)
        return True
    for each in node.inputs:
        if len(found.steps) >= most or not _add(found, device, each, most):
            return False
    found.steps[source] = (job, node.inputs, node.numbers)
    return True


def _is_map(node: Buffer) -> bool:
    """Whether a node's elements do not depend on where they lie."""
    if type(node.job) is not Map or node.job.form.positions:
        return False
    return not any(type(layout) is Table for _, _, layout in node.inputs)


def applied(
    device: Device, maps: Maps, replace: Callable[[ROCArray], ROCArray], shape: Shape
) -> ROCArray:
    """The maps' value with each leaf replaced by an array of `shape`."""
    made = {leaf: replace(array_of(device, leaf)) for leaf in maps.leaves}
    for source, (job, inputs, numbers) in maps.steps.items():
        arrays = [made[each] if each in made else _single(device, each) for each in inputs]
        result = result_layout(job.result.dtype, shape, *[x._layout for x in arrays])
        made[source] = bind(job_of(Map, job.name, device, job.form, result), arrays, *numbers)
    return made[maps.root]


def _single(device: Device, source: Source) -> ROCArray:
    buffer, offset, layout = source
    plain = layout_of(layout.dtype, (), (), layout.aligned) if layout.shape else layout
    return array_of(device, (buffer, offset, plain))


def can_redefine(x: ROCArray) -> bool:
    """Whether x may come to take more operations now: no other node counts on its depth."""
    return is_whole_value(x._device, source_of(x)) and not nodes.readers_of(x._buffer)[0]


def redefine(x: ROCArray, equal: ROCArray) -> None:
    """If both are deferred, let x be computed as `equal` is, which has its layout and its values.

    x then no longer depends on its own inputs, and need not be stored before they are written.
    """
    node, other = x._buffer, equal._buffer
    if node.job is not None and other.job is not None:
        for buffer, _, _ in other.inputs:
            buffer.readers.append(weakref.ref(node))
        names = ("job", "inputs", "numbers", "depth")
        changes = [(node, name, getattr(other, name)) for name in names]
        interrupts.atomically(interrupts.assignments(changes))
