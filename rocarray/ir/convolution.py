"""The geometry of a convolution or a pooling. Every pair is (down, across)."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape

Pair: TypeAlias = tuple[int, int]
#: A convolution's three arrays. Its input and weight give its output, and the output's gradient
#: with either of those two gives the gradient of the other.
Role: TypeAlias = Literal["input", "weight", "output"]

_OPERANDS: dict[Role, tuple[Role, Role]] = {
    "output": ("input", "weight"),
    "input": ("output", "weight"),
    "weight": ("output", "input"),
}


class Window(NamedTuple):
    """The pixels that make one pixel of the result, which are called its taps."""

    size: Pair
    stride: Pair
    #: The padding above and to the left of the image, and below and to its right.
    before: Pair
    after: Pair
    dilation: Pair = (1, 1)

    def reach(self, axis: int) -> int:
        """The pixels from the first tap to the last."""
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def padded(self, image: Shape, axis: int) -> int:
        """The padded height or width of an image whose shape ends in those two."""
        return self.before[axis] + image[axis - 2] + self.after[axis]

    def places(self, image: Shape) -> Pair:
        """The result's height and width."""
        down, across = (
            (self.padded(image, axis) - self.reach(axis)) // self.stride[axis] + 1
            for axis in (0, 1)
        )
        return down, across


class Convolution(NamedTuple):
    """A cross-correlation. Shapes are (batch, channels, height, width), whatever the strides."""

    dtype: DType
    input_shape: Shape
    out_channels: int
    groups: int
    window: Window
    #: Which of its arrays is computed.
    result: Role = "output"

    @property
    def operands(self) -> tuple[Role, Role]:
        return _OPERANDS[self.result]

    @property
    def name(self) -> str:
        return "conv2d" if self.result == "output" else f"conv2d {self.result} gradient"

    def shape(self, role: Role) -> Shape:
        if role == "output":
            return self.output_shape
        return self.input_shape if role == "input" else self.weight_shape

    @property
    def group_inputs(self) -> int:
        return self.input_shape[1] // self.groups

    @property
    def group_outputs(self) -> int:
        return self.out_channels // self.groups

    @property
    def weight_shape(self) -> Shape:
        return (self.out_channels, self.group_inputs, *self.window.size)

    @property
    def output_shape(self) -> Shape:
        return (self.input_shape[0], self.out_channels, *self.window.places(self.input_shape))
