"""The arguments that ndimage's functions share, with the classes of error that SciPy raises."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, as_integer, common_device, host_array
from rocarray.functions.placing import copyto
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.primitives.edges import Mode

Host: TypeAlias = npt.NDArray[Any]
Axes: TypeAlias = int | Iterable[int] | None
Integers: TypeAlias = int | Iterable[int]
Numbers: TypeAlias = float | Iterable[float]
Modes: TypeAlias = str | Iterable[str]

_MODES: dict[str, Mode] = {
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "mirror": "mirror",
    "nearest": "nearest",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}


def image(name: str, given: Any, *others: Any) -> ROCArray:
    """The input, on the device of the call's arrays."""
    return as_array(name, given, common_device(name, given, *others))


def real_image(name: str, given: Any, *others: Any) -> ROCArray:
    x = image(name, given, *others)
    if is_complex(x):
        raise TypeError(f"{name}: Complex type not supported; pass x.real, x.imag or abs(x)")
    return x


def is_complex(x: ROCArray | Host) -> bool:
    return dtypes.kind(x.dtype) == "c"


def on_host(name: str, given: Any, dtype: Any = None) -> Host:
    """A footprint or a matrix, which decides what is launched. One on the device costs a wait."""
    return host_array(name, given.get() if isinstance(given, ROCArray) else given, dtype)


def boundary(name: str, mode: Any) -> Mode:
    if not isinstance(mode, str) and isinstance(mode, Iterable):
        raise RuntimeError(f"{name}: A sequence of modes is not supported here; pass one mode")
    if mode not in _MODES:
        raise RuntimeError(
            f"{name}: boundary mode not supported: {mode!r}; use one of {', '.join(_MODES)}"
        )
    return _MODES[mode]


def each_axis(name: str, what: str, given: Any, count: int) -> list[Any]:
    """One value for each axis, from one for all or a sequence."""
    given = given.tolist() if isinstance(given, ROCArray) else given
    if isinstance(given, str) or not np.iterable(given):
        return [given] * count
    if len(values := list(given)) != count:
        raise RuntimeError(
            f"{name}: sequence argument must have length equal to input rank; {what} has "
            f"{len(values)} values for {count} axes"
        )
    return values


def chosen_axes(name: str, axes: Any, ndim: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(ndim))
    given: Any = [axes] if np.isscalar(axes) else axes
    if not isinstance(given, Iterable):
        raise ValueError(f"{name}: axes must be an integer, several, or None, not {axes!r}")
    numbers = [operator.index(axis) for axis in given]
    if not all(-ndim <= axis < ndim for axis in numbers):
        raise ValueError(f"{name}: an axis of {numbers} is out of range for {ndim} dimensions")
    if len(set(chosen := tuple(axis % ndim for axis in numbers))) < len(chosen):
        raise ValueError(f"{name}: axes must be unique, and {numbers} names one twice")
    return chosen


def window_offsets(
    name: str, footprint: Host, origin: Any, axes: tuple[int, ...], ndim: int, flip: bool = False
) -> Host:
    """From a result to each true element of its footprint: a row each, with a column an axis.

    With `flip` the window is mirrored, as for a convolution, and the rows come in reverse.
    """
    if footprint.ndim != len(axes) or not footprint.size:
        what = "weights" if name in ("correlate", "convolve") else "footprint"
        raise RuntimeError(
            f"{name}: {what}.ndim ({footprint.ndim}) must match len(axes) ({len(axes)}), and it "
            f"must not be empty; its shape is {footprint.shape}"
        )
    shifts = each_axis(name, "origin", origin, len(axes))
    # As in SciPy, a window's axes are the chosen ones in rising order, whatever order they came in.
    # So are the origins', if all axes are chosen.
    if len(axes) < ndim:
        shifts = [shifts[n] for n in np.argsort(axes)]
    centre = [centre_of(name, *pair) for pair in zip(footprint.shape, shifts, strict=True)]
    places = np.argwhere(footprint)
    offsets = np.zeros((len(places), ndim), np.int64)
    offsets[:, sorted(axes)] = places - centre
    return -offsets[::-1] if flip else offsets


def centre_of(name: str, size: int, origin: Any) -> int:
    """Which tap of a window lies on its result."""
    centre = size // 2 + as_integer(name, "origin", origin)
    if not 0 <= centre < size:
        raise ValueError(
            f"{name}: invalid origin {origin}; for a window of {size} it must be from "
            f"{-(size // 2)} to {(size - 1) // 2}"
        )
    return centre


def converted(x: ROCArray, dtype: DType) -> ROCArray:
    """C's cast, which SciPy's loops end with. A bool is a byte there, so 0.5 is false."""
    if dtype == dtypes.bool_ and x.dtype != dtype:
        x = x.astype(dtypes.uint8)
    return x.astype(dtype, copy=False)


def work_dtype(*given: DType) -> DType:
    """float32 if that holds all of these, and none is an integer. Otherwise float64."""
    narrow = all(dtypes.widened(dtypes.real_of(each)) == dtypes.float32 for each in given)
    return dtypes.float32 if narrow else dtypes.float64


class Output(NamedTuple):
    """Where a result goes. It is computed first, so the array may overlap the input."""

    dtype: DType
    array: ROCArray | None

    @classmethod
    def of(
        cls, name: str, given: Any, x: ROCArray, shape: Shape | None = None, complex_: bool = False
    ) -> Output:
        shape = x.shape if shape is None else shape
        array = output_array(name, given)
        if array is not None and array.shape != shape:
            raise RuntimeError(f"{name}: output shape not correct: {array.shape}, not {shape}")
        dtype = x.dtype if given is None else np.dtype(given if array is None else array.dtype)
        if dtype.kind in "OSUMm":
            raise RuntimeError(f"{name}: output must have numeric dtype, not {dtype}")
        if complex_ and dtype.kind != "c":
            if array is not None or isinstance(given, str):
                raise RuntimeError(f"{name}: output must have complex dtype, not {dtype}")
            if given is not None:
                warnings.warn("promoting specified output dtype to complex", stacklevel=4)
            dtype = dtypes.promote(dtype, dtypes.complex64)
        return cls(dtype, array)

    def give(self, result: ROCArray, source: ROCArray | None = None) -> ROCArray:
        """The result in its place. It is never the `source` itself."""
        if self.array is None:
            return result.astype(self.dtype, copy=result is source)
        copyto(self.array, result, casting="unsafe")
        return self.array


def output_array(name: str, given: Any) -> ROCArray | None:
    """`output` if it is an array, rather than a dtype or None."""
    if isinstance(given, np.ndarray | list):
        raise TypeError(
            f"{name}: the array for the result is on the host, where the device cannot write; "
            "pass a ROCArray, or fetch the result with .get()"
        )
    return given if isinstance(given, ROCArray) else None
