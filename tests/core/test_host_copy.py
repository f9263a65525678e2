"""Copies to and from the host: who may write them, their memory order, and their bytes."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import rocarray as xp
from rocarray.ir.target import HOST
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.support import assert_same

VIEWS = [
    "x",
    "x.T",
    "x.transpose(1, 2, 0)",
    "x[:, :, :2]",
    "x[::-1, 1:, ::-2].transpose(2, 0, 1)",
    "x[:, 1, 2]",
    "x[:, 1:2].T",
    "x[1, 2, 3, ...]",
    "m.broadcast_to(x[0, 0], (2, 3, 4))",
    "np.lib.stride_tricks.sliding_window_view(x, 2, axis=1)",
]
COPIES = [
    "v.copy()",
    "v.copy('K')",
    "v.copy('A')",
    "v.copy('F')",
    "m.copy(v)",
    "m.array(v)",
    "m.array(v, 'f4', order='A')",
    "m.asarray(v, 'f4')",
    "v.astype('f4')",
    "v.astype('f4', order='C')",
    "copy.copy(v)",
    "copy.deepcopy(v)",
    "m.zeros_like(v)",
    "m.ones_like(v, 'i1', 'A')",
    "m.empty_like(v, order='C')",
    "m.full_like(v, 2, shape=tuple(n + 1 for n in v.shape))",
    "m.full_like(v, 2, shape=(2, 3, 2, 2, 2))",
    "m.array([v, v])",
    "m.asarray([v, v], 'f4')",
    "v + 1",
    "v * v[..., None][..., 0]",
    "v + m.ones(v.shape)",
    "v + m.ones(v.shape, order='F')",
    "v + m.ones(v.shape[1:], order='F')",
    "v[..., None] + m.ones(3)",
]


def view_of(m, code):
    return eval(code, {"m": m, "np": np, "x": m.asarray(np.arange(24.0).reshape(2, 3, 4))})


def moving_strides(array):
    return [step for step, extent in zip(array.strides, array.shape, strict=True) if extent > 1]


@pytest.mark.parametrize("view", VIEWS)
def test_copies_and_results_have_numpys_order(view):
    with RecordingDevice.for_target(HOST):
        for code in COPIES:
            ours, theirs = (
                eval(code, {"m": m, "v": view_of(m, view), "copy": copy}) for m in (xp, np)
            )
            assert moving_strides(ours) == moving_strides(theirs), code
            assert xp.isscalar(ours) == np.isscalar(theirs), code


def test_any_two_orders_meet_as_in_numpy():
    shapes = [(2, 3, 4), (2, 1, 4), (1, 3, 4), (2, 3, 1)]
    operands = [
        np.ones([shape[axis] for axis in order]).transpose(np.argsort(order))
        for shape in shapes
        for order in itertools.permutations(range(3))
    ]
    with RecordingDevice.for_target(HOST):
        for a, b in itertools.product(operands, repeat=2):
            assert moving_strides(xp.asarray(a) + xp.asarray(b)) == moving_strides(a + b)


@pytest.mark.parametrize("view", VIEWS)
def test_transfers_keep_the_order(device, view):
    x, host = view_of(xp, view), view_of(np, view)
    other = "cpu:gfx1030"
    arrived = [xp.asarray(host), x.to_device(other)]
    for each in (
        *arrived,
        x.get(),
        xp.asnumpy(x),
        np.array(x),
        np.from_dlpack(x, device="cpu", copy=True),
    ):
        np.testing.assert_array_equal(np.array(each), host, strict=True)
    for each in (*arrived, x.get(), xp.asnumpy(x), np.array(x)):
        assert moving_strides(each) == moving_strides(np.asarray(host + 0))


@pytest.mark.parametrize("view", VIEWS)
def test_pickles_keep_the_order_that_numpys_keep(view):
    ours, theirs = (pickle.loads(pickle.dumps(view_of(m, view), 4)) for m in (xp, np))
    assert_same(ours, theirs)
    assert moving_strides(ours) == moving_strides(theirs)


def test_ravel_follows_the_order_of_host_data(device):
    assert_same(
        xp.asarray(np.asfortranarray([[0, 1, 2], [3, 4, 5]])).ravel("K"), [0, 3, 1, 4, 2, 5]
    )


@pytest.mark.parametrize("dtype", ["f8", xp.bfloat16])
@pytest.mark.parametrize("view", VIEWS)
def test_our_strides_hold_for_numpys_copy(device, view, dtype):
    v = eval(view, {"m": xp, "np": np, "x": xp.arange(24.0).astype(dtype).reshape(2, 3, 4)})
    host = np.asarray(v)
    assert (host.strides, host.dtype) == (v.strides, v.dtype)
    np.testing.assert_array_equal(host.astype("f8"), view_of(np, view))
    if dtype == "f8":
        np.testing.assert_array_equal(as_strided(v, v.shape, v.strides), view_of(np, view))


def test_as_strided_reaches_the_base_of_a_view(device):
    def toeplitz(m):
        v = m.arange(1.0, 2000)
        return as_strided(v[1000:1003], (1000, 3), (-v.strides[0], v.strides[0]))

    np.testing.assert_array_equal(toeplitz(xp), toeplitz(np))


@pytest.mark.parametrize(
    "code",
    [
        "xp.ravel(h)",
        "xp.real(h)",
        "xp.transpose(h[::-1])",
        "xp.atleast_2d(h)",
        "xp.reshape(h, 4)",
        "xp.flipud(h)",
        "xp.einsum('ij->ji', h)",
        "np.split(h, xp.asarray([1]))[0]",
    ],
)
def test_a_view_of_a_numpy_array_is_read_only_while_that_exists(device, code):
    names = {"h": np.zeros((2, 2)), "xp": xp, "np": np}
    view = eval(code, names)
    with pytest.raises(ValueError, match="view of a NumPy array"):
        view += 1
    del names["h"]
    view += 1
    assert view.min() == 1


def test_what_numpy_would_copy_can_be_written(device):
    host = np.zeros((2, 3))
    for result in (xp.ravel(host[:, 0]), xp.reshape(host[:, :2], -1)):
        result += 1
        assert result.min() == 1


def test_a_thin_view_fetches_only_its_elements(device):
    column = xp.ones((100, 1000))[:, 5]
    with xp.profile() as profile:
        assert sliding_window_view(np.asarray(column), 2).sum() == 198
    assert [each.bytes for each in profile.transfers] == [800]


def test_a_write_to_numpys_copy_raises(device):
    from scipy import ndimage

    x, result = xp.arange(6.0), xp.zeros(6)
    for host in (np.asarray(x), np.asanyarray(x[::4]), np.asarray(x, "f8")):
        with pytest.raises(ValueError, match="read-only"):
            host[...] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            host.setflags(write=True)
    with pytest.raises(ValueError, match="read-only"):
        ndimage.gaussian_filter(x, 1, output=result)
    for host in (np.array(x), x.get(), xp.asnumpy(x), np.asarray(x, "f4"), np.asarray(x[0])):
        host[...] = 1
    assert_same(x, np.arange(6.0))


def test_numpys_copy_counts_as_sharing_memory(device):
    x = xp.arange(6.0)
    host = np.asarray(x[:3])
    assert np.may_share_memory(host, x)
    assert np.may_share_memory(x, host[::-1])
    for stranger in (np.array(x), host.copy(), np.asarray(x.copy()), np.asarray(x[3:])):
        assert not np.may_share_memory(stranger, x[:3])
    assert sorted(np.random.default_rng(0).permutation(x)) == list(range(6))


def test_bytearray_does_not_take_elements_for_bytes(device):
    x = xp.asarray([1, 2], "u2")
    with pytest.raises((BufferError, TypeError), match="no buffer"):
        bytearray(x)
    assert np.zeros(x).shape == (1, 2)


def test_bytes_are_numpys(device):
    host = np.arange(6, dtype="u2").reshape(2, 3).T
    x = xp.asarray(host)
    assert (bytes(x), bytes(x[1, 1])) == (bytes(host), bytes(host[1, 1]))
    assert [x.tobytes(order) for order in "CFA"] == [host.tobytes(order) for order in "CFA"]


@pytest.mark.parametrize(
    "code",
    [
        "x.astype('>u2')",
        "x.view('>u2')",
        "xp.asarray([1, 2], '>u2')",
        "xp.zeros(2, np.dtype('>f4'))",
    ],
)
def test_a_big_endian_dtype_is_refused(device, code):
    with pytest.raises(TypeError, match="little-endian"):
        eval(code, {"xp": xp, "np": np, "x": xp.asarray([1, 2], "u2")})


def test_big_endian_data_gives_its_values_but_no_other_bytes(device):
    host = np.array([1, 2], ">u2")
    x = xp.asarray(host)
    assert_same(x, np.uint16([1, 2]))
    assert xp.result_type(host, host.dtype) == xp.uint16
    for get_bytes in (
        bytes,
        lambda x: x[::-1].tobytes(),
        lambda x: x.view("u1"),
        lambda x: x.copy().tobytes(),
        lambda x: x[::-1].flatten().view("u1"),
    ):
        with pytest.raises(TypeError, match="big-endian"):
            get_bytes(x)
    assert x.astype("uint16").tobytes() == b"\1\0\2\0"


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("code", ["x * h", "h * x", "x + h", "x.__imul__(h)", "np.multiply(x, h)"])
def test_a_numpy_matrix_is_no_operand(device, code):
    h = np.matrix([[1, 2], [3, 4]])
    with pytest.raises(TypeError, match="matrix has arithmetic of its own"):
        eval(code, {"x": xp.asarray(h), "h": h, "np": np})


@pytest.mark.parametrize("dtype", ["i2", "f2", "f8", "c8", xp.bfloat16])
@pytest.mark.parametrize(
    "options",
    [
        {"precision": 2},
        {"suppress": True, "sign": "+"},
        {"threshold": 4, "edgeitems": 1, "floatmode": "fixed"},
        {"linewidth": 20, "nanstr": "?"},
        {"formatter": {"float_kind": "{:.1f}|".format, "int": hex}},
        {"legacy": "1.13"},
    ],
)
def test_print_options_are_obeyed(dtype, options):
    host = np.array([[1 / 3, 1e-5, 2], [0, 77.1, 5 if dtype == "i2" else np.nan]]).astype(dtype)
    x = xp.asarray(host)
    with np.printoptions(**options):
        assert str(x) == str(host.astype("f4") if dtype is xp.bfloat16 else host)
        assert x._repr_html_().count("<td") == 6
    with np.printoptions(override_repr=lambda array: f"{array.size} numbers"):
        assert repr(x) == "6 numbers"


@pytest.mark.parametrize(
    "ends", [(np.float32(0), np.float32(1)), (np.float16(0), 1), (np.int8(0), 1)]
)
def test_linspace_takes_the_dtype_of_its_ends(device, ends):
    expected = np.linspace(*ends, 5)
    assert_same(xp.linspace(*ends, 5), expected)
    assert_same(xp.linspace(xp.asarray([ends[0]])[0], ends[1], 5), expected)
