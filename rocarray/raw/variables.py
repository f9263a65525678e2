"""Arrays over a module's `__device__` and `__constant__` variables."""

from __future__ import annotations

from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.raw import signature
from rocarray.raw.loading import Loaded
from rocarray.sharing.dlpack import borrow


def array_over(loaded: Loaded, name: str, dtype: DTypeLike) -> ROCArray:
    sizes = signature.variables(loaded.built.binary)
    if name not in sizes:
        listed = ", ".join(sorted(sizes)) or "no variable"
        raise ValueError(
            f"get_global: the module has {listed}, not {name!r}. "
            "A variable must be neither const nor static, and outside any namespace."
        )
    element = dtypes.as_dtype("get_global", dtype)
    count, rest = divmod(sizes[name], element.itemsize)
    if rest:
        raise ValueError(
            f"get_global: {name} has {sizes[name]} bytes, which is no array of {element}"
        )
    address = loaded.module.address_of(name)
    return borrow(loaded.device, address, element, (count,), (1,), lambda: loaded)
