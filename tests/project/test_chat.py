"""examples/chat.py on real weights, which it downloads, against the tokens of transformers."""

import importlib
import json
import subprocess
import sys

import gguf
import numpy as np
import pytest

import rocarray as xp
from tests.oracles import finish_gguf
from tests.support import ROOT, assert_close, random_array

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "examples" / "chat.py"
FIXTURE = json.loads((ROOT / "tests" / "fixtures" / "chat_tokens.json").read_text())


def run(*arguments, typed=""):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, input=typed, capture_output=True, text=True, timeout=600)


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    return importlib.import_module("chat")


def test_32_greedy_tokens_match_transformers(chat):
    folder = chat.find_model(FIXTURE["model"])
    prompt = chat.Text(folder).encode([{"role": "user", "content": FIXTURE["prompt"]}])
    assert prompt == FIXTURE["prompt_tokens"]
    with xp.Device("cpu"):
        model = chat.load_model(folder, xp.float32, 128)
        assert list(model.generate(prompt, 32)) == FIXTURE["tokens"]
        assert len(FIXTURE["tokens"]) == 32


def test_a_conversation_streams_until_it_outgrows_the_context():
    options = ("--dtype", "float32", "--context", str(len(FIXTURE["prompt_tokens"]) + 3))
    result = run(*options, typed=f"{FIXTURE['prompt']}\nAnd the sea?\n")
    assert result.stdout == "> The sky is blue\n> "
    assert "tokens a second; cut short" in result.stderr
    assert "raise --context" in result.stderr


def test_a_folder_without_a_model_is_named(tmp_path):
    result = run("Hello", "--model", tmp_path)
    assert result.returncode == 1
    assert f"{tmp_path} cannot be used" in result.stderr


def write_gguf(folder, path):
    """SmolLM2 in Q8_0, as llama.cpp's converter writes a Llama."""
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokens = sorted(vocabulary := tokenizer["model"]["vocab"], key=vocabulary.get)
    special = {each["content"] for each in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if each in special else 1 for each in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    gguf.SpecialVocab(folder).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in xp.nn.load(folder).items():
        values, kind = weight.get().astype(np.float32), None
        if count := heads.get(name.split(".")[-2].removesuffix("_proj")):
            halves = values.reshape(count, 2, -1, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2:
            values = gguf.quantize(values, kind := gguf.GGMLQuantizationType.Q8_0)
        writer.add_tensor(names.get_name(name, [".weight"]), values, raw_dtype=kind)
    finish_gguf(writer)


def test_quantized_models_follow_the_dense_one(chat, tmp_path):
    def log_chances(path, format=None):
        model = chat.load_model(path, xp.float32, 64, format)
        assert isinstance(model.layers[0].qkv.weights[0], xp.ROCArray) == (
            path == folder and not format
        )
        return xp.nn.log_softmax(model.head(model.read(FIXTURE["prompt_tokens"]))).get()

    folder, file = chat.find_model(FIXTURE["model"]), tmp_path / "model.gguf"
    write_gguf(folder, file)
    dense = log_chances(folder)
    for quantized in (log_chances(file), log_chances(folder, "q8_0")):
        divergence = (np.exp(dense) * (dense - quantized)).sum(-1)
        assert 0 < divergence.max() < 0.05

    messages = [{"role": "user", "content": "In 1984,  naïve cafés\n\ncost 12.50 € 🙂 don't they?"}]
    assert chat.Text(file).encode(messages) == chat.Text(folder).encode(messages)
    result = run(FIXTURE["prompt"], "--model", file, "--max-tokens", "4")
    assert result.stdout == "The sky is blue\n"
    assert "already quantized, to q8_0" in run("Hi", "--model", file, "--quantize", "int4").stderr


def test_a_model_of_mixed_formats_with_biases_equals_its_dequantized_twin(chat):
    config = {"model_type": "qwen2", "hidden_size": 64, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-6}
    config |= {"max_position_embeddings": 32}
    attention, mlp = "model.layers.0.self_attn", "model.layers.0.mlp"
    matrices = {
        "model.embed_tokens": (50, "q8_0"),
        "lm_head": (50, "int8"),
        **{f"{attention}.{x}_proj": (32 if x == "k" else 64, "int4") for x in "qko"},
        f"{attention}.v_proj": (32, "q8_0"),
        **{f"{mlp}.{x}_proj": (64, "q8_0") for x in ("gate", "up", "down")},
    }
    packed, vectors = {}, {"model.norm.weight": 64}
    for seed, (name, (rows, format)) in enumerate(matrices.items()):
        packed[f"{name}.weight"] = xp.nn.quantize(random_array((rows, 64), "f", seed) / 8, format)
        vectors |= {f"{name}.bias": rows} if name.startswith(attention) else {}
    vectors |= {f"model.layers.0.{x}_layernorm.weight": 64 for x in ("input", "post_attention")}
    rest = {x: xp.asarray(random_array(n, "f", at)) for at, (x, n) in enumerate(vectors.items())}
    dense = {name: weight.dequantize() for name, weight in packed.items()}
    ours, twin = (chat.Model(config, each | rest, xp.float32, 32) for each in (packed, dense))
    assert [len(each.layers[0].qkv.weights) for each in (ours, twin)] == [2, 1]
    logits = [each.head(each.read([3, 1, 4])) for each in (ours, twin)]
    assert_close(logits[0], logits[1].get(), xp.float32, 64, scale=1)
    assert list(ours.generate([3, 1, 4], 8)) == list(twin.generate([3, 1, 4], 8))


def test_a_sentence_piece_vocabulary_merges_by_score_and_falls_back_to_bytes(chat):
    tokens = [
        "<unk>",
        "<s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        "▁",
        "a",
        "b",
        "ab",
        "▁a",
    ]
    metadata = {"model": "llama", "tokens": tokens, "token_type": [2, 3] + [6] * 256 + [1] * 5}
    for last, expected in [(-1, ["▁a", "b"]), (-3, ["▁", "ab"])]:
        source = chat.llama_gguf.tokenizer(metadata | {"scores": [0] * 261 + [-2, last]})
        tokenizer = chat.make_tokenizer(source)
        numbers = list(tokenizer.encode("<s>abé", add_special_tokens=False).ids)
        assert [tokens[each] for each in numbers] == ["<s>", *expected, "<0xC3>", "<0xA9>"]
        assert tokenizer.decode(numbers[1:]) == "abé"
        pieces = map(chat.start_decoding(tokenizer), numbers)
        assert "".join(filter(None, pieces)) == "abé"
