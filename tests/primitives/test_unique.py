"""The unique_* functions."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.primitives.test_sort import assert_same_bits, awkward, widened

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning")


def check_unique(host, view=lambda x: x):
    x, flat = view(xp.asarray(host)), view(host).reshape(-1)
    _, firsts, inverse, counts = np.unique(
        widened(flat), return_index=True, return_inverse=True, return_counts=True, equal_nan=False
    )
    expected = {
        "values": flat[firsts],
        "indices": firsts,
        "inverse_indices": inverse.reshape(x.shape),
        "counts": counts,
    }
    assert_same_bits(xp.unique_values(x), expected["values"])
    for function, fields in (
        (xp.unique_all, tuple(expected)),
        (xp.unique_counts, ("values", "counts")),
        (xp.unique_inverse, ("values", "inverse_indices")),
    ):
        result = function(x)
        assert result._fields == fields
        for field in fields:
            assert_same_bits(getattr(result, field), expected[field])


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_unique_of_every_dtype(device, dtype):
    check_unique(awkward((3, 100), dtype))


@pytest.mark.parametrize("length", [0, 1, 64, 1023, 1024, 1025, 2048, 9300])
def test_runs_cross_waves_and_blocks(device, length):
    check_unique(awkward((length,), "int8"))


def test_unique_of_views_and_extremes(device):
    check_unique(awkward((40, 60), "float16"), lambda x: x.T[::-1, 1:])
    check_unique(np.asarray(3, np.int8))
    check_unique(np.empty((2, 0), np.int8))
    check_unique(np.zeros(3100, np.float16))
    check_unique(np.full(3100, np.nan, np.float16))


@pytest.mark.slow
def test_unique_of_many(device):
    emulated = device.kind == "cpu" and not device.target.serial
    check_unique(awkward((50_000 if emulated else 3_000_001,), "float32"))


def test_bad_arguments():
    with pytest.raises(TypeError, match="unique_values: expected an array or a number, not str"):
        xp.unique_values("abc")
