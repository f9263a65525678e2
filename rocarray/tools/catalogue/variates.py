"""Cases for array/variates.hip: each law, draw for draw against its published algorithm."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.tools import variates_reference
from rocarray.tools.case import Case

_SEED = 11
_SIZE = 300


def _case(method: str, dtype: DType, *parameters: Any) -> Case:
    """A parameter that is a pair gives the elements its two values in turn."""
    given = [list(x) * (_SIZE // 2) if isinstance(x, tuple) else x for x in parameters]
    law, is_single = getattr(variates_reference, method), dtype == dtypes.float32

    def function(xp: Any) -> Any:
        rng = xp.random.default_rng(_SEED)
        return getattr(rng, method)(*given, size=_SIZE, dtype=dtype)

    return Case(
        f"random.{method}{parameters} of {dtype}",
        (),
        function,
        lambda _: variates_reference.draws(law, _SEED, _SIZE, 32 if is_single else 64, given),
        tolerance=16,
        uses_float64=not is_single,
    )


def _tabled() -> Case:
    """It is just large enough for a table."""
    return Case(
        "random.poisson by a table",
        (),
        lambda xp: xp.random.default_rng(_SEED).poisson(4.5, 1 << 16)[:_SIZE],
        lambda _: variates_reference.draws(variates_reference.poisson, _SEED, _SIZE, 64, [4.5]),
        uses_float64=True,
    )


def cases() -> Iterator[Case]:
    yield _case("gamma", dtypes.float64, (0.6, 2.5))
    yield _case("gamma", dtypes.float32, 0.6)
    yield _case("beta", dtypes.float64, (0.6, 2.5), 1.5)
    yield _case("vonmises", dtypes.float64, 1.0, 2.0)
    yield _case("gumbel", dtypes.float32, 1.0, 2.0)
    yield _case("poisson", dtypes.int64, (4.5, 20.5))
    yield _tabled()
    yield _case("binomial", dtypes.int32, (12, 90), 0.3)
    yield _case("hypergeometric", dtypes.uint8, (4, 50), 80, 40)
    yield _case("zipf", dtypes.int16, 3.0)
