"""A Llama-style network on dense or quantized weights: a paged cache, one graph launch a token."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from lora import Adapter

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


def side_by_side(parts: list[ROCArray]) -> ROCArray:
    return parts[0] if len(parts) == 1 else xp.concat(parts, axis=-1)


def attend_causally(_layer: int, q: ROCArray, k: ROCArray, v: ROCArray) -> ROCArray:
    return nn.attention(q, k, v, causal=True)


class Projection:
    """Linear layers of one input, joined into one product wherever their formats allow."""

    def __init__(self, weights: dict[str, Any], dtype: Any, *names: str) -> None:
        self.shapes = {name: weights[f"{name}.weight"].shape for name in names}
        self.weights = nn.join_weights([take(weights, f"{name}.weight", dtype) for name in names])
        self.biases: list[ROCArray | None] = [None] * len(self.weights)
        if any(f"{name}.bias" in weights for name in names):
            bias = xp.concat([take(weights, f"{name}.bias", dtype) for name in names])
            ends = itertools.accumulate((each.shape[0] for each in self.weights), initial=0)
            self.biases = [bias[first:last] for first, last in itertools.pairwise(ends)]

    def __call__(self, x: ROCArray, adapter: Adapter | None = None) -> ROCArray:
        results = [nn.linear(x, *each) for each in zip(self.weights, self.biases, strict=True)]
        if adapter is None:
            return side_by_side(results)
        changes = [adapter.change(name, x, shape[0]) for name, shape in self.shapes.items()]
        return side_by_side(results) + side_by_side(changes)


class Layer:
    def __init__(self, weights: dict[str, Any], dtype: Any, at: str) -> None:
        self.attention_gain = take(weights, f"{at}.input_layernorm.weight", dtype)
        self.qkv = Projection(weights, dtype, *(f"{at}.self_attn.{each}_proj" for each in "qkv"))
        self.mix = Projection(weights, dtype, f"{at}.self_attn.o_proj")
        self.mlp_gain = take(weights, f"{at}.post_attention_layernorm.weight", dtype)
        self.gate_up = Projection(weights, dtype, f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj")
        self.down = Projection(weights, dtype, f"{at}.mlp.down_proj")


class Network:
    """The layers, for sequences of up to `context` tokens.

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
        #: Those of the linear layers that an adapter can change, by name.
        self.shapes = {
            name: shape
            for layer in self.layers
            for projection in (layer.qkv, layer.mix, layer.gate_up, layer.down)
            for name, shape in projection.shapes.items()
        }

    def hidden(
        self,
        tokens: ROCArray,
        adapter: Adapter | None,
        turns: ROCArray | None = None,
        attend: Callable[..., ROCArray] = attend_causally,
    ) -> ROCArray:
        """For (batch, count) tokens, a row for each, which the head turns into its logits."""
        (batch, count), turned = tokens.shape, self.heads + self.kv_heads
        turns = self.turns[:count] if turns is None else turns
        residual = nn.embedding(tokens.ravel(), self.embeddings, dtype=self.dtype)
        x = xp.zeros_like(residual)
        for number, layer in enumerate(self.layers):
            x, residual = nn.add_rms_norm(x, residual, layer.attention_gain, self.eps)
            # Heads are (batch, heads, tokens, dim): those of q, then k, then v.
            qkv = layer.qkv(x, adapter).reshape(batch, count, -1, self.dim).swapaxes(1, 2)
            qk = nn.rope(qkv[:, :turned], turns[:, 0], turns[:, 1], self.interleaved)
            mixed = attend(number, qk[:, : self.heads], qk[:, self.heads :], qkv[:, turned:])
            x = layer.mix(mixed.swapaxes(1, 2).reshape(batch * count, -1), adapter)

            x, residual = nn.add_rms_norm(x, residual, layer.mlp_gain, self.eps)
            both = layer.gate_up(x, adapter).reshape(batch * count, 2, -1)
            x = layer.down(nn.swiglu(both[:, 0], both[:, 1]), adapter)
        return nn.add_rms_norm(x, residual, self.gain, self.eps)[0]


class Model(Network):
    """The network, with a cache for one sequence."""

    def __init__(
        self,
        config: dict[str, Any],
        weights: dict[str, Any],
        dtype: Any,
        context: int,
        adapter: Adapter | None = None,
    ) -> None:
        super().__init__(config, weights, dtype, context)
        if adapter:
            if self.interleaved:
                raise ValueError("its rows are in another order than an adapter's; use safetensors")
            adapter.check(self.shapes)
            narrow = {name: xp.astype(each, dtype) for name, each in adapter.weights.items()}
            xp.evaluate(*narrow.values())
            adapter = Adapter(narrow, adapter.scale)
        self.adapter, pages = adapter, -(-self.context // PAGE_SIZE)
        shape = (len(self.layers), 2, pages, PAGE_SIZE, self.kv_heads, self.dim)
        self.caches = xp.empty(shape, dtype=dtype)
        self.table = xp.arange(pages, dtype=xp.int32)[None]
        #: The newest token, and how many came before it. The graph reads and advances both.
        self.token = xp.zeros(1, dtype=xp.int64)
        self.length = xp.zeros(1, dtype=xp.int32)
        with xp.Graph() as self.step:
            self.choose(self.read_token())

    def extend(
        self, tokens: ROCArray, turns: ROCArray | None, attend: Callable[..., ROCArray]
    ) -> ROCArray:
        """Put `tokens` in the cache, and give `hidden` for each."""

        def keep_and_attend(layer: int, q: ROCArray, k: ROCArray, v: ROCArray) -> ROCArray:
            keys, values = self.caches[layer]
            nn.append_to_pages(k, v, keys, values, self.table, self.length)
            return attend(layer, q, k, v)

        hidden = self.hidden(tokens[None], self.adapter, turns, keep_and_attend)
        self.length += tokens.size
        return hidden

    def read(self, prompt: list[int]) -> ROCArray:
        """Start a sequence, and give `hidden` for each of its tokens."""
        if len(prompt) > self.context:
            raise ValueError(
                f"the conversation has {len(prompt)} tokens and the context holds {self.context}; "
                "shorten it, or raise --context"
            )
        self.length[...] = 0
        return self.extend(xp.asarray(prompt), None, attend_causally)

    def read_token(self) -> ROCArray:
        """Go on with `self.token`, and give its `hidden`."""
        seen = self.length + 1

        def attend(layer: int, q: ROCArray, _k: ROCArray, _v: ROCArray) -> ROCArray:
            keys, values = self.caches[layer]
            return nn.paged_attention(q[:, :, 0], keys, values, self.table, seen)[:, :, None]

        return self.extend(self.token, self.turns[self.length], attend)

    def choose(self, hidden: ROCArray) -> None:
        self.token[...] = xp.argmax(self.head(hidden[-1:]), axis=-1)

    def generate(self, prompt: list[int], most: int) -> Iterator[int]:
        """Up to `most` tokens that follow `prompt`; fewer if the context fills."""
        self.choose(self.read(prompt))
        for count in range(min(most, self.context - len(prompt) + 1)):
            if count:
                self.step.launch()
            yield int(self.token.get()[0])
