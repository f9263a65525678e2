"""A pytest plugin that has SciPy's own tests call `rocarray.scipy` in SciPy's place.

    python -m pytest -c /dev/null -p tests.clients.substitutes --substitute ndimage \\
        --pyargs scipy.ndimage.tests.test_filters

The tests keep their NumPy arrays: each call copies them to the device, and back. A test that has
called none of our functions counts as skipped.
"""

import functools
import importlib
import inspect
import sys

import numpy as np
import pytest
from scipy._lib._array_api import xp_capabilities_table

import rocarray as xp

_calls = []


def pytest_addoption(parser):
    parser.addoption("--substitute", help="comma-separated parts, such as signal,sparse.linalg")


def _to_host(value, originals):
    if isinstance(value, xp.ROCArray):
        found = originals.get(id(value))
        return found[1] if found else value.get()[()] if not value.ndim else value.get()
    if type(value) in (tuple, list):
        return type(value)(_to_host(each, originals) for each in value)
    if type(value) is dict:
        return {key: _to_host(each, originals) for key, each in value.items()}
    return value


def _substitute(ours):
    @functools.wraps(ours)
    def call(*args, **kwargs):
        originals = {}

        def to_device(x):
            if type(x) is not np.ndarray or x.dtype.kind not in "biufc":
                return x
            known = [copy for copy, host in originals.values() if host is x]
            copy = known[0] if known else xp.asarray(x)
            originals[id(copy)] = copy, x
            return copy

        _calls.append(ours.__name__)
        found = ours(*map(to_device, args), **{k: to_device(x) for k, x in kwargs.items()})
        for copy, host in originals.values():
            if host.flags.writeable:
                host[...] = copy.get()
        return _to_host(found, originals)

    return call


def _for_tests(ours, theirs):
    """SciPy's own code, which ours calls for its designs, keeps SciPy's functions."""
    substitute = _substitute(ours)

    @functools.wraps(theirs)
    def call(*args, **kwargs):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_library = caller.startswith(("rocarray.", "scipy.")) and ".tests." not in caller
        return (theirs if is_library else substitute)(*args, **kwargs)

    if theirs in xp_capabilities_table:  # SciPy's tests look their functions up there
        xp_capabilities_table[call] = xp_capabilities_table[theirs]
    return call


def pytest_configure(config):
    for part in config.getoption("--substitute").split(","):
        ours, theirs = (importlib.import_module(f"{x}.{part}") for x in ("rocarray.scipy", "scipy"))
        for name in ours.__all__:
            if inspect.isfunction(getattr(ours, name)) and hasattr(theirs, name):
                setattr(theirs, name, _for_tests(getattr(ours, name), getattr(theirs, name)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    _calls.clear()
    result = yield
    if not _calls:
        pytest.skip("it calls none of rocarray's functions")
    return result
