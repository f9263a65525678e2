"""Chat with a Llama-style model, dense or quantized. The network is in llama.py.

    python examples/chat.py ["A question"] [--model HUB_ID_FOLDER_OR_GGUF] [--quantize FORMAT]
    python examples/chat.py --adapter FOLDER_FROM_FINETUNE

Without a question it holds a conversation. It always takes the likeliest token.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import llama_gguf
import lora
import tokenizers
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from llama import Model, check_type, is_projection

import rocarray as xp
from rocarray import nn

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ("int8", "llm_int8", "fp8", "int4", "int4_sparse", "nf4", "fp4", "q4_0", "q8_0")
#: transformers 5 needs these versions, so they are often the ones installed.
OLD_TOKENIZERS = tokenizers.__version__.startswith("0.")


def read_json(file: Path) -> Any:
    return json.loads(file.read_text("utf-8"))


def read_model(path: Path, dtype: Any, format: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config and weights in a folder or a GGUF file, with dense layers rounded to `format`."""

    def convert(name: str, weight: Any) -> Any:
        if format in (None, "none") or not is_projection(llama_gguf.rename(name)):
            return weight
        if isinstance(weight, nn.QuantizedArray):
            raise ValueError(f"it is already quantized, to {weight.format}; use --quantize none")
        try:
            return nn.quantize(xp.astype(weight, dtype, copy=False), format)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    if path.is_file():
        metadata = nn.load_metadata(path)
        check_type(metadata["general.architecture"])
        weights = {llama_gguf.rename(name): x for name, x in nn.load(path, convert=convert).items()}
        return llama_gguf.config(metadata, weights), weights
    config = read_json(path / "config.json")
    check_type(config.get("model_type"))
    return config, nn.load(path, convert=convert)


def load_model(
    path: Path,
    dtype: Any,
    context: int,
    format: str | None = None,
    adapter: lora.Adapter | None = None,
) -> Model:
    return Model(*read_model(path, dtype, format), dtype, context, adapter)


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
        self.template = sandbox.from_string(source, {**tokens, **helpers})
        self.ends = {
            self.tokenizer.token_to_id(tokens.get("eos_token", "")),
            *config.get("ends", ()),
        }

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        text = self.template.render(messages=messages, add_generation_prompt=True)
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)


def answer(model: Model, text: Text, messages: list[dict[str, str]], most: int) -> str:
    """Print the reply as it comes, then its speed."""
    prompt, decode = text.encode(messages), start_decoding(text.tokenizer)
    reply, times = "", [time.perf_counter()]
    for token in model.generate(prompt, most):
        times.append(time.perf_counter())
        if token in text.ends:
            break
        piece = decode(token) or ""
        print(piece, end="", flush=True)
        reply += piece
    print(flush=True)
    report = f"{len(prompt)} prompt tokens in {times[1] - times[0]:.2f} s"
    if steps := len(times) - 2:
        report += f", then {steps / (times[-1] - times[1]):.1f} tokens a second"
    if token not in text.ends:
        report += "; cut short by --max-tokens or --context"
    print(f"[{report}]", file=sys.stderr)
    return reply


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
    return Path(snapshot_download(name, allow_patterns=patterns))


def questions(first: str | None) -> Iterator[str]:
    if first is not None:
        yield first
        return
    try:
        while question := input("> ").strip():
            yield question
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
    parser.add_argument("question", nargs="?", help="default: converse until an empty line")
    add_model_options(parser, quantize="none")
    parser.add_argument("--adapter", type=Path, help="a LoRA's folder, which names its own model")
    parser.add_argument("--max-tokens", type=int, default=512, help="of one reply (default: 512)")
    parser.add_argument("--context", type=int, default=4096, help="cached tokens (default: 4096)")
    arguments = parser.parse_args()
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
    with refusing(arguments.model):
        text = Text(path := find_model(arguments.model))
        model = load_model(path, dtype, arguments.context, arguments.quantize, adapter)
    announce(arguments)

    messages: list[dict[str, str]] = []
    try:
        for question in questions(arguments.question):
            messages.append({"role": "user", "content": question})
            reply = answer(model, text, messages, arguments.max_tokens)
            messages.append({"role": "assistant", "content": reply})
    except (ValueError, jinja2.TemplateError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print()
    return 0


if __name__ == "__main__":
    sys.exit(main())
