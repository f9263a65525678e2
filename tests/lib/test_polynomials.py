"""Polynomials with the highest power first, against NumPy's."""

import numpy as np
import pytest

import rocarray as xp
from tests.lib.lines import assert_agrees, cases, on_rocarray

FUNCTIONS = """
np.polyadd(v, i[:2]); np.polysub(i[:1], v); np.polymul(i[1:], v); np.polydiv(m.ravel(), v)
np.polydiv(v[:2], v); np.polydiv(np.polymul(v, v), v); np.polyder(v); np.polyder(i, 5)
np.polyint(v, 2, [1, 2]); np.polyint(i); np.poly(v); np.poly(i); np.poly(m[:, 1:]); np.poly(z)
np.poly(np.append(z, z.conj())); np.poly(v[:0]); np.sort(np.roots(v)); np.sort(np.roots(i[1:]))
np.sort(np.roots(m[2, :3])); np.roots(0 * v); np.roots(z[0]); np.polyfit(v, i, 2)
np.polyfit(v, m.T, 1, full=True); np.polyfit(v, m.T, 1, w=i + 1, cov=True)
np.polyfit(v, i, 3, cov="unscaled"); np.polyfit(v, i, 1, cov=True)
"""
OBJECTS = """
P(i[1:]); P(0 * v); P(v, True, "s"); P(P(v, variable="y")); P(v)(m); P(v)(2); P(v)(P(i)); -P(v)
P(v) + P(i[2:]); P(v) - 1; 1 - P(v); P(v) * P(i); P(v) * [1, 2]; 3 * P(v); P(v) / 2; P(v) / P(i[2:])
P(i) ** 3; P(v) ** 0; v + P(v); v * P(v); P(v) + v[:2]; P(v).deriv(); P(v).integ(1, 4); P(v)[1]
P(v)[9]; len(P(v)); P(v) == P(v); P(v) != P(i); str(P(v)); repr(P(i)); np.sort(P(v).r); list(P(v))
np.polyadd(v, P(i)); np.polyval(P(v), v); np.polyder(P(v)); np.add(P(v), v); np.asarray(P(v))
"""


@pytest.mark.parametrize("code", cases(FUNCTIONS))
def test_a_function_is_numpys(code):
    assert_agrees(code, 1e-12)


@pytest.mark.parametrize("code", cases(OBJECTS))
def test_poly1d_is_numpys(code):
    assert_agrees(code.replace("P(", "np.poly1d("), 1e-12, dispatched=False)


def test_setting_a_higher_power_lengthens_it():
    ours, theirs = xp.poly1d([1.0, 2]), np.poly1d([1.0, 2])
    for each in (ours, theirs):
        each[4] = 3
        each.coeffs *= 2
    assert ours.get() == theirs
    assert (np.float64(2) * ours).get() == 2 * theirs


def test_a_poor_fit_warns():
    with pytest.warns(xp.exceptions.RankWarning):
        on_rocarray("np.polyfit(i, v, 3)")


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("np.poly1d(m)", ValueError, "poly1d: the coefficients must be a vector"),
        ("np.poly1d(v) ** -1", ValueError, "poly1d: the exponent"),
        ("np.poly(m)", ValueError, "poly: it takes a vector or a square matrix"),
        ("np.roots(v[0])", TypeError, "roots: it takes a sequence"),
        ("np.polyfit(v, m, 1)", TypeError, "polyfit: x and y must have shapes"),
        ("np.polyfit(v, v, 3, cov=True)", ValueError, "more than 4 points"),
        ("np.polyint(v, 3, [1, 2])", ValueError, "polyint: k must hold"),
    ],
)
def test_bad_input_is_named(code, error, message):
    with pytest.raises(error, match=message):
        on_rocarray(code)
