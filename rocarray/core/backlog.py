"""All of a device's deferred values: storing them at a synchronization, or to free memory."""

from __future__ import annotations

import collections
import itertools
import operator
import weakref
from sys import getrefcount

from rocarray import interrupts
from rocarray.core import nodes, policy, schedule, small
from rocarray.core.jobs import Reduce
from rocarray.core.row_frames import order_of
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Buffer, Queue, WeakList
from rocarray.runtime.device import Device

#: The pool grows by this much for each live node before dead inputs are looked for again, so
#: the searches cost time in proportion to the memory.
_GROWTH_PER_NODE = 64 << 10
#: Values are stored this many at a time. Holding more would keep their inputs alive.
_BATCH = 64
#: A shorter list of weak references is not worth tidying.
LONG = 64
#: The name of a copy that is to stay deferred; see snapshots.py.
SNAPSHOT = "snapshot"


class Backlog:
    def __init__(self, device: Device) -> None:
        self._device, self._pool = device, device.pool
        #: The bytes that the pool may grow by before the next search.
        self._allowance = 0
        self._is_relieving = False

    def _queues(self) -> list[Queue]:
        return [queue for reference in self._pool.queues if (queue := reference())]

    def flush(self, queue: Queue | None = None, *, everything: bool = False) -> None:
        """Store the deferred values of one stream, or of all.

        Unless `everything` is asked for, a value that some kernel has already computed on its way
        stays deferred: its work has been done once, and it may never be needed again.
        """
        if self._device.recorded:
            small.flush(self._device, queue)
        for each in [queue] if queue else self._queues():
            if each.deferred or (everything and each.left_deferred):
                with blocks.lock:
                    _flush(each, everything)

    def relieve(self, nbytes: int | None) -> None:
        """Before the pool grows, store the values that keep more memory alive than they take."""
        self._allowance -= self._allowance if nbytes is None else nbytes
        if self._allowance > 0:
            return
        # With the lock held, a kernel may be about to read the inputs of the values stored here.
        manner = schedule.Manner(may_overwrite=not blocks.lock._is_owned())  # type: ignore[attr-defined]
        with blocks.lock:
            if self._is_relieving:
                return
            try:
                self._is_relieving = True
                small.relieve(self._device)
                lists = [each for q in self._queues() for each in (q.left_deferred, q.deferred)]
                live = [reference for each in lists for reference in _still_deferred(each)]
                self._allowance = len(live) * _GROWTH_PER_NODE
                found = _wasteful(live)
                for reference in found if nbytes is None else schedule.without_under_way(found):
                    _store_if_room(reference, manner)
            finally:
                self._is_relieving = False


def open_backlog(device: Device) -> None:
    """Let a device's synchronizations and its pool reach its deferred values."""
    backlog = Backlog(device)
    device.backlog, device.pool.relieve = backlog, backlog.relieve
    policy.settings.apply_to(device)


def _is_deferred(reference: nodes.Reference) -> bool:
    return (node := reference()) is not None and node.job is not None


def _still_deferred(references: WeakList[Buffer]) -> WeakList[Buffer]:
    """Drop the others from a list, and give a copy."""
    count = len(references)
    listed = references[:count]
    alive = itertools.compress(listed, map(operator.call, listed))  # most are gone
    references[:count] = live = list(filter(_is_deferred, alive))
    return live


def tidy(references: WeakList[Buffer]) -> None:
    """Follows an append to a long list of nodes. It costs little in all."""
    if not (count := len(references)) & (count - 1):
        with blocks.lock:
            # A node that another thread is recording has neither a job nor memory yet.
            listed = references[:count]
            live = [
                each
                for each in itertools.compress(listed, map(operator.call, listed))
                if (node := each()) is not None and (node.job is not None or not node.address)
            ]
            if 2 * len(live) <= count:
                references[:count] = live


def note_summary(node: Buffer) -> None:
    """Let only a few small results, such as a loop's losses, wait for large values not stored.

    Or else the kernel that computes the loop's last state would store all the earlier ones.
    """
    with blocks.lock:
        if (job := node.job) is None:
            return
        for source in node.inputs:
            inner = source[0].job
            if inner and inner.is_large and inner.result.size >= 4 * job.result.size:
                break
        else:
            return
        if type(job) is Reduce:
            if order_of(job) is None:  # no later operation can join its kernel
                schedule.store(node)
                return
            if type(inner) is Reduce and inner.shape != job.shape:  # the two cannot share one
                schedule.store(source[0])
        node.depth += policy.SUMMARY_DEPTH
        (waiting := node.queue.summaries).append(weakref.ref(node))
        oldest = waiting.pop(0)() if len(waiting) > policy.MAX_SUMMARIES else None
        if oldest and oldest.job is not None and not _feeds_large_map(oldest):
            schedule.store(oldest)


def _feeds_large_map(node: Buffer) -> bool:
    """As a row's maximum does in a softmax, whose kernel it can share."""
    found = [node]
    for each in found:
        if each.job.is_large and each.job.map_shape is not None:
            return True
        if len(found) < LONG:
            found += nodes.readers_of(each)[0]
    return False


def _flush(queue: Queue, everything: bool) -> None:
    waiting = _still_deferred(queue.deferred)
    if everything:
        waiting = _still_deferred(queue.left_deferred) + waiting
    while tops := [each for each in waiting if _is_top(each, everything)]:
        for first in range(0, len(tops), _BATCH):
            _store_batch(tops[first : first + _BATCH])
        waiting = list(filter(_is_deferred, waiting))
    live, left = _still_deferred(queue.deferred), set(map(id, waiting))
    for reference in live:
        if id(reference) in left:
            queue.left_deferred.append(reference)
            if len(queue.left_deferred) >= LONG:
                tidy(queue.left_deferred)
    queue.deferred[: len(live)] = [each for each in live if id(each) not in left]


def _is_top(reference: nodes.Reference, everything: bool) -> bool:
    """Whether a node is due, and no other would compute it on the way."""
    if (node := reference()) is None or node.job is None or (node.runs and not everything):
        return False
    return not node.readers or not nodes.readers_of(node)[0]


def _store_batch(references: WeakList[Buffer]) -> None:
    roots = [node for each in references if (node := each()) is not None]
    schedule.store_all(roots, will_wait=True)


def _wasteful(live: WeakList[Buffer]) -> WeakList[Buffer]:
    """The named nodes whose dead inputs take more memory than their values would."""
    edges = collections.Counter(
        weakref.ref(source[0]) for each in live if (node := each()) for source in node.inputs
    )
    dead = {
        reference for reference, count in edges.items() if getrefcount(reference()) - 1 == count
    }
    held: dict[nodes.Reference, frozenset[nodes.Reference]] = {}
    for reference in dead:
        if (buffer := reference()) is not None and buffer.job is None:
            held[reference] = frozenset([reference])
    found = []
    for reference in live if held else ():
        if (node := reference()) is None:
            continue
        below = [held[each] for source in node.inputs if (each := weakref.ref(source[0])) in held]
        # Snapshots of a buffer's parts would each be copied, and together free nothing.
        if not below or (node.job.name == SNAPSHOT and node.inputs[0][0].job is None):
            continue
        inputs = below[0] if len(below) == 1 else frozenset().union(*below)
        if reference in dead:
            held[reference] = inputs
        elif sum(map(_size, inputs)) > node.job.block_size:
            found.append(reference)
        else:
            held[reference] = inputs
    return found


def _size(reference: nodes.Reference) -> int:
    buffer = reference()
    return buffer.free_list.size if buffer and buffer.free_list is not None else 0


def _store_if_room(reference: nodes.Reference, manner: schedule.Manner) -> None:
    if (node := reference()) is not None and node.job is not None:
        with interrupts.suppress(MemoryError):
            schedule.store(node, (), manner)
