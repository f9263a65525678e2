"""nn.load follows a checkpoint's quantization settings or refuses it. Codes never load raw."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import rocarray as xp
from rocarray import nn
from tests.support import assert_same

CODES, SCALES = np.ones((4, 8), np.int8), np.ones((4, 1), np.float32)
HQQ = {"quant_method": "hqq"}
LAYER = "model.layers.0.mlp.down_proj"


def checkpoint(folder, tensors, config=None, name="config.json"):
    save_file(tensors, folder / "model.safetensors")
    if config is not None:
        (folder / name).write_text(json.dumps(config))
    return folder


def assert_refused(folder, message):
    for path in (folder, folder / "model.safetensors"):
        with xp.profile() as seen, pytest.raises(ValueError, match=f"^load: .*{message}"):
            nn.load(path)
        assert not seen.transfers


@pytest.mark.parametrize(
    ("name", "config", "method"),
    [
        ("config.json", {"quantization_config": HQQ}, "hqq"),
        ("config.json", {"compression_config": HQQ}, "hqq"),
        ("config.json", {"text_config": {"quantization_config": HQQ}}, "hqq"),
        ("config.json", {"a_config": {"b_config": {"compression_config": HQQ}}}, "hqq"),
        ("config.json", {"quantization_config": {"quant_method": "not-yet-invented"}}, "not-yet"),
        ("config.json", {"quantization": {"bits": 4}, "quantization_config": {"bits": 4}}, "mlx"),
        ("quantize_config.json", {"method": "qqq"}, "qqq"),
        ("hf_quant_config.json", {"quantization": {"quant_algo": "W4A16_AWQ"}}, "modelopt"),
    ],
)
def test_a_method_that_we_do_not_read_is_named(tmp_path, name, config, method):
    for weight in (CODES, SCALES):
        assert_refused(checkpoint(tmp_path, {"a.weight": weight}, config, name), f"by '{method}")


@pytest.mark.parametrize(
    ("codes", "scales"),
    [
        ("a.weight", "a.weight_scale"),
        ("a.weight", "a.weight_scale_inv"),
        ("a.weight", "a.scales"),
        ("a.weight", "a.scale_weight"),
        ("a.weight", "a.weight.absmax"),
        ("a.weight_packed", "a.weight_scale"),
        ("a.weight._data", "a.weight._scale"),
        ("a._weight_qdata", "a._weight_scale"),
        ("a.W_q", "a.scale"),
        ("a.B", "a.s"),
        ("experts.up_proj_blocks", "experts.up_proj_scales"),
        ("experts.up_proj", "experts.up_proj_scale"),
        ("weight", "scale"),
    ],
)
def test_codes_with_scales_are_refused_without_any_settings(tmp_path, codes, scales):
    checkpoint(tmp_path, {codes: CODES, scales: SCALES})
    assert_refused(tmp_path, f"'{codes}' .* codes and comes with '{scales}'")


@pytest.mark.parametrize("settings", [{"quant_method": "bitsandbytes"}, {"load_in_8bit": True}])
def test_codes_whose_scales_are_elsewhere_are_refused(tmp_path, settings):
    checkpoint(tmp_path, {"a.weight": CODES}, {"quantization_config": settings})
    assert_refused(tmp_path, "'a.weight' .* lacks the parts")


@pytest.mark.parametrize(
    "config",
    ["// not JSON", "[]", '{"quantization_config": null}', '{"quantization": {"codebooks": 8}}'],
)
def test_plain_integers_and_plain_scales_still_load(tmp_path, config):
    tensors = {"a.weight": CODES, "b.weight": SCALES, "b.scale": SCALES, "b.mask": CODES}
    tensors |= {"position_ids": np.arange(3), "logit_scale": SCALES, "labels": np.int32([1])}
    (checkpoint(tmp_path, tensors) / "config.json").write_text(config)
    weights = nn.load(tmp_path)
    for name, values in tensors.items():
        assert_same(weights[name], values)


def test_an_adapter_and_our_own_files_load_beside_any_settings(tmp_path):
    checkpoint(tmp_path, {"a.weight": CODES}, {"quantization_config": HQQ})
    save_file({"a.lora_A.weight": SCALES}, tmp_path / "adapter_model.safetensors")
    assert_same(nn.load(tmp_path / "adapter_model.safetensors")["a.lora_A.weight"], SCALES)
    ours = {"a.weight": xp.asarray(CODES), "a.weight_scale": xp.asarray(SCALES)}
    nn.save(tmp_path / "model.safetensors", ours)
    assert_same(nn.load(tmp_path)["a.weight"], CODES)


def gptq_layer(columns, size, g_idx, bits=4):
    """A layer in the `gptq_v2` layout, and its values. `g_idx` is None, "plain" or "shuffled"."""
    rng, rows, groups = np.random.default_rng(0), 8, -(-columns // size)
    group_of = (rng.permutation(columns) if g_idx == "shuffled" else np.arange(columns)) // size
    codes, zeros = (rng.integers(0, 2**bits, (count, rows)) for count in (columns, groups))
    scales = np.float32(rng.integers(1, 64, (groups, rows)) / 64)

    def words(fields):
        shifted = fields.reshape(len(fields), -1, 32 // bits) << np.arange(0, 32, bits)
        return shifted.sum(-1).astype(np.uint32).view(np.int32)

    parts = {"qweight": words(codes.T).T.copy(), "qzeros": words(zeros), "scales": scales}
    parts |= {"g_idx": np.int32(group_of)} if g_idx else {}
    values = np.float32(scales[group_of] * (codes - zeros[group_of])).T
    return {f"{LAYER}.{name}": part for name, part in parts.items()}, values


def gptq_config(**settings):
    return {"quantization_config": {"quant_method": "gptq", "format": "gptq_v2", **settings}}


def own_size(size, pattern=r"+:.*\.down_proj"):
    """The model's size, then patterns that must not count around the one that must."""
    others = {"-:.*attn": {}, r"layers\.0": {"group_size": 16}, r".*\.1\.": {"group_size": 384}}
    return {"group_size": 32, "dynamic": others | {pattern: {"group_size": size}, ".*j": {}}}


@pytest.mark.parametrize("g_idx", [None, "plain", "shuffled"])
@pytest.mark.parametrize(
    ("columns", "size", "bits", "settings"),
    [
        (576, 128, 4, own_size(128)),
        (576, 128, 8, own_size(128, r"^model\.layers\.0\.mlp\.down_proj$")),
        (576, 128, 4, own_size(128, "another_name")),
        (768, 512, 4, own_size(512)),
        (768, 384, 4, own_size(384) | {"group_size": 512}),
        (768, 512, 4, own_size(512) | {"group_size": 384}),
        (768, 768, 4, own_size(-1)),
        (768, 512, 4, {"group_size": 512}),
        (96, 128, 4, {"group_size": 128}),
        (576, 128, 4, {"group_size": 32}),
        (400, 96, 4, {"group_size": 96}),
        (576, 192, 4, {"group_size": 192}),
    ],
)
def test_a_gptq_layer_has_its_own_group_size(tmp_path, columns, size, bits, settings, g_idx):
    tensors, values = gptq_layer(columns, size, g_idx, bits)
    weights = nn.load(checkpoint(tmp_path, tensors, gptq_config(**settings)))
    assert_same(weights[f"{LAYER}.weight"].dequantize(), values)


def test_gptq_settings_are_found_in_a_section_or_in_their_own_file(tmp_path):
    tensors, values = gptq_layer(768, 512, None)
    checkpoint(tmp_path, tensors, {"text_config": gptq_config(**own_size(512))})
    assert_same(nn.load(tmp_path)[f"{LAYER}.weight"].dequantize(), values)
    checkpoint(tmp_path, tensors, gptq_config(group_size=32, dynamic=None))
    checkpoint(tmp_path, tensors, own_size(512), "quantize_config.json")
    assert_same(nn.load(tmp_path)[f"{LAYER}.weight"].dequantize(), values)


@pytest.mark.parametrize(
    ("size", "settings", "message"),
    [
        (512, {"group_size": 128}, "768 columns in 2 groups"),
        (512, own_size(512, r"\p{L}+"), "the pattern .* cannot be read"),
        (128, {"group_size": 128, "desc_act": True}, "activation order and has no g_idx"),
        (128, {"group_size": 128, "rotation": "hadamard"}, "the rotation 'hadamard'"),
        (24, {"group_size": 24}, "groups of 24, and only multiples of 16"),
    ],
)
def test_a_gptq_layer_is_never_guessed_at(tmp_path, size, settings, message):
    tensors, _ = gptq_layer(768, size, None)
    assert_refused(checkpoint(tmp_path, tensors, gptq_config(**settings)), message)
