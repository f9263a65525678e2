"""Resizing signals, images and volumes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.arguments import as_array, as_integer, as_shape
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, Shape
from rocarray.nn.floats import real_number, require_float
from rocarray.nn.interpolation_plan import Blend, Resizing, plan_interpolation
from rocarray.nn.memory_order import has_channels_last, images_layout
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative

#: How each mode blends, and how many axes it needs after the channels; 0 for any.
_MODES: dict[str, tuple[Blend, int]] = {
    "nearest": ("NEAREST", 0),
    "nearest-exact": ("NEAREST", 0),
    "area": ("AREA", 0),
    "linear": ("LINEAR", 1),
    "bilinear": ("LINEAR", 2),
    "trilinear": ("LINEAR", 3),
    "bicubic": ("CUBIC", 2),
}


def interpolate(
    x: ArrayLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> ROCArray:
    """x resized to `size` or by `scale_factor`, along its 1 to 3 axes after (batch, channels).

    `mode` is "nearest", "nearest-exact" or "area"; or by the number of those axes "linear",
    "bilinear" or "bicubic", and "trilinear". For these four, `align_corners` puts the centres of
    the corner pixels on each other, and not their edges. `recompute_scale_factor` stretches x over
    the result's size, which is rounded down. The nearest modes take integers too, and `antialias`
    raises. Halves are blended in float32.

    >>> import rocarray as xp
    >>> xp.nn.interpolate(xp.asarray([[[0.0, 4.0]]]), scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    x = as_array("interpolate", x)
    blend = _checked_blend(x._layout, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None) or (recompute_scale_factor and size is not None):
        raise ValueError(
            f"interpolate: size is {size!r} and scale_factor {scale_factor!r}; give exactly one, "
            "and recompute_scale_factor only with scale_factor"
        )
    given, factors = x.shape[2:], None
    if size is None:
        factors = [
            real_number("interpolate", "scale_factor", each)
            for each in _for_each_axis("scale_factor", scale_factor, given)
        ]
        if not all(0 < each < 2**62 for each in factors):
            raise ValueError(
                f"interpolate: scale_factor is {scale_factor!r}, and must be positive and finite"
            )
        sides = tuple(math.floor(a * b) for a, b in zip(given, factors, strict=True))
    else:
        sides = tuple(
            as_integer("interpolate", "size", each) for each in _for_each_axis("size", size, given)
        )
    if min(*given, *sides) < 1:
        raise ValueError(
            f"interpolate: cannot resize {given} to {sides}; both need at least one pixel along "
            "each axis"
        )
    shape = as_shape("interpolate", (*x.shape[:2], *sides))
    stated = [None] * len(sides) if factors is None or recompute_scale_factor else factors
    maps = tuple(
        _map(mode, bool(align_corners), *each) for each in zip(given, sides, stated, strict=True)
    )
    layout = images_layout(x.dtype, shape, has_channels_last(x._layout))
    out: ROCArray = bind(INTERPOLATE, (x,), Resizing(blend, maps), layout)
    return out


def _checked_blend(x: Layout, mode: str, align_corners: bool | None, antialias: bool) -> Blend:
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"interpolate: mode is {mode!r}, and must be one of {', '.join(_MODES)}")
    blend, axes = _MODES[mode]
    if len(x.shape) - 2 not in ((axes,) if axes else (1, 2, 3)):
        raise ValueError(
            f"interpolate: x has shape {x.shape}; mode {mode!r} needs the axes (batch, channels) "
            f"and {axes or '1 to 3'} more"
        )
    if align_corners is not None and not axes:
        raise ValueError(f"interpolate: mode {mode!r} has no align_corners; leave it out")
    if antialias:
        raise ValueError('interpolate: antialias is not supported; mode "area" shrinks smoothly')
    if blend != "NEAREST" or dtypes.kind(x.dtype) not in "iu":
        require_float("interpolate", "x", x.dtype)
    return blend


def _for_each_axis(name: str, value: Any, sides: Shape) -> Sequence[Any]:
    if not isinstance(value, (tuple, list)):
        return [value] * len(sides)
    if len(value) != len(sides):
        raise ValueError(
            f"interpolate: {name} is {value!r}; it must be one number, or one for each of x's axes "
            f"after (batch, channels), which are {sides}"
        )
    return value


def _map(
    mode: str, align_corners: bool, inputs: int, outputs: int, factor: float | None
) -> tuple[float, float]:
    """One of `Resizing.maps`."""
    if align_corners:
        return (inputs - 1) / (outputs - 1) if outputs > 1 else 0, 0
    # In most modes, PyTorch disregards a factor that leaves an axis as long.
    is_kept = outputs == inputs and mode not in ("bicubic", "nearest-exact")
    return inputs / outputs if factor is None or is_kept else 1 / factor, 0.5 * (mode != "nearest")


def _lower(out: ROCArray, x: ROCArray, resizing: Resizing, layout: Layout) -> None:
    if layout.size:
        launch(planned(x._device, plan_interpolation, resizing, layout, x._layout), (x,), (out,))


#: Its parameters are a `Resizing`, and the result's layout.
INTERPOLATE = Primitive("interpolate", lambda *given: given[-1], _lower)


@derivative(INTERPOLATE, keeps=())
def _pullback(step: Step, grad: ROCArray) -> list[Gradient]:
    resizing, x = step.parameters[0], step.layouts[0]
    turned = resizing._replace(is_transposed=not resizing.is_transposed)
    return [
        bind(INTERPOLATE, (grad,), turned, images_layout(x.dtype, x.shape, has_channels_last(x)))
    ]
