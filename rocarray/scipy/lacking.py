"""The errors for what SciPy has and rocarray does not."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, NoReturn

_WAY = "call SciPy's own on rocarray.asnumpy(x)"


def refusal(part: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"rocarray.scipy.{part} has no {name}; {_WAY}")

    return refuse


def scipys(part: str) -> Any:
    """SciPy's own module, for work on small host data."""
    try:
        return importlib.import_module(f"scipy.{part}")
    except ModuleNotFoundError as error:
        raise ImportError(f"rocarray.scipy: {error}; pip install 'rocarray[scipy]'") from None


def lacking(operation: str, option: str) -> NotImplementedError:
    return NotImplementedError(f"{operation}: {option} is not available on the device; {_WAY}")
