"""DLPack's C structures, and the capsules that carry them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import MAX_DIMS, Layout, Shape, Strides, dense_strides

VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4
_LEGACY, _VERSIONED = b"dltensor", b"dltensor_versioned"
# A capsule keeps the pointer to its name, so these must live for ever.
_USED = {_LEGACY: b"used_dltensor", _VERSIONED: b"used_dltensor_versioned"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("context", ctypes.c_void_p), ("deleter", _Deleter))


class _ManagedVersioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def _python_api(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, c_char_p)((name, ctypes.pythonapi))


_is_named = _python_api("PyCapsule_IsValid", ctypes.c_int)
_pointer_in = _python_api("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _python_api("PyCapsule_SetName", ctypes.c_int)


def _contents(capsule: object) -> tuple[bytes, Any]:
    for name, structure in ((_VERSIONED, _ManagedVersioned), (_LEGACY, _Managed)):
        if _is_named(capsule, name):
            return name, structure.from_address(_pointer_in(capsule, name))
    raise BufferError(f"from_dlpack: expected an unused DLPack capsule, not {capsule!r}")


def pack(
    owner: object,
    address: int,
    layout: Layout,
    place: tuple[int, int],
    *,
    versioned: bool,
    read_only: bool,
    copied: bool,
) -> object:
    """A capsule for memory that `owner` keeps alive.

    NumPy makes it, of an array that it never reads, and we then correct the device. That gives it a
    deleter written in C: one in Python could not run during an exception or at exit.
    """
    brain = dtypes.is_bfloat16(layout.dtype)
    interface = {
        "version": 3,
        "data": (address or 256, False),  # NumPy takes a null pointer to mean no data
        "typestr": (dtypes.uint16 if brain else layout.dtype).str,
        "shape": layout.shape,
        "strides": tuple(stride * layout.dtype.itemsize for stride in layout.strides),
    }
    disguise = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    capsule = disguise.__dlpack__(max_version=VERSION if versioned else None)
    _, managed = _contents(capsule)
    managed.tensor.device_type, managed.tensor.device_id = place
    if place[0] != 1:
        managed.tensor.data = address or None
    if brain:
        managed.tensor.code = _BFLOAT
    if versioned:
        managed.flags = _READ_ONLY * read_only | _IS_COPIED * copied
    return capsule


class Unpacked(NamedTuple):
    address: int
    dtype: DType
    shape: Shape
    strides: Strides
    place: tuple[int, int]
    read_only: bool
    #: Makes the memory ours, and gives what hands it back. Until then the capsule owns it.
    claim: Callable[[], Callable[[], object]]


def unpack(capsule: object) -> Unpacked:
    name, managed = _contents(capsule)
    if name == _VERSIONED and managed.major != VERSION[0]:
        raise BufferError(f"from_dlpack: DLPack {managed.major}.{managed.minor} is not supported")
    tensor = managed.tensor
    if not 0 <= tensor.ndim <= MAX_DIMS:
        raise BufferError(f"from_dlpack: an array has at most {MAX_DIMS} axes, not {tensor.ndim}")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else dense_strides(shape)

    def claim() -> Callable[[], object]:
        _rename(capsule, _USED[name])
        deleter, pointer = managed.deleter, ctypes.addressof(managed)
        return functools.partial(deleter or id, pointer)

    return Unpacked(
        (tensor.data or 0) + tensor.byte_offset,
        _dtype_of(tensor),
        shape,
        strides,
        (tensor.device_type, tensor.device_id),
        name == _VERSIONED and bool(managed.flags & _READ_ONLY),
        claim,
    )


def _dtype_of(tensor: _Tensor) -> DType:
    if (tensor.code, tensor.bits, tensor.lanes) == (_BFLOAT, 16, 1):
        return dtypes.bfloat16
    for dtype in list(dtypes.C_TYPES):
        if (_TYPE_CODES.get(dtype.kind), 8 * dtype.itemsize, 1) == (
            tensor.code,
            tensor.bits,
            tensor.lanes,
        ):
            return dtype
    raise BufferError(
        f"from_dlpack: DLPack type code {tensor.code} with {tensor.bits} bits and {tensor.lanes} "
        "lanes is not a supported dtype; convert the array in its own library first"
    )
