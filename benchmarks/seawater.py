"""A long formula with many shared parts: the stability of seawater, by the 1980 equation of state.

It has 364 operations and 68 different numbers. The coefficients are UNESCO's. Salinity is in
practical units, temperature in degrees Celsius and pressure in decibars.
"""

from __future__ import annotations

import math
from typing import Any

GRAVITY = 9.81


class Varying:
    """A quantity, and its change for each metre of depth."""

    __slots__ = ("slope", "value")

    def __init__(self, value: Any, slope: Any) -> None:
        self.value, self.slope = value, slope

    def __add__(self, other: Any) -> Varying:
        if type(other) is Varying:
            return Varying(self.value + other.value, self.slope + other.slope)
        return Varying(self.value + other, self.slope)

    def __mul__(self, other: Any) -> Varying:
        if type(other) is Varying:
            slope = self.slope * other.value + self.value * other.slope
            return Varying(self.value * other.value, slope)
        return Varying(self.value * other, self.slope * other)

    def __truediv__(self, other: Varying) -> Varying:
        quotient = self.value / other.value
        return Varying(quotient, (self.slope - quotient * other.slope) / other.value)


def polynomial(x: Any, *coefficients: float) -> Any:
    """The constant term comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def lapse_rate(s: Any, t: Any, p: Any) -> Any:
    """How much a parcel warms for each decibar that it sinks."""
    excess = s - 35
    surface = polynomial(t, 3.5803e-5, 8.5258e-6, -6.836e-8, 6.6228e-10)
    surface = surface + polynomial(t, 1.8932e-6, -4.2393e-8) * excess
    linear = polynomial(t, 1.8741e-8, -6.7795e-10, 8.733e-12, -5.4481e-14)
    linear = linear + polynomial(t, -1.1351e-10, 2.7759e-12) * excess
    return surface + (linear + polynomial(t, -4.6206e-13, 1.8676e-14, -2.1687e-16) * p) * p


def potential_temperature(s: Any, t: Any, p: Any, reference: Any) -> Any:
    """The temperature of a parcel moved to the pressure `reference`, by one Runge-Kutta step."""
    root, step = math.sqrt(2), reference - p
    middle = p + 0.5 * step
    carried = step * lapse_rate(s, t, p)
    t = t + 0.5 * carried
    for signed in (-root, root):
        change = step * lapse_rate(s, t, middle)
        t = t + (1 + signed / 2) * (change - carried)
        carried = (2 + signed) * change - (2 + 1.5 * signed) * carried
    return t + (step * lapse_rate(s, t, reference) - 2 * carried) / 6


def density(s: Varying, root_s: Varying, t: Varying, p: Any) -> Varying:
    """In kg/m^3."""
    bars = p * 0.1
    water = polynomial(
        t, 999.842594, 6.793952e-2, -9.095290e-3, 1.001685e-4, -1.120083e-6, 6.536332e-9
    )
    salt = polynomial(t, 0.824493, -4.0899e-3, 7.6438e-5, -8.2467e-7, 5.3875e-9)
    salt = salt + polynomial(t, -5.72466e-3, 1.0227e-4, -1.6546e-6) * root_s + s * 4.8314e-4
    # The bulk modulus is a quadratic in pressure.
    constant = polynomial(t, 54.6746, -0.603459, 1.09987e-2, -6.1670e-5)
    constant = (constant + polynomial(t, 7.944e-2, 1.6483e-2, -5.3009e-4) * root_s) * s
    constant = constant + polynomial(t, 19652.21, 148.4206, -2.327105, 1.360477e-2, -5.155288e-5)
    linear = (polynomial(t, 2.2838e-3, -1.0981e-5, -1.6078e-6) + root_s * 1.91075e-4) * s
    linear = linear + polynomial(t, 3.239908, 1.43713e-3, 1.16092e-4, -5.77905e-7)
    square = polynomial(t, -9.9348e-7, 2.0816e-8, 9.1697e-10) * s
    square = square + polynomial(t, 8.50935e-5, -6.12293e-6, 5.2787e-8)
    modulus = constant + (linear + square * bars) * bars
    found: Varying = (water + salt * s) * modulus / (modulus + -bars)
    return found


def stability(xp: Any, s: Any, t: Any, p: Any, s_slope: Any, t_slope: Any, level: Any) -> Any:
    """The squared buoyancy frequency of water moved to the pressure `level`."""
    root = xp.sqrt(s)
    moved = Varying(potential_temperature(s, t, p, level), t_slope - lapse_rate(s, t, p))
    found = density(Varying(s, s_slope), Varying(root, 0.5 * s_slope / root), moved, level)
    return GRAVITY * found.slope / found.value
