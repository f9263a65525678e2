"""Keeping the garbage collector's scans short, in a process that has imported every peer."""

import gc

from rocarray.ir.kernel import Kernel
from rocarray.raw.program import Program

_frozen = []


def kernels_and_programs():
    """All that are alive: every instance refers to its class."""
    found = gc.get_referrers(Kernel, Program)
    return [*_frozen, *(each for each in found if type(each) in (Kernel, Program))]


def freeze():
    """Leave what exists now out of later scans."""
    _frozen[:] = kernels_and_programs()
    gc.freeze()
