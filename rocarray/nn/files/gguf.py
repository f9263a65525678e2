"""The tensors of llama.cpp's GGUF files."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.functions.arguments import as_shape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.nn.files.entries import Entry, Stored, as_weight, label
from rocarray.nn.files.gguf_header import Header, Tensor, read_header
from rocarray.nn.quantized.array import checked_stack_sizes
from rocarray.nn.quantized.code_books import code_books
from rocarray.nn.quantized.unpack import GGML_BLOCKS, from_ggml

#: ggml's types by number: those that are plain dtypes, and the names of those that we cannot read.
_DTYPES = {0: "float32", 1: "float16", 28: "float64", 30: "bfloat16"}
_DTYPES |= {24: "int8", 25: "int16", 26: "int32", 27: "int64"}
_OTHERS = {9: "Q8_1", 15: "Q8_K", 41: "Q1_0"}
_SPLIT_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
#: Metadata that is the same in every part of a model that gives it.
_SHARED = ("general.architecture", "general.name", "general.uuid")


def files_of(file: Path) -> list[Path]:
    """The file, or all the parts of the model if llama-gguf-split made it."""
    if not (split := _SPLIT_NAME.fullmatch(file.name)):
        return [file]
    stem, count = split.groups()
    return [
        file.with_name(f"{stem}-{number:05}-of-{count}.gguf")
        for number in range(1, max(int(count), 1) + 1)
    ]


def entries(file: Path) -> dict[str, Entry]:
    headers = {part: read_header("load", part) for part in files_of(file)}
    _check_parts(file, headers)
    found = {}
    for part, header in headers.items():
        for tensor in header.tensors:
            if tensor.name in found:
                raise ValueError(f"{label(part, tensor.name)} occurs twice; download it again")
            found[tensor.name] = _entry(part, tensor)
    return found


def _check_parts(file: Path, headers: dict[Path, Header]) -> None:
    """Each part gives its own number, and the counts of the model's parts and tensors."""
    if file not in headers:
        raise ValueError(f"load: {file} is numbered outside its {len(headers)} parts; rename it")
    if len(headers) == 1:
        if (count := headers[file].metadata.get("split.count", 0)) not in (0, 1):
            raise ValueError(
                f"load: {file} is one of {count!r:.20} parts of a model; "
                "keep their names, such as model-00001-of-00002.gguf"
            )
        return
    first = next(iter(headers.values())).metadata
    shared = {key: first[key] for key in _SHARED if key in first}
    total = sum(len(header.tensors) for header in headers.values())
    for number, (part, (metadata, _)) in enumerate(headers.items()):
        wanted = {"split.no": number, "split.count": len(headers), "split.tensors.count": total}
        alike = {key: value for key, value in shared.items() if key in metadata}
        for key, value in (alike | wanted).items():
            if metadata.get(key) != value:
                raise ValueError(
                    f"load: the parts of {file} are not of one model: {key} is "
                    f"{metadata.get(key)!r:.100} in {part.name}, where the others need "
                    f"{value!r:.100}; download them all again"
                )


def _entry(file: Path, tensor: Tensor) -> Entry:
    name = label(file, tensor.name)
    as_shape(name, tensor.shape)
    if tensor.kind in _DTYPES:
        stored = _stored(file, tensor, tensor.shape, dtypes.as_dtype("load", _DTYPES[tensor.kind]))
        return Entry(stored.nbytes, stored.to)
    if tensor.kind not in GGML_BLOCKS:
        known = ", ".join(each.name for each in GGML_BLOCKS.values())
        raise ValueError(
            f"{name} has the type {_OTHERS.get(tensor.kind, tensor.kind)}, and only {known} and "
            "unquantized ones can be read; use the model's Q4_K_M, Q5_K_M, Q6_K or Q8_0 file"
        )
    blocks, shape = GGML_BLOCKS[tensor.kind], as_weight(tensor.shape)
    if shape[-1] % blocks.elements:
        raise ValueError(
            f"{name} has rows of {shape[-1]}, which blocks of {blocks.elements} do not fill, so "
            "the file is damaged; download it again"
        )
    nbytes = math.prod(shape) // blocks.elements * blocks.nbytes
    raw = _stored(file, tensor, (nbytes,), dtypes.uint8)
    checked_stack_sizes(name, blocks.form, shape, None)
    code_books(blocks.name, blocks.form)  # so that a missing package is named before any copy
    return Entry(nbytes, lambda device: from_ggml(raw.to(device), tensor.kind, shape))


def _stored(file: Path, tensor: Tensor, shape: Shape, dtype: DType) -> Stored:
    def read() -> npt.NDArray[Any]:
        count = stored.nbytes
        data = np.fromfile(file, np.uint8, count, offset=tensor.start)
        if data.size < count:
            stored.refuse("was cut short while it was being read")
        return data.view(dtype).reshape(shape)

    stored = Stored(file, tensor.name, shape, dtype, read)
    if (end := tensor.start + stored.nbytes) > (size := file.stat().st_size):
        stored.refuse(
            f"ends at byte {end:,}, and the file has {size:,}, so it is truncated or damaged; "
            "download it again"
        )
    return stored
