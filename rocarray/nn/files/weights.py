"""Loading weights from the files of other tools, and saving and loading our own."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rocarray.backends import atomic_file
from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.ir import dtypes
from rocarray.nn.files import gguf, safetensors, saved
from rocarray.nn.files.entries import Tensor, label
from rocarray.nn.files.gguf_header import is_gguf, read_header
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.blockwise import BlockwiseArray
from rocarray.nn.quantized.checks import all_finite
from rocarray.runtime.device import Device, DeviceLike

_SECONDS_BEFORE_PROGRESS = 0.5
_METADATA = "__metadata__"
_NAN_EXPONENT = 255
#: Any code times a smaller scale fits float16. The largest code is float8's 448.
_SMALL_SCALE = 128


def load(
    path: str | os.PathLike[str],
    device: DeviceLike = None,
    *,
    convert: Callable[[str, Any], Any] | None = None,
) -> dict[str, Any]:
    """The weights at `path` by name, on `device`, with the dtypes and values that they have there.

    `path` is a GGUF file, a safetensors file, the `.index.json` of a sharded one, or a folder that
    holds safetensors. Weights from llama.cpp, bitsandbytes, GPTQ, AWQ, compressed-tensors and
    `save`, and those in FP8 or MXFP4, stay quantized, as `QuantizedArray`s. Other quantized
    checkpoints are refused. Each weight is replaced with `convert(name, weight)` as it arrives, so
    a model that fits only when quantized can be loaded.

    Every header is checked before the first weight is copied, the host holds one weight at a time,
    and nothing is unpickled. A load that takes a while shows a progress bar on a terminal.
    """
    given, chosen = _as_path("load", path), Device(device)
    if convert is not None and not callable(convert):
        raise TypeError(f"load: convert must be a function of a name and a weight, not {convert!r}")
    with contextlib.ExitStack() as stack:
        entries = gguf.entries(given) if is_gguf(given) else safetensors.entries(given, stack)
        total = sum(entry.nbytes for entry in entries.values())
        progress = stack.enter_context(_progress(f"loading {given.name}", total))
        weights = {}
        for name, entry in entries.items():
            weight = entry.make(chosen)
            if isinstance(weight, QuantizedArray):
                weight = _checked(label(given, name), weight)
            weights[name] = convert(name, weight) if convert else weight
            progress.update(entry.nbytes)
        return weights


def load_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What the header of a GGUF or safetensors file says beside its tensors, as Python values.

    A GGUF file keeps the model's configuration, tokenizer and chat template there.
    """
    given = _as_path("load_metadata", path)
    if is_gguf(given):
        return read_header("load_metadata", gguf.files_of(given)[0]).metadata
    with safetensors.open_file(next(iter(safetensors.files_of(given)), given)) as reader:
        return dict(reader.metadata() or {})


def save(path: str | os.PathLike[str], tensors: Mapping[str, Tensor]) -> None:
    """Write arrays, `QuantizedArray`s and `BlockwiseArray`s by name, as a safetensors file.

    `load` opens it on any device. The file appears whole or not at all, so an interrupted save
    leaves the one that was there. The host holds one array at a time.
    """
    given = _as_path("save", path)
    if given.is_dir():
        raise ValueError(f"save: {given} is not a plain file; name one, such as model.safetensors")
    arrays, descriptions = _flattened(tensors)
    codes = {name: code for code, name in safetensors.DTYPES.items()}
    about = json.dumps({"version": saved.least_version(descriptions), "tensors": descriptions})
    header: dict[str, Any] = {_METADATA: {saved.KEY: about}}
    # The widest come first, so that each is aligned.
    names, end = sorted(arrays, key=lambda name: -arrays[name].dtype.itemsize), 0
    for name in names:
        array = arrays[name]
        if array.dtype.name not in codes:
            raise TypeError(f"save: {name!r} is {array.dtype}, which safetensors cannot hold")
        span = [end, end := end + array.nbytes]
        header[name] = {
            "dtype": codes[array.dtype.name],
            "shape": array.shape,
            "data_offsets": span,
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % safetensors.PREFIX_BYTES)

    def fill(stream: atomic_file.Stream) -> None:
        stream.write(len(text).to_bytes(safetensors.PREFIX_BYTES, "little") + text)
        with _progress(f"saving {given.name}", end) as progress:
            for name in names:
                progress.update(stream.write(arrays[name].get().ravel().view(np.uint8).data))

    atomic_file.write("save", given, fill)


def _as_path(operation: str, path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"{operation}: path must be a string or a Path, not {type(path).__name__}")
    return Path(path).expanduser()


def _progress(title: str, nbytes: int) -> tqdm[Any]:
    return tqdm(
        desc=title,
        total=nbytes,
        unit="B",
        unit_scale=True,
        delay=_SECONDS_BEFORE_PROGRESS,
        leave=False,
        disable=None,
    )


def _checked(owner: str, weight: QuantizedArray) -> QuantizedArray:
    """The weight, with a dtype that holds its values: float16 scales do not mean that they fit."""
    are_small = True
    for name, part in weight.parts.items():
        if weight.format == "mxfp4" and name == "scales":
            finite = bool(reductions.all(part != _NAN_EXPONENT))
        elif dtypes.kind(part.dtype) != "f" or reductions.all(abs(part) < _SMALL_SCALE):
            finite = True
        else:
            finite, are_small = all_finite(part), False
        if not finite:
            raise ValueError(
                f"{owner} has NaN or infinity in its {name}, so it is damaged or was quantized "
                "from such values; get the model again"
            )
    if are_small or weight.dtype != dtypes.float16 or all_finite(weight.dequantize()):
        return weight
    sizes = weight.shape, dtypes.float32, weight.group_size
    return QuantizedArray(weight.format, *sizes, weight.parts)


def _flattened(tensors: Mapping[str, Tensor]) -> tuple[dict[str, ROCArray], dict[str, Any]]:
    """The arrays to write by name, and the description of each tensor that has parts."""
    if not isinstance(tensors, Mapping):
        raise TypeError(f"save: tensors must be a dict of names, not {type(tensors).__name__}")
    arrays, descriptions = {}, {}
    for name, tensor in tensors.items():
        if not isinstance(name, str) or name == _METADATA or re.search("[\ud800-\udfff]", name):
            raise TypeError(f"save: a name must be text other than {_METADATA!r}, not {name!r}")
        if isinstance(tensor, ROCArray):
            arrays[name] = tensor
            continue
        if not isinstance(tensor, (QuantizedArray, BlockwiseArray)):
            is_nested = isinstance(tensor, Mapping)
            advice = "give each array a name of its own" if is_nested else "use rocarray.asarray"
            raise TypeError(
                f"save: {name!r} is a {type(tensor).__name__}, and must be a ROCArray, "
                f"QuantizedArray or BlockwiseArray; {advice}"
            )
        descriptions[name], parts = saved.described(tensor)
        for part, array in parts.items():
            if (whole := f"{name}.{part}") in tensors:
                raise ValueError(f"save: {whole!r} is needed for a part of {name!r}; rename it")
            arrays[whole] = array
    return arrays, descriptions
