"""Contractions, norms and the other functions of linalg that are made of array operations."""

import numpy as np
import pytest

import rocarray as xp
from rocarray import linalg
from tests.support import assert_close, assert_same, compile_together, exact, random_array

INF = np.inf


def run_all(device, calls):
    """The result of each call, with their kernels compiled as one."""
    compile_together(device, lambda: [call() for call in calls])
    return [call() for call in calls]


@pytest.mark.parametrize(
    ("left", "right", "axes"),
    [
        ((3, 4, 5), (4, 5, 2), 2),
        ((3, 4), (2,), 0),
        ((), (), 0),
        ((3, 4, 5), (5, 2, 3), ([0, -1], [2, 0])),
        ((3, 4), (4, 3), ((1, 0), (0, 1))),
        ((3, 0), (0, 2), 1),
        ((0, 3), (3, 2), 1),
    ],
    ids=str,
)
def test_tensordot(device, left, right, axes):
    a, b = random_array(left, xp.complex64), random_array(right, xp.float32)
    expected = np.tensordot(exact(a), exact(b), axes)
    assert_close(xp.tensordot(xp.asarray(a), b, axes=axes), expected, xp.complex64, 8, 4)


def test_vecdot_conjugates_the_first_and_stores_no_products(device):
    a, b = random_array((4, 300, 1), xp.complex64), random_array((300, 5), xp.complex64, seed=1)
    x, y = xp.asarray(a), xp.asarray(b)
    with xp.profile() as seen:
        result = xp.vecdot(x, y, axis=-2)
    assert seen.launches[0].operations == ("conj", "multiply", "vecdot")
    assert_close(result, np.vecdot(exact(a), exact(b), axis=-2), xp.complex64, 8, 20)
    assert_same(xp.vecdot(x[:, :0, 0], y[:0, 0]), np.zeros(4, np.complex64))


def test_vecdot_in_other_dtypes(device):
    for dtype in (xp.int8, xp.bool):
        a, b = random_array((6, 3), dtype), random_array((3,), dtype, seed=1)
        assert_same(xp.vecdot(xp.asarray(a), b), np.vecdot(a, b))
    ones = xp.ones(5000, dtype=xp.float16)
    assert_same(xp.vecdot(ones, ones), np.float16(5000))


def test_cross_and_outer(device):
    a, b = random_array((2, 3, 1), xp.int16), random_array((3, 4), xp.int8)
    assert_same(linalg.cross(xp.asarray(a), b, axis=-2), np.linalg.cross(a, b, axis=-2))
    assert_same(linalg.outer(xp.asarray(b[0]), b[:, 1]), np.outer(b[0], b[:, 1]))
    assert linalg.cross(xp.empty((0, 3)), xp.empty(3)).shape == (0, 3)


def test_diagonal_and_trace(device):
    a = random_array((2, 3, 5), xp.int8)
    x = xp.asarray(a)
    for offset in (0, 1, 4, 5, -2, -3, 10**30):
        expected = np.linalg.diagonal(a[:, ::-1], offset=min(offset, 99))
        assert_same(linalg.diagonal(x[:, ::-1], offset=offset), expected)
    assert_same(linalg.trace(x, offset=1), np.linalg.trace(a, offset=1))
    assert_same(linalg.trace(x, offset=7, dtype=xp.float32), np.zeros(2, np.float32))


@pytest.mark.parametrize("dtype", [xp.float32, xp.complex128], ids=str)
def test_norms(device, dtype):
    a = random_array((3, 4, 5), dtype)
    a[0, 0, 0] = 0
    options = [
        *(("vector_norm", {"ord": n, "axis": -1}) for n in (2, 1, 0, -1, 3, 0.5, INF, -INF)),
        ("vector_norm", {}),
        ("vector_norm", {"axis": (2, 0), "keepdims": True}),
        *(("matrix_norm", {"ord": n}) for n in ("nuc", 1, -1, 2, -2, INF, -INF)),
        ("matrix_norm", {"keepdims": True}),
    ]
    calls = [
        lambda n=name, k=given: getattr(linalg, n)(xp.asarray(a), **k) for name, given in options
    ]
    for (name, given), result in zip(options, run_all(device, calls), strict=True):
        with np.errstate(divide="ignore"):
            expected = getattr(np.linalg, name)(exact(a), **given)
        assert_close(result, expected, np.finfo(dtype).dtype, 32, 1)


def test_norms_of_halves_integers_and_nothing(device):
    assert_same(linalg.vector_norm(xp.full(4, 300, dtype=xp.float16)), np.float16(600))
    assert_same(linalg.vector_norm(xp.asarray(np.int8([-128, 0])), ord=1), 128.0)
    for order in (2, 0, INF):
        assert_same(linalg.vector_norm(xp.empty((2, 0)), axis=1, ord=order), np.zeros(2))
    for order in ("fro", "nuc", 2, 1):
        assert_same(linalg.matrix_norm(xp.empty((2, 0, 3)), ord=order), np.zeros(2))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: xp.tensordot(x, x), ValueError, "same sizes"),
        (lambda x: xp.tensordot(x, x, axes=4), ValueError, "0 to 3 axes"),
        (lambda x: xp.tensordot(x, x, axes=-1), ValueError, "0 to 3 axes"),
        (lambda x: xp.tensordot(x, x, axes=([0], [0], [0])), ValueError, "two lists"),
        (lambda x: xp.tensordot(x, x, axes=([0, 0], [0, 0])), ValueError, "one axis twice"),
        (lambda x: xp.vecdot(x, x[..., :1]), ValueError, "does not broadcast"),
        (lambda x: xp.vecdot(x, x[0, 0], axis=-2), np.exceptions.AxisError, "vecdot"),
        (lambda x: linalg.cross(x, x), ValueError, "must have size 3"),
        (lambda x: linalg.outer(x, x), ValueError, "two vectors"),
        (lambda x: linalg.trace(x[0, 0]), ValueError, "trace: it takes matrices"),
        (lambda x: linalg.vector_norm(x, ord="fro"), ValueError, "ord must be a number"),
        (lambda x: linalg.vector_norm(x[:0], ord=-INF), ValueError, "no elements"),
        (lambda x: linalg.matrix_norm(x, ord=3), ValueError, "ord must be one of"),
    ],
)
def test_bad_arguments(call, error, text):
    with pytest.raises(error, match=text):
        call(xp.empty((2, 3, 4)))
