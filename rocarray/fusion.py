"""Control over fusion: whether chains of elementwise operations run as one kernel.

| Mode | Deferred | A new kind of statement |
|---|---|---|
| "auto" | every array | on small arrays, is interpreted until its kernel is worth building |
| "always" | every array | waits for its kernel |
| "never" | nothing | as under "auto", an operation at a time |

Results have the same bits in all three, but for a NaN's sign and payload. `ROCARRAY_FUSE` sets the
mode at import.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rocarray.core import missing, policy
from rocarray.core.policy import Mode
from rocarray.runtime import background

__all__ = ["get_mode", "mode", "set_mode", "wait"]


def get_mode() -> Mode:
    return policy.settings.mode


def set_mode(mode: Mode) -> None:
    """Set the mode for the whole process. Values that are already deferred stay so."""
    policy.settings.set(policy.checked_mode(mode, "fusion.set_mode: the mode"))


@contextlib.contextmanager
def mode(mode: Mode) -> Iterator[None]:
    """`set_mode`, for a `with` block."""
    previous = get_mode()
    set_mode(mode)
    try:
        yield
    finally:
        set_mode(previous)


def wait() -> bool:
    """Wait until the latest statements have their own kernels. Returns whether any had none."""
    missing.request_latest()
    return background.wait()


def __dir__() -> list[str]:
    return __all__
