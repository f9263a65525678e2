"""Each family that examples/chat.py runs, against the logits that transformers gave."""

import importlib
import json
import sys

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import rocarray as xp
from rocarray import nn
from tests.oracles import finish_gguf
from tests.project import tiny_models
from tests.project.tiny_models import CONFIGS, CONTEXT, TOKENS
from tests.support import ROOT, assert_close

FIXTURES = ROOT / "tests" / "fixtures" / "models"
SAVED = json.loads((FIXTURES / "saved.json").read_text())
LOGITS = load_file(FIXTURES / "logits.safetensors")
WORDS = [f"w{number}" for number in range(32)]
slow = pytest.mark.slow


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("chat")


def weights_of(name):
    return tiny_models.weights(name, SAVED[name]["shapes"])


def write_folder(folder, config, weights, words=WORDS, end=None):
    save_file(weights, folder / "model.safetensors")
    vocabulary = {"type": "WordLevel", "vocab": {x: n for n, x in enumerate(words)}}
    tokenizer = {"pre_tokenizer": {"type": "WhitespaceSplit"}, "version": "1.0", "added_tokens": []}
    template = {"chat_template": "{{ messages[0].content }}"}
    files = {
        "config": config,
        "tokenizer": tokenizer | {"model": vocabulary | {"unk_token": words[0]}},
        "tokenizer_config": template | {"eos_token": end},
    }
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


def check(chat, path, name, format=None):
    """A whole prompt, and then two sequences of unequal length, a token at a time."""
    model, expected = chat.load_model(path, xp.float32, CONTEXT, format, batch=2), LOGITS[name]

    def compare(logits, wanted):
        assert_close(logits, wanted, xp.float32, 128, scale=np.abs(expected).max())

    compare(model.head(model.read(TOKENS)), expected)
    model.read(TOKENS[:2], 0)
    model.read(TOKENS[:7], 1)
    for places in zip(range(2, 7), range(7, 12), strict=True):
        model.tokens[...] = xp.asarray([TOKENS[each] for each in places])
        model.step.launch()
        compare(model.logits, expected[list(places)])
    return model


def is_quantized(model):
    layer = model.layers[-1]
    return [isinstance(x.weights[0], nn.QuantizedArray) for x in (layer.qkv, layer.gate_up)]


@slow
@pytest.mark.parametrize("name", CONFIGS)
def test_dense(chat, tmp_path, name):
    check(chat, write_folder(tmp_path, CONFIGS[name], weights_of(name)), name)


@slow
@pytest.mark.parametrize("name", [name for name in CONFIGS if "mxfp4" not in name])
def test_quantized_with_the_config_that_transformers_saves(chat, tmp_path, name):
    folder = write_folder(tmp_path, SAVED[name]["config"], weights_of(name))
    assert is_quantized(check(chat, folder, name, "q8_0")) == [True, True]


@slow
def test_gpt_oss_as_it_is_published(chat, tmp_path):
    weights = weights_of(name := "gpt_oss, mxfp4")
    for key in [key for key in weights if key.endswith("_proj")]:
        codes = tiny_models.fp4_codes(key, weights.pop(key).swapaxes(1, 2).shape)
        blocks = (codes[..., ::2] | codes[..., 1::2] << 4).reshape(*codes.shape[:2], -1, 16)
        weights[f"{key}_blocks"] = blocks
        weights[f"{key}_scales"] = np.full(blocks.shape[:3], 127 - 3, np.uint8)
    config = CONFIGS[name] | {"quantization_config": {"quant_method": "mxfp4"}}
    assert is_quantized(check(chat, write_folder(tmp_path, config, weights), name)) == [False, True]


@slow
def test_qwen3_moe_with_its_experts_in_stacks(chat, tmp_path):
    weights = converted("qwen3_moe")
    for at in (f"model.layers.{layer}.mlp.experts" for layer in range(2)):
        gate, up, down = (weights.pop(f"{at}.{x}_proj.weight") for x in ("gate", "up", "down"))
        weights |= {f"{at}.gate_up_proj": np.concatenate([gate, up], 1), f"{at}.down_proj": down}
    check(chat, write_folder(tmp_path, CONFIGS["qwen3_moe"], weights), "qwen3_moe")


@slow
def test_gemma_3_beside_a_model_of_images(chat, tmp_path):
    weights = {f"language_model.{key}": x for key, x in weights_of("gemma3_text").items()}
    weights["vision_tower.encoder.q_proj.weight"] = np.ones((3, 3), "f")  # Q8_0 cannot hold it
    config = {"model_type": "gemma3", "text_config": CONFIGS["gemma3_text"]}
    check(chat, write_folder(tmp_path, config, weights), "gemma3_text", "q8_0")


def converted(name):
    """The weights as llama.cpp's converter arranges them, under the names of transformers."""
    weights, experts = {}, {}
    for key, x in weights_of(name).items():
        layer, _, rest = key.partition(".experts.")
        if rest[:1].isdigit():
            number, rest = rest.split(".", 1)
            experts.setdefault(f"{layer}.experts.{rest}", {})[int(number)] = x
        elif rest:
            is_bias, x = key.endswith("_bias"), x if x.ndim == 2 else x.swapaxes(1, 2)
            parts = {"gate": x[:, ::2], "up": x[:, 1::2]} if "gate_up" in key else {"down": x}
            for part, each in parts.items():
                weights[f"{layer}.experts.{part}_proj.{'bias' if is_bias else 'weight'}"] = each
        else:
            weights[key + ".weight" * ("sinks" in key)] = x + ("gemma" in name and "norm" in key)
    return weights | {key: np.stack([x[n] for n in sorted(x)]) for key, x in experts.items()}


def write_gguf(path, name, architecture):
    config, writer = CONFIGS[name], gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    rope, share = config.get("rope_scaling", {}), config.get("partial_rotary_factor")
    given = config | rope | {"rope_dimensions": share and int(16 * share)}
    given |= {"rope_type": rope.get("rope_type") and gguf.RopeScalingType(rope["rope_type"])}
    for key, add in {
        "num_hidden_layers": writer.add_block_count,
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "head_dim": writer.add_key_length,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "sliding_window": writer.add_sliding_window,
        "sliding_window_pattern": writer.add_sliding_window_pattern,
        "num_experts_per_tok": writer.add_expert_used_count,
        "attn_logit_softcapping": writer.add_attn_logit_softcapping,
        "final_logit_softcapping": writer.add_final_logit_softcapping,
        "rope_theta": writer.add_rope_freq_base,
        "rope_dimensions": writer.add_rope_dimension_count,
        "rope_type": writer.add_rope_scaling_type,
        "factor": writer.add_rope_scaling_factor,
        "original_max_position_embeddings": writer.add_rope_scaling_orig_ctx_len,
    }.items():
        if given.get(key):
            add(given[key])
    for each in ("long", "short") * ("long_factor" in rope):
        writer.add_tensor(f"rope_factors_{each}.weight", np.float32(rope[f"{each}_factor"]))
    names, types = gguf.get_tensor_name_map(architecture, 2), gguf.GGMLQuantizationType
    for key, values in converted(name).items():
        values, kind = np.ascontiguousarray(values), None
        if key.endswith("_proj.weight"):
            kind = types.MXFP4 if "mxfp4" in name and values.ndim == 3 else types.Q8_0
            values = gguf.quantize(values, kind)
        writer.add_tensor(names.get_name(key, [".weight", ".bias"]), values, raw_dtype=kind)
    finish_gguf(writer)
    return path


@slow
@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        ("qwen3", "QWEN3"),
        ("qwen3_moe", "QWEN3MOE"),
        ("phi3", "PHI3"),
        ("phi3, long", "PHI3"),
        ("gemma2", "GEMMA2"),
        ("gemma3_text", "GEMMA3"),
        ("gpt_oss, mxfp4", "GPT_OSS"),
    ],
)
def test_gguf(chat, tmp_path, name, architecture):
    file = write_gguf(tmp_path / "model.gguf", name, gguf.MODEL_ARCH[architecture])
    assert is_quantized(check(chat, file, name)) == [True, True]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("llama", {"model_type": "mamba"}, "its type is 'mamba', not 'llama' or"),
        ("llama", {"hidden_act": "relu"}, "its hidden_act is 'relu', not 'silu'"),
        ("llama", {"rope_scaling": {"type": "dynamic"}}, "its rope scaling is 'dynamic'"),
        ("llama", {"partial_rotary_factor": 0.5}, "its partial_rotary_factor is 0.5"),
        ("llama", {"num_experts_per_tok": 2}, "its num_experts_per_tok is 2"),
        ("qwen3", {"layer_types": ["linear_attention"] * 2}, "layer is 'linear_attention'"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3_text", {}, "overflows float16; use --dtype bfloat16"),
    ],
)
def test_what_the_network_lacks_is_refused_before_any_weight_is_read(
    chat, tmp_path, name, change, message
):
    (tmp_path / "config.json").write_text(json.dumps(CONFIGS[name] | change))
    with pytest.raises(ValueError, match=message):
        chat.read_model(tmp_path, xp.float16, None)


@pytest.mark.parametrize(("architecture", "expected"), [("phi3", [0, 2]), ("gemma3", [0, 1, 2])])
def test_only_phi_3_drops_the_line_end_after_a_marker(chat, architecture, expected):
    metadata = {"model": "llama", "tokens": ["<|user|>", "\n", "a"], "token_type": [3, 1, 1]}
    metadata |= {"scores": [0] * 3, "add_space_prefix": False, "general.architecture": architecture}
    tokenizer = chat.make_tokenizer(chat.llama_gguf.tokenizer(metadata))
    assert list(tokenizer.encode("<|user|>\na", add_special_tokens=False).ids) == expected


@pytest.fixture
def ask(chat, tmp_path, monkeypatch, capsys):
    folder = write_folder(tmp_path, CONFIGS["llama"], weights_of("llama"))

    def ask(*arguments):
        options = ("--model", folder, "--dtype", "float32", "--context", 12, *arguments)
        monkeypatch.setattr(sys, "argv", ["chat.py", *map(str, options)])
        chat.main()
        return capsys.readouterr().out

    return ask


@slow
def test_a_batch_gives_each_question_its_own_reply(ask):
    """The long ones fill the context while the short one goes on."""
    questions = ["w3 w14", " ".join(WORDS[1:10]), " ".join(WORDS[1:13])]
    replies = [ask(each) for each in questions]
    assert [len(each.split()) for each in replies] == [11, 4, 1]
    assert ask(*questions) == "".join(
        f"> {x}\n{y}\n" for x, y in zip(questions, replies, strict=True)
    )


@slow
def test_a_seed_repeats_the_draws(ask):
    greedy = ask("w3 w14")
    first, again, other = (ask("w3 w14", "--top-p", 0.9, "--seed", n) for n in (1, 1, 2))
    assert first == again
    assert len({greedy, first, other}) == 3
    assert ask("w3 w14", "--temperature", 5, "--top-k", 1) == greedy


@slow
def test_a_reply_ends_while_the_others_go_on(ask, tmp_path):
    first, second = (ask(each).split() for each in ("w3 w14", "w9"))
    end = next(word for word in first[1:] if word not in second)
    write_folder(tmp_path, CONFIGS["llama"], weights_of("llama"), end=end)
    expected = [">", "w3", "w14", *first[: first.index(end)], ">", "w9", *second]
    assert ask("w3 w14", "w9").split() == expected


@pytest.mark.parametrize("option", ["--temperature=-1", "--top-p=90", "--top-k=0", "--seed=-1"])
def test_bad_options(ask, capsys, option):
    with pytest.raises(SystemExit):
        ask("w3", option)
    assert option.split("=")[0] in capsys.readouterr().err.splitlines()[-1]


def test_gpt_oss_shows_its_reasoning_and_remembers_only_its_answer(chat, tmp_path):
    said = "<|channel|> analysis <|message|> hmm <|end|> <|start|> assistant <|channel|> final"
    said = [*said.split(), "<|message|>", "yes", "<|return|>"]
    words = list(dict.fromkeys(reversed(said)))
    (tmp_path / "generation_config.json").write_text(
        f'{{"eos_token_id": {words.index("<|end|>")}}}'
    )
    reply = chat.Reply(chat.Text(write_folder(tmp_path, {}, {}, words, "<|return|>")))
    for word in said:
        assert not reply.ended
        reply.add(words.index(word))
    assert reply.ended
    assert reply.whole.split() == ["hmm", "yes"]
    assert reply.content.strip() == "yes"
