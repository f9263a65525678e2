"""`cdist` and `pdist`. A metric is a sum over differences, which fuses, so those are not stored."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import rocarray as xp
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.terms import Term
from rocarray.functions.arguments import as_array, as_arrays
from rocarray.functions.data_types import require_real
from rocarray.functions.outputs import as_out, into
from rocarray.functions.trees import ROOT
from rocarray.scipy.lacking import lacking, refusal

__all__ = ["cdist", "pdist"]


def _total(terms: ROCArray, w: ROCArray | None) -> ROCArray:
    return (terms if w is None else terms * w).sum(-1)


def _average(terms: ROCArray, w: ROCArray | None) -> ROCArray:
    return terms.mean(-1) if w is None else _total(terms, w) / w.sum()


def _chebyshev(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    return abs(a - b).max(-1, initial=0, where=True if w is None else w > 0)


def _minkowski(a: ROCArray, b: ROCArray, w: ROCArray | None = None, p: float = 2) -> ROCArray:
    if not p > 0:
        raise ValueError(f"cdist: p must be above 0, not {p}")
    return _chebyshev(a, b, w) if p == math.inf else _total(abs(a - b) ** p, w) ** (1 / p)


def _cosine(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    left, right = (x / xp.sqrt(_total(x * x, w))[..., None] for x in (a, b))
    return (1 - (left if w is None else left * w)[:, 0] @ right[0].T).clip(0, 2)


def _correlation(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    return _cosine(a - _average(a, w)[..., None], b - _average(b, w)[..., None], w)


def _jaccard(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    union = _total((a != 0) | (b != 0), w)
    return xp.where(union == 0, 0, _total((a != 0) != (b != 0), w) / union)


def _canberra(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    return _total(xp.where((a == 0) & (b == 0), 0, abs(a - b) / (abs(a) + abs(b))), w)


def _points(a: ROCArray, b: ROCArray) -> ROCArray:
    return xp.concat([a[:, 0], b[0]])


def _seuclidean(a: ROCArray, b: ROCArray, V: ROCArray | None = None) -> ROCArray:
    return _minkowski(a, b, 1 / (_points(a, b).var(0, ddof=1) if V is None else V))


def _precision(name: str, points: ROCArray) -> ROCArray:
    if len(points) <= points.shape[1]:
        raise ValueError(f"{name}: {len(points)} points have a singular covariance; pass VI")
    return xp.linalg.inv(xp.atleast_2d(xp.cov(points.T)))


def _mahalanobis(a: ROCArray, b: ROCArray, VI: ROCArray | None = None) -> ROCArray:
    points = _points(a, b)
    inverse = _precision("cdist", points) if VI is None else VI
    left, right = ((x - points.mean(0)) @ inverse for x in (a, b))  # centred, so less cancels
    return xp.sqrt(_total((left - right) * (a - b), None))


def _jensenshannon(a: ROCArray, b: ROCArray) -> ROCArray:
    p, q = (x / x.sum(-1, keepdims=True) for x in (a, b))
    both = xp.special.rel_entr(p, (p + q) / 2) + xp.special.rel_entr(q, (p + q) / 2)
    return xp.sqrt(xp.maximum(both.sum(-1), 0) / 2)


def _euclidean(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    squares = _sqeuclidean(a, b, w)
    return evaluation.compute(
        "cdist", a.device, Term(ROOT, squares.dtype, (squares,)), squares.shape
    )


def _sqeuclidean(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    return _total((a - b) ** 2, w)


def _cityblock(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    return _total(abs(a - b), w)


def _braycurtis(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    return _cityblock(a, b, w) / _cityblock(a, -b, w)


def _hamming(a: ROCArray, b: ROCArray, w: ROCArray | None = None) -> ROCArray:
    return _average(a != b, w)


_FUNCTIONS: tuple[Callable[..., ROCArray], ...] = (
    *(_braycurtis, _canberra, _chebyshev, _cityblock, _correlation, _cosine, _euclidean, _hamming),
    *(_jaccard, _jensenshannon, _mahalanobis, _minkowski, _seuclidean, _sqeuclidean),
)
_METRICS = {each.__name__[1:]: each for each in _FUNCTIONS}


def cdist(
    XA: Any, XB: Any, metric: str = "euclidean", *, out: ROCArray | None = None, **kwargs: Any
) -> ROCArray:
    """The distance of each row of XA from each row of XB, in float64 as SciPy's.

    The metrics are braycurtis, canberra, chebyshev, cityblock, correlation, cosine, euclidean,
    hamming, jaccard, jensenshannon, mahalanobis, minkowski, seuclidean and sqeuclidean. With a
    float32 `out` it computes in that, which on most Radeons is many times faster.
    """
    function = _METRICS.get(metric.lower()) if isinstance(metric, str) else None
    if function is None:
        raise lacking("cdist", f"the metric {metric!r}")
    a, b = as_arrays("cdist", XA, XB)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError(
            f"cdist: it takes two matrices with rows of one length, not {a.shape} and {b.shape}"
        )
    require_real("cdist", "XA", a)
    require_real("cdist", "XB", b)
    shape, dtype = (len(a), len(b)), xp.float64 if out is None else as_out("cdist", out).dtype
    if out is not None and (out.shape != shape or dtype not in (xp.float32, xp.float64)):
        raise ValueError(
            f"cdist: out must be float32 or float64 of shape {shape}, not {dtype} of {out.shape}"
        )
    for name in ("w", "V", "VI"):
        if kwargs.get(name) is not None:
            kwargs[name] = given = as_array("cdist", kwargs[name], a.device).astype(dtype)
            if given.shape != a.shape[1:] * (1 + (name == "VI")) or (
                name == "w" and xp.any(given < 0)
            ):
                raise ValueError(
                    f"cdist: {name} of shape {given.shape} does not suit rows of "
                    f"{a.shape[1]}, or is negative"
                )
    found = function(
        a.astype(dtype, copy=False)[:, None], b.astype(dtype, copy=False)[None], **kwargs
    )
    return into("cdist", out, found.astype(dtype, copy=False))


def pdist(
    X: Any, metric: str = "euclidean", *, out: ROCArray | None = None, **kwargs: Any
) -> ROCArray:
    """The distances of all pairs of rows: what `cdist(X, X)` has above its diagonal."""
    x = as_array("pdist", X)
    if x.ndim != 2:
        raise ValueError(f"pdist: it takes a matrix with a point in each row, not shape {x.shape}")
    require_real("pdist", "X", x)
    count, dtype = len(x), xp.float64 if out is None else as_out("pdist", out).dtype
    # These estimates count each point once, where `cdist` would count it twice.
    if str(metric).lower() == "seuclidean" and kwargs.get("V") is None:
        kwargs["V"] = x.astype(dtype).var(0, ddof=1)
    if str(metric).lower() == "mahalanobis" and kwargs.get("VI") is None:
        kwargs["VI"] = _precision("pdist", x.astype(dtype))
    square = cdist(x, x, metric, out=xp.empty_like(x, dtype, "C", shape=(count, count)), **kwargs)
    return into("pdist", out, square[xp.triu_indices(count, 1, device=x.device)])


__getattr__ = refusal("spatial.distance")


def __dir__() -> list[str]:
    return __all__
