"""The source and the launch of an ElementwiseKernel."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, Protocol

from rocarray.core.array import ROCArray
from rocarray.core.launch import once
from rocarray.functions.arguments import as_integer
from rocarray.ir.layout import Shape, broadcast_shapes, broadcast_strides, collapse, layout_of
from rocarray.ir.target import GRID_CAP, MAX_BLOCK_THREADS
from rocarray.raw import declared, dialect, loading
from rocarray.raw.arguments import Fact, described
from rocarray.raw.declared import Binding, section
from rocarray.raw.primitive import Call
from rocarray.raw.program import program_of
from rocarray.runtime.device import Device

_THREADS = 256
#: Code that looks at its block may rely on this size.
_CUPY_THREADS = 128
# A thread that loads this many elements before it stores any keeps the memory busy. The operation
# is compiled that many times over, so a long one, which has enough to do anyway, goes without.
_BATCH = 4
_MAX_BATCHED_CHARACTERS = 600
#: On the plain cpu, a block is one thread that takes this many elements.
_CHUNK = 1 << 15
_SEES_THREADS = re.compile(r"\b(threadIdx|blockIdx|blockDim|gridDim|__shared__)\b")
#: An `&` that follows no operand, or that follows a cast to a pointer.
_ADDRESS = re.compile(r"(?:[^\w\s&)\]]|\*\s*\)|\breturn|#\s*define\s+\w+(?:\([^)]*\))?)\s*&(?!&)")


class Kernel(declared.Kernel, Protocol):
    """What the plan reads of an ElementwiseKernel."""

    operation: str
    loop_prep: str
    after_loop: str
    reduce_dims: bool


class Plan:
    """One kernel for the layouts of one call."""

    def __init__(
        self, device: Device, kernel: Kernel, size: Any, threads: Any, *given: Fact
    ) -> None:
        name = kernel.name
        self.binding = binding = Binding(name, kernel.params, given)
        shape, threads = _loop_shape(binding, size), _block_size(name, threads)
        for number in range(binding.inputs, len(binding.declared)):
            if not binding.declared[number].is_raw:
                binding.check_output(number, shape)
            elif len(given) == binding.inputs and size is None:
                raise ValueError(f"{name}: the size of a raw output is unknown; pass the output")
            binding.layouts[number] = binding.layouts[number] or layout_of(
                binding.dtypes[number], shape
            )
        self.call: Call | None = None
        self.nbytes = sum(layout.nbytes for layout in binding.layouts if layout)
        count = math.prod(shape)
        if not count:
            return

        looped = [(n, layout) for n in binding.looped() if (layout := binding.layouts[n])]
        strides = [broadcast_strides(layout, shape) for _, layout in looped]
        if not shape or (kernel.reduce_dims and looped):
            shape, strides = collapse(shape, strides, range(len(shape)))
        steps = {number: each for (number, _), each in zip(looped, strides, strict=True)}
        dense = layout_of(binding.dtypes[0], shape).strides if steps else ()
        strided = {number: each for number, each in steps.items() if each != dense}
        self.constants = [
            *(declared.integers(*each) for each in strided.values()),
            declared.indexer(shape, count),
        ]

        code = "\n".join((kernel.preamble, kernel.loop_prep, kernel.operation, kernel.after_loop))
        # Macros and functions also arrive through the options and the user's own headers.
        sees_threads = _sees_threads(program_of(name, code, kernel.options, []).text)
        if device.target.serial and not sees_threads:
            loop, threads, per_block = "chunks", 1, _CHUNK
        else:
            # Loading ahead would break code that takes an input's address, here or in a helper.
            names = "|".join(each.name for each in binding.declared if not each.is_raw)
            helpers = program_of(name, kernel.preamble, kernel.options, []).text
            direct = re.search(rf"&[\s(]*({names})\b", kernel.operation) or _ADDRESS.search(helpers)
            is_short = len(code) <= _MAX_BATCHED_CHARACTERS
            batched = is_short and len(shape) <= 3 and not sees_threads and not direct
            threads = min(threads or (_CUPY_THREADS if sees_threads else _THREADS), count)
            loop, per_block = ("batches", threads * _BATCH) if batched else ("strides", threads)
        self.grid, self.block = (min(-(-count // per_block), GRID_CAP), 1, 1), (threads, 1, 1)
        source = _source(kernel, binding, list(strided), shape, loop, sees_threads)
        program = program_of(name, source, kernel.options, [f"{name}_elementwise"])
        self.function = loading.Function(loading.load(device, program), 0, name)
        self.call = binding.call(self.start)

    def start(self, values: list[Any]) -> None:
        arguments = self.binding.with_fields(values) + self.constants
        self.function.start(arguments, self.grid, self.block, 0, self.nbytes)


def _sees_threads(code: str) -> bool:
    return dialect.is_cooperative(code) or bool(_SEES_THREADS.search(code))


def _block_size(name: str, given: Any) -> int | None:
    if given is None:
        return None
    threads = as_integer(name, "block_size", given)
    if not 0 < threads <= MAX_BLOCK_THREADS:
        raise ValueError(f"{name}: block_size must be 1 to {MAX_BLOCK_THREADS}, not {threads}")
    return threads


def _loop_shape(binding: Binding, size: Any) -> Shape:
    name = binding.kernel
    shapes = [layout.shape for n in binding.looped() if (layout := binding.layouts[n])]
    if size is None and not shapes:
        raise ValueError(f"{name}: every argument is raw or a number, so pass the loop's size=")
    if size is None:
        return broadcast_shapes(name, *shapes)
    if shapes:
        raise ValueError(f"{name}: size= is for kernels whose arrays are all raw")
    if (count := as_integer(name, "size", size)) < 0:
        raise ValueError(f"{name}: size must not be negative, but is {count}")
    return (count,)


def _source(
    kernel: Kernel,
    binding: Binding,
    strided: list[int],
    shape: Shape,
    loop: str,
    sees_threads: bool,
) -> str:
    names = [each.name for each in binding.declared]
    parameters = [
        *map(binding.parameter, range(len(names))),
        *(f"const ra::cuda::Steps<{len(shape)}> _steps_{names[n]}" for n in strided),
        f"{declared.indexer_type(shape, math.prod(shape))} _ind",
    ]
    held, loads, references = "", "", ""
    for number in binding.looped():
        name, kind = names[number], binding.c_type(number)
        at = f"_raw_{name} + {f'_ind.offset(_steps_{name})' if number in strided else 'i'}"
        if number >= binding.inputs:
            references += f"{kind}& {name} = ra::cuda::element({at}); "
        elif loop == "batches":
            held += f"{kind} _held_{name}[{_BATCH}]; "
            loads += f"_held_{name}[_turn] = ra::cuda::value_at({at}); "
            references += f"const {kind} {name} = _held_{name}[_turn]; "
        else:
            references += f"const {kind}& {name} = ra::cuda::element({at}); "
    # CuPy gives each element a thread, so `continue`, `break` and `return` all end one element,
    # and each element has its own `loop_prep` and `after_loop`.
    operation = f"do {{{section('operation', kernel.operation + ';')}}} while (false);"
    body = f"_ind.set(i); {references}[&]() __attribute__((always_inline)) {{ {operation} }}();"
    before = section("loop_prep", kernel.loop_prep + ";")
    after = section("after_loop", kernel.after_loop + ";")
    if (kernel.loop_prep or kernel.after_loop) and not sees_threads:
        own_index = f"{{ const ptrdiff_t i = _place; {body} }}"
        body, before, after = f"const auto _place = i; {{ {before}{own_index}{after} }}", "", ""
    turns = (
        f"RA_UNROLL for (int _turn = 0; _turn < {_BATCH}; ++_turn)\n"
        "if (const ptrdiff_t i = _first + _turn * blockDim.x; i < _ind.size())"
    )
    loops = {
        "strides": (
            "RA_NO_UNROLL for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x;\n"
            f"i < _ind.size(); i += ptrdiff_t(gridDim.x) * blockDim.x) {{ {body} }}"
        ),
        "batches": (
            f"RA_NO_UNROLL for (ptrdiff_t _first = ptrdiff_t(blockIdx.x) * blockDim.x * {_BATCH} + "
            "threadIdx.x;\n_first < _ind.size(); "
            f"_first += ptrdiff_t(gridDim.x) * blockDim.x * {_BATCH}) {{\n"
            f"{held}\n{turns} {{ _ind.set(i); {loads}}}\n{turns} {{ {body} }}\n}}"
        ),
        "chunks": (
            "const ptrdiff_t _chunk = (_ind.size() + gridDim.x - 1) / gridDim.x;\n"
            "const ptrdiff_t _end = ra::lesser(_ind.size(), _chunk * (blockIdx.x + 1));\n"
            f"for (ptrdiff_t i = _chunk * blockIdx.x; i < _end; ++i) {{ {body} }}"
        ),
    }
    return (
        f"{binding.declarations()}{section('preamble', kernel.preamble)}"
        f'extern "C" __global__ void {kernel.name}_elementwise({", ".join(parameters)}) {{'
        f"{before}{loops[loop]}{after}}}\n"
    )


def run(kernel: Kernel, args: Sequence[Any], size: Any, threads: Any) -> Sequence[ROCArray]:
    """Launch it, and give the outputs."""
    given, device, facts = described(kernel.name, args)
    plan = once(device, Plan, kernel, size, threads, *facts)
    binding = plan.binding
    if len(given) > binding.inputs and (copies := binding.unshared(given, elementwise=True)):
        return run(kernel, copies, size, threads)
    return binding.run(plan.call, device, given)
