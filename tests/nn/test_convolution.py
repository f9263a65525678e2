"""conv2d against PyTorch in float64."""

import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rocarray as xp
from rocarray import nn
from rocarray.ir.convolution import Convolution, Window
from rocarray.nn import convolution_plan as planner
from rocarray.nn import windows_plan
from rocarray.nn.convolution import conv2d_without_miopen
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.nn.beside_torch import channels_last
from tests.support import assert_same, compile_together, eps, exact, random_array

#: The shapes of x and of the weights, and the options.
LAYERS = {
    "3x3": ((2, 8, 9, 7), (16, 8, 3, 3), {"padding": 1}),
    "stem": ((1, 3, 17, 18), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
    "1x1 past a block": ((1, 40, 5, 13), (72, 40, 1, 1), {}),
    "uneven": (
        (2, 9, 8, 11),
        (8, 9, 2, 3),
        {"stride": (1, 3), "padding": (3, 0), "dilation": (3, 2)},
    ),
    "groups": ((1, 30, 4, 5), (24, 10, 3, 2), {"groups": 3, "padding": 1}),
    "same, even": ((1, 8, 5, 6), (8, 8, 2, 4), {"padding": "same"}),
    "one image": ((8, 4, 4), (8, 8, 4, 4), {"padding": "valid"}),
    "depthwise": ((2, 5, 7, 6), (10, 1, 3, 2), {"groups": 5, "stride": (2, 1), "padding": (1, 2)}),
    "narrow": ((1, 6, 6, 7), (4, 3, 2, 3), {"groups": 2, "dilation": 2, "padding": "same"}),
}
ODD_OUTPUTS = ((1, 16, 4, 5), (10, 8, 3, 3), {"groups": 2})
LONG_SUM = ((1, 136, 3, 4), (16, 68, 4, 4), {"padding": 1, "groups": 2})


def in_torch(name, *hosts, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using padding='same' with even kernel")
        tensors = (torch.from_numpy(exact(host).copy()) for host in hosts)
        return getattr(F, name)(*tensors, **options).numpy()


def draw(layer, dtype):
    x, weight, _ = layer
    shapes = (x, weight, weight[:1])
    return [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def assert_convolved(result, hosts, options):
    """A rounding of the sum, one after the bias, and the error of adding in the wider type."""
    dtype, expected = hosts[0].dtype, in_torch("conv2d", *hosts, **options)
    assert (result.shape, result.dtype) == (expected.shape, dtype)
    unbiased = in_torch("conv2d", *hosts[:2], **options)
    magnitude = in_torch("conv2d", *(abs(exact(host)) for host in hosts), **options)
    adding = 4 * min(eps(dtype), eps(np.float32)) * magnitude
    allowed = eps(dtype) / 2 * (abs(unbiased) + abs(expected)) * 1.01 + adding + 1e-300
    assert np.max(abs(exact(result.get()) - expected) / allowed) <= 1


def check_layers(device, function, layers, dtype):
    drawn = [(draw(layer, dtype), layer[2]) for layer in layers]

    def work():
        return [function(*map(xp.asarray, hosts), **options) for hosts, options in drawn]

    compile_together(device, work)
    for result, (hosts, options) in zip(work(), drawn, strict=True):
        assert_convolved(result, hosts, options)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_layers(device, dtype):
    check_layers(device, nn.conv2d, LAYERS.values(), getattr(xp, dtype))


def test_layers_on_gfx1201():
    with xp.Device("cpu:gfx1201") as device:
        check_layers(device, nn.conv2d, LAYERS.values(), xp.bfloat16)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_layers_in_the_other_dtypes(device, dtype):
    check_layers(device, conv2d_without_miopen, LAYERS.values(), getattr(xp, dtype))


def test_single_stores_and_a_sum_in_parts(device):
    check_layers(device, conv2d_without_miopen, [ODD_OUTPUTS, LONG_SUM], xp.float16)
    call = Convolution(xp.float16, LONG_SUM[0], 16, 2, Window((4, 4), *[(1, 1)] * 3))
    assert device.target.serial or planner.plan_tiled(device.target, call)[1] > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu:gfx942", "cpu:gfx1100", "cpu:gfx1201"])
def test_large_blocks(name, monkeypatch):
    monkeypatch.setattr(planner.tiles, "ENOUGH_BLOCKS", 1)
    layers = [((2, 16, 9, 10), (outputs, 16, 3, 3), {"padding": 1}) for outputs in (64, 136)]
    with xp.Device(name) as device:
        for dtype in (xp.bfloat16, xp.float32):
            assert planner._blocking(device.target, dtype, 180, 64, 1).rows == 128
            check_layers(device, nn.conv2d, layers, dtype)


@pytest.mark.parametrize(("enough", "rows"), [(128, 64), (1, 128)])
def test_narrow_blocks_over_a_long_sum(device, monkeypatch, enough, rows):
    monkeypatch.setattr(planner.tiles, "ENOUGH_BLOCKS", enough)
    monkeypatch.setattr(device, "plans", {})
    assert (
        device.target.serial or planner._blocking(device.target, xp.float16, 180, 24, 1)[0] == rows
    )
    layers = [((2, inputs, 9, 10), (24, inputs, 3, 3), {"padding": 1}) for inputs in (29, 40)]
    check_layers(device, conv2d_without_miopen, layers, xp.float16)


@pytest.mark.slow
def test_64_bit_indices(device, monkeypatch):
    monkeypatch.setattr(windows_plan, "index_type", lambda *_: "i64")
    monkeypatch.setattr(device, "plans", {})
    check_layers(device, conv2d_without_miopen, [LAYERS["uneven"], LAYERS["narrow"]], xp.float32)


def test_huge_images_are_planned_with_64_bit_indices():
    with RecordingDevice.for_target(xp.Device("cpu:gfx942").target) as device:
        for side in (2**10, 2**14):
            x = xp.permute_dims(xp.empty((1, side, side, 8), dtype=xp.float16), (0, 3, 1, 2))
            device.launches.clear()
            nn.conv2d(x, xp.empty((8, 8, 1, 1), dtype=xp.float16), stride=4)
            nn.conv2d(x, xp.empty((8, 1, 3, 3), dtype=xp.float16), stride=4, groups=8)
            nn.max_pool2d(x, 4)
            wide = ["Index = i64" in launch.kernel.declarations for launch in device.launches]
            assert wide == [side == 2**14] * 3


def misaligned(host):
    flat = xp.asarray(np.concatenate([host.ravel()[:1], host.transpose(0, 2, 3, 1).ravel()]))
    return xp.permute_dims(xp.reshape(flat[1:], host.transpose(0, 2, 3, 1).shape), (0, 3, 1, 2))


def reversed_with_gaps(host):
    return xp.asarray(host[:, ::-1, ::-1].repeat(2, axis=3))[:, ::-1, ::-1, ::2]


@pytest.mark.parametrize("arrange", [channels_last, misaligned, reversed_with_gaps])
def test_any_strides(device, arrange):
    for layer in (LAYERS["3x3"], LAYERS["narrow"]):
        hosts = draw(layer, xp.float32)[:2]
        assert_convolved(nn.conv2d(*map(arrange, hosts), **layer[2]), hosts, layer[2])
        expected = in_torch("max_pool2d", hosts[0], kernel_size=(3, 2), stride=1, padding=1)
        assert_same(nn.max_pool2d(arrange(hosts[0]), (3, 2), 1, 1), expected.astype(np.float32))


def test_channels_last_arrays_are_not_copied(device):
    x, weight = map(channels_last, draw(LAYERS["3x3"], xp.float32)[:2])
    with xp.profile() as seen:
        conv2d_without_miopen(conv2d_without_miopen(x, weight[:8]), weight)
    assert [launch.name for launch in seen.launches] == ["conv2d_f32"] * 2


def test_an_infinity_reaches_only_the_windows_that_hold_it(device):
    x, weight = np.ones((2, 18, 4, 4), np.float32), np.ones((16, 9, 3, 3), np.float32)
    x[1, 9, 0, 0] = np.inf
    expected = in_torch("conv2d", x, weight, padding=1, groups=2)
    assert np.isinf(expected).sum() == 8 * 4
    assert_same(conv2d_without_miopen(x, weight, padding=1, groups=2), expected.astype(np.float32))


def test_empty_arrays(device):
    def ones(*shape):
        return xp.ones(shape, dtype=xp.float32)

    assert nn.conv2d(ones(0, 8, 5, 5), ones(9, 8, 3, 3), ones(9)).shape == (0, 9, 3, 3)
    assert nn.conv2d(ones(1, 8, 5, 5), ones(0, 8, 3, 3)).shape == (1, 0, 3, 3)
    only_bias = nn.conv2d(ones(1, 0, 3, 3), ones(2, 0, 3, 3), ones(2))
    assert_same(only_bias, np.ones((1, 2, 1, 1), np.float32))
    assert nn.avg_pool2d(ones(0, 2, 4, 4), 2).shape == (0, 2, 2, 2)


def test_a_graph_sees_new_inputs(device):
    x, weight, bias = draw(LAYERS["stem"], xp.float32)
    arrays = [xp.asarray(each) for each in (np.zeros_like(x), weight, bias)]
    with xp.Graph() as graph:
        out = nn.conv2d(*arrays, stride=2, padding=3)
        pooled = nn.max_pool2d(out, 2)
    for image in (x, -x):
        arrays[0][...] = xp.asarray(image)
        graph.launch()
        assert_convolved(out, [image, weight, bias], LAYERS["stem"][2])
        assert_same(pooled, in_torch("max_pool2d", out.get(), kernel_size=2).astype(np.float32))


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


X, WEIGHT = zeros(1, 4, 5, 5), zeros(6, 4, 3, 3)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": zeros(5, 5)}, ValueError, r"shape \(5, 5\).*\(batch, channels, height, width\)"),
        ({"x": zeros(1, 5, 5, 4)}, ValueError, "x has 5 channels.*takes 4.*axes' order"),
        ({"x": zeros(1, 4, 2, 5)}, ValueError, r"spans \(3, 3\) does not fit an image of \(2, 5\)"),
        ({"x": zeros(1, 4, 0, 5), "padding": 2}, ValueError, "does not fit"),
        ({"x": X.astype(np.float16)}, TypeError, "x is float16, weight is float32"),
        ({"x": X.astype(int), "weight": WEIGHT.astype(int)}, TypeError, "one float dtype"),
        ({"weight": zeros(6, 4, 3)}, ValueError, r"weight has shape \(6, 4, 3\)"),
        ({"weight": zeros(6, 4, 0, 3)}, ValueError, "at least one tap"),
        ({"weight": None}, TypeError, "expected an array"),
        ({"bias": zeros(4)}, ValueError, r"bias has shape \(4,\); it must be \(6,\)"),
        ({"bias": zeros(6, dtype=float)}, TypeError, "bias is float64"),
        ({"groups": 4}, ValueError, "divide weight's 6 output channels"),
        ({"groups": 0}, ValueError, "must be positive"),
        ({"groups": 2}, ValueError, "groups=2 takes 8"),
        ({"stride": 0}, ValueError, "stride must be one integer from 1"),
        ({"stride": 2**40}, ValueError, "stride must be"),
        ({"stride": 1.5}, TypeError, "stride must be an integer"),
        ({"padding": -1}, ValueError, "padding must be one integer from 0"),
        ({"padding": (1, 1, 1, 1)}, ValueError, r"two for \(height, width\)"),
        ({"padding": "full"}, ValueError, "'valid', or 'same'"),
        ({"padding": "same", "stride": 2}, ValueError, "'same' at stride 1"),
        ({"dilation": 3}, ValueError, r"spans \(7, 7\)"),
    ],
)
def test_bad_convolutions(changes, error, message):
    with pytest.raises(error, match=f"conv2d: .*{message}"):
        nn.conv2d(**{"x": X, "weight": WEIGHT, **changes})
