"""The tensors of safetensors files: one file, the shards of an index, or a model's folder."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
from pathlib import Path
from typing import Any

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.nn.readers import bitsandbytes, gptq, saved
from rocarray.nn.readers.entries import Entry, Stored

#: The format's name for each dtype that arrays can have.
DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
#: How the files begin that are often mistaken for safetensors.
_OTHER_FILES = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the weights; run `git lfs pull`",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint; convert it to safetensors",
    b"GGUF": "it is a GGUF file, which cannot be a shard; pass that file itself",
    b"\x80\x02\x8a": "it is a pickled PyTorch checkpoint, which could run code; use safetensors",
    b"<!DOCTYPE": "it is a web page, not the weights; download the raw file",
}
_SHARD_NAME = re.compile(r"(.*)-(\d+)-of-(\d+)\.safetensors")
#: A file opens with the length of its header, in this many bytes.
PREFIX_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000


def entries(path: Path, stack: contextlib.ExitStack) -> dict[str, Entry]:
    """The weights at `path`. Their files stay open until `stack` closes."""
    tensors: dict[str, Stored] = {}
    own: list[tuple[Path, str, Any]] = []
    foreign = False
    for file, promised in files_of(path).items():
        reader = stack.enter_context(open_file(file))
        metadata = reader.metadata() or {}
        own += [(file, *each) for each in saved.descriptions(file, metadata).items()]
        foreign |= saved.KEY not in metadata
        for name in _names(file, reader, promised):
            if name in tensors:
                raise ValueError(
                    f"load: {tensors[name].file} and {file} both hold {name!r}, so they are not "
                    "parts of one model; pass the file that you want"
                )
            header, read = reader.get_slice(name), functools.partial(reader.get_tensor, name)
            dtype = _dtype(file, name, header.get_dtype())
            tensors[name] = Stored(file, name, tuple(header.get_shape()), dtype, read)

    found = {name: saved.entry(tensors, file, name, about) for file, name, about in own}
    if foreign:  # in our own files, any name may be a plain array's
        found |= bitsandbytes.entries(tensors) | gptq.entries(tensors)
    for name, stored in tensors.items():
        if name in found:
            stored.refuse("is there both quantized and not; pass the file that you want")
        found[name] = Entry(stored.nbytes, stored.to)
    return dict(sorted(found.items()))


def files_of(path: Path) -> dict[Path, list[str] | None]:
    """The files to read, each with the names that an index expects in it."""
    if not path.exists():
        raise FileNotFoundError(
            f"load: there is no file or folder {path}; for a model on the Hugging Face hub, "
            "pass the folder that huggingface_hub.snapshot_download returns"
        )
    if not path.is_dir():
        return _indexed(path) if path.suffix == ".json" else {path: None}
    indexes = sorted(path.glob("*.safetensors.index.json"))
    if len(indexes) > 1:
        names = ", ".join(index.name for index in indexes)
        raise ValueError(f"load: {path} holds several models ({names}); pass the one that you want")
    if indexes:
        return _indexed(indexes[0])
    files = sorted(path.glob("*.safetensors"))
    if not files:
        single = min(path.glob("*.gguf"), default=None)
        hint = f"; for a GGUF model pass its file, such as {single}" if single else ""
        raise FileNotFoundError(f"load: the folder {path} holds no .safetensors file{hint}")
    # Without an index, only the shards' names can tell that one is missing.
    for shard in filter(None, (_SHARD_NAME.fullmatch(file.name) for file in files)):
        stem, number, count = shard.groups()
        for other in range(1, int(count) + (int(number) > 0)):
            _require_shard(path / f"{stem}-{other:0{len(number)}}-of-{count}.safetensors")
    return dict.fromkeys(files)


def _indexed(index: Path) -> dict[Path, list[str] | None]:
    shards: dict[Path, list[str]] = {}
    try:
        for name, file in json.loads(index.read_bytes())["weight_map"].items():
            shards.setdefault(index.parent / file, []).append(name)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"load: the index {index} is damaged: it is not JSON ({error})") from None
    except (KeyError, TypeError, AttributeError):
        raise ValueError(
            f"load: {index} is not an index of shards: it has no weight_map from names to files"
        ) from None
    for shard in shards:
        if shard.parent != index.parent:
            raise ValueError(
                f"load: the index {index} names {shard!s:.300}, which is not beside it"
            )
        _require_shard(shard)
    return dict(sorted(shards.items()))


def _require_shard(shard: Path) -> None:
    if not os.path.isfile(shard):  # Path.is_file raises for a name that is too long
        named = shard.parent / shard.name[:255]
        raise FileNotFoundError(f"load: the shard {named} is missing; download the model again")


def open_file(file: Path) -> Any:
    try:
        import safetensors
    except ImportError:
        raise ImportError(
            "load: this needs the safetensors package: pip install 'rocarray[nn]'"
        ) from None
    try:
        return safetensors.safe_open(file, framework="numpy")
    except (safetensors.SafetensorError, OSError) as error:
        cause = _damage(file) or f"it is damaged ({error!s:.300}); download it again"
        kind = "GGUF" if file.suffix == ".gguf" else "safetensors"
        raise ValueError(f"load: cannot read {file} as {kind}: {cause}") from None


def _damage(file: Path) -> str | None:
    """Why a file was refused, where we can say more than the library does."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        start = stream.read(max(map(len, _OTHER_FILES)))
        for signature, cause in _OTHER_FILES.items():
            if start.startswith(signature):
                return cause
        header_bytes = int.from_bytes(start[:PREFIX_BYTES], "little")
        if size >= PREFIX_BYTES and header_bytes > _MAX_HEADER_BYTES:
            return "it does not begin with a safetensors header, nor with GGUF's"
        needed = PREFIX_BYTES + header_bytes
        if size < needed:
            return f"it is truncated, to {size:,} bytes that end in its header; download it again"
        stream.seek(PREFIX_BYTES)
        try:
            header = json.loads(stream.read(header_bytes))
            header.pop("__metadata__", None)
            ends = {name: needed + entry["data_offsets"][1] for name, entry in header.items()}
            needed = max(ends.values(), default=needed)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
    if size == needed:
        return None
    sizes = f"it has {size:,} bytes and its header describes {needed:,}"
    if size > needed:
        return f"it is too long: {sizes}; download it again"
    _, cut = min((end, name) for name, end in ends.items() if end > size)
    return f"it is truncated: {sizes}, so {cut[:200]!r} is cut off; download it again"


def _names(file: Path, reader: Any, promised: list[str] | None) -> list[str]:
    """The weights to take from a file: all of them, or those that the index assigns to it."""
    present: list[str] = reader.keys()
    if promised is None:
        return present
    if absent := sorted(set(promised) - set(present)):
        raise ValueError(
            f"load: {file} lacks {absent[0]!r}, which the index places there; "
            "the files may be from different versions of the model"
        )
    return promised


def _dtype(file: Path, name: str, code: str) -> DType:
    if code not in DTYPES:
        raise ValueError(
            f"load: {name!r} in {file} has the dtype {code}, which arrays cannot have; "
            f"use a version of the model in one of {', '.join(DTYPES)}"
        )
    # For bfloat16 this also imports ml_dtypes, without which the library cannot make the array.
    return dtypes.as_dtype("load", DTYPES[code])
