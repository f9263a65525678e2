"""Every kernel family gives right answers as real AMD machine code.

Each test is a process of its own, which a stray access or the emulator's imports cannot outlive.
"""

import os

import pytest

from rocarray.backends.source import KERNELS
from tests.emulator.machine import COMMIT, INSTRUCTION_SETS
from tests.support import run_python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not os.environ.get("TINYGRAD_DIR"),
        reason=f"optional: TINYGRAD_DIR names no checkout of tinygrad (at commit {COMMIT})",
    ),
]


def emulate(*words, fault=("", "")):
    """Run the command, with one piece of the kernels' source replaced by another."""
    return run_python(
        f"""
        import sys
        from rocarray.backends import source
        from tests.emulator.__main__ import main

        inline = source.inline
        source.inline = lambda *paths: inline(*paths).replace(*{fault!r})
        sys.argv[1:] = {words!r}
        sys.exit(main())
        """,
        timeout=1800,
    )


@pytest.mark.parametrize("arch", INSTRUCTION_SETS)
def test_every_family_gives_right_answers(arch):
    finished = emulate(arch, "--sample")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert ": not run" not in finished.stdout
    families = sorted(str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.hip"))
    assert finished.stdout.endswith(f" kernels of {', '.join(families)}\n")


@pytest.mark.parametrize(
    ("case", "fault", "detail"),
    [
        ("sum, whole", ("lesser(high, WAVE)", "lesser(high, 32)"), "of the allowed error"),
        ("a scalar", ("if (e < count) to[", "to["), "wrote outside its arrays"),
    ],
    ids=["32 lanes assumed", "a store past the end"],
)
def test_a_faulty_kernel_fails(case, fault, detail):
    finished = emulate("gfx942", "--only", case, fault=fault)
    assert finished.returncode == 1, finished.stdout + finished.stderr
    assert f"{case}: WRONG" in finished.stdout
    assert detail in finished.stdout


CALLING = """
__device__ __attribute__((noinline)) int tripled(int x) { return 3 * x; }
extern "C" __global__ void __launch_bounds__(256) calling(int* out) {
  int held[300];
  _Pragma("unroll 1") for (int i = 0; i < 300; ++i) held[i] = threadIdx.x * 1000 + i;
  __syncthreads();
  out[threadIdx.x] = tripled(held[out[threadIdx.x]]);
}"""


@pytest.mark.parametrize("arch", INSTRUCTION_SETS)
def test_calls_return_and_each_wave_has_scratch_of_its_own(arch):
    finished = run_python(
        f"""
        import numpy as np
        from rocarray.backends.hip.compiler import HipCompiler
        from tests.audit.code_object import CodeObject
        from tests.emulator import machine

        code = CodeObject(HipCompiler({arch!r}).compile({CALLING!r}))
        assert code.kernels["calling"][".private_segment_fixed_size"]
        threads = np.arange(256, dtype=np.int32)
        out = threads * 7 % 300
        expected = 3 * (threads * 1000 + out)
        machine.run(code, "calling", (1, 1, 1), 256, out.ctypes.data.to_bytes(8, "little"))
        np.testing.assert_array_equal(out, expected)
        """
    )
    assert finished.returncode == 0, finished.stderr
