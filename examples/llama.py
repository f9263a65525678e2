"""A Llama-style network on dense or quantized weights: a paged cache, one graph launch a token."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import rocarray as xp
from rocarray import ROCArray, nn

MODEL_TYPES = ("llama", "mistral", "qwen2")
PAGE_SIZE = 16


def rope_frequencies(config: dict[str, Any], dim: int) -> Any:
    """Radians a token, for each pair of a head's elements."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    theta = rope.get("rope_theta") or config.get("rope_theta", 10000)
    frequencies = float(theta) ** (-np.arange(0, dim, 2) / dim)
    kind = rope.get("rope_type") or rope.get("type", "default")
    if kind == "default":
        return frequencies
    if kind == "linear":
        return frequencies / rope["factor"]
    if kind != "llama3":
        raise ValueError(f"its rope scaling is {kind!r}; only 'linear' and 'llama3' are supported")
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    bounds = [rope["low_freq_factor"], rope["high_freq_factor"]]
    return frequencies * np.interp(turns, bounds, [1 / rope["factor"], 1])


def check_type(model_type: object) -> None:
    if model_type not in MODEL_TYPES:
        raise ValueError(f"its type is {model_type!r}, not one of {', '.join(MODEL_TYPES)}")


def is_projection(name: str) -> bool:
    """Whether it names a layer's matrix, as the embeddings and the head are not."""
    return name.endswith("_proj.weight")


def take(weights: dict[str, Any], name: str, dtype: Any) -> Any:
    """Remove a weight, and give it in `dtype` unless it is quantized."""
    weight = weights.pop(name)
    if isinstance(weight, ROCArray):
        xp.evaluate(weight := xp.astype(weight, dtype, copy=False))
    return weight


class Projection:
    """Linear layers of one input, joined into one product wherever their formats allow."""

    def __init__(self, weights: dict[str, Any], dtype: Any, *names: str) -> None:
        self.weights = nn.join_weights([take(weights, f"{name}.weight", dtype) for name in names])
        self.biases: list[ROCArray | None] = [None] * len(self.weights)
        if any(f"{name}.bias" in weights for name in names):
            bias = xp.concat([take(weights, f"{name}.bias", dtype) for name in names])
            ends = itertools.accumulate((each.shape[0] for each in self.weights), initial=0)
            self.biases = [bias[first:last] for first, last in itertools.pairwise(ends)]

    def __call__(self, x: ROCArray) -> ROCArray:
        results = [nn.linear(x, *each) for each in zip(self.weights, self.biases, strict=True)]
        return results[0] if len(results) == 1 else xp.concat(results, axis=-1)


class Layer:
    def __init__(self, weights: dict[str, Any], dtype: Any, at: str) -> None:
        self.attention_gain = take(weights, f"{at}.input_layernorm.weight", dtype)
        self.qkv = Projection(weights, dtype, *(f"{at}.self_attn.{each}_proj" for each in "qkv"))
        self.mix = Projection(weights, dtype, f"{at}.self_attn.o_proj")
        self.mlp_gain = take(weights, f"{at}.post_attention_layernorm.weight", dtype)
        self.gate_up = Projection(weights, dtype, f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj")
        self.down = Projection(weights, dtype, f"{at}.mlp.down_proj")


class Model:
    """The network, with a cache for one sequence of up to `context` tokens.

    `config` and the names of `weights` are those of transformers. The weights are taken out of
    their dictionary, so that no second copy stays while they are joined.
    """

    def __init__(
        self, config: dict[str, Any], weights: dict[str, Any], dtype: Any, context: int
    ) -> None:
        check_type(config.get("model_type"))
        self.dtype, self.eps = dtype, config["rms_norm_eps"]
        self.heads = config["num_attention_heads"]
        self.kv_heads = config.get("num_key_value_heads") or self.heads
        self.dim = config.get("head_dim") or config["hidden_size"] // self.heads
        # Within its window, a model with sliding attention sees every token.
        window = config.get("use_sliding_window", True) and config.get("sliding_window")
        self.context = min(context, config["max_position_embeddings"], window or context)
        angles = np.outer(np.arange(self.context), rope_frequencies(config, self.dim))
        self.turns = xp.asarray(np.stack([np.cos(angles), np.sin(angles)], 1), dtype=xp.float32)
        self.interleaved = config.get("rope_interleaved", False)

        self.embeddings = take(weights, "model.embed_tokens.weight", dtype)
        count = config["num_hidden_layers"]
        self.layers = [Layer(weights, dtype, f"model.layers.{layer}") for layer in range(count)]
        self.gain = take(weights, "model.norm.weight", dtype)
        if config.get("tie_word_embeddings"):
            weights["lm_head.weight"] = self.embeddings
        self.head = Projection(weights, dtype, "lm_head")

        pages = -(-self.context // PAGE_SIZE)
        self.caches = xp.empty((count, 2, pages, PAGE_SIZE, self.kv_heads, self.dim), dtype=dtype)
        self.table = xp.arange(pages, dtype=xp.int32)[None]
        #: The newest token, and how many came before it. The graph reads and advances both.
        self.token = xp.zeros(1, dtype=xp.int64)
        self.length = xp.zeros(1, dtype=xp.int32)
        with xp.Graph() as self.step:
            self.decode()

    def hidden(self, tokens: ROCArray, turns: ROCArray, attend: Callable[..., Any]) -> ROCArray:
        """Put `tokens` in the cache, and give what the head turns into their logits."""
        count, turned = tokens.shape[0], self.heads + self.kv_heads
        residual = nn.embedding(tokens, self.embeddings, dtype=self.dtype)
        x = xp.zeros_like(residual)
        for layer, cache in zip(self.layers, self.caches, strict=True):
            x, residual = nn.add_rms_norm(x, residual, layer.attention_gain, self.eps)
            # Heads are (1, heads, tokens, dim): those of q, then k, then v.
            qkv = xp.permute_dims(xp.reshape(layer.qkv(x), (1, count, -1, self.dim)), (0, 2, 1, 3))
            qk = nn.rope(qkv[:, :turned], turns[:, 0], turns[:, 1], self.interleaved)
            q, k, v = qk[:, : self.heads], qk[:, self.heads :], qkv[:, turned:]
            nn.append_to_pages(k, v, cache[0], cache[1], self.table, self.length)
            mixed = xp.permute_dims(attend(q, k, v, cache), (0, 2, 1, 3))
            x = layer.mix(xp.reshape(mixed, (count, -1)))

            x, residual = nn.add_rms_norm(x, residual, layer.mlp_gain, self.eps)
            both = xp.reshape(layer.gate_up(x), (count, 2, -1))
            x = layer.down(nn.swiglu(both[:, 0], both[:, 1]))
        self.length += count
        return nn.add_rms_norm(x, residual, self.gain, self.eps)[0]

    def read(self, prompt: list[int]) -> ROCArray:
        """Start a sequence, and give `hidden` for each of its tokens."""
        if len(prompt) > self.context:
            raise ValueError(
                f"the conversation has {len(prompt)} tokens and the context holds {self.context}; "
                "shorten it, or raise --context"
            )
        self.length[...] = 0
        return self.hidden(
            xp.asarray(prompt),
            self.turns[: len(prompt)],
            lambda q, k, v, _cache: nn.attention(q, k, v, causal=True),
        )

    def decode(self) -> None:
        """Read `self.token`, and replace it with the likeliest next one."""
        seen = self.length + 1

        def attend(q: ROCArray, _k: ROCArray, _v: ROCArray, cache: ROCArray) -> ROCArray:
            return nn.paged_attention(q[:, :, 0], cache[0], cache[1], self.table, seen)[:, :, None]

        self.choose(self.hidden(self.token, self.turns[self.length], attend))

    def choose(self, hidden: ROCArray) -> None:
        self.token[...] = xp.argmax(self.head(hidden[-1:]), axis=-1)

    def generate(self, prompt: list[int], most: int) -> Iterator[int]:
        """Up to `most` tokens that follow `prompt`; fewer if the context fills."""
        self.choose(self.read(prompt))
        for count in range(min(most, self.context - len(prompt) + 1)):
            if count:
                self.step.launch()
            yield int(self.token.get()[0])
