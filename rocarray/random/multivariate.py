"""The distributions whose draws are vectors, along a last axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from rocarray import interrupts, linalg
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import Value
from rocarray.functions import elementwise, reductions
from rocarray.functions.creation import zeros
from rocarray.functions.data_types import astype
from rocarray.functions.joining import concat, stack
from rocarray.functions.selection import where
from rocarray.functions.trees import term
from rocarray.functions.views import broadcast_to, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike, float64, int64
from rocarray.ir.layout import Shape
from rocarray.primitives.variates import largest_count
from rocarray.random.call import Call, Draws, Parameter, Size
from rocarray.random.discrete import MAX_ITEMS

#: Up to this many variables, one elementwise kernel does the product with the factor and the sum.
_FEW_VARIABLES = 8


class Multivariate(Draws):
    def multivariate_normal(
        self,
        mean: Parameter,
        cov: Parameter,
        size: Size = None,
        check_valid: Literal["warn", "raise", "ignore"] = "warn",
        tol: float = 1e-8,
        method: Literal["svd", "eigh", "cholesky"] = "svd",
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """Normal vectors with that mean and covariance matrix.

        Every method uses Cholesky's factor where there is one. For a singular matrix "cholesky"
        raises, and the others use its eigenvectors, which are also its singular vectors.
        """
        call = self._call("multivariate_normal", dtype, mean, cov)
        call.require(
            method in ("svd", "eigh", "cholesky"),
            f"method must be 'svd', 'eigh' or 'cholesky', not {method!r}",
        )
        call.require(
            check_valid in ("warn", "raise", "ignore"),
            f"check_valid must be 'warn', 'raise' or 'ignore', not {check_valid!r}",
        )
        center = _vector(call, "mean", call.real("mean", mean))
        count, matrix = center.shape[0], call.double("cov", cov)
        call.require(
            getattr(matrix, "shape", ()) == (count, count),
            f"cov must be {count} x {count}, as mean has {count} elements",
        )
        shape = call.shape(size)
        factor = _factor(call, matrix, method, check_valid, tol)
        given = (astype(call.on_device(x), call.precision, copy=False) for x in (center, factor))
        vectors = _correlated(call, math.prod(shape), *given)
        return call.result(reshape(vectors, (*shape, count)), shape)

    def dirichlet(
        self, alpha: Parameter, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """Shares that add up to 1, with means proportional to `alpha`."""
        call = self._call("dirichlet", dtype, alpha)
        given = _vector(call, "alpha", call.real("alpha", alpha))
        if self._is_legacy:
            call.require(given > 0, "alpha must be positive")
        else:
            call.require(given >= 0, "alpha must not be negative or NaN")
        weights = astype(call.on_device(given), call.precision, copy=False)
        shape = (*call.shape(size), weights.size)
        if not weights.size:
            return storage.new_array(call.operation, call.device, call.dtype, shape)
        # With small weights every gamma draw rounds to 0, and even its logarithm may overflow.
        unit = elementwise.minimum(reductions.max(weights), 1)
        logs = call.draws("log_gamma", shape, call.precision, weights, unit)
        shares = elementwise.exp((logs - reductions.max(logs, axis=-1, keepdims=True)) / unit)
        shares = shares / reductions.sum(shares, axis=-1, keepdims=True)
        return call.result(where(unit > 0, shares, 0), shape)

    def multinomial(
        self, n: Parameter, pvals: Parameter, size: Size = None, dtype: DTypeLike = int64
    ) -> ROCArray:
        """How often each outcome comes in `n` trials. The last has the chance that is left.

        `n` broadcasts with the other axes of `pvals`.
        """
        call = self._call("multinomial", dtype, n, pvals)
        trials, given = call.whole("n", n), call.double("pvals", pvals)
        call.require(
            getattr(given, "shape", ())[-1:] > (0,), "pvals needs a last axis with an outcome"
        )
        shape = call.shape(size, (trials, given[..., 0]))
        call.require((given >= 0) & (given <= 1), "pvals must be in [0, 1]")
        rest = 1 - given[..., :-1].sum(axis=-1, keepdims=True)
        call.forbid(rest < -1e-12, "pvals[:-1] add up to more than 1; normalize them in float64")
        chances = concat([call.on_device(x) for x in (given[..., :-1], rest.clip(0))], axis=-1)

        def halve(counts: ROCArray, left: ROCArray, right: ROCArray) -> ROCArray:
            return call.draws("binomial", counts.shape, int64, counts, left / (left + right))

        return _shared_out(call, shape, trials, chances, halve)


def multivariate_hypergeometric(call: Call, colors: Any, nsample: Any, size: Size) -> ROCArray:
    items = _vector(call, "colors", call.whole("colors", colors))
    taken = call.whole("nsample", nsample)
    call.require(not getattr(taken, "ndim", 0), "nsample must be one integer")
    call.forbid(items.sum(dtype=float64) > MAX_ITEMS, "colors must add up to less than 2**62")
    call.forbid(taken > items.sum(), "nsample must not be more than sum(colors)")

    def halve(counts: ROCArray, left: ROCArray, right: ROCArray) -> ROCArray:
        return call.draws("hypergeometric", counts.shape, int64, left, right, counts)

    return _shared_out(call, call.shape(size), taken, call.on_device(items), halve)


def _shared_out(
    call: Call,
    shape: Shape,
    total: Any,
    weights: ROCArray,
    halve: Callable[[ROCArray, ROCArray, ROCArray], ROCArray],
) -> ROCArray:
    """Share `total` among the last axis down a binary tree, with one launch of draws a level.

    `halve(counts, left, right)` draws the left child's count, from the children's weights.
    """
    levels = []
    while (width := weights.shape[-1]) > 1:
        if width % 2:
            blank = zeros((*weights.shape[:-1], 1), dtype=weights.dtype, device=call.device)
            weights = concat([weights, blank], axis=-1)
        left, right = weights[..., ::2], weights[..., 1::2]
        levels.append((width, left, right))
        weights = left + right
    counts = broadcast_to(call.on_device(total)[..., None], (*shape, width))
    for width, left, right in reversed(levels):
        first = halve(counts, left, right)
        pairs = stack([first, counts - first], axis=-1)
        counts = reshape(pairs, (*shape, 2 * first.shape[-1]))[..., :width]
    if call.dtype != int64 and dtypes.kind(call.dtype) in "iu":
        counts = elementwise.minimum(counts, largest_count(call.dtype))
    is_new = levels and counts._layout.contiguous
    return call.result(counts if is_new else evaluation.copy(counts, call.operation), shape)


def _vector(call: Call, name: str, x: Any) -> Any:
    shape = getattr(x, "shape", ())
    call.require(len(shape) == 1, f"{name} must have one axis, not the shape {shape}")
    return x


def _correlated(call: Call, count: int, mean: ROCArray, factor: ROCArray) -> ROCArray:
    """`count` rows of `mean + factor @ z`, for standard normal vectors z."""
    operation, variables = call.operation, mean.size
    is_few = variables <= _FEW_VARIABLES
    planes = storage.new_array(
        operation, call.device, mean.dtype, (variables + (not is_few), count)
    )
    call.source.reals(operation, planes[:variables], "normal")
    if not is_few:
        planes[variables] = 1  # so that the product adds the mean, which saves a pass
        return planes.T @ concat([factor.T, mean[None]])
    value: Value = mean
    for place in range(variables):
        value = term("add", value, term("multiply", planes[place, :, None], factor[:, place]))
    return evaluation.compute(operation, call.device, value, (count, variables), row_major=True)


def _factor(call: Call, cov: Any, method: str, check_valid: str, tol: float) -> Any:
    """F with F @ F.T = cov, computed where cov is."""
    library: Any = linalg if isinstance(cov, ROCArray) else np.linalg
    try:
        factor, rebuilt = library.cholesky(cov), cov.T
    except library.LinAlgError as error:
        interrupts.pass_on(error)
        if method == "cholesky":
            raise library.LinAlgError(
                f"{call.operation}: cov is not positive definite; try method='eigh'"
            ) from None
        values, vectors = library.eigh(cov)
        factor = vectors * abs(values) ** 0.5
        rebuilt = factor @ factor.T
    if check_valid != "ignore":
        agrees = abs(rebuilt - cov) <= tol + tol * abs(cov)
        kind = ValueError if check_valid == "raise" else RuntimeWarning
        call.require(agrees, "cov is not symmetric and positive semidefinite", kind)
    return factor
