"""conv2d's gradients, conv1d and conv_transpose2d, against PyTorch in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rocarray as xp
from rocarray import nn
from rocarray.ir.convolution import Convolution, Window
from rocarray.nn import convolution_phases, windows_plan
from rocarray.nn import convolution_plan as planner
from rocarray.nn.convolution import conv2d_without_miopen
from rocarray.nn.memory_order import has_channels_last, images_layout
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.nn.beside_torch import assert_near, call, channels_last, check, ours, theirs
from tests.nn.test_convolution import LAYERS, reversed_with_gaps, zeros
from tests.support import assert_same, random_array

#: Strides that leave pixels unread, or that share a factor with the dilation.
STRIDED = {
    "3x3/2": ((2, 8, 8, 7), (16, 8, 3, 3), {"stride": 2, "padding": 1}),
    "1x1/2": ((2, 8, 6, 5), (8, 8, 1, 1), {"stride": 2}),
    "patches": ((1, 2, 9, 8), (8, 2, 4, 4), {"stride": 4}),
    "dilated": ((1, 8, 13, 9), (8, 8, 3, 2), {"stride": (4, 2), "dilation": (6, 2), "padding": 3}),
    "only padding": ((1, 8, 1, 1), (8, 8, 1, 1), {"stride": 3, "padding": 2}),
}
EVERY = LAYERS | STRIDED


def conv2d(layer, dtype):
    x, weight, options = layer
    return call("conv2d", (x, weight, weight[:1]), dtype, **options)


def test_every_layer_in_float64():
    check([conv2d(layer, xp.float64) for layer in EVERY.values()])


def test_halves(device):
    check([conv2d(EVERY[name], xp.float16) for name in ("3x3/2", "groups")])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype"), [("cpu:gfx942", "float32"), ("cpu:gfx1201", "bfloat16")]
)
def test_every_layer_on_a_chip(name, dtype):
    with xp.Device(name):
        check([conv2d(layer, getattr(xp, dtype)) for layer in EVERY.values()], channels_last)


def test_any_strides():
    check([conv2d(EVERY[name], xp.float64) for name in ("3x3/2", "narrow")], reversed_with_gaps)


def random_options(rng):
    def pair(low, high):
        return tuple(map(int, rng.integers(low, high, 2)))

    groups, inputs, outputs = (int(rng.choice(each)) for each in ([1, 2], [1, 3, 8], [1, 2, 9]))
    options = {
        "stride": pair(1, 5),
        "padding": pair(0, 3),
        "dilation": pair(1, 4),
        "groups": groups,
    }
    return (groups * outputs, inputs, *pair(1, 5)), pair(0, 4), options


@pytest.mark.slow
def test_random_layers_and_their_transposes():
    rng, calls = np.random.default_rng(0), []
    for _ in range(40):
        weight, (a, b), options = random_options(rng)
        calls.append(
            conv2d(
                ((2, weight[1] * options["groups"], 10 + a, 10 + b), weight, options), xp.float64
            )
        )
        extra = tuple(
            int(rng.integers(max(each)))
            for each in zip(options["stride"], options["dilation"], strict=True)
        )
        shapes = (2, weight[0], 5 + a, 5 + b), weight
        calls.append(call("conv_transpose2d", shapes, xp.float64, output_padding=extra, **options))
    check(calls)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu:gfx942", "cpu:gfx1100"])
def test_large_blocks_and_a_sum_in_parts(name, monkeypatch):
    monkeypatch.setattr(planner.tiles, "ENOUGH_BLOCKS", 2)
    monkeypatch.setattr(planner.tiles, "_MIN_SPAN", 64)
    with xp.Device(name) as device:
        monkeypatch.setattr(device, "plans", {})
        for outputs, rows in ((64, 64), (136, 128)):
            planned = Convolution(
                xp.bfloat16, (2, 16, 9, 10), outputs, 1, Window((3, 3), *[(1, 1)] * 3), "weight"
            )
            launch, splits = planner.plan_weights(device.target, planned)
            assert f"Blocking<{rows}, 128" in launch.kernel.declarations
            assert splits == 2
            layer, hosts = call(
                "conv2d", (planned.input_shape, planned.weight_shape), xp.bfloat16, padding=1
            )
            grad, (*_, expected) = theirs(layer, hosts)
            _, pull = xp.vjp(lambda w, x=hosts[0]: nn.conv2d(x, w, padding=1), xp.asarray(hosts[1]))
            assert_near(pull(xp.asarray(grad))[0], expected, xp.bfloat16)


@pytest.mark.slow
def test_64_bit_indices(monkeypatch):
    with xp.Device("cpu:gfx1100") as device:
        monkeypatch.setattr(windows_plan, "index_type", lambda *_: "i64")
        monkeypatch.setattr(device, "plans", {})
        check(
            [
                conv2d(STRIDED["3x3/2"], xp.float16),
                call("max_pool2d", [(1, 2, 5, 5)], xp.float16, kernel_size=3, stride=2),
            ]
        )


def test_an_infinity_reaches_only_the_pixels_and_taps_that_it_meets():
    layer, hosts = call("conv2d", STRIDED["3x3/2"][:2], xp.float64, stride=2)
    hosts, grad = [np.ones_like(each) for each in hosts], np.ones((2, 16, 3, 3))
    grad[1, 5, 1, 1] = np.inf
    _, x, weight = (~np.isfinite(each.get()) for each in ours(layer, hosts, grad))
    assert x[1, :, 2:5, 2:5].sum() == x.sum() == 8 * 9
    assert weight[5].sum() == weight.sum() == 8 * 9


@pytest.mark.parametrize(
    ("size", "stride", "count"), [(3, 1, 1), (3, 2, 4), (1, 2, 1), (16, 16, 1)]
)
def test_the_inputs_gradient_multiplies_no_more_than_the_layer(size, stride, count):
    window = Window((size, size), (stride, stride), *[(int(size == 3),) * 2] * 2)
    layer = Convolution(xp.float16, (2, 8, 32, 32), 8, 1, window, "input")
    layouts = (images_layout(xp.float16, layer.shape(role), True) for role in ("input", "weight"))
    parts, _ = convolution_phases.parts(layer, *layouts)

    def work(each):
        return np.prod(each.output_shape) * np.prod(each.weight_shape[1:])

    assert (len(parts), sum(work(part.call) for part in parts)) == (count, work(layer))


def test_images_with_channels_last_are_not_copied_and_only_wanted_gradients_are_made():
    def energy(x, weight):
        return (conv2d_without_miopen(x, weight, padding=1) ** 2).sum()

    with RecordingDevice.for_target(xp.Device("cpu:gfx942").target) as device:
        x, weight = (
            xp.moveaxis(xp.empty(s, dtype=xp.bfloat16), -1, 1)
            for s in [(64, 56, 56, 64), (64, 3, 3, 64)]
        )
        for argument, second in enumerate(["conv2d_bf16", "conv2d_weights_bf16"]):
            device.launches.clear()
            xp.evaluate(found := xp.grad(energy, argument)(x, weight))
            assert has_channels_last(found._layout)
            large = [each.kernel.name for each in device.launches if each.nbytes >= x.nbytes]
            assert [name for name in large if name.startswith(("conv2d", "copy"))] == [
                "conv2d_bf16",
                second,
            ]


def test_a_second_derivative():
    x, weight = random_array((2, 8, 8, 7), np.float64), random_array((16, 8, 3, 3), np.float64, 1)

    def energy(module, x, weight):
        return (module.conv2d(x, weight, stride=2, padding=1) ** 2).sum()

    def penalty(*arrays):
        return sum((each**2).sum() for each in xp.grad(energy, (1, 2))(nn, *arrays))

    leaves = [torch.tensor(each, requires_grad=True) for each in (x, weight)]
    sum(
        (g**2).sum() for g in torch.autograd.grad(energy(F, *leaves), leaves, create_graph=True)
    ).backward()
    for found, leaf in zip(
        xp.grad(penalty, (0, 1))(xp.asarray(x), xp.asarray(weight)), leaves, strict=True
    ):
        assert_near(found, leaf.grad.numpy(), xp.float64)


def test_an_empty_batch_has_gradients_of_zero():
    layer, hosts = conv2d(((0, 8, 5, 5), (9, 8, 3, 3), {}), xp.float64)
    for result, host in zip(ours(layer, hosts, np.zeros((0, 9, 3, 3)))[1:], hosts, strict=True):
        assert_same(result, np.zeros_like(host))


SIGNALS = [
    ([(2, 8, 19), (10, 8, 3), (10,)], {"stride": 2, "padding": 1}),
    ([(6, 11), (6, 1, 4)], {"groups": 6, "dilation": (2,), "padding": "same"}),
]
TRANSPOSED = [
    ([(2, 8, 4, 5), (8, 9, 4, 4), (9,)], {"stride": 2, "padding": 1}),
    ([(16, 3, 4), (16, 2, 3, 2)], {"stride": (2, 3), "output_padding": (1, 2), "groups": 2}),
    ([(1, 2, 4, 3), (2, 3, 2, 3)], {"dilation": 3, "output_padding": (2, 1), "padding": (1, 0)}),
]


@pytest.mark.parametrize("dtype", ["float64", pytest.param("bfloat16", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "layers"), [("conv1d", SIGNALS), ("conv_transpose2d", TRANSPOSED)]
)
def test_the_other_layers(name, layers, dtype):
    check([call(name, shapes, getattr(xp, dtype), **options) for shapes, options in layers])


def test_their_order_in_memory():
    x, weight = np.ones((2, 8, 4, 5)), np.ones((8, 9, 4, 4))
    assert nn.conv_transpose2d(x, weight, stride=2).flags.c_contiguous
    assert has_channels_last(nn.conv_transpose2d(channels_last(x), weight, stride=2)._layout)
    assert nn.conv1d(channels_last(x[:, :, 0]), np.ones((9, 8, 2))).flags.c_contiguous


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": zeros(1, 4, 5, 5)}, ValueError, r"must be \(batch, channels, length\)"),
        (
            {"x": zeros(1, 5, 4)},
            ValueError,
            r"5 channels.*\(out_channels, channels / groups, length",
        ),
        ({"x": zeros(1, 4, 2)}, ValueError, r"spans \(3,\) does not fit a signal of \(2,\)"),
        ({"weight": zeros(6, 4, 1, 3)}, ValueError, r"weight has shape \(6, 4, 1, 3\)"),
        ({"stride": (1, 2)}, ValueError, r"stride must be one integer from 1 to 2\*\*31 - 1, not"),
        ({"padding": "same", "stride": 2}, ValueError, "'same' at stride 1"),
    ],
)
def test_bad_signals(changes, error, message):
    with pytest.raises(error, match=f"conv1d: .*{message}"):
        nn.conv1d(**{"x": zeros(1, 4, 5), "weight": zeros(6, 4, 3), **changes})


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"weight": zeros(6, 4, 3, 3)}, ValueError, r"takes 6.*\(channels, out_channels / groups"),
        ({"groups": 3}, ValueError, "divide weight's 4 input channels"),
        ({"bias": zeros(6), "groups": 2}, ValueError, r"it must be \(12,\)"),
        ({"output_padding": 1}, ValueError, "less than stride"),
        ({"output_padding": -1}, ValueError, "output_padding must be one integer from 0"),
        ({"padding": 4}, ValueError, r"would give one of \(-1, -1\)"),
        ({"padding": "same"}, TypeError, "padding must be one integer or two"),
        ({"x": zeros(1, 4, 0, 5)}, ValueError, "at least one pixel"),
    ],
)
def test_bad_transposes(changes, error, message):
    with pytest.raises(error, match=f"conv_transpose2d: .*{message}"):
        nn.conv_transpose2d(**{"x": zeros(1, 4, 5, 5), "weight": zeros(4, 6, 3, 3), **changes})
