"""One special function as one node of an elementwise tree."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Term
from rocarray.functions.arguments import (
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.outputs import into
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula


def apply(
    name: str, code: str, out: ROCArray | None, *given: ArrayLike, header: str = "special.h"
) -> ROCArray:
    """`code` of the arguments, in their common real dtype; float64 for integers."""
    device = common_device(name, *given)
    inputs = [as_input(name, each, device) for each in given]
    dtype = common_dtype(inputs)
    if dtypes.kind(dtype) == "c":
        raise TypeError(
            f"special.{name}: it takes real arrays, not {dtype}; SciPy computes the complex "
            "function on the host, given rocarray.asnumpy(x)"
        )
    dtype = dtype if dtypes.kind(dtype) == "f" else dtypes.float64
    # A number that meets half precision keeps its digits, and may be beyond that range.
    values = tuple(as_value(each, dtypes.widened(dtype)) for each in inputs)
    value = Term(Formula(name, code, header=header), dtype, values)
    return into(name, out, evaluation.compute(name, device, value, common_shape(name, inputs)))
