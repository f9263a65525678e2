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
#: By how many of them a window slides along.
AXES = {1: "(batch, channels, length)", 2: "(batch, channels, height, width)"}
_MAX_STEP = 2**31 - 1


def as_pair(operation: str, name: str, value: PairLike, least: int = 1, axes: int = 2) -> Pair:
    """With one axis, the value holds across, and `least` down."""
    if type(value) is int and least <= value <= _MAX_STEP:
        return value if axes == 2 else least, value
    numbers = as_integers(operation, name, value)
    if len(numbers) not in (1, axes) or not all(least <= each <= _MAX_STEP for each in numbers):
        raise ValueError(
            f"{operation}: {name} must be one integer from {least} to 2**31 - 1, "
            f"{'or two for (height, width), ' * (axes == 2)}not {value!r}"
        )
    return numbers[0] if axes == 2 else least, numbers[-1]


def batched(operation: str, x: ROCArray, axes: int = 2) -> ROCArray:
    if x.ndim - axes not in (1, 2):
        raise ValueError(
            f"{operation}: x has shape {x.shape}; its axes must be {AXES[axes]}, with or without "
            "the batch"
        )
    return x if x.ndim == axes + 2 else x[None]


def check_fit(operation: str, shape: Shape, window: Window) -> None:
    """For a batch of images, or of signals, which are images of one row."""
    sides = shape[2:]
    axes = (0, 1)[-len(sides) :]
    reach = tuple(window.reach(axis) for axis in axes)
    padded = tuple(window.padded(shape, axis) for axis in axes)
    if 0 in sides or any(need > have for need, have in zip(reach, padded, strict=True)):
        raise ValueError(
            f"{operation}: a window that spans {reach} does not fit "
            f"{'an image' if len(sides) == 2 else 'a signal'} of {sides}, which is {padded} with "
            f"its padding. Axes are {AXES[len(sides)]}: check their order"
        )
