"""Medians and quantiles, against NumPy on every device."""

import numpy as np
import pytest

import rocarray as xp
from tests.expressions import assert_like_numpy
from tests.support import random_array

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": random_array(5003, np.float32),
    "labels": RNG.integers(0, 20000, 5003, np.int32),
    "odd": np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, 3e38], np.float32),
    "holes": np.where(RNG.random((9, 8)) < np.arange(9)[:, None] / 8, np.nan, RNG.random((9, 8))),
    "z": random_array(300, np.complex128),
}
METHODS = """linear lower higher midpoint nearest inverted_cdf averaged_inverted_cdf hazen weibull
closest_observation interpolated_inverted_cdf median_unbiased normal_unbiased""".split()  # noqa: SIM905


def check(lines, **options):
    assert_like_numpy(lines, **options, **ARRAYS)


def test_quantiles_by_every_method(device):
    levels = "[0, 0.1, 0.125, 0.25, 0.3125, 0.5, 0.75, 0.99, 1]"
    check("\n".join(f"xp.nanquantile(holes, {levels}, 1, method={each!r})" for each in METHODS))
    check("""
        xp.median(holes, 1), xp.nanmedian(holes, 1, keepdims=True), xp.percentile(holes, 30, 1)
    """)


def test_one_level_of_long_rows_is_found_without_a_sort(device):
    rows = random_array((3, 2500), np.float32)
    rows[1] = rows[1].round()
    rows[2, 7] = np.nan
    lines = [
        f"xp.quantile(rows, {level}, 1, method={method!r})"
        for method in METHODS
        for level in (0.0, 0.3001, 0.9999, 1.0)
    ]
    lines.append("xp.median(rows, 1), xp.median(rows[:, 1:], 1), xp.nanmedian(rows, 1)")
    assert_like_numpy("\n".join(lines), rows=rows)
    x = xp.asarray(rows)
    with xp.profile() as profile:
        xp.evaluate(xp.median(x, 1))
    assert [each.name for each in profile.launches] == ["partition_b32", "quantile_f32"]


@pytest.mark.slow
def test_quantiles_of_other_dtypes_and_axes():
    check("""
        xp.median(x), xp.median(labels[:10]), xp.median(z), xp.median(odd[1:2].repeat(2))
        xp.median(x[:0])
        xp.quantile(x, 0.3), xp.quantile(x, [[0.1], [0.7]])
        xp.quantile(x, abs(x[:3]) / 9, keepdims=True)
        xp.percentile(labels, 40, method="lower"), xp.percentile(labels, [5, 95])
        xp.median(x[:9] > 0)
        xp.nanpercentile(holes, [10, 50], 0)
        xp.median(x[:60].reshape(3, 4, 5), (2, 0), keepdims=True)
        xp.quantile(x, [0, 0.4, 1], weights=labels % 3, method="inverted_cdf")
        xp.quantile(holes, 0.5, 1, weights=labels[:8], method="inverted_cdf")
        xp.nanquantile(holes[:6], [0.2, 1], 1, weights=holes[:6] != 2, method="inverted_cdf")
    """)
    ends = xp.asarray([-128, 127], dtype=xp.int8)
    assert float(xp.quantile(ends, 0.5)) == -0.5
    assert float(xp.median(xp.asarray([1.5e308, 1.7e308]))) == 1.6e308
