"""The inner loop is found and measured, and each rule of speed fails a kernel that breaks it."""

import pytest

from rocarray.backends.hip.bindings import runtime_version
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.ir.target import amd_target
from rocarray.tools import catalogue
from tests.audit import audit, speed
from tests.audit.disassembly import Instruction
from tests.audit.inner_loop import InnerLoop, loads_left, moved_bytes
from tests.audit.test_rules import broken_rules, entry


def assembled(text):
    """Instructions of one word each, from lines and labels that semicolons part."""
    lines, labels = [], {}
    for line in map(str.strip, text.split(";")):
        if line.endswith(":"):
            labels[line[:-1]] = len(lines)
        else:
            lines.append(line)
    for at, line in enumerate(lines):
        if (label := line.split()[-1]) in labels:
            lines[at] = line.replace(label, str((labels[label] - at - 1) % 2**16))
    return [Instruction(4 * at, 4, line) for at, line in enumerate(lines)]


def loop_of(body):
    text = f"s_nop 0; AGAIN:; {body}; s_cbranch_scc1 AGAIN; s_endpgm"
    return InnerLoop(assembled(text), ("v_mfma_",))


WIDE_LOAD = "global_load_dwordx4 v[4:7], v[0:1], off"
PRODUCT = "v_mfma_f32_16x16x16_f16 v[8:11], v[20:21], v[22:23], v[8:11]"
WAIT = "s_waitcnt vmcnt(0)"


@pytest.mark.parametrize(
    ("mnemonic", "size"),
    [
        *(("global_load_dwordx4", 16), ("global_store_dword", 4), ("global_load_ushort", 2)),
        *(("global_load_sbyte", 1), ("global_store_short_d16_hi", 2), ("global_load_b96", 12)),
        *(("global_load_d16_hi_u8", 1), ("flat_store_b64", 8), ("ds_load_b128", 0)),
    ],
)
def test_an_access_has_its_size(mnemonic, size):
    assert moved_bytes(Instruction(0, 4, f"{mnemonic} v0, v1")) == size


@pytest.mark.parametrize(
    ("text", "left"),
    [
        *(("s_waitcnt vmcnt(3) lgkmcnt(0)", 3), ("s_waitcnt lgkmcnt(0)", None)),
        *(("s_wait_loadcnt 0xe", 14), ("s_wait_loadcnt_dscnt 0x301", 3), ("s_wait_dscnt 0", None)),
    ],
)
def test_a_wait_leaves_loads_in_flight(text, left):
    assert loads_left(Instruction(0, 4, text)) == left


def test_the_cost_leaves_out_the_code_for_an_edge():
    edge = "global_load_dword v4, v[0:1], off; s_nop 0; s_nop 0"
    loop = loop_of(f"{WIDE_LOAD}; s_cbranch_scc0 OVER; {edge}; OVER:; {WIDE_LOAD}; s_nop 0")
    assert (loop.multiplies, loop.cost) == (False, 5 / 2)


def test_products_are_counted_in_their_own_loop_and_judged_with_its_loads():
    steps = f"STEP:; {PRODUCT}; s_nop 0; {PRODUCT}; s_cbranch_scc1 STEP"
    loop = loop_of(f"{WIDE_LOAD}; {WAIT}; s_barrier; {steps}; ds_write_b128 v2, v[4:7]")
    assert (loop.multiplies, loop.cost) == (True, 4 / 2)
    assert [each.text for each in loop.early_waits()] == [WAIT]


@pytest.mark.parametrize(
    ("between", "early"), [("s_barrier", 1), ("; ".join([PRODUCT] * 8), 1), (PRODUCT, 0)]
)
def test_a_wait_is_early_if_much_comes_before_the_use(between, early):
    use = "v_mov_b32_e32 v20, v7"
    assert len(loop_of(f"{WIDE_LOAD}; {WAIT}; {between}; {use}").early_waits()) == early
    assert not loop_of(f"{WIDE_LOAD}; {between}; {WAIT}; {use}").early_waits()


@pytest.mark.parametrize(("address", "serial"), [("v[2:3]", 1), ("v[6:7]", 0)])
def test_a_load_that_needs_the_last_one_must_wait(address, serial):
    loop = loop_of(f"{WIDE_LOAD}; {WAIT}; global_load_dwordx4 v[12:15], {address}, off")
    assert len(loop.serial_waits()) == serial


@pytest.mark.parametrize(
    ("tested", "guarded", "divergent"),
    [
        ("v30", "v_mov_b32 v9, 0", 1),
        ("v31", "v_mov_b32 v9, 0", 0),
        ("v30", "global_store_b32 v[0:1], v9, off", 0),
    ],
    ids=["by a value", "by an index", "around a store"],
)
def test_a_branch_diverges_by_a_loaded_value(tested, guarded, divergent):
    both = "v_dual_mov_b32 v30, v4 :: v_dual_mov_b32 v31, v0"
    mask, meet = f"v_cmpx_lt_i32_e32 0, {tested}", "s_or_b32 exec_lo, exec_lo, s0"
    loop = loop_of(f"{WIDE_LOAD}; {WAIT}; {both}; {mask}; {guarded}; {meet}")
    assert len(loop.divergent_branches()) == divergent


@pytest.mark.parametrize("key", speed.LENGTHS)
def test_each_limit_names_a_kernel_with_a_speed_target(key):
    name, case_name = key
    cases = [case for case in catalogue.all_cases() if case.name == case_name and case.tuned]
    for arch in speed.LENGTHS[key]:
        assert name in [each.kernel.name for each in catalogue.entries(amd_target(arch), cases)]


EACH_ROW = "RA_NO_UNROLL for (int i = threadIdx.x; i < n; i += 256) {{ {} }}"
BRANCHING = "const f32 x = in[i]; out[i] = x > 0 ? 1 / sqrtf(x) / (x + 3) : x;"
ONE_BY_ONE = "RA_UNROLL for (int e = 0; e < 8; ++e) out[i + e * n] = in[i + e * n];"
ALL_AT_ONCE = """f32 held[8];
  RA_UNROLL for (int e = 0; e < 8; ++e) held[e] = in[i + e * n];
  RA_UNROLL for (int e = 0; e < 8; ++e) out[i + e * n] = held[e];"""
PREFETCH = """__shared__ f32 staged[256];
  f32 next = in[threadIdx.x], sum = 0;
  RA_NO_UNROLL for (int i = 1; i < n; ++i) {{
    staged[threadIdx.x] = next;
    next = in[i * 256 + threadIdx.x];
    {barrier};
    sum += staged[255 - threadIdx.x];
    sync_shared();
  }}
  out[threadIdx.x] = sum + next;"""
SHUFFLED = "out[threadIdx.x] = __shfl_xor(in[threadIdx.x], 1);"
MOVED = "out[threadIdx.x] = shuffle_xor(in[threadIdx.x], 1);"


def samples(arch):
    """Entries, each with the rules that it breaks."""

    def timed(name, body, tuned=True, **changes):
        params = "f32* out, const f32* in, i32 n"
        return entry(
            name, body, params=params, tuned=tuned, headers=("target/barrier.h",), **changes
        )

    # CDNA's __syncthreads() lets loads pass; only there must the test ask for the wait.
    waiting = "__syncthreads()" if arch.startswith("gfx1") else "__threadfence(); __syncthreads()"
    return [
        (timed("branching", EACH_ROW.format(BRANCHING)), {"divergent_branch"}),
        (timed("branching_without_target", EACH_ROW.format(BRANCHING), tuned=False), set()),
        (timed("selecting", EACH_ROW.format("out[i] = in[i] > 0 ? in[i] : 1;")), set()),
        (timed("one_by_one", EACH_ROW.format(ONE_BY_ONE)), {"needless_wait"}),
        (timed("all_at_once", EACH_ROW.format(ALL_AT_ONCE)), set()),
        (timed("lost_prefetch", PREFETCH.format(barrier=waiting)), {"needless_wait"}),
        (timed("prefetch", PREFETCH.format(barrier="sync_shared()")), set()),
        (timed("shuffled", SHUFFLED, family="array/rows.hip"), {"lane_exchange"}),
        (timed("moved", MOVED, family="array/rows.hip"), set()),
    ]


@pytest.fixture
def new_hiprtc():
    if runtime_version() < speed.FIRST_VERSION:
        pytest.skip("the rules of speed are for ROCm 7's code: use $ROCARRAY_TEST_NEW_PYTHON")


@pytest.mark.slow
@pytest.mark.parametrize("arch", speed.CHIPS)
def test_rules_fire_on_slow_kernels_alone(arch, new_hiprtc):
    entries, expected = zip(*samples(arch), strict=True)
    kernels = audit.build(HipCompiler(arch), entries)
    found = {each.entry.kernel.name: broken_rules([each]) for each in kernels}
    assert found == dict(zip((each.kernel.name for each in entries), expected, strict=True))


@pytest.mark.slow
def test_one_instruction_too_many_fails(new_hiprtc, monkeypatch):
    (kernel,) = audit.build(HipCompiler("gfx942"), [entry("plain", "*out = *in;", tuned=True)])
    for spare, broken in (0, set()), (-1, {"length"}):
        limits = {("plain", "plain"): {"gfx942": len(kernel.instructions) + spare}}
        monkeypatch.setattr(speed, "LENGTHS", limits)
        assert broken_rules([kernel]) == broken
