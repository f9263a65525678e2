"""Questions about the graph of deferred operations. A node is a Buffer that has a job.

A node refers to its inputs, and they refer back to it weakly. So a buffer's reference count, less
the inputs that name it, says whether an array still stands for it. A stray reference can only make
it seem so, which costs a store and changes no result. Callers hold `blocks.lock`.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Container, Iterable
from sys import getrefcount
from typing import TypeAlias

from rocarray.ir.layout import Layout, may_share
from rocarray.runtime.blocks import Buffer

Reference: TypeAlias = "weakref.ref[Buffer]"

#: Before a write, more readers than this are all stored, so that the next write finds none.
_MAX_SPARED_READERS = 32


def readers_of(buffer: Buffer) -> tuple[list[Buffer], int]:
    """The nodes that read a buffer, and the number of their inputs that name it."""
    references, found, edges = buffer.readers, [], 0
    count = len(references)
    for node in dict.fromkeys(map(operator.call, references[:count])):
        if node is not None and node.job is not None:
            before = edges
            for source in node.inputs:
                edges += source[0] is buffer
            if edges > before:
                found.append(node)
    if count > 2 * edges:
        # Another thread may be recording a node, which has no job yet and no address.
        references[:count] = [each for each in references[:count] if _may_read(each(), buffer)]
    return found, edges


def _may_read(node: Buffer | None, buffer: Buffer) -> bool:
    if node is None or node.job is None:
        return node is not None and not node.address
    return any(source[0] is buffer for source in node.inputs)


def is_named(reference: Reference) -> bool:
    """Whether an array stands for the buffer, or for a view of it."""
    buffer = reference()
    if buffer is None:
        return False
    readers, edges = readers_of(buffer)
    del buffer
    return getrefcount(reference()) - 1 > edges or not readers


def named_above(references: Iterable[Reference]) -> list[Buffer]:
    """The nearest named nodes among these and their readers. Storing them frees the others."""
    unseen = list(references)
    seen, found = set(map(id, unseen)), []
    while unseen:
        reference = unseen.pop()
        named = is_named(reference)
        if (node := reference()) is None or node.job is None:
            continue
        if named:
            found.append(node)
        else:
            above = [each for each in map(weakref.ref, readers_of(node)[0]) if id(each) not in seen]
            seen.update(map(id, above))
            unseen += above
        del node
    return found


def dependents(buffer: Buffer, offset: int = 0, layout: Layout | None = None) -> list[Buffer]:
    """What must be stored before these elements, or with no layout any, are written."""
    return named_above(_overlapping(buffer, offset, layout))


def _overlapping(buffer: Buffer, offset: int, layout: Layout | None) -> list[Reference]:
    readers = readers_of(buffer)[0]
    if layout is None or len(readers) > _MAX_SPARED_READERS:
        return list(map(weakref.ref, readers))
    return [
        weakref.ref(node)
        for node in readers
        if any(
            source is buffer and may_share(start, its_layout, offset, layout)
            for source, start, its_layout in node.inputs
        )
    ]


def buffers_below(root: Buffer, known: Container[Buffer]) -> tuple[set[Buffer], list[Buffer]]:
    """A node and what it depends on, down to the `known` buffers; and those that it has met."""
    if root in known:
        return set(), [root]
    found, unseen, met = {root}, [root], []
    for node in unseen:
        for buffer, _, _ in node.inputs:
            if buffer in known:
                met.append(buffer)
            elif buffer not in found:
                found.add(buffer)
                if buffer.job is not None:
                    unseen.append(buffer)
    return found, met
