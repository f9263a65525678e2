"""NumPy's own functions, given a ROCArray, run on its device or refuse."""

import numpy as np
import pytest
import scipy.special

import rocarray as xp
from tests.support import assert_same

HOST = np.array([[3.0, -1, 4], [1, 5, -9]])


def test_nothing_goes_to_the_host():
    x = xp.asarray(HOST)
    with xp.profile() as profile:
        result = np.sum(np.abs(np.float64(2) * x), axis=0)
        xp.evaluate(result)
    assert not profile.transfers
    assert_same(result, np.abs(2 * HOST).sum(0))


def test_a_numpy_array_on_the_left_gives_ours():
    x = xp.asarray(HOST)
    assert_same(HOST - 2 * x, -HOST)
    assert_same(HOST @ x.T, HOST @ HOST.T)
    assert_same(np.ones(3) < x, HOST > 1)


def test_updating_a_numpy_array_in_place_changes_that_array():
    total = alias = np.ones((2, 3))
    total += xp.asarray(HOST)
    assert total is alias
    np.testing.assert_array_equal(alias, HOST + 1)


def test_numpys_names_for_arguments_and_its_defaults_are_understood():
    x = xp.asarray(HOST)
    assert_same(np.sum(a=x, axis=1, keepdims=np._NoValue), HOST.sum(1))
    assert_same(np.zeros_like(x, subok=True), np.zeros_like(HOST))
    assert_same(np.add(x, 1, casting="same_kind"), HOST + 1)


def test_like_makes_an_array_on_the_same_device():
    x = xp.ones(1, device="cpu:gfx942")
    assert np.asarray([1, 2], like=x).device is x.device


def test_names_are_looked_up_at_each_call(monkeypatch):
    monkeypatch.setattr(xp, "busday_count", lambda *given: len(given), raising=False)
    assert np.busday_count(xp.ones(1), 2) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: np.busday_count(x, x), r"numpy\.busday_count: rocarray lacks this function"),
        (lambda x: np.emath.sqrt(x), r"numpy\.lib\.scimath\.sqrt: rocarray lacks"),
        (lambda x: np.isnat(x), r"numpy\.isnat: rocarray lacks"),
        (lambda x: np.subtract.reduceat(x, [0]), r"subtract\.reduceat: rocarray lacks"),
        (lambda x: scipy.special._ufuncs.airy(x), r"scipy\.special\.airy: rocarray lacks"),
        (lambda x: np.frompyfunc(abs, 1, 1)(x), "abs .vectorized.: rocarray lacks"),
        (lambda x: np.sort(x, order="age"), "lacks its argument 'order'"),
        (lambda x: np.add(x, x, signature="dd->d"), "lacks its argument 'signature'"),
    ],
)
def test_what_is_lacking_is_named_with_the_way_to_the_host(call, message):
    x = xp.asarray(HOST)
    with xp.profile() as profile, pytest.raises(TypeError, match=f"{message}.*asnumpy"):
        call(x)
    assert not profile.transfers


def test_another_array_type_gets_its_turn():
    class Other:
        def __array_ufunc__(self, *_arguments, **_options):
            return "ufunc"

        def __array_function__(self, *_arguments):
            return "function"

    x = xp.asarray(HOST)
    assert (np.add(x, Other()), np.concatenate([x, Other()])) == ("ufunc", "function")
