"""Say what a photo shows, with a ResNet that was trained on ImageNet.

    python examples/classify_image.py [PHOTO] [--model timm/resnet18.a1_in1k]

The model is a hub id or a folder, in timm's format. Without a photo it takes one of scikit-learn's.
"""

from __future__ import annotations

import argparse
import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from huggingface_hub import hf_hub_download, snapshot_download
from PIL import Image, ImageOps

import rocarray as xp
from rocarray import ROCArray, nn

ARCHITECTURES = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")
NORM_EPS = 1e-5
#: timm's configurations lack ImageNet's class names. This model's has them, in the same order.
NAMES_FROM = "microsoft/resnet-50"


def in_fastest_order(weight: ROCArray) -> ROCArray:
    """Row-major for MIOpen, else with channels last. A convolution's result follows its weight."""
    if weight.device.features["convolution"]:
        return weight
    return xp.moveaxis(xp.ascontiguousarray(xp.moveaxis(weight, 1, -1)), -1, 1)


class ResNet:
    """timm's plain ResNets. The weights' names tell how many blocks there are, and of what kind."""

    def __init__(self, weights: dict[str, ROCArray]) -> None:
        self.weights = weights = {name: xp.astype(w, xp.float32) for name, w in weights.items()}
        # In inference a batch norm only scales and shifts, so it folds into its convolution.
        self.layers: dict[str, tuple[ROCArray, ROCArray]] = {}
        for name in [key.removesuffix(".weight") for key, w in weights.items() if w.ndim == 4]:
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            scale = weights[f"{norm}.weight"] / xp.sqrt(weights[f"{norm}.running_var"] + NORM_EPS)
            shift = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
            folded = weights.pop(f"{name}.weight") * scale[:, None, None, None]
            self.layers[name] = in_fastest_order(folded), shift

    def convolve(self, name: str, x: ROCArray, stride: int = 1) -> ROCArray:
        weight, bias = self.layers[name]
        return nn.conv2d(x, weight, bias, stride, padding=weight.shape[-1] // 2)

    def block(self, name: str, x: ROCArray, stride: int) -> ROCArray:
        if f"{name}.conv3" in self.layers:
            y = nn.relu(self.convolve(f"{name}.conv1", x))
            y = nn.relu(self.convolve(f"{name}.conv2", y, stride))
            y = self.convolve(f"{name}.conv3", y)
        else:
            y = nn.relu(self.convolve(f"{name}.conv1", x, stride))
            y = self.convolve(f"{name}.conv2", y)
        if f"{name}.downsample.0" in self.layers:
            x = self.convolve(f"{name}.downsample.0", x, stride)
        return nn.relu(x + y)

    def __call__(self, images: ROCArray) -> ROCArray:
        """The logits of (batch, 3, height, width) images."""
        x = nn.max_pool2d(nn.relu(self.convolve("conv1", images, 2)), 3, stride=2, padding=1)
        for stage in (1, 2, 3, 4):
            for number in itertools.count():
                if f"layer{stage}.{number}.conv1" not in self.layers:
                    break
                x = self.block(f"layer{stage}.{number}", x, 2 if stage > 1 and not number else 1)
        return nn.linear(
            xp.mean(x, axis=(2, 3)), self.weights["fc.weight"], self.weights["fc.bias"]
        )


def model_folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=["config.json", "*.safetensors*"]))


def read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_text())
    if config.get("architecture") not in ARCHITECTURES:
        raise ValueError(f"{folder} is not one of timm's {', '.join(ARCHITECTURES)}")
    return config


def class_names(config: dict[str, Any], file: Path | None, offline: bool) -> list[str]:
    count = config["num_classes"]
    names: list[str] = file.read_text().splitlines() if file else config.get("label_names", [])
    if not names and count == 1000 and not offline:
        by_number = json.loads(Path(hf_hub_download(NAMES_FROM, "config.json")).read_text())
        names = [by_number["id2label"][str(number)] for number in range(count)]
    if names and len(names) != count:
        raise ValueError(f"there are {len(names)} labels for a model of {count} classes")
    return names or [f"class {number}" for number in range(count)]


def prepare(photo: Image.Image, settings: dict[str, Any]) -> npt.NDArray[np.float32]:
    """A batch of one, made as in the model's evaluation: shrunk, cropped and normalized."""
    side = settings["input_size"][-1]
    short = int(side / settings["crop_pct"])
    width, height = (short * extent // min(photo.size) for extent in photo.size)
    photo = photo.resize((width, height), Image.Resampling[settings["interpolation"].upper()])
    left, top = round((width - side) / 2), round((height - side) / 2)
    pixels = np.asarray(photo.crop((left, top, left + side, top + side))) / 255
    normalized = (pixels - settings["mean"]) / settings["std"]
    return np.asarray(normalized.transpose(2, 0, 1)[None], np.float32)


def open_photo(path: Path | None) -> Image.Image:
    if path is None:
        from sklearn.datasets import load_sample_image

        return Image.fromarray(load_sample_image("china.jpg"))
    with Image.open(path) as photo:
        return ImageOps.exif_transpose(photo).convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo", nargs="?", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a hub id or a folder")
    parser.add_argument("--labels", type=Path, help="a text file with one class's name a line")
    arguments = parser.parse_args()
    try:
        photo = open_photo(arguments.photo)
        folder = model_folder(arguments.model)
        config = read_config(folder)
        labels = class_names(config, arguments.labels, offline=Path(arguments.model).is_dir())
        model = ResNet(nn.load(folder))
    except (OSError, ValueError) as error:
        sys.exit(f"classify_image: {error}")

    image = xp.asarray(prepare(photo, config["pretrained_cfg"]))
    model(image).get()  # compiles the kernels
    started = time.perf_counter()
    chances = nn.softmax(model(image))[0].get()
    seconds = time.perf_counter() - started
    for index in np.argsort(-chances)[:5]:
        print(f"{chances[index]:6.1%}  {labels[index]}")
    print(f"{seconds * 1000:.1f} ms on {image.device} ({image.device.model})")


if __name__ == "__main__":
    main()
