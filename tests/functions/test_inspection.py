"""`__array_namespace_info__`, and questions about dtypes."""

import numpy as np
import pytest

import rocarray as xp

INFO = xp.__array_namespace_info__()


def test_dtypes_and_defaults_are_numpys():
    theirs = np.__array_namespace_info__()
    assert INFO.default_dtypes() == theirs.default_dtypes()
    assert INFO.capabilities() == theirs.capabilities()
    for kind in (None, "bool", "integral", "numeric", ("real floating", "unsigned integer")):
        assert INFO.dtypes(kind=kind, device="cpu") == theirs.dtypes(kind=kind)


def test_the_default_device_is_among_the_devices(device):
    assert INFO.default_device() is device
    assert {device, xp.Device("cpu")} <= set(INFO.devices())


def test_limits_are_python_numbers():
    assert xp.finfo(xp.complex64) == xp.finfo(xp.empty(1, dtype=xp.float32))
    assert (xp.finfo(xp.bfloat16).eps, xp.finfo(xp.float16).max) == (2.0**-7, 65504.0)
    assert (xp.iinfo(xp.int8).min, xp.iinfo(xp.uint64).max) == (-128, 2**64 - 1)
    assert type(xp.finfo(xp.float32).eps) is float


def test_casting_and_kinds():
    assert xp.can_cast(xp.uint8, xp.int16)
    assert not xp.can_cast(xp.float16, xp.bfloat16)
    assert xp.isdtype(xp.bfloat16, ("integral", "real floating"))
    with pytest.raises(ValueError, match="isdtype: 'float' is not a kind"):
        xp.isdtype(xp.float32, "float")
