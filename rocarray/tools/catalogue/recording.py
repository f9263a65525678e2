"""A device that plans work for any target but runs none, to learn which kernels a call needs."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import cast

from rocarray import interrupts
from rocarray.backends.base import Backend
from rocarray.ir.kernel import Launch
from rocarray.ir.target import Target
from rocarray.runtime.device import Device


class _NoMemory:
    """As much of a back end as planning touches: addresses with nothing behind them, no BLAS."""

    def __init__(self, target: Target) -> None:
        self.compiler = SimpleNamespace(target=target)
        self.model = f"a plan for {target.name}"
        self.compute_units = 64
        self._end = 1 << 20

    def allocate(self, nbytes: int) -> int:
        address, self._end = self._end, self._end + -(-nbytes // 256) * 256
        return address

    def download(self, host: int, _address: int, nbytes: int, _stream: int) -> None:
        """A count that a kernel would have made reads as 1, so the work after it is planned."""
        ctypes.memset(host, 0, nbytes)
        ctypes.memset(host, 1, 1)

    def read(self, _address: int, nbytes: int, _stream: int) -> bytes:
        return (1).to_bytes(nbytes, "little")

    def fft(self) -> SimpleNamespace:
        """Like hipFFT, it may overwrite its input, so the copies around it are planned."""
        plan = SimpleNamespace(work_bytes=0, run=self._ignore)
        return SimpleNamespace(name="no FFT", keeps_input=False, plan=lambda _transform: plan)

    def solver(self) -> SimpleNamespace:
        """It has every routine, so the kernels around each are planned."""
        return SimpleNamespace(
            has=lambda *_: True, provider=str, workspace=lambda *_: {}, call=self._ignore, name=""
        )

    def _ignore(self, *_arguments: object) -> None:
        return None

    free = upload = write = receive = copy = synchronize = blas = convolver = _ignore


class RecordingDevice(Device):
    """Arrays on it have layouts but no values."""

    #: Every launch so far, repeats included.
    launches: list[Launch]
    plans_only = True

    @classmethod
    def for_target(cls, target: Target) -> RecordingDevice:
        device = cls.over(f"recording:{target.name}", cast(Backend, _NoMemory(target)))
        device.launches = []
        return device

    def prepare(self, launch: Launch) -> Callable[..., None]:
        launch.check()
        packer, _ = launch.prepack()

        def start(*arguments: float, then: interrupts.Steps = (), nbytes: int = 0) -> None:
            packer.pack(*arguments)  # refuses what a real launch would
            self.launches.append(launch)
            interrupts.atomically(then)

        return start
