"""Writes kernels/include/special_tables.h: `python -m tests.special_tables`.

Each table is a function's Chebyshev series on an interval, cut off at the precision of float32 or
of float64, and rewritten in powers of a variable that runs from -1 to 1.
"""

import textwrap

import mpmath as mp
import numpy as np

from rocarray.backends.source import KERNELS

PATH = KERNELS / "include" / "special_tables.h"
NODES = 64
UNITS = {np.float32: 2.0**-27, np.float64: 2.0**-56}
TEMME_ORDERS = 6


def erfcx_times_line(t):
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.erfc(x) * mp.exp(x * x)


def erfinv_over_x(w):
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfinv_tail(u):
    w = mp.exp(u)
    log_rest = -w - mp.log(1 + mp.sqrt(-mp.expm1(-w)))
    return mp.findroot(lambda z: mp.log(mp.erfc(z)) - log_rest, mp.sqrt(w)) / mp.sqrt(w)


def bessel(order, x):
    return mp.besseli(order, x) * mp.exp(-x)


def stirling_error(s):
    a = 1 / mp.sqrt(s)
    return a * (mp.loggamma(a + 1) - (a + 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)


def fits():
    """The name, the meaning, the function and the interval."""
    root = mp.findroot(mp.digamma, 1.46)
    return [
        ("erfcx", "(1 + 2x) erfcx(x), of (x - 3) / (x + 3)", erfcx_times_line, -1, 1),
        ("erfinv", "erfinv(x) / x, of w = -log(1 - x^2)", erfinv_over_x, 0, 6),
        ("erfinv_tail", "erfinv(x) / sqrt(w), of log(w)", erfinv_tail, 1.75, 6.75),
        ("digamma", "digamma(x) / (x - its root)", lambda x: mp.digamma(x) / (x - root), 1, 2),
        ("lgamma1p", "lgamma(1 + x) / x", lambda x: mp.loggamma(1 + x) / x, 0, 1),
        (
            "stirling",
            "a times the error of Stirling's log(a!), of 1 / a^2",
            stirling_error,
            0,
            1 / 16,
        ),
        ("i0", "i0(x), of x^2", lambda s: mp.besseli(0, mp.sqrt(s)), 0, 4),
        ("i1", "i1(x) / x, of x^2", lambda s: mp.besseli(1, mp.sqrt(s)) / mp.sqrt(s), 0, 4),
        ("i0_middle", "i0e(x)", lambda x: bessel(0, x), 2, 10),
        ("i1_middle", "i1e(x)", lambda x: bessel(1, x), 2, 10),
        ("i0_tail", "i0e(x) sqrt(x), of 8 / x", lambda s: bessel(0, 8 / s) * mp.sqrt(8 / s), 0, 1),
        ("i1_tail", "i1e(x) sqrt(x), of 8 / x", lambda s: bessel(1, 8 / s) * mp.sqrt(8 / s), 0, 1),
    ]


def temme_terms():
    """The c_k(eta) of DLMF 8.12.8 to 8.12.10, as Taylor series: lists of coefficients."""
    length = 40
    # mu = lambda - 1 solves mu mu' = eta (1 + mu).
    mu = [mp.mpf(0), mp.mpf(1)]
    for n in range(2, length + 2):
        inner = sum(k * mu[k] * mu[n + 1 - k] for k in range(2, n))
        mu.append((mu[n - 1] - inner) / (n + 1))
    eta_over_mu = [mp.mpf(1)]
    for n in range(1, length):
        eta_over_mu.append(-sum(mu[k + 1] * eta_over_mu[n - k] for k in range(1, n + 1)))
    terms = [eta_over_mu[1:]]
    while len(terms) < TEMME_ORDERS:  # the multiple of 1 / mu is the one that cancels the pole
        last = terms[-1]
        terms.append(
            [(n + 2) * last[n + 2] - last[1] * eta_over_mu[n + 1] for n in range(len(last) - 2)]
        )
    return terms


def chebyshev(function, low, high):
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [function((high + low + (high - low) * mp.cos(angle)) / 2) for angle in angles]
    series = [
        mp.fdot(values, [mp.cos(n * angle) for angle in angles]) * (2 if n else 1) / NODES
        for n in range(NODES)
    ]
    return series, min(map(abs, values))


def powers(series, negligible):
    """The coefficients, highest power first, of the terms that matter."""
    count = max((n + 1 for n, term in enumerate(series) if abs(term) > negligible), default=1)
    assert count < len(series) - 8, "the series has not converged"
    return np.polynomial.chebyshev.cheb2poly(np.array(series[:count], object))[::-1]


def numbers(coefficients, dtype, indent):
    suffix = "f" if dtype is np.float32 else ""
    text = ", ".join(np.format_float_scientific(dtype(float(c))) + suffix for c in coefficients)
    return textwrap.fill(text, 98, initial_indent=indent, subsequent_indent=indent)


def table(name, meaning, low, high, series, size):
    variable = f"fused(x, T({2 / (high - low)!r}), T({(low + high) / (low - high) + 0!r}))"
    single, double = (
        f"return polynomial(t,\n{numbers(powers(series, unit * size), dtype, ' ' * 6)});"
        for dtype, unit in UNITS.items()
    )
    return (
        f"// {meaning}, from {low} to {high}.\n"
        f"template <class T> RA_DEVICE T fit_{name}(T x) {{\n  const T t = {variable};\n"
        f"  if constexpr (is_same<T, f32>) {single}\n  else {double}\n}}\n"
    )


def header():
    with mp.workdps(60):
        tables = [table(*fit[:2], *fit[3:], *chebyshev(*fit[2:])) for fit in fits()]
        for order, term in enumerate(temme_terms()):
            series, _ = chebyshev(lambda eta, term=term: mp.polyval(term[::-1], eta), -0.4, 0.4)
            meaning = f"Temme's c{order}(eta), as precise as a > 200 needs it"
            tables.append(table(f"temme{order}", meaning, -0.4, 0.4, series, 200**order))
    return (
        "// Generated by `python -m tests.special_tables`: polynomials for special.h.\n\n"
        '#include "polynomial.h"\n\nnamespace ra {\n' + "\n".join(tables) + "}  // namespace ra\n"
    )


if __name__ == "__main__":
    PATH.write_text(header())
