"""Stacks of matrices on their way into a solver, and the checks before and after it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.captured import outside_graph
from rocarray.core.terms import Position, Scalar, Term, Value, cast
from rocarray.functions.arguments import as_array
from rocarray.functions.trees import BINADE, select, term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import Formula
from rocarray.ir.layout import Layout, Shape, dense_strides, layout_of
from rocarray.ir.order import computed_layout, stack_order
from rocarray.runtime.device import Device

#: `solve(b, check)` overwrites dense, column-major right-hand sides with the solutions. It calls
#: `check(info)` as early as it can, so that the host then runs ahead of the device.
Solve: TypeAlias = Callable[[ROCArray, Callable[[ROCArray], None]], None]

# A reduction's name is part of its kernel. Under one name, all the functions share a compile.
_SHARED = "linalg"
#: The `info` of a matrix that holds NaN or infinity, as in array/solve.hip. No solver gives it.
_NOT_FINITE = -1000
#: Up to this many flags, copying them all to the host is faster than reducing them first.
_FETCHED_WHOLE = 1 << 13
_LONG_PASS = 1 << 31
_ROUGH_SIZE = Formula("size", "rough_size(x1)", header="magnitude.h")
# For a complex value and a real one. Real values take the table's rows, which the interpreter has.
_TIMES = Formula("times", "x1 * x2", header="magnitude.h", pullback="g * x2, g * x1")
_OVER = Formula("over", "x1 / x2", header="magnitude.h", pullback="g / x2, -g * (y / x2)")


def as_matrices(operation: str, x: ArrayLike, *, square: bool = False) -> ROCArray:
    array = as_array(operation, x)
    if array.ndim < 2 or (square and array.shape[-1] != array.shape[-2]):
        wanted = "square matrices, (..., M, M)" if square else "matrices, (..., M, N)"
        raise LinAlgError(f"{operation}: it takes {wanted}, not an array of shape {array.shape}")
    return array


def result_dtype(*arrays: ROCArray | Layout) -> DType:
    """The arrays' common dtype, with integers and bools counted as float64, as in NumPy."""
    each = [x.dtype if dtypes.kind(x.dtype) in "fc" else dtypes.float64 for x in arrays]
    return dtypes.promote(each[0], each[-1])


def stack_layout(dtype: DType, batch: Shape, core: Shape, *given: Layout) -> Layout:
    """NumPy's order for a result: row-major `core` axes, in a batch that lies as given."""
    order = stack_order(batch, len(core), *given) if len(batch) > 1 else None
    return computed_layout(dtype, batch + core, order)


@functools.lru_cache(maxsize=1024)
def _column_major(dtype: DType, shape: Shape) -> Layout:
    *batch, rows, columns = range(len(shape))
    return layout_of(dtype, shape, dense_strides(shape, (*batch, columns, rows)))


def times(value: Value, real: Value) -> Term:
    if value.dtype == real.dtype:
        return term("multiply", value, real)
    return Term(_TIMES, value.dtype, (value, real))


def over(value: Value, real: Value) -> Term:
    if value.dtype == real.dtype:
        return term("divide", value, real)
    return Term(_OVER, value.dtype, (value, real))


class Matrices(NamedTuple):
    """A stack that is not stored yet. Solvers overwrite their input, so each makes its own copy."""

    operation: str
    device: Device
    value: Value
    shape: Shape

    @classmethod
    def of(cls, operation: str, x: ROCArray, dtype: DType | None = None) -> Matrices:
        """x in the precision in which results of `dtype` are computed."""
        wide = dtypes.widened(result_dtype(x) if dtype is None else dtype)
        return cls(operation, x.device, cast(x, wide), x.shape)

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def batch(self) -> Shape:
        return self.shape[:-2]

    @property
    def number(self) -> int:
        """How many matrices there are."""
        return math.prod(self.batch)

    def new(self, *sizes: int, dtype: DType | None = None) -> ROCArray:
        """Uninitialized, row-major room for `sizes` elements for each matrix."""
        chosen = self.dtype if dtype is None else dtype
        return storage.new_array(self.operation, self.device, chosen, (*self.batch, *sizes))

    def by_rows(self) -> ROCArray:
        return evaluation.compute(
            self.operation, self.device, self.value, self.shape, row_major=True
        )

    def by_columns(self) -> ROCArray:
        """A copy whose matrices are dense and column-major, as LAPACK's are."""
        layout = _column_major(self.dtype, self.shape)
        copy = storage.allocate(self.operation, self.device, layout)
        evaluation.store(self.operation, copy, self.value)
        return copy

    def _diagonals(self, comparison: str) -> Term:
        """Compares each element's row number with its column number."""
        strides = (0,) * len(self.batch) + (1, -1)
        return term(comparison, Position(strides), Scalar(0, dtypes.int64))

    def identity(self) -> Matrices:
        """Identity matrices of this shape and dtype."""
        return self._replace(value=cast(self._diagonals("equal"), self.dtype))

    def triangle(self, *, upper: bool) -> Matrices:
        """With zeros in the other triangle."""
        kept = self._diagonals("less_equal" if upper else "greater_equal")
        return self._replace(value=select(kept, self.value, Scalar(0, self.dtype)))

    def real_diagonal(self) -> Matrices:
        """Without the imaginary parts on the diagonal, which LAPACK ignores but Jacobi may not."""
        if dtypes.kind(self.dtype) != "c":
            return self
        real = cast(term("real", self.value), self.dtype)
        return self._replace(value=select(self._diagonals("equal"), real, self.value))

    def largest(self) -> ROCArray:
        """About the largest magnitude in each matrix, as (..., 1, 1); NaN if there is one."""
        if math.prod(self.shape) > _LONG_PASS:
            self.new(*self.shape[-2:])  # a broadcast too large for the solver's copy fails now
        real, rank = dtypes.real_of(self.dtype), len(self.shape)
        is_real = real == self.dtype
        sizes = term("abs", self.value) if is_real else Term(_ROUGH_SIZE, real, (self.value,))
        reducer = Reducer(_SHARED, "Max", real, real)
        axes = (rank - 2, rank - 1)
        return evaluation.reduce(self.device, reducer, sizes, self.shape, axes, keepdims=True)

    def finite(self, largest: ROCArray, otherwise: float | Matrices = 0.0) -> Matrices:
        """With `otherwise` wherever `largest` is not finite.

        No solver is given such a matrix: an iteration might never end, and cuSOLVER's LU turns NaN
        into other numbers.
        """
        other = Scalar(otherwise, self.dtype) if isinstance(otherwise, float) else otherwise.value
        return self._replace(value=select(term("isfinite", largest), self.value, other))

    def scaled(self, largest: ROCArray) -> Matrices:
        """Each matrix over its `unit`: the vendors square elements with no care for overflow."""
        return self._replace(value=over(self.value, unit(largest)))

    def check(self, info: ROCArray, problem: str, largest: ROCArray | None = None) -> None:
        """Wait, and raise for the first matrix that is not finite or whose `info` is not 0."""
        _check_now(self.operation, self.flagged(info, largest), problem)

    def flagged(self, info: ROCArray, largest: ROCArray | None) -> ROCArray:
        """`info`, with a flag for each matrix that is not finite."""
        if largest is None:
            return info
        finite = term("isfinite", largest[..., 0, 0])
        flags = select(finite, info, Scalar(_NOT_FINITE, info.dtype))
        return evaluation.compute(_SHARED, self.device, flags, info.shape)


def check(operation: str, info: ROCArray, problem: str) -> None:
    """Raise for the first matrix whose `info` is not 0: now, or under `jit` at the next wait."""
    device = info.device
    if not (tape := device.current.queue.tape):
        return _check_now(operation, info, problem)
    # No later call wipes a finding before it is reported.
    kept = outside_graph(operation, device, info.dtype, info.shape)
    evaluation.store(_SHARED, kept, select(info, info, kept))

    def report() -> None:
        try:
            _check_now(f"{operation}, in a jitted function", kept, problem)
        except LinAlgError:
            kept.fill(0)
            device.backend.queues.finish_stream(device.stream)
            raise

    tape.capture.setups.append(functools.partial(kept.fill, 0))
    tape.capture.checks.append(report)
    return None


def _check_now(operation: str, info: ROCArray, problem: str) -> None:
    if info.size > _FETCHED_WHOLE:
        # As integers: a reduction of bools keeps a lane mask for each, and spills them at wave 64.
        reducer, sizes = Reducer(_SHARED, "Max", info.dtype, info.dtype), term("abs", info)
        if not evaluation.reduce(info.device, reducer, sizes, info.shape, tuple(range(info.ndim))):
            return
    flags = info.get()
    if not np.count_nonzero(flags) or info.device.plans_only:
        return
    failed = flags == _NOT_FINITE
    failed, problem = (failed, "holds NaN or infinity") if failed.any() else (flags != 0, problem)
    which = "the matrix"
    if info.ndim:
        place = tuple(map(int, np.unravel_index(np.argmax(failed), info.shape)))
        which += f" at {place} in the batch"
        problem += f" ({np.count_nonzero(failed)} of {info.size} matrices failed)"
    raise LinAlgError(f"{operation}: {which} {problem}")


def unit(largest: ROCArray) -> Term:
    """A power of two near `largest`, so that scaling by it is exact."""
    return Term(BINADE, largest.dtype, (largest,))
