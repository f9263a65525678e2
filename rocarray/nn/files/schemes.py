"""The ways of quantizing a layer that the settings of compressed-tensors and fp8 allow."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from rocarray.nn.files.settings import Settings

COMPRESSED = "compressed-tensors"
METHODS = (COMPRESSED, "fp8", "fbgemm_fp8")
#: As long as any row or column.
WHOLE = 1 << 62
_LAYOUTS = ("pack-quantized", "int-quantized", "float-quantized", "naive-quantized")
#: "mixed-precision" leaves the layout to each group, and "dense" has no codes.
_NO_LAYOUT = (None, "mixed-precision", "dense")
_FORMATS = {("int", 4): "int4", ("int", 8): "int8", ("float", 8): "fp8"}
_USUAL_BLOCK = [128, 128]


class Scheme(NamedTuple):
    format: str
    #: The rows and the columns that share a scale.
    block: tuple[int, int]
    symmetric: bool = True


def schemes(settings: Settings) -> list[Scheme]:
    """Which layer has which is left to its shapes: the settings name classes of modules."""
    given = settings.values
    if (file := settings.methods.get(COMPRESSED)) is None:
        block = _block(given.get("weight_block_size") or _USUAL_BLOCK)
        return [Scheme("fp8", each) for each in ((WHOLE, WHOLE), (1, WHOLE), block) if each]
    if given.get("transform_config"):
        _refuse(file, "has a transform_config, so its inputs may have to be rotated too")
    _check_layout(file, given)
    _check_layout(file, _object(file, given.get("sparsity_config")))
    groups = [_object(file, each) for each in _object(file, given.get("config_groups")).values()]
    for group in groups:
        _check_layout(file, group)
    return [_scheme(file, _object(file, x["weights"])) for x in groups if x.get("weights")]


def _scheme(file: Path, weights: dict[str, Any]) -> Scheme:
    kind, bits = weights.get("type", "int"), weights.get("num_bits", 8)
    format = next((name for key, name in _FORMATS.items() if key == (kind, bits)), None)
    if format is None:
        _refuse(file, f"has {kind!r:.20} weights of {bits!r:.20} bits")
    size = weights.get("group_size")
    implied = "tensor" if size is None else "channel" if size == -1 else "group"
    strategy = str(weights.get("strategy") or implied)
    blocks: dict[str, Any] = {"tensor": [WHOLE, WHOLE], "channel": [1, WHOLE], "group": [1, size]}
    blocks["block"] = weights.get("block_structure")
    if (block := _block(blocks.get(strategy))) is None:
        _refuse(file, f"has the strategy {strategy!r:.40}, which is unknown or lacks its size")
    return Scheme(format, block, bool(weights.get("symmetric", True)))


def _block(given: Any) -> tuple[int, int] | None:
    if isinstance(given, str):  # as older releases wrote it: "128x128"
        given = [int(x) if x.isdecimal() and len(x) < 10 else 0 for x in given.split("x")]
    if isinstance(given, list) and len(given) == 2 and all(type(x) is int and x > 0 for x in given):
        return given[0], given[1]
    return None


def _check_layout(file: Path, given: dict[str, Any]) -> None:
    if (layout := given.get("format")) not in (*_LAYOUTS, *_NO_LAYOUT):
        _refuse(file, f"has the format {layout!r:.40}")


def _object(file: Path, given: Any) -> dict[str, Any]:
    if given and not isinstance(given, dict):
        _refuse(file, f"has {given!r:.40} where settings should be")
    return given or {}


def _refuse(file: Path, cause: str) -> NoReturn:
    raise ValueError(
        f"load: the model of {file} {cause}; of {COMPRESSED}, only plain int4, int8 and fp8 "
        "weights can be read, so use a W4A16, W8A16, W8A8 or FP8 version"
    )
