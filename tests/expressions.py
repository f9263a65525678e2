"""Evaluating one text in rocarray and in NumPy, on the same arrays."""

import contextlib
import warnings

import numpy as np

import rocarray as xp
from tests.support import compile_together, eps, exact


def _evaluate(text, module, arrays):
    used = compile(text, text, "eval").co_names
    given = {name: module.array(arrays[name]) for name in used if name in arrays}
    found = eval(text, {"xp": module, "inf": np.inf, "nan": np.nan, **given})
    return list(_flattened(found))


def _flattened(found):
    if isinstance(found, (tuple, list)):
        for each in found:
            yield from _flattened(each)
    else:
        yield found


def _plan(texts, arrays):
    """Values are wrong while planning, so a call that looks at them may stop early."""
    for text in texts:
        with contextlib.suppress(ValueError, IndexError, ZeroDivisionError, TypeError):
            _evaluate(text, xp, arrays)


def assert_like_numpy(lines, ulps=16, **arrays):
    """Each line gives NumPy's shape and dtype, and its values to `ulps` of the largest."""
    texts = [line.strip() for line in lines.strip().splitlines()]
    compile_together(xp.Device(), lambda: _plan(texts, arrays))
    for text in texts:
        with warnings.catch_warnings(action="ignore"):
            expected = _evaluate(text, np, arrays)
        for result, wanted in zip(_evaluate(text, xp, arrays), expected, strict=True):
            if type(wanted) is bool:
                assert result is wanted, text
                continue
            assert isinstance(result, xp.ROCArray), text
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), text
            if wanted.dtype.kind not in "fc":
                np.testing.assert_array_equal(result.get(), wanted, text)
                continue
            sizes = np.abs(exact(np.asarray(wanted)))
            bound = ulps * eps(wanted.dtype) * sizes[sizes < 1e30].max(initial=0)
            np.testing.assert_allclose(result.get(), wanted, 0, bound, err_msg=text)
