"""The machine code of the tile kernels meets no bank conflict in shared memory."""

import numpy as np
import pytest

from tests.emulator.banks import cycles
from tests.emulator.test_machine_code import pytestmark as needs_emulator
from tests.support import run_python

#: Panels read along k and across it, for each size of element, and attention's, read both ways.
CASES = (
    "own GEMM at 64",
    "int8, whole vectors",
    "float32, whole vectors",
    "conv2d 3x3/1, 64",
    "causal attention at (1, 4, 64, 128), against",
)


@pytest.mark.parametrize(
    ("arch", "words", "pitch", "expected"),
    [
        ("gfx942", 1, 4, (2, 2)),
        ("gfx942", 1, 0, (2, 2)),
        ("gfx942", 1, 128, (64, 2)),
        ("gfx942", 2, 16, (8, 4)),
        ("gfx942", 4, 16, (8, 8)),
        ("gfx950", 1, 128, (32, 1)),
        ("gfx950", 4, 16, (4, 4)),
        ("gfx950", 4, 32, (8, 4)),
    ],
)
def test_the_model_on_strided_reads(arch, words, pitch, expected):
    lane = np.arange(64)
    assert cycles(arch, True, words, lane, lane * pitch) == expected


def conflicts(arch, *cases, fault=("", "")):
    return run_python(
        f"""
        import sys
        from rocarray.backends import source
        from tests.emulator.banks import main

        inline = source.inline
        source.inline = lambda *paths: inline(*paths).replace(*{fault!r})
        sys.argv[1:] = {(arch, *cases)!r}
        sys.exit(main())
        """,
        timeout=900,
    )


@pytest.mark.parametrize(
    "arch", [pytest.param(arch, marks=needs_emulator) for arch in ("gfx942", "gfx1100", "gfx1201")]
)
def test_no_conflict(arch):
    finished = conflicts(arch, *CASES)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert ": 0 cycles" not in finished.stdout


@pytest.mark.parametrize("arch", [pytest.param("gfx942", marks=needs_emulator)])
def test_a_panel_in_plain_order_fails(arch):
    fault = ("Order::template offset<Panel>(row, column)", "row * COLUMNS + column")
    finished = conflicts(arch, CASES[0], fault=fault)
    assert finished.returncode == 1, finished.stdout + finished.stderr
    assert "DS_READ_B128 2.00x" in finished.stdout
    assert "WRONG" not in finished.stdout
