"""Low-rank adapters (LoRA) for llama.py, in the files and under the names that PEFT uses."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import rocarray as xp
from rocarray import ROCArray, nn

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
#: The settings that `load` follows, or that change no result. It refuses any other that is on.
KNOWN = {
    *("peft_type", "r", "lora_alpha", "use_rslora", "init_lora_weights", "base_model_name_or_path"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "bias"),
    *("task_type", "inference_mode", "lora_dropout", "peft_version", "revision", "auto_mapping"),
    *("megatron_core", "qalora_group_size"),
}
#: The other ways to start an adapter also change the model's own weights.
PLAIN_STARTS = (True, False, "gaussian", "orthogonal")


def keys(layer: str) -> tuple[str, str]:
    """Those of a linear layer's A and B."""
    return f"base_model.model.{layer}.lora_A.weight", f"base_model.model.{layer}.lora_B.weight"


class Adapter(NamedTuple):
    """A linear layer W acts as W + scale * B @ A."""

    weights: dict[str, ROCArray]
    scale: float

    def change(self, layer: str, x: ROCArray, width: int) -> ROCArray:
        """What it adds to the layer's result."""
        if keys(layer)[0] not in self.weights:
            return xp.zeros((x.shape[0], width), dtype=x.dtype)
        a, b = (xp.astype(self.weights[key], x.dtype, copy=False) for key in keys(layer))
        return nn.linear(nn.linear(x, a) * self.scale, b)

    def check(self, shapes: dict[str, tuple[int, ...]]) -> None:
        """Raise unless each weight is one of a pair that fits a linear layer of these shapes."""
        left = {key: each.shape for key, each in self.weights.items()}
        for layer, (rows, columns) in shapes.items():
            a, b = (left.pop(key, ()) for key in keys(layer))
            if (a or b) and (a[1:], b) != ((columns,), (rows, *a[:1])):
                raise ValueError(f"the adapter was made for another model: {layer} does not fit")
        if left:
            raise ValueError(f"the adapter has {min(left)}, for which this model has no place")


def initial_weights(shapes: dict[str, tuple[int, ...]], rank: int, seed: int) -> dict[str, Any]:
    """As in PEFT: A is random and B is zero, so training starts from the model itself."""
    rng, weights = np.random.default_rng(seed), {}
    for layer, (rows, columns) in shapes.items():
        a, b = keys(layer)
        drawn = rng.uniform(-1, 1, (rank, columns)) / math.sqrt(columns)
        weights[a] = xp.asarray(drawn.astype(np.float32))
        weights[b] = xp.zeros((rows, rank), dtype=xp.float32)
    return weights


def save(folder: Path, adapter: Adapter, model: str) -> None:
    """Each file appears whole or not at all."""
    rank = next(iter(adapter.weights.values())).shape[0]
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": model,
        "r": rank,
        "lora_alpha": round(adapter.scale * rank),
        "target_modules": sorted({key.split(".")[-3] for key in adapter.weights}),
    }
    (unfinished := folder / f".{CONFIG}").write_text(json.dumps(config, indent=2), "utf-8")
    unfinished.replace(folder / CONFIG)
    nn.save(folder / WEIGHTS, adapter.weights)


def load(folder: Path) -> tuple[Adapter, str | None]:
    """The adapter, and the name of the model that it was made for."""
    config = json.loads((folder / CONFIG).read_text("utf-8"))
    lacking = [name for name, value in config.items() if value and name not in KNOWN]
    lacking += ["peft_type"] * (config["peft_type"] != "LORA")
    lacking += ["init_lora_weights"] * (config.get("init_lora_weights", True) not in PLAIN_STARTS)
    if lacking:
        raise ValueError(
            f"its {lacking[0]} is {config[lacking[0]]!r}; only plain LoRA is supported"
        )
    scale = config["lora_alpha"] / config["r"] ** (0.5 if config.get("use_rslora") else 1)
    return Adapter(nn.load(folder / WEIGHTS), scale), config.get("base_model_name_or_path")
