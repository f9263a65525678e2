"""`linalg`, `cdist` and the cosine transforms, against SciPy's."""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.spatial.distance
import scipy.special

import rocarray as xp
from rocarray.scipy import fft, linalg, special
from rocarray.scipy.spatial.distance import cdist, pdist
from tests.gradients import assert_as_pytorch
from tests.support import random_array

pytestmark = pytest.mark.usefixtures("device")

DTYPES = ["float64", *(pytest.param(x, marks=pytest.mark.slow) for x in ("float32", "complex128"))]


def assert_near(found, expected, note=""):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), note
    bound = 200 * np.finfo(expected.dtype).eps * max(1, abs(expected).max())
    np.testing.assert_allclose(found.get(), expected, rtol=0, atol=bound, err_msg=str(note))


@pytest.mark.parametrize("dtype", DTYPES)
def test_triangles(dtype):
    a, b = (
        random_array((2, 5, 5), dtype) + 4 * np.eye(5, dtype=dtype),
        random_array((5, 3), dtype, 1),
    )
    for options in itertools.product([0, "T", 2], [False, True], [False, True]):
        for pair in ((a, b), (a[0], b[:, 0])):
            assert_near(
                linalg.solve_triangular(*pair, *options),
                scipy.linalg.solve_triangular(*pair, *options),
                options,
            )


@pytest.mark.parametrize("dtype", DTYPES)
def test_lu_and_cholesky(dtype):
    a, b = random_array((5, 5), dtype), random_array((5, 3), dtype, 1)
    for x in (a, a[:3], a[:, :3], np.stack([a, a.T])):
        (lu, pivots), expected = linalg.lu_factor(x), scipy.linalg.lu_factor(x)
        assert_near(lu, expected[0])
        np.testing.assert_array_equal(pivots.get(), expected[1])
    for trans in range(3):
        expected = scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b, trans)
        assert_near(linalg.lu_solve(linalg.lu_factor(a), b, trans), expected)
    square = a @ a.conj().T + np.eye(5, dtype=dtype)
    for lower in (False, True):
        factor = linalg.cho_factor(np.tril(square) if lower else np.triu(square), lower)
        assert_near(factor[0], scipy.linalg.cholesky(square, lower))
        assert_near(linalg.cho_solve(factor, b[:, 0]), np.linalg.solve(square, b[:, 0]))


def test_bad_matrices():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        linalg.solve_triangular(np.triu(np.ones((2, 2)), 1), [1, 2])
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.lu_factor([[np.nan]])
    with pytest.warns(scipy.linalg.LinAlgWarning, match="Singular"):
        linalg.lu_factor(np.ones((2, 2)))
    with pytest.raises(np.linalg.LinAlgError, match="pivot outside"):
        linalg.lu_solve((np.eye(2), [0, 2]), [1, 2])
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        linalg.cho_factor(-np.eye(2))


@pytest.mark.parametrize("dtype", DTYPES)
def test_expm(dtype):
    a = random_array((4, 5, 5), dtype) * np.array([0, 1e-3, 1, 4], dtype)[:, None, None]
    for found, x in zip(linalg.expm(a), a, strict=True):
        assert_near(found, scipy.linalg.expm(x.astype(np.result_type(dtype, float))).astype(dtype))


def test_expm_is_not_scaled_too_far():
    found = linalg.expm([[1, 1e17], [0, -1]]).get()
    np.testing.assert_allclose(found, [[np.e, 1e17 * np.sinh(1)], [0, 1 / np.e]], rtol=1e-14)
    found = linalg.expm([[-1e5, 1], [0, -1e-3]]).get()
    np.testing.assert_allclose(found[1, 1], np.exp(-1e-3), rtol=1e-15)


@pytest.mark.slow
def test_gradients():
    def ours(_, a, b):
        return linalg.solve_triangular(a, b, lower=True), linalg.expm(a), cdist(a, b.T)

    def theirs(m, a, b):
        distances = ((a[:, None] - b.T) ** 2).sum(-1).sqrt()
        return m.linalg.solve_triangular(a, b, upper=False), m.matrix_exp(a), distances

    assert_as_pytorch(
        ours,
        [random_array((3, 3), "float64") + 2 * np.eye(3), random_array((3, 2), "float64", 1)],
        theirs,
    )


WEIGHTED = "braycurtis canberra chebyshev cityblock correlation cosine euclidean hamming jaccard"


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *(
            (name, {})
            for name in f"{WEIGHTED} jensenshannon mahalanobis seuclidean sqeuclidean".split()
        ),
        *(
            pytest.param(name, {"w": [1, 0, 2, 0.5]}, marks=pytest.mark.slow)
            for name in WEIGHTED.split()
        ),
        ("minkowski", {"p": 3}),
    ],
)
def test_cdist(metric, options):
    a, b = (abs(random_array((n, 4), "float64", n)).round(1) for n in (7, 5))
    a[0, :2] = b[0, :2] = a[1, 2] = 0
    assert_near(
        cdist(a, b, metric, **options), scipy.spatial.distance.cdist(a, b, metric, **options)
    )


def test_cdist_stores_no_differences(fresh):
    a = xp.ones((512, 64))
    assert not cdist(a, a).any()
    assert xp.memory.stats().peak < 4 * 512 * 512 * 8


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_cosines_and_sines(name, dtype):
    x = random_array((5, 6), dtype)
    for kind, norm in itertools.product(range(1, 5), [None, "ortho", "forward"]):
        for suffix, options in (
            ("", {}),
            ("", {"n": 7, "axis": 0, "orthogonalize": True}),
            ("n", {"s": (3, 2)}),
        ):
            ours, theirs = (
                partial(getattr(m, name + suffix), type=kind, norm=norm, **options)
                for m in (fft, scipy.fft)
            )
            # For a complex array, SciPy overlooks `orthogonalize`.
            expected = theirs(x.real) + 1j * theirs(x.imag) if x.dtype.kind == "c" else theirs(x)
            assert_near(ours(x), expected, (kind, norm, options))


def test_structured_matrices():
    c, r = random_array(4, "complex128"), random_array(3, "float64", 1)
    for name, *given in (
        *[(name, *pair) for name in ("toeplitz", "hankel") for pair in ((c,), (c, r))],
        ("circulant", r),
        ("block_diag", r, np.outer(c, r), 2.0),
    ):
        assert_near(getattr(linalg, name)(*given), getattr(scipy.linalg, name)(*given), name)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis"])
def test_distances_of_pairs(metric):
    x = random_array((7, 3), "float64")
    assert_near(pdist(x, metric), scipy.spatial.distance.pdist(x, metric))
    assert pdist(x[:1]).shape == (0,)


def test_sums_of_exponentials():
    x = random_array((3, 4, 5), "float64") * 300
    for name, axis in itertools.product(("softmax", "log_softmax", "logsumexp"), (None, 1, (2, 0))):
        assert_near(getattr(special, name)(x, axis), getattr(scipy.special, name)(x, axis), name)
    a = np.array([[0, -40], [np.inf, 1], [-np.inf, -np.inf], [np.nan, 0], [1, 2], [900, 1], [1, 1]])
    b = np.array([[1, 1], [1, 1], [1, 1], [1, 1], [1, -1], [0, 2], [1, -1.0]])
    for options in ({}, {"b": b, "keepdims": True}, {"b": b, "return_sign": True}):
        found, expected = (each.logsumexp(a, 1, **options) for each in (special, scipy.special))
        found = xp.stack(found) if isinstance(found, tuple) else found
        np.testing.assert_allclose(found.get(), np.asarray(expected), rtol=1e-14, strict=True)
    single = x.astype("float32")
    assert_near(special.logsumexp(single, 1, 2.0), scipy.special.logsumexp(single, 1, 2.0))
    for name in ("cbrt", "exp2", "expm1", "log1p", "sinc"):
        function, small = getattr(special, name), np.arange(5, dtype="uint8")
        assert_near(function(abs(x) / 300), getattr(scipy.special, name)(abs(x) / 300), name)
        theirs = getattr(scipy.special, name)
        assert_near(theirs(xp.asarray(small * 1.0)), theirs(small * 1.0), name)
        assert_near(function(small), theirs(small * 1.0), name)
    assert_as_pytorch(
        lambda _, x: special.logsumexp(x, 1), [x[0] / 300], lambda _, x: x.logsumexp(1)
    )
    assert_as_pytorch(
        lambda _, a, b: special.logsumexp(a, b=b),
        [np.array([1.0, 3, 1]), np.array([2.0, 0, 1])],
        lambda _, a, b: (b * a.exp()).sum().log(),
    )


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_hermitian_transforms_of_several_axes(norm):
    z = random_array((2, 3, 4), "complex128")
    for name, x in (("hfft2", z), ("hfftn", z), ("ihfft2", z.real), ("ihfftn", z.real)):
        for options in ({"norm": norm}, {"s": (4, 5), "axes": (2, 0), "norm": norm}):
            with scipy.fft.set_backend(fft):
                found = getattr(scipy.fft, name)(xp.asarray(x), **options)
            assert_near(found, getattr(scipy.fft, name)(x, **options), name)
