"""A job is one operation on given layouts: all that is known before its arrays are."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, TypeAlias

from rocarray.backends.base import Launcher
from rocarray.compiler.elementwise import plan_elementwise
from rocarray.compiler.reduce import Reducer, plan_reduction
from rocarray.core.terms import Layouts, operand_of, operands_of
from rocarray.ir.expr import Expr
from rocarray.ir.kernel import Kernel
from rocarray.ir.layout import Layout, Shape, Strides
from rocarray.runtime.blocks import FreeList
from rocarray.runtime.device import Device

#: `runner(result_address, *array_addresses, *numbers)` queues a job's launches. A Store's also
#: takes a launcher's `then`.
Runner: TypeAlias = Callable[..., None]
#: The kernel that holds a job's expression, and what compiles it and gives the runner.
Draft: TypeAlias = tuple[Kernel, Callable[[], Runner]]


class Job(abc.ABC):
    """Hashes by identity. A larger expression can take the place of its own: that is fusion."""

    __slots__ = ("_runner", "device", "expr", "layouts", "name", "operations", "shape", "size")

    def __init__(
        self, name: str, device: Device, expr: Expr, layouts: Layouts, shape: Shape, size: int
    ) -> None:
        self.name = name
        self.device = device
        self.expr = expr
        self.layouts = layouts
        #: The shape that the expression is evaluated over, and its number of elements.
        self.shape = shape
        self.size = size
        self.operations = max(1, sum(bool(node.args) for node in expr))
        self._runner: Runner | None = None

    @abc.abstractmethod
    def draft(self, expr: Expr, layouts: Layouts) -> Draft:
        """Plan this job for an expression. It compiles nothing."""

    def runner(self) -> Runner:
        """For its own expression; compiled on first use."""
        if self._runner is None:
            self._runner = self.draft(self.expr, self.layouts)[1]()
        return self._runner


class Store(Job):
    """Stores its expression in an array of layout `result`."""

    __slots__ = ("block_size", "free_blocks", "launcher", "pack", "result")

    def __init__(
        self, name: str, device: Device, expr: Expr, layouts: Layouts, result: Layout
    ) -> None:
        super().__init__(name, device, expr, layouts, result.shape, result.size)
        self.result = result
        self.block_size = device.pool.size_class(result.nbytes)
        # The rest is for the shortcuts of functions/dispatch.py.
        #: The default stream's free list for the result, once `launcher` is known.
        self.free_blocks = FreeList(device.pool.default_queue.own_arena, self.block_size)
        self.launcher: Launcher
        #: Turns a call's Python number into kernel arguments.
        self.pack: Callable[[Any], tuple[float, ...]] = lambda _number: ()

    def draft(self, expr: Expr, layouts: Layouts) -> Draft:
        device, shape = self.device, self.shape
        out, inputs = operand_of(self.result, shape), operands_of(layouts, shape)
        launch = plan_elementwise(device.target, expr, shape, out, inputs)
        return launch.kernel, lambda: device.prepare(launch)


class Reduce(Job):
    """Reduces its expression over `axes`, in the order that suits the strides `guide`."""

    __slots__ = ("axes", "divisor", "guide", "out", "reducer", "result")

    reducer: Reducer
    axes: tuple[int, ...]
    guide: Strides
    divisor: float
    result: Layout
    #: The result's strides along the axes of `shape`.
    out: Strides

    def draft(self, expr: Expr, layouts: Layouts) -> Draft:
        device, shape, divisor = self.device, self.shape, self.divisor
        inputs = operands_of(layouts, shape)
        plan = plan_reduction(
            device.target, self.reducer, expr, shape, self.axes, self.guide, inputs, self.out
        )

        def link() -> Runner:
            first = device.prepare(plan.first)
            if plan.merge is None:
                return lambda out, *arguments: first(out, 0, divisor, *arguments)
            merge, size = device.prepare(plan.merge), device.pool.size_class(plan.scratch_bytes)

            def run(out: int, *arguments: float) -> None:
                partials = device.pool.take(size, self.name)
                first(out, partials.address, divisor, *arguments)
                merge(out, partials.address, divisor)

            return run

        return plan.first.kernel, link
