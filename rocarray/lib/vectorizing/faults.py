"""How an element's `Fault` becomes an exception."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.captured import outside_graph
from rocarray.functions.trees import term
from rocarray.lib.vectorizing.integers import Fault


def raise_if_any(faults: ROCArray) -> None:
    """It waits. In a graph nothing can, so the next wait after a launch raises instead."""
    device, worst = faults.device, faults.max()
    capture = device.current.queue.capture
    if capture is None:
        if (found := int(worst)) and not device.plans_only:
            raise Fault(found).error("vectorize")
        return
    kept = outside_graph("vectorize", device, worst.dtype, ())
    evaluation.store("vectorize", kept, term("maximum", kept, worst))

    def report() -> None:
        if found := int(kept):
            kept.fill(0)
            device.backend.queues.finish_stream(device.stream)
            raise Fault(found).error("vectorize, in a graph")

    capture.setups.append(lambda: kept.fill(0))
    capture.checks.append(report)
