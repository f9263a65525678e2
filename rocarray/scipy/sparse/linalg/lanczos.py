"""A few eigenpairs of a Hermitian operator, by Lanczos's method with thick restarts (Wu and Simon).

Pairs that have converged are locked, and the search goes on in what is orthogonal to them. So a
huge eigenvalue does not drown the others in its rounding, and a last search from a new random
vector finds the copies of a multiple one, of which a Krylov space holds only the first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.scipy.sparse.linalg.operators import length
from rocarray.scipy.sparse.linalg.systems import orthogonalized

#: For each `which`, a key by which the wanted values come first.
KEYS: dict[str, Callable[[Any], Any]] = {
    "LM": lambda values: -abs(values),
    "SM": abs,
    "LA": lambda values: -values,
    "SA": lambda values: values,
}
#: Values this many times all the others are locked, wanted or not.
_DOMINANCE = 100
#: The last search ends when its best residual is this share of the distance to the wanted values.
_SHARE_OF_GAP = 1e-3


class Search:
    def __init__(
        self,
        name: str,
        product: Callable[[ROCArray], ROCArray],
        start: ROCArray,
        rng: Any,
        size: int,
        restarts: int,
        tol: float,
    ) -> None:
        self._name, self._product, self._start, self._rng = name, product, start, rng
        self._size, self._restarts, self._tol = size, restarts, tol
        self._eps = float(xp.finfo(start.dtype).eps)
        #: The locked pairs, with the vectors as rows.
        self.values, self.vectors = np.zeros(0), xp.zeros_like(start, shape=(0, start.size))

    def find(self, key: Callable[[Any], Any], k: int) -> bool:
        """Lock pairs until the k best are among them. False if the restarts run out."""
        wanted = k
        while len(self.values) < self._start.size:
            bar = None if wanted else np.sort(key(self.values))[k - 1]
            outcome = self._run(key, wanted or 1, bar)
            if outcome in ("failed", "none is better"):
                return outcome != "failed"
            wanted = wanted if outcome == "dominant" else 0
        return True

    def _fresh(self, basis: ROCArray) -> ROCArray:
        return orthogonalized(self._rng.standard_normal(basis.shape[1]).astype(basis.dtype), basis)[
            0
        ]

    def _extend(self, basis: ROCArray, projected: Any, kept: int) -> float:
        """Fill the basis after its locked and kept rows. Gives the length of the last remainder."""
        first, rest = len(self.values), 0.0
        for j in range(kept, len(projected)):
            known = basis[: first + j + 1]
            w, column = orthogonalized(
                self._product(known[-1]).astype(basis.dtype, copy=False), known
            )
            if not np.isfinite(column).all():
                raise ValueError(f"{self._name}: a product with the matrix holds NaN or infinity")
            # Its other parts are known or are rounding, which would keep residuals from falling.
            projected[j, j], rest = column[-2].real, float(abs(column[-1]))
            if rest < 1e3 * self._eps * np.linalg.norm(column):
                w, rest = _cleaned(w, rest, known)
            if rest <= self._eps * np.linalg.norm(column[first:]) or len(known) == basis.shape[1]:
                w, rest = self._fresh(known), 0.0  # the space is invariant, so go on elsewhere
            basis[len(known)] = w / (rest or length(w) or 1)
            projected[j, j + 1 : j + 2] = rest
        return rest

    def _run(self, key: Callable[[Any], Any], count: int, bar: float | None) -> str:
        """Look for the best pairs that are not locked; with a `bar`, only if they are below it."""
        first, dtype = len(self.values), self._start.dtype
        size = min(self._size, self._start.size - first)
        w = self._fresh(self.vectors) if first else self._start
        basis = xp.concat([self.vectors, xp.zeros_like(w, shape=(size + 1, w.size))])
        basis[first], active = w / length(w), basis[first:]
        projected, kept = np.zeros((size, size)), 0
        for left in reversed(range(self._restarts)):
            rest = self._extend(basis, projected, kept)
            values, turn = np.linalg.eigh(projected, "U")
            residuals, noise = rest * abs(turn[-1]), self._eps * abs(values).max()
            is_found = residuals <= np.maximum(self._tol * abs(values), noise)
            order = np.argsort(key(values), kind="stable")
            outcome, chosen = "", order[:count]
            if len(huge := _dominant(values, is_found)):
                outcome, chosen = "dominant", huge
            elif bar is not None:
                gap, slack = key(values[order[0]]) - bar, max(self._tol * abs(bar), 10 * noise)
                if (is_found[order[0]] and gap > -slack) or residuals[
                    order[0]
                ] < _SHARE_OF_GAP * gap:
                    return "none is better"
            if outcome or is_found[chosen].all() or not left:
                locked = chosen[is_found[chosen]]
                self.values = np.append(self.values, values[locked])
                self.vectors = xp.concat(
                    [self.vectors, turn[:, locked].T.astype(dtype) @ active[:size]]
                )
                return outcome or ("found" if len(locked) == len(chosen) else "failed")
            kept = count + (size - count) // 2
            active[:kept], active[kept] = (
                turn[:, order[:kept]].T.astype(dtype) @ active[:size],
                active[size],
            )
            projected[...] = 0
            projected[range(kept), range(kept)] = values[order[:kept]]
            projected[:kept, kept] = rest * turn[-1, order[:kept]]
        return "failed"


def _cleaned(w: ROCArray, size: float, basis: ROCArray) -> tuple[ROCArray, float]:
    """What is left after heavy cancellation may be rounding that lies along the basis still."""
    for _ in range(3):
        w, column = orthogonalized(w, basis)
        size, before = float(abs(column[-1])), size
        if size > before / 2:
            return w, size
    return w, 0.0


def _dominant(values: Any, is_found: Any) -> Any:
    """The places of a few converged values that dwarf all the others."""
    order = np.argsort(-abs(values))
    sizes, is_ready = abs(values[order]), np.logical_and.accumulate(is_found[order])
    ends = np.flatnonzero((sizes[:-1] > _DOMINANCE * sizes[1:]) & is_ready[:-1])
    return order[: ends[0] + 1] if len(ends) and 2 * ends[0] < len(values) else order[:0]
