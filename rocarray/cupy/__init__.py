"""CuPy's names. `python -m rocarray run` and `install()` make `import cupy` give this module.

>>> import rocarray.cupy as cp
>>> with cp.cuda.Device(0), cp.cuda.Stream():
...     x = cp.arange(3, dtype=cp.float32)
...     cp.asnumpy(cp.get_array_module(x).square(x))
array([0., 1., 4.], dtype=float32)

Whatever is not defined here is rocarray's own.
"""

from typing import Any as _Any

from rocarray.cupy import cuda as cuda
from rocarray.cupy import namespace as _namespace
from rocarray.cupy.cuda.memory import get_default_memory_pool as get_default_memory_pool
from rocarray.cupy.cuda.pinned_memory import (
    get_default_pinned_memory_pool as get_default_pinned_memory_pool,
)
from rocarray.cupy.importing import install as install
from rocarray.cupy.utilities import *

#: The release of CuPy whose interface this follows.
__version__ = "14.0.0"


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return [each for each in __dir__() if each[0] != "_"]
    globals()[name] = found = _namespace.find(name)
    return found


def __dir__() -> list[str]:
    return _namespace.names()
