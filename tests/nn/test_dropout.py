"""`dropout`. Its exact mask is checked against Philox in NumPy by its case in the catalogue."""

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from tests.nn.gradients import bytes_kept
from tests.support import assert_same, random_array


def ones(*shape):
    return xp.ones(shape, dtype=xp.float32)


def test_elements_are_dropped_independently_and_the_others_scaled(device):
    size, p = 40003, 0.75
    out = nn.dropout(ones(size), p, generator=xp.random.default_rng(0)).get()
    assert set(out.tolist()) == {0, 4}
    kept = out > 0
    assert abs(kept.mean() - (1 - p)) < 4 * (p * (1 - p) / size) ** 0.5
    for lag in (1, 4, 8, 2048):
        assert abs(np.corrcoef(kept[lag:], kept[:-lag])[0, 1]) < 4 * size**-0.5


def test_a_seed_repeats_the_masks():
    def masks():
        return [nn.dropout(ones(200)).tolist() for _ in range(2)]

    xp.random.seed(3)
    first, second = masks()
    xp.random.seed(3)
    assert [first, second] == masks()
    assert first != second


@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.T, lambda x: x[1:, ::-2], lambda x: x[0, 1]]
)
def test_the_gradient_has_the_same_mask_in_any_layout(view):
    out, pull = xp.vjp(nn.dropout, x := view(ones(9, 14)))
    seed = random_array(x.shape, np.float32)
    assert out.strides == (2 * x).strides
    np.testing.assert_array_equal(pull(xp.asarray(seed))[0].get(), seed * out.get())


@pytest.mark.parametrize("wrap", [lambda f: f, xp.checkpoint])
def test_draws_advance_under_jit_as_they_do_without(wrap):
    def steps(transform):
        generator = xp.random.default_rng(5)

        def loss(x):
            out = nn.dropout(x, generator=generator)
            return xp.sum(out * out), out

        step = transform(xp.grad(wrap(loss), has_aux=True))
        return [[each.tolist() for each in step(ones(200))] for _ in range(4)]

    found = steps(xp.jit)
    assert found == steps(lambda f: f)
    assert len({tuple(out) for _, out in found}) == 4
    assert all(grad == [4 * each for each in out] for grad, out in found)


def test_no_mask_is_kept():
    assert bytes_kept(nn.dropout, ones(1 << 16)) <= 512


def test_the_ends_of_the_range():
    x = xp.asarray([1, -2, np.inf], dtype=xp.float32)
    assert nn.dropout(x, 0) is x
    assert nn.dropout(x, training=False) is x
    assert_same(nn.dropout(x, 1), np.float32([0, -0.0, np.nan]))
    assert nn.dropout(x[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.dropout([1, 2]), TypeError, "dropout: x is int64"),
        (lambda: nn.dropout([1.0], 1.5), ValueError, "p is 1.5, and must be from 0 to 1"),
        (lambda: nn.dropout([1.0], np.nan, False), ValueError, "p is nan"),
        (lambda: nn.dropout([1.0], generator=np.random.default_rng()), TypeError, "is a numpy"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
