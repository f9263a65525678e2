"""What llama.cpp's converter made of a model, put back in the terms of transformers."""

from __future__ import annotations

import json
from typing import Any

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
}

# How byte-level tokenizers cut text into words, by the name that the file gives their kind.
GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPLITS = {
    "gpt-2": [GPT2_WORDS],
    "smollm": [r"\p{N}", GPT2_WORDS],
    "llama-bpe": [LLAMA3_WORDS],
    "qwen2": [LLAMA3_WORDS.replace("{1,3}", "")],
}
NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4
#: Tokens that end a turn, which older files do not mark.
TURN_ENDS = ("<|eot_id|>", "<|im_end|>", "<|end|>", "<|endoftext|>")


def rename(name: str) -> str:
    return ".".join(NAMES.get(part, part) for part in name.split("."))


def config(metadata: dict[str, Any], weights: dict[str, Any]) -> dict[str, Any]:
    """The model's config.json, given its renamed weights."""
    kind = metadata["general.architecture"]
    own = {key.removeprefix(f"{kind}."): value for key, value in metadata.items()}
    rope = {"rope_theta": own.get("rope.freq_base", 10000)}
    if (scaling := own.get("rope.scaling.type", "none")) != "none":
        rope |= {"rope_type": scaling, "factor": own.get("rope.scaling.factor", 1)}
    elif "rope_freqs.weight" in weights:
        rope |= {"rope_type": "linear", "factor": weights["rope_freqs.weight"].get()}
    return {
        "model_type": kind,
        "hidden_size": own["embedding_length"],
        "num_hidden_layers": own["block_count"],
        "num_attention_heads": own["attention.head_count"],
        "num_key_value_heads": own.get("attention.head_count_kv"),
        "head_dim": own.get("attention.key_length"),
        "rms_norm_eps": own["attention.layer_norm_rms_epsilon"],
        "max_position_embeddings": own["context_length"],
        "rope_parameters": rope,
        # The converter reorders the rows of a Llama's q and k, so that neighbours turn together.
        "rope_interleaved": kind == "llama",
        "tie_word_embeddings": "lm_head.weight" not in weights,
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
        "model": {"merges": own["merges"], "ignore_merges": kind == "llama-bpe"},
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
