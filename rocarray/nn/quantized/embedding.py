"""`embedding`: chosen rows of a dense or quantized weight."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise
from rocarray.functions.arguments import as_array, common_device
from rocarray.functions.data_types import astype
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.dequantize import DEQUANTIZE_ROWS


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

    common_device(operation, picks, weight._parts["codes"])
    if picks.size and not weight.shape[0]:
        raise IndexError(f"{operation}: weight has shape {weight.shape}, and so no row to take")
    chosen = weight._real(operation, dtype)
    if picks.dtype == dtypes.uint64:  # a larger one would pass for an index from the end
        picks = elementwise.minimum(picks, 2**63 - 1)
    wide = evaluation.contiguous(operation, astype(picks, dtypes.int64, copy=False))
    arrays = (wide, *weight._parts.values())
    out: ROCArray = bind(DEQUANTIZE_ROWS, arrays, False, weight._coded, chosen)
    return out
