"""Which safetensors files a path stands for: itself, an index's shards, or a folder's model."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeAlias

from rocarray import interrupts
from rocarray.nn.files import settings

#: Each file to read, with the names that an index places in it.
Files: TypeAlias = dict[Path, list[str]]

_ENDING, _INDEX_ENDING = ".safetensors", ".safetensors.index.json"
_MODEL = "model.safetensors"
_SHARD_NAME = re.compile(r"(.*)-(\d+)-of-(\d+)\.safetensors")
#: Beside `model`: its old shards, its variants' indexes, Mistral's copy of it, and PEFT's adapter.
_ALTERNATIVES = re.compile(
    r"model-\d+-of-|model\.\w+\.safetensors\.index|consolidated|adapter_model"
)


def files_of(path: Path, names_in: Callable[[Path], Collection[str]]) -> Files:
    """`names_in` gives the names of a file's tensors."""
    if not path.exists():
        raise FileNotFoundError(
            f"load: there is no file or folder {path}; for a model on the Hugging Face hub, "
            "pass the folder that huggingface_hub.snapshot_download returns"
        )
    if path.is_dir():
        return _in_folder(path, names_in)
    return _indexed(path) if path.suffix == ".json" else {path: []}


def _in_folder(folder: Path, names_in: Callable[[Path], Collection[str]]) -> Files:
    names, config = sorted(os.listdir(folder)), folder / "config.json"
    if chosen := (settings.read_object(config) or {}).get("transformers_weights"):
        inside = isinstance(chosen, str) and {"/", ".."}.isdisjoint(Path(chosen).parts)
        if not (inside and chosen.endswith((_ENDING, _INDEX_ENDING))):
            raise ValueError(
                f"load: {config} gives {chosen!r:.200} as the weights, which is no safetensors "
                "file in that folder; pass the file that you want"
            )
        return files_of(folder / chosen, names_in)
    if _MODEL in names or f"{_MODEL}.index.json" in names:
        names = [name for name in names if not _ALTERNATIVES.match(name)]
    files = [folder / name for name in names if name.endswith(_ENDING)]
    indexes = [folder / name for name in names if name.endswith(_INDEX_ENDING)]
    if len(indexes) > 1:
        listed = ", ".join(index.name for index in indexes)
        raise ValueError(f"load: {folder} holds several models ({listed}); pass the one you want")
    if indexes:
        return _index_or_successor(indexes[0], files)
    if not files:
        single = next((folder / name for name in names if name.endswith(".gguf")), None)
        hint = f"; for a GGUF model pass its file, such as {single}" if single else ""
        raise FileNotFoundError(f"load: the folder {folder} holds no .safetensors file{hint}")
    if (model := folder / _MODEL) in files:
        own = set(names_in(model))
        # A variant holds nothing new. A file that overlaps only in part is refused later.
        files = [file for file in files if file == model or not own.issuperset(names_in(file))]
    _check_numbering(files)
    return {file: [] for file in files}


def _index_or_successor(index: Path, files: list[Path]) -> Files:
    """As in transformers, `x.safetensors` comes before its index, which a save leaves behind."""
    wholes = (index.with_name(_MODEL), index.with_name(index.name.removesuffix(".index.json")))
    whole = next((file for file in wholes if file in files), None)
    if whole is None:
        return _indexed(index)
    places = (settings.read_object(index) or {}).get("weight_map")
    shards = set(map(str, places.values())) if isinstance(places, dict) else set()
    is_one_of_them = whole.name in shards and len(shards) > 1
    return _indexed(index) if is_one_of_them else {whole: []}


def _check_numbering(files: list[Path]) -> None:
    """Without an index, only the shards' names can tell that one is missing or left over."""
    shards = [(file, found) for file in files if (found := _SHARD_NAME.fullmatch(file.name))]
    counts, present = {found[1]: found[3] for _, found in shards}, set(files)
    for file, found in shards:
        stem, number, count = found.groups()
        if count != counts[stem]:
            raise ValueError(
                f"load: {file.parent} holds shards of {stem!r} from two saves, one of {int(count)} "
                f"and one of {int(counts[stem])}; delete the older ones"
            )
        for other in range(1, int(count) + (int(number) > 0)):
            _require(file.with_name(f"{stem}-{other:0{len(number)}}-of-{count}{_ENDING}"), present)


def _indexed(index: Path) -> Files:
    try:
        given = json.loads(index.read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        interrupts.pass_on(error)
        raise ValueError(f"load: the index {index} is damaged: it is not JSON ({error})") from None
    places = given.get("weight_map") if isinstance(given, dict) else None
    if not isinstance(places, dict) or not all(isinstance(x, str) for x in places.values()):
        raise ValueError(
            f"load: {index} is not an index of shards: it has no weight_map from names to files"
        )
    shards: Files = {}
    for name, file in places.items():
        shards.setdefault(index.parent / file, []).append(name)
    present = set(index.parent.iterdir())
    for shard in shards:
        if shard.parent != index.parent:
            raise ValueError(
                f"load: the index {index} names {shard!s:.300}, which is not beside it"
            )
        _require(shard, present)
    return dict(sorted(shards.items()))


def _require(shard: Path, present: set[Path]) -> None:
    if shard not in present or not shard.is_file():
        named = shard.parent / shard.name[:255]
        raise FileNotFoundError(f"load: the shard {named} is missing; download the model again")
