"""Tokens a second for one sequence of a model with Llama 3 8B's shape and random weights.

    python benchmarks/decoding.py [--formats bfloat16 int4] [--layers 32] [--no-transformers]

The quantized models keep their embeddings in bfloat16, and quantize every other matrix. Ours take
the likeliest token, and then sample with top-p. The time to read the prompt is left out.
"""

from __future__ import annotations

import argparse
import functools
import gc
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import rocarray as xp
from rocarray import nn

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from llama import Model

LLAMA_3_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rope_theta": 500000.0,
    "rms_norm_eps": 1e-5,
}
PROMPT = list(range(100, 132))
ROUNDS, TOP_P = 3, 0.9
#: How far the logits of a decoded token may lie from those of the same tokens read at once, as a
#: fraction of their norm. Unrelated logits would give 1.4.
TOLERANCE = 0.1


def matrix_shapes(config: dict[str, Any]) -> Iterator[tuple[str, tuple[int, int]]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    yield "model.embed_tokens", (config["vocab_size"], width)
    yield "lm_head", (config["vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        for name, rows in (("q", width), ("k", keys), ("v", keys), ("o", width)):
            yield f"model.layers.{layer}.self_attn.{name}_proj", (rows, width)
        for name in ("gate", "up"):
            yield f"model.layers.{layer}.mlp.{name}_proj", (inner, width)
        yield f"model.layers.{layer}.mlp.down_proj", (width, inner)


def random_model(config: dict[str, Any], format: str, context: int) -> Model:
    rng = xp.random.default_rng(0)
    gain = xp.ones(config["hidden_size"], dtype=xp.bfloat16)
    weights: dict[str, Any] = {"model.norm.weight": gain}
    for layer in range(config["num_hidden_layers"]):
        for name in ("input", "post_attention"):
            weights[f"model.layers.{layer}.{name}_layernorm.weight"] = gain
    for name, shape in matrix_shapes(config):
        embeds = "embed" in name
        drawn = rng.standard_normal(shape, dtype=xp.float32) * (1 if embeds else 0.01)
        xp.evaluate(dense := xp.astype(drawn, xp.bfloat16))
        stays = embeds or format == "bfloat16"
        weights[f"{name}.weight"] = dense if stays else nn.quantize(dense, format)
    return Model(config, weights, xp.bfloat16, context)


def check(model: Model) -> None:
    """Decoding a token at a time must agree with reading all at once, which other kernels do."""
    tokens = list(model.generate(PROMPT, 4))
    at_once = model.head(model.read(PROMPT + tokens[:-1]))[-1:]
    got, expected = (each.get().astype(np.float64) for each in (model.logits, at_once))
    error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    if not error < TOLERANCE:
        sys.exit(f"decoding gives logits that are off by {error:.2g} of their norm")


def rate(generate: Callable[[int], object], tokens: int) -> float:
    """From the extra time that `tokens` more tokens take."""

    def seconds(count: int) -> float:
        start = time.perf_counter()
        generate(count)
        return time.perf_counter() - start

    generate(2)
    return tokens / statistics.median(seconds(1 + tokens) - seconds(1) for _ in range(ROUNDS))


def report_ours(config: dict[str, Any], format: str, tokens: int) -> None:
    model = random_model(config, format, len(PROMPT) + tokens + 8)
    check(model)
    top_p = functools.partial(nn.sample, rng=xp.random.default_rng(0), top_p=TOP_P)
    ways: dict[str, Callable[..., xp.ROCArray]] = {"greedy": model.choose, f"top-p {TOP_P}": top_p}
    for name, choose in ways.items():
        model.record(choose)
        ours = rate(lambda count: list(model.generate(PROMPT, count)), tokens)
        print(f"rocarray, {format}, {name}: {ours:.1f} tokens/s")


def transformers_rate(config: dict[str, Any], tokens: int) -> float:
    torch, transformers = map(importlib.import_module, ("torch", "transformers"))
    with torch.device("cpu" if xp.Device().kind == "cpu" else "cuda"):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**config), dtype=torch.bfloat16
        ).eval()
        prompt = torch.tensor([PROMPT])

    def generate(count: int) -> object:
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        return model.generate(prompt, do_sample=False, pad_token_id=0, **lengths).tolist()

    return rate(generate, tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--formats", nargs="+", default=["bfloat16", "int4"])
    parser.add_argument("--layers", type=int, default=32, help="fewer fit a smaller GPU")
    parser.add_argument("--tokens", type=int, default=128, help="to time (default: 128)")
    parser.add_argument("--no-transformers", action="store_true")
    arguments = parser.parse_args()
    config = LLAMA_3_8B | {"num_hidden_layers": arguments.layers}
    device = xp.Device()
    print(f"{device} ({device.model}), {arguments.layers} layers, {arguments.tokens} tokens")
    for format in arguments.formats:
        report_ours(config, format, arguments.tokens)
        gc.collect()
        xp.memory.release()
    if not arguments.no_transformers:
        try:
            theirs = transformers_rate(config, arguments.tokens)
        except ImportError as error:
            sys.exit(f"transformers is left out: {error}")
        print(f"transformers' generate, bfloat16: {theirs:.1f} tokens/s")


if __name__ == "__main__":
    main()
