"""Refusing quantized checkpoints that no reader decodes, whose codes would pass for weights."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from rocarray.nn.files import schemes
from rocarray.nn.files.entries import FLOAT8, Stored
from rocarray.nn.files.settings import Settings

_METHODS = ("bitsandbytes", "gptq", "awq", "mxfp4", *schemes.METHODS)
_REMEDY = "use the model's unquantized, GGUF, bitsandbytes, GPTQ, AWQ or FP8 version"
#: These two match the last part of a name: one that codes have, and one that their scales have.
_CODES = re.compile(r"(.*_)?(q?weights?|kernel|codes|blocks)|_data|w|B")
_SCALES = re.compile(r".*(scale|absmax|zero_point).*|SCB|s")
#: Parts that only a quantized weight has.
_ALWAYS_CODED = re.compile(r"weight_packed|W_q|q_weight|qzeros|trellis|_?(weight_)?qdata")
#: How many words a scale's name may add to its weight's, as in `weight_scale_inv`.
_MAX_ADDED_WORDS = 3


def check_method(path: Path, settings: Settings) -> None:
    """Refuse a checkpoint by what its settings say."""
    for method, file in settings.methods.items():
        if method not in _METHODS:
            raise ValueError(
                f"load: {path} was quantized by {method!r:.40}; only GPTQ and AWQ, bitsandbytes, "
                f"compressed-tensors, FP8, MXFP4 and GGUF can be read, so {_REMEDY}. If these "
                f"weights are plain, move them away from {file.name}"
            )


def names_scales(names: Iterable[str]) -> bool:
    return any(_SCALES.fullmatch(name.rpartition(".")[2]) for name in names)


def check_leftovers(tensors: Collection[Stored], settings: Settings) -> None:
    """Refuse codes among the tensors that no reader took, whether or not there are settings."""
    of_layer, of_name = {}, {}
    for scales in tensors:
        layer, _, last = scales.name.rpartition(".")
        if _SCALES.fullmatch(last):
            of_layer[layer] = scales.name
            dotted = scales.name.replace("_", ".")
            for words in range(1, _MAX_ADDED_WORDS + 1):
                of_name[scales.name[: len(dotted.rsplit(".", words)[0])]] = scales.name
    for codes in tensors:
        if codes.dtype == FLOAT8:
            codes.refuse(
                "has the dtype F8_E4M3, which arrays cannot have, and is not a weight with a "
                f"_scale or _scale_inv; if it is one shard, pass the model's folder, and otherwise "
                f"{_REMEDY}"
            )
        # 64 bits are for indices and counters.
        if codes.dtype.kind not in "iu" or codes.dtype.itemsize > 4 or not codes.shape:
            continue
        layer, _, last = codes.name.rpartition(".")
        is_weight = _CODES.fullmatch(last) or _ALWAYS_CODED.fullmatch(last)
        if partner := of_name.get(codes.name) or (is_weight and of_layer.get(layer)):
            evidence = f"comes with {partner[:200]!r}"
        elif _ALWAYS_CODED.fullmatch(last) or (is_weight and settings.values):
            evidence = "lacks the parts that give it values"
        else:
            continue
        codes.refuse(
            f"holds quantized {codes.dtype} codes and {evidence}, in a scheme that cannot be read; "
            f"if it is one shard, pass the model's folder, and otherwise {_REMEDY}"
        )
