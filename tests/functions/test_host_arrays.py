"""Page-locked arrays, `get(out=)` and `set`."""

import concurrent.futures

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same, random_array

VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "with gaps": lambda a: a.repeat(2, axis=1)[:, ::2],
    "backwards": lambda a: a[::-1].copy()[::-1],
}


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("ours", VIEWS.values(), ids=VIEWS)
def test_any_layout_is_set_from_any_and_fetched_into_any(device, ours, blocking):
    pinned = [xp.empty_pinned((3, 4, 5), "float32", order) for order in "CF"]
    hosts = [view(np.empty((3, 4, 5), np.float32)) for view in VIEWS.values()]
    x = ours(xp.zeros((3, 4, 5), xp.float32))
    for seed, host in enumerate(hosts + pinned):
        host[...] = values = random_array(host.shape, np.float32, seed)
        x.set(host, blocking=blocking)
        assert_same(x, values)
        x += 1
        assert x.get(out=host, blocking=blocking) is host
        xp.synchronize()
        np.testing.assert_array_equal(host, values + 1)


@pytest.mark.parametrize("size", [0, 1, 100, 1 << 20])
def test_set_changes_views_and_no_earlier_result(device, size):
    x = xp.arange(size + 2.0)
    doubled, last = x * 2, float(x[-2])
    x[1:-1].set(-np.ones(size))
    assert_same(doubled, np.arange(size + 2.0) * 2)
    assert_same(x, np.r_[0, -np.ones(size), size + 1])
    assert float(x[-2]) == (-1 if size else last)


@pytest.mark.parametrize("nbytes", [4095, 4096, 4097, (16 << 20) - 1, (19 << 20) + 3])
def test_every_byte_arrives_on_either_side_of_a_threshold(device, nbytes):
    host = np.random.default_rng(nbytes).integers(0, 256, nbytes, np.uint8)
    fetched = xp.asarray(host).get()
    assert (fetched.flags.writeable, fetched.flags.owndata) == (True, True)
    assert np.array_equal(fetched, host)


def test_threads_copy_at_once(device):
    def there_and_back(seed):
        host = np.random.default_rng(seed).integers(0, 1 << 60, 1 << 21)
        return np.array_equal(xp.asarray(host, device=device).get(), host)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(there_and_back, range(8)))


def test_copies_on_a_stream_follow_its_work(device):
    stream, host = xp.Stream(non_blocking=True), xp.empty_pinned((2, 3000))
    host[0], x = np.arange(3000), xp.empty(3000)
    x.set(host[0], stream, blocking=False)
    with stream:
        squares = x * x
    xp.asnumpy(squares, stream, out=host[1], blocking=False)
    stream.synchronize()
    np.testing.assert_array_equal(host[1], np.arange(3000.0) ** 2)


@pytest.mark.parametrize("order", "CFAK")
def test_get_gives_numpys_order(device, order):
    host = random_array((3, 4, 5), np.int32)
    for axes in ((0, 1, 2), (2, 1, 0), (1, 0, 2)):
        got, wanted = xp.asarray(host).transpose(axes).get(order=order), host.transpose(axes)
        np.testing.assert_array_equal(got, wanted)
        assert got.strides == wanted.copy(order).strides


def test_bad_arguments_change_nothing(device):
    x, good, frozen = xp.arange(3.0), np.ones(3), np.broadcast_to(1.0, 3)
    for error, words, call in [
        (TypeError, "set: arr must be a plain NumPy array, not list", lambda: x.set([1, 2, 3])),
        (TypeError, "not MaskedArray", lambda: x.set(np.ma.ones(3))),
        (TypeError, "set: arr is float32, and the array float64", lambda: x.set(good.astype("f"))),
        (TypeError, "get: out is >f8", lambda: x.get(out=good.astype(">f8"))),
        (ValueError, r"get: out has shape \(2,\)", lambda: x.get(out=good[:2])),
        (ValueError, "get: out is read-only", lambda: x.get(out=frozen)),
        (ValueError, "set: the destination", lambda: xp.broadcast_to(x[:1], 3).set(good)),
        (ValueError, "set: stream must be a Stream", lambda: x.set(good, 0)),
        (ValueError, "get: order must be", lambda: x.get(order="Z")),
        (ValueError, "empty_pinned: shape", lambda: xp.empty_pinned(-1)),
        (MemoryError, "empty_pinned: the host cannot lock", lambda: xp.empty_pinned(1 << 50)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert_same(x, np.arange(3.0))
    assert good.tolist() == [1, 1, 1]
