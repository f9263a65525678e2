"""Planning nn/optimizers.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

#: The elements that share a scale in an 8-bit moment.
BLOCK = 256
_THREADS = 256
# The kernel's `WIDTH`.
_WIDTH = 8
#: What each rule's constructor takes after the rate and the step.
_SETTINGS = {
    "Sgd": ("momentum", "rest", "nesterov", "weight_decay"),
    "Adam": ("rest1", "rest2", "log1", "log2", "eps", "weight_decay"),
}


def plan_update(
    target: Target,
    rule: str,
    dtype: DType,
    grad_dtype: DType,
    moments: int,
    is_coded: bool,
    has_master: bool,
    size: int,
) -> Launch:
    """It is given every parameter of `_kernel` but the size."""
    threads, lanes = target.block_threads(_THREADS), target.block_threads(BLOCK // _WIDTH)
    wide = dtypes.widened(dtype)
    state = dtypes.uint8 if is_coded else wide
    written = dtype.itemsize + moments * state.itemsize + has_master * wide.itemsize
    return Launch(
        _kernel(
            rule, moments, threads, lanes, *(C_TYPES[x] for x in (dtype, grad_dtype, wide, state))
        ),
        (grid_size(target, ceil_div(size, BLOCK * threads // lanes)), 1, 1),
        {"size": size},
        size * (2 * written + grad_dtype.itemsize),
    )


@functools.cache
def _kernel(
    rule: str, moments: int, threads: int, lanes: int, item: str, grad: str, wide: str, state: str
) -> Kernel:
    numbers = ", ".join(f"{wide} {name}" for name in ("rate", "step", *_SETTINGS[rule]))
    return Kernel(
        name=f"{rule.lower()}_step_{item}",
        family="nn/optimizers.hip",
        params=parse_params(
            f"{item}* weight, {wide}* master, "
            f"{state}* m, f32* m_scales, {state}* v, f32* v_scales, "
            f"const {grad}* grad, const {wide}* rate_at, const {wide}* step_at, {numbers}, i64 size"
        ),
        body=(
            f"const optimizers::{rule}<{wide}, {moments}> rule(rate_at ? *rate_at : rate,\n"
            f"      step_at ? *step_at : step, {', '.join(_SETTINGS[rule])});\n"
            f"  using Moment = optimizers::Moment<{state}>;\n"
            f"  optimizers::update<{threads}, {lanes}, {BLOCK}>(\n"
            "      weight, master, grad, Moment{m, m_scales}, Moment{v, v_scales}, rule, size);"
        ),
        threads=threads,
        cooperative=lanes > 1 and state == "u8",
        expects=frozenset({"wide_loads"}),
    )
