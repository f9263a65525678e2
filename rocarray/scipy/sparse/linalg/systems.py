"""Krylov methods for A x = b. Each gives x and `info`, which is 0 if it has converged.

Vectors stay on the device. The host reads only the few numbers that steer the iteration.
"""

from __future__ import annotations

import functools
import itertools
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

import rocarray as xp
from rocarray.core import policy
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array
from rocarray.runtime import tracing
from rocarray.scipy.lacking import lacking
from rocarray.scipy.sparse.linalg.operators import (
    aslinearoperator,
    for_many_products,
    length,
    matrix_of,
    start_vector,
    working_dtype,
)
from rocarray.transforms.autodiff.rules import refusal

_Callback = Callable[[Any], object] | None
#: `cg` runs at least this many steps ahead of the host. After convergence they change nothing.
_STEPS_AHEAD = 4
#: A wait for the device costs about this many steps of a system that is just large, and at most.
_WAIT_STEPS, _MAX_WAIT_STEPS = 4, 8
_SAFE_EXPONENT = 20
_Solver = TypeVar("_Solver", bound=Callable[..., tuple[ROCArray, int]])


class _System(NamedTuple):
    A: Callable[[ROCArray], ROCArray]
    M: Callable[[ROCArray], ROCArray]
    b: ROCArray
    x: ROCArray
    #: The residual's length that counts as converged, and b's own.
    goal: float
    size: float
    eps: float
    #: Whether A and M are matrices, so that nobody sees how often they are applied.
    is_plain: bool


def _system(name: str, A: Any, b: Any, x0: Any, M: Any, rtol: float, atol: Any) -> _System:
    A, M = for_many_products(A), None if M is None else for_many_products(M)
    if A.shape[0] != A.shape[1] or (M is not None and M.shape != A.shape):
        raise ValueError(
            f"{name}: A must be square, and M of its shape; they have {A.shape} and {M and M.shape}"
        )
    atol = atol.item() if type(atol) is ROCArray and not atol.ndim else atol
    if not isinstance(atol, numbers.Real) or atol < 0:
        raise ValueError(f"{name}: atol must be a real number that is not negative, not {atol!r}")
    b = start_vector(name, "b", b, A, A.shape[0])
    b = b.astype(working_dtype(A.dtype, b.dtype))

    def precondition(x: ROCArray) -> ROCArray:
        z = x if M is None else M.matvec(x)
        # A preconditioner in double precision does not widen the answer.
        return z.astype(x.dtype, copy=False) if z.dtype.kind == x.dtype.kind else z

    if x0 is None:
        x = xp.zeros_like(b)
    else:
        x = (
            precondition(b)
            if isinstance(x0, str) and x0 == "Mb"
            else start_vector(name, "x0", x0, A, b.size)
        )
    size, eps = length(b), float(xp.finfo(b.dtype).eps)
    goal = max(float(atol), rtol * size)
    is_plain = all(each is None or matrix_of(each) is not None for each in (A, M))
    return _System(A.matvec, precondition, b, x.astype(b.dtype), goal, size, eps, is_plain)


def _in_range(solver: _Solver) -> _Solver:
    """Scales a huge or a tiny b, exactly, since the squares in its length would leave the range."""

    @functools.wraps(solver)
    def solve(A: Any, b: Any, x0: Any = None, **options: Any) -> tuple[ROCArray, int]:
        A = aslinearoperator(A)
        b = as_array(solver.__name__, b, getattr(matrix_of(A), "device", None))
        if tracing.is_followed(b):
            raise refusal(f"{solver.__name__}'s b", "wrap the solve in custom_vjp, and solve again")
        if not (largest := float(abs(b).max(initial=0))) < math.inf:
            raise ValueError(f"{solver.__name__}: b holds NaN or infinity")
        if abs(exponent := math.frexp(largest)[1]) <= _SAFE_EXPONENT:
            return solver(A, b, x0, **options)
        if has_start := not (x0 is None or isinstance(x0, str)):
            # The first residual may be far longer than b, and both must stay in range.
            x0 = start_vector(solver.__name__, "x0", x0, A, A.shape[1]).to_device(b.device)
            first = math.frexp(float(abs(A.matvec(x0)).max(initial=largest)))[1]
            exponent = (exponent + first) // 2
        unit, callback = 2.0 ** (exponent - 1), options.get("callback")
        if "atol" in options:
            options["atol"] = options["atol"] / unit
        if callback:
            options["callback"] = lambda x: callback(x * unit if type(x) is ROCArray else x)
        x, info = solver(A, b / unit, x0 / unit if has_start else x0, **options)
        return x * unit, info

    return cast(_Solver, solve)


def _limit(maxiter: int | None, default: int) -> int:
    return default if maxiter is None else maxiter


@_in_range
def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
) -> tuple[ROCArray, int]:
    """Conjugate gradients, for a Hermitian positive definite A. `info` is `maxiter` on failure."""
    s = _system("cg", A, b, x0, M, rtol, atol)
    if not s.size:
        return s.b, 0

    def advance(count: int, *state: ROCArray) -> tuple[ROCArray, ...]:
        x, r, p, previous, squares = state
        for _ in range(count):
            is_done, z = xp.sqrt(squares) <= s.goal, s.M(r)
            rho = squares if M is None else xp.vecdot(r, z)
            q = s.A(p := z + xp.where(is_done, 0, rho / previous) * p)
            alpha = xp.where(is_done, 0, rho / xp.vecdot(p, q))
            x, r, previous = x + alpha * p, r - alpha * q, rho
            xp.evaluate(x, squares := xp.vecdot(r, r).real)
        return x, r, p, previous, squares

    r = s.b if x0 is None else s.b - s.A(s.x)
    squares = xp.vecdot(r, r).real
    state: tuple[ROCArray, ...] = (s.x, r, xp.zeros_like(r), squares, squares)
    limit, runs_ahead = _limit(maxiter, 10 * r.size), s.is_plain and not callback
    large = policy.LARGE[r.device.target.serial]
    wait = min(_MAX_WAIT_STEPS, _WAIT_STEPS * large / r.size)
    recorded = 2 if r.size >= large else 4  # enough for a replay to outlast its call
    replayed, step = xp.jit(advance), 0
    while not xp.sqrt(state[-1]) <= s.goal:
        if step >= limit:
            return state[0], limit
        # This length loses least to the waits and to the steps after convergence together.
        ahead = max(_STEPS_AHEAD, int(math.sqrt(4 * wait * step))) if runs_ahead else 1
        count = min(ahead, limit - step)
        if step and count >= recorded:
            count -= count % recorded
            for _ in range(count // recorded):
                state = replayed(recorded, *state)
        else:
            state = advance(count, *state)
        step += count
        if callback:
            callback(state[0])
    return state[0], 0


@_in_range
def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
) -> tuple[ROCArray, int]:
    """Van der Vorst's stabilized biconjugate gradients. `info` is negative after a breakdown."""
    s = _system("bicgstab", A, b, x0, M, rtol, atol)
    if not s.size:
        return s.b, 0
    x, limit = s.x, _limit(maxiter, 10 * s.b.size)
    shadow = r = s.b if x0 is None else s.b - s.A(x)
    p = v = xp.zeros_like(r)
    previous = alpha = omega = 1.0
    for step in itertools.count():
        squares, rho = xp.stack([xp.vecdot(r, r), xp.vecdot(shadow, r)]).tolist()
        if math.sqrt(squares.real) <= s.goal or step >= limit:
            return x, 0 if math.sqrt(squares.real) <= s.goal else limit
        if not rho or not omega:
            return x, -11 if rho else -10
        p = r + rho / previous * (alpha / omega) * (p - omega * v)
        v = s.A(direction := s.M(p))
        if not (along := xp.vecdot(shadow, v).item()):
            return x, -11
        alpha, previous = rho / along, rho
        x, r = x + alpha * direction, r - alpha * v
        if length(r) > s.goal:
            t = s.A(direction := s.M(r))
            above, below = xp.stack([xp.vecdot(t, r), xp.vecdot(t, t)]).tolist()
            omega = above / below if below else 0.0
            x, r = x + omega * direction, r - omega * t
        if callback:
            callback(x)
    raise AssertionError


def orthogonalized(w: ROCArray, basis: ROCArray) -> tuple[ROCArray, Any]:
    """w without its parts along the rows of `basis`; and on the host, those parts and its length.

    Two rounds of classical Gram-Schmidt are as exact as the modified one, in few calls.
    """
    parts = xp.vecdot(basis, w)
    w = w - parts @ basis
    again = xp.vecdot(basis, w)
    w = w - again @ basis
    return w, xp.append(parts + again, xp.linalg.norm(w)).get()


def _cycle(
    s: _System, r: ROCArray, basis: ROCArray, report: Callable[[float], bool], drop: float
) -> tuple[ROCArray, bool]:
    """One restart of GMRES: the change to x, and whether the Krylov space has run out."""
    size = length(z := s.M(r))
    basis[0], most = z / size, len(basis) - 1
    # `turn` holds the rotations so far, which make the Hessenberg matrix the `triangle`.
    triangle, turn = np.zeros((most, most), complex), np.eye(most + 1, dtype=complex)
    for k in range(most):
        w, column = orthogonalized(s.M(s.A(basis[k])), basis[: k + 1])
        rest, is_spent = abs(column[-1]), not abs(column[-1]) > s.eps * np.linalg.norm(column)
        triangle[: k + 1, k] = turn[: k + 1, : k + 1] @ column[:-1]
        top = triangle[k, k]
        if radius := math.hypot(abs(top), rest):
            turn[k : k + 2] = (
                np.array([[np.conj(top), rest], [-rest, top]]) / radius @ turn[k : k + 2]
            )
        triangle[k, k], left = radius, abs(turn[k + 1, 0]) * size
        if report(left) or is_spent or left <= drop * size:
            break
        basis[k + 1] = w / rest.item()
    count = k + bool(radius)
    weights = np.linalg.solve(triangle[:count, :count], turn[:count, 0] * size)
    weights = weights if basis.dtype.kind == "c" else weights.real
    return weights.astype(basis.dtype) @ basis[:count], bool(is_spent)


@_in_range
def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
    callback_type: str | None = None,
) -> tuple[ROCArray, int]:
    """Restarted GMRES, preconditioned on the left. `maxiter` counts restarts.

    `callback` gets x after each restart for "x", and the relative preconditioned residual after
    each step for "pr_norm". "legacy", the default, is the latter, with `maxiter` counting steps.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise ValueError(
            f"gmres: callback_type must be 'x', 'pr_norm' or 'legacy', not {callback_type!r}"
        )
    s = _system("gmres", A, b, x0, M, rtol, atol)
    if not s.size:
        return s.b, 0
    x, limit, steps = s.x, _limit(maxiter, 10 * s.b.size), 0
    most_steps = limit if callback and callback_type in (None, "legacy") else math.inf
    basis = xp.empty_like(x, shape=(min(_limit(restart, 20), x.size) + 1, x.size))

    def report(residual: float) -> bool:
        nonlocal steps
        steps += 1
        if callback and callback_type != "x":
            callback(residual / s.size)
        return steps >= most_steps

    r, is_spent = s.b if x0 is None else s.b - s.A(x), False
    for cycle in itertools.count():
        residual = length(r)
        if not residual > s.goal or is_spent or cycle >= limit or steps >= most_steps:
            break
        # The preconditioned residual is asked to drop as far as the true one must.
        change, is_spent = _cycle(
            s, r, basis, report, s.goal / residual / (1 + bool(cycle and M is not None))
        )
        x = x + change
        r = s.b - s.A(x)
        if callback and callback_type == "x":
            callback(x)
    return x, 0 if residual <= s.goal else limit


@_in_range
def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
    show: bool = False,
    check: bool = False,
) -> tuple[ROCArray, int]:
    """Paige and Saunders's method for (A - shift I) x = b, with any Hermitian A.

    As SciPy's, it stops when |r| <= rtol |A| |x|, or |A r| <= rtol |A| |r|.
    """
    if show:
        raise lacking("minres", "show")
    s = _system("minres", A, b, x0, M, rtol, 0.0)
    x, limit = s.x, _limit(maxiter, 5 * s.b.size)
    if not s.size:
        return s.b, 0
    for name, apply in (("matrix", s.A), ("preconditioner", s.M)) if check else ():
        w = apply(s.b)
        first, second = xp.vecdot(w, w).item(), xp.vecdot(s.b, apply(w)).item()
        if abs(first - second) > (abs(first) + s.eps) * s.eps ** (1 / 3):
            raise ValueError(f"minres: it was given a non-symmetric {name}")

    def measured(r: ROCArray) -> tuple[ROCArray, float]:
        if (square := float(xp.vecdot(r, z := s.M(r)).real)) < 0:
            raise ValueError(
                "minres: the preconditioner is indefinite, or the matrix non-symmetric"
            )
        return z, math.sqrt(square)

    r = s.b if x0 is None else s.b - (s.A(x) - shift * x)
    z, beta = measured(r)
    before, w, older = xp.zeros_like(x), xp.zeros_like(x), xp.zeros_like(x)
    start, residual, squares, pivots = beta, beta, 0.0, (math.inf, 0.0)
    cosine, sine, above, far = -1.0, 0.0, 0.0, 0.0
    for step in range(limit if beta else 0):
        # A step of Lanczos, and then the rotation that keeps its tridiagonal matrix triangular.
        v = z / beta
        y = s.A(v) - shift * v - beta * before
        alpha = float(xp.vecdot(v, y).real)
        before, r, last = r / beta, y - alpha / beta * r, beta
        z, beta = measured(r)
        # They estimate A's norm, to which the first `last`, the residual's, does not belong.
        squares += alpha**2 + (last**2 if step else 0) + beta**2
        near, diagonal = cosine * above + sine * alpha, sine * above - cosine * alpha
        farthest, far, above = far, sine * beta, -cosine * beta
        pivot = max(math.hypot(diagonal, beta), s.eps * math.sqrt(squares))
        cosine, sine, pivots = (
            diagonal / pivot,
            beta / pivot,
            (min(pivots[0], pivot), max(pivots[1], pivot)),
        )
        older, w = w, (v - farthest * older - near * w) / pivot
        x, residual = x + cosine * residual * w, sine * residual
        if callback:
            callback(x)
        size, least = math.sqrt(squares), max(rtol, 2**-53)
        reach = size * length(x)
        is_solved = residual <= least * reach or math.hypot(diagonal, above) <= least * size
        if is_solved or not beta or reach * s.eps >= start or pivots[1] * s.eps >= 0.1 * pivots[0]:
            return x, 0
    return x, limit if start else 0
