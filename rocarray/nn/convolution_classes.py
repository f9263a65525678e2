"""The classes of large convolutions, each of which has one route."""

from __future__ import annotations

import math

from rocarray.ir.convolution import Convolution
from rocarray.primitives.tuning import routes, trials

#: A convolution is large from this many multiplications, and its trial is scaled down to that many.
LARGE, _MOST = 1 << 26, 1 << 36


def _multiplications(call: Convolution) -> int:
    return math.prod(call.output_shape) * math.prod(call.weight_shape[1:])


def is_large(call: Convolution) -> bool:
    return _multiplications(call) >= LARGE


def kind(call: Convolution, channels_last: bool) -> str:
    """Its class. The vendor's kernels differ by window, and by whether channels come in eights."""
    window, pixels = call.window, math.prod(call.output_shape) // call.out_channels
    inputs, outputs = (
        f"{routes.band(count)}{' ragged' * bool(count % 8)}"
        for count in (call.group_inputs, call.group_outputs)
    )
    return (
        f"{call.name} {window.size} by {window.stride}, dilation {window.dilation}, {call.dtype}, "
        f"channels {'last' if channels_last else 'first'}, up to {routes.band(call.groups)} "
        f"of {inputs} to {outputs} on {routes.band(pixels)} pixels"
    )


def model(call: Convolution) -> Convolution:
    """The call itself, or if it is huge one with fewer or smaller images."""
    while _multiplications(call) > _MOST or _bytes_of_images(call) > trials.MAX_BYTES:
        batch, channels, height, width = call.input_shape
        if batch > 1:
            batch //= 2
        elif height >= max(128, 4 * call.window.reach(0)):
            height = routes.halved(height)
        elif width >= max(128, 4 * call.window.reach(1)):
            width = routes.halved(width)
        else:
            break
        call = call._replace(input_shape=(batch, channels, height, width))
    return call


def _bytes_of_images(call: Convolution) -> int:
    return (math.prod(call.input_shape) + math.prod(call.output_shape)) * call.dtype.itemsize
