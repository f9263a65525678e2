"""Running deferred operations: which values share a kernel, which are stored, and where.

Callers hold `blocks.lock`. A signal handler may raise at any call, so a kernel that overwrites what
nodes read is queued in one step with the changes to those nodes; see interrupts.py.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from sys import getrefcount
from typing import Any, NamedTuple

from rocarray import interrupts
from rocarray.core import addresses, nodes, policy
from rocarray.core.jobs import Job, Map, Move, Reduce
from rocarray.core.row_frames import frame_for
from rocarray.core.row_statements import RowStatement
from rocarray.core.statements import Shared, Statement
from rocarray.interrupts import Steps
from rocarray.ir.layout import same_elements
from rocarray.runtime.blocks import Buffer, Source, observers

layout_of_source = operator.itemgetter(2)
_depth_of = operator.attrgetter("depth")


class Manner(NamedTuple):
    """What an evaluation may do."""

    #: Whether a result may take over the memory of a dead input.
    may_overwrite: bool = True
    #: Whether memory is short, so that it stores nothing that it could do without.
    is_frugal: bool = False
    #: Whether reductions along rows may share a kernel with what uses them.
    takes_rows: bool = True

    def after(self, statement: Statement) -> Manner:
        """For the next attempt at a statement that did not run."""
        return self._replace(takes_rows=False) if statement.is_refused else self

    def store_inside(self, node: Buffer) -> None:
        """Store a value that a statement of the current stream needs."""
        _evaluate(node, (), self, False)


USUAL, FRUGAL = Manner(), Manner(is_frugal=True, takes_rows=False)
#: Weak references to the statement that has last looked for memory, and to its root.
_under_way: list[Callable[[], Any]] = [lambda: None]


def without_under_way(references: Iterable[nodes.Reference]) -> list[nodes.Reference]:
    """Without the nodes of a kernel that is about to be queued: storing them would split it."""
    if (statement := _under_way[0]()) is None:
        return list(references)
    own = {weakref.ref(node) for node in statement.shared} | {_under_way[1]}
    return [each for each in references if each not in own]


def store(
    root: Buffer, others: Sequence[Buffer] = (), manner: Manner = USUAL, will_wait: bool = False
) -> None:
    """Compute a node's value on its own stream, with `others` of that stream and shape.

    `will_wait` says that the caller orders later work after that stream itself.
    """
    queue, device = root.queue, root.job.device
    current = device.pool.current
    previous, was_storing = current.queue, current.is_storing
    # With another token, a synchronization has passed over it, which other streams may rely on.
    is_awaited = root.token is not queue.token or (queue is not previous and not will_wait)
    try:
        if queue is not previous or observers:
            current.queue, current.is_storing = queue, True
        try:
            _evaluate(root, others, manner, True)
        except MemoryError as error:
            interrupts.pass_on(error)
            for node in (root, *others):
                _evaluate(node, (), manner._replace(is_frugal=True, takes_rows=False), True)
    finally:
        if current.is_storing is not was_storing or queue is not previous:
            current.queue, current.is_storing = previous, was_storing
    if is_awaited and queue.capture is None:
        device.backend.queues.finish_stream(queue.handle)


def store_all(roots: Sequence[Buffer], *, will_wait: bool = False) -> None:
    """Store these nodes, in order. Those of one shape that share an input share a kernel."""
    if len(roots) == 1:
        if roots[0].job is not None:
            store(roots[0], will_wait=will_wait)
        return
    for group in _groups(roots):
        if waiting := sorted([node for node in group if node.job is not None], key=_depth_of):
            store(waiting.pop(), waiting, will_wait=will_wait)


def _groups(roots: Sequence[Buffer]) -> list[list[Buffer]]:
    groups: list[list[Buffer]] = []
    # For each kind of kernel, the latest group that reads each buffer.
    latest: dict[tuple[object, ...], dict[Buffer, list[Buffer]]] = {}
    for node in dict.fromkeys(roots):
        if (job := node.job) is None:
            continue
        frame = frame_for(job, node)
        is_shareable = frame is not None or (job.map_shape is not None and job.form.is_plain)
        if not is_shareable or (type(job) is Move and job.alone):
            groups.append([node])
            continue
        shape = (frame.shape, frame.order.axes) if frame else (job.shape, job.result.steps)
        kind = (node.queue, node.token, shape, frame is None)
        known = latest.setdefault(kind, {})
        new, met = nodes.buffers_below(node, known)
        group = known[met[0]] if met else None
        if group is None or len(group) >= policy.MAX_ROOTS:
            groups.append(group := [])
        group.append(node)
        known.update(dict.fromkeys([*new, *met], group))
    return groups


def _evaluate(root: Buffer, others: Sequence[Buffer], manner: Manner, is_outermost: bool) -> None:
    may_grow = is_outermost and manner is USUAL
    while (job := root.job) is not None:
        device = job.device
        if not job.result.size:
            device.pool.give_memory(root, 0, job.name)
            root.job, root.inputs, root.depth, root.queue = None, (), 0, None
            return
        if type(job) is Move and job.alone is not None:
            _run_move(root, job.alone, manner)
            continue
        statement = Statement(job, manner.store_inside, manner.takes_rows)
        if others and manner.takes_rows:
            statement.frame = frame_for(job, root)
        if statement.frame is None:
            for node in others:
                if node.job is not None and node.job.map_shape == job.shape == job.map_shape:
                    statement.visit_shared(node, 1 << 30)
            statement.visit(job, root.inputs, root.numbers)
        if statement.frame is not None:
            statement = RowStatement(job, manner.store_inside, statement.frame)
            if not statement.gather(root.inputs, root.numbers, others):
                manner = manner.after(statement)
                continue
        if root.job is None:  # the search for memory for one of its inputs has stored it
            break
        if statement.is_void:
            continue
        kept: list[Shared] = []
        if statement.shared:
            can_grow = may_grow and job.is_large and job.form.is_plain and type(job) is Map
            if can_grow and (siblings := _siblings(statement, root, others)):
                *others, root = sorted([root, *others, *siblings], key=_depth_of)
                continue
            if not choose_kept(statement, kept, others, (), manner.is_frugal):
                continue
        if _run(statement, root, kept, manner):
            break
        manner = manner.after(statement)
    for node in others:
        _evaluate(node, (), manner, is_outermost)


def _siblings(statement: Statement, root: Buffer, others: Sequence[Buffer]) -> list[Buffer]:
    """The other results that need this statement's temporaries, as a put needs a call's."""
    room = policy.MAX_ROOTS - 1 - len(others)
    candidates = [
        weakref.ref(reader)
        for shared in statement.shared.values()
        if 0 < shared.outside <= 4 * policy.MAX_ROOTS and shared.node.job and shared.node.depth > 1
        for readers, edges in [nodes.readers_of(shared.node)]
        if edges == shared.outside + 1 + statement.signature.count(shared.number)
        for reader in readers
    ]
    return [
        node
        for node in nodes.named_above(candidates)
        if node is not root
        and node not in statement.shared
        and node not in others
        and node.token is root.token
        and node.job.map_shape == root.job.shape
        and node.job.result.steps == root.job.result.steps
        and node.job.form.is_plain
    ][: max(room, 0)]


def choose_kept(
    statement: Statement,
    kept: list[Shared],
    needed: Sequence[Buffer],
    operands: Sequence[Buffer],
    is_frugal: bool,
) -> bool:
    """Add to `kept` the shared nodes that the kernel stores as well, such as those `needed`.

    False if the statement must be found again, because a part of it has been stored. The
    `operands` of an assignment are usually temporaries that only look needed.
    """
    job, passed = statement.job, []
    if job.is_large and statement.has_stored:
        return False
    for shared in statement.shared.values():
        node = shared.node
        if node.job is None:
            return False
        if shared.outside <= 0:
            continue
        fits = statement.can_keep(node)
        is_needed = node in needed or (fits and not statement.is_elementwise(node))
        if is_needed or not (
            is_frugal or _is_better_deferred(statement, shared, fits, node in operands)
        ):
            if not fits:
                statement.store(node)
                return False
            kept.append(shared)
        else:
            passed.append(shared)
    for shared in passed:
        shared.node.runs = shared.runs + 1
    return True


def _is_better_deferred(statement: Statement, shared: Shared, fits: bool, is_operand: bool) -> bool:
    """Whether to compute a value again for whoever else needs it, rather than store it."""
    job, runs = shared.node.job, shared.runs
    if is_operand and not runs:
        return True
    if not job.is_large:
        return not runs and job.form.is_copy and not fits
    reads = statement.joined().reads(shared)
    leaves = [leaf for leaf, number in statement.leaves.items() if reads >> ~number & 1]
    if 4 * _input_bytes(leaves) <= job.result.nbytes:  # such as an outer product
        return shared.node.depth <= policy.CHEAP_OPERATIONS or runs < policy.MAX_EXPANDING_RUNS
    if not fits:
        return runs < policy.MAX_RUNS
    # State such as `m = 0.9 * m + g` has replaced an input, whose memory it can take.
    return not runs and not any(_is_dead(statement, leaf) for leaf in _of_size(leaves, job))


def _input_bytes(leaves: Sequence[Source]) -> int:
    """What one evaluation reads. Views of one buffer, such as a stencil's, share the cache."""
    largest: dict[Buffer, int] = {}
    for buffer, _, layout in leaves:
        largest[buffer] = max(largest.get(buffer, 0), min(layout.nbytes, layout.high - layout.low))
    return sum(largest.values())


def _of_size(leaves: Iterable[Source], job: Job) -> list[Source]:
    """Those whose buffers could hold the job's result."""
    size = job.block_size
    return [x for x in leaves if (block := x[0].free_list) is not None and block.size == size]


def _is_dead(statement: Statement, leaf: Source) -> bool:
    """Whether only this statement refers to a leaf's buffer."""
    return not statement.has_views and statement.uses(leaf[0]) == getrefcount(leaf[0]) - 1


def _dead_inputs(statement: Statement, results: Sequence[Buffer]) -> dict[Buffer, Buffer]:
    """For some of the results, an input whose elements they can overwrite one by one."""
    found: dict[Buffer, Buffer] = {}
    arena, leaves = statement.job.device.current.queue.arena, statement.leaves
    for leaf in () if statement.has_views else leaves:
        free_list = leaf[0].free_list
        if free_list is None or free_list.arena is not arena or leaf[0].notes:
            continue
        # Of several views of one buffer, not all can be read just where the result is written.
        if statement.signature.count(leaves[leaf]) != getrefcount(leaf[0]) - 1:
            continue
        if _is_still_needed(statement, results, leaf[0]):
            continue
        for node in results:
            if node in found or addresses.has_memory(node) or not statement.is_elementwise(node):
                continue
            fits = node.job.block_size == free_list.size
            if fits and same_elements(*leaf[1:], 0, node.job.result):
                found[node] = leaf[0]
                break
    return found


def _is_still_needed(statement: Statement, results: Sequence[Buffer], buffer: Buffer) -> bool:
    """Whether a value that stays deferred depends on a leaf's buffer."""
    bits = sum(1 << ~number for leaf, number in statement.leaves.items() if leaf[0] is buffer)
    return any(
        shared.outside > 0
        and shared.node not in results
        and statement.joined().reads(shared) & bits
        for shared in statement.shared.values()
    )


def _run(statement: Statement, root: Buffer, kept: list[Shared], manner: Manner) -> bool:
    """Queue the kernel. False if the search for memory has changed the statement."""
    job = statement.job
    device, leaves = job.device, statement.leaves
    results, sources = [root], [(root, 0, job.result)]
    for shared in kept:
        results.append(shared.node)
        sources.append((shared.node, 0, shared.node.job.result))
    sources += leaves
    program = statement.joined().program(tuple([each.number for each in kept]) if kept else ())
    ready = statement.ready(program, tuple(map(layout_of_source, sources)), manner.is_frugal)
    if ready is None:
        return False
    dead = {}
    if job.is_large and manner.may_overwrite and type(job) is not Reduce and ready.is_one_pass:
        dead = _dead_inputs(statement, results)
    for node in results:
        if node.job is not None and node not in dead and not addresses.has_memory(node):
            _under_way[:] = weakref.ref(statement), weakref.ref(root)
            device.pool.give_memory(node, node.job.block_size, node.job.name)
    if root.job is None or (kept and any(node.job is None for node in results)):
        return False
    if dead:
        for place, node in enumerate(results):
            sources[place] = (dead.get(node, node), 0, node.job.result)
        handed = itertools.starmap(addresses.handing_over, [(b, a) for a, b in dead.items()])
        steps = itertools.chain(*handed, stored_steps(results))
        addresses.run(ready, root.queue, sources, statement.numbers, steps)
        return True
    addresses.run(ready, root.queue, sources, statement.numbers, ())
    for node in results:
        node.job, node.inputs, node.depth, node.queue = None, (), 0, None
    return True


def _run_move(root: Buffer, plan: addresses.Plan, manner: Manner) -> None:
    """Queue a move's own kernel, unless the search for memory has stored it first."""
    job, inputs = root.job, root.inputs
    for buffer, _, _ in inputs:
        if buffer.job is not None:
            manner.store_inside(buffer)
    if root.job is not None and not addresses.has_memory(root):
        job.device.pool.give_memory(root, job.block_size, job.name)
    if root.job is not None:
        addresses.call_on(plan, root, inputs)
        root.job, root.inputs, root.depth, root.queue = None, (), 0, None


def stored_steps(results: Sequence[Buffer]) -> Steps:
    """The steps that mark nodes as stored."""
    values = {"job": None, "inputs": (), "depth": 0, "queue": None}.items()
    return interrupts.assignments([(node, name, new) for node in results for name, new in values])
