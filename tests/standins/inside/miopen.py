"""conv2d goes through the stand-in MIOpen, and comes back to our kernels when that refuses."""

import gc

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from rocarray.backends.errors import DeviceError
from rocarray.ir.convolution import Convolution, Window
from rocarray.nn.convolution import conv2d_without_miopen
from tests.nn.beside_torch import assert_near, channels_last, ours, theirs
from tests.nn.test_convolution import LAYERS, assert_convolved, draw, reversed_with_gaps
from tests.nn.test_convolution_gradients import STRIDED, TRANSPOSED, call, conv2d
from tests.standins.inside.faults import census
from tests.support import address_of

NARROW = ((2, 4, 6, 7), (6, 2, 2, 3), {"groups": 2, "stride": (2, 1), "padding": (0, 1)})
ALL_THREE = ["MIOpen conv2d", "MIOpen conv2d input gradient", "MIOpen conv2d weight gradient"]


@pytest.fixture(autouse=True)
def gpu():
    with xp.Device("hip:0") as device:
        device.plans.clear()
        yield device


def uses_miopen(layer, dtype=xp.float32, arrange=xp.asarray):
    """Checks the result too."""
    hosts = draw(layer, dtype)
    arrays = [arrange(hosts[0]), arrange(hosts[1]), xp.asarray(hosts[2])]
    with xp.profile() as seen:
        result = nn.conv2d(*arrays, **layer[2])
    assert_convolved(result, hosts, layer[2])
    names = [launch.name for launch in seen.launches]
    return not any(name.startswith("conv2d_") for name in names)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_it_takes_every_symmetric_layer(gpu, dtype, capfd):
    assert gpu.features["convolution"]
    for name in LAYERS.keys() - {"same, even"}:
        assert uses_miopen(LAYERS[name], getattr(xp, dtype)), name
    assert not capfd.readouterr().err


def vendors_calls(layer, hosts, arrange=xp.asarray):
    """Checks the result and the gradients too."""
    grad, expected = theirs(layer, hosts)
    with xp.profile() as seen:
        results = ours(layer, hosts, grad, arrange)
    for result, wanted in zip(results, expected, strict=True):
        assert_near(result, wanted, hosts[0].dtype)
    return sorted(each.name for each in seen.launches if each.name.startswith("MIOpen"))


@pytest.mark.parametrize(
    ("dtype", "arrange"), [(xp.float32, xp.asarray), (xp.bfloat16, channels_last)]
)
def test_it_takes_both_gradients(dtype, arrange, capfd):
    for layer in (NARROW, LAYERS["uneven"], STRIDED["1x1/2"]):
        assert vendors_calls(*conv2d(layer, dtype), arrange) == ALL_THREE
    shapes, options = TRANSPOSED[1]
    assert vendors_calls(*call("conv_transpose2d", shapes, dtype, **options)) == ALL_THREE
    assert not capfd.readouterr().err


@pytest.mark.parametrize("step", ["solutions", "run"])
def test_our_kernels_make_the_gradients_that_it_refuses(step, monkeypatch):
    monkeypatch.setenv("STANDIN_MIOPEN_REFUSES", step)
    layer, hosts = conv2d(STRIDED["3x3/2"], xp.float32)
    vendors_calls(layer, hosts)
    monkeypatch.delenv("STANDIN_MIOPEN_REFUSES")
    assert not vendors_calls(layer, hosts)


def test_the_gradients_of_our_own_route_are_ours():
    def layer(module, *arrays):
        return (conv2d_without_miopen if module is nn else module.conv2d)(
            *arrays, stride=2, padding=1
        )

    assert not vendors_calls(layer, draw(STRIDED["3x3/2"], xp.float32))


def test_strided_arrays_are_packed_for_it():
    assert uses_miopen(NARROW, arrange=reversed_with_gaps)


def test_it_is_not_asked_for_float64_or_lopsided_padding(capfd):
    assert not uses_miopen(NARROW, xp.float64)
    assert not uses_miopen(((1, 2, 5, 6), (2, 2, 2, 2), {"padding": "same"}))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("step", ["solutions", "compile", "run"])
def test_a_refusal_falls_back_and_is_remembered(step, monkeypatch):
    monkeypatch.setenv("STANDIN_MIOPEN_REFUSES", step)
    assert not uses_miopen(NARROW)
    monkeypatch.delenv("STANDIN_MIOPEN_REFUSES")
    assert not uses_miopen(NARROW)
    assert uses_miopen(LAYERS["3x3"])


def test_the_next_solution_serves_if_the_first_does_not_compile(monkeypatch):
    monkeypatch.setenv("STANDIN_MIOPEN_REFUSES", "first")
    assert uses_miopen(NARROW)


def test_a_workspace_that_does_not_fit_falls_back(gpu):
    layer = ((1, 1, 40, 40), (1, 1, 9, 9), {})
    assert uses_miopen(layer)
    for kept in gpu.plans.values():
        if hasattr(kept, "plan"):
            kept.plan.work_bytes = 1 << 40
    assert not uses_miopen(layer)


def test_streams_and_graphs():
    x, weight, bias = draw(NARROW, xp.float32)
    arrays = [xp.asarray(each) for each in (x, weight, bias)]
    with xp.Stream():
        assert_convolved(nn.conv2d(*arrays, **NARROW[2]), [x, weight, bias], NARROW[2])
    with xp.Graph() as graph:
        out = nn.conv2d(*arrays, **NARROW[2])
    for image in (-x, 2 * x):
        arrays[0][...] = xp.asarray(image)
        graph.launch()
        assert_convolved(out, [image, weight, bias], NARROW[2])


def test_a_chip_that_rocblas_cannot_serve_does_without(gpu):
    assert gpu.features["convolution"]
    with xp.Device("hip:1") as other:
        assert not other.features["convolution"]
        assert not uses_miopen(NARROW)


def test_descriptors_go_with_their_plan(gpu):
    gc.collect()
    assert uses_miopen(NARROW)
    assert (census()["Tensor"], census()["Convolution"]) == (3, 1)
    gpu.plans.clear()
    gpu.synchronize()
    assert (census()["Tensor"], census()["Convolution"]) == (0, 0)


def test_the_stand_in_refuses_bad_calls(gpu, capfd):
    window = Window((3, 3), (1, 1), (0, 0), (0, 0))
    library = gpu.backend.convolver()
    assert library.plan(Convolution(xp.float32, (1, 5, 4, 4), 2, 2, window)) is None
    assert "the channels do not match" in capfd.readouterr().err
    plan = library.plan(Convolution(xp.float32, (1, 1, 4, 4), 1, 1, window))
    memory = xp.asarray(np.zeros(64, np.float32))
    plan.work_bytes -= 1
    with pytest.raises(DeviceError, match="miopenConvolutionForwardImmediate gave status 3"):
        plan.run(*[address_of(memory)] * 4, 0)
    assert "the workspace is too small" in capfd.readouterr().err
