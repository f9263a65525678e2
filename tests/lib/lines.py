"""Running one line of code on NumPy and on rocarray, with the same inputs."""

import numpy as np

import rocarray as xp
from tests.functions.test_numpy_names import INPUTS, cases, variables

__all__ = ["INPUTS", "assert_agrees", "cases", "on_rocarray"]


def on_rocarray(code):
    return eval(code, variables(xp, xp.asarray))


def assert_agrees(code, tolerance=0.0, *, dispatched=True):
    """With `dispatched`, also when NumPy's function is handed our arrays."""
    expected = eval(code, variables(np, np.copy))
    _compare(on_rocarray(code), expected, tolerance)
    if dispatched:
        _compare(eval(code, variables(np, xp.asarray)), expected, tolerance)


def _compare(result, expected, tolerance):
    if isinstance(expected, np.poly1d):
        assert (type(result), result.variable) == (xp.poly1d, expected.variable)
        _compare(result.coeffs, expected.coeffs, tolerance)
    elif isinstance(expected, (tuple, list)):
        for pair in zip(result, expected, strict=True):
            _compare(*pair, tolerance)
    elif isinstance(expected, np.ndarray) or isinstance(result, xp.ROCArray):
        assert isinstance(result, xp.ROCArray)
        np.testing.assert_allclose(result.get(), expected, tolerance, tolerance, strict=True)
    else:
        assert result == expected
