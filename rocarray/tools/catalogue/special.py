"""Cases for special.h and special_integrals.h."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rocarray.tools.case import Case, Data


def _special(xp: Any, x: Any) -> Any:
    return xp.special.ndtri(xp.special.ndtr(x)), xp.special.gammaln(x), xp.special.erf(x)


def _special_reference(np: Any, x: Any) -> Any:
    return x, np.vectorize(math.lgamma)(x), np.vectorize(math.erf)(x)


def _integrals(xp: Any, x: Any) -> Any:
    return xp.special.gammaincc(3, x), xp.special.stdtr(2, x)


def _integrals_reference(np: Any, x: Any) -> Any:
    """At these parameters both are elementary."""
    return np.exp(-x) * (1 + x + x * x / 2), 0.5 + x / (2 * np.sqrt(2 + x * x))


def _slopes(xp: Any, x: Any) -> Any:
    return xp.grad(lambda x: (xp.special.digamma(x) + xp.special.exprel(x)).sum())(x)


def _slopes_reference(np: Any, x: Any) -> Any:
    """The derivative of digamma is a sum, whose tail is nearly an integral."""
    terms = 1 / (x[:, None] + np.arange(4096)) ** 2
    return terms.sum(1) + 1 / (x + 4095.5) + (x * np.exp(x) - np.expm1(x)) / x**2


def cases() -> Iterator[Case]:
    yield Case("special slopes", (Data((300,), low=0.1, high=9),), _slopes, _slopes_reference, 32)
    yield Case(
        "special functions", (Data((300,), low=0.1, high=1),), _special, _special_reference, 32
    )
    yield Case(
        "special integrals", (Data((300,), low=0, high=9),), _integrals, _integrals_reference, 32
    )
