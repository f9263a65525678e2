"""Finding what one kernel computes: the deferred operations below a root, as one expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any

from rocarray import caches
from rocarray.core import distribute, nodes, policy
from rocarray.core.addresses import Ready
from rocarray.core.jobs import Form, Job, Reduce
from rocarray.core.programs import MAX_PROGRAMS, Layouts, Program
from rocarray.core.row_frames import Frame, frame_for
from rocarray.ir.expr import LOAD, Node
from rocarray.ir.layout import Strides, Table
from rocarray.runtime.blocks import Buffer, Source
from rocarray.runtime.device import Device

#: In a signature, what comes before a node that may be met again.
_SHARED = None
#: The references to a node that only one input names: that one, a variable, and the argument.
ONE_USE = 3


class Shared:
    """A node that has several uses, or a name."""

    __slots__ = ("node", "number", "outside", "runs")

    def __init__(self, node: Buffer, number: int, outside: int) -> None:
        self.node = node
        self.number = number
        #: The references to it from arrays, and from nodes that are not in this statement.
        self.outside = outside
        #: The most that any part of it has been computed before.
        self.runs = 0


class Statement:
    """A visit of the graph, which stores on its way whatever the kernel cannot compute.

    The signature lists each form and then its inputs: a form, a shared node's number, or for a
    leaf -1, -2, ... It is the key of everything that was planned for such a statement.
    """

    __slots__ = (
        "__weakref__",
        "frame",
        "has_stored",
        "has_views",
        "is_refused",
        "is_void",
        "job",
        "leaves",
        "numbers",
        "runs",
        "shared",
        "signature",
        "store",
        "takes_rows",
    )

    def __init__(self, job: Job, store: Callable[[Buffer], None], takes_rows: bool = False) -> None:
        self.job = job
        self.store = store
        self.signature: list[Any] = []
        #: The stored elements that it reads, each once.
        self.leaves: dict[Source, int] = {}
        self.numbers: list[float] = []
        self.shared: dict[Buffer, Shared] = {}
        self.runs = 0
        #: Whether a value was stored for it, and whether it holds nodes that distribute.py made.
        self.has_stored = self.has_views = False
        #: Whether it must be found again; see `store_input`.
        self.is_void = False
        #: Whether to look for reductions along rows that could share its kernel. With their
        #: `frame`, the visit is void, and a RowStatement takes over. That may be refused.
        self.takes_rows = takes_rows
        self.frame: Frame | None = None
        self.is_refused = False

    def visit(self, job: Job, inputs: Sequence[Source], numbers: Sequence[float]) -> None:
        signature, leaves = self.signature, self.leaves
        signature.append(job.form)
        for source in inputs:
            node = source[0]
            inner = node.job
            if inner is None:
                signature.append(leaves.setdefault(source, ~len(leaves)))
            elif source[2] is inner.result and (
                inner.map_shape == self.job.shape or self._broadcasts(inner)
            ):
                if (references := getrefcount(source[0])) != ONE_USE:
                    self.visit_shared(node, references - ONE_USE)
                    continue
                if node.runs > self.runs:
                    self.runs = node.runs
                self.visit(inner, node.inputs, node.numbers)
            elif self.frame is not None:
                return
            elif not (inner.is_large and self._visit_view(source, getrefcount(source[0]) - 2)):
                if self.takes_rows and self._finds_rows(node):
                    return
                self.store_input(node)
                signature.append(leaves.setdefault(source, ~len(leaves)))
        if numbers:
            self.numbers += numbers

    def store_input(self, node: Buffer) -> None:
        """A large statement with shared nodes is then found again, so it lets go of what is stored.

        Or else it would keep every state of a loop such as `x = x + x.T`.
        """
        self.store(node)
        self.has_stored = True
        if self.shared and self.job.is_large:
            self.is_void = True
            self.shared = {each: x for each, x in self.shared.items() if each.job is not None}
            self.leaves.clear()

    def visit_shared(self, node: Buffer, outside: int) -> None:
        shared = self.shared.get(node)
        if shared is not None:
            shared.outside -= 1
            self.signature.append(shared.number)
            return
        shared = self.shared[node] = Shared(node, len(self.shared), outside)
        self.signature.append(_SHARED)
        before, self.runs = self.runs, node.runs
        self.visit(node.job, node.inputs, node.numbers)
        shared.runs = self.runs
        if before > self.runs:
            self.runs = before

    def _finds_rows(self, node: Buffer) -> bool:
        self.frame = frame_for(self.job, node)
        return self.frame is not None

    def _broadcasts(self, inner: Job) -> bool:
        """Whether a smaller map is computed again for each of its copies, to save its launch."""
        if inner.map_shape is None:
            return False
        return not self.job.is_large or inner.form.is_copy or inner.result.size * 2 > self.job.size

    def _visit_view(self, source: Source, references: int) -> bool:
        """Compute only the elements that a view shows, if little would be computed twice."""
        node, offset, view = source
        if node.job.map_shape is None or view.repeats or 2 * view.size <= self.job.size:
            return False
        if type(view) is Table:
            return False
        if references > 1:
            if node.readers and node.depth > policy.MAX_VIEWED_WORK:
                return False
            uses = nodes.readers_of(node)[1]
            if 2 * view.size < node.job.result.size or node.runs >= max(uses, 1):
                return False
            if uses * node.depth > policy.MAX_VIEWED_WORK:
                return False
        part = distribute.viewed(node, offset, view)
        if part is not None:
            self.has_views = True
            self.visit(part.job, part.inputs, part.numbers)
        return part is not None

    def can_keep(self, node: Buffer) -> bool:
        """Whether the kernel can store one of its shared nodes as well."""
        return bool(node.job.shape == self.job.map_shape and node.job.form.is_plain)

    def is_elementwise(self, node: Buffer) -> bool:
        """Whether a node that it can store has an element for each that the kernel reads."""
        return node.job is not None and node.job.map_shape is not None

    def ready(self, program: Program, layouts: Layouts, insist: bool) -> Ready | None:
        """None if the statement is refused."""
        return program.ready(self.job if type(self.job) is Reduce else None, layouts, insist)

    def joined(self) -> Joined:
        device, key = self.job.device, tuple(self.signature)
        found: Joined | None = device.programs.get(key)
        return found or caches.remember(device.programs, key, Joined(device, key), MAX_PROGRAMS)

    def uses(self, buffer: Buffer) -> int:
        """How many of its inputs name a stored buffer."""
        uses = 0
        for leaf, number in self.leaves.items():
            if leaf[0] is buffer:
                uses += self.signature.count(number)
        return uses


class Joined:
    """The expression of a signature. Its LOAD nodes come first, in the order of the leaves."""

    def __init__(self, device: Device, signature: tuple[Any, ...]) -> None:
        self._device = device
        leaves = -min([each for each in signature if type(each) is int] + [0])
        self._nodes: list[Any] = [None] * leaves
        self._positions: list[Strides] = []
        #: For each node, a bit for every leaf that it depends on.
        self._reads = [1 << leaf for leaf in range(leaves)]
        #: The place of each shared node.
        self._shared: list[int] = []
        self._programs: dict[tuple[int, ...], Program] = {}
        rest = list(reversed(signature))
        while rest:
            self._root = self._parse(rest, None)

    def _parse(self, rest: list[Any], load: Node | None) -> int:
        """Add the nodes of the next tree of a reversed signature. Gives its result's place."""
        item = rest.pop()
        if type(item) is int:
            if item >= 0:
                return self._shared[item]
            self._nodes[~item] = load
            return ~item
        if item is _SHARED:
            self._shared.append(-1)
            number = len(self._shared) - 1
            self._shared[number] = place = self._parse(rest, load)
            return place
        form: Form = item
        inputs = iter([self._parse(rest, node) for node in form.expr if node.formula == LOAD])
        places: list[int] = []
        for node in form.expr:
            if node.formula == LOAD:
                places.append(next(inputs))
                continue
            args, reads = tuple([places[arg] for arg in node.args]), 0
            for arg in args:
                reads |= self._reads[arg]
            places.append(len(self._nodes))
            self._nodes.append(Node(node.formula, node.dtype, args))
            self._reads.append(reads)
        self._positions += form.positions
        return places[-1]

    def reads(self, shared: Shared) -> int:
        """A bit for each leaf that a shared node depends on."""
        return self._reads[self._shared[shared.number]]

    def program(self, kept: tuple[int, ...]) -> Program:
        """What stores the root, and then the shared nodes of these numbers."""
        if kept not in self._programs:
            results = (self._root, *[self._shared[number] for number in kept])
            expr, positions = tuple(self._nodes), tuple(self._positions)
            self._programs[kept] = Program(self._device, expr, results, positions)
        return self._programs[kept]
