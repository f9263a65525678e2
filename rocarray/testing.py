"""NumPy's assertions, with its options and messages. They compare copies on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.testing import (
    assert_,
    assert_no_warnings,
    assert_raises,
    assert_raises_regex,
    assert_warns,
)

from rocarray.core import printing
from rocarray.core.array import ROCArray
from rocarray.interop.missing_names import module_getattr

# fmt: off
__all__ = [
    "assert_", "assert_allclose", "assert_almost_equal", "assert_approx_equal",
    "assert_array_almost_equal", "assert_array_almost_equal_nulp", "assert_array_equal",
    "assert_array_less", "assert_array_list_equal", "assert_array_max_ulp", "assert_equal",
    "assert_no_warnings", "assert_raises", "assert_raises_regex", "assert_warns",
]
# fmt: on


def _on_host(given: Any) -> Any:
    if isinstance(given, ROCArray):
        return printing.fetched(given)[()] if given._layout.is_scalar else printing.fetched(given)
    if isinstance(given, dict):
        return {key: _on_host(each) for key, each in given.items()}
    return [_on_host(each) for each in given] if isinstance(given, (list, tuple)) else given


def _assert(name: str, *arguments: Any, **options: Any) -> Any:
    __tracebackhide__ = True
    return getattr(np.testing, name)(*_on_host(arguments), **_on_host(options))


def assert_allclose(actual: Any, desired: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless all are within `atol + rtol * abs(desired)`: 0 and 1e-7."""
    _assert("assert_allclose", actual, desired, *args, **kwargs)


def assert_array_equal(actual: Any, desired: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless shapes and elements are equal. NaN equals NaN."""
    _assert("assert_array_equal", actual, desired, *args, **kwargs)


def assert_array_list_equal(
    xlist: Sequence[Any], ylist: Sequence[Any], *args: Any, **kwargs: Any
) -> None:
    """`assert_array_equal` for each pair from two lists of one length, as in CuPy."""
    np.testing.assert_equal(len(xlist), len(ylist), "the lists differ in length")
    for pair in zip(xlist, ylist, strict=True):
        assert_array_equal(*pair, *args, **kwargs)


def assert_equal(actual: Any, desired: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless two arrays, numbers, or lists or dicts of them are equal."""
    _assert("assert_equal", actual, desired, *args, **kwargs)


def assert_array_less(x: Any, y: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless x < y throughout."""
    _assert("assert_array_less", x, y, *args, **kwargs)


def assert_almost_equal(actual: Any, desired: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless all agree to `decimal` places, by default 7."""
    _assert("assert_almost_equal", actual, desired, *args, **kwargs)


def assert_array_almost_equal(actual: Any, desired: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless all agree to `decimal` places, by default 6."""
    _assert("assert_array_almost_equal", actual, desired, *args, **kwargs)


def assert_approx_equal(actual: Any, desired: Any, *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless two numbers agree to `significant` digits, by default 7."""
    _assert("assert_approx_equal", actual, desired, *args, **kwargs)


def assert_array_almost_equal_nulp(x: Any, y: Any, nulp: int = 1) -> None:
    """Raise AssertionError unless all are within `nulp` spacings of the larger magnitude."""
    _assert("assert_array_almost_equal_nulp", x, y, nulp)


def assert_array_max_ulp(a: Any, b: Any, maxulp: int = 1, dtype: Any = None) -> Any:
    """The units in the last place between each pair, which must be `maxulp` at most."""
    return _assert("assert_array_max_ulp", a, b, maxulp, dtype)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__)
