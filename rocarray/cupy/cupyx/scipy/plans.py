"""`get_fft_plan`. The device keeps its own plans, so these hold nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any


class Plan(contextlib.AbstractContextManager["Plan"]):
    """For `plan=` and `with`. A transform gives the same with it as without."""

    def __exit__(self, *_: object) -> None:
        return None


def get_fft_plan(a: Any, shape: Any = None, axes: Any = None, value_type: str = "C2C") -> Plan:
    """The real plan is made at the first transform, and kept."""
    if value_type not in ("C2C", "R2C", "C2R"):
        raise ValueError(f"get_fft_plan: value_type is 'C2C', 'R2C' or 'C2R', not {value_type!r}")
    return Plan()


def unless_ours(plan: Any) -> Any:
    """Another library's plan is passed on, to be refused."""
    return None if isinstance(plan, Plan) else plan


def taking_plans(transform: Callable[..., Any]) -> Callable[..., Any]:
    def planned(*args: Any, plan: Any = None, **options: Any) -> Any:
        return transform(*args, plan=unless_ours(plan), **options)

    return planned
