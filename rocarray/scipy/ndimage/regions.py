"""Connected regions, their boxes, and distances to the background."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_integer
from rocarray.functions.arranging import atleast_1d
from rocarray.functions.creation import arange, full, zeros
from rocarray.functions.elementwise import isinf, sqrt
from rocarray.functions.gathering import take_along_axis
from rocarray.functions.joining import stack
from rocarray.functions.selection import where
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.primitives.distances import DISTANCES
from rocarray.primitives.labels import LABEL
from rocarray.scipy.ndimage.arguments import (
    Numbers,
    Output,
    each_axis,
    image,
    on_host,
    output_array,
    real_image,
)
from rocarray.scipy.ndimage.binary_morphology import generate_binary_structure
from rocarray.transforms.autodiff.rules import INTEGERS, no_derivative

__all__ = ["distance_transform_edt", "find_objects", "label"]

no_derivative(INTEGERS, LABEL)
no_derivative("It depends only on which elements are zero", DISTANCES)


def coordinates_of(x: ROCArray, dtype: DType) -> list[ROCArray]:
    """Each element's place along each axis, as arrays that broadcast to x."""
    return [
        arange(extent, dtype=dtype, device=x.device).reshape((extent,) + (1,) * (x.ndim - 1 - n))
        for n, extent in enumerate(x.shape)
    ]


def label(input: ArrayLike, structure: Any = None, output: Any = None) -> Any:
    """The connected regions of nonzero elements, numbered from 1 in row-major order.

    It gives the labels and their count, or only the count if `output` is an array. It waits for
    the device, to learn the count.
    """
    x = real_image("label", input, output).astype(dtypes.bool_, copy=False)
    structure = generate_binary_structure(x.ndim, 1) if structure is None else structure
    structure = on_host("label", structure, bool)
    if structure.ndim != x.ndim:
        raise RuntimeError(f"label: structure has {structure.ndim} axes, and the input {x.ndim}")
    if structure.shape != (3,) * x.ndim:
        raise ValueError(f"label: structure dimensions must be equal to 3, not {structure.shape}")
    if (structure != np.flip(structure)).any():
        raise ValueError("label: the structure is not symmetric; it must equal its np.flip")
    if (array := output_array("label", output)) is not None and array.shape != x.shape:
        raise ValueError(f"label: output shape not correct: {array.shape}, not {x.shape}")
    default = dtypes.int32 if x.size < 2**31 - 2 else dtypes.int64
    out = Output.of("label", default if output is None else output, x)
    if x.ndim and x.size:
        labels, total = bind(LABEL, (x,), structure)
    else:
        labels, total = x, reductions.sum(x)
    if (count := int(total)) > _most_labels(out.dtype):
        raise RuntimeError(
            f"label: insufficient bit-depth in requested output type: {out.dtype} cannot number "
            f"{count} regions"
        )
    labels = out.give(labels, x)
    return (labels, count) if array is None else count


def _most_labels(dtype: DType) -> float:
    if (kind := dtypes.kind(dtype)) in "fc":
        return 2 / float(dtypes.float_info(dtype).eps)
    return 1 if kind == "b" else dtypes.integer_range(dtype)[-1]


def find_objects(input: ArrayLike, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """The box of each label from 1 on, as slices; None for one that is absent. It waits."""
    x = real_image("find_objects", input)
    count = as_integer("find_objects", "max_label", max_label)
    if count < 1:
        count = max(as_integer("find_objects", "the largest label", reductions.max(x).item()), 0)
    labels = atleast_1d(x).astype(dtypes.int64)
    slots = where((labels > 0) & (labels <= count), labels, 0)
    # Each start is negated, so that both ends are maxima.
    ends = full((labels.ndim, 2, count + 1), -labels.size, dtype=dtypes.int64, device=x.device)
    for axis, places in enumerate(coordinates_of(labels, dtypes.int64)):
        elementwise.maximum.at(ends[axis, 0], slots, -places)
        elementwise.maximum.at(ends[axis, 1], slots, places + 1)
    return [
        tuple(slice(-start, stop) for start, stop in box[: x.ndim]) if box[0][1] > 0 else None
        for box in ends.get().transpose(2, 0, 1)[1:].tolist()
    ]


def _result_array(what: str, given: Any, wanted: bool, dtype: DType, shape: Shape) -> Output:
    name = "distance_transform_edt"
    if (array := output_array(name, given)) is not None:
        if not wanted:
            raise RuntimeError(f"{name}: return_{what} must be True if {what} is supplied")
        if array.shape != shape or array.dtype != dtype:
            raise RuntimeError(
                f"{name}: {what} array must be {dtype} of shape {shape}, not {array.dtype} of "
                f"shape {array.shape}"
            )
    return Output(dtype, array)


def distance_transform_edt(
    input: ArrayLike,
    sampling: Numbers | None = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: ROCArray | None = None,
    indices: ROCArray | None = None,
) -> Any:
    """The exact Euclidean distance from each element to the nearest zero, or that zero's place.

    `sampling` is the spacing along each axis. What is written to `distances` or `indices` is not
    returned.
    """
    name = "distance_transform_edt"
    x = atleast_1d(image(name, input, distances, indices)).astype(dtypes.bool_, copy=False)
    if not (return_distances or return_indices):
        raise RuntimeError(f"{name}: at least one of return_distances/return_indices must be True")
    lengths = _result_array("distances", distances, return_distances, dtypes.float64, x.shape)
    places = _result_array("indices", indices, return_indices, dtypes.int32, (x.ndim, *x.shape))
    given = each_axis(name, "sampling", 1 if sampling is None else sampling, x.ndim)
    spacings = [abs(float(each)) for each in given]
    if not all(map(math.isfinite, spacings)) or max(x.shape) >= 2**31:
        raise ValueError(
            f"{name}: sampling must be finite and each axis below 2**31, not {given} and {x.shape}"
        )
    costs = where(x, math.inf, zeros((), dtype=dtypes.float64, device=x.device))
    found: list[ROCArray] = []
    for axis, spacing in enumerate(spacings):
        costs, nearest = bind(DISTANCES, (costs,), axis, spacing)
        if return_indices:
            found = [*(take_along_axis(each, nearest, axis=axis) for each in found), nearest]
    # With no zero at all, SciPy measures from (-1, 0, 0, ...).
    is_lost, corner = isinf(costs), [-1] + [0] * (x.ndim - 1)
    results = []
    if return_distances:
        steps = zip(coordinates_of(x, dtypes.float64), corner, spacings, strict=True)
        away = sum(((place - start) * spacing) ** 2 for place, start, spacing in steps)
        results.append((lengths, sqrt(where(is_lost, away, costs))))
    if return_indices:
        rows = [where(is_lost, *pair) for pair in zip(corner, found, strict=True)]
        results.append((places, stack(rows)))
    filled = [(out.array, out.give(result)) for out, result in results]
    new = tuple(result for array, result in filled if array is None)
    return new if len(new) == 2 else new[0] if new else None
