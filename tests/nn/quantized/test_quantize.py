"""nn.quantize, embedding and join_weights, against NumPy and the formats' own tools."""

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from rocarray.nn.quantized.quantize import TABLES
from rocarray.nn.quantized.quantize_plan import SCHEMES
from tests.oracles import bitsandbytes
from tests.support import assert_same, compile_together, exact, random_array

#: What each code stands for in units of its scale, before any zero point.
GRIDS = {
    **dict.fromkeys(("int8", "q8_0"), np.arange(-127, 128)),
    **dict.fromkeys(("int4_sparse", "q4_0"), np.arange(-8, 8)),
    **TABLES,
    "llm_int8": np.arange(-127, 128) / 127,
    "int4": np.arange(16),
    "fp8": np.unique(
        np.nan_to_num(np.arange(256, dtype="B").view(ml_dtypes.float8_e4m3fn).astype("d"))
    ),
}


def weight(shape, dtype=np.float32):
    """Rows of different sizes: one of zeros, one never negative, and one with an outlier."""
    values = random_array(shape, np.float64) * np.geomspace(0.01, 10, shape[0])[:, None]
    values[1], values[2], values[3, 5] = 0, abs(values[2]), -50
    return values.astype(dtype)


def of_each_element(packed, part):
    rows, columns = packed.shape
    values = exact(packed.parts[part].get())
    if values.ndim == 1:
        return values.repeat(packed.group_size)[: packed.size].reshape(packed.shape)
    by_row = values.transpose(0, 2, 1, 3).reshape(16 * len(values), -1)
    return by_row[:rows, np.arange(columns) // packed.group_size]


def pruned(host):
    quads = np.pad(host, [(0, 0), (0, -host.shape[1] % 4)]).reshape(-1, 4)
    np.put_along_axis(quads, np.argsort(-abs(quads), kind="stable")[:, 2:], 0, axis=1)
    return quads.reshape(len(host), -1)[:, : host.shape[1]]


def assert_nearest(host, packed):
    """Each value is the nearest that its group has, and the group's range fits its elements."""
    host = pruned(exact(host)) if packed.format == "int4_sparse" else exact(host)
    grid, scales = GRIDS[packed.format], of_each_element(packed, "scales")
    zeros = of_each_element(packed, "zeros") if "zeros" in packed.parts else np.zeros(host.shape)
    least = abs(scales[..., None] * (grid - zeros[..., None]) - host[..., None]).min(-1)
    error = abs(exact(packed.dequantize(xp.float32).get()) - host)
    # GGUF chooses its codes before it rounds the scale to float16.
    slack = 2e-3 * abs(host) + 1e-5 if packed.format in ("q4_0", "q8_0") else 1e-6 * abs(host)
    assert (error <= least + slack).all()
    widest = np.diff(np.sort(grid)).max() * (1 if packed.format == "q4_0" else 0.5)
    assert (error <= 1.001 * widest * abs(scales) + slack).all()
    if packed.format not in TABLES:
        most = abs(host).max(1, keepdims=True)
        steps = {"int4": 7.5, "int4_sparse": 7}.get(packed.format, abs(grid).max())
        assert (abs(scales) <= 1.01 * most / steps + 6e-8).all()


def check_formats(device, host, formats, **options):
    def work():
        return [nn.quantize(host, each, **options) for each in formats]

    compile_together(device, lambda: [each.dequantize(xp.float32) for each in work()])
    for format, packed in zip(formats, work(), strict=True):
        dtype = xp.float32 if format in ("q4_0", "q8_0") else host.dtype
        assert (packed.format, packed.shape, packed.dtype) == (format, host.shape, dtype)
        assert_nearest(host, packed)


def test_every_format_rounds_to_the_nearest_value():
    check_formats(xp.Device(), weight((19, 301)), list(SCHEMES))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_format_in_half_precision_on_every_device(device, dtype):
    check_formats(device, weight((19, 301), getattr(xp, dtype)), list(SCHEMES))


@pytest.mark.slow
@pytest.mark.parametrize("group_size", [32, 256, 1024])
def test_other_group_sizes(group_size):
    formats = ["int8", "fp8", "int4", "int4_sparse", "nf4"]
    check_formats(xp.Device(), weight((5, 520)), formats, group_size=group_size)


@pytest.mark.parametrize("format", ["q4_0", "q8_0"])
def test_gguf_formats_equal_those_of_its_own_quantizer(format):
    host = weight((6, 96))
    host[4, :64] = np.tile([1, -1, 0.5, 0], 16) * np.repeat([127, -127], 32)  # ties of both kinds
    kind = gguf.GGMLQuantizationType[format.upper()]
    theirs = gguf.dequantize(gguf.quantize(host, kind), kind)
    assert_same(nn.quantize(host, format).dequantize(), theirs)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["nf4", "fp4"])
def test_4_bit_formats_equal_those_of_bitsandbytes(format):
    functional, host = bitsandbytes().functional, random_array((70, 320), np.float32)

    def theirs(nested):
        options = {"quant_type": format, "compress_statistics": nested}
        return functional.dequantize_4bit(*functional.quantize_4bit(torch.tensor(host), **options))

    np.testing.assert_array_equal(nn.quantize(host, format).dequantize().get(), theirs(False))
    # A scale that lies near the middle of two codes may get either.
    ours, nested = nn.quantize(host, format, nested=True).dequantize().get(), theirs(True).numpy()
    np.testing.assert_allclose(ours, nested, rtol=0.02)
    assert np.isclose(ours, nested, rtol=1e-6).mean() > 0.99


@pytest.mark.slow
def test_llm_int8_equals_that_of_bitsandbytes():
    functional, host = bitsandbytes().functional, random_array((9, 200), np.float16)
    theirs = functional.int8_vectorwise_dequant(
        *functional.int8_vectorwise_quant(torch.tensor(host))[:2]
    )
    assert_same(nn.quantize(host, "llm_int8").dequantize(xp.float32), theirs.numpy())


def test_nested_scales_save_memory_and_move_little():
    host = random_array((64, 384), np.float32)
    plain, nested = nn.quantize(host, "nf4"), nn.quantize(host, "nf4", nested=True)
    assert plain.nbytes - nested.nbytes == 3 * 384 - 4 * (256 + 2 + 1)
    np.testing.assert_allclose(nested.dequantize().get(), plain.dequantize().get(), rtol=0.01)


def test_a_short_last_block_has_its_own_scale():
    host = np.float32([[2] * 64 + [0.5, -0.5, 0]])
    packed = nn.quantize(host, "nf4", 64)
    assert packed.parts["scales"].tolist() == [2, 0.5]
    assert_same(packed.dequantize(), host)


def test_fp8_codes_are_those_of_e4m3fn():
    host = np.float32([[-1e-9, 1, 448]])
    packed = nn.quantize(host, "fp8")
    assert {0x80, 0x38} < set(packed.parts["codes"].get().view(np.uint8).ravel().tolist())
    assert_same(packed.dequantize(), np.float32([[-0.0, 1, 448]]))


def test_empty_tiny_and_strided_weights():
    for format in SCHEMES:
        for shape in [(0, 8), (3, 0)]:
            assert nn.quantize(np.ones(shape, "f"), format).dequantize().shape == shape
    for format in ("int8", "llm_int8", "int4", "nf4"):
        tiny = nn.quantize(np.float32([[3e-38, 0, -1e-44]]), format).dequantize().get()
        np.testing.assert_allclose(tiny, [[3e-38, 0, 0]], atol=6e-39)
    host = weight((19, 301))
    strided = nn.quantize(xp.asarray(host.T.copy()).T, "int4")
    assert_same(strided.dequantize(), nn.quantize(host, "int4").dequantize().get())


@pytest.mark.parametrize(
    ("values", "arguments", "message"),
    [
        ([[1, 2], [3, np.nan]], ["int4"], r"weight of shape \(2, 2\) holds nan at \(1, 1\)"),
        ([[1, -np.inf]], ["nf4"], r"holds -inf at \(0, 1\)"),
        ([[1e6]], ["q4_0"], r"values beyond 5.24e\+05, which q4_0 cannot hold"),
        ([[1]], ["int3"], "'int3' is not a format; use one of int8, "),
        ([[1]], ["q4_k"], "can be loaded from GGUF, but not made"),
        ([[1] * 200], ["int4", 100], "group size of 16, 32, 64, a multiple of 128"),
        ([1, 2], ["int8"], r"the shape is \(2,\); a quantized weight has two axes"),
    ],
)
def test_bad_input_is_named_before_any_code_is_made(values, arguments, message):
    with xp.profile() as seen, pytest.raises(ValueError, match=f"quantize: .*{message}"):
        nn.quantize(np.float32(values), *arguments)
    assert not [each for each in seen.launches if each.name.startswith("quantize")]


def test_other_mistakes():
    with pytest.raises(TypeError, match="weight is int64"):
        nn.quantize([[1, 2]], "int8")
    with pytest.raises(ValueError, match="only nf4 and fp4 have nested scales"):
        nn.quantize([[1.0]], "int4", nested=True)
    packed = nn.quantize(np.ones((1, 4), "f"), "int8")
    with pytest.raises(TypeError, match="already int8"):
        nn.quantize(packed, "int4")
    with pytest.raises(TypeError, match="real floating type, not int32"):
        packed.dequantize(xp.int32)
    with pytest.raises(TypeError, match="must be integers"):
        nn.embedding([0.0], packed)
    with pytest.raises(TypeError, match="must be a list"):
        nn.join_weights(packed)


@pytest.mark.parametrize("quantized", [True, False])
def test_embedding_takes_rows_and_reports_a_bad_index(quantized):
    packed = nn.quantize(weight((19, 301)), "int4")
    dense = packed.dequantize()
    table, picks = packed if quantized else dense, np.arange(-19, 19).reshape(2, 19)
    assert_same(nn.embedding(picks, table), dense.get()[picks])
    assert_same(nn.embedding(18, table), dense.get()[18])
    assert nn.embedding(picks[:0], table).shape == (0, 19, 301)
    for index in (19, -20):
        with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
            nn.embedding([0, index], table)


def test_neighbours_join_where_their_formats_allow():
    def made(rows, format, columns=301, **options):
        host = random_array((rows, columns), np.float32, rows)
        return nn.quantize(host, format, **options) if format else xp.asarray(host)

    def rows_of(weights):
        return np.concatenate([nn.embedding(xp.arange(w.shape[0]), w).get() for w in weights])

    mixed = [made(32, "int4"), made(5, "int4"), made(16, "int4"), made(16, "int8")]
    mixed += [made(2, None), made(3, None), made(16, "nf4"), made(64, "nf4"), made(1, "nf4")]
    mixed += [made(64, "nf4", nested=True), made(64, "nf4", nested=True)]
    joined = nn.join_weights(mixed)
    assert [each.shape[0] for each in joined] == [37, 16, 16, 5, 16, 65, 64, 64]
    np.testing.assert_array_equal(rows_of(joined), rows_of(mixed))
