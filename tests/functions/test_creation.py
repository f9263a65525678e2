"""Making arrays, and moving them to and from the host."""

import array
import copy
import pickle

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.support import assert_close, assert_same, compile_together, random_array


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_a_round_trip_keeps_every_bit(device, dtype):
    host = random_array((3, 5), dtype)
    x = xp.asarray(host)
    assert x.device is device
    for back in (x.get(), xp.asnumpy(x), np.asarray(x)):
        assert (back.dtype, back.tobytes()) == (host.dtype, host.tobytes())


@pytest.mark.parametrize(
    "data",
    [
        True,
        2.5,
        [],
        [[1, 2], [3, 4]],
        (1, 2j),
        range(4),
        np.float32(3),
        array.array("h", [1, 2]),
        np.arange(12).reshape(3, 4).T[::-1],
        np.broadcast_to(1.0, (2, 3)),
    ],
    ids=lambda data: type(data).__name__,
)
def test_asarray_takes_what_numpy_takes(device, data):
    assert_same(xp.asarray(data), np.asarray(data))


def test_lists_of_arrays_stay_on_their_device(device):
    x = xp.arange(3, dtype=xp.int8)
    with xp.profile() as profile, xp.Device("cpu:gfx1030"):
        nested = xp.asarray([[x, x + 1], (x * 2, x)], dtype=xp.int32)
    assert not profile.transfers
    assert nested.device is device
    assert_same(nested, np.array([[[0, 1, 2], [1, 2, 3]], [[0, 2, 4], [0, 1, 2]]], np.int32))
    assert_same(xp.asarray([x[2], 0.5]), [2.0, 0.5])


def test_host_data_as_files_really_hold_it(device):
    assert_same(xp.asarray(np.arange(3, dtype=">f4")), np.arange(3, dtype="=f4"))
    mask = np.array([0, 255, 1], np.uint8).view(bool)
    assert_same(xp.sum(xp.asarray(mask)), np.int64(2))


def test_asarray_copies_only_when_it_must(device):
    host = np.arange(3.0)
    x = xp.asarray(host)
    host[0] = 7
    assert xp.asarray(x) is x
    assert xp.astype(x, xp.float64, copy=False) is x
    for other in (xp.asarray(x, copy=True), copy.copy(x), copy.deepcopy(x), x.astype(xp.float64)):
        other[0] = 9
    assert_same(x, [0.0, 1.0, 2.0])


def test_moving_between_devices(device):
    host = random_array((4, 6), xp.float32)
    x = xp.asarray(host).T
    there = x.to_device("cpu:gfx1030")
    assert there.device is xp.Device("cpu:gfx1030")
    assert_same(there, host.T)
    assert_same(xp.asarray(there, device=device), host.T)
    assert x.to_device(device) is x
    assert xp.zeros_like(there).device is there.device
    assert_same(pickle.loads(pickle.dumps(x)), host.T)


def test_filled_arrays_of_every_dtype(device):
    def work():
        return [
            (xp.zeros((2, 3), dtype=dtype), xp.ones(70, dtype=dtype), xp.full((), 5.5, dtype=dtype))
            for dtype in dtypes.ALL
        ]

    compile_together(device, work)
    for dtype, (zeros, ones, full) in zip(dtypes.ALL, work(), strict=True):
        assert_same(zeros, np.zeros((2, 3), dtype))
        assert_same(ones, np.ones(70, dtype))
        assert_same(full, np.full((), 5.5, dtype))


def test_default_dtypes_and_likes(device):
    for value in (True, 3, -0.0, 1j, np.float32(2), [1, 2]):
        assert_same(xp.full(2, value), np.full(2, value))
    x = xp.empty((2, 0, 3), dtype=xp.int16)
    assert_same(xp.empty_like(x), np.empty((2, 0, 3), np.int16))
    assert_same(xp.ones_like(xp.zeros(2), dtype=xp.uint8), np.ones(2, np.uint8))
    assert_same(xp.full_like(xp.zeros(2), 4), [4.0, 4.0])


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [
        ((5,), None),
        ((3, 3), None),
        ((10, -5000, -3), None),
        ((2**62, 2**62 + 3), None),
        ((250, 0, -7), "u1"),
        ((1, 2, 0.1), None),
        ((2**24 - 2, 2**24 + 4), "f8"),
        ((0, 5), "c8"),
    ],
)
def test_arange(device, arguments, dtype):
    assert_same(xp.arange(*arguments, dtype=dtype), np.arange(*arguments, dtype=dtype))


@pytest.mark.parametrize("endpoint", [True, False])
@pytest.mark.parametrize(
    "arguments", [(0, 1, 5), (-3, 7.7, 3001), (2, 9, 1), (1, 2, 0), (1j, 4, 7)]
)
def test_linspace(device, arguments, endpoint):
    expected = np.linspace(*arguments, endpoint=endpoint)
    result = xp.linspace(*arguments, endpoint=endpoint)
    assert_close(result, expected, expected.dtype, ulps=1, scale=1)
    if endpoint and expected.size:
        assert result[-1].item() == expected[-1]


@pytest.mark.parametrize("k", [-100, -1, 0, 2])
@pytest.mark.parametrize("shape", [(3, 5), (70, 64)], ids=str)
def test_diagonals_and_triangles(device, shape, k):
    assert_same(xp.eye(*shape, k=k, dtype=xp.float32), np.eye(*shape, k=k, dtype=np.float32))
    host = random_array((2, *shape), xp.float32)
    assert_same(xp.tril(xp.asarray(host), k=k), np.tril(host, k))
    assert_same(xp.triu(xp.asarray(host).mT, k=k), np.triu(host.mT, k))


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_meshgrid(device, count, indexing):
    hosts = [np.arange(n + 2.0) for n in range(count)]
    grids = xp.meshgrid(*map(xp.asarray, hosts), indexing=indexing)
    for grid, expected in zip(grids, np.meshgrid(*hosts, indexing=indexing), strict=True):
        assert_same(grid, expected)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: xp.zeros((2, -1)), ValueError, r"zeros: shape \(2, -1\) has a negative size"),
        (lambda: xp.ones(2.0), TypeError, "ones: .* must be an integer, not 2.0"),
        (lambda: xp.empty((2**40, 2**40)), ValueError, "empty: .* more than"),
        (lambda: xp.empty((1,) * 65), ValueError, "at most 64 axes"),
        (lambda: xp.zeros(2, dtype=object), TypeError, "zeros: .* not a supported dtype"),
        (lambda: xp.full(2, 300, dtype=xp.uint8), OverflowError, "full: .* 300 .* uint8"),
        (lambda: xp.asarray([[1], [2, 3]]), ValueError, "asarray: .* inhomogeneous"),
        (lambda: xp.asarray(["a"]), TypeError, "asarray: .* not a supported dtype"),
        (lambda: xp.asarray(None, dtype=xp.float32), TypeError, "asarray: .* NoneType"),
        (lambda: xp.asarray(2**70), OverflowError, "asarray: .* 64 bits"),
        (lambda: xp.asarray(np.ma.masked_equal([1], 1)), TypeError, "lose its mask"),
        (lambda: xp.asarray([1], copy=False), ValueError, "asarray: .* copy=False"),
        (lambda: xp.asarray(xp.empty(1), dtype="i1", copy=False), ValueError, "copy=False"),
        (lambda: xp.arange(0, 5, 0), ZeroDivisionError, "arange: the step"),
        (lambda: xp.arange(np.inf), ValueError, "arange: .* no length"),
        (lambda: xp.arange(300, dtype=xp.int8), OverflowError, "arange: .* int8"),
        (lambda: xp.tril(xp.empty(())), ValueError, "tril: .* 0-dimensional"),
        (lambda: xp.meshgrid(indexing="yx"), ValueError, "meshgrid: .* 'yx'"),
        (lambda: xp.ndarray([1.5, 2.5]), TypeError, "integer"),
        (lambda: type("Tagged", (xp.ndarray,), {})(3), TypeError, "no subclasses"),
    ],
)
def test_bad_arguments_are_named(action, error, message):
    with pytest.raises(error, match=message):
        action()
