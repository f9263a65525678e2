"""The SVD of a tall matrix, which goes through matrix products where that is as accurate."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.linalg import tall
from rocarray.linalg.matrices import Matrices
from tests.support import eps, exact, random_array

ROWS, COLUMNS = 5000, 12


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(tall, "LEAST_ELEMENTS", 0)


def matrix(kind, dtype):
    a = exact(random_array((ROWS, COLUMNS), dtype))
    turn = np.linalg.qr(exact(random_array((COLUMNS, COLUMNS), dtype, 1)))[0]
    if kind == "units":
        a = a @ (turn + 2 * np.eye(COLUMNS)) * np.geomspace(1e-3, 1e2, COLUMNS)
    elif kind == "repeated column":
        a[:, 3] = a[:, 7]
    elif kind == "zero column":
        a[:, 3] = 0
    else:
        a = a * np.geomspace(1, eps(dtype) ** kind, COLUMNS) @ turn
    return a.astype(dtype)


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64, xp.complex64], ids=str)
@pytest.mark.parametrize("kind", [0, 0.3, 0.5, 0.6, 1, "units", "repeated column", "zero column"])
def test_it_is_as_accurate_as_householders_at_every_condition(kind, dtype):
    a = matrix(kind, dtype)
    expected = np.linalg.svd(exact(a), compute_uv=False)
    u, s, vh = (exact(each.get()) for each in xp.linalg.svd(xp.asarray(a), full_matrices=False))
    bound = 32 * eps(dtype)
    assert np.abs(s - expected).max() < bound * expected[0]
    lapack = np.linalg.svd(a, full_matrices=False)
    its_own = np.linalg.norm(lapack.U * lapack.S @ lapack.Vh - a, 2)
    assert np.linalg.norm(u * s @ vh - a, 2) < bound * expected[0] + its_own
    for vectors in (u, vh):
        assert np.abs(vectors.conj().T @ vectors - np.eye(COLUMNS)).max() < bound


@pytest.mark.parametrize(
    ("kind", "taken"), [(0, True), (0.3, True), ("units", True), (1, False), ("zero column", False)]
)
def test_products_serve_unless_the_columns_are_nearly_dependent(kind, taken):
    a = Matrices.of("svd", xp.asarray(matrix(kind, xp.float32)))
    assert (tall.factor(a) is not None) == taken


def test_a_wide_matrix_and_huge_elements():
    a = matrix(0.1, xp.float32).T * np.float32(1e30)
    expected = np.linalg.svd(exact(a), compute_uv=False)
    np.testing.assert_allclose(xp.linalg.svdvals(xp.asarray(a)).get(), expected, rtol=1e-5)


def test_nan_is_refused():
    a = xp.ones((ROWS, COLUMNS), dtype=xp.float32)
    a[5, 5] = xp.nan
    with pytest.raises(xp.linalg.LinAlgError, match="svd: the matrix holds NaN"):
        xp.linalg.svd(a, full_matrices=False)
