"""examples/finetune.py on a tiny model with random weights, against PyTorch in float64."""

import importlib
import json
import re
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

import rocarray as xp
from rocarray import nn
from tests.support import ROOT, assert_close, assert_same, exact, random_array

pytestmark = pytest.mark.slow

LINE = "the quick brown fox jumps over a lazy dog and runs far away\n"
WORDS, TEXT = ["?", *LINE.split()], LINE * 9
WIDTH, HEADS, KV_HEADS, LAYERS, EPS = 64, 4, 2, 2, 1e-5
SHAPES = {"self_attn.q": (64, 64), "self_attn.k": (32, 64), "self_attn.v": (32, 64)}
SHAPES |= {"self_attn.o": (64, 64), "mlp.gate": (128, 64), "mlp.up": (128, 64)}
SHAPES |= {"mlp.down": (64, 128)}
OPTIONS = ("--batch", "2", "--length", "16", "--lr", "0.01")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    shapes = {"model.embed_tokens": (len(WORDS), WIDTH), "model.norm": (WIDTH,)}
    for at in (f"model.layers.{layer}" for layer in range(LAYERS)):
        shapes |= {f"{at}.{name}_proj": shape for name, shape in SHAPES.items()}
        shapes |= {f"{at}.{x}_layernorm": (WIDTH,) for x in ("input", "post_attention")}
    weights = {
        f"{name}.weight": xp.asarray(random_array(shape, "f", seed) / 8 + (len(shape) == 1))
        for seed, (name, shape) in enumerate(shapes.items())
    }
    nn.save(folder / "model.safetensors", weights)
    config = {"model_type": "llama", "hidden_size": WIDTH, "num_hidden_layers": LAYERS}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "rms_norm_eps": EPS}
    config |= {"max_position_embeddings": 64, "tie_word_embeddings": True}
    vocabulary = {"type": "WordLevel", "vocab": {x: n for n, x in enumerate(WORDS)}}
    files = {
        "config": config,
        "tokenizer": {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "model": vocabulary | {"unk_token": "?"},
        },
        "tokenizer_config": {"chat_template": "{{ messages[0].content }}", "eos_token": "?"},
    }
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


@pytest.fixture
def finetune(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text(TEXT)
    return importlib.import_module("finetune")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module.__name__, *map(str, arguments)])
        capsys.readouterr()  # what a run that ended early printed
        module.main()
        return capsys.readouterr()

    return run


@pytest.fixture
def train(finetune, run, model):
    return lambda *more: run(finetune, "text.txt", "--model", model, *OPTIONS, *more)


def torch_logits(weights, adapter, tokens):
    """Llama as transformers has it, with PEFT's LoRA at a scale of 2."""

    def linear(x, name):
        a, b = (adapter.get(f"base_model.model.{name}_proj.lora_{x}.weight") for x in "AB")
        return x @ weights[f"{name}_proj.weight"].T + (0 if a is None else 2 * x @ a.T @ b.T)

    def norm(x, name):
        return functional.rms_norm(x, (WIDTH,), weights[f"{name}.weight"], EPS)

    def turned(x):
        half = x.shape[-1] // 2
        angles = torch.arange(x.shape[2])[:, None] * 1e4 ** (-torch.arange(half).double() / half)
        z = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
        return torch.cat([z.real, z.imag], -1)

    x = weights["model.embed_tokens.weight"][tokens]
    for at in (f"model.layers.{layer}" for layer in range(LAYERS)):
        h = norm(x, f"{at}.input_layernorm")
        q, k, v = (
            linear(h, f"{at}.self_attn.{each}").unflatten(2, (-1, WIDTH // HEADS)).transpose(1, 2)
            for each in "qkv"
        )
        h = functional.scaled_dot_product_attention(
            turned(q), turned(k), v, is_causal=True, enable_gqa=True
        )
        x = x + linear(h.transpose(1, 2).flatten(2), f"{at}.self_attn.o")
        h = norm(x, f"{at}.post_attention_layernorm")
        h = functional.silu(linear(h, f"{at}.mlp.gate")) * linear(h, f"{at}.mlp.up")
        x = x + linear(h, f"{at}.mlp.down")
    return norm(x, "model.norm") @ weights["model.embed_tokens.weight"].T


def tensors(weights):
    dense = {n: x if isinstance(x, xp.ROCArray) else x.dequantize() for n, x in weights.items()}
    return {name: torch.tensor(exact(each.get())) for name, each in dense.items()}


@pytest.mark.parametrize("size_of_b", [0, 0.1])  # at the start, the gradient of each A is 0
def test_the_gradients_are_pytorchs(finetune, model, size_of_b):
    config, base = finetune.chat.read_model(model, xp.float32, "nf4")
    dense, network = tensors(base), finetune.Network(config, base, xp.float32, 16)
    assert network.layers[0].qkv.weights[0].format == "nf4"
    weights = finetune.lora.initial_weights(network.shapes, 8, 0)
    for seed, name in enumerate(name for name in weights if "lora_B" in name):
        weights[name] += random_array(weights[name].shape, "f", seed) * size_of_b
    tokens = torch.tensor(np.random.default_rng(0).integers(len(WORDS), size=(2, 17)))
    loss, grads = xp.value_and_grad(finetune.loss_of)(weights, network, xp.asarray(tokens.numpy()))

    leaves = {name: each.requires_grad_() for name, each in tensors(weights).items()}
    logits = torch_logits(dense, leaves, tokens[:, :-1])
    (expected := functional.cross_entropy(logits.transpose(1, 2), tokens[:, 1:])).backward()
    assert_close(loss, expected.item(), xp.float32, 8)
    assert len(leaves) == 2 * LAYERS * len(SHAPES)
    for name, leaf in leaves.items():
        assert_close(grads[name], leaf.grad.numpy(), xp.float32, 64, leaf.grad.abs().max().item())


def test_the_loss_falls_and_chat_goes_on_with_the_text(finetune, train, run, model):
    first, last = (re.findall(r"loss=([\d.]+)", train("--steps", n).err)[-1] for n in (1, 40))
    assert float(last) < float(first) / 10
    question = ("the quick", "--max-tokens", 5, "--quantize", "nf4")
    assert run(finetune.chat, *question, "--adapter", "adapter").out.split() == WORDS[3:8]
    assert run(finetune.chat, *question, "--model", model).out.split() != WORDS[3:8]


def assert_same_files(finetune, *folders):
    for file in (finetune.CHECKPOINT, finetune.lora.WEIGHTS):
        first, second = (nn.load(f"{folder}/{file}") for folder in folders)
        for name, each in second.items():
            assert_same(first[name], each.get())


def test_an_interrupted_run_ends_with_an_unbroken_ones_bits(finetune, train, monkeypatch):
    train("--steps", 6, "--output", "unbroken")
    save, saves = nn.save, iter(range(99))

    def interrupted_save(*arguments):
        if next(saves) in (5, 8):  # between a checkpoint and its adapter; before a checkpoint
            raise KeyboardInterrupt
        save(*arguments)

    monkeypatch.setattr(nn, "save", interrupted_save)
    for _ in range(2):
        with pytest.raises(SystemExit, match="The same command resumes"):
            train("--steps", 6, "--save-every", 0)
    assert " 2/6 " in train("--steps", 6).err.split("\r")[1]
    assert_same_files(finetune, "adapter", "unbroken")


def test_the_jitted_step_is_replayed_and_has_the_plain_ones_bits(finetune, train, monkeypatch):
    calls, loss_of = [], finetune.loss_of

    def counted(*arguments):
        calls.append(None)
        return loss_of(*arguments)

    monkeypatch.setattr(finetune, "loss_of", counted)
    train("--steps", 6)
    assert len(calls) == 2  # for the first rate, and for any other
    monkeypatch.setattr(xp, "jit", lambda function: function)
    train("--steps", 6, "--output", "plain")
    assert_same_files(finetune, "adapter", "plain")


def test_another_runs_folder_is_left_alone(finetune, train, tmp_path):
    train("--steps", 1)
    with pytest.raises(SystemExit, match="a run with --rank 8; use that, or name a new --output"):
        train("--rank", 4)
    (tmp_path / "text.txt").write_text(f"{TEXT} dog")
    with pytest.raises(SystemExit, match="a run with another text"):
        train()
    (tmp_path / "adapter" / finetune.CHECKPOINT).unlink()
    with pytest.raises(SystemExit, match="holds another adapter"):
        train()


def test_a_run_that_diverges_saves_no_nan(finetune, train):
    with pytest.raises(SystemExit, match=r"diverged at step \d+; start anew with a lower --lr"):
        train("--lr", 1e30, "--save-every", 0)
    assert all(xp.isfinite(x).all() for x in nn.load(f"adapter/{finetune.lora.WEIGHTS}").values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
def test_byte_order_marks_and_line_ends_change_no_text(finetune, tmp_path, encoding):
    mark = "\ufeff" * ("16" in encoding)
    (file := tmp_path / "text.txt").write_bytes(f"{mark}naïve\r\ncafé\r🙂\n".encode(encoding))
    assert finetune.read_text(file) == "naïve\ncafé\n🙂\n"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf \r\n", "it is empty"),
        (b"the lazy dog", "it has only 3 tokens; training needs 16"),
        ("café au lait".encode("cp1252"), "it is not plain text in UTF-8"),
        (TEXT.encode("utf-16-le"), "it is not plain text in UTF-8"),
        (None, ".*No such file"),
    ],
)
def test_a_text_that_cannot_be_used_is_named(train, tmp_path, contents, message):
    file = tmp_path / "text.txt"
    file.unlink() if contents is None else file.write_bytes(contents)
    with pytest.raises(SystemExit, match=f"text.txt cannot be used: {message}"):
        train()
    assert not (tmp_path / "adapter").exists()


def test_a_text_shorter_than_a_stretch_is_taken_whole(train, tmp_path):
    (tmp_path / "text.txt").write_text("dog " * 17)
    assert "[17 tokens; 2 x 16 a step]" in train("--length", 256, "--steps", 1).err


def test_an_adapter_of_some_layers_loads_and_any_other_kind_is_refused(finetune, model, tmp_path):
    chat, lora = finetune.chat, finetune.lora
    a, b = lora.keys("model.layers.1.self_attn.v_proj")
    weights = {a: random_array((8, 64), "f") / 8, b: random_array((32, 8), "f") / 8}
    weights = {name: xp.asarray(each) for name, each in weights.items()}
    lora.save(tmp_path, lora.Adapter(weights, 2), str(model))
    ours = chat.load_model(model, xp.float32, 16, adapter=lora.load(tmp_path)[0])
    expected = torch_logits(tensors(nn.load(model)), tensors(weights), torch.tensor([[3, 1, 4]]))
    assert_close(ours.head(ours.read([3, 1, 4])), expected[0].numpy(), xp.float32, 64, scale=1)

    for wrong, message in [
        ({a: weights[a]}, "v_proj does not fit"),
        (weights | {b: weights[b][1:]}, "v_proj does not fit"),
        (weights | {"lm_head.weight": weights[a]}, "lm_head.weight, for which this model has no"),
    ]:
        with pytest.raises(ValueError, match=message):
            chat.load_model(model, xp.float32, 16, adapter=lora.Adapter(wrong, 2))
    config = json.loads((file := tmp_path / lora.CONFIG).read_text())
    for name, value in {"use_dora": True, "init_lora_weights": "pissa", "peft_type": "IA3"}.items():
        file.write_text(json.dumps(config | {name: value}))
        with pytest.raises(ValueError, match=f"its {name} is .*only plain LoRA"):
            lora.load(tmp_path)
