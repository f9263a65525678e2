"""A function's machine code as blocks and loops, and each instruction's registers."""

import functools
import itertools
import operator
import re
from typing import NamedTuple

_REGISTER = re.compile(r"\b([vsa])(?:(\d+)|\[(\d+):(\d+)\])|\b(vcc)")
#: Where each kind of register begins in a set of them, which is an integer's bits.
_FIRST_BIT = {"v": 0, "a": 256, "s": 512, "vcc": 640}
_VCC = 1 << _FIRST_BIT["vcc"]
_ENDS = ("s_endpgm", "s_setpc_b64", "s_branch")
_HALVES = (".l", ".h")
_NO_RESULT = re.compile(r"\w+_store|ds_write|v_cmpx|s_cmp|s_bitcmp|s_cbranch|ds_add_[uf]")
_SECOND_RESULT = re.compile(r"v_\w+_co_|v_div_scale|v_mad_[ui]64")
_READS_RESULT = re.compile(r"v_(\w+_)?(fmac|mac|dot\dc|dot\dacc|writelane|smfmac|swmmac)_|\w+_d16")


def _registers(text):
    found = 0
    for kind, single, first, last, vcc in _REGISTER.findall(text):
        low, high = int(single or first or 0), int(single or last or 0)
        found |= (1 << high - low + 1) - 1 << _FIRST_BIT[kind or vcc] + low
    return found


@functools.lru_cache(maxsize=1 << 16)
def _operations(text):
    """The registers that each operation writes and reads. RDNA has instructions that hold two."""
    found = []
    for operation in text.split(" :: "):
        mnemonic, _, rest = operation.partition(" ")
        results = 0 if _NO_RESULT.match(mnemonic) else 2 if _SECOND_RESULT.match(mnemonic) else 1
        listed = rest.split(",")
        written, read = (
            _registers(",".join(listed[:results])),
            _registers(",".join(listed[results:])),
        )
        read |= written if _READS_RESULT.match(mnemonic) or listed[0].endswith(_HALVES) else 0
        read |= _VCC if mnemonic.startswith(("v_dual_cndmask", "v_div_fmas")) else 0
        found.append((written, read))
    return found


def writes(instruction):
    return functools.reduce(operator.or_, (each for each, _ in _operations(instruction.text)))


def reads(instruction):
    return functools.reduce(operator.or_, (each for _, each in _operations(instruction.text)))


def spread(marked, instruction, is_source):
    """The marked registers after an instruction, which marks its results if it reads a mark."""
    after = marked
    for written, read in _operations(instruction.text):
        after = after | written if is_source or read & marked else after & ~written
    return after


class Loop(NamedTuple):
    """Blocks go by their first address. The whole function counts as a loop that runs once."""

    header: int
    blocks: frozenset[int]
    #: The blocks with which a pass ends.
    ends: frozenset[int]


class Flow:
    """The first function among `instructions`."""

    def __init__(self, instructions):
        starts = {each.target for each in instructions} | {instructions[0].address}
        for each, following in itertools.pairwise(instructions):
            if each.target is not None or each.mnemonic in _ENDS:
                starts.add(following.address)
        self.blocks = {}
        for each in instructions:
            if each.address in starts:
                block = self.blocks[each.address] = []
            block.append(each)
        self.entry = instructions[0].address
        self.successors = {start: self._after(block[-1]) for start, block in self.blocks.items()}
        #: The blocks that can be reached. Only a loop's way back leads to an earlier one.
        self.order = self._ordered()
        self._rank = {start: rank for rank, start in enumerate(self.order)}
        self.predecessors = {start: [] for start in self.order}
        for start in self.order:
            for successor in self.successors[start]:
                self.predecessors[successor].append(start)

    def _after(self, last):
        following = None if last.mnemonic in _ENDS else last.address + last.size
        return [start for start in (following, last.target) if start in self.blocks]

    def _ordered(self):
        finished, seen = [], {self.entry}
        stack = [(self.entry, iter(self.successors[self.entry]))]
        while stack:
            ahead = stack[-1][1]
            following = next((each for each in ahead if each not in seen), None)
            if following is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, iter(self.successors[following])))
        return finished[::-1]

    def instructions(self, blocks):
        return itertools.chain.from_iterable(map(self.blocks.get, blocks))

    def _goes_forward(self, start, successor):
        return self._rank[successor] > self._rank[start]

    @functools.cached_property
    def loops(self):
        ends = frozenset(start for start in self.order if not self.successors[start])
        found = [Loop(self.entry, frozenset(self.order), ends)]
        for header in self.order:
            ends = [end for end in self.predecessors[header] if not self._goes_forward(end, header)]
            blocks, waiting = {header}, list(ends)
            while waiting:
                if (start := waiting.pop()) not in blocks and self._goes_forward(header, start):
                    blocks.add(start)
                    waiting += self.predecessors[start]
            if ends:
                found.append(Loop(header, frozenset(blocks), frozenset(ends)))
        return found

    def best_pass(self, loop, worth):
        """The shortest of the ways through a loop whose instructions have the most `worth`."""
        best = {}
        for start in filter(loop.blocks.__contains__, self.order):
            before = [best[each] for each in self.predecessors[start] if each in best]
            value, saved, path = max(before, default=(0, 0, ()))
            block = self.blocks[start]
            best[start] = value + sum(map(worth, block)), saved - len(block), (*path, start)
        return list(self.instructions(max(map(best.get, loop.ends))[2]))
