"""The rules for attention's arguments, and their errors."""

from __future__ import annotations

import math
import numbers
from typing import NamedTuple

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_array, as_integer, common_device
from rocarray.functions.data_types import astype
from rocarray.ir import dtypes
from rocarray.ir.layout import broadcasts_to
from rocarray.nn.attention.plan import MAX_LENGTH
from rocarray.nn.floats import real_number, require_float

_AXES = "Axes are (batch, heads, length, dim)"


class Arguments(NamedTuple):
    q: ROCArray
    k: ROCArray
    v: ROCArray
    #: With four axes, which broadcast to (batch, heads, queries, keys).
    mask: ROCArray | None
    #: (1, heads, 1, 1), in the dtype of lse.
    sinks: ROCArray | None
    scale: float
    #: 0 for none.
    softcap: float
    #: Query i sees the keys from i + lower to i + upper.
    lower: int
    upper: int

    @property
    def arrays(self) -> tuple[ROCArray | None, ...]:
        return self[:5]

    @property
    def numbers(self) -> tuple[float, ...]:
        return self[5:]

    @property
    def out_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:3], self.v.shape[3])


def checked(
    operation: str,
    arrays: tuple[ArrayLike, ArrayLike, ArrayLike],
    mask: ArrayLike | None,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
) -> Arguments:
    device = common_device(operation, *arrays, mask, sinks)
    q, k, v = (as_array(operation, x, device) for x in arrays)
    _check_operands(operation, q, k, v)
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None:
        mask = _checked_mask(operation, as_array(operation, mask, device), (*q.shape[:3], keys))
    if sinks is not None:
        sinks = checked_sinks(operation, sinks, q)[None, :, None, None]

    if scale is None:
        scale = q.shape[3] ** -0.5
    elif not isinstance(scale, numbers.Real):
        raise TypeError(f"{operation}: scale must be a number or None, not {type(scale).__name__}")
    elif not math.fabs(scale) < 2.0**127:
        raise ValueError(f"{operation}: scale must be finite in float32, not {scale}")

    lower, upper, diagonal = -queries, keys, keys - queries
    if window is not None:
        width = checked_window(operation, window)
        lower, upper = max(lower, diagonal - width + 1), min(upper, diagonal + width - 1)
    cap = checked_softcap(operation, softcap)
    return Arguments(q, k, v, mask, sinks, float(scale), cap, lower, diagonal if causal else upper)


def checked_window(operation: str, window: int) -> int:
    if (width := as_integer(operation, "window", window)) < 1:
        raise ValueError(
            f"{operation}: window is {width}, but it counts the query's own position and so "
            "must be at least 1; pass None for no window"
        )
    return width


def checked_softcap(operation: str, softcap: float | None) -> float:
    """0 for none."""
    if softcap is None:
        return 0.0
    # Within these bounds, float32 holds a scale over the cap.
    if not 1e-18 <= (cap := real_number(operation, "softcap", softcap)) <= 1e18:
        raise ValueError(
            f"{operation}: softcap is {softcap}, and must be from 1e-18 to 1e18; pass None for no "
            "cap"
        )
    return cap


def checked_sinks(operation: str, sinks: ArrayLike, q: ROCArray) -> ROCArray:
    """In the dtype that the scores of q have."""
    sinks = as_array(operation, sinks, common_device(operation, q, sinks))
    require_float(operation, "sinks", sinks.dtype)
    if sinks.shape != q.shape[1:2]:
        raise ValueError(
            f"{operation}: sinks has shape {sinks.shape}, and must be {q.shape[1:2]}: a score for "
            "each head of q"
        )
    return astype(sinks, dtypes.widened(q.dtype), copy=False)


def checked_results(
    operation: str, given: Arguments, grad_out: ArrayLike, out: ArrayLike, lse: ArrayLike
) -> list[ROCArray]:
    """grad_out, out and lse, which must be like the results of the forward call."""
    device, dtype = common_device(operation, given.q, grad_out, out, lse), given.q.dtype
    arrays = [as_array(operation, x, device) for x in (grad_out, out, lse)]
    like_out = (given.out_shape, dtype, "(batch, heads, q's length, v's dim)")
    like_lse = (given.q.shape[:3], dtypes.widened(dtype), "(batch, heads, q's length)")
    wanted = {"grad_out": like_out, "out": like_out, "lse": like_lse}
    for x, (name, (shape, expected, axes)) in zip(arrays, wanted.items(), strict=True):
        advice = "as attention(..., return_lse=True) gives for these arguments"
        if x.shape != shape:
            raise ValueError(
                f"{operation}: {name} has shape {x.shape}, and must have {axes} = {shape}, {advice}"
            )
        if x.dtype != expected:
            raise TypeError(f"{operation}: {name} is {x.dtype}, and must be {expected}, {advice}")
    return arrays


def _check_operands(operation: str, q: ROCArray, k: ROCArray, v: ROCArray) -> None:
    if not q.dtype == k.dtype == v.dtype or dtypes.kind(q.dtype) != "f":
        raise TypeError(
            f"{operation}: q, k and v are {q.dtype}, {k.dtype} and {v.dtype}; they must share one "
            "real floating dtype. Convert them with astype."
        )
    if not q.ndim == k.ndim == v.ndim == 4:
        rule = "each must have four axes"
    elif not q.shape[0] == k.shape[0] == v.shape[0]:
        rule = "they must have the same batch size"
    elif k.shape[1:3] != v.shape[1:3]:
        rule = "k and v must have the same heads and length"
    elif not k.shape[1] or q.shape[1] % k.shape[1]:
        rule = (
            f"q has {q.shape[1]} heads and k has {k.shape[1]}; q's count must be a multiple of k's"
        )
    elif q.shape[3] != k.shape[3]:
        rule = "q and k must have the same dim"
    elif not q.shape[3] or not v.shape[3]:
        rule = "a dim must be at least 1"
    elif max(q.shape[2], k.shape[2]) > MAX_LENGTH:
        rule = f"a length can be at most {MAX_LENGTH}"
    else:
        return
    raise ValueError(
        f"{operation}: q, k and v have shapes {q.shape}, {k.shape} and {v.shape}, but {rule}. "
        f"{_AXES}: check their order."
    )


def _checked_mask(operation: str, mask: ROCArray, shape: tuple[int, ...]) -> ROCArray:
    if dtypes.kind(mask.dtype) not in "bf":
        raise TypeError(
            f"{operation}: the mask is {mask.dtype}; it must be bool (True attends) or a real "
            "float (added to the scores). For a mask of ones and zeros, pass mask != 0."
        )
    if not broadcasts_to(mask.shape, shape):
        raise ValueError(
            f"{operation}: a mask of shape {mask.shape} does not broadcast to (batch, heads, "
            f"q's length, k's length) = {shape}. For a (batch, length) mask of padding, pass "
            "mask[:, None, None, :]."
        )
    return mask[(None,) * (4 - mask.ndim)]
