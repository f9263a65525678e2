"""`linear` on quantized weights, against NumPy's product with their values in float64."""

import pickle

import ml_dtypes
import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from rocarray.ir.target import HOST, amd_target, nvidia_target
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.linear_plan import Problem, plan_product
from rocarray.nn.quantized.pack import pack
from rocarray.tools.catalogue.recording import RecordingDevice
from rocarray.tools.quantized_reference import Sample
from tests.support import assert_close, assert_same, compile_together, eps, exact, random_array

F16, BF16, F32 = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16), np.dtype(np.float32)
NESTED = ("nested_scales",)


def packed(sample, seed=0):
    plain = sample.draw(np.random.default_rng(seed))
    return sample.packed([xp.asarray(part) for part in plain]), plain


def assert_product(result, sample, plain, x, bias=None):
    """One rounding of the result, and float32's error on the sum of its terms."""
    expected = sample.product(x, plain) + (0 if bias is None else exact(bias))
    assert (result.shape, result.dtype) == (expected.shape, x.dtype)
    terms = np.sqrt(exact(x) ** 2 @ sample.values(plain).T ** 2)
    # The constant that carries a code cancels in float32, and a table is rounded to x's dtype.
    summing = (16 if x.itemsize > 2 else 128 if x.dtype == F16 else 1024) * eps(F32)
    allowed = eps(x.dtype) / 2 * np.abs(expected) + summing * terms.max(-1, keepdims=True)
    if sample.form.number == "table":
        allowed += eps(x.dtype) * terms
    worst = (np.abs(exact(result.get()) - expected) / allowed).max()
    assert worst <= 1, f"{sample} by {x.shape} of {x.dtype}"


def check_all(device, cases):
    """Each case is a sample, x's dtype and its rows. Every other one has a bias."""

    def run():
        for turn, (sample, dtype, count) in enumerate(cases):
            weight, plain = packed(sample, turn)
            x = (2 * random_array((count, sample.shape[1]), np.float32, turn)).astype(dtype)
            bias = random_array(sample.shape[:1], dtype) if turn % 2 else None
            yield nn.linear(x, weight, bias), sample, plain, x, bias

    compile_together(device, lambda: list(run()))
    for found in run():
        assert_product(*found)


def every_format(dtype, count):
    return [(Sample(format, (35, 576)), dtype, count) for format in FORMATS]


#: Groups, optional parts and shapes that the defaults lack. 2,100 columns are split among blocks.
VARIANTS = [
    (Sample("int4", (17, 2100), 32), F16, 16),
    (Sample("int4", (150, 200), 16, scale_dtype=F32), BF16, 5),
    (Sample("int4", (1, 777), 256, ("order",), BF16), BF16, 70),
    (Sample("int4", (5, 3)), F16, 2),
    (Sample("int8", (33, 300), 64, ("zeros", "order")), BF16, 2),
    (Sample("int4_sparse", (33, 2101), 32), BF16, 33),
    (Sample("int4_sparse", (16, 130), 130), F16, 16),
    (Sample("nf4", (40, 48), 32, NESTED), F16, 3),
    (Sample("nf4", (300, 67), 64, NESTED), BF16, 3),
    (Sample("fp4", (9, 384), 1024), BF16, 1),
    (Sample("nf4", (70, 256), 32, NESTED), F16, 2),
    (Sample("llm_int8", (20, 2109)), BF16, 70),
    (Sample("q4_k", (20, 2304)), F16, 20),
]
SUITES = {
    "one float16 row": every_format(F16, 1),
    "bfloat16 rows": every_format(BF16, 11),
    "variants": VARIANTS,
}


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES)
def test_every_format(device, suite):
    check_all(device, SUITES[suite])


@pytest.mark.slow
@pytest.mark.parametrize("suite", SUITES)
def test_every_format_as_gfx1201(suite):
    with xp.Device("cpu:gfx1201") as device:
        check_all(device, SUITES[suite])


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx90a", "gfx1030"])
def test_chips_without_sparse_instructions_or_without_tiles(chip):
    with xp.Device(f"cpu:{chip}") as device:
        formats = ("int4_sparse", "llm_int8", "q6_k")
        check_all(device, [(Sample(format, (19, 300)), BF16, 3) for format in formats])


@pytest.mark.slow
def test_float32_rows():
    check_all(xp.Device(), every_format(F32, 6))


def test_rows_past_the_kernels_go_through_matmul():
    cases = [(Sample("int4", (20, 200), extras=("order",)), F32, 17)] * 2
    check_all(xp.Device(), cases)


@pytest.mark.parametrize("format", ["q8_0", "llm_int8"])
def test_float64_rows(format):
    weight, plain = packed(sample := Sample(format, (4, 40)))
    x = random_array((2, 40), np.float64)
    result = nn.linear(x, weight)
    assert result.dtype == xp.float64
    np.testing.assert_allclose(result.get(), sample.product(x, plain), atol=1e-5)


@pytest.mark.parametrize("block", [32, 64])
def test_no_wave_size_is_assumed(device, block):
    weight = nn.quantize(np.arange(1, 9, dtype=F16).repeat(128).reshape(8, 128), "nf4", block)
    assert_same(nn.linear(np.ones(128, F16), weight), np.arange(1, 9, dtype=F16) * 128)


def test_the_launch_fits_any_number_of_rows(device):
    weight = nn.quantize(np.ones((4, 256), F16), "q4_0")
    for count in (1, 2, 8, 9):
        assert_same(nn.linear(np.ones((count, 256), F16), weight), np.full((count, 4), 256, F16))


def test_a_short_last_block():
    row = np.array([[2] * 64 + [0.5, -0.5, 0]], F16)
    assert_same(nn.linear(np.eye(67, dtype=F16)[-4:], nn.quantize(row, "nf4")), row.T[-4:])


def assert_fp8_is_e4m3fn(dtype):
    codes = np.array([code for code in range(256) if code % 128 != 127], np.uint8)[:, None]
    weight = pack(
        "fp8", codes.shape, F32, None, codes=xp.asarray(codes), scales=xp.ones((254, 1), dtype=F32)
    )
    values = codes.view(ml_dtypes.float8_e4m3fn)[:, 0].astype(dtype)
    assert (values[0x38], values[0x7F]) == (1, 0)  # e4m3fnuz has 0.5 and NaN there
    np.testing.assert_array_equal(exact(nn.linear(np.ones(1, dtype), weight).get()), exact(values))


def test_fp8_is_e4m3fn_on_every_chip(device):
    assert_fp8_is_e4m3fn(BF16)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx90a", "gfx942"])
def test_the_smallest_fp8_weights_survive_where_subnormal_halves_are_flushed(chip):
    with xp.Device(f"cpu:{chip}"):
        assert_fp8_is_e4m3fn(F16)


@pytest.mark.slow
def test_llm_int8_rounds_its_input_as_bitsandbytes_does():
    torch, bnb = pytest.importorskip("torch"), pytest.importorskip("bitsandbytes")
    x = random_array((5, 96), F16)
    x[1, 7], x[3, 50], x[2, 7] = 40, -6, 5
    rounded = bnb.functional.int8_vectorwise_quant(torch.from_numpy(x.copy()), threshold=6.0)
    codes, largest, outliers = (each.numpy() for each in rounded)
    assert outliers.tolist() == [7, 50]
    expected = codes * exact(largest)[:, None] / 127
    expected[:, outliers] = x[:, outliers]
    result = nn.linear(x.astype(F32), nn.quantize(np.eye(96, dtype=F32), "llm_int8")).get()
    # It rounds in float16, so an element near a tie may go the other way.
    steps = np.abs(result - expected) / (largest[:, None] / 127)
    assert ((steps < 1e-3) | (np.abs(steps - 1) < 1e-3)).all()
    assert (steps < 1e-3).mean() > 0.97


@pytest.mark.parametrize("format", ["q4_0", "llm_int8"])
def test_a_nan_stays_in_its_row(format):
    x = random_array((3, 256), F16)
    x[1, 200] = np.nan
    result = nn.linear(x, nn.quantize(random_array((4, 256), F16), format)).get()
    assert np.isnan(result).tolist() == [[False] * 4, [True] * 4, [False] * 4]


def test_views_stacks_and_deferred_inputs():
    weight, plain = packed(sample := Sample("q4_0", (20, 64)))
    host, bias = random_array((2, 3, 130), F16), random_array((40,), F16)
    x = xp.asarray(host)
    for view in (lambda a: a[..., 1:65], lambda a: a[0, 0, 1:65], lambda a: a[::-1, :, 2::2]):
        result = nn.linear(view(x), weight, xp.asarray(bias)[::-2])
        assert_product(result, sample, plain, view(host), bias[::-2])
    with xp.fusion.mode("always"):
        assert_product(nn.linear(-x[..., :64], weight), sample, plain, -host[..., :64])


@pytest.mark.parametrize(("count", "shape"), [(0, (3, 8)), (2, (0, 8)), (2, (3, 0))])
def test_empty_axes(count, shape):
    weight, bias = packed(Sample("int4", shape))[0], np.arange(shape[0], dtype=F16)
    assert_same(nn.linear(np.ones((count, shape[1]), F16), weight, bias), np.tile(bias, (count, 1)))


@pytest.mark.parametrize("format", ["q4_0", "llm_int8"])
def test_a_graph_reads_new_inputs(format):
    weight, plain = packed(sample := Sample(format, (20, 2100)))
    x = xp.zeros((3, 2100), dtype=F16)
    with xp.Graph() as graph:
        result = nn.linear(x, weight)
    for seed in (1, 2):
        x[...] = host = 2 * random_array(x.shape, F16, seed)
        graph.launch()
        assert_product(result, sample, plain, host)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 7, 16, 30, 64])
def test_the_block_shapes_for_tall_weights(count):
    if xp.Device().kind == "cpu":
        pytest.skip("only NVIDIA's block shapes depend on the weight's rows")
    formats = ("int4", "int4_sparse", "nf4", "llm_int8", "q6_k")
    dtype = F16 if count % 2 else BF16
    check_all(xp.Device(), [(Sample(format, (16400, 1152)), dtype, count) for format in formats])


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_one_row_by_a_tall_weight(format):
    if xp.Device().kind == "cpu":
        pytest.skip("only NVIDIA's block shapes depend on the weight's rows")
    check_all(xp.Device(), [(Sample(format, (16400, 1280)), dtype, 1) for dtype in (F16, BF16)])


def planned(target, sample, count):
    with RecordingDevice.for_target(target) as device:
        weight = sample.packed(
            [xp.empty(*data[:1], dtype=data.dtype) for data in sample.inputs().values()]
        )
        device.launches.clear()
        nn.linear(xp.empty((count, sample.shape[1]), dtype=F16), weight)
    return weight, list(device.launches)


TARGETS = [HOST, nvidia_target(9, 0), *map(amd_target, ("gfx942", "gfx1030", "gfx1100", "gfx1201"))]


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_small_batches_never_store_the_dense_weight(target):
    for format in FORMATS:
        for count in (1, 16):
            weight, launches = planned(target, Sample(format, (8192, 8192)), count)
            assert weight.nbytes < sum(launch.nbytes for launch in launches) < 1.5 * weight.nbytes


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_the_largest_weights_fit_the_launch_limits(target):
    weight, _ = planned(target, Sample("llm_int8", (16, 128)), 1)
    for rows, columns, count in ((2**28, 128, 1), (128, 2**28, 200), (2**16, 128, 2**20)):
        coded = weight._coded._replace(rows=rows, columns=columns, group_size=columns)
        launch = plan_product(target, Problem(coded, F16, count), 0).launch
        launch.check()
        launch.prepack()


def test_the_weight_describes_itself_and_moves():
    weight, plain = packed(sample := Sample("q4_0", (32, 256)))
    assert (weight.shape, weight.group_size, weight.nbytes) == ((32, 256), 32, 32 * 256 * 9 // 16)
    assert repr(weight).startswith("QuantizedArray('q4_0', shape=(32, 256), dtype=float32")
    assert weight.to_device(weight.device) is weight
    x = random_array((2, 256), F16)
    for copy in (weight.to_device("cpu:gfx942"), pickle.loads(pickle.dumps(weight))):
        assert_product(nn.linear(x, copy), sample, plain, x)


def rebuilt(weight, **changes):
    parts = {name: part for name, part in {**weight.parts, **changes}.items() if part is not None}
    return nn.QuantizedArray(weight.format, weight.shape, weight.dtype, weight.group_size, parts)


X = np.ones((2, 64), F16)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (
            lambda w: nn.linear(X[:, :5], w),
            ValueError,
            r"x has shape \(2, 5\) and weight \(4, 64\)",
        ),
        (lambda w: nn.linear(X.astype(int), w), TypeError, "x is int64"),
        (lambda w: nn.linear(X, w, X[0]), ValueError, r"bias has shape \(64,\)"),
        (lambda w: nn.linear(X, w, np.ones(4)), TypeError, "x is float16, bias is float64"),
        (
            lambda w: nn.linear(xp.asarray(X, device="cpu:gfx942"), w),
            ValueError,
            "different devices",
        ),
        (lambda w: nn.linear(w, X), TypeError, "QuantizedArray"),
        (np.asarray, TypeError, "dequantize"),
        (lambda w: rebuilt(w, zeros=None), ValueError, "has the parts codes, scales, zeros, not"),
        (
            lambda w: rebuilt(w, zeros=w.parts["scales"]),
            ValueError,
            "zeros is float16 .* must be int8",
        ),
        (lambda w: rebuilt(w, codes=w.parts["codes"][..., 1:]), ValueError, r"shape \(1, 1, 256\)"),
        (lambda w: rebuilt(w, codes=w.parts["codes"].get()), TypeError, "codes is a ndarray"),
        (lambda w: nn.QuantizedArray("int3", (4, 64), F16, None, {}), ValueError, "there are int8"),
        (
            lambda w: nn.QuantizedArray("int4", (4, 640), F16, 48, {}),
            ValueError,
            "16, 32, 64, a mul",
        ),
        (lambda w: nn.QuantizedArray("int4", (2**20,) * 2, F16, None, {}), ValueError, r"2\^35"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call(packed(Sample("int4", (4, 64)))[0])


def test_a_weight_beyond_float16_is_not_rounded_to_infinity(device):
    x = (random_array((300, 32), np.float32) / 1000).astype(np.float16)
    packed = nn.quantize(random_array((4, 32), np.float32, 1) * np.float32(1e6), "int8")
    dense, given = packed.dequantize().get(), xp.asarray(x)
    expected = torch.nn.functional.linear(
        torch.tensor(exact(x)), torch.tensor(exact(dense))
    ).numpy()
    with xp.Graph() as graph:
        captured = nn.linear(given, packed)
    graph.launch()
    for result in (captured, nn.linear(given, packed)):
        assert_close(result, expected, xp.float16, 1, 1000)
