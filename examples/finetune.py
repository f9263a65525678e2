"""Fine-tune a Llama-style model on a text file: LoRA, on weights that stay in 4 bits.

    python examples/finetune.py notes.txt [--output FOLDER] [--steps N] [--model HUB_ID_OR_FOLDER]

It saves an adapter for `chat.py --adapter`. After an interruption, the same command resumes.
"""

from __future__ import annotations

import argparse
import codecs
import functools
import hashlib
import json
import math
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import chat
import lora
import numpy as np
from llama import Network
from tqdm import tqdm

import rocarray as xp
from rocarray import ROCArray, nn

CHECKPOINT = "checkpoint.safetensors"
#: What must be the same for a run to resume. The rate does not depend on --steps, which may grow.
SETTINGS = ("text", "model", "quantize", "dtype", "rank", "lr", "batch", "length", "seed")
LEAST_TOKENS, WARMUP_STEPS, MAX_NORM, SCALE = 16, 10, 1.0, 2.0


def loss_of(weights: dict[str, ROCArray], network: Network, tokens: ROCArray) -> ROCArray:
    """How badly each token of some rows is predicted from those before it."""
    hidden = network.hidden(tokens[:, :-1], lora.Adapter(weights, SCALE))
    losses = nn.cross_entropy(network.head(hidden), tokens[:, 1:].ravel(), reduction="none")
    return xp.mean(losses, dtype=xp.float32)


def read_text(file: Path) -> str:
    """UTF-8, or UTF-16 with its byte order mark, and any kind of line end."""
    is_wide = file.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        if "\0" not in (text := file.read_text("utf-16" if is_wide else "utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    raise ValueError("it is not plain text in UTF-8; save it as that")


def tokens_of(text: str, tokenizer: Any) -> Any:
    tokens = np.array(tokenizer.encode(text, add_special_tokens=False).ids, np.int64)
    if not text.strip() or tokens.size < LEAST_TOKENS:
        found = f"has only {tokens.size} tokens" if text.strip() else "is empty"
        raise ValueError(f"it {found}; training needs {LEAST_TOKENS}, and far more to learn much")
    return tokens


def batch_of(tokens: Any, step: int, options: argparse.Namespace) -> ROCArray:
    """Random stretches of the text. They depend on the step alone, so resuming changes none."""
    stretches = np.lib.stride_tricks.sliding_window_view(tokens, options.length + 1)
    rng = np.random.default_rng([options.seed, step + 1])
    return xp.asarray(rng.choice(stretches, options.batch))


def update(
    weights: dict[str, ROCArray], network: Network, optimizer: nn.AdamW, tokens: ROCArray, lr: float
) -> tuple[ROCArray, ROCArray]:
    """One step. It is no method of `Run`, whose text `jit` would then compare at each call."""
    loss, grads = xp.value_and_grad(loss_of)(weights, network, tokens)
    grads, norm = nn.clip_grad_norm(grads, MAX_NORM)
    optimizer.lr = lr
    optimizer.step(weights, grads)
    return loss, norm


class Run:
    """An adapter in training, and the folder that keeps it."""

    def __init__(self, network: Network, tokens: Any, options: argparse.Namespace) -> None:
        self.network, self.tokens, self.options = network, tokens, options
        self.weights = lora.initial_weights(network.shapes, options.rank, options.seed)
        self.optimizer = nn.AdamW(self.weights, options.lr, weight_decay=0)
        given = vars(options) | {"text": hashlib.sha256(tokens).hexdigest()}
        self.settings = {name: given[name] for name in SETTINGS}

    def resume(self) -> None:
        if not (file := self.options.output / CHECKPOINT).exists():
            if (self.options.output / lora.WEIGHTS).exists():
                raise ValueError("it holds another adapter; name a new --output")
            self.options.output.mkdir(parents=True, exist_ok=True)
            return
        saved = nn.load(file)
        before = json.loads(saved.pop("settings").get().tobytes())
        for name, value in self.settings.items():
            if before[name] != value:
                other = "another text" if name == "text" else f"--{name} {before[name]}"
                raise ValueError(f"it holds a run with {other}; use that, or name a new --output")
        self.weights = {key: saved.pop(key) for key in self.weights}
        self.optimizer.load_state_dict(saved)

    def save(self) -> None:
        """All that resuming needs is in one file, so an interruption cannot leave a mixture."""
        settings = xp.asarray(np.frombuffer(json.dumps(self.settings).encode(), np.uint8))
        state = {"settings": settings, **self.weights, **self.optimizer.state_dict()}
        nn.save(self.options.output / CHECKPOINT, state)
        lora.save(self.options.output, lora.Adapter(self.weights, SCALE), self.options.model)

    def train(self) -> None:
        options, done, saved_at = self.options, int(self.optimizer.count), time.monotonic()
        step = xp.jit(functools.partial(update, self.weights, self.network, self.optimizer))
        total = max(done, options.steps)
        self.save()
        with tqdm(range(done, total), initial=done, total=total, unit="step") as progress:
            for count in progress:
                lr = options.lr * min(1.0, (count + 1) / WARMUP_STEPS)
                loss, norm = map(float, step(batch_of(self.tokens, count, options), lr))
                if not math.isfinite(loss + norm):
                    sys.exit(f"training diverged at step {count + 1}; start anew with a lower --lr")
                progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
                if count + 1 == total or time.monotonic() - saved_at >= options.save_every:
                    self.save()
                    saved_at = time.monotonic()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Fine-tune a Llama-style model on a text file.")
    parser.add_argument("text", type=Path, help="a plain text file")
    chat.add_model_options(parser, quantize="nf4")
    numbers = {
        "steps": (200, "in all, with those of earlier runs"),
        "batch": (4, "stretches of text in a step"),
        "length": (256, "tokens in a stretch"),
        "rank": (8, "of the adapter"),
        "lr": (5e-4, "the learning rate"),
        "seed": (0, "of the adapter's start and the stretches"),
        "save-every": (30.0, "seconds between checkpoints"),
    }
    for name, (value, about) in numbers.items():
        about = f"{about} (default: {value})"
        parser.add_argument(f"--{name}", type=type(value), default=value, help=about)
    parser.add_argument("--output", type=Path, default="adapter", help="default: ./adapter")
    options = parser.parse_args()
    if min(options.steps, options.batch, options.length, options.rank) < 1:
        parser.error("--steps, --batch, --length and --rank must be at least 1")
    if not 0 < options.lr < math.inf or options.seed < 0:
        parser.error("--lr must be above 0, and --seed at least 0")
    if options.dtype == "float16":
        parser.error("gradients underflow in float16; use --dtype bfloat16")
    options.model = options.model or chat.DEFAULT_MODEL
    if (local := Path(options.model).expanduser()).exists():
        options.model = str(local.resolve())  # so that chat.py finds it from any folder
    return options


def prepare(options: argparse.Namespace) -> Run:
    dtype = chat.choose_dtype(options)
    with chat.refusing(options.text):
        text = read_text(options.text)
    with chat.refusing(options.model):
        if (path := chat.find_model(options.model)).is_file():
            raise ValueError("training needs a folder of safetensors, or its hub id")
        tokenizer = chat.make_tokenizer(chat.read_tokenizer(path)[0])
    with chat.refusing(options.text):
        tokens = tokens_of(text, tokenizer)
    with chat.refusing(options.model):
        config, weights = chat.read_model(path, dtype, options.quantize)
        network = Network(config, weights, dtype, min(options.length, tokens.size - 1))
    options.length = network.context
    with chat.refusing(options.output):
        (run := Run(network, tokens, options)).resume()
    chat.announce(options)
    print(f"[{tokens.size} tokens; {options.batch} x {options.length} a step]", file=sys.stderr)
    return run


def main() -> None:
    options = parse_arguments()
    try:
        prepare(options).train()
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command resumes from the last checkpoint.")
    except MemoryError as error:
        sys.exit(f"{error}\nStart anew with a lower --batch or --length.")
    except OSError as error:
        sys.exit(f"{error}\nThe same command resumes from the last checkpoint.")
    command = ["python", chat.__file__, "--adapter", options.output, "--quantize", options.quantize]
    print(f"Saved. To try it: {shlex.join(map(str, command))}")


if __name__ == "__main__":
    main()
