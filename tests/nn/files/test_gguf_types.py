"""Every type that the gguf package decodes, against that package's values for random blocks."""

import sys

import gguf
import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from rocarray.nn.quantized.code_books import code_books
from tests.nn.files.test_quantized import assert_refused_before_any_copy, write_gguf
from tests.oracles import random_blocks
from tests.support import assert_close, assert_same, compile_together, exact, random_array

TYPES = [kind.name for kind in gguf.quants._type_traits if kind.name != "BF16"]
COMMON = ["Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "MXFP4"]


def written(folder, kinds, shape):
    """A file with a tensor of each type, and their values."""
    blocks = {kind: random_blocks(kind, shape) for kind in kinds}
    path = write_gguf(folder / "a.gguf", {kind: (each, kind) for kind, each in blocks.items()})
    return path, {x: gguf.dequantize(y, gguf.GGMLQuantizationType[x]) for x, y in blocks.items()}


def check_values(folder, kinds, shape):
    path, values = written(folder, kinds, shape)
    compile_together(xp.Device(), lambda: [each.dequantize() for each in nn.load(path).values()])
    for kind, weight in nn.load(path).items():
        assert_same(weight.dequantize(), values[kind])


def test_the_common_types_have_ggufs_values(tmp_path):
    check_values(tmp_path, [*COMMON, "IQ2_XS"], (32, 512))


@pytest.mark.slow
def test_every_type_has_ggufs_values_in_a_stack_of_experts(tmp_path):
    check_values(tmp_path, TYPES, (3, 40, 768))


@pytest.mark.slow
def test_code_books_are_exact_in_a_product_of_halves(tmp_path):
    path, values = written(tmp_path, ["IQ3_XXS", "IQ2_S", "IQ1_S", "MXFP4"], (32, 512))
    x = random_array((2, 512), xp.bfloat16)
    with xp.Device("cpu:gfx1100") as device:
        compile_together(device, lambda: [nn.linear(x, each) for each in nn.load(path).values()])
        for kind, weight in nn.load(path).items():
            expected = exact(x) @ exact(values[kind]).T
            assert_close(
                nn.linear(x, weight), expected, xp.bfloat16, 0.51, abs(expected).max() / 99
            )


def test_no_type_grows_by_more_than_half(tmp_path):
    path, _ = written(tmp_path, TYPES, (32, 512))
    for kind, weight in nn.load(path).items():
        elements, nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
        held = sum(x.nbytes for name, x in weight.parts.items() if name not in ("table", "book"))
        assert held <= (1.04 if kind in COMMON else 1.5) * weight.size / elements * nbytes, kind


def test_every_exponent_of_mxfp4_but_nan(tmp_path):
    blocks = random_blocks("MXFP4", (32, 512)).reshape(512, 17)
    blocks[:, 0] = np.arange(512) % 253
    path = write_gguf(tmp_path / "a.gguf", {"w": (blocks.reshape(32, -1), "MXFP4")})
    values = gguf.dequantize(blocks.reshape(32, -1), gguf.GGMLQuantizationType.MXFP4)
    assert_same(nn.load(path)["w"].dequantize(), values)
    blocks[7, 0] = 255
    with pytest.raises(ValueError, match=r"'w' in .* has NaN or infinity in its scales"):
        nn.load(write_gguf(path, {"w": (blocks.reshape(32, -1), "MXFP4")}))


def test_weights_join_only_if_they_have_one_table(tmp_path):
    path, values = written(tmp_path, ["IQ4_XS", "IQ3_S", "IQ2_XS"], (32, 512))
    weights = nn.load(path)
    joined = nn.join_weights([*weights.values(), weights["IQ2_XS"]])
    assert [each.shape[0] for each in joined] == [32, 32, 64]
    assert_same(joined[2].dequantize(), np.tile(values["IQ2_XS"], (2, 1)))


def test_a_type_that_gguf_does_not_decode_is_named(tmp_path):
    tensors = {"a": (np.ones(2, "f"), None), "w": (np.zeros((1, 292), np.uint8), "Q8_K")}
    assert_refused_before_any_copy(write_gguf(tmp_path / "a.gguf", tensors), "the type Q8_K")


def test_a_missing_package_is_named_before_any_copy(tmp_path, monkeypatch):
    path, _ = written(tmp_path, ["Q2_K", "IQ4_NL"], (1, 256))
    code_books.cache_clear()
    monkeypatch.setitem(sys.modules, "gguf", None)
    with xp.profile() as seen, pytest.raises(ImportError, match=r"IQ4_NL .*rocarray\[nn\]"):
        nn.load(path)
    assert not seen.transfers
