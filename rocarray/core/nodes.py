"""Deferred operations, the trees that they form, and joining a tree into one expression."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rocarray.core.array import ROCArray
from rocarray.core.jobs import Job
from rocarray.core.terms import Layouts, Position
from rocarray.ir.expr import LOAD, POSITION, Expr, Node
from rocarray.ir.layout import Layout
from rocarray.runtime import weak_list
from rocarray.runtime.blocks import Block, Queue
from rocarray.runtime.weak_list import WeakList

_NOTHING: frozenset[int] = frozenset()
_reference = weakref.ref
#: Counts all deferred operations. No tree holds more than were made since its oldest.
_clock = 0


class Leaf(NamedTuple):
    """Stored elements that a deferred operation will read. It holds their memory, not an array."""

    block: Block
    address: int
    layout: Layout


class Pending:
    """One operation that has not run. All the nodes of a tree have one shape and one stream."""

    __slots__ = (
        *("__weakref__", "consumers", "first", "inputs", "job", "numbers", "reads"),
        *("operations", "overdue", "owner", "queue", "repeats"),
    )

    #: None once the value is stored.
    job: Job | None
    inputs: list[Leaf | Pending]
    numbers: Sequence[float]
    queue: Queue
    #: The array that stands for its value. A temporary's is soon gone.
    owner: weakref.ref[ROCArray] | None
    consumers: WeakList[Pending]
    #: How many kernels have computed it on the way to something else.
    repeats: int
    #: Whether a synchronization has passed over it, which other streams may rely on.
    overdue: bool
    #: No fewer than the operations in its tree: a shared node may count more than once.
    operations: int
    #: The clock when the oldest node of its tree was made.
    first: int
    #: The hash of each leaf that its tree had when it was last sized up. It keeps no memory alive.
    reads: frozenset[int]

    def define(self, job: Job, inputs: list[Leaf | Pending], numbers: Sequence[float]) -> None:
        """Give it its work, tell the inputs of it, and size up its tree without walking that."""
        global _clock
        self.job, self.inputs, self.numbers = job, inputs, numbers
        reference, operations, reads, first = _reference(self), job.operations, _NOTHING, _clock
        _clock = now = first + operations
        for source in inputs:
            if type(source) is Pending:
                users = source.consumers
                operations += source.operations
                if source.first < first:
                    first = source.first
                reads = reads | source.reads if reads else source.reads
            else:
                users = source[0].readers  # type: ignore[index]
                if (read := hash(source)) not in reads:
                    reads = reads | {read}
            users.append(reference)
            if len(users) >= weak_list.LONG:
                weak_list.prune(users)
        self.operations = operations if operations < now - first else now - first
        self.first, self.reads = first, reads

    def measure(self, tree: Tree) -> None:
        """Make the estimates of its tree's size exact."""
        self.operations, self.reads = tree.operations, frozenset(map(hash, tree.leaves))

    def array(self) -> ROCArray | None:
        return self.owner() if self.owner else None

    def waiting_consumers(self) -> list[Pending]:
        return [each for each in weak_list.alive(self.consumers) if self in each.inputs]

    def leaves_in(self, block: Block) -> Iterator[Leaf]:
        return (each for each in self.inputs if isinstance(each, Leaf) and each.block is block)


def _visit(
    node: Pending, nodes: dict[Pending, int], leaves: dict[Leaf, int], signature: list[Hashable]
) -> None:
    signature.append(node.job)
    for source in node.inputs:
        if not isinstance(source, Pending):
            signature.append(leaves.setdefault(source, ~len(leaves)))
        elif source in nodes:
            signature.append(nodes[source])
        else:
            _visit(source, nodes, leaves, signature)
    nodes[node] = len(nodes)


class Tree:
    """A node with all that it depends on. A value or an array that is used twice appears once."""

    __slots__ = ("leaves", "nodes", "signature")

    def __init__(self, root: Pending) -> None:
        #: The place of each node, in an order of evaluation. The root is last.
        self.nodes: dict[Pending, int] = {}
        #: The place of each leaf, as -1, -2, ...
        self.leaves: dict[Leaf, int] = {}
        #: The key of the fused kernel: each job, then its inputs, by place if they were met before.
        self.signature: list[Hashable] = []
        _visit(root, self.nodes, self.leaves, self.signature)

    @property
    def operations(self) -> int:
        return sum([node.job.operations for node in self.nodes if node.job])

    def is_shared(self, node: Pending) -> bool:
        """Whether anything outside this tree can still ask for the node's value."""
        if node.owner and node.owner() is not None:
            return True
        return len(node.consumers) > 1 and any(
            consumer not in self.nodes for consumer in node.waiting_consumers()
        )

    def input_bytes(self) -> int:
        """What one evaluation reads. Views of one block, such as a stencil's, share the cache."""
        largest: dict[Block, int] = {}
        for block, _, layout in self.leaves:
            read = layout.nbytes if layout.nbytes < block.size else block.size
            if read > largest.get(block, 0):
                largest[block] = read
        return sum(largest.values())

    def orphan_bytes(self) -> int:
        """The memory that it keeps alive although no array refers to that any more."""
        return sum(block.size for block in {leaf.block for leaf in self.leaves} if block.orphaned)

    def arguments(self) -> list[float]:
        """What follows the result's address in a launch of `join`'s expression."""
        arguments: list[float] = [leaf[1] for leaf in self.leaves]
        for node in self.nodes:
            arguments += node.numbers
        return arguments

    def join(self) -> tuple[Expr, Layouts]:
        """The nodes' expressions as one, and its operands."""
        joined = [Node(LOAD, leaf.layout.dtype) for leaf in self.leaves]
        layouts: list[Layout | Position] = [leaf.layout for leaf in self.leaves]
        results: dict[Leaf | Pending, int] = {leaf: ~place for leaf, place in self.leaves.items()}
        for pending in self.nodes:
            assert pending.job is not None
            sources, operands = iter(pending.inputs), iter(pending.job.layouts)
            places: list[int] = []
            for node in pending.job.expr:
                operand = next(operands) if node.formula in (LOAD, POSITION) else None
                if node.formula == LOAD:
                    places.append(results[next(sources)])
                    continue
                layouts += [operand] if operand else []
                joined.append(node._replace(args=tuple(places[arg] for arg in node.args)))
                places.append(len(joined) - 1)
            results[pending] = places[-1]
        return tuple(joined), tuple(layouts)
