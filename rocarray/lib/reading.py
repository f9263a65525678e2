"""Arrays from text, bytes and iterators. NumPy parses them, and its array is copied."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.core.transfer import upload
from rocarray.runtime.device import Device, DeviceLike

__all__ = ["frombuffer", "fromfile", "fromiter", "fromstring", "genfromtxt", "loadtxt"]


def _read(name: str, device: DeviceLike, *arguments: Any, **options: Any) -> ROCArray:
    place = Device(device)
    host = getattr(np, name)(*arguments, **options)
    if type(host) is not np.ndarray or host.dtype.kind in "OSUMm" or host.dtype.names:
        raise TypeError(
            f"{name}: a ROCArray holds numbers of one dtype, with no names or mask; call "
            f"numpy.{name}, and pass each column that you need to rocarray.asarray"
        )
    return upload(name, host, place)


def loadtxt(fname: Any, *args: Any, device: DeviceLike = None, **kwargs: Any) -> ROCArray:
    """The table in a text file, by `numpy.loadtxt` and with its options."""
    return _read("loadtxt", device, fname, *args, **kwargs)


def genfromtxt(fname: Any, *args: Any, device: DeviceLike = None, **kwargs: Any) -> ROCArray:
    """The table in a text file with missing values, by `numpy.genfromtxt` and with its options."""
    return _read("genfromtxt", device, fname, *args, **kwargs)


def fromfile(file: Any, *args: Any, device: DeviceLike = None, **kwargs: Any) -> ROCArray:
    """The bare elements in a binary or text file, by `numpy.fromfile` and with its options."""
    return _read("fromfile", device, file, *args, **kwargs)


def fromstring(
    string: str | bytes, *args: Any, device: DeviceLike = None, **kwargs: Any
) -> ROCArray:
    """The numbers in a text, by `numpy.fromstring` and with its options."""
    return _read("fromstring", device, string, *args, **kwargs)


def frombuffer(buffer: Any, *args: Any, device: DeviceLike = None, **kwargs: Any) -> ROCArray:
    """A copy of the elements in bytes on the host, with the options of `numpy.frombuffer`."""
    return _read("frombuffer", device, buffer, *args, **kwargs)


def fromiter(
    iter: Iterable[Any], dtype: Any, count: int = -1, *, device: DeviceLike = None
) -> ROCArray:
    """The first `count` numbers of an iterable, or all of them."""
    return _read("fromiter", device, iter, dtype, count)
