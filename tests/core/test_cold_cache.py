"""How many compiles a program waits for on an empty cache, and how it comes by its own kernels."""

import re

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends import disk_cache
from rocarray.core import missing, policy
from rocarray.runtime import background
from rocarray.runtime.device import Device
from rocarray.tools.bench import programs
from tests.support import assert_same, random_array, run_python

MAPS, REDUCTIONS = ["interpret_common"], ["interpret_reduce_common"]


@pytest.fixture
def waits(fresh, tmp_path, monkeypatch):
    """The names of the kernels in each compile that this process waits for."""
    xp.evaluate(xp.ones(1))  # the cpu device's own runtime is no kernel
    found, compiler = [], type(fresh.backend.compiler)
    compile_now = compiler.compile

    def compile_and_note(own, text):
        found.append(re.findall(r"namespace ra::in_(\w+)_\w+ ", text))
        return compile_now(own, text)

    monkeypatch.setattr(compiler, "compile", compile_and_note)
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path))
    missing._latest.clear()
    with Device.over(fresh.name, fresh.backend), xp.fusion.mode("auto"):
        yield found


@pytest.fixture
def no_background(monkeypatch):
    """The kernels that were asked for, none of which arrives."""
    asked = []
    monkeypatch.setattr(background, "request", lambda _, kernels: asked.append(kernels))
    return asked


def loaded():
    return {symbol.rpartition("_")[0] for symbol in xp.Device().kernels._modules}


def statistics(xp, x):
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    z[1:-1] = (z[2:] + z[:-2]) / 2
    return [
        xp.where(z > 0, xp.exp(-z), xp.sin(z) ** 2).sum(),
        (z.astype(xp.float32).T * xp.arange(len(z))).max(axis=1),
        xp.clip(z * 50, 0, 255).astype(xp.uint8)[::-1],
        (z[:, 0] < z[:, 1]).sum() % 7,
        xp.tril(z[:6]).argmin(),
    ]


def chain(x):
    """One statement, with more numbers than a kernel for AMD takes."""
    for step in range(24):
        x = x * 0.5 + step
    return x


def test_small_statements_share_two_kernels_and_give_their_own_kernels_bits(waits, no_background):
    x = xp.asarray(random_array((3000, 6), "f8"))
    interpreted = [each.get() for each in statistics(xp, x)]
    assert (sorted(name for each in waits for name in each), no_background) == (
        MAPS + REDUCTIONS,
        [],
    )
    with xp.fusion.mode("always"):
        for got, own in zip(interpreted, statistics(xp, x), strict=True):
            assert_same(own, got)


def test_a_small_statement_waits_once_however_long(waits, no_background):
    host = random_array(100, "f8")
    assert_same(chain(xp.asarray(host)).max(), chain(host).max())
    assert waits == [MAPS + REDUCTIONS]


def test_a_large_statement_waits_once_for_all_its_kernels(waits):
    host = random_array(max(policy.COMPILED_ELEMENTS), "f8")
    assert_same(chain(xp.asarray(host)).max(), chain(host).max())
    assert len(waits) == 1
    assert len(waits[0]) > 1  # the merge of its splits, at least
    assert not {*MAPS, *REDUCTIONS} & loaded()


@pytest.mark.parametrize("size", [250, 2**17, 2**18, 2**20])
def test_black_scholes_waits_twice_at_most(waits, no_background, size):
    case = next(each for each in programs.cases(4 * size) if each.name == "Black-Scholes")
    inputs = case.draw()
    prices = [each.get() for each in case.function(xp, *map(xp.asarray, inputs))]
    assert case.worst_error(prices, case.expected(inputs)) <= 1
    assert 1 <= len(waits) <= 2


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, x: xp.sort(xp.asarray(np.tile(x, 9))),
        lambda xp, x: xp.asarray(x)[xp.asarray(x > 0)],
    ],
    ids=["a sort's passes", "a mask's count and selection"],
)
def test_kernels_that_follow_each_other_share_a_compile(waits, program):
    host = random_array(1000, "f4")
    assert_same(program(xp, host), program(np, host))
    assert len(waits) == 1
    assert len(waits[0]) > 1


def test_a_rare_set_is_built_for_the_second_statement_that_needs_it(waits, no_background):
    host = random_array(50, "i2")
    for name in ("add", "multiply", "maximum", "bitwise_xor"):
        assert_same(getattr(xp, name)(xp.asarray(host), 7), getattr(np, name)(host, 7))
    assert waits == [["add_i16"], ["interpret_i16"]]


def step(x):
    largest = int(xp.max((x * 3 + 1) * 5))  # an `assert` would keep the temporaries
    assert largest == 20


def test_a_statement_that_runs_often_gets_its_kernel_with_no_wait(waits):
    x = xp.asarray(np.ones(100, "i4"))
    for _ in range(policy.HOT_RUNS + 1):
        step(x)
    assert background.wait()
    step(x)
    assert "multiply_add_max_i32" in loaded()
    assert waits == [MAPS + REDUCTIONS]


def test_waiting_builds_the_latest_statements_for_this_process_and_the_next(waits):
    def both():
        step(x := xp.asarray(np.ones(100, "i4")))
        assert (x - 2).tolist() == [-1] * 100

    both()
    assert xp.fusion.wait()
    both()
    assert {"multiply_add_max_i32", "subtract_i32"} <= loaded()
    assert not xp.fusion.wait()
    with Device.over(xp.Device().name, xp.Device().backend):
        both()
        assert loaded() == {"multiply_add_max_i32", "subtract_i32"}
    assert len(waits) == 1


def test_a_loop_does_not_depend_on_the_background_compiler(waits, no_background, monkeypatch):
    monkeypatch.setattr(policy, "WORTH_WAITING_SECONDS", 40 * policy.LAUNCH_SECONDS)
    x = xp.asarray(np.ones(100, "i4"))
    for _ in range(45):
        step(x)
    assert no_background
    assert waits == [MAPS + REDUCTIONS, ["multiply_add_max_i32"]]


def test_a_loop_asks_the_disk_for_its_kernel_only_once_more(waits, no_background, monkeypatch):
    step(x := xp.asarray(np.ones(100, "i4")))
    reads, read = [], disk_cache.read
    monkeypatch.setattr(disk_cache, "read", lambda name: reads.append(name) or read(name))
    for _ in range(4 * policy.HOT_RUNS):
        step(x)
    assert len(reads) == len(set(reads)) > 0


def test_a_profile_times_a_statements_own_kernel(waits):
    step(x := xp.asarray(np.ones(100, "i4")))
    with xp.profile() as profile:
        step(x)
    assert [each.name for each in profile.launches] == ["multiply_add_max_i32"]


def test_a_script_ends_quietly_while_a_kernel_is_compiling(tmp_path):
    code = """
        import rocarray as xp
        x = xp.ones(8, device='cpu')
        print(sum(float(xp.sum(x * 2 + 1)) for _ in range(20)))
    """
    result = run_python(code, ROCARRAY_FUSE="auto", ROCARRAY_CACHE_DIR=tmp_path)
    assert (result.stdout, result.stderr) == ("480.0\n", "")
