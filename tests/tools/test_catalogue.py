"""The catalogue covers every kernel family, and each of its cases gives the right answer."""

import dataclasses

import pytest

from rocarray.backends.source import KERNELS
from rocarray.ir.target import amd_target
from rocarray.tools import catalogue

RUNNABLE = [case for case in catalogue.all_cases() if not case.compile_only]
BATCH = 16


def test_every_family_is_in_the_catalogue():
    families = {str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.hip")}
    listed = {entry.kernel.family for entry in catalogue.entries(amd_target("gfx942"))}
    assert families == listed


def test_case_names_are_unique():
    names = [case.name for case in catalogue.all_cases()]
    assert len(names) == len(set(names))


@pytest.mark.slow_when_optimized
@pytest.mark.parametrize("first", range(0, len(RUNNABLE), BATCH))
def test_cases_match_their_references(device, first):
    cases = RUNNABLE[first : first + BATCH]
    device.kernels.load_together(entry.kernel for entry in catalogue.entries(device.target, cases))
    errors = {case.name: case.check(device) for case in cases}
    assert {name: error for name, error in errors.items() if not error <= 1} == {}


def test_one_wrong_element_fails_a_case(device):
    def reference(np, a, b):
        total = a + b
        total[-1] += 1e-4
        return total

    case = next(case for case in RUNNABLE if case.name == "a + b")
    assert dataclasses.replace(case, reference=reference).check(device) > 1
