"""Each rule fires on a kernel that breaks it, and no other rule does."""

import dataclasses
import struct

import pytest

from rocarray.backends.errors import CompileError
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.ir.kernel import Kernel, parse_params
from rocarray.tools.case import Case
from rocarray.tools.catalogue import Entry
from tests.audit import audit
from tests.audit.rules import RULES

pytestmark = pytest.mark.slow

ARCHES = ("gfx942", "gfx1100", "gfx1201")
COPY = "out[threadIdx.x] = in[threadIdx.x];"
WIDE_COPY = "store_vector(out + threadIdx.x * 4, load_vector<4>(in + threadIdx.x * 4));"
IN_FLOAT64 = "out[threadIdx.x] = in[threadIdx.x] * 0.1;"
# Every value is loaded before the fence and stored after it, so all are live at once.
MANY_VALUES = """f32 held[260];
  RA_UNROLL for (int i = 0; i < 260; ++i) held[i] = in[threadIdx.x + 1024 * i];
  asm volatile("" ::: "memory");
  RA_UNROLL for (int i = 0; i < 260; ++i) out[threadIdx.x + 1024 * i] = held[i];"""
MANY_SCALARS = """u32 held[120];
  RA_UNROLL for (u32& value : held) asm volatile("s_mov_b32 %0, 1" : "=s"(value));
  RA_UNROLL for (u32 value : held) asm volatile("" :: "s"(value));"""
INDEXED_ARRAY = """f32 held[600];
  RA_NO_UNROLL for (int i = 0; i < 600; ++i) held[i] = in[i];
  out[threadIdx.x] = held[int(out[threadIdx.x])];"""
MATRIX_PRODUCT = """using Halves = _Float16 __attribute__((ext_vector_type({halves})));
  using Sums = f32 __attribute__((ext_vector_type({sums})));
  const Halves a = reinterpret_cast<const Halves*>(in)[threadIdx.x];
  reinterpret_cast<Sums*>(out)[threadIdx.x] = __builtin_amdgcn_{builtin}(a, a, Sums(0){more});"""
MATRIX_BUILTINS = {
    "gfx942": {"builtin": "mfma_f32_16x16x16f16", "halves": 4, "sums": 4, "more": ", 0, 0, 0"},
    "gfx1100": {"builtin": "wmma_f32_16x16x16_f16_w32", "halves": 16, "sums": 8, "more": ""},
    "gfx1201": {"builtin": "wmma_f32_16x16x16_f16_w32_gfx12", "halves": 8, "sums": 8, "more": ""},
}


def through_shared(count):
    return f"""__shared__ f32 held[{count}];
  held[int(in[threadIdx.x])] = 1;
  __syncthreads();
  out[threadIdx.x] = held[threadIdx.x];"""


def entry(name, body, *expects, tuned=False, may_use_float64=False, kind=Kernel, **changes):
    params = parse_params(changes.pop("params", "f32* out, const f32* in"))
    kernel = kind(name, "array/elementwise.hip", params, body, 256, expects=frozenset(expects))
    case = Case(name, (), print, tuned=tuned)
    return Entry(dataclasses.replace(kernel, **changes), [case], may_use_float64)


class Unaligned(Kernel):
    """The host forgets the padding before a pointer."""

    offsets = (0, 4, 12)


class PackedWithoutPadding(Kernel):
    """The offsets are right, and the packer ignores them."""

    def packer(self, count=None):
        return struct.Struct("=iQQ4x")


def samples(arch):
    """Entries, each with the rules that it breaks."""
    padded = "i32 n, f32* out, const f32* in"
    callee = "__device__ __attribute__((noinline)) f32 tenth(f32 x) { return x * 0.1; }\n"
    call = "out[threadIdx.x] = tenth(in[threadIdx.x]);"
    return [
        (entry("plain", COPY, params=padded, tuned=True), set()),
        (entry("vector_spills", MANY_VALUES, threads=1024, tuned=True), {"spills", "scratch"}),
        (entry("scalar_spills", MANY_SCALARS, tuned=True), {"spills"}),
        (entry("spills_without_target", MANY_VALUES, threads=1024), set()),
        (entry("indexed_array", INDEXED_ARRAY, tuned=True), {"scratch"}),
        (entry("all_shared_memory", through_shared(16384)), set()),
        (entry("double_constant", IN_FLOAT64), {"float64"}),
        (entry("double_in_callee", call, declarations=callee), {"float64"}),
        (entry("double_by_design", IN_FLOAT64, may_use_float64=True), set()),
        (entry("narrow", COPY, "wide_loads"), {"wide_loads"}),
        (entry("wide", WIDE_COPY, "wide_loads"), set()),
        (entry("no_product", COPY, "matrix"), {"matrix"}),
        (entry("product", MATRIX_PRODUCT.format(**MATRIX_BUILTINS[arch]), "matrix"), set()),
        (entry("unaligned", COPY, params=padded, kind=Unaligned), {"arguments"}),
        (entry("unpadded", COPY, params=padded, kind=PackedWithoutPadding), {"arguments"}),
        (entry("wider", COPY, params=padded, declarations="using i32 = i64;\n"), {"arguments"}),
    ]


def broken_rules(kernels):
    return {fault.rule for fault in audit.faults(kernels)}


@pytest.mark.parametrize("arch", ARCHES)
def test_rules_fire_on_bad_kernels_alone(arch):
    entries, expected = zip(*samples(arch), strict=True)
    kernels = audit.build(HipCompiler(arch), entries)
    general = {rule.__name__ for rule in RULES}  # a kernel that spills also waits needlessly
    found = {each.entry.kernel.name: broken_rules([each]) & general for each in kernels}
    assert found == dict(zip((each.kernel.name for each in entries), expected, strict=True))


@pytest.mark.parametrize("arch", ARCHES)
def test_70_kilobytes_of_shared_memory_do_not_compile(arch):
    with pytest.raises(CompileError, match=r"local memory \(71680\) exceeds limit \(65536\)"):
        audit.build(HipCompiler(arch), [entry("greedy", through_shared(17920))])


def test_shared_memory_beyond_the_chip_fails_where_a_compiler_allows_it():
    (kernel,) = audit.build(HipCompiler("gfx942"), [entry("full", through_shared(16384))])
    assert kernel.shared_bytes == 65536
    kernel.metadata[".group_segment_fixed_size"] += 4
    assert broken_rules([kernel]) == {"shared_memory"}


def test_a_target_with_the_wrong_wave_size_fails():
    compiler = HipCompiler("gfx942")
    compiler.target = dataclasses.replace(compiler.target, wave=32)
    assert broken_rules(audit.build(compiler, [entry("plain", COPY)])) == {"wave_size"}


def test_a_kernel_without_its_launch_bound_fails():
    unbounded = "#undef __launch_bounds__\n#define __launch_bounds__(threads)\n"
    kernels = audit.build(HipCompiler("gfx942"), [entry("plain", COPY, declarations=unbounded)])
    assert broken_rules(kernels) == {"launch_bound"}
