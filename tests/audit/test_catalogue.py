"""The catalogue's machine code passes the audit, and carries the expectations that it tests."""

import sys

import pytest

from rocarray.backends.hip.bindings import runtime_version
from rocarray.backends.hip.compiler import ParallelHipCompiler
from rocarray.ir import dtypes
from rocarray.ir.target import amd_target
from rocarray.tools import catalogue
from rocarray.tools.case import Case, Data
from tests.audit import audit, speed
from tests.audit.chips import CHIPS

SAMPLED_IN_ROCM_6 = ("gfx942", "gfx1100", "gfx1201")
#: Here even kernels without a speed target are built one by one. The test of the
#: `compile` command builds the same files, so the two share them through the disk cache.
ONE_BY_ONE = "gfx942"
CONTIGUOUS_BENCHMARKS = (
    *("a + b", "a * 2.5", "exp(a)", "a + row", "a + column", "a + b, float16", "a + b, int8"),
    *(
        f"{name}, {axis}"
        for name in ("sum", "max", "argmax", "var")
        for axis in ("whole", "down columns", "down 32 columns", "along long rows")
    ),
)


@pytest.fixture
def show(capsys):
    """Print even if the test passes. Standard error is what pytest-xdist's workers pass on."""

    def show(text):
        with capsys.disabled():
            print(f"\n{text}", file=sys.stderr)

    return show


@pytest.mark.slow
@pytest.mark.parametrize("arch", CHIPS)
def test_machine_code(arch, show):
    new = runtime_version() >= speed.FIRST_VERSION
    if not new and arch not in SAMPLED_IN_ROCM_6:
        pytest.skip("this chip is audited under ROCm 7: use $ROCARRAY_TEST_NEW_PYTHON")
    whole = new and arch in speed.CHIPS
    with ParallelHipCompiler(arch) as compiler:
        entries = catalogue.entries(compiler.target)
        batch = 1 if whole and arch == ONE_BY_ONE else audit.BATCH
        kernels = audit.build(compiler, entries if whole else audit.sample(entries), batch)
    show(audit.report(kernels) if whole else audit.summary(kernels))
    faults = audit.faults(kernels)
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize("arch", CHIPS)
def test_targets_agree_with_the_audits_own_facts(arch):
    target, chip = amd_target(arch), CHIPS[arch]
    assert (target.wave, target.shared_bytes) == (chip.wave, chip.block_shared_bytes)


@pytest.mark.parametrize(
    ("arch", "reported"),
    [
        ("gfx942", [8, 3, 1, 6, 4, 2]),
        ("gfx1100", [16, 12, 4, 16, 12, 8]),
        ("gfx1102", [16, 12, 4, 16, 8, 5]),
    ],
)
def test_occupancy_is_what_hiprtc_reports(arch, reported):
    """The figures are from hiprtc 6.3.3 with -Rpass-analysis=kernel-resource-usage."""
    kernels = [(2, 0), (3, 20000), (3, 64000), (3, 10000), (120, 0), (180, 0)]
    ours = [CHIPS[arch].occupancy(registers, shared, 256) for registers, shared in kernels]
    assert ours == reported


@pytest.mark.parametrize("arch", CHIPS)
def test_contiguous_benchmarks_expect_wide_loads(arch):
    cases = {case.name: case for case in catalogue.all_cases()}
    for name in CONTIGUOUS_BENCHMARKS:
        first, *_ = catalogue.entries(amd_target(arch), [cases[f"{name}, at full size"]])
        assert first.tuned, name
        assert "wide_loads" in first.kernel.expects, name


@pytest.mark.parametrize("arch", CHIPS)
def test_narrow_products_expect_a_matrix_instruction(arch):
    """gfx1030 has dot products in their place, but none for bfloat16."""
    narrow = [dtypes.float16, dtypes.int8, *([] if arch == "gfx1030" else [dtypes.bfloat16])]
    for dtype in narrow:
        case = Case("product", (Data((512, 512), dtype),) * 2, lambda xp, a, b: a @ b)
        first, *_ = catalogue.entries(amd_target(arch), [case])
        assert "matrix" in first.kernel.expects, dtype
    assert any("matrix" in entry.kernel.expects for entry in catalogue.entries(amd_target(arch)))


def test_single_precision_benchmarks_may_not_use_float64():
    narrow = [
        entry
        for entry in catalogue.entries(amd_target("gfx1100"))
        for case in entry.cases
        if case.tuned and case.inputs and case.inputs[0].dtype == dtypes.float32
    ]
    assert narrow
    assert [entry.kernel.name for entry in narrow if entry.may_use_float64] == []


def test_the_sample_holds_every_family_and_the_written_speed_targets():
    entries = catalogue.entries(amd_target("gfx90a"))
    sample = audit.sample(entries)
    assert {each.kernel.family for each in sample} == {each.kernel.family for each in entries}
    left_out = {each.kernel.family for each in entries if each.tuned and each not in sample}
    assert left_out == set(audit.FROM_EXPRESSIONS)
