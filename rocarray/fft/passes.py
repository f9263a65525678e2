"""Running a transform's passes on the device's FFT library."""

from __future__ import annotations

from typing import NamedTuple

from rocarray import interrupts
from rocarray.backends.base import Fft, FftPlan
from rocarray.backends.errors import DeviceError, DeviceUnavailableError
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.fft.planning import Pass, plan_passes
from rocarray.functions.ordering import arranged, compute_in
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.fft import Kind, Transform
from rocarray.ir.layout import Layout, Shape
from rocarray.ir.order import broadcast_order, copy_order
from rocarray.primitives.hermitian import plan_hermitian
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


def transform(request: Request, x: ROCArray) -> ROCArray:
    """A new array, which as in NumPy lies as a copy of x would. x is never written."""
    first, *others = plan_passes(request.kind, x._layout, request.axes, request.lengths)
    out = _run(request, first, x, owned=False)
    for step in others:
        out = _run(request._replace(scale=1.0, conjugate=False), step, out, owned=True)
    # NumPy's hfft starts from a conjugate, which differs from a copy for a broadcast.
    order = broadcast_order(x.shape, x._layout) if request.conjugate else copy_order(x._layout)
    dtype = out.dtype
    if request.kind == "to_real":  # as in NumPy, along one axis float16 stays that
        keeps_half = x.dtype == dtypes.float16 and len(request.axes) == 1
        dtype = x.dtype if keeps_half else dtypes.real_of(dtype)
    if request.kind == "to_real" and request.lengths[-1] == 1:
        return compute_in(
            request.operation, x.device, cast(term("real", out), dtype), out.shape, order
        )
    return arranged(request.operation, out, order, dtype)


def _run(request: Request, step: Pass, x: ROCArray, *, owned: bool) -> ROCArray:
    """One pass. If x is `owned`, it is a temporary that may be overwritten."""
    operation, device, call = request.operation, x.device, step.call
    if not call.batch:
        return storage.allocate(operation, device, step.result)
    if not call.lengths:
        return _staged(request, x, step.source)

    library = _library(operation, device)
    plan = _plan(operation, device, library, call)
    may_pass = owned or (library.keeps_input and call.kind != "to_real")
    if not (may_pass and step.ready) or request.scale != 1 or request.conjugate:
        x, owned = _staged(request, x, step.source), True
    source = storage.write(operation, x) if owned else storage.read(x)
    if call.kind == "to_real":
        _make_hermitian(device, call, source)
    in_place = owned and call.kind == "complex"
    out = x if in_place else storage.allocate(operation, device, step.result)
    address = storage.write(operation, out)
    work = storage.scratch(operation, device, plan.work_bytes)
    device.submit(
        f"{library.name} {operation}",
        x.nbytes + out.nbytes,
        lambda: plan.run(address, source, work.address, request.inverse, device.stream),
    )
    return out


def _staged(request: Request, x: ROCArray, layout: Layout) -> ROCArray:
    """The request's input in a new array, cut or padded with zeros to fit `layout`."""
    out = storage.allocate(request.operation, x.device, layout)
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


def _make_hermitian(device: Device, call: Transform, address: int) -> None:
    key = (plan_hermitian, call)
    start = device.plans.get(key)
    if start is None:
        start = device.remember(key, device.prepare(plan_hermitian(device.target, call)))
    start(address)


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
