"""batch_norm, its gradients and its running statistics, against PyTorch in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rocarray as xp
from rocarray import nn
from rocarray.nn.memory_order import has_channels_last
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.nn.beside_torch import assert_near, channels_last, check
from tests.support import assert_close, assert_same, exact, random_array

SHAPE = (4, 3, 5, 2)
MEAN, VAR = np.array([0.5, -1, 0]), np.array([1, 2, 0.25])


def call(shape, dtype, vectors, training, count=2):
    def layer(module, x, *others):
        running = [
            torch.tensor(v) if module is F else xp.asarray(v, dtype=vectors) for v in (MEAN, VAR)
        ]
        return module.batch_norm(x, *running, *others, training=training)

    return layer, [
        random_array(shape, dtype) + dtype.type(3),
        *(random_array(3, vectors, n) for n in range(1, 1 + count)),
    ]


@pytest.mark.parametrize("training", [True, False])
def test_float64(training):
    check([call(SHAPE, xp.float64, xp.float64, training, count) for count in (0, 2)])


@pytest.mark.slow
@pytest.mark.parametrize("training", [True, False])
def test_halves_and_other_ranks(training):
    with xp.Device("cpu:gfx1100"):
        check(
            [
                call((8, 3, 17, 16), xp.bfloat16, xp.float32, training),
                call((7, 3), xp.float16, xp.float16, training, 1),
            ],
            channels_last,
        )


def test_a_large_offset_costs_the_variance_nothing():
    x = (random_array((500, 3), np.float32) + 3000).astype(np.float32)
    mean, var = xp.zeros(3, dtype=xp.float32), xp.zeros(3, dtype=xp.float32)
    nn.batch_norm(x, mean, var, training=True, momentum=1)
    assert_close(var, exact(x).var(0, ddof=1), np.float32, 32)


def loss(module, state, x):
    out = module.batch_norm(x, state["mean"], state["var"], state["weight"], None, True, 0.25)
    return (out**3).sum()


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["plain", "jit"])
def test_the_running_statistics_move_once_a_step_and_have_no_gradient(wrap):
    hosts = {"mean": MEAN, "var": VAR, "weight": VAR + 1}
    state, expected = (
        {k: make(v.copy()) for k, v in hosts.items()} for make in (xp.asarray, torch.tensor)
    )
    expected["weight"].requires_grad_()
    step = wrap(xp.grad(xp.checkpoint(lambda state, x: loss(nn, state, x))))
    for seed in range(3):
        x = random_array(SHAPE, np.float64, seed)
        found = step(state, xp.asarray(x))
        (wanted,) = torch.autograd.grad(loss(F, expected, torch.tensor(x)), expected["weight"])
        assert_near(found["weight"], wanted.numpy(), xp.float64)
        for name in ("mean", "var"):
            assert_near(state[name], expected[name].numpy(), xp.float64)
            assert_same(found[name], np.zeros(3))


@pytest.mark.slow
def test_a_second_derivative():
    x, state = random_array(SHAPE, np.float64), dict.fromkeys(("mean", "var", "weight"))
    found = xp.grad(lambda x: (xp.grad(loss, 2)(nn, state, x) ** 2).sum())(xp.asarray(x))
    leaf = torch.tensor(x, requires_grad=True)
    (torch.autograd.grad(loss(F, state, leaf), leaf, create_graph=True)[0] ** 2).sum().backward()
    assert_near(found, leaf.grad.numpy(), xp.float64)


def test_training_takes_three_passes_each_way_with_its_activation():
    with RecordingDevice.for_target(xp.Device("cpu:gfx942").target) as device:
        x = xp.moveaxis(xp.empty((32, 56, 56, 64), dtype=xp.bfloat16), -1, 1)
        mean, var, *vectors = (xp.empty(64, dtype=xp.float32) for _ in range(4))
        out, pull = xp.vjp(
            lambda x, *v: nn.relu(nn.batch_norm(x, mean, var, *v, True)), x, *vectors
        )
        for work in (lambda: [out], lambda: pull(x)):
            xp.evaluate(*(results := work()))
            assert has_channels_last(results[0]._layout)
            assert sum(each.nbytes >= x.nbytes for each in device.launches) == 3
            device.launches.clear()


def test_an_empty_batch_changes_nothing():
    mean, var = xp.asarray(MEAN), xp.asarray(VAR)
    assert nn.batch_norm(np.zeros((0, 3, 2)), mean, var, training=True).shape == (0, 3, 2)
    assert (mean.tolist(), var.tolist()) == (MEAN.tolist(), VAR.tolist())


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": np.zeros(3)}, ValueError, r"\(batch, channels, ...\)"),
        ({"x": np.zeros((2, 3), int)}, TypeError, "x is int64"),
        ({"x": np.zeros((1, 3, 1))}, ValueError, "one value and no variance"),
        ({"weight": np.zeros(2)}, ValueError, r"weight has shape \(2,\), and must be \(3,\)"),
        ({"bias": np.zeros(3, np.float32)}, TypeError, "x is float64, bias is float32"),
        ({"running_var": None}, ValueError, "running_var is None"),
        ({"running_mean": None, "running_var": None, "training": False}, ValueError, "is None"),
        ({"running_var": VAR}, TypeError, "cannot update in place"),
        ({"eps": -1}, ValueError, "must not be negative"),
        ({"momentum": None}, TypeError, "momentum must be a real number"),
    ],
)
def test_bad_calls(changes, error, message):
    given = {"x": np.ones((2, 3)), "running_mean": xp.asarray(MEAN), "running_var": xp.asarray(VAR)}
    with pytest.raises(error, match=f"batch_norm: .*{message}"):
        nn.batch_norm(**{**given, "training": True, **changes})
    assert_same(given["running_mean"], MEAN)
