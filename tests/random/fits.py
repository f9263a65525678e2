"""Whether draws fit a distribution function."""

import numpy as np
from scipy import stats

_TAIL = np.array([1e-4, 3e-4, 1e-3, 3e-3, 1e-2])
_LEVELS = np.concatenate([_TAIL, np.linspace(0.02, 0.98, 49), 1 - _TAIL[::-1]])
#: A right sampler fails one test in this many. Seeds are fixed, and the bits alike on every device.
_ODDS = 1e5


def p_value(draws, cdf, within=None):
    """Of Pearson's test on cells that narrow in the tails, or of the share below any one edge.

    An eighth of the draws place the edges, and the rest are counted. Their extremes are edges too,
    which shows a missing tail. Edges stay `within` the range where the dtype tells values apart.
    """
    pilot, counted = np.split(draws.ravel(), [draws.size // 8])
    ends = np.array([counted.min(), counted.max()])
    edges = np.concatenate([np.quantile(pilot, _LEVELS, method="lower"), ends])
    edges = np.unique(edges if within is None else edges.clip(*within))
    counts = np.bincount(np.searchsorted(edges, counted), minlength=edges.size + 1)
    with np.errstate(all="ignore"):
        below = cdf(edges.astype(np.float64) if edges.dtype.kind == "f" else edges)
    expected = counted.size * np.diff(below, prepend=0, append=1)
    full = expected >= 20
    statistic = np.sum((counts - expected)[full] ** 2 / expected[full])
    overall = stats.chi2.sf(statistic, max(full.sum() - 1, 1))
    at_edges, running = stats.binom(counted.size, below.clip(0, 1)), counts.cumsum()[:-1]
    worst = np.minimum(at_edges.cdf(running), at_edges.sf(running - 1)).min()
    return np.minimum(overall, 2 * edges.size * worst)


def assert_follows(draws, cdf, within=None):
    assert not np.isnan(draws).any()
    assert p_value(draws, cdf, within) > 1 / _ODDS


def assert_follows_law(draws, law, within=None):
    """`law` is one of SciPy's frozen distributions."""
    low, high = law.support()
    assert low <= draws.min() <= draws.max() <= high
    assert_follows(draws, law.cdf, within)
