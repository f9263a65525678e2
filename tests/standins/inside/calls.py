"""Calling the stand-ins through ctypes, which lets through what hip-python would stop."""

import contextlib
import ctypes
from ctypes import byref, c_size_t, c_void_p

import numpy as np

from rocarray.backends.hip.bindings import binding
from rocarray.backends.hip.libraries import open_library

UPLOAD, DOWNLOAD, WITHIN = 1, 2, 3
NON_BLOCKING = 1

_runtime = open_library("amdhip64")


def status(name, *arguments):
    """The name of a call's status. An array stands for its address."""
    values = [each.ctypes if isinstance(each, np.ndarray) else each for each in arguments]
    return binding("hip").hipError_t(getattr(_runtime, name)(*values)).name


def call(name, *arguments):
    assert status(name, *arguments) == "hipSuccess"


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


@contextlib.contextmanager
def on_device(index):
    call("hipSetDevice", index)
    try:
        yield
    finally:
        call("hipSetDevice", 0)


def allocate(nbytes, device=0):
    with on_device(device):
        return make("hipMalloc", c_size_t(nbytes))


def shifted(address, nbytes):
    return c_void_p(address.value + nbytes)


def upload(host):
    address = allocate(host.nbytes)
    call("hipMemcpy", address, host, c_size_t(host.nbytes), UPLOAD)
    return address


def download(address, count, dtype=np.int32):
    host = np.zeros(count, dtype)
    call("hipMemcpy", host, address, c_size_t(host.nbytes), DOWNLOAD)
    return host


def peek(address):
    """The int32 that is in device memory now, with no wait."""
    return ctypes.c_int32.from_address(address.value).value


def new_stream(flags=NON_BLOCKING, device=0):
    with on_device(device):
        return make("hipStreamCreateWithFlags", flags)


def destroyed(handle, how):
    call(how, handle)
    return handle
