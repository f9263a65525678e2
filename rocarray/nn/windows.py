"""What convolution and pooling share: the rules for their arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_integers
from rocarray.ir.convolution import Pair, Window
from rocarray.ir.layout import Shape

PairLike: TypeAlias = int | Sequence[int]

#: The axes that put an image's channels last, and those that put them back.
CHANNELS_LAST, CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_MAX_STEP = 2**31 - 1


def as_pair(operation: str, name: str, value: PairLike, least: int = 1) -> Pair:
    if type(value) is int and least <= value <= _MAX_STEP:
        return value, value
    numbers = as_integers(operation, name, value)
    if len(numbers) not in (1, 2) or not all(least <= each <= _MAX_STEP for each in numbers):
        raise ValueError(
            f"{operation}: {name} must be one integer from {least} to 2**31 - 1, or two for "
            f"(height, width), not {value!r}"
        )
    return numbers[0], numbers[-1]


def batched(operation: str, x: ROCArray) -> ROCArray:
    if x.ndim not in (3, 4):
        raise ValueError(
            f"{operation}: x has shape {x.shape}; its axes must be (batch, channels, height, "
            "width), or the last three for one image"
        )
    return x if x.ndim == 4 else x[None]


def check_fit(operation: str, shape: Shape, window: Window) -> None:
    reach = tuple(window.reach(axis) for axis in (0, 1))
    padded = tuple(window.padded(shape, axis) for axis in (0, 1))
    if 0 in shape[-2:] or any(need > have for need, have in zip(reach, padded, strict=True)):
        raise ValueError(
            f"{operation}: a window that spans {reach} does not fit an image of {shape[-2:]}, "
            f"which is {padded} with its padding. Axes are (batch, channels, height, width): "
            "check their order"
        )
