"""`cupy.cuda`: devices, streams, events and memory, on whichever device rocarray uses."""

from rocarray import Graph as Graph
from rocarray import get_elapsed_time as get_elapsed_time
from rocarray.cupy.cuda import compiler, device, memory, nvtx, pinned_memory, runtime, stream
from rocarray.cupy.cuda.device import Device as Device
from rocarray.cupy.cuda.device import get_device_id as get_device_id
from rocarray.cupy.cuda.memory import MemoryPool as MemoryPool
from rocarray.cupy.cuda.memory import alloc as alloc
from rocarray.cupy.cuda.memory import get_allocator as get_allocator
from rocarray.cupy.cuda.memory import set_allocator as set_allocator
from rocarray.cupy.cuda.pinned_memory import PinnedMemoryPointer as PinnedMemoryPointer
from rocarray.cupy.cuda.pinned_memory import PinnedMemoryPool as PinnedMemoryPool
from rocarray.cupy.cuda.pinned_memory import alloc_pinned_memory as alloc_pinned_memory
from rocarray.cupy.cuda.pinned_memory import (
    set_pinned_memory_allocator as set_pinned_memory_allocator,
)
from rocarray.cupy.cuda.stream import Event as Event
from rocarray.cupy.cuda.stream import Stream as Stream
from rocarray.cupy.cuda.stream import get_current_stream as get_current_stream
from rocarray.cupy.lacking import refusal as _refusal
from rocarray.cupy.utilities import is_available as is_available

__getattr__ = _refusal("cupy.cuda")
