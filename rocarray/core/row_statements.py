"""A statement that holds reductions along rows, with the maps before and after them.

If its kernel cannot be had, the caller finds the statement again as a plain one, and the
reductions run apart.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from sys import getrefcount

from rocarray import caches
from rocarray.compiler import registers, rows
from rocarray.compiler.indexing import Operand
from rocarray.compiler.reduce import Reducer
from rocarray.core import policy
from rocarray.core.addresses import Ready
from rocarray.core.jobs import Form, Job, Reduce, form_of
from rocarray.core.missing import Missing, must_wait
from rocarray.core.programs import MAX_PROGRAMS, Layouts, Program
from rocarray.core.row_frames import Frame, can_be_result
from rocarray.core.statements import ONE_USE, Shared, Statement
from rocarray.ir.kernel import Launch
from rocarray.ir.layout import Layout, Table, broadcast_strides
from rocarray.runtime.blocks import Buffer, Source


class RowStatement(Statement):
    """Its leaves have the frame's axes, also those of the jobs that have one value a row."""

    __slots__ = ("_cut", "_frame", "_reductions", "_runs")

    def __init__(self, job: Job, store: Callable[[Buffer], None], frame: Frame) -> None:
        Statement.__init__(self, job, store)
        self._frame = frame
        self._reductions = 0
        #: The last full value that holds some of the reductions, but not too many.
        self._cut: Shared | None = None
        #: Each shared node's `runs`, which a kernel that never runs must leave as they were.
        self._runs: list[int] = []

    def gather(
        self, inputs: Sequence[Source], numbers: Sequence[float], others: Sequence[Buffer] = ()
    ) -> bool:
        """Visit the root and those of `others` that fit. False if it must be found again."""
        for node in others:
            if node.job is not None and can_be_result(node.job) and self._joins(node.job):
                self.visit_shared(node, 1 << 30)
        self.visit(self.job, inputs, numbers)
        if self.is_void:
            return False
        self._runs = [node.runs if node.job else 0 for node in self.shared]
        if self._reductions > policy.MAX_ROW_REDUCTIONS and self._cut:
            self.store(self._cut.node)
            return False
        least = 1 + (type(self.job) is Reduce and not self.shared)
        self.is_refused = not least <= self._reductions <= policy.MAX_ROW_REDUCTIONS
        return not self.is_refused

    def _joins(self, job: Job) -> bool:
        frame = self._frame.with_job(job)
        self._frame = frame or self._frame
        return frame is not None

    def visit(self, job: Job, inputs: Sequence[Source], numbers: Sequence[float]) -> None:
        frame, signature, leaves = self._frame, self.signature, self.leaves
        is_per_row = job.shape != frame.shape and frame.is_per_row(job)
        signature.append(_reducing(job.form, job.reducer) if type(job) is Reduce else job.form)
        for source in inputs:
            node = source[0]
            layout = frame.along_rows(source[2], job.shape) if is_per_row else source[2]
            if (inner := node.job) is not None:
                if not source[1] and self._shows(layout, inner):
                    if (references := getrefcount(source[0])) != ONE_USE:
                        self.visit_shared(node, references - ONE_USE)
                    else:
                        if node.runs > self.runs:
                            self.runs = node.runs
                        self.visit(inner, node.inputs, node.numbers)
                    continue
                is_full = layout.shape == frame.shape and inner.is_large
                if is_full and self._visit_view(source, getrefcount(source[0]) - 2):
                    continue
                self.store_input(node)
            leaf = source if layout is source[2] else (node, source[1], layout)
            signature.append(leaves.setdefault(leaf, ~len(leaves)))
        self.numbers += numbers
        if type(job) is Reduce:
            self.numbers.append(job.divisor)
            self._reductions += 1

    def visit_shared(self, node: Buffer, outside: int) -> None:
        before = self._reductions
        Statement.visit_shared(self, node, outside)
        if before < self._reductions <= policy.MAX_ROW_REDUCTIONS and self.is_elementwise(node):
            self._cut = self.shared[node]

    def _shows(self, layout: Layout, job: Job) -> bool:
        """Whether an operand is a job's result as the kernel would compute it. If so, it joins."""
        if layout is job.result and job.map_shape == self._frame.shape:
            return True
        if type(layout) is Table or layout.dtype != job.result.dtype:
            return False
        frame = self._frame.with_job(job)
        if (
            frame is None
            or broadcast_strides(layout, frame.shape) != self._placed(job.result).steps
        ):
            return False
        self._frame = frame
        return True

    def _placed(self, result: Layout) -> Layout:
        frame = self._frame
        return result if result.shape == frame.shape else frame.along_rows(result, result.shape)

    def can_keep(self, node: Buffer) -> bool:
        return can_be_result(node.job)

    def is_elementwise(self, node: Buffer) -> bool:
        return node.job is not None and self._frame.is_full(node.job)

    def ready(self, program: Program, layouts: Layouts, insist: bool) -> Ready | None:
        device, count = self.job.device, len(program.results)
        key = (program, self._frame, layouts)
        plan: _Plan | None = device.plans.get(key)
        if plan is None:
            placed = (*map(self._placed, layouts[:count]), *layouts[count:])
            plan = device.remember(key, _Plan(program, self._frame, placed))
        ready = plan.ready()
        if ready is None:
            self.is_refused = True
            for node, runs in zip(self.shared, self._runs, strict=True):
                node.runs = runs
        return ready


@functools.lru_cache(maxsize=1024)
def _reducing(form: Form, reducer: Reducer) -> Form:
    return form_of(rows.reduced(form.expr, reducer), form.positions)


class _Plan:
    """A program's row kernel on given layouts. Smaller arrays do not wait for it to compile."""

    def __init__(self, program: Program, frame: Frame, layouts: Layouts) -> None:
        self._device = device = program.device
        self._launch = launch = _launch(program, frame, layouts)
        self._ready: Ready | None = None
        self._missing: Missing | None = None
        size = math.prod(frame.shape)
        is_large = size >= policy.COMPILED_ELEMENTS[device.target.serial]
        if launch is None or is_large or must_wait(device):
            return
        if not device.kernels.load_if_built(launch.kernel):
            key = (Missing, launch.kernel)
            self._missing = missing = device.programs.get(key) or caches.remember(
                device.programs, key, Missing(device, (launch.kernel,)), MAX_PROGRAMS
            )
            missing.cost = policy.LAUNCH_SECONDS + size * policy.NODE_SECONDS[device.kind == "cpu"]

    def ready(self) -> Ready | None:
        if self._ready is None and self._launch and (not self._missing or self._missing.is_due()):
            self._ready = Ready(self._device.prepare(self._launch))
        return self._ready


def _launch(program: Program, frame: Frame, layouts: Layouts) -> Launch | None:
    target, expr, results, shape = program.device.target, program.expr, program.results, frame.shape
    stages, _ = registers.cut(expr, results, registers.one_kernel(target, len(shape)))
    if len(stages) > 1 or registers.widest_pack(expr, results) < min(frame.order.width, 4):
        return None
    operands = [Operand(broadcast_strides(x, shape), x.itemsize, x.aligned) for x in layouts]
    operands += [Operand((0,) * (len(shape) - len(each)) + each, 0) for each in program.positions]
    outputs, inputs = operands[: len(results)], operands[len(results) :]
    return rows.plan_rows(target, expr, results, shape, frame.order, outputs, inputs)
