"""Passing values between lanes, and rounding to bfloat16: what each AMD family does its own way."""

import functools
import os

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.core.launch import launch
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.runtime.kernel_cache import build
from rocarray.tools import catalogue
from tests.audit.code_object import CodeObject
from tests.audit.disassembly import instructions
from tests.support import run_python

THREADS = 128
#: One chip for each way of moving words.
CHIPS = ("gfx942", "gfx950", "gfx1100")

# For each power of two up to the wave's size, a row of each of these.
_ROWS = ("xor", "above", "first", "before", "total", "reduced", "reduced columns")
_BODY = """
  const u32 own = in[threadIdx.x];
  const auto sum = [](u32 a, u32 b) { return a + b; };
  const auto ordered = [](u32 a, u32 b) { return 3 * a + b; };
  out += threadIdx.x;
  RA_UNROLL for (int n = 1; n <= WAVE; n *= 2) {
    const auto prefix = prefix_of_lanes(own, 0u, n, sum);
    const u32 rows[] = {n < WAVE ? shuffle_xor(own, n) : 0, n < WAVE ? from_above(own, n) : 0,
                        from_first(own, n), prefix.before, prefix.total,
                        reduce_threads<128>(own, 1, n, ordered),
                        reduce_threads<128>(own, n, WAVE, ordered)};
    RA_UNROLL for (const u32 row : rows) *out = row, out += 128;
  }"""
_PARAMS = parse_params("u32* out, const u32* in")
_MOVES = Kernel("moves", "include/prefix.h", _PARAMS, _BODY, THREADS, cooperative=True)
_ROUNDING = Kernel(
    "rounding",
    "include/wave.h",
    _PARAMS,
    """const int at = blockIdx.x * 128 + threadIdx.x;
       out[at] = cast<bf16>(bit_cast<f32>(in[at])).bits;""",
    THREADS,
)


def run(device, kernel, host, count):
    out = xp.asarray(np.zeros(count, np.uint32), device=device)
    start = device.prepare(Launch(kernel, (host.size // THREADS, 1, 1), {}, 0))
    launch(start, [xp.asarray(host, device=device)], [out])
    return out.get()


def in_order(values):
    """Neighbours along axis 1 are merged first."""
    while values.shape[1] > 1:
        values = 3 * values[:, ::2] + values[:, 1::2]
    return values[:, 0]


def check_moves(device):
    wave, lane = device.wave_size, np.arange(THREADS)
    own = np.random.default_rng(0).integers(0, 2**32, THREADS, np.uint32)
    found = run(device, _MOVES, own, (wave.bit_length(), len(_ROWS), THREADS))
    same = np.testing.assert_array_equal
    for power, rows in enumerate(found):
        n, row = 1 << power, dict(zip(_ROWS, rows, strict=True))
        groups = own.reshape(-1, n)
        sums = groups.cumsum(axis=1, dtype=np.uint32)
        if n < wave:
            same(row["xor"], own[lane ^ n])
            same(row["above"][:: 2 * n], own[n :: 2 * n])
        same(row["first"], own[lane // n * n])
        same(row["before"], (sums - groups).ravel())
        same(row["total"], sums[:, -1].repeat(n))
        same(row["reduced"][::n], in_order(groups))
        columns = in_order(own.reshape(-1, wave // n, n))
        same(row["reduced columns"].reshape(-1, wave)[:, :n], columns)


def check_rounding(device):
    """Both signs of zero, subnormals, even and odd numbers, the largest, infinity and NaNs."""
    upper = np.array([0, 1, 0x7F, 0x80, 0x3F80, 0x3F81, 0x3FFF, 0x7F7E, 0x7F7F, 0x7F80], np.uint32)
    upper = np.append(upper, np.array([0x7F81, 0x7FBF, 0x7FC0, 0x7FC1, 0x7FFE, 0x7FFF], np.uint32))
    lower = np.array([0, 1, 0x7FFE, 0x7FFF, 0x8000, 0x8001, 0xFFFE, 0xFFFF], np.uint32)
    bits = (np.append(upper, upper | 0x8000)[:, None] << 16 | lower).ravel()
    found = run(device, _ROUNDING, bits, bits.size).astype(np.uint16)
    is_nan = np.isnan(bits.view(np.float32))
    np.testing.assert_array_equal(found & 0x7FFF > 0x7F80, is_nan)
    expected = bits[~is_nan].view(np.float32).astype(xp.bfloat16)
    np.testing.assert_array_equal(found[~is_nan], expected.view(np.uint16))


@pytest.mark.parametrize("chip", CHIPS)
def test_moves(chip):
    check_moves(xp.Device(f"cpu:{chip}"))


def test_rounding(device):
    check_rounding(device)


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("TINYGRAD_DIR"), reason="optional: it needs the emulator")
@pytest.mark.parametrize("chip", ["gfx942", "gfx1100", "gfx1201"])
def test_as_machine_code(chip):
    finished = run_python(
        f"""
        from rocarray import Device
        from rocarray.backends.hip.compiler import HipCompiler
        from tests.backends.test_lanes import check_moves, check_rounding
        from tests.emulator.backend import EmulatedBackend

        device = Device.over("emulator", EmulatedBackend(HipCompiler({chip!r})))
        check_moves(device)
        check_rounding(device)
        """,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr


def mnemonics(compiler, kernel):
    code = CodeObject(build(compiler, [kernel]))
    return {each.mnemonic for each in instructions(code, kernel.symbol)}


@functools.cache
def row_cases():
    names = {
        *(f"{name}, along long rows" for name in ("sum", "argmax", "var")),
        *("sum, along rows of 8", "cumulative sum, along rows", "softmax, rows of 448"),
        *("rms_norm, bfloat16", "nonzero", "solve, 16 of 64 x 64"),
    }
    found = [case for case in catalogue.all_cases() if case.name in names]
    assert len(found) == len(names)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_reductions_and_scans_along_rows_stay_out_of_the_crossbar(chip):
    compiler = HipCompiler(chip)
    for entry in catalogue.entries(compiler.target, row_cases()):
        found = mnemonics(compiler, entry.kernel)
        assert not {"ds_bpermute_b32", "ds_swizzle_b32"} & found, entry.kernel.name


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_rounding_has_no_branch(chip):
    found = mnemonics(HipCompiler(chip), _ROUNDING)
    assert not [name for name in found if "branch" in name or "exec" in name or "cmpx" in name]
