"""From an expression to what runs it: its own kernel, or others while that one is missing."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from rocarray import caches
from rocarray.compiler import elementwise, general, indexing, reduce, registers
from rocarray.compiler.indexing import Operand
from rocarray.compiler.source import scalar_parts
from rocarray.core import addresses, policy
from rocarray.core.addresses import Plan, Ready
from rocarray.core.jobs import Reduce
from rocarray.interrupts import Steps
from rocarray.ir.dtypes import bool_, uint8
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Expr, Node
from rocarray.ir.kernel import Kernel, Launch
from rocarray.ir.layout import Layout, Shape, Strides, axis_order, broadcast_strides
from rocarray.ir.order import ordered_layout
from rocarray.runtime import background
from rocarray.runtime.blocks import observers
from rocarray.runtime.device import Device

MAX_PROGRAMS = 4096

#: The layouts of a program's results, and then of its inputs.
Layouts = tuple[Layout, ...]


def program_of(
    device: Device, expr: Expr, results: tuple[int, ...], positions: tuple[Strides, ...]
) -> Program:
    key = (Program, expr, results, positions)
    found: Program | None = device.programs.get(key)
    return found or caches.remember(device.programs, key, Program(device, *key[1:]), MAX_PROGRAMS)


class Program:
    """An expression whose LOAD nodes come first, and the nodes to store. A reduction has one."""

    def __init__(
        self, device: Device, expr: Expr, results: tuple[int, ...], positions: tuple[Strides, ...]
    ) -> None:
        self.device, self.expr, self.results, self.positions = device, expr, results, positions
        self.operations = sum(bool(node.args) for node in expr)
        self._tuned_layouts = 0
        #: The general kernels' plans, by reducer, variant and grid.
        self._general: dict[tuple[Any, ...], Plan] = {}
        self._missing: dict[Kernel, MissingKernel] = {}
        self._cuts: dict[registers.Fits, _Stages] = {}

    def ready(self, job: Reduce | None, layouts: Layouts, insist: bool = False) -> Ready:
        """For a reduction or a map. With `insist`, it waits for its own kernel."""
        key = (self, job, layouts)
        ready: Ready | None = self.device.plans.get(key)
        if ready is None or (ready.missing and (insist or ready.missing.has_arrived(ready))):
            ready = self.device.remember(key, self._plan(job, layouts, insist))
        return ready

    def _plan(self, job: Reduce | None, layouts: Layouts, insist: bool) -> Ready:
        target = self.device.target
        shape, size = (job.shape, job.size) if job else (layouts[0].shape, layouts[0].size)
        if self.operations > 4:
            is_flat = all(each.contiguous and each.size in (1, size) for each in layouts)
            stages = self._cut(registers.one_kernel(target, 1 if is_flat else len(shape)))
            if len(stages.stages) > 1:
                return self._in_stages(stages, job, layouts)
        positions = self.positions and [_counter(each, shape) for each in self.positions]
        is_general = size < indexing.SMALL or (
            not job
            and self._tuned_layouts >= policy.MAX_TUNED_LAYOUTS
            and size < policy.GENERAL_ELEMENTS[target.serial]
        )
        if not is_general:
            self._tuned_layouts += 1
            kernel, link = self._tuned(job, layouts, shape, positions)
        else:
            plan = _general_plan(self.device, job, layouts, positions)
            key = (job and job.reducer, *plan[:3])
            if start := self._general.get(key):
                return self._general_ready(start, job, plan, layouts)
            kernel = self._general_kernel(job, plan)
            link = functools.partial(self._link_general, key, kernel, job, plan, layouts)
        if insist or self.operations + bool(job) <= 1 or _is_unstorable(job, layouts, self.expr):
            return link()
        if kernel not in self._missing:
            self._missing[kernel] = MissingKernel(self.device, kernel)
        missing = self._missing[kernel]
        if missing.has_arrived(None):
            return link()
        ready = self._stand_in(job, layouts)
        ready.missing = missing.count_run(self.operations, size)
        return ready

    def _stand_in(self, job: Reduce | None, layouts: Layouts) -> Ready:
        """What runs while the program's own kernel is missing."""
        return self._in_stages(self._cut(registers.one_operation), job, layouts)

    @property
    def _stored_expr(self) -> Expr:
        """A copy of bools keeps their bytes, as NumPy's does."""
        return (Node(LOAD, uint8),) if self.expr == (Node(LOAD, bool_),) else self.expr

    def _tuned(
        self, job: Reduce | None, layouts: Layouts, shape: Shape, positions: Sequence[Strides]
    ) -> tuple[Kernel, Callable[[], Ready]]:
        device = self.device
        operands = [
            Operand(broadcast_strides(each, shape), each.dtype.itemsize, each.aligned)
            for each in layouts[bool(job) :]
        ]
        operands += [Operand(each, 0) for each in positions]
        if not job:
            launch = elementwise.plan_elementwise(
                device.target, self._stored_expr, self.results, shape, operands
            )
            return launch.kernel, lambda: Ready(device.prepare(launch))
        first, merge, _ = reduce.plan_reduction(
            device.target, job.reducer, self.expr, shape, job.axes, job.guide, operands, job.out
        )
        return first.kernel, lambda: _reduction(job, device.prepare(first), (), (), merge)

    def _general_kernel(self, job: Reduce | None, plan: general.General) -> Kernel:
        target, variant = self.device.target, plan.variant
        if job:
            return reduce.general_kernel(target, job.reducer, self.expr, *variant)  # type: ignore[arg-type]
        return elementwise.general_kernel(target, self._stored_expr, self.results, *variant)  # type: ignore[arg-type]

    def _link_general(
        self,
        key: tuple[Any, ...],
        kernel: Kernel,
        job: Reduce | None,
        plan: general.General,
        layouts: Layouts,
    ) -> Ready:
        start = self.device.prepare(Launch(kernel, (plan.blocks, plan.splits, 1), {}, 0))
        self._general[key] = start
        return self._general_ready(start, job, plan, layouts)

    def _general_ready(
        self, start: Plan, job: Reduce | None, plan: general.General, layouts: Layouts
    ) -> Ready:
        if not job:
            return Ready(start, plan.constants, layouts)
        merge = None
        if plan.splits > 1:
            index, results = str(plan.variant[0]), job.result.size
            merge = reduce.plan_merge(self.device.target, job.reducer, index, results, plan.splits)
        return _reduction(job, start, plan.constants, layouts, merge)

    def _cut(self, fits: registers.Fits) -> _Stages:
        if fits not in self._cuts:
            self._cuts[fits] = _Stages(self, fits)
        return self._cuts[fits]

    def _in_stages(self, stages: _Stages, job: Reduce | None, layouts: Layouts) -> Ready:
        if not job:
            return stages.ready(layouts)
        device, dtype = self.device, self.expr[-1].dtype
        value = ordered_layout(dtype, job.shape, axis_order(job.guide))
        store = stages.ready((value, *layouts[1:]))
        plain = program_of(device, (Node(LOAD, dtype),), (0,), ())

        def plan(out: int, *arguments: float, then: Steps = ()) -> None:
            _memory, address = addresses.scratch(device, value.nbytes, job.name)
            store.start(address, *arguments)
            plain.ready(job, (layouts[0], value)).start(out, address, then=then)

        return Ready(plan, is_one_pass=False)


def _counter(strides: Strides, shape: Shape) -> Strides:
    return (0,) * (len(shape) - len(strides)) + strides


def _general_plan(
    device: Device, job: Reduce | None, layouts: Layouts, positions: Sequence[Strides]
) -> general.General:
    if not job:
        return general.plan_map(device.target, layouts, positions)
    return general.plan_reduction(
        device.target, job.reducer, job.shape, job.axes, job.guide, layouts[1:], positions, job.out
    )


def _reduction(
    job: Reduce, first: Plan, constants: tuple[int, ...], layouts: Layouts, merge: Launch | None
) -> Ready:
    if merge is None:
        return Ready(first, (0, job.divisor, *constants), layouts)
    device, second = job.device, job.device.prepare(merge)

    def plan(out: int, *arguments: float, then: Steps = ()) -> None:
        _memory, partials = addresses.scratch(device, merge.nbytes, job.name)
        first(out, *arguments, partials, job.divisor, *constants)
        second(out, partials, job.divisor, then=then)

    return Ready(plan, is_one_pass=False)


def _is_unstorable(job: Reduce | None, layouts: Layouts, expr: Expr) -> bool:
    """Whether a reduction's operand is huge, and far larger than all that it is made of."""
    nbytes = job.size * expr[-1].dtype.itemsize if job else 0
    return nbytes >= policy.UNSTORABLE_BYTES and 4 * addresses.moved_bytes(layouts[1:]) <= nbytes


class _Stages:
    """A program as several, which pass values on through working memory."""

    def __init__(self, whole: Program, fits: registers.Fits) -> None:
        expr, self._device = whole.expr, whole.device
        self.stages, self._results = registers.cut(expr, whole.results, fits)
        self._loads = sum(node.formula == LOAD for node in expr)
        counters = [place for place, node in enumerate(expr) if node.formula == POSITION]
        strides = dict(zip(counters, whole.positions, strict=True))
        self._positions = [tuple(map(strides.__getitem__, each.positions)) for each in self.stages]
        #: For each SCALAR node, its places among the arguments of a call.
        places, numbers = itertools.count(len(whole.results) + self._loads), {}
        for place, node in enumerate(expr):
            if node.formula == SCALAR:
                numbers[place] = [next(places) for _ in scalar_parts(node.dtype)]
        self._numbers = [[at for p in each.scalars for at in numbers[p]] for each in self.stages]

    def ready(self, layouts: Layouts) -> Ready:
        device, first = self._device, layouts[0]
        given = (*self._results, *range(self._loads))
        known, order = dict(zip(given, layouts, strict=True)), axis_order(first.strides)
        last_use = {place: n for n, stage in enumerate(self.stages) for place in stage.loads}
        steps = []
        for n, stage in enumerate(self.stages):
            made = [place for place in stage.stores if place not in known]
            for place, result in zip(stage.stores, stage.results, strict=True):
                known.setdefault(
                    place, ordered_layout(stage.expr[result].dtype, first.shape, order)
                )
            places = (*stage.stores, *stage.loads)
            program = program_of(device, stage.expr, stage.results, self._positions[n])
            ended = [place for place in stage.loads if last_use[place] == n and place not in given]
            steps.append((program, tuple(map(known.__getitem__, places)), places, made, ended))

        def plan(*arguments: Any, then: Steps = ()) -> None:
            at, memory = dict(zip(given, arguments, strict=False)), {}
            for step, numbers in zip(steps, self._numbers, strict=True):
                program, its_layouts, places, made, ended = step
                for place in made:
                    memory[place], at[place] = addresses.scratch(
                        device, known[place].nbytes, "a formula"
                    )
                program.ready(None, its_layouts).start(
                    *map(at.__getitem__, places),
                    *map(arguments.__getitem__, numbers),
                    then=then if step is steps[-1] else (),
                )
                for place in ended:
                    del memory[place]

        return Ready(plan, is_one_pass=False)


class MissingKernel:
    """A fused kernel that has not been loaded, and what running without it has cost."""

    def __init__(self, device: Device, kernel: Kernel) -> None:
        self._device, self._kernel = device, kernel
        self._order: background.Order | None = None
        self._lost = 0.0
        self._cost = 0.0
        self._is_loaded = False

    def count_run(self, operations: int, size: int) -> MissingKernel:
        rate = policy.BANDWIDTH[self._device.target.serial]
        self._cost = max(operations - 1, 1) * (8 * size / rate + policy.LAUNCH_SECONDS)
        self._lose()
        return self

    def has_arrived(self, ready: Ready | None) -> bool:
        """Whether to use the kernel now. If not, a stand-in that is given runs once more."""
        device = self._device
        # What a graph captures is there to stay.
        for_good = observers and device.pool.current.queue.capture is not None
        if self._is_loaded or policy.settings.mode == "always" or for_good or device.plans_only:
            return True
        binary = self._order.binary if self._order else None
        if binary or not self._lost:
            self._is_loaded = device.kernels.load_if_built(self._kernel, binary)
        if ready and not self._is_loaded:
            self._lose()
        return self._is_loaded

    def _lose(self) -> None:
        self._lost += self._cost
        if self._order is None and self._lost >= policy.WORTH_COMPILING_SECONDS:
            self._order = background.request(self._device.backend.compiler, self._kernel)
