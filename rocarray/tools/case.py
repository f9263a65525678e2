"""One example call: its inputs, its NumPy reference, and how close it must come."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

import rocarray
from rocarray.core.missing import own_kernels
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.runtime.device import Device

Host: TypeAlias = npt.NDArray[Any]

#: Large results are compared in pieces of this many elements, which stay in the cache.
_PIECE = 1 << 16


class Data(NamedTuple):
    """A random input, uniform in [low, high)."""

    shape: Shape
    dtype: DType = dtypes.float32
    low: float = -4
    high: float = 4

    def draw(self, rng: np.random.Generator) -> Host:
        kind = dtypes.kind(self.dtype)
        if kind == "b":
            return np.asarray(rng.random(self.shape) < 0.5)
        if kind in "iu":
            low = max(int(self.low), 0) if kind == "u" else int(self.low)
            return np.asarray(rng.integers(low, int(self.high), self.shape, self.dtype))
        precision = dtypes.widened(dtypes.real_of(self.dtype))

        def part() -> Any:
            return rng.random(self.shape, precision) * (self.high - self.low) + self.low

        return np.asarray(part() + 1j * part() if kind == "c" else part(), self.dtype)


@dataclasses.dataclass(frozen=True)
class Case:
    """A call whose kernels belong in the catalogue."""

    name: str
    inputs: tuple[Data, ...]
    #: `function(xp, *arrays)`, which returns an array or a tuple of them.
    function: Callable[..., Any]
    #: The same for NumPy, given `numpy` and inputs in double precision; `function` if None.
    reference: Callable[..., Any] | None = None
    #: The allowed error of a floating result, in units of its dtype's eps * max(|exact|, scale).
    tolerance: float = 4
    scale: float = 1
    #: Whether its kernels have a speed target.
    tuned: bool = False
    #: Too large to run in a check. Its kernels are still compiled and audited.
    compile_only: bool = False
    #: Whether it computes in float64 by design, though no input or result is of that precision.
    uses_float64: bool = False
    #: Whether it is a chain of operations, to be fused at any size.
    fused: bool = False
    #: `adjust(*drawn)` gives the inputs, where they need more structure than a range of values.
    adjust: Callable[..., list[Host]] | None = None

    def fusion_mode(self) -> AbstractContextManager[None]:
        """The mode that decides which kernels it launches."""
        return rocarray.fusion.mode("always" if self.fused else "auto")

    def adjusted(self, drawn: list[Host]) -> list[Host]:
        return self.adjust(*drawn) if self.adjust else drawn

    def draw(self) -> list[Host]:
        """The inputs, the same every time."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return self.adjusted([data.draw(rng) for data in self.inputs])

    def expected(self, inputs: list[Host]) -> list[Host]:
        exact = [
            x.astype(dtypes.promote(x.dtype, dtypes.float64)) if dtypes.kind(x.dtype) in "fc" else x
            for x in inputs
        ]
        with np.errstate(all="ignore"):
            results = (self.reference or self.function)(np, *exact)
        return [np.asarray(each) for each in as_tuple(results)]

    def worst_error(self, results: list[Host], expected: list[Host]) -> float:
        """The worst element's error over what is allowed: at most 1 passes."""
        pairs = zip(results, expected, strict=True)
        return max(_worst_error(got, exact, self.tolerance, self.scale) for got, exact in pairs)

    def check(self, device: Device) -> float:
        """Run on `device`, and give `worst_error`."""
        inputs = self.draw()
        with device, self.fusion_mode(), own_kernels():
            results = as_tuple(self.function(rocarray, *map(rocarray.asarray, inputs)))
            return self.worst_error([each.get() for each in results], self.expected(inputs))


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple) else (results,)


def _worst_error(got: Host, exact: Host, tolerance: float, scale: float) -> float:
    if got.shape != exact.shape:
        return np.inf
    if dtypes.kind(got.dtype) not in "fc":
        return 0.0 if np.array_equal(got, exact) else np.inf
    got, exact = got.reshape(-1), exact.reshape(-1)
    unit = tolerance * float(dtypes.float_info(got.dtype).eps)
    pieces = (slice(first, first + _PIECE) for first in range(0, got.size, _PIECE))
    return max((_piece_error(got[at], exact[at], unit, scale) for at in pieces), default=0.0)


def _piece_error(got: Host, exact: Host, unit: float, scale: float) -> float:
    with np.errstate(all="ignore"):
        wide = got.astype(dtypes.promote(got.dtype, dtypes.float64))
        errors = np.abs(wide - exact) / (unit * np.maximum(np.abs(exact), scale))
        if not np.isfinite(errors).all():
            same = (got == exact.astype(got.dtype)) | (np.isnan(wide) & np.isnan(exact))
            errors = np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))
    return float(errors.max())
