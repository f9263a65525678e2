"""`cupy.random`: rocarray's, with CuPy's `reset_states`."""

from typing import Any

from rocarray import random as _random
from rocarray.random.shared import new_state as _new_state

__all__ = _random.__all__


def reset_states() -> None:
    """Draw from a new state, seeded by `$CUPY_SEED` or else by the system."""
    _random.set_random_state(_new_state())


def __getattr__(name: str) -> Any:
    return getattr(_random, name)


def __dir__() -> list[str]:
    return [*__all__, "reset_states"]
