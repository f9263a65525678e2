"""What the JSON files beside a model's weights say of how it was quantized."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

from rocarray import interrupts

#: Where config.json or one of its sections may keep them. The last is MLX's.
_KEYS = ("quantization_config", "compression_config", "quantization")
#: The files that a tool keeps them in by themselves, and the method that each implies.
_OWN_FILES = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "hf_quant_config.json": "modelopt",
    "quantization_map.json": "quanto",
}


@dataclasses.dataclass
class Settings:
    #: Of two places that give a key, the first counts. config.json comes first.
    values: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: Each method that is named, in the same order, and the file that names it.
    methods: dict[str, Path] = dataclasses.field(default_factory=dict)
    #: The files that could not be read, which matters only if a weight needs them.
    damaged: list[Path] = dataclasses.field(default_factory=list)

    def add(self, file: Path, values: dict[str, Any], implied: str | None) -> None:
        self.values = {key: each for key, each in values.items() if each is not None} | self.values
        if method := values.get("quant_method") or values.get("method") or implied:
            self.methods.setdefault(str(method).lower(), file)


def beside(weights: Path) -> Settings:
    found = Settings()
    for name, implied in {"config.json": None, **_OWN_FILES}.items():
        given = read_object(file := weights.with_name(name))
        if given is None:
            found.damaged.append(file)
        elif implied is None:
            _add_sections(found, file, given)
        elif given:
            # A tool's own file may leave out a method that config.json has named.
            found.add(file, given, None if found.methods else implied)
    return found


def read_object(file: Path) -> dict[str, Any] | None:
    """The JSON object in a file: empty if there is no file, and None if it holds anything else."""
    if not file.is_file():
        return {}
    try:
        given = json.loads(file.read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError, PermissionError) as error:
        interrupts.pass_on(error)
        return None
    return given if isinstance(given, dict) else None


def _add_sections(found: Settings, file: Path, config: dict[str, Any]) -> None:
    """A model of several parts has a section for each, such as `text_config`."""
    sections = [config]
    for section in sections:
        inner = {key: value for key, value in section.items() if value and isinstance(value, dict)}
        for key in _KEYS:
            # Some dense models have a layer that they call "quantization".
            if key in inner and (key != "quantization" or "bits" in inner[key]):
                found.add(file, inner[key], "mlx" if key == "quantization" else None)
        names = sorted(inner.keys() - _KEYS, key=lambda name: (name != "text_config", name))
        sections += [inner[name] for name in names if name.endswith("_config")]
