"""Rules for the kernels with a speed target, against costs that only AMD's machine code shows."""

import re

from rocarray.backends.hip.bindings import runtime_version

#: The chips, and the first HIP, whose code is held to these rules.
CHIPS = ("gfx942", "gfx950", "gfx1100", "gfx1201")
FIRST_VERSION = 7 * 10**7

#: AMD's math library picks one of several methods by the size of the argument.
_BRANCHING_FUNCTIONS = re.compile(r"\b(sin|cos|tanh)\(")
#: A determinant rescales its product in loops, which only very large or small pivots enter.
_BRANCHING_KERNELS = ("det_",)
#: One or two such waits are common where a pass takes in the code for an edge too.
_MOST_SERIAL_WAITS = 2

#: The most instructions in the kernel that a case launches for its products.
LENGTHS = {
    ("attention_bf16", "attention at (1, 4, 64, 128), against flash"): {
        "gfx942": 1850,
        "gfx950": 1400,
        "gfx1201": 2050,
    },
}
#: With `reduce_rows`, these merge adjacent lanes. DPP cannot always reach lanes that lie apart.
_ROW_FAMILIES = ("array/rows.hip", "nn/norms.hip")


def _places(found):
    return f"{len(found)} in its inner loop, first `{found[0].text}` at {found[0].address:#x}"


def divergent_branch(compiled):
    kernel = compiled.entry.kernel
    if _BRANCHING_FUNCTIONS.search(kernel.declarations):
        return
    found = compiled.inner_loop.divergent_branches()
    if found and not kernel.name.startswith(_BRANCHING_KERNELS):
        yield f"lanes branch on loaded values, only to compute: {_places(found)}"


def needless_wait(compiled):
    if found := compiled.inner_loop.early_waits():
        yield f"it waits for loads that it uses after a barrier or products: {_places(found)}"
    if len(found := compiled.inner_loop.serial_waits()) > _MOST_SERIAL_WAITS:
        yield f"it waits for independent loads one by one: {_places(found)}"


def length(compiled):
    for case in compiled.entry.cases:
        most = LENGTHS.get((compiled.entry.kernel.name, case.name), {}).get(compiled.target.name)
        if most and len(compiled.instructions) > most:
            yield f"it has {len(compiled.instructions)} instructions, and may have {most}"


def lane_exchange(compiled):
    kernel = compiled.entry.kernel
    if kernel.family in _ROW_FAMILIES or "reduce_rows<" in kernel.body:
        count = sum(each.mnemonic == "ds_bpermute_b32" for each in compiled.instructions)
        if count:
            yield f"it reduces rows with {count} ds_bpermute_b32, where DPP can serve"


def rules_for(compiled):
    held = compiled.entry.tuned and compiled.target.name in CHIPS
    rules = (divergent_branch, needless_wait, length, lane_exchange)
    return rules if held and runtime_version() >= FIRST_VERSION else ()
