"""Planning array/staging.hip, which moves small arrays into and out of a graph's own memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rocarray.compiler import indexing
from rocarray.core.launch import Plan, planned
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import VECTOR_BYTES
from rocarray.ir.target import Target
from rocarray.runtime.device import Device

_THREADS = 256
#: The runs that one launch takes.
_CAPACITY = 16
_UNUSED = (0,) * (3 * _CAPACITY)


def prepare(device: Device, sizes: Sequence[int]) -> Plan:
    """What copies runs of these many bytes, each under 2 GiB.

    It takes a destination, a source and a size for each; or a destination, 0 and a 64-bit word.
    """
    launches = []
    for first in range(0, len(sizes), _CAPACITY):
        part = sizes[first : first + _CAPACITY]
        plan = planned(device, _plan, len(part), max(part), sum(part))
        launches.append((plan, slice(3 * first, 3 * (first + _CAPACITY)), _UNUSED[3 * len(part) :]))

    def copy(*words: int) -> None:
        for plan, own, rest in launches:
            plan(*words[own], *rest)

    return copy


def _plan(target: Target, count: int, longest: int, total: int) -> Launch:
    threads = target.block_threads(_THREADS)
    blocks = 1 if target.serial else indexing.ceil_div(longest, 2 * VECTOR_BYTES * threads)
    return Launch(_kernel(threads), (indexing.grid_size(target, blocks), count, 1), {}, 2 * total)


@functools.cache
def _kernel(threads: int) -> Kernel:
    slots = range(_CAPACITY)
    # A switch, because an array of the arguments would be copied to memory by every thread.
    cases = "".join(f"    case {n}: run = {{to{n}, from{n}, word{n}}}; break;\n" for n in slots)
    return Kernel(
        name="staging",
        family="array/staging.hip",
        params=parse_params(",".join(f"u8* to{n}, const u8* from{n}, u64 word{n}" for n in slots)),
        body="StagedRun run{};\n#if RA_INDEXED_ARGUMENTS\n  run = run_in_arguments(blockIdx.y);\n"
        f"#else\n  switch (blockIdx.y) {{\n{cases}  }}\n#endif\n  copy_run<{threads}>(run);",
        threads=threads,
    )
