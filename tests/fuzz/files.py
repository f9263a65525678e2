"""A damaged file must be refused by name, or give weights that can be used."""

import functools
import io
import json
import math
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import rocarray as xp
from rocarray import nn
from rocarray.nn.files.gguf_header import read_header
from tests.fuzz.mutations import NUMBERS, VALUES, damaged_bytes, damaged_json, damaged_text
from tests.support import ROOT

FIXTURES = ROOT / "tests/fixtures/quantized"
MODELS = ("saved-v1", "bitsandbytes", "gptq/model", "awq/model")
MODELS += ("compressed/model", "fp8/model", "mxfp4/model")
CODES = {"U8": 1, "I8": 1, "BOOL": 1, "F16": 2, "BF16": 2, "I32": 4, "U32": 4, "F32": 4, "I64": 8}
CODES["F8_E4M3"] = 1
MAX_MESSAGE = 1500


def _is_usable(load, file, errors=(ValueError, FileNotFoundError)):
    try:
        loaded = load(file)
    except errors as error:
        message = str(error)
        assert message.startswith("load"), message
        assert str(file.parent) in message, message
        assert len(message) < MAX_MESSAGE, message
        return False
    for each in loaded.values():
        dense = each if isinstance(each, xp.ROCArray) else each.dequantize()
        assert dense.get().shape == each.shape
        if isinstance(each, nn.QuantizedArray) and max(each.shape) < 1 << 20:
            for matrix in [each] if each.ndim == 2 else [each[0]] if each.shape[0] else []:
                product = nn.linear(np.ones(matrix.shape[1], np.float32), matrix)
                assert product.get().shape == matrix.shape[:1]
    return True


@functools.cache
def _tensors(model):
    """Its metadata, and each tensor's dtype, shape and bytes by name."""
    data = (FIXTURES / f"{model}.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    return header.pop("__metadata__", {}), {
        name: (each["dtype"], each["shape"], data[start:][slice(*each["data_offsets"])])
        for name, each in header.items()
    }


def _one_weight(rng, model):
    """A load checks every weight, so one at a time is much faster."""
    metadata, tensors = _tensors(model)
    stem = rng.choice(list(tensors)).partition(".")[0]
    if "rocarray" in metadata:
        about = json.loads(metadata["rocarray"])
        about["tensors"] = {
            n: v for n, v in about["tensors"].items() if n.partition(".")[0] == stem
        }
        metadata = {"rocarray": json.dumps(about)}
    return dict(metadata), {n: v for n, v in tensors.items() if n.partition(".")[0] == stem}


def _damaged_json_text(rng, text):
    how = rng.random()
    if how < 0.02:
        return "[" * 50_000
    return damaged_text(rng, text) if how < 0.1 else json.dumps(damaged_json(rng, json.loads(text)))


def _damage_tensor(rng, tensors):
    """The file stays valid safetensors, so that the damage reaches our own readers."""
    name = rng.choice(list(tensors))
    code, shape, data = tensors.pop(name)
    how = rng.randrange(6)
    if how == 1:
        other = rng.choice(list(tensors) or [name]).rpartition(".")[0]
        suffix = rng.choice(("SCB", "qweight", "weight", "g_idx", "weight_format", "order"))
        tensors[rng.choice((damaged_text(rng, name), f"{other}.{suffix}"))] = code, shape, data
    elif how == 2:
        tensors[name] = code, shape, damaged_bytes(rng, data).ljust(len(data))[: len(data)]
    elif how == 3:
        tensors[name] = code, rng.choice(([0, rng.choice(NUMBERS)], [0] * 70, [0, 2**62, 0])), b""
    elif how:
        code = rng.choice(list(CODES)) if how == 4 or code not in CODES else code
        halved = [max(size // rng.choice((1, 2, 3)), 1) for size in shape]
        shape = rng.choice((shape, shape[::-1], shape[1:], [1, *shape], halved, [math.prod(shape)]))
        nbytes = math.prod(shape) * CODES[code]
        tensors[name] = code, shape, data.ljust(nbytes, b"\0")[:nbytes]


def _written(rng, metadata, tensors, damage_header):
    header, end = {"__metadata__": metadata}, 0
    for name, (code, shape, data) in tensors.items():
        header[name] = {
            "dtype": code,
            "shape": shape,
            "data_offsets": [end, end := end + len(data)],
        }
    text = json.dumps(header)
    text = (_damaged_json_text(rng, text) if damage_header else text).encode(errors="replace")
    return len(text).to_bytes(8, "little") + text + b"".join(each[2] for each in tensors.values())


def safetensors(rng):
    model = rng.choice(MODELS)
    metadata, tensors = _one_weight(rng, model)
    config = (FIXTURES / model).with_name("config.json")
    beside = {"config.json": config.read_text()} if config.exists() else {}
    how = rng.choice(("description",) * 4 + ("tensor",) * 4 + ("header", "bytes", "index"))
    states = [name for name in tensors if ".quant_state." in name]
    if how == "tensor":
        _damage_tensor(rng, tensors)
    elif how == "index":
        index = json.dumps({"weight_map": dict.fromkeys(tensors, "model.safetensors")})
        beside["model.safetensors.index.json"] = _damaged_json_text(rng, index)
    elif how == "description" and states:
        data = _damaged_json_text(rng, tensors[states[0]][2].decode()).encode(errors="replace")
        tensors[states[0]] = "U8", [len(data)], data
    elif how == "description":
        texts, key = (beside, "config.json") if beside else (metadata, "rocarray")
        texts[key] = _damaged_json_text(rng, texts.get(key, "{}"))
    data = _written(rng, metadata, tensors, how == "header")
    if how == "bytes":
        data = damaged_bytes(rng, data, 0, rng.choice((8, 200)))
    with tempfile.TemporaryDirectory() as folder:
        for name, text in beside.items():
            Path(folder, name).write_bytes(text.encode(errors="replace"))
        (file := Path(folder, "model.safetensors")).write_bytes(data)
        return _is_usable(lambda file: nn.load(file.parent), file)


@functools.cache
def _gguf():
    """The file's bytes, and the places where its header's numbers are."""
    file = FIXTURES / "ggml.gguf"
    data, (metadata, tensors) = file.read_bytes(), read_header("fuzz", file)
    ends = [
        data.index(name.encode()) + len(name) for name in (*metadata, *(t.name for t in tensors))
    ]
    places = [4, 8, 16, *(end + step for end in ends for step in (0, 4, 8, 12, 20, 24))]
    return data, places, min(each.start for each in tensors)


def gguf(rng):
    data, places, header_bytes = _gguf()
    for _ in range(rng.randint(1, 3)):
        at = rng.choice(places) if rng.random() < 0.7 else rng.randrange(header_bytes)
        data = damaged_bytes(rng, data, at, at + 1) if at < len(data) else data
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model.gguf")).write_bytes(data)
        return _is_usable(nn.load, file)


def _npy(rng):
    header = {"descr": rng.choice(("<f4", ">i2", "|b1")), "fortran_order": False, "shape": (2, 3)}
    how = rng.random()
    if how < 0.4:
        header[rng.choice(list(header))] = rng.choice(VALUES)
    elif how < 0.6:
        header["shape"] = tuple(rng.choices((*NUMBERS, -1), k=rng.randrange(3)))
    text = (damaged_text(rng, repr(header)) if how > 0.8 else repr(header)).encode(errors="replace")
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text + bytes(24)


def _load_numpy(file):
    loaded = xp.load(file)
    if isinstance(loaded, xp.ROCArray):
        return {"": loaded}
    with loaded:
        return dict(loaded)


def numpy_file(rng):
    data = _npy(rng)
    if rng.random() < 0.5:
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo("x.npy"), data, rng.choice((0, zipfile.ZIP_DEFLATED)))
        data = stream.getvalue()
    data = damaged_bytes(rng, data) if rng.random() < 0.5 else data
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "array")).write_bytes(data)
        return _is_usable(_load_numpy, file, (ValueError, TypeError, MemoryError))
