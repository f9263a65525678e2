"""Chat with a Llama-style model, dense or quantized. The network is in llama.py.

    python examples/chat.py ["A question" ...] [--model HUB_ID_FOLDER_OR_GGUF] [--quantize FORMAT]
    python examples/chat.py --temperature 0.7 --top-p 0.9 --seed 1
    python examples/chat.py --adapter FOLDER_FROM_FINETUNE

Without a question it holds a conversation, and several questions are answered as one batch.
By default it takes the likeliest token.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import llama_gguf
import lora
import tokenizers
from families import Settings
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from llama import Model, is_projection, upright

import rocarray as xp
from rocarray import nn

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ("int8", "llm_int8", "fp8", "int4", "int4_sparse", "nf4", "fp4", "q4_0", "q8_0")
#: transformers 5 needs these versions, so they are often the ones installed.
OLD_TOKENIZERS = tokenizers.__version__.startswith("0.")


def read_json(file: Path) -> Any:
    return json.loads(file.read_text("utf-8"))


def text_name(name: str) -> str | None:
    """Its name in a model of text alone, or None for a weight that only images need."""
    if "vision_tower." in name or "multi_modal_projector." in name:
        return None
    return name.replace("language_model.", "")


def read_model(path: Path, dtype: Any, format: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config and weights in a folder or a GGUF file, with dense layers rounded to `format`."""
    metadata = nn.load_metadata(path) if path.is_file() else None
    config = llama_gguf.config(metadata, {}) if metadata else read_json(path / "config.json")
    settings = Settings(config, 1)  # it refuses a model before any weight is read
    if settings.kind == "gemma3_text" and dtype == xp.float16:
        raise ValueError("Gemma 3 overflows float16; use --dtype bfloat16")
    weights = {}

    def keep(stored: str, weight: Any) -> None:
        architecture = metadata and metadata["general.architecture"]
        name = llama_gguf.rename(stored, architecture) if architecture else text_name(stored)
        if name and format not in (None, "none") and is_projection(name):
            if isinstance(weight, nn.QuantizedArray):
                raise ValueError(
                    f"it is already quantized, to {weight.format}; use --quantize none"
                )
            dense = xp.astype(upright(name, weight, settings), dtype, copy=False)
            try:
                weight = nn.quantize(dense, format)
            except ValueError as error:
                raise ValueError(f"{stored}: {error}") from None
        if name:
            weights[name] = weight

    nn.load(path, convert=keep)
    return llama_gguf.config(metadata, weights) if metadata else config, weights


def load_model(
    path: Path,
    dtype: Any,
    context: int,
    format: str | None = None,
    adapter: lora.Adapter | None = None,
    **decoding: Any,
) -> Model:
    return Model(*read_model(path, dtype, format), dtype, context, adapter, **decoding)


def read_tokenizer(path: Path) -> tuple[str, dict[str, Any]]:
    """The text of tokenizer.json, and its settings with the chat template and the `ends`."""
    if path.is_file():
        metadata = nn.load_metadata(path)
        if "general.architecture" not in metadata:
            raise ValueError("it is not a GGUF file; for safetensors, name the model's folder")
        return llama_gguf.tokenizer(metadata), llama_gguf.tokenizer_config(metadata)
    config = read_json(path / "tokenizer_config.json")
    if (separate := path / "chat_template.jinja").exists():
        config["chat_template"] = separate.read_text("utf-8")
    if (generation := path / "generation_config.json").exists():
        ends = read_json(generation).get("eos_token_id")
        config["ends"] = ends if isinstance(ends, list) else [ends]
    return (path / "tokenizer.json").read_text("utf-8"), config


def make_tokenizer(source: str) -> Any:
    """From the text of tokenizer.json. Since version 1, the package compiles it first."""
    tokenizer = tokenizers.Tokenizer.from_str(source)
    return tokenizer if OLD_TOKENIZERS else tokenizer.compile()


def start_decoding(tokenizer: Any) -> Callable[[int], str | None]:
    """What takes each token of a reply, and gives the text that it completes."""
    if OLD_TOKENIZERS:
        decoders: Any = tokenizers.decoders
        return functools.partial(decoders.DecodeStream(skip_special_tokens=True).step, tokenizer)
    step: Callable[[int], str | None] = tokenizer.decode_stream(skip_special_tokens=True).step
    return step


def refuse_messages(reason: str) -> NoReturn:
    raise jinja2.TemplateError(reason)


class Text:
    """The model's tokenizer, chat template and end tokens."""

    def __init__(self, path: Path) -> None:
        tokenizer, config = read_tokenizer(path)
        self.tokenizer = make_tokenizer(tokenizer)
        if not isinstance(source := config.get("chat_template"), str):
            raise ValueError("it has no chat template; choose an instruction-tuned model")
        tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name in ("bos_token", "eos_token")
            if (token := config.get(name))
        }
        helpers = {"strftime_now": time.strftime, "raise_exception": refuse_messages}
        # The template is code from the model's publisher, so it runs in a sandbox.
        sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        sandbox.add_extension("jinja2.ext.loopcontrols")
        self.template = sandbox.from_string(source, {**tokens, **helpers})
        self.ends = {
            self.tokenizer.token_to_id(tokens.get("eos_token", "")),
            *config.get("ends", ()),
        }
        # Each of gpt-oss's messages opens with a header, and its <|end|> does not end the turn.
        marks = ("message", "end", "start", "channel")
        numbers = (self.tokenizer.token_to_id(f"<|{each}|>") for each in marks)
        self.header_end, self.message_end, *starts = numbers
        self.header_starts = [] if None in (self.header_end, *starts) else starts
        if self.header_starts:
            self.ends.discard(self.message_end)

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        text = self.template.render(messages=messages, add_generation_prompt=True)
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


class Reply:
    """The text that a sequence's tokens spell."""

    def __init__(self, text: Text) -> None:
        self.text, self.decode = text, start_decoding(text.tokenizer)
        #: All of it, and its last message: gpt-oss reasons in one before it answers in another.
        self.whole = self.content = ""
        self.ended = self.in_header = False

    def add(self, token: int) -> str:
        piece, self.ended = "", token in self.text.ends
        if token in self.text.header_starts:
            self.in_header = True
        elif self.in_header:
            self.in_header = token != self.text.header_end
            piece, self.content = "\n\n" * bool(self.content), ""
        elif not self.ended and token != self.text.message_end:
            piece = self.decode(token) or ""
            self.content += piece
        self.whole += piece
        return piece


def answer(model: Model, text: Text, chats: list[list[dict[str, str]]], most: int) -> list[str]:
    """Print a lone reply as it comes, or several when all are done; then their speed."""
    prompts, replies = [text.encode(each) for each in chats], [Reply(text) for _ in chats]
    times, count, streams = [time.perf_counter()], -len(chats), len(chats) == 1
    for tokens in model.generate_batch(prompts, most):
        times.append(time.perf_counter())
        pairs = zip(replies, tokens, strict=True)
        going = [(reply, token) for reply, token in pairs if token is not None and not reply.ended]
        pieces, count = [reply.add(token) for reply, token in going], count + len(going)
        print(*pieces * streams, end="", flush=True)
        if all(reply.ended for reply, _ in going):
            break
    for messages, reply in zip(chats, replies, strict=True):
        print("" if streams else f"> {messages[-1]['content']}\n{reply.whole}\n", flush=True)
    report = f"{sum(map(len, prompts))} prompt tokens in {times[1] - times[0]:.2f} s"
    if count:
        report += f", then {count / (times[-1] - times[1]):.1f} tokens a second"
    if not all(reply.ended for reply in replies):
        report += "; cut short by --max-tokens or --context"
    print(f"[{report}]", file=sys.stderr)
    return [reply.content for reply in replies]


def find_model(name: str) -> Path:
    """A folder or file on this machine, else the hub's OWNER/MODEL or OWNER/MODEL/FILE.gguf."""
    if (path := Path(name).expanduser()).exists():
        return path
    if name.startswith(("/", ".", "~")) or (name.endswith(".gguf") and name.count("/") < 2):
        raise FileNotFoundError("there is no such folder or file")
    if name.endswith(".gguf"):
        owner, model, file = name.split("/", 2)
        return Path(hf_hub_download(f"{owner}/{model}", file))
    patterns = ["*.json", "*.jinja", "*model*.safetensors"]
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))


def questions(given: list[str]) -> Iterator[list[str]]:
    """A question for each conversation, at each turn."""
    if given:
        yield given
        return
    try:
        while question := input("> ").strip():
            yield [question]
    except EOFError:
        print()


def add_model_options(parser: argparse.ArgumentParser, quantize: str) -> None:
    parser.add_argument("--model", help=f"a hub id or a path (default: {DEFAULT_MODEL})")
    parser.add_argument(
        "--quantize",
        choices=("none", *FORMATS),
        default=quantize,
        help=f"round the layers' weights as they load (default: {quantize})",
    )
    parser.add_argument(
        "--dtype",
        choices=("float32", "bfloat16", "float16"),
        help="default: bfloat16 on a GPU, float32 on the cpu",
    )


def choose_dtype(arguments: argparse.Namespace) -> Any:
    """It also fills in the default of --dtype, which depends on the device."""
    try:
        device = xp.Device()
    except (xp.DeviceUnavailableError, ValueError) as error:
        sys.exit(str(error))
    arguments.dtype = arguments.dtype or ("float32" if device.kind == "cpu" else "bfloat16")
    return getattr(xp, arguments.dtype)


@contextlib.contextmanager
def refusing(name: object) -> Iterator[None]:
    """End with a message if what the user named turns out to be unusable."""
    try:
        yield
    except KeyError as error:
        sys.exit(f"{name} cannot be used: its files lack {error}")
    except (OSError, ValueError, MemoryError, HfHubHTTPError, jinja2.TemplateError) as error:
        sys.exit(f"{name} cannot be used: {error}")


def announce(arguments: argparse.Namespace) -> None:
    device, precision = xp.Device(), arguments.dtype
    precision += f" with {arguments.quantize} weights" * (arguments.quantize != "none")
    print(f"[{arguments.model} in {precision} on {device} ({device.model})]", file=sys.stderr)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Chat with a Llama-style model.")
    parser.add_argument("questions", nargs="*", help="default: converse until an empty line")
    add_model_options(parser, quantize="none")
    parser.add_argument("--adapter", type=Path, help="a LoRA's folder, which names its own model")
    parser.add_argument("--max-tokens", type=int, default=512, help="of one reply (default: 512)")
    parser.add_argument("--context", type=int, default=4096, help="cached tokens (default: 4096)")
    parser.add_argument(
        "--temperature", type=float, help="default: 1 with --top-k or --top-p, else 0, or greedy"
    )
    parser.add_argument("--top-k", type=int, help="draw among this many of the likeliest tokens")
    parser.add_argument("--top-p", type=float, help="among the likeliest with this probability")
    parser.add_argument("--seed", type=int, help="repeats the draws (default: a fresh one)")
    arguments = parser.parse_intermixed_args()
    top_k, top_p = arguments.top_k, arguments.top_p
    if arguments.temperature is None:
        arguments.temperature = float((top_k, top_p) != (None, None))
    if not 0 <= arguments.temperature < math.inf or (arguments.seed or 0) < 0:
        parser.error("--temperature and --seed must be finite and at least 0")
    if not 0 <= (top_p or 0) <= 1 or (top_k is not None and top_k < 1):
        parser.error("--top-p must be from 0 to 1, and --top-k at least 1")
    if min(arguments.max_tokens, arguments.context) < 1:
        parser.error("--max-tokens and --context must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    dtype, adapter, base = choose_dtype(arguments), None, None
    if arguments.adapter:
        with refusing(arguments.adapter):
            adapter, base = lora.load(arguments.adapter)
    arguments.model = arguments.model or base or DEFAULT_MODEL
    chats: list[list[dict[str, str]]] = [[] for _ in arguments.questions] or [[]]
    sampling = {name: getattr(arguments, name) for name in ("temperature", "top_k", "top_p")}
    choose = functools.partial(nn.sample, rng=xp.random.default_rng(arguments.seed), **sampling)
    with refusing(arguments.model):
        text = Text(path := find_model(arguments.model))
        options = arguments.context, arguments.quantize, adapter
        model = load_model(path, dtype, *options, batch=len(chats), choose=choose)
    announce(arguments)

    def append(role: str, contents: list[str]) -> None:
        for messages, content in zip(chats, contents, strict=True):
            messages.append({"role": role, "content": content})

    try:
        for asked in questions(arguments.questions):
            append("user", asked)
            append("assistant", answer(model, text, chats, arguments.max_tokens))
    except (ValueError, jinja2.TemplateError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print()
    return 0


if __name__ == "__main__":
    sys.exit(main())
