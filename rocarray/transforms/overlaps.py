"""Which of a call's arrays lie in the same memory, and how."""

from __future__ import annotations

import itertools

from rocarray.core import hazards
from rocarray.core.array import ROCArray
from rocarray.ir.layout import VECTOR_BYTES
from rocarray.runtime.blocks import Buffer
from rocarray.runtime.device import Device
from rocarray.transforms.signature import Signature

#: Arrays that keep their distances from call to call. The first one's address stands for them all.
Group = list[ROCArray]


def grouped(signature: Signature, device: Device) -> list[Group]:
    """The arrays on `device`, in groups that share no memory. This completes the key."""
    arrays, key = signature.arrays, signature.key
    by_buffer: dict[Buffer, Group] = {}
    for x in arrays:
        if x._device is device:
            by_buffer.setdefault(x._buffer, []).append(x)
            key.append(x._offset % VECTOR_BYTES)
        else:
            key.append(id(x))
            signature.pinned.append(x)
    if len(by_buffer) == len(arrays):
        return list(by_buffer.values())
    groups = []
    for views in by_buffer.values():
        groups += _disjoint(views) if is_passed(signature, views) else [views]
    groups.sort(key=lambda group: signature.places[id(group[0])])
    for group in groups:
        key.append(tuple([(signature.places[id(x)], x._offset - group[0]._offset) for x in group]))
    return groups


def is_passed(signature: Signature, group: Group) -> bool:
    """Whether the function gets all of these as arguments, and in no other way."""
    return not signature.is_entangled and all(
        signature.places[id(x)] in signature.passed for x in group
    )


def span(group: Group) -> tuple[int, int]:
    """The half-open range of their buffer's bytes that holds them."""
    return (
        min([x._offset + x._layout.low for x in group]),
        max([x._offset + x._layout.high for x in group]),
    )


def _disjoint(views: Group) -> list[Group]:
    """Two rows of one matrix count as separate arrays, so that any other two can follow."""
    runs: dict[int, int] = {}
    run, end = 0, None
    for x in sorted(views, key=lambda x: x._offset + x._layout.low):
        low, high = span([x])
        run += end is not None and low >= end
        runs[id(x)], end = run, high if end is None else max(end, high)
    groups: list[Group] = [[] for _ in range(run + 1)]
    for x in views:
        groups[runs[id(x)]].append(x)
    return groups


def meet_elsewhere(groups: list[Group]) -> bool:
    """Whether two groups overlap after all, because another library has lent the memory twice."""
    lent = [each for each in groups if (notes := each[0]._buffer.notes) and notes.is_exposed]
    if len(lent) < 2:
        return False
    ranges = []
    for group in lent:
        first, own = ((x._buffer, 0, x._layout) for x in (lent[0][0], group[0]))
        apart = hazards.distance(first, own) or 0
        ranges.append([apart + end for end in span(group)])
    ranges.sort()
    return any(after[0] < before[1] for before, after in itertools.pairwise(ranges))
