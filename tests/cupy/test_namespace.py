"""`rocarray.cupy` forwards rocarray's names, and explains those that it lacks."""

import pkgutil
import typing

import numpy as np
import pytest

import rocarray as xp
import rocarray.cupy as cp
from rocarray.cupy import lacking


def test_it_has_every_name_that_rocarray_shares_with_numpy():
    for name in set(dir(xp)) & set(dir(np)) - {"array", "asarray", "fft", "random"}:
        if name[0] != "_":
            theirs = getattr(np, name)
            is_scalar_type = isinstance(theirs, type) and issubclass(theirs, np.generic)
            assert getattr(cp, name) is (theirs if is_scalar_type else getattr(xp, name)), name
    assert cp.fft.rfft is xp.fft.rfft
    assert cp.random.gamma is xp.random.gamma
    assert {"sum", "cuda", "RawKernel", "asnumpy"} <= set(cp.__all__) - {"nn"} == set(cp.__all__)


def test_cupys_further_arguments_and_annotations():
    x = cp.array([1, 2], cp.int8, ndmin=2, blocking=True)
    assert (x.tolist(), x.dtype) == ([[1, 2]], np.int8)
    assert cp.asarray(x, blocking=False) is x
    assert typing.get_origin(cp.typing.NDArray[cp.float32]) is xp.ROCArray


def test_older_spellings():
    assert (cp.product, cp.float_, cp.NINF) == (xp.prod, np.float64, -np.inf)
    assert cp.msort(cp.asarray([[3, 0], [1, 2]])).tolist() == [[1, 0], [3, 2]]
    assert [cp.asfarray([1], each).dtype for each in (cp.int8, cp.float32)] == ["f8", "f4"]
    assert cp.AxisError is np.exceptions.AxisError
    assert cp.in1d(cp.asarray([[1, 2], [3, 4]]), cp.asarray([2, 3])).tolist() == [0, 1, 1, 0]


def test_get_array_module_looks_at_every_argument():
    assert cp.get_array_module(np.ones(1), 2, cp.empty(1)) is cp
    assert cp.get_array_module(np.ones(1), 2) is cp.get_array_module() is np


def test_asnumpy_is_row_major_as_cupys_is():
    host = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    assert cp.asnumpy(cp.asarray(host)).flags.c_contiguous
    assert cp.asnumpy(cp.asarray(host), order="A").flags.f_contiguous
    np.testing.assert_array_equal(cp.asnumpy(cp.asarray(host)), host)


@pytest.mark.parametrize("decorator", [cp.fuse, cp.fuse(), cp.fuse(kernel_name="error")])
def test_a_fused_function_is_one_launch(decorator):
    x, y = cp.asarray([1.0, 2.0]), cp.asarray([3.0, 5.0])
    with xp.profile() as seen:
        result = decorator(lambda a, b: cp.sum((a - b) * (a - b)))(x, y)
    assert (float(result), len(seen.launches)) == (13, 1)


def test_memoize_keeps_a_result_for_each_device():
    calls = []
    noted = cp.memoize(for_each_device=True)(lambda n: calls.append(n) or len(calls))
    with xp.Device("cpu"):
        assert [noted(7), noted(7), noted(n=8)] == [1, 1, 2]
        with xp.Device("cpu:gfx942"):
            assert noted(7) == 3
        cp.clear_memo()
        assert noted(7) == 4


@pytest.mark.parametrize("path", sorted(lacking._KNOWN))
def test_what_is_lacking_names_the_way_forward(path):
    module, _, name = path.rpartition(".")
    ours = "rocarray.cupy." * module.startswith("cupyx") or "rocarray."
    with pytest.raises(AttributeError) as raised:
        getattr(pkgutil.resolve_name(ours + module), name)
    assert str(raised.value).startswith(path)
    assert str(raised.value).endswith(lacking._KNOWN[path])
