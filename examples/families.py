"""The families of models that llama.py runs, each as a few settings of its one network."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

SLIDING, FULL = "sliding_attention", "full_attention"


class Family(NamedTuple):
    #: What transformers assumes where config.json is silent.
    defaults: dict[str, Any]
    #: Whether each head of q and k has an RMS norm.
    norms_heads: bool = False
    #: Whether q, k and v are stored as one matrix, and so are gate and up.
    fused: bool = False
    #: Gemma scales its embeddings, stores gains less 1, and has a norm after each block too.
    is_gemma: bool = False
    #: The name of the layer that chooses experts.
    router: str | None = None
    #: gpt-oss has sinks and a clamped activation. Its dense experts are stored as (in, out).
    is_oss: bool = False


QWEN = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}
GEMMA = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "rms_norm_eps": 1e-6}
GEMMA |= {"query_pre_attn_scalar": 256, "sliding_window": 4096, "tie_word_embeddings": True}
GEMMA2 = {"sliding_window_pattern": 2, "attn_logit_softcapping": 50, "final_logit_softcapping": 30}
GEMMA3 = {"sliding_window_pattern": 6, "rope_theta": 1e6, "rope_local_base_freq": 1e4}
GEMMA3 |= {"max_position_embeddings": 131072}
YARN = {"type": "yarn", "factor": 32, "original_max_position_embeddings": 4096, "truncate": False}
OSS = {"rope_theta": 150000, "rope_scaling": YARN, "swiglu_limit": 7, "swiglu_alpha": 1.702}
OSS |= {"head_dim": 64, "sliding_window": 128, "sliding_window_pattern": 2, "norm_topk_prob": True}
FAMILIES = {
    "llama": Family({"use_sliding_window": False}),
    "mistral": Family({"sliding_window": 4096}),
    "qwen2": Family(QWEN),
    "qwen3": Family(QWEN | {"head_dim": 128}, norms_heads=True),
    "qwen3_moe": Family(QWEN, norms_heads=True, router="gate"),
    "phi3": Family({"original_max_position_embeddings": 4096}, fused=True),
    "gemma2": Family(GEMMA | GEMMA2, is_gemma=True),
    "gemma3_text": Family(GEMMA | GEMMA3, norms_heads=True, is_gemma=True),
    "gpt_oss": Family(OSS, router="router", is_oss=True),
}


def require(what: str, value: object, *supported: object) -> None:
    if value not in supported:
        raise ValueError(f"its {what} is {value!r}, not {' or '.join(map(repr, supported))}")


class Settings:
    """A model's config.json, for up to `context` tokens. It refuses what the network lacks."""

    def __init__(self, config: dict[str, Any], context: int) -> None:
        if config.get("model_type") == "gemma3":  # it also takes images
            config = config["text_config"] | {"model_type": "gemma3_text"}
        require("type", kind := config.get("model_type", ""), *FAMILIES)
        self.kind, self.family = kind, FAMILIES[kind]
        self.config = config = self.family.defaults | config
        self.context = min(context, config["max_position_embeddings"])
        self.eps, self.heads = config["rms_norm_eps"], config["num_attention_heads"]
        self.kv_heads = config.get("num_key_value_heads") or self.heads
        self.dim = config.get("head_dim") or config["hidden_size"] // self.heads
        self.scale = config.get("query_pre_attn_scalar", self.dim) ** -0.5
        self.softcap = config.get("attn_logit_softcapping")

        key, activation = "hidden_act", "silu"
        if self.family.is_gemma:
            key, activation = "hidden_activation", "gelu_pytorch_tanh"
        require(key, config.get(key) or activation, activation)
        unsupported = ["use_bidirectional_attention"]
        unsupported += ["attn_logit_softcapping"] * (kind != "gemma2")
        unsupported += ["num_experts_per_tok"] * (not self.family.router)
        for key in unsupported:
            require(key, config.get(key) or None, None)
        self.chosen = config["num_experts_per_tok"] if self.family.router else 0

        slides = config.get("use_sliding_window", True)
        self.window = (slides and config.get("sliding_window")) or None
        count = config["num_hidden_layers"]
        self.layer_types = config.get("layer_types") or [*map(self.layer_type, range(count))]
        require("number of layer_types", len(self.layer_types), count)
        for each in self.layer_types:
            require("type of layer", each, SLIDING, FULL)
        self.ropes = {each: self.rope(each) for each in self.layer_types}

    def layer_type(self, layer: int) -> str:
        first = self.config["max_window_layers"] if self.kind in ("qwen2", "qwen3") else 0
        period = self.config.get("sliding_window_pattern") or math.inf
        return SLIDING if self.window and layer >= first and (layer + 1) % period else FULL

    def has_experts(self, layer: int) -> bool:
        step, dense = self.config.get("decoder_sparse_step", 1), self.config.get("mlp_only_layers")
        return bool(self.family.router) and (layer + 1) % step == 0 and layer not in (dense or ())

    def rope(self, layer_type: str) -> tuple[Any, float]:
        """Radians a token for each pair of a head's elements that turns, and the turns' length."""
        config = self.config
        rope = config.get("rope_parameters") or config.get("rope_scaling")
        rope = rope or self.family.defaults.get("rope_scaling", {})
        if layer_type in rope:
            rope = rope[layer_type]
        elif layer_type == SLIDING and "rope_local_base_freq" in config:
            rope = {"rope_theta": config["rope_local_base_freq"]}
        rope = config | {key: value for key, value in rope.items() if value is not None}
        share, kind = (
            rope.get("partial_rotary_factor") or 1,
            rope.get("rope_type", rope.get("type")),
        )
        if self.kind == "phi3":
            kind = "longrope" if kind in ("su", "yarn") else kind
        else:
            require("partial_rotary_factor", share, 1)
        require("rope scaling", kind := kind or "default", *SCALINGS)
        dim = int(self.dim * share)
        frequencies = float(rope.get("rope_theta", 10000)) ** (-np.arange(0, dim, 2) / dim)
        factors, length = SCALINGS[kind](rope, frequencies, self.context)
        return frequencies * factors, rope.get("attention_factor", length)


def llama3(rope: dict[str, Any], frequencies: Any, _context: int) -> tuple[Any, float]:
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    bounds = [rope["low_freq_factor"], rope["high_freq_factor"]]
    return np.interp(turns, bounds, [1 / rope["factor"], 1]), 1


def yarn(rope: dict[str, Any], frequencies: Any, _context: int) -> tuple[Any, float]:
    require("mscale_all_dim", rope.get("mscale_all_dim"), None)
    trained = rope.get("original_max_position_embeddings", rope["max_position_embeddings"])
    turns, pairs = np.array([rope.get("beta_fast", 32), rope.get("beta_slow", 1)]), len(frequencies)
    low, high = np.log(2 * np.pi * turns / trained) / np.log(frequencies[1])
    if rope.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    bounds, factor = [max(low, 0), min(high, 2 * pairs - 1)], rope["factor"]
    return np.interp(np.arange(pairs), bounds, [1, 1 / factor]), 1 + math.log(max(factor, 1)) / 10


def longrope(rope: dict[str, Any], _frequencies: Any, context: int) -> tuple[Any, float]:
    """The context chooses the factors, since cached keys cannot change to the long ones later."""
    trained = rope["original_max_position_embeddings"]
    factor = max(rope.get("factor", rope["max_position_embeddings"] / trained), 1)
    divisors = np.array(rope["long_factor" if context > trained else "short_factor"])
    return 1 / divisors, math.sqrt(1 + math.log(factor, trained))


#: Each gives what multiplies the frequencies, and what multiplies cos and sin.
SCALINGS = {
    "default": lambda *_: (1, 1),
    "linear": lambda rope, *_: (1 / rope["factor"], 1),
    "llama3": llama3,
    "yarn": yarn,
    "longrope": longrope,
}
