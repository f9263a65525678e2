"""Deferred evaluation: elementwise results stay expressions until something needs their memory.

A node registers with the blocks that it reads, and every write first stores the values that depend
on what it overwrites. Memory that another library can write is never a deferred input. All the
public functions here take `blocks.lock`.

A signal handler may raise at any call. So a kernel that overwrites what nodes read is queued in one
step with the changes to those nodes; see interrupts.py.
"""

from __future__ import annotations

import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from rocarray import interrupts
from rocarray.core import policy
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Job, Runner, Store
from rocarray.core.nodes import Leaf, Pending, Tree
from rocarray.core.policy import MAX_INPUTS, MAX_OPERATIONS
from rocarray.interrupts import Change
from rocarray.ir.layout import Layout, overlap, same_elements
from rocarray.runtime import blocks, open_captures, weak_list
from rocarray.runtime.blocks import Block, Buffer, Queue
from rocarray.runtime.device import Device
from rocarray.runtime.weak_list import WeakList

#: Queues a tree's kernel, given its runner and the arguments that follow the result's address.
_Finish = Callable[[Tree, Runner, list[float]], None]

_repeats_of = operator.attrgetter("repeats")
_new, _new_tuple, _reference = object.__new__, tuple.__new__, weakref.ref


class _Backlog:
    """One device's deferred nodes."""

    def __init__(self) -> None:
        self.nodes: WeakList[Pending] = []
        #: The orphaned blocks that `relieve` has considered already.
        self.considered: set[int] = set()
        #: The outermost node that is being evaluated.
        self.root: Pending | None = None
        self.relieving = False

    def named(self) -> list[Pending]:
        """The nodes that arrays stand for. Holding the others would keep their inputs alive."""
        return [node for node in weak_list.alive(self.nodes) if node.array() is not None]

    def flush(self, queue: Queue | None = None, *, everything: bool = False) -> None:
        """Store the values that arrays stand for, the newest first.

        Unless `everything` is asked for, a value that some kernel has already computed on its way
        stays deferred: its work has been done once, and it may never be needed again.
        """
        with blocks.lock:
            nodes = self.named()
            for node in nodes if everything else reversed(nodes):
                if node.job and node.array() is not None and queue in (None, node.queue):
                    if everything or not node.repeats:
                        _store(node, will_wait=True)
                    else:
                        node.overdue = True
                elif queue and queue.may_follow(node.queue):
                    node.overdue = True

    def relieve(self, urgent: bool) -> None:
        """Before the pool grows: store the values that keep more memory alive than they take."""
        self.considered &= Block.orphans
        if len(Block.orphans) == len(self.considered) and not urgent:
            return
        with blocks.lock:
            if self.relieving:
                return
            # A kernel may be about to start with the addresses that these nodes have now.
            busy = set(Tree(self.root).nodes) if self.root else set()
            self.relieving = True
            try:
                for node in self.named():
                    if node.job and policy.frees_memory(node) and busy.isdisjoint(Tree(node).nodes):
                        _store_if_room(node)
            finally:
                self.relieving = False
            self.considered = set(Block.orphans)


def _backlog(device: Device) -> _Backlog:
    if not isinstance(device.backlog, _Backlog):
        device.backlog = backlog = _Backlog()
        device.pool.relieve = backlog.relieve
        return backlog
    return device.backlog


def _leaf(x: ROCArray) -> Leaf:
    if x._device.has_streams:
        x._device.pool.note_use(x._buffer)
    block = x._buffer.home
    if not isinstance(block, Block):
        block = blocks.block_of(x._buffer)
    return _new_tuple(Leaf, (block, x._address, x._layout))


def _node(job: Job, arrays: Sequence[ROCArray], numbers: Sequence[float]) -> Pending:
    device = job.device
    queue = device.pool.current.queue
    inputs: list[Leaf | Pending] = []
    for x in arrays:
        source = x._pending
        if source is None:
            source = _leaf(x)
        # A value that is broadcast would be computed again for every copy of it.
        elif (
            x._layout.shape != job.shape
            or source.queue is not queue
            or (source.overdue and device.has_streams)
        ):
            del inputs  # it would keep stored values' inputs alive
            _store(source)
            return _node(job, arrays, numbers)
        inputs.append(source)
    node = _new(Pending)
    node.queue, node.owner, node.consumers, node.repeats, node.overdue = queue, None, [], 0, False
    node.define(job, inputs, numbers)
    return node


def defer(
    job: Store, arrays: Sequence[ROCArray], numbers: Sequence[float], out: ROCArray | None = None
) -> ROCArray:
    """An array that stands for the job's result: a new one, or `out`, which drops its value."""
    if blocks.observers:
        open_captures.refuse_outside_work(job.name, job.device.pool)
    with blocks.lock:
        node = _node(job, arrays, numbers)
        reads = len(node.reads)
        # A quick test, which every tree that `policy.is_too_large` refuses fails too.
        if node.operations > MAX_OPERATIONS or (
            reads > 2 and (reads > MAX_INPUTS or len(Block.orphans) > 2)
        ):
            _enforce_caps(node)
        backlog: Any = job.device.backlog or _backlog(job.device)
        backlog.nodes.append(_reference(node))
        if len(backlog.nodes) >= weak_list.LONG:
            weak_list.prune(backlog.nodes)
        if out is None:
            out = _new(ROCArray)
            out._device, out._layout, out._pending = job.device, job.result, node
            node.owner = _reference(out)
        else:
            owner = _reference(out)  # the last call, after which no signal handler runs
            if out._pending:
                out._pending.owner = None
            else:
                del out._buffer, out._address
            out._pending, node.owner = node, owner
        for source in node.inputs:
            if type(source) is Leaf and source.block.exposed:
                _store(node)
                break
        return out


def _enforce_caps(node: Pending) -> None:
    while True:
        tree = Tree(node)
        node.measure(tree)
        if len(tree.nodes) == 1 or not policy.is_too_large(node, tree):
            return
        del tree
        inner = (source for source in node.inputs if isinstance(source, Pending))
        _store(max(inner, key=lambda source: source.operations))


def _references(x: ROCArray) -> int:
    return sys.getrefcount(x._buffer)


def _references_when_alone() -> int:
    x = _new(ROCArray)
    x._buffer = Buffer()
    return _references(x)


_ALONE = _references_when_alone()


def can_replace(x: ROCArray, job: Store, arrays: Sequence[ROCArray]) -> bool:
    """Whether x may come to stand for the job's result, which then takes over x's memory.

    No view, element, graph or library may know x's buffer, and the job must be free to wait.
    """
    for each in arrays:
        if not each._pending and isinstance(home := each._buffer.home, Block) and home.exposed:
            return False
    queue = x._device.pool.current.queue
    if node := x._pending:
        return node.queue is queue
    if _references(x) != _ALONE or blocks.arena_of(x._buffer) is not queue.arena:
        return False
    if weakref.getweakrefcount(x._buffer):
        return False
    home, layout = x._buffer.home, x._layout
    is_dense = layout.aligned and not layout.repeats and layout.byte_span() == (0, layout.nbytes)
    if isinstance(home, Block) and not home.is_plain:
        return False
    return is_dense and home.size == job.block_size


def force(x: ROCArray) -> None:
    """Give x its memory, with the work that fills it queued."""
    with blocks.lock:
        if x._pending:
            x._pending.owner = weakref.ref(x)  # cleared early if a destructor in a cycle reads x
            _store(x._pending)


def note_wait(device: Device) -> None:
    """The host has waited for the current stream, so other streams may rely on its values."""
    if device.has_streams:
        queue = device.pool.current.queue
        with blocks.lock:
            for node in _backlog(device).named():
                node.overdue |= queue.may_follow(node.queue)


def run(job: Job, arrays: Sequence[ROCArray], numbers: Sequence[float], address: int) -> None:
    """Queue a job now, with the deferred values among its arrays computed inside it."""
    _run(job, arrays, numbers, lambda _tree, runner, arguments: runner(address, *arguments))


def _run(job: Job, arrays: Sequence[ROCArray], numbers: Sequence[float], finish: _Finish) -> None:
    with blocks.lock:
        root = _node(job, arrays, numbers)
        try:
            _evaluate(root, finish)
        finally:
            root.job, root.inputs = None, []


def prepare_write(x: ROCArray, sparing: Pending | None = None) -> None:
    """Store every value that depends on the elements of x, which has its memory."""
    block = x._buffer.home
    if not isinstance(block, Block):
        return
    with blocks.lock:
        for reader in weak_list.alive(block.readers):
            leaves = reader.leaves_in(block)
            if any(overlap(each.address, each.layout, x._address, x._layout) for each in leaves):
                _store_dependents(reader, sparing)


def release_block(block: Block) -> None:
    """Store every value that depends on any part of a block."""
    with blocks.lock:
        for reader in weak_list.alive(block.readers):
            if any(reader.leaves_in(block)):
                _store_dependents(reader, None)


def _store_dependents(node: Pending, sparing: Pending | None) -> None:
    """Store the nearest values above `node` that arrays stand for. Temporaries stay fused."""
    unseen, seen = [node], {node, sparing}
    while unseen and node is not sparing:
        each = unseen.pop()
        if each.job and each.array() is not None:
            _store(each)
        elif each.job:
            consumers = [consumer for consumer in each.waiting_consumers() if consumer not in seen]
            seen.update(consumers)
            unseen += consumers


def store_over_input(out: ROCArray, value: ROCArray, job: Store, copy: Store) -> bool:
    """`out[...] = value` in one kernel, where the deferred `value` reads `out` element by element.

    The write would change what `value` stands for, so it then stands for a copy of `out` instead.
    `job` copies value to out, and `copy` the other way. Returns False if this case does not apply.
    """
    with blocks.lock:
        node = value._pending
        if node is None or node.queue is not out._device.pool.current.queue or node.overdue:
            return False
        at = (out._address, out._layout)
        met = [leaf for leaf in Tree(node).leaves if overlap(leaf.address, leaf.layout, *at)]
        if not met or not all(same_elements(leaf.address, leaf.layout, *at) for leaf in met):
            return False
        del met
        prepare_write(out, sparing=node)

        def finish(_tree: Tree, runner: Runner, arguments: list[float]) -> None:
            changes: list[Change] = []
            if node.job:
                leaf = _leaf(out)
                _add_reader(leaf.block, node)
                changes = [(node, "job", copy), (node, "inputs", [leaf]), (node, "numbers", ())]
            runner(out._address, *arguments, then=interrupts.assignments(changes))

        _run(job, [value], (), finish)
        if node.job:
            node.measure(Tree(node))
        return True


def _store(node: Pending, *, will_wait: bool = False) -> None:
    """Compute a node's value on its own stream, and put it in the node's place.

    `will_wait` says that the caller orders later work after that stream itself.
    """
    assert node.job is not None
    device, queue = node.job.device, node.queue
    current = device.pool.current
    previous, was_storing = current.queue, current.is_storing
    current.queue, current.is_storing = queue, True
    try:
        _evaluate(node, lambda tree, runner, arguments: _keep(node, tree, runner, arguments))
    finally:
        current.queue, current.is_storing = previous, was_storing
    is_awaited = (queue is not previous and not will_wait) or (node.overdue and device.has_streams)
    if is_awaited and queue.capture is None:
        device.backend.queues.finish_stream(queue.handle)


def _evaluate(root: Pending, finish: _Finish) -> None:
    job = root.job
    assert job is not None
    backlog = _backlog(job.device)
    outer = backlog.root
    backlog.root = outer or root
    try:
        while not _try_evaluation(root, job, finish):
            pass
    finally:
        backlog.root = outer


def _try_evaluation(root: Pending, job: Job, finish: _Finish) -> bool:
    """Finish the tree, or else make it smaller and return False."""
    tree = Tree(root)
    if len(tree.nodes) == 1:
        addresses = [source.address for source in root.inputs if isinstance(source, Leaf)]
        finish(tree, job.runner(), [*addresses, *root.numbers])
        return True

    inner = list(tree.nodes)[:-1]
    may_store = Block.orphans or max(map(_repeats_of, inner)) >= policy.MAX_REPEATS
    for node in inner if may_store else ():
        if tree.is_shared(node) and policy.is_better_stored(node, root):
            del tree
            if _store_if_room(node):
                return False
            tree = Tree(root)
            break

    fusion = _fusion(job, tree)
    runner = fusion.runner(insist=False)
    if runner is None:
        del tree  # it would keep every input alive to the end
        if all(_store_if_room(node) for node in inner if node.job):
            return False
        tree = Tree(root)
        if len(tree.nodes) == 1:
            return False
        runner = _fusion(job, tree).runner(insist=True)
        assert runner is not None
    finish(tree, runner, tree.arguments())
    for node in tree.nodes:
        node.repeats += 1
    return True


def _store_if_room(node: Pending) -> bool:
    """Store an intermediate value if there is room. A fused kernel can do without it."""
    try:
        _store(node)
    except MemoryError as error:
        interrupts.pass_on(error)
        return False
    return True


def _fusion(job: Job, tree: Tree) -> policy.Fusion:
    key = tuple(tree.signature)
    fusion: policy.Fusion | None = job.device.plans.get(key)
    return fusion or job.device.remember(key, policy.Fusion(job, tree))


def _keep(node: Pending, tree: Tree, runner: Runner, arguments: list[float]) -> None:
    job = node.job
    assert isinstance(job, Store)
    donor = _donor(node, job, tree) if Block.orphans else None
    if donor is None:
        try:
            buffer = job.device.pool.take(job.block_size, job.name)
        except MemoryError as error:
            interrupts.pass_on(error)
            # The search for room may have stored the other readers of an input.
            if (donor := _donor(node, job, tree)) is None:
                raise
        else:
            runner(buffer.address, *arguments)
            any(_replacement(node, job, buffer))  # one call takes all the steps
            return
    adoption = map(Block.orphans.discard, (donor.number,))
    steps = itertools.chain(adoption, _replacement(node, job, donor.new_buffer()))
    runner(donor.address, *arguments, then=steps)


def _donor(root: Pending, job: Store, tree: Tree) -> Block | None:
    """An input that nothing else can ever read, and that the result can overwrite in place."""
    for block in dict.fromkeys(leaf.block for leaf in tree.leaves):
        home = block.home
        if (
            block.orphaned
            and block.size == job.block_size
            and home is not None
            and home.arena is root.queue.arena
            and block.is_plain
            and _is_read_in_step(block, job.result, tree)
            and not any(tree.is_shared(node) for node in tree.nodes if node is not root)
        ):
            return block
    return None


def _is_read_in_step(block: Block, result: Layout, tree: Tree) -> bool:
    """Whether only this tree reads the block, and each element just where its result goes."""
    return all(
        reader in tree.nodes and same_elements(leaf.address, leaf.layout, block.address, result)
        for reader in weak_list.alive(block.readers)
        for leaf in reader.leaves_in(block)
    )


def _add_reader(block: Block, node: Pending) -> None:
    block.readers.append(_reference(node))
    weak_list.prune(block.readers)


def _replacement(node: Pending, job: Store, buffer: Buffer) -> interrupts.Steps:
    """The steps that put the stored value in the node's place."""
    changes: list[Change] = [(node, "job", None), (node, "inputs", []), (node, "owner", None)]
    if node.consumers and (consumers := node.waiting_consumers()):
        leaf = Leaf(blocks.block_of(buffer), buffer.address, job.result)
        for consumer in consumers:
            _add_reader(leaf.block, consumer)
            inputs = [leaf if each is node else each for each in consumer.inputs]
            changes.append((consumer, "inputs", inputs))
    if (array := node.array()) is not None:
        changes += [(array, "_buffer", buffer), (array, "_address", buffer.address)]
        changes.append((array, "_pending", None))
    return itertools.starmap(setattr, changes)
