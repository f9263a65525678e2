"""A stack of experts as kernels take it, and its dense values."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir.dtypes import DType
from rocarray.ir.kernel import Kernel, Launch, Param
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import MAX_GRID, Target
from rocarray.nn.quantized.checks import FROZEN
from rocarray.nn.quantized.coding import Coded, Coding
from rocarray.nn.quantized.dequantize import plan_dequantize
from rocarray.transforms.autodiff.rules import no_derivative


class Stacked(NamedTuple):
    """All that a launch which decodes a stack depends on."""

    each: Coded
    experts: int
    #: The elements that one expert has in each part.
    sizes: tuple[int, ...]

    def constants(self) -> dict[str, float]:
        """The values of `SIZES` and of `distances`."""
        names = [param.name for param in distances(self.each.coding)]
        return self.each.constants() | dict(zip(names, self.sizes, strict=True))


def stacked(each: Coded, parts: Sequence[ROCArray]) -> Stacked:
    return Stacked(each, parts[0].shape[0], tuple([math.prod(x.shape[1:]) for x in parts]))


def distances(coding: Coding) -> tuple[Param, ...]:
    return tuple(Param("i64", f"{name}_apart") for name, _ in coding.parts)


def prologue(coding: Coding) -> str:
    """`Coding.prologue`, and the function `of_expert`, which gives one expert's `Weights`."""
    moves = "".join(f"    one.{name} += expert * {name}_apart;\n" for name, _ in coding.parts)
    return (
        f"{coding.prologue}const auto of_expert = [&](i64 expert) {{\n"
        f"    auto one = weights;\n{moves}    return one;\n  }};\n  "
    )


def _result(*given: Any) -> Layout:
    coded, dtype = given[-2:]
    return layout_of(dtype, (given[0].shape[0], coded.rows, coded.columns))


def _lower(out: ROCArray, *given: Any) -> None:
    *parts, coded, dtype = given
    if out.size:
        plan = planned(out._device, _plan, stacked(coded, parts), dtype)
        launch(plan, (None, *parts), (out, None))


#: Of a stack's parts; then the `Coded` of one expert, and the result's dtype.
DEQUANTIZE_STACK = Primitive("dequantize", _result, _lower)
no_derivative(FROZEN, DEQUANTIZE_STACK)


def _plan(target: Target, stack: Stacked, dtype: DType) -> Launch:
    one = plan_dequantize(target, stack.each, dtype, stack.each.rows)
    return Launch(
        _kernel(one.kernel, stack.each.coding),
        (one.grid[0], min(stack.experts, MAX_GRID[1]), 1),
        {**one.constants, **stack.constants(), "experts": stack.experts},
        one.nbytes * stack.experts,
    )


@functools.lru_cache(maxsize=256)
def _kernel(one: Kernel, coding: Coding) -> Kernel:
    return dataclasses.replace(
        one,
        name=f"stack_{one.name}",
        params=(*one.params, *distances(coding), Param("i32", "experts")),
        body=f"{prologue(coding)}for (i64 e = blockIdx.y; e < experts; e += gridDim.y)\n"
        f"    dequantize<{one.threads}>(of_expert(e), out + e * count * columns, nullptr, nullptr, "
        "count);",
    )
