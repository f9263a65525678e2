"""The catalogue: example calls, and through them the kernels that they launch.

It holds every kernel with a speed target and a covering sample of the generated ones. `compile`,
`selftest` and the audit of AMD machine code all walk it. Because kernels are found by planning real
calls, the catalogue cannot drift from what the library launches.

A kernel family joins with a module here that has a `cases()` function.
"""

from __future__ import annotations

import dataclasses
import importlib
import pkgutil
from collections.abc import Iterable

import rocarray
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel
from rocarray.ir.target import Target
from rocarray.tools.case import Case, as_tuple
from rocarray.tools.catalogue.recording import RecordingDevice


@dataclasses.dataclass
class Entry:
    """One kernel, and what the cases that launch it say about it."""

    kernel: Kernel
    cases: list[Case] = dataclasses.field(default_factory=list)
    #: Whether every such case works in double precision. If not, float64 instructions are a fault.
    may_use_float64: bool = True

    @property
    def tuned(self) -> bool:
        return any(case.tuned for case in self.cases)


def all_cases() -> list[Case]:
    """Those with a speed target come first."""
    names = {module.name for module in pkgutil.iter_modules(__path__)} - {"recording", "tuned"}
    modules = [importlib.import_module(f"{__name__}.{name}") for name in ("tuned", *sorted(names))]
    return [case for module in modules for case in module.cases()]


def entries(target: Target, cases: Iterable[Case] | None = None) -> list[Entry]:
    """The kernels that `cases`, or all of them, launch on `target`. It compiles nothing."""
    found: dict[str, Entry] = {}
    device = RecordingDevice.for_target(target)
    for case in all_cases() if cases is None else cases:
        device.launches.clear()
        with device, case.fusion_mode():
            inputs = [rocarray.empty(data.shape, dtype=data.dtype) for data in case.inputs]
            results = as_tuple(case.function(rocarray, *inputs))
            rocarray.evaluate(*results)
        double = case.uses_float64 or any(
            dtypes.real_of(array.dtype) == dtypes.float64 for array in (*inputs, *results)
        )
        for kernel in dict.fromkeys(launch.kernel for launch in device.launches):
            entry = found.setdefault(kernel.symbol, Entry(kernel))
            entry.cases.append(case)
            entry.may_use_float64 &= double
    return list(found.values())
