"""A tiny model of each family, in the words of the published config.json files.

`tests/fixtures/models/make.py` records what transformers computes for them. Their shapes are
alike, so they share most kernels. Their matrices hold only what Q8_0 holds exactly, or MXFP4 for
one model's experts, so the same logits are right for them dense and quantized.
"""

import zlib

import numpy as np

TOKENS = [3, 14, 15, 9, 26, 5, 30, 8, 9, 7, 19, 2]
CONTEXT = 32
FP4 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])

SHAPE = {"vocab_size": 32, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
SHAPE |= {"max_position_embeddings": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TRAINED = {"original_max_position_embeddings": 32}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 2.0, **TRAINED}
LONG = {"type": "longrope", "short_factor": [1, 1.2, 1.5, 2, 3, 4], "long_factor": [2, 3, 4] * 2}
GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 4}
EXPERTS = {"head_dim": 16, "num_experts_per_tok": 2}
QWEN3_MOE = EXPERTS | {"num_experts": 4, "moe_intermediate_size": 64}
OSS = EXPERTS | {"num_local_experts": 4, "sliding_window": 4}
OSS |= {"rope_scaling": YARN | {"truncate": False}, "rope_theta": 150000.0}
SETTINGS = {
    "llama": {"rope_theta": 500000.0, "rope_scaling": LLAMA3 | TRAINED},
    "mistral": {"sliding_window": 4},
    "qwen2": {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "qwen3": {"head_dim": 16, "tie_word_embeddings": True, "rope_scaling": YARN},
    "qwen3_moe": QWEN3_MOE | {"norm_topk_prob": True},
    "qwen3_moe, partly dense": QWEN3_MOE | {"mlp_only_layers": [0]},
    "phi3": {"partial_rotary_factor": 0.75, "rope_scaling": LONG, "sliding_window": 4, **TRAINED},
    "phi3, long": {"partial_rotary_factor": 0.75, "rope_scaling": LONG}
    | {"original_max_position_embeddings": 8},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA
    | {"sliding_window_pattern": 2, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "gemma3_text, scaled": GEMMA | {"query_pre_attn_scalar": 9},
    "gpt_oss": OSS,
    "gpt_oss, mxfp4": OSS,
}
CONFIGS = {name: SHAPE | own | {"model_type": name.split(",")[0]} for name, own in SETTINGS.items()}


def fp4_codes(key, shape):
    """Each block holds the greatest value, so that its scale is the same."""
    codes = np.random.default_rng(zlib.crc32(key.encode())).integers(16, size=shape, dtype=np.uint8)
    codes[..., ::32] |= 7
    return codes


def weight(name, key, shape):
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    if len(shape) == 1 or key.endswith("bias"):
        return rng.uniform(-0.5, 0.5, shape) + ("norm" in key and "gemma" not in name)
    if key.endswith("_proj") and "mxfp4" in name:
        return FP4[fp4_codes(key, (shape[0], shape[2], shape[1]))].swapaxes(1, 2) / 8
    codes = rng.integers(-127, 128, shape)
    on_diagonals = np.add.outer(*map(np.arange, shape[-2:])) % 32 == 0
    # gpt-oss's gate and up must be large enough to be clamped.
    return np.where(on_diagonals, np.copysign(127, codes), codes) / (
        128 if key.endswith("gate_up_proj") else 512
    )


def weights(name, shapes):
    return {key: np.ascontiguousarray(weight(name, key, x), "f") for key, x in shapes.items()}
