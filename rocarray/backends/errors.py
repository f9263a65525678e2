"""What can go wrong below the array operations."""

from __future__ import annotations

from typing import NoReturn


class DeviceUnavailableError(RuntimeError):
    """A device that was asked for cannot be had. The message says why."""


class InstallationError(DeviceUnavailableError):
    """A vendor's libraries are of several releases, or not where the user said that they are."""


class DeviceError(RuntimeError):
    """The driver, a vendor library or a kernel reported a failure."""


class DeviceMemoryError(DeviceError, MemoryError):
    """The driver or a vendor library had no room for something of its own."""


class CompileError(RuntimeError):
    """A kernel did not compile."""


def refuse_after_fork() -> NoReturn:
    raise DeviceUnavailableError(
        "this process was forked after its parent had started using the GPU, which GPU drivers "
        "do not support. Start workers with multiprocessing's 'spawn' or 'forkserver' method, "
        "or fork before the first GPU operation."
    )
