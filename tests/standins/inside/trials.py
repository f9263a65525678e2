"""Running a program on a device that starts afresh, doing it harm, and seeing what is left."""

import gc
import warnings
from types import SimpleNamespace

import rocarray as xp
from rocarray.runtime import device as devices
from tests.standins.inside.calls import call, status
from tests.standins.inside.faults import LOSE_THE_GPUS, NOTHING, census, harm
from tests.standins.inside.programs import Given


def _forget_libraries(backend):
    for name in ("_blas", "_fft", "_solver", "_convolver"):
        backend.__dict__.pop(name, None)
    backend.context.stream_users.clear()


def _tidy(device, generation):
    """What a program's end would give back."""
    device.plans.clear()
    device.programs.clear()
    if "_fft" in device.backend.__dict__:
        device.backend.fft().release()
    gc.collect(generation)  # a full collection would take most of a trial's time
    for name in (device.name, "hip:0"):
        xp.Device(name).pool.release()
    device.synchronize()


class Trials:
    """A GPU whose libraries, plans and pool are new in each trial. Its kernels stay loaded."""

    def __init__(self, name):
        self.name, self._first = name, xp.Device(name)

    def _new_device(self):
        device = xp.Device.over(self.name, self._first.backend)
        device.kernels = self._first.kernels
        _forget_libraries(device.backend)
        devices._opened[self.name] = device
        return device

    def _census(self):
        """Without the modules that are meant to stay, to which a fallback adds."""
        alive = census()
        alive["module"] -= len(set(self._first.kernels._modules.values()))
        return alive

    def run(self, program, kind=NOTHING, at=0, afterwards=None):
        """Harm a program, then call `afterwards`, or else check that all works without the harm.

        Gives its `calls` and `allocations`, the `error` and `warnings`, and what is `left`.
        """
        call("hipSetDevice", 0)  # a failure may have left another one current
        before, error = self._census(), None
        with self._new_device() as device, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            given = Given()
            with harm(kind, at) as seen:
                try:
                    program(given)
                    _tidy(device, 0)
                except (RuntimeError, MemoryError) as raised:
                    error = SimpleNamespace(kind=type(raised), text=str(raised))
                if afterwards:
                    afterwards(given)
            if kind == LOSE_THE_GPUS:
                self._bring_back()
            else:
                assert status("hipGetLastError") == "hipSuccess"
                given.check()
                program(given)
            del given
            device.kernels = self._first.kernels
            _tidy(device, 1)
        seen.error, seen.left = error, self._census() - before
        seen.warnings = [str(each.message) for each in caught]
        return seen

    def _bring_back(self):
        for device in devices.all_devices():
            if device.kind == "hip":
                device._lost = device.backend.context.lost = None
        status("hipGetLastError")
