"""Has xarray select one element of a ROCArray as a view, as it does of NumPy's arrays.

It updates a selection with `+=` and expects that to reach the source. For NumPy it therefore ends
each key with `...`, but it has no hook by which another library could ask for the same.
"""

from __future__ import annotations

import sys
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.interop.late_imports import after_import

_MODULE = "xarray.core.indexing"


def _register() -> None:
    adapter = getattr(sys.modules[_MODULE], "ArrayApiIndexingAdapter", None)
    if adapter is None:
        return
    select = adapter.__getitem__

    def select_view(self: Any, indexer: Any) -> Any:
        if type(self.array) is ROCArray and all(type(each) is int for each in indexer.tuple):
            return self.array[(*indexer.tuple, ...)]
        return select(self, indexer)

    adapter.__getitem__ = select_view


after_import(_MODULE, _register)
