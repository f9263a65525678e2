"""`sample`, against the exact distribution and the tokens that transformers' warpers keep."""

import json

import numpy as np
import pytest
from scipy import special, stats

import rocarray as xp
from rocarray import nn
from rocarray.tools.catalogue.sample import draws
from tests.support import ROOT, assert_same, exact, random_array

WARPED = json.loads((ROOT / "tests" / "fixtures" / "models" / "warpers.json").read_text())


def counts(row, rows=2000, **options):
    with xp.Device("cpu"):
        logits = xp.broadcast_to(xp.asarray(np.float32(row)), (rows, len(row)))
        tokens = nn.sample(logits, xp.random.default_rng(1), **options).get()
    return np.bincount(tokens, minlength=len(row))


@pytest.mark.parametrize("case", WARPED["cases"], ids=lambda case: str(case["options"]))
def test_the_tokens_that_transformers_keeps_come_as_often_as_they_should(case):
    row, kept, options = np.array(WARPED["logits"]), case["kept"], case["options"]
    found = counts(row, 20000, **options)
    assert np.flatnonzero(found).tolist() == kept
    expected = 20000 * special.softmax(row[kept] / options.get("temperature", 1))
    assert len(kept) == 1 or stats.chisquare(found[kept], expected).pvalue > 1e-3


@pytest.mark.parametrize(
    "dtype",
    [xp.float32, *(pytest.param(x, marks=pytest.mark.slow) for x in (xp.bfloat16, "f2", "f8"))],
)
def test_each_draw_is_the_one_that_a_sort_gives(device, dtype):
    """Long rows are shared among blocks, and short ones are not."""
    cuts = [{}, {"top_k": 40}, {"top_p": 0.6}, {"top_k": 700, "top_p": 0.9, "temperature": 1.7}]
    for seed, options in enumerate(cuts):
        for tokens in (5003, 8200):
            host = random_array((tokens, 2), dtype, seed) * np.array([1, 4], dtype)
            found = nn.sample(xp.asarray(host)[::-1].T, xp.random.default_rng(seed), **options)
            assert_same(found, draws(exact(host)[::-1].T, seed, **options))


@pytest.mark.parametrize(
    ("row", "options", "drawn"),
    [
        ([1, 3, 3, 2], {"top_k": 1}, [1, 2]),
        ([1, 3, 3, 2], {"top_p": 0}, [1, 2]),
        ([1, 3, 3, 2], {"temperature": 1e-320}, [1, 2]),
        ([1, 3, 3, 2], {"temperature": 0}, [1]),
        ([1, 3, 3, 2], {"top_k": 99, "top_p": 1}, [0, 1, 2, 3]),
        ([0.0, -0.0, -1e-30], {"top_k": 1}, [0, 1]),
        ([1, np.nextafter(np.float32(1), 2), 1], {"top_p": 0.3}, [1]),
        ([np.nan, 0, -np.inf, -1], {"top_k": 3}, [1, 3]),
        ([np.nan, 0, -np.inf, -1], {"temperature": 1e300}, [1, 3]),
        ([np.nan, 0, -np.inf, -1], {"temperature": 0}, [1]),
        ([3e38, np.inf, np.nan, np.inf], {"top_p": 0.9}, [1, 3]),
        ([-np.inf, np.nan, -np.inf], {"top_p": 0.9}, [0]),
        ([-np.inf, np.nan, -np.inf], {"temperature": 0}, [0]),
    ],
)
def test_ties_infinities_and_nan(row, options, drawn):
    assert np.flatnonzero(counts(row, **options)).tolist() == drawn


def test_a_long_row_of_equal_logits_overflows_no_sum(device):
    host = np.zeros((3, 3 * 4096), np.float32)
    host[1, :9000], host[2] = np.nan, -np.inf
    expected = draws(np.nan_to_num(exact(host[:2]), nan=-np.inf), 3, top_p=0.5)
    assert_same(nn.sample(host, xp.random.default_rng(3), top_p=0.5), [*expected, 0])


def test_draws_advance_in_a_graph_and_under_jit_as_they_do_without(device):
    logits = xp.asarray(random_array(8200, xp.float32))

    def steps(transform):
        rng = xp.random.default_rng(5)
        step = transform(lambda x: nn.sample(x, rng, top_p=0.9))
        return [int(step(logits)) for _ in range(4)]

    def replayed(function):
        with xp.Graph() as graph:
            token = function(logits)
        return lambda _: (graph.launch(), token)[1]

    assert len(set(eager := steps(lambda f: f))) == 4
    assert steps(xp.jit) == steps(replayed) == eager


def test_a_temperature_that_changes_under_jit_is_followed():
    rng, logits = xp.random.default_rng(0), xp.asarray(np.float32([[0, 1]] * 200))
    step = xp.jit(lambda x, heat: nn.sample(x, rng, temperature=heat))
    assert [bool(step(logits, x).all()) for x in (0.01, 9.0, 0.02, 0.0)] == [1, 0, 1, 1]


def test_any_axes_come_before_the_vocabulary():
    for shape in [(), (0,), (2, 3)]:
        tokens = nn.sample(xp.zeros((*shape, 1), dtype=xp.float32), xp.random.default_rng())
        assert_same(tokens, np.zeros(shape, np.int64))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": [1, 2]}, TypeError, "logits is int64"),
        ({"logits": 1.0}, ValueError, r"shape \(\); its axes must be \(..., vocabulary\)"),
        ({"logits": [[]]}, ValueError, "from 1 to 16777216 tokens"),
        ({"rng": np.random.default_rng()}, TypeError, "rng is a numpy"),
        ({"temperature": -1}, ValueError, "temperature is -1"),
        ({"temperature": np.nan}, ValueError, "temperature is nan"),
        ({"top_k": 0}, ValueError, "top_k is 0.*pass None"),
        ({"top_k": 1.5}, TypeError, "top_k"),
        ({"top_p": 90}, ValueError, "top_p is 90, and must be from 0 to 1"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=f"sample: .*{message}"):
        nn.sample(**{"logits": [1.0], "rng": xp.random.default_rng(0)} | change)
