"""A convolution or one of its gradients: on MIOpen where that serves and is not far slower."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rocarray import interrupts
from rocarray.backends.base import ConvolutionPlan, Convolver
from rocarray.backends.errors import DeviceError
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, once
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.creation import zeros
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn import convolution_classes, convolution_own
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout
from rocarray.primitives.tuning import routes
from rocarray.primitives.tuning.trials import Trial, Way
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative

#: How many of the vendor's solutions a trial takes. Each may need a compile.
_TRIED_SOLUTIONS = 4


def convolve(
    call: Convolution, operands: Sequence[ROCArray], channels_last: bool, may_use_vendor: bool
) -> ROCArray:
    """In the order that the route writes. `channels_last` is the one that the caller will want."""
    first, second = operands
    if not (first._layout.size and second._layout.size):
        return zeros(call.shape(call.result), dtype=call.dtype, device=first.device)
    vendor = once(first._device, _route, call, channels_last) if may_use_vendor else None
    out: ROCArray = bind(CONV2D, operands, call, vendor)
    return out


class _Vendor:
    """The vendor's library, for one convolution."""

    def __init__(self, name: str = "", plan: ConvolutionPlan | None = None) -> None:
        self.name = name
        #: None for our kernels, and once the library has refused, so that it is asked only once.
        self.plan = plan

    def fills(self, out: ROCArray, first: ROCArray, second: ROCArray) -> bool:
        """Whether it has taken on the work. `out` is row-major."""
        device, plan, work = out._device, self.plan, None
        if plan is None:
            return False
        try:
            if plan.work_bytes:
                work = storage.new_array("conv2d", device, dtypes.uint8, (plan.work_bytes,))
        except MemoryError as error:
            interrupts.pass_on(error)
            return False  # our kernels need no workspace
        nbytes = first.nbytes + second.nbytes + out.nbytes

        def submit(result: int, workspace: int, left: int, right: int) -> None:
            try:
                device.submit(
                    self.name,
                    nbytes,
                    lambda: plan.run(result, left, right, workspace, device.stream),
                    uses_handle=True,
                )
            except DeviceError:
                self.plan = None
                if is_taped:  # the launches that were to follow are fixed by then
                    raise

        is_taped = bool(device.pool.current.queue.tape)
        launch(submit, (convolution_own.dense(first), convolution_own.dense(second)), (out, work))
        return self.plan is not None


def _route(device: Device, call: Convolution, channels_last: bool) -> _Vendor:
    library = None if routes.setting == routes.OWN else device.backend.convolver()
    is_timed = convolution_classes.is_large(call) and routes.applies(device)
    offered = library.solutions(call) if library and is_timed else []
    # A call that the library refuses says nothing about the others of its class.
    if is_timed and (offered or not library):
        race = functools.partial(trial, library, call, channels_last) if library else None
        for name in routes.ranking(device, convolution_classes.kind(call, channels_last), race):
            if name == routes.OWN or not library:
                return _Vendor()
            for solution in offered:
                if name == _name(library, solution) and (plan := library.plan(call, solution)):
                    return _Vendor(f"{library.name} {call.name}", plan)
    return _Vendor(f"{library.name} {call.name}", library.plan(call)) if library else _Vendor()


def _name(library: Convolver, solution: int) -> str:
    return f"{library.name} {solution}"


def trial(library: Convolver, call: Convolution, channels_last: bool) -> Trial:
    """The vendor's likeliest solutions and our kernel, each with the copies that it needs."""
    call = convolution_classes.model(call)

    def theirs(vendor: _Vendor, out: ROCArray, first: ROCArray, second: ROCArray) -> None:
        written = out
        if not out._layout.contiguous:
            written = storage.new_array("conv2d", out._device, out.dtype, out.shape)
        if not vendor.fills(written, first, second):
            raise MemoryError if vendor.plan else DeviceError(f"{vendor.name} refused")
        if written is not out:
            evaluation.store("conv2d", out, written)

    ways: dict[str, Way] = {
        _name(library, solution): functools.partial(
            theirs, _Vendor(f"{library.name} {call.name}", plan)
        )
        for solution in library.solutions(call)[:_TRIED_SOLUTIONS]
        if (plan := library.plan(call, solution))
    }
    ways[routes.OWN] = functools.partial(convolution_own.fill, call=call)
    result, *inputs = (
        images_layout(call.dtype, call.shape(role), channels_last)
        for role in (call.result, *call.operands)
    )
    return Trial(result, inputs, ways)


def _result(first: Layout, second: Layout, call: Convolution, vendor: _Vendor | None) -> Layout:
    if vendor and vendor.plan:
        return layout_of(call.dtype, call.shape(call.result))
    return convolution_own.result_layout(first, second, call)


def _lower(
    out: ROCArray, first: ROCArray, second: ROCArray, call: Convolution, vendor: _Vendor | None
) -> None:
    if not (vendor and out._layout.contiguous and vendor.fills(out, first, second)):
        convolution_own.fill(out, first, second, call)


#: Of the call's `operands`, neither of them empty.
CONV2D = Primitive("conv2d", _result, _lower)


@derivative(CONV2D, keeps=lambda wanted, *_: [1 - place for place in (0, 1) if wanted[place]])
def _pullback(step: Step, grad: ROCArray) -> list[Gradient]:
    """Whichever array was computed, each operand's gradient is the same call for that operand."""
    call, vendor = step.parameters
    known = {call.result: grad, **dict(zip(call.operands, step.arrays, strict=True))}
    orders = [has_channels_last(each) for each in step.layouts]

    def gradient(place: int) -> ROCArray:
        turned = call._replace(result=call.operands[place])
        operands = [known[role] for role in turned.operands]
        found = convolve(turned, operands, any(orders), vendor is not None)
        return arranged("conv2d", found, images_layout(call.dtype, found.shape, orders[place]))

    return [gradient(place) if step.wanted[place] else None for place in (0, 1)]
