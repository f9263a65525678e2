"""Sharing with another ROCm library. Work runs as late as it may, so a missing wait shows."""

import ctypes
import struct
import weakref
from ctypes import c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np
import pytest

import rocarray as xp
from tests.standins.inside.calls import DOWNLOAD, allocate, call, new_stream, on_device

ROCM = 10
#: Where DLManagedTensorVersioned holds the data pointer, the device's type and its index.
TENSOR = struct.Struct("<32xQii")
pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def contents(capsule):
    return (ctypes.c_char * TENSOR.size).from_address(pointer_in(capsule, b"dltensor_versioned"))


def read(address, stream):
    host = np.zeros(8, np.uint8)
    call("hipMemcpyAsync", host, c_void_p(address), c_size_t(8), DOWNLOAD, stream)
    call("hipStreamSynchronize", stream)
    return host.tolist()


class Theirs:
    """Eight bytes that another library's stream has yet to set to 5."""

    def __init__(self, index=0, orders=True):
        self.index, self.orders, self.asked = index, orders, []
        self.memory, self.stream = allocate(8, index), new_stream(device=index)
        call("hipMemsetAsync", self.memory, 5, c_size_t(8), self.stream)
        self.interface = {"version": 3, "shape": (8,), "typestr": "|u1"}
        self.interface["data"] = (self.memory.value, False)

    def __dlpack_device__(self):
        return ROCM, self.index

    def __dlpack__(self, *, stream, max_version):
        self.asked.append(stream)
        if self.orders:
            with on_device(self.index):
                event = c_void_p()
                call("hipEventCreateWithFlags", ctypes.byref(event), 2)
                call("hipEventRecord", event, self.stream)
                call("hipStreamWaitEvent", c_void_p(stream), event, 0)
        view = np.asarray(SimpleNamespace(__array_interface__=self.interface, owner=self))
        capsule = view.__dlpack__(max_version=max_version)
        struct.pack_into("<ii", contents(capsule), 40, ROCM, self.index)
        return capsule

    def by_interface(self, **changes):
        described = {**self.interface, "stream": self.stream.value, **changes}
        return SimpleNamespace(__cuda_array_interface__=described)


@pytest.mark.parametrize("convert", [xp.from_dlpack, xp.asarray])
@pytest.mark.parametrize(("index", "null"), [(0, True), (0, False), (1, False)])
def test_we_wait_for_their_stream(convert, index, null):
    with xp.Stream(null, non_blocking=True, device=f"hip:{index}") as ours:
        theirs, careless = Theirs(index), Theirs(index, orders=False)
        x, early = convert(theirs), convert(careless)
        assert (x.tolist(), early.tolist()) == ([5] * 8, [255] * 8)
    assert (x.device.name, x.data.ptr) == (f"hip:{index}", theirs.memory.value)
    assert theirs.asked == [ours.ptr]


@pytest.mark.parametrize("index", [0, 1])
def test_they_wait_for_our_stream(index):
    stream, seen = new_stream(device=index), {}
    for named in (stream.value, -1):
        x = xp.asarray(np.zeros(8, np.uint8), device=f"hip:{index}")
        with xp.Stream(non_blocking=True, device=x.device):
            x += 5
            capsule = x.__dlpack__(stream=named, max_version=(1, 0))
            address, *place = TENSOR.unpack(contents(capsule))
            assert (
                (address, *place) == (x.data.ptr, ROCM, index) == (address, *x.__dlpack_device__())
            )
            seen[named] = read(address, stream)
    assert seen == {stream.value: [5] * 8, -1: [0] * 8}


def test_the_interface_finds_the_gpu_and_waits():
    theirs, careless = Theirs(1), Theirs(1)
    x = xp.asarray(theirs.by_interface(shape=(2, 2), strides=(1, 4)))
    assert xp.asarray(careless.by_interface(stream=None)).tolist() == [255] * 8
    assert (x.device.name, x.tolist()) == ("hip:1", [[5, 5], [5, 5]])
    stream = new_stream(device=1)
    x[0, 1] = 9
    described = x.T.__cuda_array_interface__
    assert read(described.pop("data")[0], stream) == [5, 5, 5, 5, 9, 5, 5, 5]
    expected = {
        "shape": (2, 2),
        "strides": (4, 1),
        "typestr": "|u1",
        "descr": [("", "|u1")],
        "stream": None,
        "version": 3,
    }
    assert described == expected
    with pytest.raises(BufferError, match="reversed view"):
        _ = x[::-1].__cuda_array_interface__


def test_interfaces_that_cannot_be_shared():
    theirs, host = Theirs(), np.zeros(8, np.uint8)
    for changes, message in [
        ({"data": (host.ctypes.data, False)}, "memory of no GPU"),
        ({"typestr": ">i2", "shape": (4,)}, "little-endian"),
        ({"typestr": "<i2", "shape": (2,), "strides": (3,)}, "multiples of 2 bytes"),
        ({"strides": (1, 1)}, "no array has shape"),
        ({"mask": host}, "mask"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            xp.asarray(theirs.by_interface(**changes))
    with pytest.raises(ValueError, match="read-only"):
        xp.asarray(theirs.by_interface(data=(theirs.memory.value, True)))[0] = 1


def test_asarray_copies_only_when_it_must():
    theirs = Theirs()
    for options in ({"copy": True}, {"dtype": xp.int32}, {"device": "hip:1"}):
        x = xp.asarray(theirs, **options)
        assert (x.data.ptr != theirs.memory.value, x.tolist()) == (True, [5] * 8)
    with pytest.raises(ValueError, match="copy=False"):
        xp.asarray(theirs, dtype=xp.int32, copy=False)


def test_their_memory_goes_back_once_our_work_on_it_has_ended():
    theirs = Theirs()
    memory, alive = theirs.memory, weakref.ref(theirs)
    xp.RawKernel("__global__ void k(char* x) { x[threadIdx.x] += 2; }", "k")(1, 8, (theirs,))
    del theirs
    assert (alive(), ctypes.string_at(memory, 8)) == (None, bytes([7] * 8))


def test_our_memory_is_not_reused_while_they_still_write_it():
    x, stream = xp.empty(8, dtype=xp.uint8), new_stream()
    address = TENSOR.unpack(contents(capsule := x.__dlpack__(max_version=(1, 0))))[0]
    call("hipMemsetAsync", c_void_p(address), 5, c_size_t(8), stream)
    del x, capsule
    later = [xp.asarray(np.ones(8, np.uint8)) for _ in range(30)]
    call("hipStreamSynchronize", stream)
    assert {each.get().max() for each in later} == {1}
