"""Making the stand-ins fail, and counting what is alive in them. faults.c is the other half."""

import collections
import contextlib
from ctypes import c_char_p, c_long
from types import SimpleNamespace

from rocarray.backends.hip.libraries import open_library

NOTHING, FAIL_ONE_CALL, FILL_MEMORY, LOSE_THE_GPUS = range(4)
#: What a back end keeps for as long as its process runs.
LIBRARY_HANDLES = ("hipblas", "hipsolver", "MIOpen handle")
_KINDS = (
    *("allocation", "module", "stream", "event", "graph", "executable graph"),
    *("hipfft", "SyevjInfo", "Params", "Tensor", "Convolution", *LIBRARY_HANDLES),
)

_runtime = open_library("amdhip64")
_runtime.standin_count.restype = c_long


def census():
    """How many things of each kind are alive."""
    return collections.Counter({kind: _runtime.standin_count(kind.encode()) for kind in _KINDS})


@contextlib.contextmanager
def harm(kind=NOTHING, at=0):
    """Do harm from call or allocation number `at` on. Gives the `calls` and the `allocations`."""
    seen = SimpleNamespace()
    _runtime.standin_plan(kind, c_long(at))
    try:
        yield seen
    finally:
        count = c_long.in_dll(_runtime, "standin_calls").value
        seen.calls = [
            name.decode() for name in (c_char_p * count).in_dll(_runtime, "standin_trace")
        ]
        seen.calls = [name.removesuffix("R0600") for name in seen.calls]  # the header's renaming
        seen.allocations = c_long.in_dll(_runtime, "standin_allocations").value
        _runtime.standin_plan(NOTHING, c_long(0))
