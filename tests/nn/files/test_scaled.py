"""compressed-tensors, fp8 and MXFP4. fixtures/quantized/make_scaled.py made the files."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import rocarray as xp
from rocarray import nn
from tests.nn.files.test_quantized import FIXTURES, assert_refused_before_any_copy
from tests.nn.files.test_settings import checkpoint
from tests.support import assert_same, compile_together

FLOAT8 = ml_dtypes.float8_e4m3fn
INT4 = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}


@pytest.mark.parametrize(
    ("source", "formats"),
    [("compressed", {"int4", "int8", "fp8"}), ("fp8", {"fp8"}), ("mxfp4", {"mxfp4"})],
)
def test_weights_have_the_values_that_their_tools_give(source, formats):
    folder = FIXTURES / source
    compile_together(xp.Device(), lambda: [x.dequantize() for x in nn.load(folder).values()])
    weights, values = nn.load(folder), load_file(folder / "expected" / "values.safetensors")
    assert weights.keys() == values.keys()
    assert {each.format for each in weights.values()} == formats
    for name, weight in weights.items():
        assert_same(weight.dequantize(), values[name])


def compressed(weights=INT4, **settings):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    given = {"quant_method": "compressed-tensors", "config_groups": groups, **settings}
    return {"quantization_config": given}


def packed_layer(shape, size, shuffled=False):
    """A symmetric W4A16 layer, and its values."""
    rng, columns = np.random.default_rng(0), shape[-1]
    group_of = (rng.permutation(columns) if shuffled else np.arange(columns)) // size
    codes = rng.integers(0, 16, shape)
    scales = np.float32(rng.integers(1, 64, (*shape[:-1], -(-columns // size))) / 64)
    words = (codes.reshape(*shape[:-1], -1, 8) << np.arange(0, 32, 4)).sum(-1).astype(np.int32)
    parts = {"packed": words, "scale": scales, "shape": np.int64(shape)}
    parts["g_idx"] = np.int32(group_of) if shuffled else np.full(columns, -1, np.int32)
    values = np.float32(scales[..., group_of] * (codes - 8))
    return {f"a.weight_{name}": part for name, part in parts.items()}, values


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "size", "shuffled"),
    [((5, 160), 64, True), ((2, 5, 192), 96, False), ((5, 384), 256, False), ((5, 40), 128, False)],
)
def test_activation_order_stacks_and_other_groups(tmp_path, shape, size, shuffled):
    tensors, values = packed_layer(shape, size, shuffled)
    weights = nn.load(checkpoint(tmp_path, tensors, compressed(INT4 | {"group_size": size})))
    assert list(weights) == ["a.weight"]
    assert_same(weights["a.weight"].dequantize(), values)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "scales", "block"),
    [
        ((5, 300), (), (5, 300)),
        ((5, 300), (5,), (1, 300)),
        ((130, 300), (2, 3), (128, 128)),
        ((2, 5, 300), (1,), (5, 300)),
        ((2, 5, 300), (2,), (5, 300)),
        ((2, 5, 300), (2, 5, 1), (1, 300)),
    ],
)
def test_float8_needs_no_settings(tmp_path, shape, scales, block):
    rng = np.random.default_rng(0)
    codes, scale = rng.normal(size=shape).astype(FLOAT8), np.asarray(rng.random(scales), "f")
    grid = scale.reshape(scales + (1,) * (len(shape) - len(scales)))
    spread = grid.repeat(block[0], -2).repeat(block[1], -1)[..., : shape[-2], : shape[-1]]
    tensors = {"a.weight": codes, "a.weight_scale": scale, "a.input_scale": np.ones(1, "f")}
    weights = nn.load(checkpoint(tmp_path, tensors | {"a.bias": np.ones(5, "f")}))
    assert list(weights) == ["a.bias", "a.weight"]
    assert_same(weights["a.weight"].dequantize(), codes.astype("f") * spread)


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (compressed(format="nvfp4-pack-quantized"), {}, "has the format 'nvfp4-pack-quantized'"),
        (compressed(format="marlin-24"), {}, "has the format 'marlin-24'"),
        (compressed(sparsity_config={"format": "sparse-bitmask"}), {}, "format 'sparse-bitmask'"),
        (compressed(transform_config={"config_groups": {"v": {}}}), {}, "has a transform_config"),
        (compressed(config_groups=[1]), {}, r"has \[1\] where settings should be"),
        (compressed(INT4 | {"num_bits": 3}), {}, "has 'int' weights of 3 bits"),
        (compressed(INT4 | {"type": "float"}), {}, "has 'float' weights of 4 bits"),
        (compressed(INT4 | {"strategy": "tensor_group"}), {}, "the strategy 'tensor_group'"),
        (compressed(INT4 | {"group_size": 0}), {}, "the strategy 'group'"),
        (compressed(INT4 | {"group_size": 64}), {}, "which no scheme of its settings"),
        (compressed(INT4 | {"group_size": 40}), {}, "has groups of 40"),
        (compressed(INT4 | {"symmetric": False}), {}, "no zero points, which no scheme"),
        (compressed(), {"shape": np.int64([5, 2**40])}, "which no scheme"),
        (compressed(), {"shape": np.int64([-5, 96])}, "which no scheme"),
        (compressed(), {"scale": np.ones((5, 3), np.uint8)}, "is uint8 .* needs float16"),
        (compressed(), {"zero_point": np.ones((5, 3), np.int32)}, r"int32 of shape \(1, 3\)"),
        (compressed(), {"g_idx": np.ones(96, np.int32)}, "does not give 32 columns to each"),
        (compressed(), {"global_scale": np.ones(1, "f")}, "comes with 'a.weight_global_scale'"),
        (None, {}, "'a.weight_packed' .* holds quantized int32 codes"),
    ],
)
def test_a_scheme_that_we_cannot_take_is_named(tmp_path, config, changes, message):
    tensors = packed_layer((5, 96), 32)[0] | {f"a.weight_{x}": y for x, y in changes.items()}
    assert_refused_before_any_copy(checkpoint(tmp_path, tensors, config), message)


def test_a_layer_that_two_schemes_could_have_made_is_not_guessed_at(tmp_path):
    groups = {str(size): {"weights": INT4 | {"group_size": size}} for size in (384, 512)}
    checkpoint(tmp_path, packed_layer((5, 768), 512)[0], compressed(config_groups=groups))
    assert_refused_before_any_copy(tmp_path, "which several schemes")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w": np.ones((4, 256), ml_dtypes.float8_e5m2)}, "'w' .* has the dtype F8_E5M2"),
        ({"w": np.ones(4, FLOAT8)}, "only matrices and stacks"),
        ({"v": np.ones((4, 256), FLOAT8)}, "'v' .* is not a weight with a _scale"),
        ({"w_scale": np.ones((1, 256), "f")}, "which no scheme"),
        ({"w_scale": np.ones((4, 1), np.uint8)}, "is uint8 .* needs float16"),
        ({"w_scale_inv": np.ones((4, 1), "f")}, "comes with 'w_scale_inv'"),
        (
            {f"x{mark}blocks": np.ones((4, 2, 16), np.uint8) for mark in "._"}
            | {f"x{mark}scales": np.ones((4, 2), np.uint8) for mark in "._"},
            "a second spelling of 'x'",
        ),
        ({"w_zero_point": np.ones((4, 1), FLOAT8)}, "gives zero points to float8 codes"),
        (
            {"x_blocks": np.ones((4, 2, 16), np.uint8), "x_scales": np.ones((4, 3), np.uint8)},
            r"'x_scales' .* needs uint8 of shape \(4, 2\)",
        ),
    ],
)
def test_small_floats_that_we_cannot_take_are_named(tmp_path, changes, message):
    tensors = {"w": np.ones((4, 256), FLOAT8), "w_scale": np.ones((4, 1), "f")}
    assert_refused_before_any_copy(checkpoint(tmp_path, tensors | changes), message)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_codes_of_another_dtype_do_not_pass_for_float8_or_for_weights(tmp_path, dtype):
    tensors = {"a.weight": np.ones((4, 8), dtype), "a.weight_scale_inv": np.ones((1, 1), "f")}
    checkpoint(tmp_path, tensors, {"quantization_config": {"quant_method": "fp8"}})
    assert_refused_before_any_copy(tmp_path, "which no scheme of its settings")


def test_an_adapter_loads_beside_a_scheme_that_we_cannot_take(tmp_path):
    checkpoint(tmp_path, packed_layer((5, 96), 32)[0], compressed(format="marlin-24"))
    save_file({"a.lora_A.weight": np.ones(2, "f")}, tmp_path / "adapter_model.safetensors")
    assert nn.load(tmp_path / "adapter_model.safetensors")["a.lora_A.weight"].tolist() == [1, 1]


def test_a_float8_nan_is_named(tmp_path):
    codes = np.ones((11, 96), FLOAT8)
    codes[3, 5] = np.nan
    with pytest.raises(ValueError, match=r"'w' in .* holds NaN"):
        nn.load(checkpoint(tmp_path, {"w": codes, "w_scale": np.ones(1, "f")}))


@pytest.mark.parametrize(("code", "dtype"), [(448, xp.float32), (256, xp.float16)])
def test_values_may_be_too_large_for_the_dtype_of_their_scales(tmp_path, code, dtype):
    tensors = {"w": np.full((4, 32), code, FLOAT8), "w_scale": np.full(1, 200, np.float16)}
    with xp.Device("cpu:gfx942"):  # which multiplies many rows in float16
        weight = nn.load(checkpoint(tmp_path, tensors))["w"]
        assert_same(weight.dequantize(), np.full((4, 32), 200 * code, dtype))
        product = nn.linear(xp.full((300, 32), 2.0**-10, dtype=xp.float16), weight)
        assert_same(product, np.full((300, 4), 200 * code / 32, np.float16))


def test_codes_and_scales_may_lie_in_different_shards_under_openais_names(tmp_path):
    tensors = load_file(FIXTURES / "mxfp4" / "model.safetensors")
    places = {}
    for part in ("blocks", "scales"):
        places[f"mlp2_weight.{part}"] = file = f"{part}.safetensors"
        save_file({f"mlp2_weight.{part}": tensors[f"experts.down_proj_{part}"]}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    values = load_file(FIXTURES / "mxfp4" / "expected" / "values.safetensors")
    assert_same(nn.load(tmp_path)["mlp2_weight"].dequantize(), values["experts.down_proj"])
