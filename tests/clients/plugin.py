"""Makes rocarray the only array library of SciPy's and scikit-learn's own tests.

Both list their libraries in private code, which this replaces. No test is changed.
"""

import sys

import pytest

import rocarray
from rocarray.functions.inspection import NamespaceInfo

NAME = "rocarray"


def _prepare_scipy():
    # SciPy's conftest imports each library that it can, which takes longer than most tests.
    others = [name for name in ("torch", "cupy", "jax", "dask") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(others))
    try:
        from scipy import conftest
    finally:
        for name in others:
            del sys.modules[name]
    conftest.xp_known_backends.add(NAME)  # so that what is marked as NumPy's alone is skipped
    # SciPy 1.17's `devices` fixture adds a list to what the standard of 2025.12 makes a tuple.
    devices = NamespaceInfo.devices
    NamespaceInfo.devices = lambda self: list(devices(self))


def _prepare_sklearn():
    from sklearn.utils import _array_api

    ours, numpy = (_array_api.NamespaceAndDevice(name, None) for name in (NAME, "numpy"))
    _array_api.yield_namespaces = lambda include_numpy_namespaces=True: [NAME]
    _array_api.yield_namespace_device_dtype_combinations = lambda include_numpy_namespaces=True: [
        (NAME, None, dtype) for dtype in ("float64", "float32")
    ]
    _array_api.yield_mixed_namespace_input_permutations = lambda: [
        (ours, numpy, f"{NAME} to numpy"),
        (numpy, ours, f"numpy to {NAME}"),
    ]


def pytest_configure(config):
    packages = {argument.partition(".")[0] for argument in config.args}
    if "scipy" in packages:
        _prepare_scipy()
    if "sklearn" in packages:
        _prepare_sklearn()


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if "xp" in metafunc.fixturenames and metafunc.module.__name__.startswith("scipy."):
        marks = metafunc.definition.iter_markers("parametrize")
        if not any("xp" in str(mark.args[0]).replace(",", " ").split() for mark in marks):
            only_ours = pytest.mark.parametrize("xp", [rocarray], ids=[NAME], indirect=True)
            metafunc.definition.add_marker(only_ours)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if NAME not in item.name])
    items[:] = [item for item in items if NAME in item.name]
