"""`cross_entropy` and its gradient, against PyTorch in float64."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

import rocarray as xp
from rocarray import nn
from tests.nn.gradients import assert_gradients, restart_peak
from tests.support import assert_close, assert_same, exact, random_array


def check(shape, dtype, view=lambda x: x, weighted=False, **options):
    """Every third target is ignored."""
    host = (3 * random_array(shape, np.float64)).astype(dtype)
    seen = view(host).shape
    axis = int(len(seen) > 1)
    target = np.array(np.random.default_rng(0).integers(seen[axis], size=shape_without(seen, axis)))
    target.flat[1::3] = options.get("ignore_index", -100)
    weight = np.linspace(0.5, 2, seen[axis]).astype(dtype) if weighted else None
    their_weight = torch.tensor(exact(weight)) if weighted else None
    assert_gradients(
        lambda x: nn.cross_entropy(view(x), target, weight, **options),
        lambda x: functional.cross_entropy(view(x), torch.tensor(target), their_weight, **options),
        [host],
        0.51 if host.itemsize == 2 else 16,
    )


def shape_without(shape, axis):
    return shape[:axis] + shape[axis + 1 :]


def test_every_option(device):
    check((37, 11), xp.float32)
    check((37, 11), xp.float32, weighted=True, label_smoothing=0.25, ignore_index=4)
    check((37, 11), xp.float32, reduction="none")


def test_a_vocabulary_of_odd_size_in_half_precision(device):
    check((9, 9001), xp.bfloat16)


@pytest.mark.slow
def test_every_combination_of_options():
    for weighted, smoothing, reduction in itertools.product((0, 1), (0, 0.1, 1), ("sum", "mean")):
        check((5, 7), xp.float64, weighted=weighted, label_smoothing=smoothing, reduction=reduction)
    check((7,), xp.float64, reduction="none")
    check((5, 1), xp.float64)


@pytest.mark.slow
def test_every_layout(device):
    options = {"weighted": True, "label_smoothing": 0.25}
    check((3, 5, 4, 6), xp.float16, **options)
    check((2, 5, 701), xp.float16, lambda x: x[:, :-1, :-2].mT, **options)
    check((4, 701), xp.float16, lambda x: x[:, 1:], **options)
    check((3, 5, 4, 6), xp.float16, lambda x: x[:, :, :3, :5], **options)


def test_masked_huge_and_bad_logits(device):
    host, target = random_array((7, 11), xp.float32), np.full(7, 9)
    host[0, :8], host[1], host[2, 7], host[3, 10], host[4, 9] = (
        -np.inf,
        -np.inf,
        np.inf,
        np.nan,
        -np.inf,
    )
    host[5] += 1e6
    host[6, 2] = -3e38
    expected = functional.cross_entropy(
        torch.tensor(exact(host)), torch.tensor(target), reduction="none"
    )
    assert_close(nn.cross_entropy(host, target, reduction="none"), expected, xp.float32, 8, 1)


def test_ignored_rows_have_no_gradient_whatever_they_hold():
    x = xp.full((37, 11), np.nan, dtype=xp.float32)
    loss, grad = xp.value_and_grad(nn.cross_entropy)(x, xp.full(37, -100))
    assert np.isnan(float(loss))
    assert_same(grad, np.zeros(x.shape, np.float32))


@pytest.mark.slow
def test_the_second_derivative():
    target, weight = np.array([2, -100, 0, 6, 2]), np.linspace(0.5, 2, 7)
    constants = torch.tensor(target), torch.tensor(weight)
    for power in (1, 2):
        assert_gradients(
            xp.grad(
                lambda x, n=power: nn.cross_entropy(x, target, weight, label_smoothing=0.1) ** n
            ),
            torch.func.grad(
                lambda x, n=power: functional.cross_entropy(x, *constants, label_smoothing=0.1) ** n
            ),
            [random_array((5, 7), xp.float64)],
        )


def test_no_rows():
    x, target = xp.zeros((0, 3)), xp.zeros(0, dtype=xp.int8)
    assert float(nn.cross_entropy(x, target, reduction="sum")) == 0
    assert np.isnan(float(nn.cross_entropy(x, target)))


def test_probabilities_as_targets():
    hosts = [random_array((3, 5, 2), xp.float64, n) for n in range(2)] + [np.linspace(1, 2, 5)]
    assert_gradients(
        lambda *given: nn.cross_entropy(*given, label_smoothing=0.25),
        lambda *given: functional.cross_entropy(*given, label_smoothing=0.25),
        hosts,
    )


@pytest.mark.parametrize("bad", [11, -1, 2**40])
def test_a_target_out_of_range_raises(device, bad):
    with pytest.raises(IndexError, match=f"cross_entropy's target: index {bad} .* size 11"):
        nn.cross_entropy(xp.zeros((2, 11), dtype=xp.float32), [0, bad])


def test_under_jit_a_bad_target_raises_at_the_next_wait():
    step = xp.jit(xp.value_and_grad(nn.cross_entropy))
    x = xp.asarray(random_array((37, 11), xp.float32))
    for first in range(3):
        target = (xp.arange(37) + first) % 11
        for got, wanted in zip(step(x, target), step.__wrapped__(x, target), strict=True):
            assert_same(got, wanted.get())
    with pytest.raises(IndexError, match="index 11"):  # noqa: PT012
        step(x, target + 1)
        xp.synchronize()


def test_the_gradient_takes_the_place_of_the_logits():
    """They are views here, as a language model's are."""
    hidden = xp.ones((2, 16, 8), dtype=xp.bfloat16)
    target = xp.zeros((2, 16), dtype=xp.int32)
    xp.evaluate(hidden, target)
    before = restart_peak()

    def loss(hidden):
        return nn.cross_entropy(xp.tile(hidden, (1, 1, 4096)).mT, target)

    xp.evaluate(xp.grad(loss)(hidden))
    assert xp.memory.stats().peak - before < 1.5 * 4096 * hidden.nbytes


X, TARGET = np.ones((2, 6), np.float32), np.zeros(2, int)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.cross_entropy(TARGET, TARGET), TypeError, "x is int64"),
        (lambda: nn.cross_entropy(X[:, :0], TARGET), ValueError, "1 to 2.30 classes"),
        (lambda: nn.cross_entropy(X[None], TARGET[None]), ValueError, r"shape \(1, 6\).*x.mT"),
        (lambda: nn.cross_entropy(X, X[:, 0]), ValueError, r"as probabilities .* \(2, 6\)"),
        (lambda: nn.cross_entropy(X, TARGET > 0), TypeError, "target is bool"),
        (lambda: nn.cross_entropy(X, X, ignore_index=0), ValueError, "holds probabilities"),
        (lambda: nn.cross_entropy(X, TARGET, X[0, :5]), ValueError, r"must be \(6,\)"),
        (lambda: nn.cross_entropy(X, TARGET, np.ones(6)), TypeError, "weight is float64"),
        (lambda: nn.cross_entropy(X, TARGET, reduction=None), ValueError, "reduction is None"),
        (lambda: nn.cross_entropy(X, TARGET, label_smoothing=2), ValueError, "from 0 to 1"),
        (lambda: nn.cross_entropy(X, TARGET, ignore_index=2**63), ValueError, "fit int64"),
        (lambda: nn.cross_entropy(X, np.uint64([0, 2**64 - 100])), IndexError, "out of bounds"),
        (
            lambda: xp.grad(lambda weight: nn.cross_entropy(X, TARGET, weight))(xp.asarray(X[0])),
            NotImplementedError,
            "cross_entropy's weight has no derivative",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
