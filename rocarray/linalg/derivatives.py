"""The derivatives of the factorizations. Half precision is taken through them in float32."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from rocarray.core.array import ROCArray
from rocarray.core.primitive import Primitive
from rocarray.functions import elementwise, reductions
from rocarray.functions.creation import eye, tril, triu, zeros_like
from rocarray.functions.gathering import take_along_axis
from rocarray.functions.joining import concat
from rocarray.functions.selection import where
from rocarray.ir import dtypes
from rocarray.linalg.factor_primitives import CHOLESKY, DET, INV, QR, RAW_QR, SLOGDET, SOLVE
from rocarray.linalg.factors import det, inv, solve
from rocarray.linalg.spectra import eig, eigh, svd
from rocarray.linalg.spectral_primitives import EIG, EIGH, SVD
from rocarray.runtime import tracing
from rocarray.transforms.autodiff.rules import (
    Gradient,
    Keeps,
    Pullback,
    Step,
    derivative,
    no_derivative,
    refusal,
)

no_derivative("Use mode 'reduced' instead", RAW_QR)


def _wide(x: ROCArray | None) -> ROCArray | None:
    return x.astype(dtypes.float32) if x is not None and dtypes.is_half(x.dtype) else x


def _rule(
    primitive: Primitive, keeps: Keeps = (), results: Collection[int] = (0, 1, 2)
) -> Callable[[Pullback], Pullback]:
    def define(pullback: Pullback) -> Pullback:
        def widened(step: Step, *given: ROCArray | None) -> list[Gradient]:
            arrays, made = ([*map(_wide, part)] for part in (step.arrays, step.results))
            return [*pullback(step._replace(arrays=arrays, results=made), *map(_wide, given))]

        return derivative(primitive, keeps=keeps, results=results)(widened)

    return define


def _h(x: ROCArray) -> ROCArray:
    return x.mT.conj()


def _identity(like: ROCArray) -> ROCArray:
    return eye(like.shape[-1], dtype=dtypes.bool_, device=like.device)


def _from_lower(g: ROCArray) -> ROCArray:
    """From the gradient of a Hermitian matrix, that of the lower triangle that stood for it."""
    return where(_identity(g), g.real, tril(g + _h(g)))


def _over_adjoint(b: ROCArray, a: ROCArray) -> ROCArray:
    """b times the inverse of a's adjoint."""
    return _h(solve(a, _h(b)))


def _over(x: ROCArray, gaps: ROCArray) -> ROCArray:
    """x / gaps, off the diagonal. The vectors of equal values have no derivative, and give NaN."""
    return x / where(_identity(gaps), 1, gaps)


def _gaps(values: ROCArray) -> ROCArray:
    return values[..., None, :] - values[..., None]


def _or_zeros(g: ROCArray | None, like: ROCArray) -> ROCArray:
    return zeros_like(like) if g is None else g


@_rule(SOLVE, keeps=(0,))
def _solve(step: Step, g: ROCArray) -> list[Gradient]:
    of_b = solve(_h(step.arrays[0]), g)
    return [-of_b @ _h(step.results[0]) if step.wanted[0] else None, of_b]


@_rule(INV)
def _inv(step: Step, g: ROCArray) -> list[Gradient]:
    adjoint = _h(step.results[0])
    return [-(adjoint @ g @ adjoint)]


@_rule(DET, keeps=(0,))
def _det(step: Step, g: ROCArray) -> list[Gradient]:
    (x,), (y,) = step.arrays, step.results
    is_regular = reductions.all(elementwise.isfinite(1 / y))
    if x.device.current.queue.capture is not None or is_regular:
        return [(g * y.conj())[..., None, None] * _h(inv(x))]
    if tracing.is_followed(x):
        raise refusal("the gradient of det, for a singular matrix,", "Use slogdet on regular ones")
    # The cofactors, from the products of all but one of the singular values.
    u, s, vh = svd(x)
    others = reductions.prod(where(_identity(x), 1, s[..., None, :]), axis=-1)
    return [(g * (det(u) * det(vh)).conj())[..., None, None] * ((u * others[..., None, :]) @ vh)]


@_rule(SLOGDET, keeps=(0,), results=(0,))
def _slogdet(step: Step, of_sign: ROCArray | None, of_logarithm: ROCArray | None) -> list[Gradient]:
    sign = step.results[0]
    g = _or_zeros(of_logarithm, sign)
    if of_sign is not None and sign.dtype.kind == "c":
        g = g + 1j * (of_sign * sign.conj()).imag
    elif of_logarithm is None:
        return []
    return [g[..., None, None] * _h(inv(step.arrays[0]))]


@_rule(CHOLESKY)
def _cholesky(step: Step, g: ROCArray) -> list[Gradient]:
    upper = step.parameters[1]
    factor, g = (x.mT if upper else x for x in (step.results[0], g))
    inner = tril(_h(factor) @ tril(g))
    inner = where(_identity(inner), inner.real / 2, inner)
    found = _from_lower(_over_adjoint(solve(_h(factor), inner), _h(factor)))
    return [found.mT if upper else found]


@_rule(QR, keeps=(0,))
def _qr(step: Step, of_q: ROCArray | None, of_r: ROCArray | None) -> list[Gradient]:
    (x,), (q, r), (m, n) = step.arrays, step.results, step.layouts[0].shape[-2:]
    k = min(m, n)
    if q.shape[-1] > k and of_q is not None:
        raise refusal("the complete Q of a tall matrix", "Use mode 'reduced' instead")
    q, r, of_q, of_r = q[..., :k], r[..., :k, :], _or_zeros(of_q, q[..., :k]), _or_zeros(of_r, r)
    of_r = triu(of_r[..., :k, :])
    # Of a wide matrix, the columns past the square are only multiplied by Q's adjoint.
    rest = q @ of_r[..., k:] if n > k else None
    of_q = of_q + x[..., k:] @ _h(of_r[..., k:]) if n > k else of_q
    inner = r[..., :k] @ _h(of_r[..., :k]) - _h(of_q) @ q
    found = _over_adjoint(of_q + q @ _mirrored(inner), r[..., :k])
    return [found if rest is None else concat([found, rest], axis=-1)]


def _mirrored(x: ROCArray) -> ROCArray:
    """The Hermitian matrix that x's lower triangle stands for."""
    return where(_identity(x), x.real, tril(x) + _h(tril(x)))


def _unless_vectors(_wanted: object, _operation: str, vectors: int) -> tuple[int, ...]:
    return () if vectors else (0,)


@_rule(EIGH, keeps=_unless_vectors)
def _eigh(
    step: Step, of_values: ROCArray | None, of_vectors: ROCArray | None = None
) -> list[Gradient]:
    values, v = step.results if step.parameters[1] else eigh(step.arrays[0])
    spread = _or_zeros(of_values, values)[..., None, :]
    if of_vectors is None:
        return [_from_lower((v * spread) @ _h(v))]
    inner = _h(v) @ of_vectors
    inner = _unless_phase_matters("eigh", inner, inner, of_vectors)
    inner = where(_identity(inner), spread, _over((inner - _h(inner)) / 2, _gaps(values)))
    return [_from_lower(v @ inner @ _h(v))]


@_rule(EIG, keeps=_unless_vectors)
def _eig(
    step: Step, of_values: ROCArray | None, of_vectors: ROCArray | None = None
) -> list[Gradient]:
    values, v = step.results if step.parameters[1] else eig(step.arrays[0])
    if not step.parameters[1] and of_values is not None:  # the second call may order them otherwise
        distances = abs(values[..., None] - step.results[0][..., None, :])
        of_values = take_along_axis(of_values, reductions.argmin(distances, axis=-1), axis=-1)
    inner = where(_identity(v), _or_zeros(of_values, values)[..., None, :], 0)
    if of_vectors is not None:
        turned = _h(v) @ of_vectors
        turned = _unless_phase_matters("eig", turned, turned, of_vectors)
        turned = turned - _h(v) @ (v * turned.diagonal(0, -2, -1).real[..., None, :])
        inner = where(_identity(v), inner, _over(turned, _gaps(values).conj()))
    return [solve(_h(v), inner @ _h(v))]


@_rule(SVD, keeps=_unless_vectors)
def _svd(
    step: Step, of_s: ROCArray | None, of_u: ROCArray | None = None, of_vh: ROCArray | None = None
) -> list[Gradient]:
    m, n = step.layouts[0].shape[-2:]
    if step.parameters[1]:
        s, u, vh = step.results
    else:
        u, s, vh = svd(step.arrays[0], full_matrices=False)
    k, spread = min(m, n), _or_zeros(of_s, s)[..., None, :]
    for whole, rest in ((of_u, (..., slice(k, None))), (of_vh, (..., slice(k, None), slice(None)))):
        if whole is not None and whole[rest].size and reductions.any(whole[rest]):
            raise refusal("svd's vectors past the singular values", "Pass full_matrices=False")
    u, v = u[..., :k], _h(vh[..., :k, :])
    if of_u is None and of_vh is None:
        return [(u * spread) @ _h(v)]
    of_u = _or_zeros(of_u, u)[..., :k]
    of_v = zeros_like(v) if of_vh is None else _h(of_vh[..., :k, :])
    left, right, row = _h(u) @ of_u, _h(v) @ of_v, s[..., None, :]
    if left.dtype.kind == "c":
        left = _unless_phase_matters("svd", left, left + right, concat([of_u, of_v], axis=-2))
    inner = _over((left - _h(left)) * row + row.mT * (right - _h(right)), _gaps(s * s))
    if inner.dtype.kind == "c":
        spread = spread + 1j * left.diagonal(0, -2, -1).imag[..., None, :] / row
    found = u @ where(_identity(inner), spread, inner) @ _h(v)
    if m > k:
        found = found + ((of_u - u @ left) / row) @ _h(v)
    return [found + u @ _h((of_v - v @ right) / row) if n > k else found]


def _unless_phase_matters(
    operation: str, x: ROCArray, turning: ROCArray, of_vectors: ROCArray
) -> ROCArray:
    """x, unless the result depends on a vector's phase. That raises, or in a graph is NaN."""
    if turning.dtype.kind != "c":
        return x
    noise = 10 * float(dtypes.float_info(dtypes.real_of(turning.dtype)).eps) ** 0.5
    size = reductions.max(abs(of_vectors), axis=(-2, -1))[..., None]
    matters = reductions.any(abs(turning.diagonal(0, -2, -1).imag) > noise * size)
    if x.device.current.queue.capture is None and matters:
        raise ValueError(
            f"grad: the result depends on the phase of {operation}'s complex vectors, which is "
            "arbitrary; use them through abs, or together with their conjugates"
        )
    return where(matters, complex(math.nan, math.nan), x)
