"""`add.at` and its kin, in each of their three ways: atomics, a table of totals, sorted runs."""

import math

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same, compile_together, eps


def applied(library, name, host, key, values):
    x = library.array(host)
    getattr(library, name).at(x, key, values)
    return x


def agree(device, rows):
    compile_together(device, lambda: [applied(xp, *row) for row in rows])
    with np.errstate(all="ignore"):
        for row in rows:
            assert_same(applied(xp, *row), applied(np, *row))


def whole(shape, dtype, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def test_every_function_and_kind(device):
    indices = np.random.default_rng(0).geometric(0.1, 700) % 50 - 25
    kinds = {
        "add": "? i1 u4 i8 f2 f4 c16",
        "subtract": "u8 f8",
        "multiply": "i4",
        "maximum": "i2 i8 f4",
        "minimum": "u4 f8 c8",
        "fmax": "f8",
        "bitwise_and": "i4",
        "bitwise_or": "u8",
        "bitwise_xor": "i8",
        "logical_or": "f4",
        "logical_xor": "?",
    }
    rows = [
        (name, whole(60, dtype), indices, whole(700, dtype, seed=1))
        for name, dtypes in kinds.items()
        for dtype in dtypes.split()
    ]
    agree(device, rows)


def test_runs_of_every_length_around_the_blocks(device):
    lengths = [1, 31, 32, 33, 1, 1023, 1024, 1025, 2, 2100, 40000, 64, 5]
    indices = np.random.default_rng(0).permutation(np.repeat(range(len(lengths)), lengths))
    rows = [
        ("add", whole((14, 2), "f4"), indices[:count], whole((count, 2), "f4", seed=1))
        for count in (1, 256, 257, 8223, 8224, indices.size)
    ]
    agree(device, [*rows, ("add", whole((14, 2), "f4"), np.zeros(32768, int), 1)])


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_any_layout(device, dtype):
    rng = np.random.default_rng(0)
    host = whole((6, 5, 8), dtype)
    x, values = xp.asarray(host), whole((70, 70), dtype, seed=1)
    down, across = rng.integers(-5, 5, (70, 1)), rng.integers(0, 4, 70, np.int32)
    for view, key, given in (
        (lambda a: a.T[::-2], (across, slice(None), down), values.T[..., None]),
        (lambda a: a, (slice(1, None), down, across), values[:, :1]),
        (lambda a: a[::-1, :, 1::2], (down, down.T, across), values.T),
        (lambda a: a[::-1, :, 1::2], (down, down.T, across), values[0]),
        (lambda a: a[2], (down, across), 3),
        (lambda a: a, host[..., 0] > 0, values[0, :8]),
    ):
        xp.add.at(view(x), key, given)
        np.add.at(view(host), key, given)
        assert_same(x, host)
    xp.add.at(x, [1, 1, 0], x[:3])
    np.add.at(host, [1, 1, 0], host[:3].copy())
    assert_same(x, host)


@pytest.mark.parametrize("places", [64, 50_000], ids=["table", "runs"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_each_place_is_accurate_at_its_own_scale(device, dtype, places):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    indices = rng.integers(0, 60, 9000)
    scales = 2.0 ** np.linspace(info.minexp + 10, info.maxexp - 15, 60)
    values = (scales[indices] * 2.0 ** rng.uniform(-40, 0, 9000)).astype(dtype)
    indices[:6], values[:6] = [60, 61, 61, 62, 62, 60], [np.inf, np.inf, -np.inf, 1, np.nan, 1]
    got = applied(xp, "add", np.full(places, -0.0, dtype), indices, values)
    expected = [math.fsum(values[indices == place]) for place in range(60)]
    np.testing.assert_allclose(got.get()[:60], expected, rtol=8 * eps(dtype))
    assert_same(got[60:64], np.array([np.inf, np.nan, np.nan, -0.0], dtype))
    again = applied(xp, "add", np.full(places, -0.0, dtype), indices, values)
    assert again.tobytes() == got.tobytes()


def test_extremes_with_nans_and_zeros(device):
    host = np.array([0, np.nan, 1, -np.inf], "f4")
    indices, values = [0, 0, 1, 2, 2, 3], np.array([np.nan, 5, 2, -1, 3, np.inf], "f4")
    agree(device, [(name, host, indices, values) for name in ("maximum", "fmax", "fmin")])
    ties = [
        applied(xp, "maximum", host[3:], [0, 0], zeros)
        for zeros in np.array([[0.0, -0.0], [-0.0, 0]], "f4")
    ]
    assert ties[0].tobytes() == ties[1].tobytes()


def test_half_precision_is_added_in_float32(device):
    for places in (1, 20_000):
        x = applied(xp, "add", np.zeros(places, "f2"), [0] * 5000, np.ones(5000, "f2"))
        assert float(x[0]) == 5000


@pytest.mark.parametrize(
    ("dtype", "count"), [("i4", 9), ("f4", 9), ("f4", 5000)], ids=["atomics", "runs", "table"]
)
def test_a_bad_index_changes_nothing(device, dtype, count):
    x = xp.arange(6, dtype=dtype)
    with pytest.raises(IndexError, match=r"add.at: index -7 is out of bounds .* size 6"):
        xp.add.at(x, [1] * count + [-7], np.ones(count + 1, dtype))
    assert_same(x, np.arange(6, dtype=dtype))
