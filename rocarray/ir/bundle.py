"""The kernel that runs the launches of several others, one after another in a single block."""

from __future__ import annotations

import functools

from rocarray.ir.kernel import Kernel, Launch, Param

#: The bytes of records that one launch takes. A word of zeros follows them.
CAPACITY = 3064


def head_of(member: Kernel) -> bytes:
    """The word that starts a record: the digest in the member's symbol."""
    return _name(member).to_bytes(8, "little")


def words_of(member: Kernel) -> int:
    """The words that follow it: the member's arguments, filled up with zeros."""
    return -(-member.packer().size // 8)


def _name(member: Kernel) -> int:
    return int(member.symbol.rpartition("_")[2], 16) << 1 | 1


def _function(member: Kernel) -> str:
    reads = "".join(
        f"  {param.ctype} {param.name};\n  given.read({param.name}, {offset});\n"
        for param, offset in zip(member.params, member.offsets, strict=True)
    )
    return (
        f"namespace {member.symbol} {{\n{member.declarations}"
        f"template <class Arguments> RA_DEVICE void run(const Arguments& given) {{\n"
        f"{reads}  {member.body}\n}}\n}}\n"
    )


def launch_of(bundle: Kernel) -> Launch:
    """Per call: the records, joined."""
    packer = bundle.packer()
    return Launch(bundle, (1, 1, 1), {}, 0, (packer, bytes(packer.size)))


@functools.lru_cache(maxsize=64)
def bundle_of(members: frozenset[Kernel]) -> Kernel:
    """For distinct kernels of one block size, whose parameters are pointers and numbers."""
    ordered = sorted(members, key=lambda member: member.symbol)
    cases = "".join(
        f"    case {_name(each):#x}: {each.symbol}::run(given); return {words_of(each)};\n"
        for each in ordered
    )
    files = [name for each in ordered for name in (f"../{each.family}", *each.headers)]
    return Kernel(
        name="bundle",
        family="array/bundle.hip",
        params=(Param(f"Pack<u64, {CAPACITY // 8 + 1}>", "words"),),
        body=(
            "bundle::run_records(words, [](u64 name, const auto& given) -> u32 {\n"
            f"    switch (name) {{\n{cases}    }}\n    return 0;\n  }});"
        ),
        threads=ordered[0].threads,
        declarations="".join(map(_function, ordered)),
        headers=tuple(dict.fromkeys(files)),
        cooperative=True,
    )
