"""rocarray.random: Philox's known answers, exact draws, distributions, and NumPy's interface.

Seeds are fixed, so the statistical tests give the same verdict on every run and every device.
"""

import copy
import itertools
import math
import pickle
import threading

import numpy as np
import pytest

import rocarray as xp
from rocarray.compiler import indexing
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.tools import philox
from tests.support import address_of, assert_close, assert_same, run_python

default_rng = xp.random.default_rng
FLOATS = (xp.float32, xp.float64)
STANDARD = ("random", "standard_normal", "standard_exponential")

# philox4x32 with 10 rounds, from Random123's tests/kat_vectors: counter, key, result.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def run_statement(device, out, params, body, *arguments):
    kernel = Kernel("probe", "array/random.hip", parse_params(params), body, threads=1)
    device.prepare(Launch(kernel, (1, 1, 1), {}, 0))(address_of(out), *arguments)
    return out.get()


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN_ANSWERS)
def test_philox_gives_the_published_answers(device, counter, key, expected):
    low, high, whole_key = (a | b << 32 for a, b in (counter[:2], counter[2:], key))
    params = "u32* out, u64 key, u64 low, u64 high"
    body = "store_vector(out, philox(key, low, high));"
    out = xp.empty(4, dtype=xp.uint32)
    assert tuple(run_statement(device, out, params, body, whole_key, low, high)) == expected
    assert tuple(philox.philox(whole_key, np.array([low], np.uint64), high)[0]) == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_extreme_words_give_finite_draws(device, dtype):
    bits = 8 * dtype.itemsize
    body = (
        f"using T = f{bits}; const auto words = splat<random::DRAWS<T>>(Wrapping<T>(word));"
        "out[0] = random::Uniform<T>::from(words)[0];"
        "out[1] = random::Exponential<T>::from(words)[0];"
        "out[2] = random::Normal<T>::from(words)[0];"
    )
    lowest, highest = (
        run_statement(device, xp.empty(3, dtype=dtype), f"f{bits}* out, u64 word", body, word)
        for word in (0, 2**bits - 1)
    )
    most = (bits + 1) * math.log(2)
    np.testing.assert_allclose(lowest, [0, most, math.sqrt(2 * most)], 2 * np.finfo(dtype).eps)
    assert highest.tolist() == [1 - np.finfo(dtype).epsneg, 0, 0]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("method", STANDARD)
def test_floats_are_those_of_the_reference(device, method, dtype):
    for size in (1, 2, 3, 4, 5, 1023, 200_001):
        draws = getattr(default_rng(size), method)(size, dtype)
        expected = philox.reals(method, size, size, dtype)
        assert_close(draws, expected, dtype, 0 if method == "random" else 3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("method", STANDARD)
def test_every_device_and_grid_gives_the_same_bits(device, monkeypatch, method, dtype):
    expected = getattr(default_rng(1, device="cpu"), method)(100_003, dtype).get()
    assert_same(getattr(default_rng(1), method)(100_003, dtype), expected)
    monkeypatch.setattr(indexing, "grid_size", lambda _target, _blocks: 3)
    assert_same(getattr(default_rng(1), method)(100_001, dtype), expected[:-2])


@pytest.mark.parametrize(
    ("dtype", "low", "count"),
    [
        (xp.bool, 0, 2),
        (xp.int8, -128, 256),
        (xp.uint8, 7, 1),
        (xp.int16, -5, 11),
        (xp.int32, -(2**31), 2**32),
        (xp.uint32, 3, 2**31 + 1),
        (xp.int64, -(2**40), 2**32),
        (xp.int64, 0, 2**32 + 1),
        (xp.int64, -(2**63), 2**64),
        (xp.uint64, 2**62, 2**63 + 1),
    ],
)
def test_integers_are_those_of_the_reference(device, dtype, low, count):
    draws = philox.integers(4, [count] * 1001, 4 if count <= 2**32 else 8)
    expected = np.array([low + draw for draw in draws], dtype)
    assert_same(default_rng(4).integers(low, low + count, 1001, dtype), expected)
    assert_same(default_rng(4).integers(low, low + count - 1, 1001, dtype, True), expected)


def test_integers_between_arrays(device):
    low = np.array([[-(2**63)], [-5], [0]])
    high = np.array([1, 7, 2**63 + 5, 2**62], np.uint64).clip(max=2**63)
    bounds = list(itertools.product(low[:, 0].tolist(), high.tolist())) * 5
    draws = philox.integers(2, [b - a for a, b in bounds], 8)
    expected = np.reshape([a + draw for (a, _), draw in zip(bounds, draws, strict=True)], (5, 3, 4))
    assert_same(default_rng(2).integers(xp.asarray(low), high, (5, 3, 4)), expected)
    assert_same(default_rng(2).integers([-3, 9], [-3, 9], None, xp.int8, True), np.int8([-3, 9]))
    assert default_rng(2).integers([0, 2**63], 2**64, dtype=xp.uint64).get()[1] >= 2**63


def assert_fits(counts, probabilities):
    """Pearson's statistic lies within five standard deviations of its mean."""
    expected = np.sum(counts) * np.asarray(probabilities)
    statistic, freedom = np.sum((counts - expected) ** 2 / expected), len(counts) - 1
    assert statistic < freedom + 5 * math.sqrt(2 * freedom)


def assert_even(values, kinds):
    counts = np.unique(values, axis=0 if np.ndim(values) > 1 else None, return_counts=True)[1]
    assert len(counts) == kinds
    assert_fits(counts, 1 / kinds)


DISTRIBUTION_FUNCTIONS = {
    "random": lambda x: x,
    "standard_normal": np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    "standard_exponential": lambda x: -np.expm1(-x),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("method", STANDARD)
def test_distributions(device, method, dtype):
    size = 1 << 18
    draws = getattr(default_rng(8), method)(size, dtype).get().astype(np.float64)
    even = DISTRIBUTION_FUNCTIONS[method](draws)
    # Kolmogorov's distance, at the level 0.001.
    assert np.abs(np.sort(even) - (np.arange(size) + 0.5) / size).max() < 1.95 / math.sqrt(size)
    edges = [0, 1e-4, 1e-3, 1e-2, 0.5, 1 - 1e-2, 1 - 1e-3, 1 - 1e-4, 1]
    assert_fits(np.histogram(even, edges)[0], np.diff(edges))
    cells = (even * 16).astype(int)
    for lag in (1, 2, 4):
        pairs = cells.reshape(-1, 2, lag)
        assert_even((16 * pairs[:, 0] + pairs[:, 1]).ravel(), 256)


@pytest.mark.parametrize("count", [3 << 30, 3 << 62])
@pytest.mark.parametrize("as_array", [False, True])
def test_integers_are_unbiased_where_scaling_or_a_remainder_would_not_be(device, count, as_array):
    high = np.array([count], np.uint64) if as_array else count
    draws = default_rng(3).integers(0, high, 30_000, xp.uint64).get()
    assert_even(draws % 3, 3)
    assert_even(draws // (count // 3), 3)


def test_parameters_scale_the_standard_draws_and_broadcast(device):
    first, second = np.array([[1.5], [-2.0]]), np.array([2, 3, 40], np.int32)
    for (a, b), size in itertools.product(
        [(1.5, 4), (first, second), (0.5, second)], [None, (4, 2, 3)]
    ):
        shape = size or np.broadcast(a, b).shape
        u, z, e = (getattr(default_rng(6), method)(shape).get() for method in STANDARD)
        assert_same(default_rng(6).uniform(a, b, size), a + (b - a) * u)
        assert_same(default_rng(6).normal(a, xp.asarray(b), size), a + b * z)
        if size or np.shape(b) == shape:
            assert_same(default_rng(6).exponential(b, size), b * e)
    assert np.isnan(default_rng().normal(0, [1, np.nan]).get()).tolist() == [False, True]


@pytest.mark.parametrize("method", STANDARD)
def test_out_may_be_any_view(device, method):
    for view in (
        lambda x: x,
        lambda x: x[1:-1],
        lambda x: x[::-2],
        lambda x: x.__array_namespace__().reshape(x, (2, 6)).T,
    ):
        x, expected = xp.zeros(12), np.zeros(12)
        out = view(x)
        assert getattr(default_rng(1), method)(out=out) is out
        view(expected)[...] = getattr(default_rng(1), method)(out.shape).get()
        assert_same(x, expected)


def test_calls_go_on_where_the_last_one_stopped(device):
    rng, whole = default_rng(9), default_rng(9).random(16).get()
    assert_same(rng.random(4), whole[:4])
    assert rng.random((3, 0)).shape == rng.integers(5, 5, (3, 0)).shape == (3, 0)
    assert_same(rng.random(), whole[4])
    assert_same(rng.random((2, 5)), whole[6:].reshape(2, 5))


def test_copies_go_on_from_the_same_point(device):
    rng = default_rng(5, device=device)
    rng.random(7)
    copies = pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng)
    expected = rng.random(5).get()
    for each in copies:
        assert_same(each.random(5), expected)


def test_threads_that_share_a_generator_share_no_draw(device):
    rng, draws = default_rng(12, device=device), []

    def work():
        draws.extend([rng.random(6) for _ in range(200)])

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    found = np.sort(np.concatenate([each.get() for each in draws]))
    np.testing.assert_array_equal(found, np.sort(default_rng(12).random(4800).get()))


def test_seeds(device):
    seeds = (0, 1, 2**64, [1, 2], *np.random.SeedSequence(0).spawn(2), None, None)
    assert len({float(default_rng(seed).random()) for seed in seeds}) == len(seeds)
    rng = default_rng(3)
    assert default_rng(rng) is rng
    xp.random.seed(3)
    assert_same(xp.random.rand(2, 3), rng.random((2, 3)).get())
    assert_same(xp.random.randn(), rng.standard_normal().get())


def test_where_the_draws_go(device):
    other = xp.Device("cpu:gfx1201")
    assert default_rng().random(0).device is device
    assert default_rng(device=other).random(0).device is other
    assert default_rng().normal(xp.empty(0, device=other)).device is other
    with pytest.raises(ValueError, match=r"normal: the generator is on .* move it"):
        default_rng(device=other).normal(xp.empty(3))


def test_every_permutation_is_equally_likely(device):
    rng = default_rng(1)
    assert_even([rng.permutation(3).get() for _ in range(300)], 6)
    order = rng.permutation(6000).get()
    np.testing.assert_array_equal(np.sort(order), np.arange(6000))
    assert_even(np.argsort(order.reshape(-1, 4)), 24)


@pytest.mark.parametrize("axis", [0, -1])
def test_shuffle_and_permutation_move_whole_slices(device, axis):
    host = np.arange(60.0).reshape(6, 10)
    expected = np.take(host, default_rng(2).permutation(host.shape[axis]).get(), axis)
    x = xp.asarray(host)
    assert_same(default_rng(2).permutation(x, axis), expected)
    assert_same(x, host)
    assert default_rng(2).shuffle(x.T, -1 - axis) is None
    assert_same(x, expected)
    assert default_rng().permutation(0).shape == default_rng().permutation([]).shape == (0,)


def test_choice_has_numpys_shapes_and_dtypes(device):
    host = np.arange(24, dtype=np.float32).reshape(2, 4, 3)
    for size, replace, p in itertools.product((None, 0, (2, 2)), (True, False), (None, [0.25] * 4)):
        places = default_rng(1).choice(4, size, replace, p)
        assert (places.shape, places.dtype) == (
            np.shape(np.random.default_rng().choice(4, size)),
            xp.int64,
        )
        chosen = default_rng(1).choice(xp.asarray(host), size, replace, p, axis=1)
        assert_same(chosen, np.take(host, places.get(), 1))


def test_choice_with_replacement(device):
    assert_even(default_rng(1).choice(7, 20_000).get(), 7)
    p = np.array([0, 0.5, 0, 0.125, 0.37, 0.005, 0])
    counts = np.bincount(default_rng(1).choice(7, 20_000, p=xp.asarray(p)).get(), minlength=7)
    assert not counts[p == 0].any()
    assert_fits(counts[p > 0], p[p > 0])


@pytest.mark.parametrize("population", [1000, 1001, 16_000, 2**62])
def test_choice_without_replacement(device, population):
    rng = default_rng(7)
    samples = np.array([rng.choice(population, 1000, replace=False).get() for _ in range(4)])
    assert all(len(set(sample)) == 1000 for sample in samples)
    assert_even((samples / population * 5).astype(int).ravel(), 5)
    assert_even(np.argsort(samples.reshape(-1, 4)), 24)


def test_weighted_choice_without_replacement_draws_one_item_after_another(device):
    rng, p = default_rng(3), np.array([0.6, 0.3, 0.1, 0])
    weights = xp.asarray(p)
    found = [tuple(rng.choice(4, 2, False, weights).get()) for _ in range(400)]
    pairs = list(itertools.permutations(range(3), 2))
    assert set(found) == set(pairs)
    assert_fits([found.count(pair) for pair in pairs], [p[a] * p[b] / (1 - p[a]) for a, b in pairs])
    assert_same(rng.choice(3, 2, False, [0, 5e-324, 1]), [2, 1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rng: default_rng(-1), ValueError, "default_rng: a seed is"),
        (lambda rng: default_rng(1.5), TypeError, "default_rng: a seed is"),
        (lambda rng: rng.random(-1), ValueError, "random: shape"),
        (lambda rng: rng.random(3, xp.float16), TypeError, "float32 or float64"),
        (lambda rng: rng.random(out=np.empty(3)), TypeError, "out must be a ROCArray"),
        (lambda rng: rng.random(out=xp.empty(3, dtype=xp.float32)), TypeError, "not float32"),
        (lambda rng: rng.random(2, out=xp.empty(3)), ValueError, "not the shape of out"),
        (lambda rng: rng.standard_exponential(method="x"), ValueError, "method must be"),
        (lambda rng: rng.normal(0, -1), ValueError, "normal: scale must not be negative"),
        (lambda rng: rng.exponential([1, -1]), ValueError, "scale must not be negative"),
        (lambda rng: rng.normal(1j), TypeError, "loc must be real"),
        (lambda rng: rng.normal([1, 2], 1, 3), ValueError, "do not broadcast to size"),
        (lambda rng: rng.uniform([1, 2], [3, 4, 5]), ValueError, "uniform: shapes"),
        (lambda rng: rng.uniform(2, 1), ValueError, "less than low"),
        (lambda rng: rng.uniform(0, np.inf), OverflowError, "must be finite"),
        (lambda rng: rng.uniform([0, np.nan]), OverflowError, "must be finite"),
        (lambda rng: rng.integers(0), ValueError, "low must be less than high"),
        (lambda rng: rng.integers([0, 5], 5), ValueError, "low must be less than high"),
        (lambda rng: rng.integers(2, 1, endpoint=True), ValueError, "greater than high"),
        (lambda rng: rng.integers(257, dtype=xp.uint8), ValueError, "high is out of bounds"),
        (lambda rng: rng.integers([-1], 5, dtype=xp.uint8), ValueError, "low is out of bounds"),
        (lambda rng: rng.integers([1.5]), TypeError, "high must be an integer"),
        (lambda rng: rng.integers(5, dtype=xp.float32), TypeError, "dtype must be an integer"),
        (lambda rng: rng.choice(0), ValueError, "empty population"),
        (lambda rng: rng.choice(-1), ValueError, "the population must be"),
        (lambda rng: rng.choice(2.5), ValueError, "an integer or an array"),
        (lambda rng: rng.choice(3, 4, False), ValueError, "cannot draw 4 of 3"),
        (lambda rng: rng.choice(3, p=[0.5, 0.5]), ValueError, "p has shape"),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), ValueError, "add up to 1.1"),
        (lambda rng: rng.choice(2, p=[1.5, -0.5]), ValueError, "negative or NaN"),
        (lambda rng: rng.choice(2, p=[1, np.nan]), ValueError, "negative or NaN"),
        (lambda rng: rng.choice(2, 2, False, [1, 0]), ValueError, "0 for all but 1"),
        (lambda rng: rng.permutation([1, 2], 1), IndexError, "permutation: axis 1"),
        (lambda rng: rng.shuffle([1, 2]), TypeError, "shuffle: .* not list"),
        (lambda rng: rng.shuffle(xp.broadcast_to(1, (3,))), ValueError, "read-only"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(default_rng(0))


def test_fft_and_random_are_imported_on_first_use():
    script = """
        import sys, rocarray as xp
        names = ("rocarray.fft", "rocarray.random", "numpy.random", "numpy.fft")
        print(any(name in sys.modules for name in names), xp.fft.__name__, xp.random.__name__)
    """
    assert run_python(script).stdout.split() == ["False", "rocarray.fft", "rocarray.random"]
