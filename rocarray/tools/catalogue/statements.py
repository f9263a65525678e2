"""Cases for what the scheduler makes of whole statements, beyond one chain with one result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _prices(xp: Any, spot: Any, strike: Any, years: Any) -> tuple[Any, ...]:
    """Three results of common temporaries."""
    root = xp.sqrt(years)
    ahead = (xp.log(spot / strike) + 0.065 * years) / (0.3 * root)
    first, second = xp.tanh(ahead), xp.tanh(ahead - 0.3 * root)
    paid = strike * xp.exp(-0.02 * years)
    return spot * first - paid * second, paid * (1 - second) - spot * (1 - first), first


def _polynomial(_xp: Any, a: Any, b: Any, c: Any) -> Any:
    """240 operations and 90 numbers."""
    total = a
    for row in range(30):
        total = total * 0.5 + ((a * (row / 30) + b) * c - row / 60) * b * c
    return total


def _many_temporaries(xp: Any, a: Any, b: Any) -> Any:
    """More values are alive at once than one kernel has registers for."""
    kept = [xp.cos(a * (step / 40) + b) for step in range(40)]
    return sum(kept[1:], kept[0]) + sum(x * y for x, y in zip(kept, kept[::-1], strict=True))


def _many_inputs(_xp: Any, a: Any) -> Any:
    """A 27-point stencil."""
    shifts = slice(None, -2), slice(1, -1), slice(2, None)
    views = [a[i, j, k] for i in shifts for j in shifts for k in shifts]
    return sum(views[1:], views[0]) / 27


def _views_of_a_value(_xp: Any, a: Any, b: Any) -> Any:
    flux = a * b
    return flux[1:, 1:] - flux.T[:-1, :-1]


def _stencil_on(extents: tuple[int, ...]) -> Case:
    def stencil(_xp: Any, a: Any) -> Any:
        return 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])

    return Case(f"a general kernel of {len(extents)} axes", (Data(extents),), stencil, fused=True)


def cases() -> Iterator[Case]:
    def case(name: str, function: Callable[..., Any], scale: float, *inputs: Data) -> Case:
        title = f"{name}, {inputs[0].dtype}"
        return Case(title, inputs, function, tolerance=16, scale=scale, fused=True)

    for dtype in (dtypes.float32, dtypes.float64):
        unit, square = Data((4100,), dtype, -1, 1), Data((65, 65), dtype)
        yield case("several results", _prices, 4, *[Data((4100,), dtype, 1, 2)] * 3)
        yield case("a long formula", _polynomial, 4, unit, unit, unit)
        yield case("a formula in stages", _many_temporaries, 40, unit, unit)
        yield case("many inputs", _many_inputs, 4, Data((15, 16, 17), dtype))
        yield case("views of a value", _views_of_a_value, 16, square, square)
    yield _stencil_on((9, 11))
    yield _stencil_on((5, 6, 7))
