"""What llama.cpp's converter made of a model, put back in the terms of transformers."""

from __future__ import annotations

import json
from typing import Any

from families import FULL, SLIDING, require

NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "blk": "model.layers",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "attn_qkv": "self_attn.qkv_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_sinks": "self_attn.sinks",
    "post_attention_norm": "post_attention_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
    **{f"ffn_{x}_exps": f"mlp.experts.{x}_proj" for x in ("gate", "up", "gate_up", "down")},
}
#: Each one's family, and the names that mean something else there.
ARCHITECTURES = {
    "llama": ("llama", {}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {}),
    "qwen3moe": ("qwen3_moe", {"ffn_gate_inp": "mlp.gate"}),
    "phi3": ("phi3", {"ffn_up": "mlp.gate_up_proj"}),
    "gemma2": ("gemma2", {"ffn_norm": "pre_feedforward_layernorm"}),
    "gemma3": ("gemma3_text", {"ffn_norm": "pre_feedforward_layernorm"}),
    "gpt-oss": ("gpt_oss", {"ffn_gate_inp": "mlp.router"}),
}
#: The settings that only some files have.
KEYS = {
    "attention.sliding_window": "sliding_window",
    "attention.sliding_window_pattern": "sliding_window_pattern",
    "expert_used_count": "num_experts_per_tok",
    "rope.freq_base_swa": "rope_local_base_freq",
    **{x: x for x in ("attn_logit_softcapping", "final_logit_softcapping")},
    **{x: x for x in ("layer_types", "query_pre_attn_scalar")},
}
ROPE_KEYS = {
    "rope.freq_base": "rope_theta",
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
    "rope.scaling.yarn_attn_factor": "attention_factor",
}

# How byte-level tokenizers cut text into words, by the name that the file gives their kind.
GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
GPT4O_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    rf"|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPLITS = {
    "gpt-2": [GPT2_WORDS],
    "smollm": [r"\p{N}", GPT2_WORDS],
    "llama-bpe": [LLAMA3_WORDS],
    "gpt-4o": [GPT4O_WORDS],
    "qwen2": [LLAMA3_WORDS.replace("{1,3}", "")],
}
NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4
#: Tokens that end a turn, which older files do not mark.
TURN_ENDS = ("<|eot_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<end_of_turn>", "<|return|>")


def rename(name: str, architecture: str) -> str:
    names = NAMES | ARCHITECTURES[architecture][1]
    renamed = ".".join(names.get(part, part) for part in name.split("."))
    return renamed.replace(".sinks.weight", ".sinks")


def config(metadata: dict[str, Any], weights: dict[str, Any]) -> dict[str, Any]:
    """The model's config.json, given its renamed weights."""
    require("type", kind := metadata["general.architecture"], *ARCHITECTURES)
    own = {key.removeprefix(f"{kind}."): value for key, value in metadata.items()}
    heads, width, layers = own["attention.head_count"], own["embedding_length"], own["block_count"]
    dim = own.get("attention.key_length", width // heads)
    rope = {name: own[key] for key, name in ROPE_KEYS.items() if key in own}
    rope |= {"partial_rotary_factor": own.get("rope.dimension_count", dim) / dim}
    if (scaling := own.get("rope.scaling.type", "none")) != "none":
        rope |= {"rope_type": scaling, "truncate": kind != "gpt-oss"}
        rope.setdefault("factor", 1)
    elif "rope_freqs.weight" in weights:
        rope |= {"rope_type": "linear", "factor": weights["rope_freqs.weight"].get()}
    if "rope_factors_long.weight" in weights:
        rope |= {
            f"{x}_factor": weights[f"rope_factors_{x}.weight"].get() for x in ("long", "short")
        }
        rope |= {"rope_type": "longrope", "attention_factor": own.get("rope.scaling.attn_factor")}
    if isinstance(pattern := own.get("attention.sliding_window_pattern"), list):
        own["layer_types"] = [SLIDING if slides else FULL for slides in pattern]
    if kind.startswith("gemma"):  # the file does not say it, and only the 27B models differ
        own["query_pre_attn_scalar"] = width / heads if layers in (46, 62) else dim
    return {name: own[key] for key, name in KEYS.items() if key in own} | {
        "model_type": ARCHITECTURES[kind][0],
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": own.get("attention.head_count_kv"),
        "head_dim": dim,
        "rms_norm_eps": own["attention.layer_norm_rms_epsilon"],
        "max_position_embeddings": own["context_length"],
        "rope_parameters": rope,
        "tie_word_embeddings": "lm_head.weight" not in weights,
        "norm_topk_prob": True,
        # The converter reorders the rows of a Llama's q and k, so that neighbours turn together.
        # It also adds the 1 to Gemma's gains, and puts gpt-oss's gate before its up.
        "rope_interleaved": kind == "llama",
        "gain_offset": 0,
        "gate_up_interleaved": False,
    }


def tokenizer(metadata: dict[str, Any]) -> str:
    """The model's tokenizer.json."""
    own = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    vocabulary = {token: number for number, token in enumerate(own["tokens"])}
    if own["model"] not in ("gpt2", "llama"):
        raise ValueError(
            f"its tokenizer is {own['model']!r}; only 'gpt2' and 'llama' are supported"
        )
    parts = byte_level(own) if own["model"] == "gpt2" else sentence_piece(own, vocabulary)
    parts["model"] |= {"type": "BPE", "vocab": vocabulary}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": number, "content": token, "special": kind != USER_DEFINED, **plain}
        for number, (token, kind) in enumerate(zip(own["tokens"], own["token_type"], strict=True))
        if kind in (UNKNOWN, CONTROL, USER_DEFINED)
    ]
    if (metadata.get("general.architecture"), own["model"]) == ("phi3", "llama"):
        for each in added:  # its markers swallow the white space after them
            each["rstrip"] = each["content"] not in ("<unk>", "<s>", "<|endoftext|>")
    text = json.dumps({"version": "1.0", "added_tokens": added, **parts}, ensure_ascii=False)
    # A token may be part of a character, which tokenizer.json cannot hold.
    return text.encode(errors="surrogateescape").decode(errors="replace")


def byte_level(own: dict[str, Any]) -> dict[str, Any]:
    if (kind := own.get("pre")) not in SPLITS:
        raise ValueError(f"its pre-tokenizer is {kind!r}, not one of {', '.join(SPLITS)}")
    splits = [
        {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False}
        for each in SPLITS[kind]
    ]
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    as_bytes |= {"use_regex": False}
    return {
        "normalizer": {"type": "NFC"} if kind == "qwen2" else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, as_bytes]},
        "model": {"merges": own["merges"], "ignore_merges": kind in ("llama-bpe", "gpt-4o")},
        "decoder": as_bytes,
    }


def sentence_piece(own: dict[str, Any], vocabulary: dict[str, int]) -> dict[str, Any]:
    """It lists no merges: any two tokens that spell a third merge, the best scored first."""
    normal = (token for token, number in vocabulary.items() if own["token_type"][number] == NORMAL)
    merges = [
        [token[:cut], token[cut:]]
        for token in sorted(normal, key=lambda token: -own["scores"][vocabulary[token]])
        for cut in range(1, len(token))
        if token[:cut] in vocabulary and token[cut:] in vocabulary
    ]
    prefix = own.get("add_space_prefix", True)
    spaces: list[dict[str, Any]] = [{"type": "Prepend", "prepend": "▁"}] * prefix
    spaces.append({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})
    decoders = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": int(prefix), "stop": 0},
    ]
    return {
        "normalizer": {"type": "Sequence", "normalizers": spaces},
        "model": {"merges": merges, "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def tokenizer_config(metadata: dict[str, Any]) -> dict[str, Any]:
    """The model's tokenizer_config.json, and under `ends` the tokens that end a reply."""
    tokens = metadata["tokenizer.ggml.tokens"]
    numbers = {
        f"{role}_token": number
        for role in ("bos", "eos", "eot")
        if (number := metadata.get(f"tokenizer.ggml.{role}_token_id")) in range(len(tokens))
    }
    ends = [tokens.index(each) for each in TURN_ENDS if each in tokens]
    return {
        **{name: tokens[number] for name, number in numbers.items()},
        "chat_template": metadata.get("tokenizer.chat_template"),
        "ends": [*ends, numbers.get("eot_token")],
    }
