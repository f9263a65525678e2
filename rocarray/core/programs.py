"""From an expression to what runs it: its own kernel, or the interpreter while that is missing."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rocarray import caches
from rocarray.compiler import (
    elementwise,
    general,
    indexing,
    interpreter,
    interpreter_reduce,
    machine,
    reduce,
    registers,
)
from rocarray.compiler.indexing import Operand
from rocarray.compiler.source import scalar_parts
from rocarray.core import addresses, policy
from rocarray.core.addresses import Plan, Ready
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Reduce
from rocarray.core.missing import Missing, must_wait
from rocarray.interrupts import Steps
from rocarray.ir.dtypes import DType, bool_, uint8
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Expr, Node
from rocarray.ir.kernel import Kernel, Launch
from rocarray.ir.layout import Layout, Shape, Strides, axis_order, broadcast_strides
from rocarray.ir.order import ordered_layout
from rocarray.runtime.device import Device

MAX_PROGRAMS = 4096

#: The layouts of a program's results, and then of its inputs.
Layouts = tuple[Layout, ...]


class _Draft(NamedTuple):
    """Work that is planned. Its kernels share one compile, and then `link` makes it ready."""

    kernels: tuple[Kernel, ...]
    link: Callable[[], Ready]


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
        self._threads = reduce.block_threads(device.target)
        #: What reduces small vectors of any length, by reducer and splits.
        self._totals: dict[tuple[reduce.Reducer, int], Plan] = {}
        self._tuned_layouts: set[Layouts] = set()
        #: The general kernels' plans, by reducer, variant and grid.
        self._general: dict[tuple[Any, ...], Plan] = {}
        self._missing: dict[tuple[Kernel, ...], Missing] = {}
        self._cuts: dict[registers.Fits, _Stages] = {}

    def ready(self, job: Reduce | None, layouts: Layouts, insist: bool = False) -> Ready:
        """For a reduction or a map. With `insist`, it waits for its own kernel."""
        key = (self, job, layouts)
        ready: Ready | None = self.device.plans.get(key)
        if ready is None and job and self._totals and (ready := self._total(job, layouts)):
            return self.device.remember(key, ready)
        if ready is None or (ready.missing and (insist or ready.missing.is_due())):
            kernels, link = self.draft(job, layouts, insist or ready is not None)
            if len(kernels) > 1:
                self.device.load_together(kernels)
            ready = self.device.remember(key, link())
        return ready

    def _total(self, job: Reduce, layouts: Layouts) -> Ready | None:
        """A vector of a new length, by the plan of an earlier one."""
        if len(job.shape) != 1 or not job.axes or job.size >= indexing.SMALL:
            return None
        splits, constants = general.plan_total(self._threads, job.size, layouts[1:])
        plan = self._totals.get((job.reducer, splits))
        return plan and Ready(plan, (0, job.divisor, *constants), layouts if splits == 1 else ())

    def draft(self, job: Reduce | None, layouts: Layouts, insist: bool = False) -> _Draft:
        target = self.device.target
        shape, size = (job.shape, job.size) if job else (layouts[0].shape, layouts[0].size)
        if self.operations > 4:
            is_flat = all(each.contiguous and each.size in (1, size) for each in layouts)
            stages = self._cut(registers.one_kernel(target, 1 if is_flat else len(shape)))
            if len(stages.stages) > 1:
                return self._in_stages(stages, job, layouts)
        positions = self.positions and [_counter(each, shape) for each in self.positions]
        tuned = self._tuned_layouts
        # Only general kernels can join a bundle.
        is_brief = size <= general.BRIEF and not (job or target.serial or must_wait(self.device))
        if (
            is_brief
            or size < indexing.SMALL
            or (
                not job
                and len(tuned) >= policy.MAX_TUNED_LAYOUTS
                and size < policy.GENERAL_ELEMENTS[target.serial]
                and layouts not in tuned
            )
        ):
            own = self._general_draft(job, layouts, positions)
        else:
            if len(tuned) < policy.MAX_TUNED_LAYOUTS:
                tuned.add(layouts)
            own = self._tuned(job, layouts, shape, positions)
        if not own.kernels or insist or size >= policy.COMPILED_ELEMENTS[target.serial]:
            return own
        return own if must_wait(self.device) else self._stand_in(own, job, layouts, size) or own

    def _stand_in(
        self, own: _Draft, job: Reduce | None, layouts: Layouts, size: int
    ) -> _Draft | None:
        """The interpreter's work, unless the program's own kernels are there or worth the wait."""
        device, missing = self.device, self._missing.get(own.kernels)
        if missing.is_due() if missing else all(map(device.kernels.load_if_built, own.kernels)):
            return None
        draft = self._interpreted_reduction(job, layouts) if job else self.interpreted(layouts)
        if draft is None or not _are_worth_building(device, draft.kernels):
            return None
        if missing is None:
            missing = self._missing[own.kernels] = Missing(device, own.kernels)
        work = size * len(self.expr) * policy.NODE_SECONDS[device.kind == "cpu"]
        missing.cost = policy.LAUNCH_SECONDS + work

        def link() -> Ready:
            ready = draft.link()
            ready.missing = missing
            return ready

        return _Draft(draft.kernels, link)

    def interpreted(self, layouts: Layouts) -> _Draft | None:
        """The map, by the interpreter. None if that lacks a formula."""
        device, shape, count = self.device, layouts[0].shape, len(self.results)
        operands = _operands(layouts, shape, [_counter(each, shape) for each in self.positions])
        sets, outs, inputs = ROCArray._table.instruction_sets, operands[:count], operands[count:]
        launch = interpreter.plan(device.target, sets, self.expr, self.results, shape, outs, inputs)
        if launch:
            return _Draft((launch.kernel,), lambda: Ready(device.prepare(launch)))
        stages = self._cut(interpreter.fits) if self.operations > 1 else None
        return stages.interpreted(layouts) if stages and len(stages.stages) > 1 else None

    def _interpreted_reduction(self, job: Reduce, layouts: Layouts) -> _Draft | None:
        device, target, dtype = self.device, self.device.target, self.expr[-1].dtype
        value = layouts[1] if self.expr[-1].formula == LOAD else _stored_value(job, dtype)
        order = reduce.order_of(target, job.reducer, dtype, job.shape, job.axes, job.guide, job.out)
        strides = broadcast_strides(value, job.shape)
        plan = interpreter_reduce.plan(
            target, job.reducer, dtype, job.shape, order, strides, job.out
        )
        if plan is None:
            return None
        reduction = _Draft(
            (plan.first.kernel,),
            lambda: _reduction(job, device.prepare(plan.first), (), (), plan.merge),
        )
        if self.expr[-1].formula == LOAD:
            return reduction
        store = self.interpreted((value, *layouts[1:])) if job.size else None
        return store and _store_then_reduce(job, value, store, reduction)

    @property
    def _stored_expr(self) -> Expr:
        """A copy of bools keeps their bytes, as NumPy's does."""
        return (Node(LOAD, uint8),) if self.expr == (Node(LOAD, bool_),) else self.expr

    def _tuned(
        self, job: Reduce | None, layouts: Layouts, shape: Shape, positions: Sequence[Strides]
    ) -> _Draft:
        device, operands = self.device, _operands(layouts[bool(job) :], shape, positions)
        if not job:
            launch = elementwise.plan_elementwise(
                device.target, self._stored_expr, self.results, shape, operands
            )
            return _Draft((launch.kernel,), lambda: Ready(device.prepare(launch)))
        first, merge, _ = reduce.plan_reduction(
            device.target, job.reducer, self.expr, shape, job.axes, job.guide, operands, job.out
        )
        kernels = (first.kernel, merge.kernel) if merge else (first.kernel,)
        return _Draft(kernels, lambda: _reduction(job, device.prepare(first), (), (), merge))

    def _general_draft(
        self, job: Reduce | None, layouts: Layouts, positions: Sequence[Strides]
    ) -> _Draft:
        device = self.device
        plan, merge = _general_plan(device, job, layouts, positions), None
        if job and plan.splits > 1:
            index, results = str(plan.variant[0]), job.result.size
            merge = reduce.plan_merge(device.target, job.reducer, index, results, plan.splits)
        key = (job and job.reducer, *plan[:3])
        kernels = [] if key in self._general else [self._general_kernel(job, plan)]

        def link() -> Ready:
            if (start := self._general.get(key)) is None:
                grid = (plan.blocks, plan.splits, 1)
                launch = Launch(kernels[0], grid, {}, 0, is_brief=plan.is_brief)
                start = self._general[key] = device.prepare(launch)
            if not job:
                return Ready(start, plan.constants, layouts)
            ready = _reduction(job, start, plan.constants, layouts, merge)
            if plan.variant == general.TOTALS:
                self._totals[job.reducer, plan.splits] = ready.plan
            return ready

        return _Draft((*kernels, merge.kernel) if kernels and merge else (*kernels,), link)

    def _general_kernel(self, job: Reduce | None, plan: general.General) -> Kernel:
        target, variant = self.device.target, plan.variant
        if job:
            return reduce.general_kernel(target, job.reducer, self.expr, *variant)  # type: ignore[arg-type]
        return elementwise.general_kernel(target, self._stored_expr, self.results, *variant)  # type: ignore[arg-type]

    def _cut(self, fits: registers.Fits) -> _Stages:
        if fits not in self._cuts:
            self._cuts[fits] = _Stages(self, fits)
        return self._cuts[fits]

    def _in_stages(self, stages: _Stages, job: Reduce | None, layouts: Layouts) -> _Draft:
        if not job:
            return stages.draft(layouts)
        value = _stored_value(job, self.expr[-1].dtype)
        plain = program_of(self.device, (Node(LOAD, value.dtype),), (0,), ())
        reduction = _followed(plain, job, (layouts[0], value))
        return _store_then_reduce(job, value, stages.draft((value, *layouts[1:])), reduction)


def _are_worth_building(device: Device, interpreters: Sequence[Kernel]) -> bool:
    """The rarer ones take as long as two other kernels, so the first to need one goes without."""
    for kernel in interpreters:
        is_wanted = kernel.name.endswith(machine.COMMON) or kernel in device.programs
        if not (is_wanted or device.kernels.load_if_built(kernel)):
            caches.remember(device.programs, kernel, True, MAX_PROGRAMS)
            return False
    return True


def _followed(program: Program, job: Reduce | None, layouts: Layouts) -> _Draft:
    """A part of a larger program. It moves to its own kernel when that arrives."""

    def plan(*arguments: float, then: Steps = ()) -> None:
        program.ready(job, layouts).start(*arguments, then=then)

    kernels, link = program.draft(job, layouts)

    def link_first() -> Ready:
        program.device.remember((program, job, layouts), link())
        return Ready(plan, is_one_pass=False)

    return _Draft(kernels, link_first)


def _stored_value(job: Reduce, dtype: DType) -> Layout:
    return ordered_layout(dtype, job.shape, axis_order(job.guide))


def _store_then_reduce(job: Reduce, value: Layout, store: _Draft, reduction: _Draft) -> _Draft:
    def link() -> Ready:
        first, second = store.link(), reduction.link()

        def plan(out: int, *arguments: float, then: Steps = ()) -> None:
            _memory, address = addresses.scratch(job.device, value.nbytes, job.name)
            first.start(address, *arguments)
            second.start(out, address, then=then)

        return Ready(plan, is_one_pass=False)

    return _Draft(store.kernels + reduction.kernels, link)


def _operands(layouts: Layouts, shape: Shape, positions: Sequence[Strides]) -> list[Operand]:
    arrays = [
        Operand(broadcast_strides(each, shape), each.dtype.itemsize, each.aligned)
        for each in layouts
    ]
    return arrays + [Operand(each, 0) for each in positions]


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
    given = (0, job.divisor, *constants)  # the null stands for partial results
    if merge is None:
        return Ready(first, given, layouts)
    device, second, null = job.device, job.device.prepare(merge), -len(given)

    def plan(out: int, *arguments: float, then: Steps = ()) -> None:
        _memory, partials = addresses.scratch(device, merge.nbytes, job.name)
        first(out, *arguments[:null], partials, *arguments[null + 1 :])
        second(out, partials, arguments[null + 1], then=then)

    return Ready(plan, given, is_one_pass=False)


class _Step(NamedTuple):
    """A stage on given layouts. Places are those of the whole expression's nodes."""

    program: Program
    layouts: Layouts
    places: tuple[int, ...]
    #: The bytes of each value that it stores for later stages, and the values that it reads last.
    made: dict[int, int]
    ended: list[int]


class _Stages:
    """A program as several, which pass values on through working memory."""

    def __init__(self, whole: Program, fits: registers.Fits) -> None:
        expr, self._device = whole.expr, whole.device
        self.stages, results = registers.cut(expr, whole.results, fits)
        #: The places of the values whose addresses a call gives.
        self._given = (*results, *range(sum(node.formula == LOAD for node in expr)))
        counters = [place for place, node in enumerate(expr) if node.formula == POSITION]
        strides = dict(zip(counters, whole.positions, strict=True))
        self._positions = [tuple(map(strides.__getitem__, each.positions)) for each in self.stages]
        #: For each SCALAR node, its places among the arguments of a call.
        places, numbers = itertools.count(len(self._given)), {}
        for place, node in enumerate(expr):
            if node.formula == SCALAR:
                numbers[place] = [next(places) for _ in scalar_parts(node.dtype)]
        self._numbers = [[at for p in each.scalars for at in numbers[p]] for each in self.stages]

    def draft(self, layouts: Layouts) -> _Draft:
        steps = self._steps(layouts)
        return self._joined(steps, [_followed(step.program, None, step.layouts) for step in steps])

    def interpreted(self, layouts: Layouts) -> _Draft | None:
        steps = self._steps(layouts)
        drafts = [draft for step in steps if (draft := step.program.interpreted(step.layouts))]
        return self._joined(steps, drafts) if len(drafts) == len(steps) else None

    def _steps(self, layouts: Layouts) -> list[_Step]:
        first, given = layouts[0], self._given
        known, order = dict(zip(given, layouts, strict=True)), axis_order(first.strides)
        last_use = {place: n for n, stage in enumerate(self.stages) for place in stage.loads}
        steps = []
        for n, stage in enumerate(self.stages):
            made = {}
            for place, result in zip(stage.stores, stage.results, strict=True):
                if place not in known:
                    known[place] = ordered_layout(stage.expr[result].dtype, first.shape, order)
                    made[place] = known[place].nbytes
            places = (*stage.stores, *stage.loads)
            program = program_of(self._device, stage.expr, stage.results, self._positions[n])
            ended = [place for place in stage.loads if last_use[place] == n and place not in given]
            steps.append(_Step(program, tuple(map(known.__getitem__, places)), places, made, ended))
        return steps

    def _joined(self, steps: list[_Step], drafts: list[_Draft]) -> _Draft:
        device, given = self._device, self._given

        def link() -> Ready:
            parts = list(zip(steps, [each.link() for each in drafts], self._numbers, strict=True))

            def plan(*arguments: Any, then: Steps = ()) -> None:
                at, memory = dict(zip(given, arguments, strict=False)), {}
                for step, ready, numbers in parts:
                    for place, nbytes in step.made.items():
                        memory[place], at[place] = addresses.scratch(device, nbytes, "a formula")
                    ready.start(
                        *map(at.__getitem__, step.places),
                        *map(arguments.__getitem__, numbers),
                        then=then if step is steps[-1] else (),
                    )
                    for place in step.ended:
                        del memory[place]

            return Ready(plan, is_one_pass=False)

        return _Draft(tuple(kernel for each in drafts for kernel in each.kernels), link)
