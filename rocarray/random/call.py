"""One call of a distribution: its parameters, checked as NumPy checks them, and its result.

A parameter is a Python number, a NumPy array or a ROCArray. Only the last is checked on the device.
"""

from __future__ import annotations

import abc
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rocarray.core import evaluation, scalars, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.captured import outside_graph
from rocarray.core.primitive import bind
from rocarray.core.terms import Scalar, Value, cast, scalar_packer
from rocarray.functions import reductions
from rocarray.functions.arguments import (
    ShapeLike,
    as_array,
    as_shape,
    common_device,
    host_array,
    nested_arrays,
)
from rocarray.functions.data_types import astype
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.ir.layout import Shape, broadcast_shapes, broadcasts_to
from rocarray.primitives.variates import law_of
from rocarray.random.source import VARIATES, Source
from rocarray.runtime.blocks import Capture
from rocarray.runtime.device import Device

Size: TypeAlias = ShapeLike | None
Parameter: TypeAlias = "ArrayLike | Sequence[Any]"

_ARRAYS = (ROCArray, np.ndarray)


class Call(NamedTuple):
    """What every draw of one method call shares."""

    operation: str
    source: Source
    device: Device
    #: That of the result.
    dtype: DType

    @classmethod
    def of(
        cls, operation: str, source: Source, bound: Device | None, dtype: DTypeLike, *given: object
    ) -> Call:
        """The device is the generator's own if it has one, else the arrays', else the default."""
        chosen = dtypes.as_dtype(operation, dtype)
        if dtypes.kind(chosen) == "c":
            raise TypeError(f"{operation}: dtype must be a real one, not {chosen}")
        if bound is None:
            return cls(operation, source, common_device(operation, *given), chosen)
        for each in given:
            if isinstance(each, ROCArray) and each.device is not bound:
                raise ValueError(
                    f"{operation}: the generator is on {bound} and an array is on {each.device}; "
                    "move it with x.to_device(...)"
                )
        return cls(operation, source, bound, chosen)

    @property
    def precision(self) -> DType:
        """What a continuous distribution computes in."""
        narrow = self.dtype.itemsize <= 4 and dtypes.kind(self.dtype) == "f"
        return dtypes.float32 if narrow else dtypes.float64

    def require(self, holds: Any, complaint: str, error: type[Exception] = ValueError) -> None:
        """Raise `error`, or issue it if it is a warning, unless all of `holds` is true.

        It waits for the device if that is a ROCArray. In a graph, the next wait raises instead.
        """
        if isinstance(holds, ROCArray):
            capture = self.device.pool.current.queue.capture
            if capture is not None:
                message = f"{self.operation}, in a graph: {complaint}"
                _check_later(capture, reductions.all(holds), lambda: _report(error, message))
                return
            holds = not holds.size or reductions.all(holds)
        elif isinstance(holds, np.ndarray):
            holds = holds.all()
        if not holds:
            _report(error, f"{self.operation}: {complaint}")

    def forbid(self, fails: Any, complaint: str) -> None:
        self.require(~fails if isinstance(fails, _ARRAYS) else not fails, complaint)

    def parameter(self, name: str, given: Any, kinds: str) -> Any:
        """A number or an array, of one of NumPy's `kinds` of dtype."""
        if isinstance(given, (np.generic, np.ndarray)) and not given.ndim:
            given = given.item()
        if isinstance(given, int) or (isinstance(given, float) and "f" in kinds):
            return given
        on_host = isinstance(given, (np.ndarray, list, tuple)) and not nested_arrays(given)
        x: Any = host_array(self.operation, given) if on_host else self.on_device(given)
        if dtypes.kind(x.dtype) not in kinds and x.size:
            wanted = "real" if "f" in kinds else "an integer"
            raise TypeError(f"{self.operation}: {name} must be {wanted}, not {x.dtype}")
        return x

    def on_device(self, x: Any) -> ROCArray:
        return as_array(self.operation, x, self.device)

    def real(self, name: str, given: Any) -> Any:
        """A float, or an array of floats that are at least as precise as the draws."""
        if type(given) is float:
            return given
        x = self.parameter(name, given, "biuf")
        if isinstance(x, ROCArray):
            return astype(x, dtypes.promote(x.dtype, self.precision), copy=False)
        return x.astype(np.float64, copy=False) if isinstance(x, np.ndarray) else float(x)

    def double(self, name: str, given: Any) -> Any:
        """`real`, in double precision whatever the draws' dtype is."""
        return self._replace(dtype=dtypes.float64).real(name, given)

    def positive(self, name: str, given: Any) -> Any:
        """As in NumPy, NaN passes and gives NaN."""
        x = self.real(name, given)
        self.forbid(x <= 0, f"{name} must be positive")
        return x

    def non_negative(self, name: str, given: Any) -> Any:
        """As in NumPy, NaN passes and gives NaN."""
        x = self.real(name, given)
        self.forbid(x < 0, f"{name} must not be negative")
        return x

    def whole(self, name: str, given: Any) -> Any:
        """An int or an int64 array, not negative. As in NumPy, a single float is truncated."""
        x = self.parameter(name, given, "biuf")
        if not isinstance(x, _ARRAYS):
            self.require(0 <= x < math.inf, f"{name} must be 0 or more, not {x}")
            self.require(x < 2**63, f"{name} must be less than 2**63", OverflowError)
            return int(x)
        with np.errstate(invalid="ignore"):
            whole = x.astype(np.int64, copy=False)
        if dtypes.kind(x.dtype) == "f":
            self.require(whole == x, f"{name} must hold whole numbers", TypeError)
        self.forbid(whole < 0, f"{name} must be from 0 to 2**63 - 1")
        return whole

    def shape(self, size: Size, parameters: Sequence[Any] = ()) -> Shape:
        """`size`, or else the shape that the parameters broadcast to."""
        shapes = [x.shape for x in parameters if isinstance(x, _ARRAYS)]
        if size is not None and not shapes:
            return as_shape(self.operation, size)
        common = broadcast_shapes(self.operation, *shapes)
        shape = common if size is None else as_shape(self.operation, size)
        if not broadcasts_to(common, shape):
            raise ValueError(
                f"{self.operation}: parameters of shape {common} do not broadcast to size {shape}"
            )
        return shape

    def leaf(self, x: Any, dtype: DType) -> Value:
        return cast(self.on_device(x), dtype) if isinstance(x, _ARRAYS) else Scalar(x, dtype)

    def fill(self, out: ROCArray, kind: str, *parameters: Any) -> ROCArray:
        """Draw into a row-major array, whose dtype the law of `kind` can store."""
        law = law_of(kind, out.dtype)
        arrays: list[ROCArray | None] = []
        numbers: list[float] = []
        for x, dtype in zip((*parameters, 0, 0), law.parameters, strict=False):
            is_array = isinstance(x, _ARRAYS)
            arrays.append(self._spread(self.on_device(x), dtype, out.shape) if is_array else None)
            numbers += scalar_packer(dtype)(0 if is_array else x)
        bind(VARIATES.named(self.operation), (out, *arrays), self.source, law, kind, tuple(numbers))
        return out

    def _spread(self, x: ROCArray, dtype: DType, shape: Shape) -> ROCArray:
        shape = x.shape if x.size == 1 else shape
        if x.dtype == dtype and x.shape == shape and x._layout.contiguous:
            return x
        return evaluation.compute(
            self.operation, self.device, cast(x, dtype), shape, row_major=True
        )

    def draws(self, kind: str, shape: Shape, dtype: DType, *parameters: Any) -> ROCArray:
        """A new array of `dtype` if the law can store that, else of the law's own."""
        own = law_of(kind, dtype).dtype
        stored = dtype if own == dtypes.int64 and dtypes.kind(dtype) != "f" else own
        out = storage.new_array(self.operation, self.device, stored, shape)
        return self.fill(out, kind, *parameters)

    def reals(self, kind: str, size: Size, *parameters: Any) -> ROCArray:
        """The result of a continuous distribution."""
        shape = self.shape(size, parameters)
        return self.result(self.draws(kind, shape, self.precision, *parameters), size)

    def counts(self, kind: str, size: Size, *parameters: Any) -> ROCArray:
        """The result of a discrete one."""
        shape = self.shape(size, parameters)
        return self.result(self.draws(kind, shape, self.dtype, *parameters), size)

    def result(self, draws: ROCArray, size: Size) -> ROCArray:
        return drawn(draws if draws.dtype == self.dtype else astype(draws, self.dtype), size)


def drawn(result: ROCArray, size: Size) -> ROCArray:
    """As in NumPy, a single draw is a scalar unless a size was given."""
    return scalars.finished(result) if size is None else scalars.mutable(result)


def _report(error: type[Exception], message: str) -> None:
    if not issubclass(error, Warning):
        raise error(message)
    warnings.warn(message, error, stacklevel=5)


def _check_later(capture: Capture, holds: ROCArray, report: Callable[[], None]) -> None:
    device = holds.device
    always = outside_graph("random", device, dtypes.bool_, ())
    evaluation.store("random", always, term("logical_and", always, holds))

    def clear() -> None:
        evaluation.store("random", always, Scalar(True, dtypes.bool_))

    def check() -> None:
        if not always.get():
            clear()
            device.backend.queues.finish_stream(device.stream)
            report()

    capture.setups.append(clear)
    capture.checks.append(check)


class Draws(abc.ABC):
    """What the methods of a `Generator` and of a `RandomState` need of it."""

    _device: Device | None
    #: Whether it checks as NumPy's older functions do.
    _is_legacy = False

    @property
    @abc.abstractmethod
    def _source(self) -> Source: ...

    def _call(self, operation: str, dtype: DTypeLike, *given: object) -> Call:
        return Call.of(operation, self._source, self._device, dtype, *given)
