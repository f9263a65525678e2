"""The tensors of safetensors files: one file, the shards of an index, or a model's folder."""

from __future__ import annotations

import contextlib
import functools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.nn.files import bitsandbytes, folders, gptq, mxfp4, saved, scaled, settings, undecoded
from rocarray.nn.files.entries import FLOAT8, Entry, Stored

#: The format's name for each dtype that arrays can have.
DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
#: A file opens with the length of its header, in this many bytes.
PREFIX_BYTES = 8
_FLOAT8 = "F8_E4M3"


def entries(path: Path, stack: contextlib.ExitStack) -> dict[str, Entry]:
    """The weights at `path`. Their files stay open until `stack` closes."""
    files = files_of(path)
    readers = {file: stack.enter_context(open_file(file)) for file in files}
    # In our own files, any name may be a plain array's, and no other file describes them.
    foreign = [file for file in files if saved.KEY not in (readers[file].metadata() or {})]
    described = foreign and not _is_plain_extra(path, readers[foreign[0]])
    given = settings.beside(foreign[0]) if described else settings.Settings()
    undecoded.check_method(path, given)

    tensors: dict[str, Stored] = {}
    placed = {name: file for file, names in files.items() for name in names}
    read_header = functools.cache(_header)
    for file, reader in readers.items():
        for name in _names(file, reader, files[file]):
            if placed.get(name, file) != file:
                continue
            if name in tensors:
                raise ValueError(
                    f"load: {tensors[name].file} and {file} both hold {name!r}, so they are not "
                    "parts of one model; pass the file that you want"
                )
            header, read = reader.get_slice(name), functools.partial(reader.get_tensor, name)
            if header.get_dtype() == _FLOAT8 and file in foreign:
                dtype, read = FLOAT8, functools.partial(_float8, file, name, *read_header(file))
            else:
                dtype = _dtype(file, name, header.get_dtype())
            tensors[name] = Stored(file, name, tuple(header.get_shape()), dtype, read)

    found = {
        name: saved.entry(tensors, file, name, about)
        for file, reader in readers.items()
        for name, about in saved.descriptions(file, reader.metadata() or {}).items()
    }
    theirs = {name: tensors.pop(name) for name in list(tensors) if tensors[name].file in foreign}
    found |= bitsandbytes.entries(theirs) | gptq.entries(theirs, given)
    found |= mxfp4.entries(theirs) | scaled.entries(theirs, given)
    undecoded.check_leftovers(theirs.values(), given)
    for name, stored in (tensors | theirs).items():
        if name in found:
            stored.refuse("is there both quantized and not; pass the file that you want")
        found[name] = Entry(stored.nbytes, stored.to)
    return dict(sorted(found.items()))


def files_of(path: Path) -> folders.Files:
    def names_in(file: Path) -> list[str]:
        with open_file(file) as reader:
            return list(reader.keys())

    return folders.files_of(path, names_in)


def _is_plain_extra(path: Path, reader: Any) -> bool:
    """Whether `path` is a file of floats, such as an adapter, that only lies beside a model."""
    if path.suffix == ".json" or path.is_dir() or path.name.startswith("model"):
        return False
    names = reader.keys()
    codes = {reader.get_slice(name).get_dtype() for name in names}
    return codes <= {"BF16", "F16", "F32", "F64"} and not undecoded.names_scales(names)


def open_file(file: Path) -> Any:
    try:
        import safetensors
    except ImportError:
        raise ImportError(
            "load: this needs the safetensors package: pip install 'rocarray[nn]'"
        ) from None
    file.open("rb").close()  # the library's errors for this name neither the file nor the cause
    try:
        return safetensors.safe_open(file, framework="numpy")
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"load: cannot read {file} as GGUF or safetensors ({error!s:.300}). If it is truncated "
            "or a Git LFS pointer, download it again; a PyTorch checkpoint must be converted"
        ) from None


def _names(file: Path, reader: Any, promised: list[str]) -> list[str]:
    """The tensors of a file, which must include those that the index places in it."""
    present: list[str] = reader.keys()
    if absent := sorted(set(promised) - set(present)):
        raise ValueError(
            f"load: {file} lacks {absent[0]!r}, which the index places there; "
            "the files may be from different versions of the model"
        )
    return present


def _header(file: Path) -> tuple[int, dict[str, Any]]:
    """Where the data begin, and the header, which the library has checked."""
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(PREFIX_BYTES), "little")
        return PREFIX_BYTES + length, json.loads(stream.read(length))


def _float8(file: Path, name: str, start: int, header: dict[str, Any]) -> npt.NDArray[Any]:
    """The library cannot give this dtype to NumPy."""
    shape, offset = header[name]["shape"], start + header[name]["data_offsets"][0]
    data = np.fromfile(file, np.uint8, math.prod(shape), offset=offset)
    return np.asarray(data.view(FLOAT8).reshape(shape))


def _dtype(file: Path, name: str, code: str) -> DType:
    if code not in DTYPES:
        raise ValueError(
            f"load: {name!r} in {file} has the dtype {code}, which arrays cannot have; "
            f"use a version of the model in {_FLOAT8} with scales, or one of {', '.join(DTYPES)}"
        )
    # For bfloat16 this also imports ml_dtypes, without which the library cannot make the array.
    return dtypes.as_dtype("load", DTYPES[code])
