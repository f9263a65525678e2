"""Running a transform's passes on the device's FFT library."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray import interrupts
from rocarray.backends.base import Fft, FftPlan
from rocarray.backends.errors import DeviceError, DeviceUnavailableError
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.fft.planning import Pass, plan_passes
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.fft import Kind, Transform
from rocarray.ir.layout import Layout, Shape
from rocarray.ir.order import broadcast_order, copy_order, lies_in, ordered_layout
from rocarray.primitives.fft import plan_hermitian
from rocarray.runtime.device import Device

#: By a real number: a complex product would make NaN of an infinite part.
_SCALE = Formula("scale", "x1 * x2")


class Request(NamedTuple):
    """A transform whose arguments have been checked."""

    operation: str
    kind: Kind
    #: A real transform halves the last one.
    axes: Shape
    #: The signal's length along each axis, at least 1.
    lengths: Shape
    inverse: bool
    #: What the input is multiplied by.
    scale: float
    #: Whether the input is conjugated.
    conjugate: bool


@functools.lru_cache(maxsize=1024)
def _result(x: Layout, request: Request) -> Layout:
    """As in NumPy, it lies as a copy of x would."""
    last = plan_passes(request.kind, x, request.axes, request.lengths)[-1].result
    # NumPy's hfft starts from a conjugate, which differs from a copy for a broadcast.
    order = broadcast_order(x.shape, x) if request.conjugate else copy_order(x)
    dtype = last.dtype
    if request.kind == "to_real":  # as in NumPy, along one axis float16 stays that
        keeps_half = x.dtype == dtypes.float16 and len(request.axes) == 1
        dtype = x.dtype if keeps_half else dtypes.real_of(dtype)
    if dtype == last.dtype and lies_in(last, order):
        return last
    return ordered_layout(dtype, last.shape, order)


def _lower(out: ROCArray, x: ROCArray, request: Request) -> None:
    """x is never written."""
    passes = plan_passes(request.kind, x._layout, request.axes, request.lengths)
    for step in passes:
        into = out if step is passes[-1] and step.result is out._layout else None
        x = _run(request, step, x, into, owned=step is not passes[0])
        if step is not passes[-1]:
            request = request._replace(scale=1.0, conjugate=False)
    if x is not out:
        is_real = request.kind == "to_real" and request.lengths[-1] == 1
        evaluation.store(request.operation, out, term("real", x) if is_real else x)


FFT = Primitive("fft", _result, _lower)


def _run(
    request: Request, step: Pass, x: ROCArray, out: ROCArray | None, *, owned: bool
) -> ROCArray:
    """One pass, into `out` if there is one. If x is `owned`, it may be overwritten."""
    operation, device, call = request.operation, x.device, step.call

    def room(layout: Layout) -> ROCArray:
        if out is not None and layout is out._layout:
            return out
        return storage.allocate(operation, device, layout)

    if not call.batch:
        return room(step.result)
    if not call.lengths:
        return _staged(request, x, room(step.source))

    library = _library(operation, device)
    plan = _plan(operation, device, library, call)
    may_pass = owned or (library.keeps_input and call.kind != "to_real")
    if not (may_pass and step.ready) or request.scale != 1 or request.conjugate:
        x, owned = _staged(request, x, room(step.source)), True
    if call.kind == "to_real":
        launch(planned(device, plan_hermitian, call), (), (x,))
    result = x if owned and call.kind == "complex" and out is None else room(step.result)
    work = storage.new_array(operation, device, dtypes.uint8, (plan.work_bytes,))
    nbytes = x.nbytes + result.nbytes

    def start(to: int, scratch: int, source: int) -> None:
        run = functools.partial(plan.run, to, source, scratch, request.inverse, device.stream)
        device.submit(f"{library.name} {operation}", nbytes, run)

    if owned:
        launch(start, (), (result, work, x))
    else:
        launch(start, (x,), (result, work))
    return result


def _staged(request: Request, x: ROCArray, out: ROCArray) -> ROCArray:
    """Fills `out` with the request's input, cut or padded with zeros."""
    layout = out._layout
    kept = tuple(map(min, x.shape, layout.shape))
    value: Value = cast(_corner(x, kept), layout.dtype)
    if request.conjugate:
        value = term("conj", value)
    if request.scale != 1:
        value = Term(
            _SCALE, value.dtype, (value, Scalar(request.scale, dtypes.real_of(value.dtype)))
        )
    evaluation.store(request.operation, _corner(out, kept), value)
    for axis, extent in enumerate(kept):
        if extent < layout.shape[axis]:
            beyond = out[(*map(slice, kept[:axis]), slice(extent, None))]
            evaluation.store(request.operation, beyond, Scalar(0, layout.dtype))
    return out


def _corner(x: ROCArray, shape: Shape) -> ROCArray:
    return x if shape == x.shape else storage.view(x, shape, x._layout.strides)


def _library(operation: str, device: Device) -> Fft:
    try:
        return device.backend.fft()
    except DeviceUnavailableError as error:
        raise DeviceUnavailableError(f"{operation} on {device}: {error}") from None


def _plan(operation: str, device: Device, library: Fft, call: Transform) -> FftPlan:
    # Both vendors report a lack of memory under several statuses, so any failure gets a second try.
    try:
        return library.plan(call)
    except (DeviceError, MemoryError) as error:
        interrupts.pass_on(error)
        library.release()
        device.pool.release()
    try:
        return library.plan(call)
    except (DeviceError, MemoryError) as error:
        interrupts.pass_on(error)
        raise type(error)(f"{operation} on {device}: {error}") from None
