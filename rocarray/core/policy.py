"""The fusion mode, and every threshold of deferred evaluation. None of them changes a result."""

from __future__ import annotations

import os
from typing import Literal, get_args

from rocarray.runtime.device import Device, all_devices

Mode = Literal["auto", "always", "never"]

#: A chain of deferred operations is stored when it grows longer than this.
MAX_DEPTH = 100
#: The depth of an operation that is not to be deferred.
AT_ONCE = 1 << 20
#: From this many elements, memory traffic costs more than Python does: on a GPU, on the plain cpu.
LARGE = [1 << 20, 1 << 15]
#: A reduction stores a large value that it needs once this many kernels have each computed it.
MAX_RUNS = 2
#: The same for a value that is far larger than its inputs, and takes many operations.
MAX_EXPANDING_RUNS, CHEAP_OPERATIONS = 8, 8
#: One kernel stores at most this many of the values that were asked for.
MAX_ROOTS = 8
#: At most this many small results wait for large values that are not stored.
MAX_SUMMARIES = 3
#: What each adds to a chain, as in `x = x / x.sum()`, whose states may all be stored at its end.
SUMMARY_DEPTH = 12
#: One kernel holds at most this many reductions along rows.
MAX_ROW_REDUCTIONS = 6
#: A view takes in a value that is not stored while its depth times its uses is at most this.
MAX_VIEWED_WORK = 6
#: The most that the expression of a small array holds.
MAX_OPERATIONS, MAX_INPUTS = 64, 28
#: Less memory than this is not worth storing a value for.
NOTICEABLE_BYTES = 64 << 10

#: A program that has met this many sets of layouts runs new ones on its general kernel, below
#: that many elements.
MAX_TUNED_LAYOUTS, GENERAL_ELEMENTS = 8, [1 << 22, 1 << 15]

#: From this many elements, a statement waits for its own kernel; smaller ones are interpreted.
#: It is at least LARGE, below which a formula may run as many statements.
COMPILED_ELEMENTS = [LARGE[0], 1 << 18]
#: Round figures for what interpreting loses: seconds a launch, and seconds for one node of one
#: element, on a GPU and on the cpu.
LAUNCH_SECONDS, NODE_SECONDS = 5e-6, [2e-11, 3e-9]
#: A kernel is compiled in the background once it has been missed this often, or at this cost.
HOT_RUNS, WORTH_COMPILING_SECONDS = 16, 2e-3
#: At this cost, which is that of a few compiles, the program waits for it.
WORTH_WAITING_SECONDS = 1.0


def checked_mode(mode: object, source: str) -> Mode:
    for known in get_args(Mode):
        if mode == known:
            chosen: Mode = known
            return chosen
    raise ValueError(f"{source} must be 'auto', 'always' or 'never', not {mode!r}")


class Settings:
    """The mode, and what the hot path needs of it."""

    __slots__ = ("max_depth", "mode")

    def set(self, mode: Mode) -> None:
        self.mode = mode
        self.max_depth = 0 if mode == "never" else MAX_DEPTH
        for device in all_devices():
            self.apply_to(device)

    def apply_to(self, device: Device) -> None:
        """Only "auto" treats small arrays apart. In "always", they are scheduled as large ones."""
        is_on = self.mode == "auto" and device.backlog is not None and not device._lost
        device.small_size = LARGE[device.target.serial] if is_on else 0


settings = Settings()
settings.set(checked_mode(os.environ.get("ROCARRAY_FUSE") or "auto", "ROCARRAY_FUSE"))
