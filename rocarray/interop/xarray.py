"""Has xarray index a ROCArray as it does NumPy's arrays, and take our scalars as NumPy's.

It has no hook for either. Its way with Array API libraries lacks pointwise indexing, and selects
one element as a value, though it then updates that with `+=` and expects the source to change.
"""

from __future__ import annotations

import sys
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.interop.late_imports import after_import


def _on_host(key: Any) -> Any:
    """A 0-d ROCArray, bare or in a Variable, as NumPy's. Anything else as it is."""
    data = getattr(key, "_data", key)
    return data.get() if type(data) is ROCArray and not data.ndim else key


def _choose_adapter() -> None:
    module = sys.modules["xarray.core.indexing"]

    def new(kind: type, array: Any = None) -> Any:
        is_ours = type(array) is ROCArray
        return module.NdArrayLikeIndexingAdapter(array) if is_ours else object.__new__(kind)

    if adapter := getattr(module, "ArrayApiIndexingAdapter", None):
        adapter.__new__ = staticmethod(new)


def _take_scalar_positions() -> None:
    variable = sys.modules["xarray.core.variable"].Variable
    own: Any = getattr(variable, "_item_key_to_tuple", None)

    def as_tuple(self: Any, key: Any) -> Any:
        found = own(self, key)
        return tuple(map(_on_host, found)) if type(found) is tuple else _on_host(found)

    if own:
        variable._item_key_to_tuple = as_tuple


def _take_scalar_bounds() -> None:
    module: Any = sys.modules["xarray.core.indexes"]
    if own := getattr(module, "_sanitize_slice_element", None):
        module._sanitize_slice_element = lambda bound: own(_on_host(bound))


after_import("xarray.core.indexing", _choose_adapter)
after_import("xarray.core.variable", _take_scalar_positions)
after_import("xarray.core.indexes", _take_scalar_bounds)
