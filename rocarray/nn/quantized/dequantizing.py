"""From a quantized weight back to dense values: all of them, or the rows of an embedding."""

from __future__ import annotations

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import elementwise
from rocarray.functions.arguments import as_array, common_device
from rocarray.functions.data_types import astype
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.nn.plans.quantizing import plan_dequantize
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.launching import starter
from rocarray.primitives import index_faults


def dequantize(weight: QuantizedArray, dtype: DTypeLike | None = None) -> ROCArray:
    """The weight's values, computed in float32 and rounded to `dtype`. It does not wait."""
    operation = "dequantize"
    out = storage.new_array(operation, weight.device, _real(operation, weight, dtype), weight.shape)
    _fill(out, weight, 0, 0)
    return out


def embedding(
    indices: ArrayLike, weight: ArrayLike | QuantizedArray, *, dtype: DTypeLike | None = None
) -> ROCArray:
    """The rows of `weight` that `indices` name, as (*indices.shape, in), in `dtype` or its own.

    Of a quantized weight only those rows are decoded. An index past the last row raises
    IndexError, for which it waits, except in a `Graph`. A negative one counts from the end.
    """
    operation = "embedding"
    if not isinstance(weight, QuantizedArray):
        weight = as_array(operation, weight, common_device(operation, indices, weight))
    picks = as_array(operation, indices, weight.device)
    if dtypes.kind(picks.dtype) not in "iu":
        raise TypeError(f"{operation}: indices are {picks.dtype}, and must be integers")
    if weight.ndim != 2:
        raise ValueError(f"{operation}: weight has shape {weight.shape}, and must have two axes")
    if isinstance(weight, ROCArray):
        rows = weight[picks[None]][0]  # never a view, even for one index
        return rows if dtype is None else astype(rows, dtype, copy=False)

    device, (count, columns) = common_device(operation, picks, weight.parts["codes"]), weight.shape
    if picks.size and not count:
        raise IndexError(f"{operation}: weight has shape {weight.shape}, and so no row to take")
    shape = (*picks.shape, columns)
    out = storage.new_array(operation, device, _real(operation, weight, dtype), shape)
    if picks.dtype == dtypes.uint64:  # a larger one would pass for an index from the end
        picks = elementwise.minimum(picks, 2**63 - 1)
    wide = evaluation.contiguous(operation, astype(picks, dtypes.int64, copy=False))
    record = index_faults.new_record(operation, device, 1)
    _fill(out, weight, storage.read(wide), record._address)
    index_faults.raise_if_faulted(operation, record, [(0, count, picks.dtype)])
    return out


def _real(operation: str, weight: QuantizedArray, dtype: DTypeLike | None) -> DType:
    chosen = weight.dtype if dtype is None else dtypes.as_dtype(operation, dtype)
    if dtypes.kind(chosen) != "f":
        raise TypeError(f"{operation}: dtype must be a real floating type, not {chosen}")
    return chosen


def _fill(out: ROCArray, weight: QuantizedArray, picks: int, faults: int) -> None:
    if out.size:
        count = out.size // weight.shape[1]
        start = starter(out.device, plan_dequantize, weight._coded, out.dtype, count)
        start(out._address, picks, faults, *weight._addresses())
