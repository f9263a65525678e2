"""The namespace's dtypes and constants, and its names from modules that have no `__all__`.

Editors show a name that a typed package imports only if it arrives through an `__all__`.
"""

from math import e, inf, nan, pi

from rocarray.backends.errors import CompileError, DeviceError, DeviceUnavailableError
from rocarray.core.array import ROCArray
from rocarray.core.evaluation import evaluate
from rocarray.interop.cluster import local_cluster
from rocarray.ir import dtypes
from rocarray.runtime.device import Device
from rocarray.runtime.graph import Graph
from rocarray.runtime.machine import device_count, is_available, profile, synchronize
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

bool = dtypes.scalar_type(dtypes.bool_)
int8 = dtypes.scalar_type(dtypes.int8)
int16 = dtypes.scalar_type(dtypes.int16)
int32 = dtypes.scalar_type(dtypes.int32)
int64 = dtypes.scalar_type(dtypes.int64)
uint8 = dtypes.scalar_type(dtypes.uint8)
uint16 = dtypes.scalar_type(dtypes.uint16)
uint32 = dtypes.scalar_type(dtypes.uint32)
uint64 = dtypes.scalar_type(dtypes.uint64)
float16 = dtypes.scalar_type(dtypes.float16)
float32 = dtypes.scalar_type(dtypes.float32)
float64 = dtypes.scalar_type(dtypes.float64)
complex64 = dtypes.scalar_type(dtypes.complex64)
complex128 = dtypes.scalar_type(dtypes.complex128)
