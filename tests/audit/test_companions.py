"""Kernels with a speed target are audited alone, but some share a compile with their companions."""

import pytest

import rocarray as xp
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.runtime import kernel_cache
from rocarray.tools import catalogue
from rocarray.tools.case import as_tuple
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.audit import rules
from tests.audit.code_object import CodeObject


def groups(target):
    """The distinct sets of kernels that the cases with a speed target compile together."""
    with RecordingDevice.for_target(target) as device:
        for case in filter(lambda case: case.tuned, catalogue.all_cases()):
            with case.fusion_mode():
                inputs = [xp.empty(data.shape, dtype=data.dtype) for data in case.inputs]
                xp.evaluate(*as_tuple(case.function(xp, *inputs)))
    found = (dict.fromkeys([each.kernel, *each.companions]) for each in device.launches)
    return list({frozenset(each): list(each) for each in found if len(each) > 1}.values())


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_companions_cause_no_spills(arch):
    compiler = HipCompiler(arch)
    together = groups(compiler.target)
    assert together
    for kernels in together:
        code = CodeObject(kernel_cache.build(compiler, kernels))
        for kernel in kernels:
            built = rules.Compiled(None, compiler.target, code.kernels[kernel.symbol], [])
            assert (built.spilled_registers, built.scratch_bytes) == (0, 0), kernel.name
