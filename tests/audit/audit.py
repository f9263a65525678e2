"""Compiling catalogue entries for one chip, applying the rules, and describing the result."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from rocarray.backends.cpu.module import core_count
from rocarray.runtime import kernel_cache
from tests.audit import speed
from tests.audit.code_object import CodeObject
from tests.audit.rules import RULES, Compiled

#: Kernels in one compile. Starting hiprtc costs as much as several of them.
BATCH = 32
#: Families with a kernel for every expression, which differ little and need few registers.
FROM_EXPRESSIONS = ("array/elementwise.hip", "array/reduce.hip")


class Fault(NamedTuple):
    rule: str
    kernel: str
    case: str
    complaint: str

    def __str__(self):
        return f"{self.rule}: {self.kernel} (from {self.case!r}): {self.complaint}"


def kind(kernel):
    """What a sample covers: each family's entry templates, and each type of matrix instruction."""
    template = kernel.body.partition("<")[0].rpartition("\n")[2]
    return kernel.family, template, kernel.expects, "matrix" in kernel.expects and kernel.name


def sample(entries):
    """One kernel of each kind, and all with a speed target that are not from an expression."""
    tuned = [entry for entry in entries if entry.tuned]
    first = {}
    for entry in (*tuned, *entries):
        first.setdefault(kind(entry.kernel), entry)
    written = [entry for entry in tuned if entry.kernel.family not in FROM_EXPRESSIONS]
    return list({entry.kernel.symbol: entry for entry in (*written, *first.values())}.values())


def matching(entries, text):
    """Those with `text` in their name, their family's or that of a case which launches them."""

    def names(entry):
        return entry.kernel.name, entry.kernel.family, *(case.name for case in entry.cases)

    return [entry for entry in entries if any(text in name for name in names(entry))]


def build(compiler, entries, batch=BATCH):
    """A `Compiled` for each entry. One that does not compile raises CompileError.

    A kernel's registers, and so its spills, can depend on its neighbours in a batch. Those with a
    speed target therefore come first and are compiled alone, as a user's are.
    """
    others = [entry for entry in entries if not entry.tuned]
    groups = [[entry] for entry in entries if entry.tuned]
    groups += [others[first : first + batch] for first in range(0, len(others), batch)]

    def build_group(group):
        """Linked, so that the emulator and the stand-ins find each kernel and do not compile it."""
        built = kernel_cache.build_linked(compiler, [entry.kernel for entry in group])
        return CodeObject(built.binary)

    with ThreadPoolExecutor(core_count()) as threads:
        return [
            Compiled.find(entry, compiler.target, code)
            for group, code in zip(groups, threads.map(build_group, groups), strict=True)
            for entry in group
        ]


def faults(kernels):
    return [
        Fault(rule.__name__, each.entry.kernel.name, each.entry.cases[0].name, complaint)
        for each in kernels
        for rule in (*RULES, *speed.rules_for(each))
        for complaint in rule(each)
    ]


def _loop_cost(compiled):
    if not compiled.entry.tuned or compiled.inner_loop.cost is None:
        return ""
    return f"{compiled.inner_loop.cost:.1f}/{'mma' if compiled.inner_loop.multiplies else '16B'}"


def table(kernels):
    figures = ("length", "VGPRs", "SGPRs", "shared", "spills", "scratch", "waves", "loop")
    rows = [("kernel", "first case", *figures)]
    for each in kernels:
        rows.append(
            (
                each.entry.kernel.name + ("*" if each.entry.tuned else ""),
                each.entry.cases[0].name,
                len(each.instructions),
                each.registers,
                each.metadata[".sgpr_count"],
                each.shared_bytes,
                each.spilled_registers,
                each.scratch_bytes,
                f"{each.occupancy}/{each.chip.waves}",
                _loop_cost(each),
            )
        )
    name_width, case_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(
        f"{name:{name_width}}  {case:{case_width}}"
        + "".join(f"{cell:>8}" for cell in cells)
        + f"{loop:>12}".rstrip()
        for name, case, *cells, loop in rows
    )


def summary(kernels):
    registers = [each.registers for each in kernels]
    lowest = min(kernels, key=lambda each: each.occupancy)
    chip = lowest.chip
    return (
        f"{lowest.target.name}: {len(kernels)} kernels, "
        f"{sum(each.entry.tuned for each in kernels)} with a speed target (*). "
        f"VGPRs: median {statistics.median_low(registers)}, most {max(registers)}. "
        f"{sum(each.occupancy == chip.waves for each in kernels)} fit all {chip.waves} waves "
        f"on a SIMD; the fewest is {lowest.occupancy} ({lowest.entry.kernel.name}). "
        f"{sum(bool(each.spilled_registers or each.scratch_bytes) for each in kernels)} "
        "spill or use scratch."
    )


def report(kernels):
    """A row for each kernel that has a speed target or spills, and a summary of them all."""
    notable = [
        each for each in kernels if each.entry.tuned or each.spilled_registers or each.scratch_bytes
    ]
    return f"{table(notable)}\n{summary(kernels)}"
