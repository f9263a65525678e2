"""Bit generators, `spawn`, `RandomState` and the state that the older functions share."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import rocarray as xp
from rocarray.random import shared
from tests.random.test_random import assert_even
from tests.support import assert_same, run_python

default_rng = xp.random.default_rng


@pytest.fixture(autouse=True)
def own_shared_state():
    before = xp.random.get_random_state()
    xp.random.set_random_state(xp.random.RandomState())
    with xp.Device("cpu"):
        yield
    xp.random.set_random_state(before)


def first_draws(seed):
    return default_rng(seed).random(4).get()


@pytest.mark.parametrize("name", ["", "Generator", "RandomState"])
def test_numpys_names_are_there_with_its_parameters(name):
    ours, numpys = (getattr(each, name, each) for each in (xp.random, np.random))
    for member in getattr(numpys, "__all__", dir(numpys)):
        if member.startswith("_"):
            continue
        mine, theirs = getattr(ours, member), getattr(numpys, member)
        if hasattr(theirs, "__code__") and member not in ("rand", "randn", "ranf", "sample"):
            wanted = list(inspect.signature(theirs).parameters)
            assert list(inspect.signature(mine).parameters)[: len(wanted)] == wanted, member


def test_a_bit_generator_is_the_stream_of_its_seed():
    bits = xp.random.XORWOW(7)
    rngs = xp.random.Generator(bits), default_rng(bits)
    assert rngs[0].bit_generator is bits
    assert_same(xp.concat([rng.random(2) for rng in rngs]), first_draws(7))
    assert_same(xp.random.PCG64(7).random_raw(4) >> 11, np.uint64(first_draws(7) * 2**53))
    assert bits.random_raw(4, output=False) is None
    assert (
        default_rng(7).bytes(9) == default_rng(7).integers(256, size=9, dtype="B").get().tobytes()
    )


def test_a_state_can_be_kept_and_put_back():
    rng = default_rng(1)
    rng.gamma(2, size=5)
    state, far = rng.bit_generator.state, default_rng(rng.bit_generator.jumped())
    expected = rng.poisson(30, 5).get()
    other = default_rng()
    other.bit_generator.state = state
    assert_same(other.poisson(30, 5), expected)
    assert not set(far.random(99).tolist()) & set(default_rng(1).random(999).tolist())
    with pytest.raises(ValueError, match="NumPy's states"):
        other.bit_generator.state = np.random.PCG64().state
    with pytest.raises(ValueError, match="NumPy's states"):
        xp.random.set_state(np.random.get_state())


def test_spawn_follows_the_seed_sequence():
    rng = default_rng(3, device="cpu:gfx1201")
    children = rng.spawn(2) + pickle.loads(pickle.dumps(rng)).spawn(1)
    for child, seed in zip(children, np.random.SeedSequence(3).spawn(3), strict=True):
        assert child.bit_generator.state == default_rng(seed).bit_generator.state
        assert child.random(0).device == xp.Device("cpu:gfx1201")
    with pytest.raises(RuntimeError, match=r"spawn: .* before the capture"), xp.Graph():
        rng.spawn(1)


@pytest.mark.parametrize("axis", [0, -1, None])
def test_permuted_shuffles_each_line_by_itself(axis):
    host = np.arange(3000).reshape((3, 1000) if axis == 0 else (1000, 3))
    x = xp.asarray(host)
    result = default_rng(1).permuted(x, axis=axis).get()
    assert_same(x, host)
    np.testing.assert_array_equal(np.sort(result, axis).reshape(host.shape), host)
    assert_even(np.argsort(result.T if axis == 0 else result), 6)
    assert default_rng(1).permuted(x, axis=axis, out=x) is x
    assert_same(x, result)


def test_random_state_draws_what_a_generator_does():
    state, rng = xp.random.RandomState(2), default_rng(2)
    assert_same(state.rand(2, 3, dtype=xp.float32), rng.random((2, 3), xp.float32).get())
    assert_same(state.randn(3), rng.standard_normal(3).get())
    assert_same(state.randint([1, 5], 9), rng.integers([1, 5], 9).get())
    assert_same(state.random_integers(6, size=50), rng.integers(1, 7, 50).get())
    assert_same(state.tomaxint(3), rng.integers(2**63, size=3).get())
    assert_same(state.uniform(3, 1, 4), 3 - 2 * rng.random(4).get())
    for twin in (copy.copy(state), pickle.loads(pickle.dumps(state))):
        assert_same(twin.random_sample(3), copy.deepcopy(rng).random(3).get())
    state.seed(xp.asarray([1, 2]))
    assert_same(default_rng(state).random(4), first_draws([1, 2]))
    assert state.get_state()["state"]["counter"] == 2


def test_the_older_functions_and_their_graphs_follow_the_shared_state():
    with xp.Graph() as graph:
        result = xp.random.rand(4)
    state = xp.random.RandomState(5)
    xp.random.set_random_state(state)
    assert xp.random.get_random_state() is state
    kept = xp.random.get_state()
    assert_same(pickle.loads(pickle.dumps(xp.random.rand))(4), first_draws(5))
    xp.random.set_state(kept)
    graph.launch()
    assert_same(result, first_draws(5))
    xp.random.set_bit_generator(bits := xp.random.Philox(6))
    assert xp.random.get_bit_generator() is bits
    assert_same(xp.random.ranf(4), first_draws(6))
    with pytest.raises(TypeError, match=r"rocarray\.random\.RandomState"):
        xp.random.set_random_state(np.random.RandomState())


def test_cupys_variable_seeds_the_shared_state(monkeypatch):
    script = "import rocarray as xp; print(xp.random.get_state())"
    assert run_python(script, CUPY_SEED="6").stdout == f"{default_rng(6).bit_generator.state}\n"
    monkeypatch.setenv("CUPY_SEED", "six")
    with pytest.raises(ValueError, match="CUPY_SEED must be"):
        shared.new_state()
