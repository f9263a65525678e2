"""The namespace's dtypes and constants, and its names from modules that have no `__all__`.

Editors show a name that a typed package imports only if it arrives through an `__all__`.
"""

from math import e, inf, nan, pi

from rocarray.backends.errors import CompileError, DeviceError, DeviceUnavailableError
from rocarray.core.array import ROCArray
from rocarray.core.evaluation import evaluate
from rocarray.interop.cluster import local_cluster
from rocarray.ir.dtypes import bool_ as bool
from rocarray.ir.dtypes import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from rocarray.runtime.device import Device, device_count, is_available, profile, synchronize
from rocarray.runtime.graph import Graph
from rocarray.runtime.streams import Event, Stream, get_current_stream, get_elapsed_time
from rocarray.sharing.dlpack import from_dlpack

# fmt: off
__all__ = [
    "CompileError", "Device", "DeviceError", "DeviceUnavailableError", "Event", "Graph", "ROCArray",
    "Stream", "bool", "complex64", "complex128", "device_count", "e", "evaluate", "float16",
    "float32", "float64", "from_dlpack", "get_current_stream", "get_elapsed_time", "inf", "int8",
    "int16", "int32", "int64", "is_available", "local_cluster", "nan", "newaxis", "pi", "profile",
    "synchronize", "uint8", "uint16", "uint32", "uint64",
]
# fmt: on

newaxis = None
