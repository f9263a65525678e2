"""The source and the launches of a ReductionKernel.

A block takes `width` results, and for each `depth` threads that walk its elements and then merge in
a tree. A long reduction is cut into splits, whose states a second launch merges in the same way.
The cut depends on the shapes alone, so results repeat bit for bit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from rocarray.core.array import ROCArray
from rocarray.core.launch import once
from rocarray.functions.arguments import as_axes
from rocarray.ir import dtypes
from rocarray.ir.kernel import Grid
from rocarray.ir.layout import Shape, broadcast_shapes, broadcast_strides, collapse, layout_of
from rocarray.ir.target import GRID_CAP
from rocarray.raw import declared, loading
from rocarray.raw.arguments import Fact, described
from rocarray.raw.declared import Binding, indexer, indexer_type, integers, section
from rocarray.raw.primitive import Call
from rocarray.raw.program import program_of
from rocarray.runtime.device import Device

_THREADS = 256
#: Reductions are split until there are this many blocks, or a thread has this few elements.
_ENOUGH_BLOCKS = 2048
_FEWEST_PER_THREAD = 16
#: On the plain cpu a block is one thread. More elements in one float32 sum would lose digits.
_SERIAL_SPLIT = 4096
_MAX_SPLITS = 65535


class Kernel(declared.Kernel, Protocol):
    """What the plan reads of a ReductionKernel."""

    map_expr: str
    reduce_expr: str
    post_map_expr: str
    identity: str | None
    reduce_type: str | None


class _Cut(NamedTuple):
    grid: Grid
    #: `Cut` of kernels/include/cuda/reduction.h.
    fields: bytes


def _power_above(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _cut(results: int, length: int, threads: int, along: bool, *, may_split: bool) -> _Cut:
    """`along` says that a result's elements are neighbours in memory."""
    if along:
        depth = min(_power_above(length // 4), threads)
    else:
        depth = threads // min(_power_above(results), 64, threads)
    blocks = min(-(-results // (threads // depth)), GRID_CAP)
    if threads == 1:
        splits = length // _SERIAL_SPLIT
        blocks = min(blocks, max(1, results * length // (16 * _SERIAL_SPLIT * max(splits, 1))))
    else:
        splits = min(_ENOUGH_BLOCKS // blocks, length // (depth * _FEWEST_PER_THREAD))
    splits = max(1, min(splits, _MAX_SPLITS)) if may_split else 1
    share = -(-length // (splits * depth)) * depth
    splits = -(-length // share) if length else 1  # rounding may have emptied the last ones
    return _Cut((blocks, splits, 1), integers(results, length, share, depth, along))


class Plan:
    """One kernel for the layouts and axes of one call."""

    def __init__(
        self, device: Device, kernel: Kernel, axis: Any, keepdims: bool, *given: Fact
    ) -> None:
        name = kernel.name
        self.binding = binding = Binding(name, kernel.params, given)
        looped = {n: layout for n in binding.looped() if (layout := binding.layouts[n])}
        inputs = {n: layout for n, layout in looped.items() if n < binding.inputs}
        if not inputs:
            raise ValueError(f"{name}: one input must be an array that is not raw")
        shape = broadcast_shapes(name, *(layout.shape for layout in inputs.values()))
        reduced = sorted(as_axes(name, axis, len(shape)))
        kept = [each for each in range(len(shape)) if each not in reduced]
        ones = tuple(1 if each in reduced else extent for each, extent in enumerate(shape))
        out_shape = ones if keepdims else tuple(shape[each] for each in kept)
        strides = {n: broadcast_strides(layout, shape) for n, layout in inputs.items()}
        for number in range(binding.inputs, len(binding.declared)):
            if binding.declared[number].is_raw and len(given) == binding.inputs:
                raise ValueError(f"{name}: the size of a raw output is unknown; pass the output")
            if not binding.declared[number].is_raw:
                binding.check_output(number, out_shape)
                layout = binding.layouts[number] or layout_of(binding.dtypes[number], out_shape)
                binding.layouts[number] = layout
                own = dict(
                    zip(range(len(shape)) if keepdims else kept, layout.strides, strict=True)
                )
                strides[number] = tuple(own.get(each, 0) for each in range(len(shape)))
        self.call: Call | None = None
        self.nbytes = sum(layout.nbytes for layout in binding.layouts if layout)
        results, length = math.prod(ones), math.prod(shape[each] for each in reduced)
        if not results:
            return
        if not length and kernel.identity is None:
            raise ValueError(f"{name}: it has no identity, and so cannot reduce an axis of size 0")

        outer, outer_steps = collapse(shape, list(strides.values()), kept)
        inner, inner_steps = collapse(shape, [strides[n] for n in inputs], reduced)
        self.constants = [
            *(integers(*steps) for steps in (*outer_steps, *inner_steps)),
            indexer(outer, results),
            indexer(inner, length),
            indexer((results * length,), results * length),
        ]
        # The input with the most elements decides which way threads lie.
        largest = max(range(len(inputs)), key=lambda n: list(inputs.values())[n].size)
        nearest = [
            min((abs(step) for step in steps[largest] if step), default=math.inf)
            for steps in (inner_steps, outer_steps)
        ]
        threads = 1 if device.target.serial else _THREADS
        self.block = (threads, 1, 1)
        self.first = _cut(results, length, threads, nearest[0] <= nearest[1], may_split=True)
        splits = self.first.grid[1]
        self.second = _cut(results, splits, threads, True, may_split=False) if splits > 1 else None
        dense = {n for n, steps in zip(inputs, inner_steps, strict=True) if steps == (1,)}
        source = _source(kernel, binding, list(strides), outer, inner, dense, threads)
        names = [f"{name}_reduce", f"{name}_merge"]
        cooperative = True if threads > 1 else None
        loaded = loading.load(device, program_of(name, source, kernel.options, names, cooperative))
        self.functions = [loading.Function(loaded, number, name) for number in range(2)]
        state_bytes = self.functions[0].parameters[-2].itemsize
        self.scratch_bytes = results * splits * state_bytes if self.second else 0
        scratch = [layout_of(dtypes.uint8, (self.scratch_bytes,))] if self.second else []
        self.call = binding.call(self.start, *scratch)

    def start(self, values: list[Any]) -> None:
        """With a second stage, the last value is the address of the splits' states."""
        states = values.pop() if self.second else 0
        arguments = [*self.binding.with_fields(values), *self.constants, states]
        first, second, block = self.first, self.second, self.block
        self.functions[0].start([*arguments, first.fields], first.grid, block, 0, self.nbytes)
        if second:
            arguments.append(second.fields)
            self.functions[1].start(arguments, second.grid, block, 0, self.scratch_bytes)


def _source(
    kernel: Kernel,
    binding: Binding,
    looped: list[int],
    outer: Shape,
    inner: Shape,
    dense: set[int],
    threads: int,
) -> str:
    names = [each.name for each in binding.declared]
    inputs = [number for number in looped if number < binding.inputs]
    parameters = ", ".join(
        [
            *map(binding.parameter, range(len(names))),
            *(f"const ra::cuda::Steps<{len(outer)}> _outer_{names[n]}" for n in looped),
            *(f"const ra::cuda::Steps<{len(inner)}> _inner_{names[n]}" for n in inputs),
            f"{indexer_type(outer, math.prod(outer))} _out_ind",
            f"{indexer_type(inner, math.prod(inner))} _within",
            "const ra::cuda::Indexer<1, size_t> _in_ind",
            "_type_reduce* _states, const ra::cuda::Cut _cut",
        ]
    )
    loads = "".join(
        f"const {binding.c_type(n)} {names[n]} = ra::cuda::value_at(_raw_{names[n]} + "
        f"_out_ind.offset(_outer_{names[n]}) + "
        + ("_J);\n" if n in dense else f"_within.offset(_inner_{names[n]}));\n")
        for n in inputs
    )
    outputs = "".join(
        f"{binding.c_type(n)}& {names[n]} = "
        f"ra::cuda::element(_raw_{names[n]} + _out_ind.offset(_outer_{names[n]}));\n"
        for n in looped
        if n >= binding.inputs
    )
    mapped = (
        f"_within.set(_J); const ptrdiff_t _j = _J * _out_ind.size() + _i;\n{loads}"
        f"return static_cast<_type_reduce>({section('map_expr', kernel.map_expr)});"
    )
    neutral = "false" if kernel.identity is None else "true"
    entries = "".join(
        f'extern "C" __global__ void __launch_bounds__({threads}) {kernel.name}_{stage}('
        f"{parameters}) {{\nra::cuda::reduce<{threads}, {neutral}>(_cut, _states,\n"
        f"_type_reduce({section('identity', kernel.identity or '')}),\n"
        "[&](ptrdiff_t _i) { _out_ind.set(_i); },\n"
        f"[&](ptrdiff_t _i, ptrdiff_t _J) {{ {element} }},\n"
        "[&](_type_reduce a, _type_reduce b) -> _type_reduce { return ("
        f"{section('reduce_expr', kernel.reduce_expr)}); }},\n"
        f"[&](ptrdiff_t _i, _type_reduce _s) {{\n{outputs}{{ _type_reduce& a = _s;"
        f"{section('post_map_expr', kernel.post_map_expr + ';')}}} }});\n}}\n"
        for stage, element in (
            ("reduce", mapped),
            ("merge", "return _states[_i * _cut.length + _J];"),
        )
    )
    state = kernel.reduce_type or binding.c_type(binding.inputs)
    return (
        f"{binding.declarations()}{section('preamble', kernel.preamble)}"
        f"typedef {section('reduce_type', state)} _type_reduce;\n{entries}"
    )


def run(kernel: Kernel, args: Sequence[Any], axis: Any, keepdims: bool) -> Sequence[ROCArray]:
    """Launch it, and give the outputs."""
    given, device, facts = described(kernel.name, args)
    axis = tuple(axis) if isinstance(axis, list) else axis
    plan = once(device, Plan, kernel, axis, keepdims, *facts)
    binding = plan.binding
    if len(given) > binding.inputs and (copies := binding.unshared(given, elementwise=False)):
        return run(kernel, copies, axis, keepdims)
    return binding.run(plan.call, device, given)
