"""What each quantized format costs in accuracy: a model's perplexity on a text, as a table.

    bible -l100000 Est1:1-Est10:3 | sed -E '/^(Esther [0-9]+)?$/d; s/^ *[0-9]+ //' > esther.txt
    python benchmarks/perplexity.py esther.txt [--gguf FILE ...]

`bible` is in Debian's package bible-kjv. The layers' matrices are quantized from the dtype in which
they are stored. The embeddings and the head stay as they are, and the activations are float32.
"""

from __future__ import annotations

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import rocarray as xp
from rocarray import nn

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import chat
from llama import Model, is_projection

#: Each row's title, and its arguments for `nn.quantize`.
ROWS: dict[str, dict[str, Any]] = {
    **{name: {"format": name} for name in chat.FORMATS if name != "llm_int8"},
    "int4, groups of 32": {"format": "int4", "group_size": 32},
    "nf4, nested": {"format": "nf4", "nested": True},
    "llm_int8": {"format": "llm_int8"},
}


def perplexity(model: Model, tokens: list[int]) -> float:
    """Over windows that fill the context, each read afresh. Their first tokens are not scored."""
    loss, count = 0.0, 0
    for first in range(0, len(tokens) - 1, model.context):
        window = tokens[first : first + model.context]
        logits = model.head(model.read(window))[:-1]
        following = xp.asarray(window[1:], dtype=xp.int64)[:, None]
        loss -= float(xp.sum(xp.take_along_axis(nn.log_softmax(logits), following, axis=1)))
        count += len(window) - 1
    return math.exp(loss / count)


def bits(weights: list[Any]) -> str:
    return f"{8 * sum(each.nbytes for each in weights) / sum(each.size for each in weights):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Perplexity under each quantized format.")
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--tokens", type=int, default=4096, help="from the start of the text")
    parser.add_argument("--window", type=int, default=512)
    parser.add_argument("--gguf", type=Path, nargs="*", default=[], help="files of the same model")
    parser.add_argument("--only", nargs="*", choices=ROWS, default=list(ROWS), metavar="ROW")
    arguments = parser.parse_args()
    if min(arguments.tokens, arguments.window) < 2:
        parser.error("--tokens and --window must be at least 2")

    folder = chat.find_model(arguments.model)
    tokenizer = chat.make_tokenizer((folder / "tokenizer.json").read_text("utf-8"))
    encoded = tokenizer.encode(arguments.text.read_text("utf-8"), add_special_tokens=False)
    tokens = list(encoded.ids)[: arguments.tokens]
    if len(tokens) < 2:
        parser.error(f"{arguments.text} has fewer than 2 tokens")
    config, stored = chat.read_json(folder / "config.json"), nn.load(folder)
    matrices = {name: weight for name, weight in stored.items() if is_projection(name)}
    square = xp.ones((1024, 4096), dtype=next(iter(matrices.values())).dtype)

    def report(title: str, wide: str, own: str, model: Model) -> None:
        print(f"| {title} | {wide} | {own} | {perplexity(model, tokens):.2f} |", flush=True)

    print(f"{arguments.model}, {len(tokens)} tokens in windows of {arguments.window}\n")
    print("| Format | Bits, rows of 4,096 | Bits, this model | Perplexity |\n|---|---|---|---|")
    model = Model(config, dict(stored), xp.float32, arguments.window)
    report(square.dtype.name, bits([square]), bits(list(matrices.values())), model)
    for file in arguments.gguf:
        model = chat.load_model(file, xp.float32, arguments.window)
        layers = ((each.qkv, each.mix, each.gate_up, each.down) for each in model.layers)
        report(
            file.name, "", bits([w for layer in layers for p in layer for w in p.weights]), model
        )
    for title in arguments.only:
        rounded = {name: nn.quantize(weight, **ROWS[title]) for name, weight in matrices.items()}
        model = Model(config, stored | rounded, xp.float32, arguments.window)
        wide = bits([nn.quantize(square, **ROWS[title])])
        report(title, wide, bits(list(rounded.values())), model)


if __name__ == "__main__":
    main()
