"""Control over fusion: whether chains of elementwise operations run as one kernel.

| Mode | Deferred | A new kind of chain |
|---|---|---|
| "auto" | large arrays | runs step by step while its kernel compiles in the background |
| "always" | every array | waits for its kernel |
| "never" | nothing | |

Results have the same bits in all three, but for a NaN's sign and payload. `ROCARRAY_FUSE` sets the
mode at import.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rocarray.core import policy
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
    """Wait for the kernels that are compiling in the background. Returns whether there were any."""
    return background.wait()


def __dir__() -> list[str]:
    return __all__
