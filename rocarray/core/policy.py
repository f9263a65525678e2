"""When work is deferred, when a value is stored after all, and when a tree gets its own kernel.

No decision here changes a result.
"""

from __future__ import annotations

import os
from typing import Literal, get_args

from rocarray.core.jobs import Job, Runner, Store
from rocarray.core.nodes import Pending, Tree
from rocarray.runtime import background

Mode = Literal["auto", "always", "never"]

#: A larger tree compiles slowly and needs many registers.
MAX_OPERATIONS = 64
MAX_INPUTS = 12
#: A value is stored once this many kernels have each computed it for themselves.
MAX_REPEATS = 2
#: Below these numbers of elements, the Python that defers an operation costs more than it saves.
_LEAST_ELEMENTS = {"gpu": 1 << 20, "cpu": 1 << 17}
#: Less memory than this is not worth storing a value for.
_NOTICEABLE_BYTES = 1 << 20
#: A broadcast this large is worth waiting for a compiler, so as not to store it.
_UNSTORABLE_BYTES = 64 << 20
#: Round figures for what an intermediate result costs: bytes a second, and seconds a launch.
_BANDWIDTH = {"gpu": 1e12, "cpu": 2e10}
_LAUNCH_SECONDS = 5e-6
#: A tree is compiled in the background once running it unfused has cost this much.
_WORTH_COMPILING_SECONDS = 2e-3


def checked_mode(mode: object, source: str) -> Mode:
    for known in get_args(Mode):
        if mode == known:
            chosen: Mode = known
            return chosen
    raise ValueError(f"{source} must be 'auto', 'always' or 'never', not {mode!r}")


class Settings:
    """The mode, and what the hot path needs of it."""

    __slots__ = ("least", "mode")

    def set(self, mode: Mode) -> None:
        self.mode = mode
        #: No device defers a result with fewer elements.
        self.least = {"auto": min(_LEAST_ELEMENTS.values()), "always": 1, "never": 2**63}[mode]


settings = Settings()
settings.set(checked_mode(os.environ.get("ROCARRAY_FUSE") or "auto", "ROCARRAY_FUSE"))


def defers(job: Job) -> bool:
    if settings.mode != "auto":
        return job.size >= settings.least
    return job.size >= _LEAST_ELEMENTS["cpu" if job.device.kind == "cpu" else "gpu"]


def _bytes_of(node: Pending) -> int:
    assert isinstance(node.job, Store)
    return node.job.result.nbytes


def _expands(node: Pending, tree: Tree) -> bool:
    """Whether the value is far larger than all that it is made of, as an outer product is."""
    return 4 * tree.input_bytes() <= _bytes_of(node)


def is_too_large(node: Pending, tree: Tree) -> bool:
    """Whether a new node's tree breaks a cap, so that one of its inputs must be stored."""
    if tree.operations > MAX_OPERATIONS or len(tree.leaves) > MAX_INPUTS:
        return True
    orphans = tree.orphan_bytes()
    return orphans > _NOTICEABLE_BYTES and orphans > 2 * max(
        _bytes_of(node), *(leaf.block.size for leaf in tree.leaves)
    )


def frees_memory(node: Pending) -> bool:
    """Whether storing the value gives back noticeably more than it takes."""
    return Tree(node).orphan_bytes() >= _bytes_of(node) + _NOTICEABLE_BYTES


def is_better_stored(node: Pending, root: Pending) -> bool:
    """Whether to store a value that `root` needs and others may, rather than recompute it.

    The operand of a reduction or an assignment is usually a temporary that only looks needed.
    """
    tree = Tree(node)
    repeats = max(each.repeats for each in tree.nodes)
    if _expands(node, tree):
        return tree.operations > 8 and repeats >= 4 * MAX_REPEATS
    # State such as `m = 0.9 * m + g`, which has replaced one of its own inputs.
    is_state = tree.orphan_bytes() > _NOTICEABLE_BYTES and tree.input_bytes() > 1.5 * _bytes_of(
        node
    )
    is_operand = root.owner is None and node in root.inputs and not root.waiting_consumers()
    return repeats >= MAX_REPEATS or (is_state and not is_operand)


class Fusion:
    """The kernel for one kind of tree, and whether its time has come."""

    def __init__(self, job: Job, tree: Tree) -> None:
        self._device = job.device
        self._kernel, self._link = job.draft(*tree.join())
        self._runner: Runner | None = None
        self._order: background.Order | None = None
        inner = list(tree.nodes)[:-1]
        largest = max(inner, key=_bytes_of)
        self._is_needed = _bytes_of(largest) >= _UNSTORABLE_BYTES and _expands(largest, tree)
        rate = _BANDWIDTH["cpu" if job.device.kind == "cpu" else "gpu"]
        self._saving = sum(2 * _bytes_of(node) / rate + _LAUNCH_SECONDS for node in inner)
        self._lost = 0.0

    def runner(self, *, insist: bool) -> Runner | None:
        """None if the tree is to run node by node this time."""
        if self._runner is None and (insist or self._is_due()):
            self._runner = self._link()
        return self._runner

    def _is_due(self) -> bool:
        device = self._device
        # What a graph captures is there to stay.
        for_good = device.pool.current.queue.capture is not None
        if settings.mode == "always" or self._is_needed or for_good or device.plans_only:
            return True
        binary = self._order.binary if self._order else None
        if (binary or not self._lost) and device.kernels.load_if_built(self._kernel, binary):
            return True
        self._lost += self._saving
        if self._order is None and self._lost >= _WORTH_COMPILING_SECONDS:
            self._order = background.request(device.backend.compiler, self._kernel)
        return False
