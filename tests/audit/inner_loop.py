"""The loop in which a kernel spends its time, and what wastes time there."""

import re

from tests.audit import flow

_ACCESS = re.compile(r"(?:global|flat|buffer)_(load|store)_(\w+)")
_MEMORY = re.compile(r"(global|flat|buffer|scratch)_(load|store|atomic)|ds_|s_barrier")
_NARROWS_MASK = re.compile(r"s_and_saveexec|v_cmpx")
_RESTORES_MASK = re.compile(r"s_or_b\d+ exec(_lo)?, exec")
_LOAD_WAIT = re.compile(r"s_waitcnt .*vmcnt\((\d+)\)|s_wait_loadcnt (\w+)")
#: The compiler puts so many between the uses of loads that arrive together.
_FEW_PRODUCTS = 4


def moved_bytes(instruction):
    """What one lane loads from global memory or stores there."""
    access = _ACCESS.fullmatch(instruction.mnemonic)
    if not access:
        return 0
    if words := re.search(r"dword(?:x(\d))?", access[2]):
        return 4 * int(words[1] or 1)
    bits = re.findall(r"(?<![a-z])[biu](\d+)", access[2])
    return int(bits[0]) // 8 if bits else 1 if "byte" in access[2] else 2


def is_load(instruction):
    return "_load_" in instruction.mnemonic and moved_bytes(instruction) > 0


def _is_barrier(instruction):
    return instruction.mnemonic.startswith("s_barrier")


def loads_left(instruction):
    """How many of the latest loads a wait lets stay in flight; None if it is no such wait."""
    if instruction.mnemonic == "s_wait_loadcnt_dscnt":
        return int(instruction.text.split()[1], 0) >> 8
    wait = _LOAD_WAIT.match(instruction.text)
    return int(wait[1] or wait[2], 0) if wait else None


class InnerLoop:
    """The loop with the most matrix instructions, or else the deepest with the widest loads.

    One pass of it is read: the one that does all of that work and avoids whatever else it can, such
    as the code for an array's edge. A kernel with no such loop is one pass itself.
    """

    def __init__(self, instructions, matrix):
        self._flow = graph = flow.Flow(instructions)
        self._matrix = matrix
        reached = list(graph.instructions(graph.order))
        self.multiplies = any(map(self._is_product, reached))
        accesses = list(filter(is_load, reached)) or list(filter(moved_bytes, reached))
        widest = max(map(moved_bytes, accesses), default=1)
        work = {each for each in accesses if moved_bytes(each) == widest}
        if self.multiplies:
            work = set(filter(self._is_product, reached))

        def rank(loop):
            inner = [other.blocks for other in graph.loops if other.blocks < loop.blocks]
            count = len(work.intersection(graph.instructions(loop.blocks.difference(*inner))))
            depth = sum(other.blocks > loop.blocks for other in graph.loops)
            return count > 0, min(depth, 1) if self.multiplies else depth, count

        def worth(each):
            """Among passes that do all the work, one that feeds it and stores its results."""
            return len(reached) * (each in work) + (moved_bytes(each) >= widest)

        loop = max(graph.loops, key=rank)
        self.instructions = graph.best_pass(loop, worth)
        # A loop over tiles in shared memory is judged with the one around it that loads them.
        fed = [
            other
            for other in graph.loops[1:]
            if other.blocks >= loop.blocks and any(map(is_load, graph.instructions(other.blocks)))
        ]
        loop = min(fed, key=lambda other: len(other.blocks), default=loop)
        self._repeats = loop is not graph.loops[0]
        self._pass = graph.best_pass(loop, worth)

    def _is_product(self, instruction):
        return instruction.mnemonic.startswith(self._matrix)

    @property
    def cost(self):
        """Instructions for each matrix instruction, or for each 16 bytes that a lane moves."""
        if self.multiplies:
            work = sum(map(self._is_product, self.instructions))
        else:
            work = sum(map(moved_bytes, self.instructions)) / 16
        return len(self.instructions) / work if work else None

    def _steady(self):
        """The pass before, if any, and this one; with whether each instruction is of this one."""
        earlier = [(each, False) for each in self._pass if self._repeats]
        return earlier + [(each, True) for each in self._pass]

    def divergent_branches(self):
        """Where lanes part ways by the values that they loaded, only to compute."""
        found, loaded = [], 0
        for each, own in self._steady():
            by_value = _NARROWS_MASK.match(each.mnemonic) and flow.reads(each) & loaded
            if own and by_value and not self._guards_memory(each):
                found.append(each)
            loaded = flow.spread(loaded, each, bool(_MEMORY.match(each.mnemonic)))
        return found

    def _guards_memory(self, mask):
        """Whether memory is accessed before the lanes meet again."""
        blocks = self._flow.blocks
        start = max(start for start in blocks if start <= mask.address)
        waiting, seen = [(start, blocks[start].index(mask) + 1, 1)], set()
        while waiting:
            start, at, depth = waiting.pop()
            for each in blocks[start][at:]:
                if _MEMORY.match(each.mnemonic):
                    return True
                depth += bool(_NARROWS_MASK.match(each.mnemonic))
                depth -= bool(_RESTORES_MASK.match(each.text))
                if not depth:
                    break
            else:
                ahead = set(self._flow.successors[start]) - seen
                seen |= ahead
                waiting += [(each, 0, depth) for each in ahead]
        return False

    def early_waits(self):
        """A loop's waits for all loads, where the last is used after a barrier or many products."""
        found, in_flight = [], 0
        steady = self._steady()
        for at, (each, own) in enumerate(steady):
            if is_load(each):
                in_flight = flow.writes(each)
            elif in_flight and loads_left(each) == 0:
                ahead = [later for later, _ in steady[at:]] + self._pass
                if own and self._repeats and self._is_long_unused(in_flight, ahead):
                    found.append(each)
                in_flight = 0
        return found

    def _is_long_unused(self, registers, ahead):
        products = 0
        for each in ahead:
            if flow.reads(each) & registers:
                break
            products += self._is_product(each)
            if _is_barrier(each) or products > _FEW_PRODUCTS:
                return True
        return False

    def serial_waits(self):
        """Waits for one lone load, ahead of another that could have been in flight with it."""
        found, in_flight, loaded, wait = [], 0, 0, None
        for each in self._pass:
            if is_load(each):
                if wait and not flow.reads(each) & loaded:
                    found.append(wait)
                in_flight, wait = in_flight + 1, None
            elif in_flight and loads_left(each) == 0:
                in_flight, wait = 0, each if in_flight == 1 else None
            elif _is_barrier(each) or self._is_product(each):
                wait = None
            loaded = flow.spread(loaded, each, is_load(each))
        return found
