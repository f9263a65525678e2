"""A Llama-style network on dense or quantized weights: a paged cache, one graph launch a token."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from families import SLIDING, Settings
from lora import Adapter

import rocarray as xp
from rocarray import ROCArray, nn

PAGE_SIZE = 16


def is_projection(name: str) -> bool:
    """Whether it names a layer's matrix or its experts, as the embeddings and the head are not."""
    return name.endswith(("_proj.weight", "_proj"))


def upright(name: str, weight: Any, settings: Settings) -> Any:
    """A projection with the axes (..., out, in)."""
    is_turned = settings.family.is_oss and name.endswith("_proj") and isinstance(weight, ROCArray)
    return xp.ascontiguousarray(weight.mT) if is_turned else weight


def take(weights: dict[str, Any], name: str, dtype: Any) -> Any:
    """Remove a weight, and give it in `dtype` unless it is quantized."""
    weight = weights.pop(name)
    if isinstance(weight, ROCArray):
        xp.evaluate(weight := xp.astype(weight, dtype, copy=False))
    return weight


def take_gain(weights: dict[str, Any], name: str, dtype: Any, settings: Settings) -> ROCArray:
    is_gemma = settings.family.is_gemma
    gain: ROCArray = take(weights, f"{name}.weight", xp.float32 if is_gemma else dtype)
    if is_gemma:
        xp.evaluate(gain := gain + settings.config.get("gain_offset", 1))
    return gain


def side_by_side(parts: list[ROCArray]) -> ROCArray:
    return parts[0] if len(parts) == 1 else xp.concat(parts, axis=-1)


def attend_causally(_layer: int, q: ROCArray, k: ROCArray, v: ROCArray, **options: Any) -> ROCArray:
    mixed: ROCArray = nn.attention(q, k, v, causal=True, **options)
    return mixed


def likeliest(logits: ROCArray) -> ROCArray:
    return xp.argmax(logits, axis=-1)


class Projection:
    """Linear layers of one input, joined into one product wherever their formats allow."""

    def __init__(self, weights: dict[str, Any], dtype: Any, *names: str) -> None:
        self.shapes = {name: weights[f"{name}.weight"].shape for name in names}
        self.weights = nn.join_weights([take(weights, f"{name}.weight", dtype) for name in names])
        self.biases: list[ROCArray | None] = [None] * len(self.weights)
        if any(f"{name}.bias" in weights for name in names):
            bias = side_by_side([take(weights, f"{name}.bias", dtype) for name in names])
            ends = itertools.accumulate((each.shape[-2] for each in self.weights), initial=0)
            self.biases = [bias[..., first:last] for first, last in itertools.pairwise(ends)]

    def __call__(self, x: ROCArray, adapter: Adapter | None = None) -> ROCArray:
        results = [nn.linear(x, *each) for each in zip(self.weights, self.biases, strict=True)]
        if adapter is None:
            return side_by_side(results)
        changes = [adapter.change(name, x, shape[0]) for name, shape in self.shapes.items()]
        return side_by_side(results) + side_by_side(changes)

    def of_experts(self, x: ROCArray, experts: ROCArray) -> ROCArray:
        pairs = zip(self.weights, self.biases, strict=True)
        return side_by_side([nn.expert_linear(x, stack, experts, bias=b) for stack, b in pairs])


def stack_experts(weights: dict[str, Any], at: str, settings: Settings) -> None:
    """However a file keeps the experts, leave each stack and bias under a linear layer's names."""
    for name in ("gate_up_proj", "gate_proj", "up_proj", "down_proj"):
        stack, apart = f"{at}.{name}", (f"{at}.{n}.{name}.weight" for n in itertools.count())
        if names := list(itertools.takewhile(weights.__contains__, apart)):
            weights[f"{stack}.weight"] = nn.stack_weights([weights.pop(each) for each in names])
        elif stack in weights:
            weights[f"{stack}.weight"] = upright(stack, weights.pop(stack), settings)
        if f"{stack}_bias" in weights:
            weights[f"{stack}.bias"] = weights.pop(f"{stack}_bias")


class Layer:
    def __init__(
        self, weights: dict[str, Any], dtype: Any, number: int, settings: Settings
    ) -> None:
        def gain(name: str) -> ROCArray:
            return take_gain(weights, f"{at}.{name}", dtype, settings)

        def projection(part: str, *names: str) -> Projection:
            return Projection(weights, dtype, *(f"{at}.{part}.{name}_proj" for name in names))

        at, family, self.settings = f"model.layers.{number}", settings.family, settings
        self.type = settings.layer_types[number]
        norms = ["input", "post_attention"] + [
            "pre_feedforward",
            "post_feedforward",
        ] * family.is_gemma
        gains = [gain(f"{name}_layernorm") for name in norms]
        #: Of the norms before attention and before the MLP, and of any after them.
        self.before, self.after = (gains[::2], gains[1::2]) if family.is_gemma else (gains, [])

        self.qkv = projection("self_attn", *(["qkv"] if family.fused else "qkv"))
        self.mix = projection("self_attn", "o")
        if family.norms_heads:
            q, k = gain("self_attn.q_norm"), gain("self_attn.k_norm")
            self.head_gains = xp.stack([q] * settings.heads + [k] * settings.kv_heads)
        slides = self.type == SLIDING and (settings.window or settings.context) < settings.context
        self.options = {
            "scale": settings.scale,
            "window": settings.window if slides else None,
            "softcap": settings.softcap,
            "sinks": take(weights, f"{at}.self_attn.sinks", xp.float32) if family.is_oss else None,
        }

        self.router, mlp = None, "mlp"
        if settings.has_experts(number):
            self.router, mlp = (
                Projection(weights, dtype, f"{at}.mlp.{family.router}"),
                "mlp.experts",
            )
            stack_experts(weights, f"{at}.{mlp}", settings)
        joined = f"{at}.{mlp}.gate_up_proj.weight" in weights
        self.alternates = joined and settings.config.get("gate_up_interleaved", family.is_oss)
        self.gate_up = projection(mlp, *(["gate_up"] if joined else ["gate", "up"]))
        self.down = projection(mlp, "down")

    def activate(self, both: ROCArray) -> ROCArray:
        settings, half = self.settings, both.shape[-1] // 2
        gate, up = both[..., :half], both[..., half:]
        if self.alternates:
            gate, up = both[..., ::2], both[..., 1::2]
        if settings.family.is_oss:
            limit, alpha = (settings.config[f"swiglu_{each}"] for each in ("limit", "alpha"))
            gate = xp.minimum(gate, limit)
            return gate * nn.sigmoid(gate * alpha) * (xp.clip(up, -limit, limit) + 1)
        return nn.gelu(gate, "tanh") * up if settings.family.is_gemma else nn.swiglu(gate, up)

    def mlp(self, x: ROCArray, adapter: Adapter | None) -> ROCArray:
        if self.router is None:
            return self.down(self.activate(self.gate_up(x, adapter)), adapter)
        scores = xp.astype(self.router(x), xp.float32, copy=False)
        best, experts = nn.topk(scores, self.settings.chosen)
        among = best if self.settings.config.get("norm_topk_prob") else scores
        shares = xp.exp(best - nn.logsumexp(among, -1, keepdim=True))
        each = self.down.of_experts(self.activate(self.gate_up.of_experts(x, experts)), experts)
        return xp.astype(xp.sum(each * shares[..., None], axis=1), x.dtype, copy=False)


class Network:
    """The layers, for sequences of up to `context` tokens.

    `config` and the names of `weights` are those of transformers. The weights are taken out of
    their dictionary, so that no second copy stays while they are joined.
    """

    def __init__(
        self, config: dict[str, Any], weights: dict[str, Any], dtype: Any, context: int
    ) -> None:
        self.settings = settings = Settings(config, context)
        self.dtype, self.context, self.turns = dtype, settings.context, {}
        for layer_type, (frequencies, length) in settings.ropes.items():
            angles = np.outer(np.arange(self.context), frequencies)
            turns = np.stack([np.cos(angles), np.sin(angles)], 1) * length
            self.turns[layer_type] = xp.asarray(turns, dtype=xp.float32)
        self.interleaved = config.get("rope_interleaved", False)

        self.embeddings = take(weights, "model.embed_tokens.weight", dtype)
        self.layers = [Layer(weights, dtype, n, settings) for n in range(len(settings.layer_types))]
        self.gain = take_gain(weights, "model.norm", dtype, settings)
        if settings.config.get("tie_word_embeddings"):
            weights["lm_head.weight"] = self.embeddings
        self.unembed = Projection(weights, dtype, "lm_head")
        #: Those of the linear layers that an adapter can change, by name; not the experts.
        self.shapes = {
            name: shape
            for layer in self.layers
            for projection in (layer.qkv, layer.mix, layer.gate_up, layer.down)
            for name, shape in projection.shapes.items()
            if len(shape) == 2
        }

    def head(self, hidden: ROCArray) -> ROCArray:
        logits, cap = self.unembed(hidden), self.settings.config.get("final_logit_softcapping")
        return xp.tanh(logits / cap) * cap if cap else logits

    def hidden(
        self,
        tokens: ROCArray,
        adapter: Adapter | None,
        positions: ROCArray | None = None,
        attend: Callable[..., ROCArray] = attend_causally,
    ) -> ROCArray:
        """For (batch, count) tokens, a row for each, which the head turns into its logits.

        They start their sequences, or else each sequence has one, at its place in `positions`.
        """
        settings, (batch, count) = self.settings, tokens.shape
        heads, turned, eps = settings.heads, settings.heads + settings.kv_heads, settings.eps
        places = slice(count) if positions is None else positions[:, None, None]
        turns = {layer_type: table[places] for layer_type, table in self.turns.items()}
        residual = nn.embedding(tokens.ravel(), self.embeddings, dtype=self.dtype)
        if settings.family.is_gemma:
            residual = residual * residual.shape[1] ** 0.5
        x = xp.zeros_like(residual)
        for number, layer in enumerate(self.layers):
            x, residual = nn.add_rms_norm(x, residual, layer.before[0], eps)
            # The heads are those of q, then k, then v.
            qkv = layer.qkv(x, adapter).reshape(batch, count, -1, settings.dim)
            qk, v = qkv[:, :, :turned], qkv[:, :, turned:].swapaxes(1, 2)
            if settings.family.norms_heads:
                qk = xp.astype(nn.rms_norm(qk, None, eps) * layer.head_gains, x.dtype, copy=False)
            cos, sin = xp.unstack(turns[layer.type], axis=-2)
            qk = nn.rope(qk.swapaxes(1, 2), cos, sin, self.interleaved)
            mixed = attend(number, qk[:, :heads], qk[:, heads:], v, **layer.options)
            x = layer.mix(mixed.swapaxes(1, 2).reshape(batch * count, -1), adapter)
            x = nn.rms_norm(x, layer.after[0], eps) if layer.after else x

            x, residual = nn.add_rms_norm(x, residual, layer.before[1], eps)
            x = layer.mlp(x, adapter)
            x = nn.rms_norm(x, layer.after[1], eps) if layer.after else x
        return nn.add_rms_norm(x, residual, self.gain, eps)[0]


class Model(Network):
    """The network, with a cache for `batch` sequences. `choose` turns logits into tokens."""

    def __init__(
        self,
        config: dict[str, Any],
        weights: dict[str, Any],
        dtype: Any,
        context: int,
        adapter: Adapter | None = None,
        *,
        batch: int = 1,
        choose: Callable[[ROCArray], ROCArray] = likeliest,
    ) -> None:
        super().__init__(config, weights, dtype, context)
        if adapter:
            if self.interleaved:
                raise ValueError("its rows are in another order than an adapter's; use safetensors")
            adapter.check(self.shapes)
            narrow = {name: xp.astype(each, dtype) for name, each in adapter.weights.items()}
            xp.evaluate(*narrow.values())
            adapter = Adapter(narrow, adapter.scale)
        self.adapter, pages = adapter, batch * -(-self.context // PAGE_SIZE)
        shape = (len(self.layers), 2, pages, PAGE_SIZE, self.settings.kv_heads, self.settings.dim)
        self.caches = xp.empty(shape, dtype=dtype)
        self.table = xp.arange(pages, dtype=xp.int32).reshape(batch, -1)
        #: Each newest token, and how many came before it. The graph reads and advances both.
        self.tokens = xp.zeros(batch, dtype=xp.int64)
        self.lengths = xp.zeros(batch, dtype=xp.int32)
        self.record(choose)

    def record(self, choose: Callable[[ROCArray], ROCArray]) -> None:
        """Make the graph of one step, which leaves the `logits` that it chose from."""
        self.choose = choose
        with xp.Graph() as self.step:
            seen = self.lengths + 1

            def attend(layer: int, q: ROCArray, k: ROCArray, v: ROCArray, **more: Any) -> ROCArray:
                keys, values = self.caches[layer]
                nn.append_to_pages(k, v, keys, values, self.table, self.lengths)
                mixed = nn.paged_attention(q[:, :, 0], keys, values, self.table, seen, **more)
                return mixed[:, :, None]

            hidden = self.hidden(self.tokens[:, None], self.adapter, self.lengths, attend)
            self.logits = self.head(hidden)
            self.tokens[...] = choose(self.logits)
            # A full sequence idles on its last slot while the others go on.
            self.lengths[...] = xp.minimum(seen, self.context - 1)

    def read(self, prompt: list[int], sequence: int = 0) -> ROCArray:
        """Start a sequence, and give `hidden` for each of its tokens."""
        if not 0 < len(prompt) <= self.context:
            raise ValueError(
                f"the conversation has {len(prompt)} tokens and the context holds from 1 to "
                f"{self.context}; shorten it, or raise --context"
            )
        table, length = self.table[sequence : sequence + 1], self.lengths[sequence : sequence + 1]

        def attend(layer: int, q: ROCArray, k: ROCArray, v: ROCArray, **options: Any) -> ROCArray:
            keys, values = self.caches[layer]
            nn.append_to_pages(k, v, keys, values, table, length)
            return attend_causally(layer, q, k, v, **options)

        length[...] = 0
        hidden = self.hidden(xp.asarray([prompt]), self.adapter, None, attend)
        length[...] = min(len(prompt), self.context - 1)
        return hidden

    def generate_batch(self, prompts: list[list[int]], most: int) -> Iterator[list[int | None]]:
        """Up to `most` times, the next token of each prompt; None once its context has filled."""
        if len(prompts) != self.tokens.size:
            raise ValueError(f"there are {len(prompts)} prompts for a batch of {self.tokens.size}")
        last = xp.stack([self.read(each, n)[-1] for n, each in enumerate(prompts)])
        self.tokens[...] = self.choose(self.head(last))
        rooms = [self.context - len(prompt) + 1 for prompt in prompts]
        for count in range(min(most, max(rooms))):
            if count:
                self.step.launch()
            pairs = zip(self.tokens.tolist(), rooms, strict=True)
            yield [token if count < room else None for token, room in pairs]

    def generate(self, prompt: list[int], most: int) -> Iterator[int]:
        """Up to `most` tokens that follow `prompt`; fewer if the context fills."""
        return (token for (token,) in self.generate_batch([prompt], most) if token is not None)
