"""What a kernel's machine code must satisfy. Each rule yields its complaints."""

import dataclasses
import functools
import struct

from rocarray.ir.target import Target
from rocarray.tools.catalogue import Entry
from tests.audit.chips import CHIPS
from tests.audit.disassembly import Instruction, instructions
from tests.audit.inner_loop import InnerLoop

# Loads of shared memory, scratch and scalar constants do not count.
_LOADS = ("global_load_", "flat_load_", "buffer_load_")
_WIDE = ("_dwordx4", "_b128")


@dataclasses.dataclass
class Compiled:
    """A catalogue entry, and what hiprtc made of it."""

    entry: Entry
    target: Target
    metadata: dict
    instructions: list[Instruction]

    @classmethod
    def find(cls, entry, target, code):
        symbol = entry.kernel.symbol
        return cls(entry, target, code.kernels[symbol], instructions(code, symbol))

    @functools.cached_property
    def mnemonics(self):
        return {each.mnemonic for each in self.instructions}

    @functools.cached_property
    def inner_loop(self):
        return InnerLoop(self.instructions, self.chip.matrix)

    @property
    def chip(self):
        return CHIPS[self.target.name]

    @property
    def shared_bytes(self):
        return self.metadata[".group_segment_fixed_size"]

    @property
    def scratch_bytes(self):
        return self.metadata[".private_segment_fixed_size"]

    @property
    def spilled_registers(self):
        return self.metadata[".vgpr_spill_count"] + self.metadata[".sgpr_spill_count"]

    @property
    def registers(self):
        """Vector registers, with CDNA's accumulation registers."""
        return self.metadata[".vgpr_count"]

    @property
    def occupancy(self):
        return self.chip.occupancy(self.registers, self.shared_bytes, self.entry.kernel.threads)


def spills(compiled):
    if compiled.entry.tuned and compiled.spilled_registers:
        yield f"it has a speed target, and spills {compiled.spilled_registers} registers"


def scratch(compiled):
    if compiled.entry.tuned and compiled.scratch_bytes:
        yield f"it has a speed target, and keeps {compiled.scratch_bytes} bytes a thread in memory"


def shared_memory(compiled):
    if compiled.shared_bytes > compiled.chip.block_shared_bytes:
        yield f"it takes {compiled.shared_bytes} bytes of {compiled.chip.block_shared_bytes}"


def _is_only_amds_exponent(found):
    """Newer releases of AMD's own powf and hypotf take a float's exponent through a double."""
    bare = {name.removesuffix("_e32").removesuffix("_e64") for name in found}
    return bare == {"v_cvt_f64_f32", "v_frexp_exp_i32_f64"}


def float64(compiled):
    found = sorted(name for name in compiled.mnemonics if "f64" in name)
    if found and not _is_only_amds_exponent(found) and not compiled.entry.may_use_float64:
        yield f"a case without float64 launches it, and it holds {', '.join(found)}"


def wide_loads(compiled):
    """A kernel that ignores its input, as `imag` of a real array does, loads nothing at all."""
    loads = sorted(name for name in compiled.mnemonics if name.startswith(_LOADS))
    expected = "wide_loads" in compiled.entry.kernel.expects
    if expected and loads and not any(name.endswith(_WIDE) for name in loads):
        yield f"it reads contiguous arrays with {', '.join(loads)}, and no 128-bit load"


def matrix(compiled):
    starts = compiled.chip.matrix
    expected = "matrix" in compiled.entry.kernel.expects
    if expected and not any(name.startswith(starts) for name in compiled.mnemonics):
        yield f"it multiplies tiles, and holds no {starts[0]}* instruction"


def arguments(compiled):
    """Pack a different value for each parameter, and read it back as the kernel would."""
    kernel = compiled.entry.kernel
    read = [
        argument
        for argument in compiled.metadata.get(".args", [])
        if not argument[".value_kind"].startswith("hidden_")
    ]
    if len(read) != len(kernel.params):
        yield f"the host packs {len(kernel.params)} arguments, and the kernel reads {len(read)}"
        return
    values = [
        number.to_bytes(8) if param.code.endswith("s") else number
        for number, param in enumerate(kernel.params, 1)
    ]
    packed = kernel.packer().pack(*values)
    end = 0
    for param, offset, value, argument in zip(
        kernel.params, kernel.offsets, values, read, strict=True
    ):
        sent = struct.pack(f"<{param.code}", value)
        start, end = argument[".offset"], argument[".offset"] + argument[".size"]
        if (start, end) != (offset, offset + len(sent)):
            yield (
                f"the host puts {param.name} in bytes {offset} to {offset + len(sent)}, "
                f"and the kernel reads {start} to {end}"
            )
        elif packed[start:end] != sent:
            yield f"the packed bytes {start} to {end} do not hold {param.name}"
    if len(packed) != end:
        yield f"the host packs {len(packed)} bytes, and the kernel reads {end}"


def wave_size(compiled):
    built, assumed = compiled.metadata[".wavefront_size"], compiled.target.wave
    if not built == assumed == compiled.chip.wave:
        yield f"its source assumes waves of {assumed}, and it was built for {built}"


def launch_bound(compiled):
    bound, threads = compiled.metadata[".max_flat_workgroup_size"], compiled.entry.kernel.threads
    if bound != threads:
        yield f"it is launched with {threads} threads, and was built for {bound}"


RULES = (
    *(spills, scratch, shared_memory, float64, wide_loads, matrix),
    *(arguments, wave_size, launch_bound),
)
