"""Each primitive of the tile layer, and the cpu device's versions of AMD's matrix builtins."""

import functools

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.core.launch import launch
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.runtime.kernel_cache import compile_kernels
from tests.audit.code_object import CodeObject
from tests.audit.disassembly import instructions
from tests.support import assert_same, exact, random_array

#: One chip for each kind of tile unit that the `device` fixture leaves out.
OTHER_CHIPS = ("gfx90a", "gfx1201", "gfx1030", "gfx906")
OTHER_CHIPS += tuple(pytest.param(chip, marks=pytest.mark.slow) for chip in ("gfx908", "gfx950"))
TYPES = (xp.float16, xp.bfloat16, xp.int8, xp.float32)
#: The k of the products here: a whole number of tiles for every type.
K = 32

# Every kernel takes (Out* out, const T* in), and one wave runs it.
_DECLARATIONS = """
using Tiles = Tile<T>;
using Sums = Tiles::Accumulator;
using Left = Tiles::Left;
using Right = Tiles::Right;

// The `which`-th 16 x 32 matrix of the input, from column k on.
template <class F> RA_DEVICE F operand(const T* in, int which, int k) {
  return make_fragment<F>([=](int row, int column) {
    return in[(which * 16 + row) * 32 + k + column];
  });
}

RA_DEVICE Sums product(const T* in) {
  Sums sums = {};
  for (int k = 0; k < 32; k += Tiles::DEPTH)
    Tiles::multiply_add(sums, operand<Left>(in, 0, k), operand<Right>(in, 1, k));
  return sums;
}

template <class F> RA_DEVICE void scatter(Out* out, int pitch, const F& fragment) {
  const auto elements = bit_cast<typename F::Elements>(fragment);
  for (int i = 0; i < F::ROWS; ++i) {
    for (int j = 0; j < F::COLUMNS; ++j) {
      const Coords at = F::coords(i, j);
      out[at.row * pitch + at.column] = cast<Out>(elements[F::place(i, j)]);
    }
  }
}
"""
_BODIES = {
    "product": "scatter(out, 16, product(in));",
    "store": """
      store_fragment<true>(out, 16, 13, 8, product(in));
      store_fragment<false>(out + 256, 16, 5, 11, product(in));""",
    "row_reduce": """
      const Sums sums = product(in);
      const auto most = row_reduce(sums, [](Out a, Out b) { return greater(a, b); });
      const auto total = row_reduce(sums, [](Out a, Out b) { return a + b; });
      // Every lane reports its own results, at each element that it holds.
      for (int i = 0; i < Sums::ROWS; ++i) {
        for (int j = 0; j < Sums::COLUMNS; ++j) {
          const Coords at = Sums::coords(i, j);
          out[at.row * 16 + at.column] = most[i];
          out[256 + at.row * 16 + at.column] = total[i];
        }
      }""",
    "to_operand": """
      const Sums first = product(in);
      Sums second = {};
      RA_UNROLL for (int k = 0; k < TILE; k += Tiles::DEPTH)
        Tiles::multiply_add(second, Tiles::to_operand(first, k), operand<Right>(in, 2, k));
      scatter(out, 16, second);""",
    "loads": """
      __shared__ Panel<T, 48, 96> panel;
      for (int e = threadIdx.x; e < 48 * 96; e += TILE_LANES) *panel.at(e / 96, e % 96) = in[e];
      await_rounds<0>();
      for (int k = 0; k < 32; k += Tiles::DEPTH) {
        scatter(out + k, 32, load_fragment<Left>(panel, 16, 64 + k));
        scatter(out + 512 + k, 32, load_fragment<Right>(panel, 32, 32 + k));
        scatter(out + 1024 + k, 32, load_transposed<Left>(panel, 16 + k, 80));
        scatter(out + 1536 + k, 32, load_transposed<Right>(panel, k, 16));
      }""",
    "woven": """
      // Both panels have k down their columns, so a chip with matrix instructions weaves them.
      using F = Factor<T, i32, true, true>;
      using Block = Blocking<32, 64, 64 / sizeof(T), 1, 1, 2, false>;
      multiply_block<Block, true>(out, 64, F{in, 1, 96}, F{in + 32, 1, 96}, 32, 48, 41);""",
    "staging": """
      using Wider = Panel<T, 21, 48>;
      using Narrow = Panel<T, 21, 16>;
      __shared__ Wider wider;
      __shared__ Narrow narrow;
      Stager<Wider, TILE_LANES, true> in_vectors;
      Stager<Narrow, TILE_LANES, false> in_elements;
      in_vectors.start(wider, Window<T, i32>{in + 16, 96, 1, 19, 32});
      in_elements.start(narrow, Window<T, i64>{in + 47 * 96 + 1, -96, 3, 100, 13});
      close_round();
      in_vectors.finish(wider);
      in_elements.finish(narrow);
      await_rounds<0>();
      for (int e = threadIdx.x; e < 21 * 64; e += TILE_LANES) {
        const int row = e / 64, column = e % 64;
        out[e] = cast<Out>(column < 48 ? *wider.at(row, column) : *narrow.at(row, column - 48));
      }""",
}


def sum_type(dtype):
    return xp.int32 if dtype == xp.int8 else xp.float32


@functools.cache
def kernel(target, dtype, body):
    names = dtypes.C_TYPES[dtype], dtypes.C_TYPES[sum_type(dtype)]
    return Kernel(
        name="tiles",
        family="array/matmul.hip",
        params=parse_params("Out* out, const T* in"),
        body=body,
        threads=target.block_threads(target.wave),
        declarations="using T = {};\nusing Out = {};\n".format(*names) + _DECLARATIONS,
        cooperative=not target.serial,
    )


def run(device, body, host, shape):
    """The kernel's output, which starts as all -1."""
    given = xp.asarray(host, device=device)
    out = xp.asarray(np.full(shape, -1, sum_type(host.dtype)), device=device)
    start = device.prepare(Launch(kernel(device.target, host.dtype, body), (1, 1, 1), {}, 0))
    launch(start, [given], [out])
    return out


def whole_numbers(shape, dtype):
    """Small enough that every sum is exact, in any order."""
    if dtype == xp.int8:
        return random_array(shape, dtype)
    return np.random.default_rng(1).integers(-40, 41, shape).astype(dtype)


def matrices(dtype):
    """Three matrices of 16 x K, and the first times the second's transpose."""
    host = whole_numbers((3, 16, K), dtype)
    a, b, _ = host.astype(sum_type(dtype))
    return host, a @ b.T


def check_product(device, dtype):
    host, product = matrices(dtype)
    assert_same(run(device, _BODIES["product"], host, (16, 16)), product)


def check_store(device, dtype):
    host, product = matrices(dtype)
    expected = np.full((2, 16, 16), -1, product.dtype)
    expected[0, :13, :8], expected[1, :5, :11] = product[:13, :8], product[:5, :11]
    assert_same(run(device, _BODIES["store"], host, expected.shape), expected)


def check_row_reduce(device, dtype):
    host, product = matrices(dtype)
    rows = np.stack([product.max(axis=1), product.sum(axis=1, dtype=product.dtype)])
    expected = np.broadcast_to(rows[..., None], (2, 16, 16))
    assert_same(run(device, _BODIES["row_reduce"], host, expected.shape), expected)


def check_to_operand(device, dtype):
    host, product = matrices(dtype)
    rounded = exact(product.astype(dtype))
    assert dtype == xp.float32 or (rounded != product).any()
    expected = (rounded @ exact(host[2, :, :16]).T).astype(np.float32)
    assert_same(run(device, _BODIES["to_operand"], host, (16, 16)), expected)


def check_loads(device, dtype):
    host = random_array((48, 96), dtype)
    parts = [host[16:32, 64:], host[32:, 32:64], host[16:, 80:].T, host[:32, 16:32].T]
    expected = np.stack(parts).astype(sum_type(dtype))
    assert_same(run(device, _BODIES["loads"], host, expected.shape), expected)


def check_woven(device, dtype):
    host = whole_numbers((48, 96), dtype)
    wide = host.astype(sum_type(dtype))
    expected = np.full((32, 64), -1, wide.dtype)
    expected[:, :48] = wide[:41, :32].T @ wide[:41, 32:80]
    assert_same(run(device, _BODIES["woven"], host, expected.shape), expected)


def check_staging(device, dtype):
    host = random_array((48, 96), dtype)
    expected = np.zeros((21, 64), sum_type(dtype))
    expected[:19, :32] = host[:19, 16:48]
    expected[:, 48:61] = host[::-1, 1::3][:21, :13]
    assert_same(run(device, _BODIES["staging"], host, expected.shape), expected)


CHECKS = [
    (name, dtype) for name in _BODIES for dtype in TYPES if (name, dtype) != ("to_operand", xp.int8)
]
each_check = pytest.mark.parametrize(("name", "dtype"), CHECKS, ids=str)


def check(device, name, dtype):
    device.kernels.load_together(
        kernel(device.target, each, _BODIES[body]) for body, each in CHECKS
    )
    globals()[f"check_{name}"](device, dtype)


@each_check
def test_primitive(device, name, dtype):
    check(device, name, dtype)


@each_check
@pytest.mark.parametrize("chip", OTHER_CHIPS)
def test_primitive_on_other_chips(chip, name, dtype):
    check(xp.Device(f"cpu:{chip}"), name, dtype)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chip", "instruction", "exchanges"),
    [
        ("gfx908", "v_mfma", False),
        ("gfx90a", "v_mfma", False),
        ("gfx942", "v_mfma", False),
        ("gfx1201", "v_wmma", False),
        ("gfx1100", "v_wmma", True),
        ("gfx1030", "v_dot2", True),
        ("gfx906", "v_fma", True),
    ],
)
def test_primitives_compile_and_to_operand_stays_in_its_lane(chip, instruction, exchanges):
    compiler = HipCompiler(chip)
    kernels = {each: kernel(compiler.target, each[1], _BODIES[each[0]]) for each in CHECKS}
    code = CodeObject(compile_kernels(compiler, list(kernels.values())))
    text = [each.text for each in instructions(code, kernels["to_operand", xp.float16].symbol)]
    assert any(line.startswith(instruction) for line in text)
    assert any("permute" in line or "permlane" in line for line in text) == exchanges


# For each builtin: the elements of an operand in a lane, the k of element e in lane group g, and
# likewise the row of the result. From AMD's matrix instruction calculator.
_HARDWARE = {
    "gfx942": ("mfma_f32_16x16x16f16", 4, lambda g, e: 4 * g + e, lambda g, e: 4 * g + e),
    "gfx1100": ("wmma_f32_16x16x16_f16_w32", 16, lambda g, e: e + 0 * g, lambda g, e: 2 * e + g),
    "gfx1201": (
        "wmma_f32_16x16x16_f16_w32_gfx12",
        8,
        lambda g, e: 8 * (e // 4) + 4 * g + e % 4,
        lambda g, e: 8 * g + e,
    ),
}


def registers(chip, a, b):
    """What each lane holds of A and of B."""
    _, count, k_of, _ = _HARDWARE[chip]
    lane = np.arange(xp.Device(f"cpu:{chip}").wave_size)[:, None]
    k = k_of(lane // 16, np.arange(count))
    return np.stack([a[lane % 16, k], b[k, lane % 16]], axis=1)


def call_builtin(chip, held, like=None):
    """The registers that `chip` gives for the float16 builtin of the chip `like`, or its own."""
    name, count, _, _ = _HARDWARE[like or chip]
    device = xp.Device(f"cpu:{chip}")
    body = f"""
      const auto* held = reinterpret_cast<const Native<f16, {count}>*>(in) + 2 * threadIdx.x;
      reinterpret_cast<Native<f32, 256 / WAVE>*>(out)[threadIdx.x] =
          __builtin_amdgcn_{name}(held[0], held[1], {{}}{", 0, 0, 0" * name.startswith("mfma")});"""
    return run(device, body, held, (device.wave_size, 256 // device.wave_size))


@pytest.mark.parametrize("chip", _HARDWARE)
def test_builtins_have_the_hardware_layout(chip):
    a, b = whole_numbers((2, 16, 16), xp.float16)
    result = call_builtin(chip, registers(chip, a, b))
    lane = np.arange(result.shape[0])[:, None]
    rows = _HARDWARE[chip][3](lane // 16, np.arange(result.shape[1]))
    assert_same(result, (a.astype(np.float32) @ b.astype(np.float32))[rows, lane % 16])


@pytest.mark.parametrize("operand", [0, 1])
@pytest.mark.parametrize("lane", [3, 31])
def test_gfx11_refuses_half_waves_that_differ(operand, lane):
    held = registers("gfx1100", *whole_numbers((2, 16, 16), xp.float16))
    held[lane, operand, 15] += 1
    with pytest.raises(xp.DeviceError, match="half-waves of a gfx11 WMMA operand differ"):
        call_builtin("gfx1100", held)


def test_a_chip_lacks_the_builtins_of_others():
    with pytest.raises(xp.CompileError, match="wmma_f32_16x16x16_f16_w32"):
        call_builtin("gfx1201", np.zeros((32, 2, 16), np.float16), like="gfx1100")


def test_emulation_spoils_a_panel_that_is_being_staged():
    body = """
      __shared__ Panel<T, 8, 4> panel;
      Stager<Panel<T, 8, 4>, WAVE, false> stager;
      panel.elements[threadIdx.x] = 7;
      __syncthreads();
      stager.start(panel, Window<T, i32>{in, 4, 1, 8, 4});
      __syncthreads();
      out[threadIdx.x] = panel.elements[threadIdx.x];"""
    early = run(xp.Device("cpu:gfx1100"), body, np.ones(32, np.float32), (32,))
    assert np.isnan(early.get()).all()
