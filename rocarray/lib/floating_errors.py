"""NumPy's settings for division by zero, overflow and the like. A GPU flags none of these."""

from __future__ import annotations

import contextlib
import warnings

__all__ = ["errstate", "geterr", "seterr"]

_KINDS = ("divide", "over", "under", "invalid")


def _check(name: str, default: str | None, *actions: str | None) -> None:
    for kind, own in zip(_KINDS, actions, strict=True):
        action = default if own is None else own
        problem = (
            f"{name}: {kind}={action!r} cannot be honoured, because a GPU flags no floating-point "
            "errors; check the result instead, as with rocarray.isfinite(x).all()"
        )
        if action in ("raise", "call", "log", "print"):
            raise NotImplementedError(problem)
        if action not in (None, "ignore", "warn"):
            raise ValueError(f"{name}: {kind} must be 'ignore' or 'warn', not {action!r}")
    if "warn" in (default if own is None else own for own in actions):
        message = f"{name}: 'warn' has no effect, because a GPU flags no floating-point errors"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def geterr() -> dict[str, str]:
    """What each kind of floating-point error leads to, which is always "ignore"."""
    return dict.fromkeys(_KINDS, "ignore")


def seterr(
    all: str | None = None,
    divide: str | None = None,
    over: str | None = None,
    under: str | None = None,
    invalid: str | None = None,
) -> dict[str, str]:
    """Accepts what `errstate` does, and gives `geterr()`."""
    _check("seterr", all, divide, over, under, invalid)
    return geterr()


class errstate(contextlib.ContextDecorator):
    """A block that ignores floating-point errors, as all of rocarray does.

    A request to raise, call, log or print raises NotImplementedError, and "warn" warns at once.
    """

    def __init__(
        self,
        *,
        call: object = None,
        all: str | None = None,
        divide: str | None = None,
        over: str | None = None,
        under: str | None = None,
        invalid: str | None = None,
    ) -> None:
        _check("errstate", all, divide, over, under, invalid)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_failure: object) -> None:
        return None
