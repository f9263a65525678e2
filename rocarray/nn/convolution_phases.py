"""The gradient of a convolution's input, as a few convolutions at stride 1.

Along an axis, output o and tap t meet at the pixel o * stride + t * dilation - padding. The taps
that reach one pixel lie a fixed period apart, and all pixels a stride apart have the same ones:
they are a *phase*. Phases that are alike share a convolution, as further output channels.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple, TypeAlias

from rocarray.compiler.indexing import ceil_div
from rocarray.ir.convolution import Convolution, Window
from rocarray.ir.layout import Layout, Shape, Strides

#: A view's shape, strides and offset.
View: TypeAlias = tuple[Shape, Strides, int]


class Part(NamedTuple):
    """A convolution of the output's gradient, whose channels are (group, phases, input)."""

    call: Convolution
    #: Its filters among the weights, as (group, phases, input, taps, output).
    taps: View
    #: Its result's place in the input's gradient, as (image, pixels, group, phases, input).
    pixels: View


class _Run(NamedTuple):
    """Successive phases along one axis, with as many taps and pixels each."""

    phases: int
    taps: int
    pixels: int
    #: Of the first phase.
    last_tap: int
    first_pixel: int
    #: From one tap to the next, among the weights and in the output's gradient.
    period: int
    dilation: int
    #: Around the output's gradient. Negative padding leaves some of that out.
    before: int
    after: int


def _runs(call: Convolution, axis: int) -> list[_Run]:
    window, extent, places = call.window, call.input_shape[2 + axis], call.output_shape[2 + axis]
    size, stride, gap = window.size[axis], window.stride[axis], window.dilation[axis]
    period, dilation = (each // math.gcd(stride, gap) for each in (stride, gap))

    def outline(tap: int) -> tuple[int, int, int]:
        """The taps of its phase, and the range of windows that would put it inside the image."""
        shift = window.before[axis] - tap * gap
        start, stop = (ceil_div(shift + edge, stride) for edge in (0, extent))
        return ceil_div(size - tap, period), start, stop

    return [
        _Run(
            phases=1 + len(others),
            taps=taps,
            pixels=stop - start,
            last_tap=tap + (taps - 1) * period,
            first_pixel=start * stride + tap * gap - window.before[axis],
            period=period,
            dilation=dilation,
            before=(taps - 1) * dilation - start,
            after=stop - places,
        )
        for (taps, start, stop), (tap, *others) in itertools.groupby(
            range(min(size, period)), outline
        )
        if start < stop
    ]


@functools.lru_cache(maxsize=1024)
def parts(call: Convolution, result: Layout, weight: Layout) -> tuple[tuple[Part, ...], bool]:
    """With whether they cover the result. No tap reaches its other pixels."""
    runs = _runs(call, 0), _runs(call, 1)
    found = tuple(_part(call, result, weight, *pair) for pair in itertools.product(*runs))
    return found, sum(math.prod(part.pixels[0]) for part in found) == result.size


def _part(call: Convolution, result: Layout, weight: Layout, down: _Run, across: _Run) -> Part:
    phases, size, pixels, last_tap, first_pixel, period, dilation, before, after = zip(
        down, across, strict=True
    )
    channels = (call.groups, *phases, call.group_inputs)
    window = Window(size, (1, 1), before, after, dilation)
    part = Convolution(call.dtype, call.output_shape, math.prod(channels), call.groups, window)

    output, channel, *tap = weight.strides
    backwards = (-each for each in _times(tap, period))
    taps = (
        (*channels, *size, call.group_outputs),
        (output * call.group_outputs, *tap, channel, *backwards, output),
        sum(_times(tap, last_tap)),
    )
    image, channel, *pixel = result.strides
    steps, gaps = _times(pixel, call.window.stride), _times(pixel, call.window.dilation)
    places = (
        (call.input_shape[0], *pixels, *channels),
        (image, *steps, channel * call.group_inputs, *gaps, channel),
        sum(_times(pixel, first_pixel)),
    )
    return Part(part, taps, places)


def _times(strides: list[int], counts: Shape) -> Strides:
    return strides[0] * counts[0], strides[1] * counts[1]
