"""A case for array/bundle.hip, whose records each need the result of the one before."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.compiler import elementwise, general, reduce
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.ir import bundle
from rocarray.ir.expr import LOAD, SCALAR, Node
from rocarray.ir.kernel import Kernel
from rocarray.tools.case import Case, Data
from rocarray.tools.catalogue.interpreter import row


def _record(member: Kernel, *values: float) -> bytes:
    packed = member.packer().pack(*values)
    return bundle.head_of(member) + packed.ljust(8 * bundle.words_of(member), b"\0")


def _bundled(xp: Any, x: ROCArray) -> tuple[ROCArray, ...]:
    device, dtype, size = x.device, x.dtype, x.size
    target, load = device.target, Node(LOAD, dtype)
    scaling = (load, Node(SCALAR, dtype), row("multiply", dtype, 0, 1))
    scale = elementwise.general_kernel(target, scaling, (2,), *general.VECTORS)
    adding = reduce.Reducer("sum", "Sum", dtype, dtype)
    add = reduce.general_kernel(target, adding, (load,), *general.TOTALS)
    _, sizes = general.plan_total(add.threads, size, [x._layout])
    start = device.prepare(bundle.launch_of(bundle.bundle_of(frozenset([scale, add]))))

    def plan(doubled: int, flipped: int, total: int, source: int) -> None:
        last = doubled + (size - 1) * dtype.itemsize
        start(
            _record(scale, doubled, source, 2.0, 1, 1, size)
            + _record(scale, flipped, last, 0.25, 1, -1, size)
            + _record(add, total, flipped, 0, 1.0, *sizes)
        )

    results = xp.empty_like(x), xp.empty_like(x), xp.empty((), dtype=dtype)
    launch(plan, [x], results)
    return results


def cases() -> Iterator[Case]:
    yield Case(
        "a bundle of brief launches",
        (Data((500,), low=0),),
        _bundled,
        lambda _np, x: (2 * x, x[::-1] / 2, x.sum() / 2),
        tolerance=8,
    )
