"""Erosion and dilation of arrays of numbers, and what is made of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.scipy.ndimage.arguments import Axes, Integers, Modes
from rocarray.scipy.ndimage.rank_filters import Window

__all__ = [
    "black_tophat",
    "grey_closing",
    "grey_dilation",
    "grey_erosion",
    "grey_opening",
    "morphological_gradient",
    "morphological_laplace",
    "white_tophat",
]


def _eroded(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return window.extreme("min", x, dtype)


def _dilated(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return window.extreme("max", x, dtype, flip=True)


def _between(window: Window, x: ROCArray) -> DType:
    """The dtype between two steps. SciPy adds heights to a bool's byte, and keeps the sum."""
    return dtypes.uint8 if x.dtype == dtypes.bool_ and window.structure is not None else x.dtype


def _opened(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return _dilated(window, _eroded(window, x, _between(window, x)), dtype)


def _closed(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return _eroded(window, _dilated(window, x, _between(window, x)), dtype)


def _gradient(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return _dilated(window, x, x.dtype) - _eroded(window, x, dtype)


def _laplace(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return _dilated(window, x, x.dtype) + _eroded(window, x, dtype) - x - x


def _difference(a: ROCArray, b: ROCArray) -> ROCArray:
    return a ^ b if a.dtype == b.dtype == dtypes.bool_ else a - b


def _white(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return _difference(x, _opened(window, x, dtype))


def _black(window: Window, x: ROCArray, dtype: DType) -> ROCArray:
    return _difference(_closed(window, x, dtype), x)


def _apply(
    step: Callable[[Window, ROCArray, DType], ROCArray], window: Window, given: Any, output: Any
) -> ROCArray:
    if window.size is None and window.footprint is None and window.structure is None:
        raise ValueError(f"{window.name}: size, footprint, or structure must be specified")
    x, out = window.start(given, output)
    return out.give(step(window, x, out.dtype), x)


def grey_erosion(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The least of each window, less the structure's heights."""
    window = Window("grey_erosion", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_eroded, window, input, output)


def grey_dilation(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The greatest of each mirrored window, plus the structure's heights."""
    window = Window("grey_dilation", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_dilated, window, input, output)


def grey_opening(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """An erosion and then a dilation."""
    window = Window("grey_opening", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_opened, window, input, output)


def grey_closing(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """A dilation and then an erosion."""
    window = Window("grey_closing", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_closed, window, input, output)


def morphological_gradient(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The dilation less the erosion."""
    window = Window("morphological_gradient", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_gradient, window, input, output)


def morphological_laplace(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The dilation plus the erosion, less twice the input."""
    window = Window("morphological_laplace", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_laplace, window, input, output)


def white_tophat(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The input less its opening."""
    window = Window("white_tophat", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_white, window, input, output)


def black_tophat(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The closing less the input."""
    window = Window("black_tophat", size, footprint, structure, mode, cval, origin, axes)
    return _apply(_black, window, input, output)
