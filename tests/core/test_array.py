"""ROCArray as a Python object: its text, its conversions and its attributes."""

import operator
import re
import sys

import numpy as np
import pytest

import rocarray as xp
from tests.support import random_array


def squeezed(text):
    return re.sub(r"\s+", "", text)


@pytest.mark.parametrize("dtype", [xp.bool, xp.int64, xp.float32, xp.complex128], ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3), (2000,), (50, 4, 7)], ids=str)
def test_text_is_numpys_with_the_device_added(device, shape, dtype):
    host = random_array(shape, dtype)
    x = xp.asarray(host)
    assert str(x) == str(host)
    expected = f"ROCArray{repr(host)[len('array') : -1]}, device='{device}')"
    assert squeezed(repr(x)) == squeezed(expected)


def test_repr_fetches_only_what_it_prints(device):
    x = xp.zeros((1000, 1000), dtype=xp.float32)
    with xp.profile() as profile, np.printoptions(edgeitems=2):
        text = repr(x.T)
    assert text.count("0.") == 16
    assert [transfer.bytes for transfer in profile.transfers] == [16 * 4]


def test_python_numbers(device):
    assert operator.index(xp.asarray(7, dtype=xp.uint8)) == 7
    assert int(xp.asarray(-2.9)) == -2
    assert float(xp.asarray(1.5, dtype=xp.bfloat16)) == 1.5
    assert complex(xp.asarray(1 + 2j)) == 1 + 2j
    assert bool(xp.asarray([np.nan]))
    assert (round(xp.asarray(2.5)), round(xp.asarray(0.126), 2)) == (2, 0.13)
    assert f"{xp.asarray(0.125):.2f}" == "0.12"


def test_behaves_as_a_sequence(device):
    x = xp.asarray([[1, 2, 3], [4, 5, 6]])
    assert len(x) == 2
    assert [row.tolist() for row in x] == [[1, 2, 3], [4, 5, 6]]
    assert 5 in x
    assert 7 not in x


def test_attributes():
    x = xp.empty((4, 6), dtype=xp.float32)[::-1, ::2]
    assert (x.ndim, x.size, x.nbytes, x.itemsize, x.strides) == (2, 12, 48, 4, (-24, 8))
    assert x.dtype == np.float32
    assert sys.getsizeof(x) > x.nbytes
    assert x.__array_namespace__(api_version="2023.12") is xp


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (bool, ValueError, r"shape \(2,\) is ambiguous"),
        (float, TypeError, r"float: .* shape \(2,\)"),
        (lambda x: operator.index(x[0]), TypeError, "index: a float64 array"),
        (lambda x: len(x[0]), TypeError, "no length"),
        (lambda x: iter(x[0]), TypeError, "no length"),
        (hash, TypeError, "unhashable"),
        (lambda x: np.asarray(x, copy=False), ValueError, "without a copy"),
        (lambda x: x.__array_namespace__(api_version="2099.1"), ValueError, "2099.1"),
    ],
)
def test_impossible_conversions_are_refused(action, error, message):
    with pytest.raises(error, match=message):
        action(xp.empty(2))
