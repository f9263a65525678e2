"""interpolate and its gradient, against PyTorch in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rocarray as xp
from rocarray import nn
from rocarray.nn.memory_order import has_channels_last
from tests.nn.beside_torch import assert_near, call, channels_last, check, theirs
from tests.support import assert_same, random_array

SIDES = (7, 10, 3)
MODES = [
    ("nearest", 2),
    ("nearest-exact", 2),
    ("area", 2),
    ("linear", 1),
    ("bilinear", 2),
    ("bicubic", 2),
    ("trilinear", 3),
]


def resizings(mode, axes):
    for options in (
        {"scale_factor": 2},
        {"scale_factor": (1.7, 0.45, 2.5)[:axes]},
        {"scale_factor": 1.7, "recompute_scale_factor": True},
        {"size": (3, 23, 3)[:axes]},
        {"size": 1},
    ):
        for corners in (None, True) if "linear" in mode or "cubic" in mode else (None,):
            yield {"mode": mode, "align_corners": corners, **options}


def calls(modes, dtype):
    return [
        call("interpolate", [(2, 3, *SIDES[:axes])], dtype, **options)
        for mode, axes in modes
        for options in resizings(mode, axes)
    ]


def test_every_mode_in_float64():
    check(
        [
            *calls(MODES, xp.float64),
            call("interpolate", [(1, 2, 1, 1)], xp.float64, size=3, mode="bicubic"),
        ]
    )


@pytest.mark.slow
def test_halves_with_channels_last(device):
    check(calls([*MODES, ("nearest", 1), ("area", 3)], xp.bfloat16), channels_last)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_the_nearest_pixel_is_pytorchs_at_every_ratio(mode):
    """In float32, where its kernels agree with each other."""
    for inputs in range(1, 30):
        x = np.arange(float(inputs)).reshape(1, 1, 1, -1)
        for outputs in range(1, 50):
            expected = F.interpolate(torch.tensor(x).float(), (1, outputs), mode=mode)
            assert nn.interpolate(x, (1, outputs), mode=mode).tolist() == expected.tolist()


@pytest.mark.slow
def test_a_long_signal_keeps_its_precision():
    check([call("interpolate", [(1, 1, 100_003)], xp.float32, scale_factor=1.3, mode="linear")])


def test_an_infinite_gradient_reaches_only_the_pixels_that_were_read():
    grad = np.zeros((1, 1, 12))
    grad[..., 5] = np.inf
    _, pull = xp.vjp(lambda x: nn.interpolate(x, 12, mode="linear"), xp.ones((1, 1, 6)))
    assert pull(xp.asarray(grad))[0].tolist() == [[[0, 0, np.inf, np.inf, 0, 0]]]


def test_the_gradient_has_a_derivative():
    layer, hosts = call("interpolate", [(1, 2, 6)], xp.float64, size=9, mode="linear")
    grad, (expected, _) = theirs(layer, hosts)
    _, pull = xp.vjp(lambda x: layer(nn, x), xp.asarray(hosts[0]))
    assert_near(
        xp.grad(lambda g: (pull(g)[0] * hosts[0]).sum())(xp.asarray(grad)), expected, xp.float64
    )


def test_integers_strides_and_empty_batches():
    host = random_array((1, 2, 3, 4), np.int64)
    assert_same(
        nn.interpolate(xp.asarray(host)[..., ::-2], scale_factor=2),
        host[..., ::-2].repeat(2, 2).repeat(2, 3),
    )
    assert has_channels_last(nn.interpolate(channels_last(host), 5)._layout)
    assert nn.interpolate(host[:0], 5).shape == (0, 2, 5, 5)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"size": None}, ValueError, "give exactly one"),
        ({"scale_factor": 2}, ValueError, "give exactly one"),
        ({"recompute_scale_factor": True}, ValueError, "only with scale_factor"),
        ({"size": (2, 2, 2)}, ValueError, r"one for each of x's axes.*\(4, 4\)"),
        ({"size": 2.5}, TypeError, "size must be an integer"),
        ({"size": 0}, ValueError, r"cannot resize \(4, 4\) to \(0, 0\)"),
        ({"size": None, "scale_factor": 0.1}, ValueError, "at least one pixel"),
        ({"size": None, "scale_factor": np.nan}, ValueError, "positive and finite"),
        ({"size": None, "scale_factor": "2"}, TypeError, "real number"),
        ({"mode": "lanczos"}, ValueError, "must be one of nearest, "),
        ({"mode": "linear"}, ValueError, r"\(batch, channels\) and 1 more"),
        ({"x": np.zeros((4, 4))}, ValueError, "1 to 3 more"),
        ({"align_corners": False}, ValueError, "has no align_corners"),
        ({"mode": "bilinear", "antialias": True}, ValueError, "antialias is not supported"),
        ({"mode": "bilinear", "x": np.zeros((1, 1, 4, 4), np.uint8)}, TypeError, "x is uint8"),
    ],
)
def test_bad_calls(changes, error, message):
    with pytest.raises(error, match=f"interpolate: .*{message}"):
        nn.interpolate(**{"x": np.zeros((1, 1, 4, 4)), "size": 2, **changes})
