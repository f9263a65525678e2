"""The derivative of a Fourier transform, which is its adjoint."""

from __future__ import annotations

from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.fft.passes import FFT, Request
from rocarray.functions.creation import zeros
from rocarray.ir.fft import Kind
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative


@derivative(FFT, keeps=())
def _fft(step: Step, g: ROCArray) -> list[Gradient]:
    request: Request = step.parameters[0]
    # A real input's transform is a part of the complex one, so its gradient is padded with zeros.
    kind: Kind = "from_real" if request.kind == "to_real" else "complex"
    adjoint = request._replace(kind=kind, inverse=not request.inverse, conjugate=False)
    found: ROCArray = bind(FFT, (g,), adjoint)
    if request.kind == "to_real":  # most frequencies stand for their mirror images too
        mirrored = slice(1, (request.lengths[-1] + 1) // 2)
        found[(*[slice(None)] * request.axes[-1], mirrored)] *= 2
    found = found.conj() if request.conjugate else found
    if found.shape == (shape := step.layouts[0].shape):
        return [found]
    whole = zeros(shape, dtype=found.dtype, device=found.device)
    corner = tuple(map(slice, map(min, shape, found.shape)))
    whole[corner] = found[corner]
    return [whole]
