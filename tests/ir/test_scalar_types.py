"""`xp.float32` and its kin serve as NumPy's dtypes and as its scalar types."""

import copy
import itertools
import operator
import pickle

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.support import assert_same


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_it_stands_for_its_dtype(dtype):
    ours = getattr(xp, dtype.name)
    assert np.dtype(ours) == dtype == ours == dtype.type
    assert {ours: 1}[dtype] == {dtype: 1}[ours]
    assert ours != np.dtype("U3")
    assert (ours.itemsize, ours.kind, str(ours)) == (dtype.itemsize, dtype.kind, str(dtype))
    assert isinstance(ours, np.dtype)
    assert np.zeros(1, ours).dtype == xp.zeros(1, ours).dtype == np.result_type(ours) == dtype
    assert pickle.loads(pickle.dumps(ours)) == copy.deepcopy(ours) == dtype
    assert isinstance(ours(1), ours)
    assert type(ours(1)) is dtype.type


def test_kinds():
    assert issubclass(xp.float32, xp.floating)
    assert not issubclass(xp.float32, xp.integer)
    assert np.issubdtype(np.float32, xp.float32)
    assert not np.issubdtype(np.float64, xp.float32)
    assert np.isdtype(np.dtype("f4"), xp.float32)
    assert not isinstance(0.5, xp.float32)
    assert xp.single is xp.float32


def test_calling_it_converts():
    assert xp.float32(0.1) == np.float32(0.1)
    assert_same(xp.float32(0.1) * xp.arange(3, dtype=xp.int8), np.float32(0.1) * np.int8([0, 1, 2]))
    x = xp.asarray([1.5, -2.5])
    with xp.profile() as profile:
        whole, element = xp.int32(x), xp.int32(x[1])
    assert not profile.transfers
    assert_same(whole, np.int32([1, -2]))
    assert xp.isscalar(element)
    with pytest.raises(OverflowError):
        xp.uint8(300)


def test_it_is_ordered_as_its_dtype():
    for compare in (operator.lt, operator.le, operator.gt, operator.ge):
        for a, b in itertools.product(["int32", "float32", "float64"], repeat=2):
            assert compare(getattr(xp, a), getattr(xp, b)) == compare(np.dtype(a), np.dtype(b))


def test_it_serves_where_numpys_class_does():
    assert copy.copy(xp.float32) is copy.deepcopy([xp.float32])[0] is xp.float32
    assert xp.complex64(1, 2) == xp.complex64(np.float32(1), 2) == 1 + 2j
    assert xp.float32 | xp.int8 | None == np.float32 | np.int8 | None
    assert float | xp.float32 == float | np.float32
