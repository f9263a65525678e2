"""`python -m tests.emulator.banks ARCH TEXT...`: the bank conflicts of some cases' machine code.

The emulator runs the cases whose names hold a TEXT, and each access to shared memory is held
against the chip's rules. docs/tiles.md has those for reads, and their source. Writes are taken to
follow gfx942's on every chip, and an instruction with two addresses to be two with one.
"""

import collections
import contextlib
import re
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np

from rocarray import Device
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.tools import catalogue
from tests.emulator import lanes, machine
from tests.emulator.backend import EmulatedBackend

_ACCESS = re.compile(r"DS_(READ|LOAD|WRITE|STORE)(2|_2ADDR)?(ST64|_STRIDE64)?_[BIU](\d+)")
#: Which phase serves each four lanes of a half-wave, when they read 16 bytes each.
_MIXED = (0, 1, 2, 3, 1, 0, 3, 2)
_WIDE_READS = {
    "gfx942": _MIXED,
    "gfx950": (0, 1, 1, 0, 1, 0, 0, 1),
    "gfx1100": _MIXED,
    "gfx1201": (0, 0, 1, 1, 2, 2, 3, 3),
}


def cycles(arch, reads, words, lane, addresses):
    """The cycles that an access takes, and the fewest that it could. Lanes may share a word."""
    banks = 64 if reads and arch == "gfx950" else 32
    if reads and words == 4:
        phases = lane // 32 * 4 + np.take(_WIDE_READS[arch], lane % 32 // 4)
    else:
        phases = lane // (banks // words)
    touched = np.unique((phases[:, None] << 32) + addresses[:, None] // 4 + np.arange(words))
    loads = np.zeros((8, banks), int)
    np.add.at(loads, (touched >> 32, touched % banks), 1)
    return loads.max(axis=1).sum(), len(set(phases))


@contextlib.contextmanager
def watching(arch, record):
    """Calls record(instruction's name, cycles, fewest) for each access that the emulator makes."""
    emulator = machine.emulator()
    decode = emulator._decode_at

    def watched_decode(address, instruction_set):
        (program, runner), instruction = decode(address, instruction_set)
        name = emulator._op_name(instruction)
        if not (found := _ACCESS.match(name)):
            return (program, runner), instruction
        size, first, second = int(found[4]) // 8, instruction.offset0, instruction.offset1
        step = size * (64 if found[3] else 1)
        offsets = (first * step, second * step) if found[2] else (first + 256 * second,)
        reads, words = found[1] in ("READ", "LOAD"), {12: 4}.get(size, -(-size // 4))

        def execute(*buffers):
            wave = lanes.Wave(emulator, buffers, emulator._wave_size(instruction_set))
            lane = np.flatnonzero(wave.active)
            bases = wave.vectors[instruction.addr.offset - 256][lane]
            for offset in offsets:
                addresses = (bases + np.uint32(offset)).astype(int)
                record(name, *cycles(arch, reads, words, lane, addresses))
            runner.fxn(*(buffers[place] for place in program.arg.globals))

        places = SimpleNamespace(arg=SimpleNamespace(globals=lanes.PLACES))
        return (places, SimpleNamespace(fxn=execute)), instruction

    with mock.patch.object(emulator, "_decode_at", watched_decode):
        yield


def main():
    """Fails if a result is wrong, or an access meets a conflict."""
    arch, *texts = sys.argv[1:]
    backend = EmulatedBackend(HipCompiler(arch))
    device = Device.over(f"emulator:{arch}", backend)
    totals = collections.defaultdict(lambda: np.zeros(2, int))

    def record(name, *counts):
        totals[name] += counts

    failed = False
    for text in texts:
        cases = [x for x in catalogue.all_cases() if text in x.name and not x.compile_only]
        if not cases:
            sys.exit(f"no case's name holds {text!r}")
        for case in cases:
            totals.clear()
            with watching(arch, record):
                is_right = case.check(device) <= 1
            slow = [f"{name} {a / b:.2f}x" for name, (a, b) in totals.items() if a > b]
            taken, fewest = sum(totals.values(), np.zeros(2, int))
            notes = [f"{taken} cycles for {fewest}", *slow, *(() if is_right else ["WRONG"])]
            print(f"{case.name}: {', '.join(notes)}", flush=True)
            failed |= bool(slow) or not is_right
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
