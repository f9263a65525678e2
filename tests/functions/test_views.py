"""Basic indexing, assignment and rearranged axes share memory as NumPy's do."""

import itertools
import math

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same

KEYS = [
    (),
    ...,
    1,
    np.int8(-1),
    (1, 2, 3, ...),
    np.s_[1:],
    np.s_[::-1, 1, 4:0:-2],
    np.s_[..., None, -2],
    np.s_[None, :, 9:],
    np.s_[-99:99:7, ..., ::-1],
    np.s_[2:0, -1::-1],
]


def pair():
    host = np.arange(60).reshape(3, 4, 5)
    return xp.asarray(host), host


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_gives_a_writable_view(device, key):
    x, host = pair()
    part = x[key]
    assert_same(part, host[key])
    part[...] = -1
    host[key] = -1
    assert_same(x, host)


@pytest.mark.parametrize(
    "value", [2.9, True, np.float32(-3), [5, 6, 7, 8, 9], np.ones((1, 1, 4, 1)) * 7.5], ids=repr
)
def test_assignment_broadcasts_and_casts(device, value):
    x, host = pair()
    x[1] = host[1] = value
    assert_same(x, host)


def test_a_view_keeps_its_memory_alive(device):
    x, host = pair()
    row = x[2]
    del x
    xp.evaluate(xp.zeros(60, dtype=xp.int64))
    assert_same(row, host[2])


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("permute_dims", [(2, 0, -2)], {}),
        ("matrix_transpose", [], {}),
        ("moveaxis", [(0, 1), (-1, 0)], {}),
        ("expand_dims", [(0, -1)], {}),
        ("flip", [], {"axis": (0, 2)}),
        ("reshape", [[5, -1]], {}),
        ("broadcast_to", [(2, 3, 4, 5)], {}),
    ],
)
def test_rearranging_launches_nothing(device, name, arguments, options):
    x, host = pair()
    with xp.profile() as profile:
        result = getattr(xp, name)(x, *arguments, **options)
    assert not profile.launches
    x += 1
    assert_same(result, getattr(np, name)(host + 1, *arguments, **options))


def test_squeeze_unstack_and_broadcast_arrays(device):
    x, host = pair()
    assert_same(xp.squeeze(x[:1, :, :1], axis=-1), host[:1, :, 0])
    for got, expected in zip(xp.unstack(x, axis=1), np.unstack(host, axis=1), strict=True):
        assert_same(got, expected)
    assert [each.shape for each in xp.broadcast_arrays(x[:, :1], x[0])] == [(3, 4, 5)] * 2


def test_reshape_is_a_view_exactly_when_numpys_is(device):
    host = np.arange(192).reshape(4, 6, 8)
    x = xp.asarray(host)
    picks = (lambda a: a.T, lambda a: a[::2], lambda a: a[..., ::2], lambda a: a[::-1, :1, ::-1])
    for pick, sizes in itertools.product(picks, itertools.product((1, 2, 4, 6), repeat=2)):
        if pick(host).size % math.prod(sizes):
            continue
        for shape in ((*sizes, -1), (-1, *sizes)):
            expected = pick(host).reshape(shape)
            assert_same(xp.reshape(pick(x), shape), expected)
            if np.shares_memory(expected, host):
                assert_same(xp.reshape(pick(x), shape, copy=False), expected)
            else:
                with pytest.raises(ValueError, match="copy=False"):
                    xp.reshape(pick(x), shape, copy=False)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: x[3], IndexError, "index 3 is out of bounds for axis 0 with size 3"),
        (lambda x: x[:, -5], IndexError, "index -5 is out of bounds for axis 1 with size 4"),
        (lambda x: x[0, 0, 0, 0], IndexError, r"4 indices are too many .* \(3, 4, 5\)"),
        (lambda x: x[..., 0, ...], IndexError, "one ellipsis"),
        (lambda x: x[1.0], IndexError, "not float"),
        (lambda x: x[::0], ValueError, "step cannot be zero"),
        (lambda x: x.__setitem__(0, x[:, 0]), ValueError, r"\(3, 5\) .* to shape \(4, 5\)"),
        (lambda x: x.__setitem__(0, 1j), TypeError, "assignment: the complex number"),
        (lambda x: x.__setitem__(0, np.nan), ValueError, "assignment: NaN"),
        (lambda x: xp.reshape(x, (7, -1)), ValueError, r"reshape: the 60 elements .* \(7, -1\)"),
        (lambda x: xp.reshape(x, (-1, -1)), ValueError, "reshape"),
        (lambda x: xp.permute_dims(x, (0, 1)), ValueError, "permute_dims: .* each axis"),
        (lambda x: xp.broadcast_to(x, (4, 5)), ValueError, r"broadcast_to: shape \(3, 4, 5\)"),
        (lambda x: xp.squeeze(x, axis=0), ValueError, "squeeze: axis 0"),
        (lambda x: xp.expand_dims(x, axis=4), IndexError, "expand_dims: axis 4"),
        (lambda x: x[0, 0].mT, ValueError, "matrix_transpose"),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(action, error, message):
    x, host = pair()
    with pytest.raises(error, match=message):
        action(x)
    assert_same(x, host)


def test_a_remembered_key_is_not_taken_for_one_that_only_equals_it(device):
    host = np.arange(24, dtype=np.float32).reshape(4, 6)
    x = xp.asarray(host)
    for key in (1, 1, True, (slice(1, None), 1), (slice(1, None), 1), (slice(1, None), True)):
        assert_same(x[key], host[key])
    with pytest.raises(TypeError, match="slice indices must be integers"):
        x[1.0:, 1]
    with pytest.raises(IndexError, match="not float"):
        x[1.0]
