"""The distributions of vectors: joint chances against SciPy's, and NumPy's shapes."""

import itertools

import numpy as np
import pytest
from scipy import stats

import rocarray as xp
from tests.random.fits import assert_follows, assert_follows_law
from tests.support import assert_same

SIZE = 1 << 16


@pytest.fixture
def rng():
    return xp.random.default_rng(4, device="cpu")


def assert_joint(draws, total, law):
    """Numbers every possible vector, and fits those numbers."""
    vectors = itertools.product(range(total + 1), repeat=draws.shape[-1])
    places = {each: n for n, each in enumerate(x for x in vectors if sum(x) == total)}
    running = np.cumsum(law.pmf(list(places)))
    assert_follows(np.array([places[tuple(row)] for row in draws.tolist()]), running.__getitem__)


def test_multinomial(rng):
    p = [0.1, 0.25, 0, 0.6, 0.05]
    assert_joint(rng.multinomial(4, p, SIZE).get(), 4, stats.multinomial(4, p))
    assert_same(rng.multinomial(9, [0, 0, 0.2]), [0, 0, 9])
    assert_same(rng.multinomial(2**63 - 1, [0, 1, 0]), [0, 2**63 - 1, 0])
    assert_same(rng.multinomial(300, [1.0], 2, xp.uint8), np.uint8([[255], [255]]))


def test_multinomial_of_many_outcomes(rng):
    counts = rng.multinomial(10**9, np.full(SIZE + 1, 1 / (SIZE + 1))).get()
    assert counts.sum() == 10**9
    assert_follows_law(counts, stats.binom(10**9, 1 / (SIZE + 1)))


def test_multinomial_broadcasts(rng):
    n, p = np.array([[5], [700]]), np.array([[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]])
    counts = rng.multinomial(n, xp.asarray(p, device="cpu"), (SIZE, 2, 3)).get()
    np.testing.assert_array_equal(counts.sum(-1), np.broadcast_to(n, (SIZE, 2, 3)))
    for i, j in np.ndindex(2, 3):
        assert_follows_law(counts[:, i, j, 0], stats.binom(n[i, 0], p[j, 0]))


def test_multivariate_hypergeometric(rng):
    colors = [3, 0, 8, 2, 5]
    law = stats.multivariate_hypergeom(colors, 6)
    assert_joint(rng.multivariate_hypergeometric(colors, 6, SIZE).get(), 6, law)
    assert_same(rng.multivariate_hypergeometric(colors, 18, method="count"), colors)


@pytest.mark.parametrize("alpha", [(2, 0.5, 7), (0.01, 0.02, 0.005), (1e8, 2e8, 3e8)])
def test_dirichlet(rng, alpha):
    x = rng.dirichlet(alpha, SIZE).get()
    np.testing.assert_allclose(x.sum(1), 1, 1e-15)
    a, b, c = alpha
    for share, law in ((x[:, 0], (a, b + c)), (x[:, 1], (b, a + c)), (x[:, 2], (c, a + b))):
        assert_follows_law(share, stats.beta(*law), (1e-300, 1 - 1e-12))


def test_dirichlet_of_vanishing_weights(rng):
    x = rng.dirichlet([1e-310, 0, 3e-310], SIZE).get()
    assert {tuple(row) for row in x.tolist()} == {(1, 0, 0), (0, 0, 1)}
    assert_follows_law(x[:, 0].astype(int), stats.bernoulli(0.25))


@pytest.mark.parametrize(
    ("count", "rank", "place", "dtype"),
    [
        (3, 3, np.asarray, xp.float64),
        (3, 3, xp.asarray, xp.float32),
        (3, 2, np.asarray, xp.float64),
        (12, 12, np.asarray, xp.float64),
        (12, 5, xp.asarray, xp.float64),
    ],
)
def test_multivariate_normal(rng, count, rank, place, dtype):
    host = np.random.default_rng(count)
    mean, root = host.normal(size=count), host.normal(size=(count, rank))
    cov = root @ root.T
    with xp.Device("cpu"):
        x = rng.multivariate_normal(place(mean), place(cov), SIZE, "raise", dtype=dtype).get()
    assert x.dtype == dtype
    for direction in host.normal(size=(4, count)):
        law = stats.norm(direction @ mean, np.sqrt(direction @ cov @ direction))
        assert_follows_law(x @ direction, law)
    distances = np.linalg.lstsq(root, (x - mean).T)[0]
    assert_follows_law((distances**2).sum(0), stats.chi2(rank))


@pytest.mark.parametrize("cov", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]]])
def test_a_matrix_that_is_no_covariance(rng, cov):
    with pytest.warns(RuntimeWarning, match="symmetric and positive semidefinite") as caught:
        rng.multivariate_normal([0, 0], cov)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="symmetric and positive semidefinite"):
        rng.multivariate_normal([0, 0], cov, check_valid="raise")
    assert np.isfinite(rng.multivariate_normal([0, 0], cov, check_valid="ignore").get()).all()


@pytest.mark.slow
@pytest.mark.parametrize("size", [None, (), 0, 3, (2, 0), (2, 1)])
def test_shapes_are_numpys(rng, size):
    for name, *given in (
        ("multinomial", 3, [0.5, 0.25, 0.25]),
        ("multinomial", 3, [1.0]),
        ("multivariate_hypergeometric", [1, 2, 3], 2),
        ("multivariate_hypergeometric", np.zeros(0, int), 0),
        ("dirichlet", [1, 2, 3]),
        ("dirichlet", []),
        ("multivariate_normal", [0, 1, 2], np.eye(3)),
        ("multivariate_normal", np.zeros(12), np.eye(12)),
    ):
        ours, numpys = (
            getattr(each, name)(*given, size) for each in (rng, np.random.default_rng())
        )
        assert (ours.shape, ours.dtype) == (numpys.shape, numpys.dtype), name
        ours[...] = 0
