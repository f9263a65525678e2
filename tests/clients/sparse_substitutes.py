"""Beside `substitutes`, has SciPy's solvers, and its CSR, CSC and COO methods, call ours.

    python -m pytest -c /dev/null -p tests.clients.substitutes --substitute sparse \\
        -p tests.clients.sparse_substitutes --pyargs scipy.sparse.tests.test_base
"""

import functools
import inspect

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import rocarray as xp
from rocarray.scipy import sparse
from tests.clients import substitutes

_NOT_METHODS = {"__init__", "__repr__", "__reduce__", "__copy__", "__iter__", "__array__"}
_PREDICATES = {name: getattr(scipy.sparse, name) for name in sparse.__all__ if name[:2] == "is"}
_AS_OPERATOR = scipy.sparse.linalg.aslinearoperator
_arrays_to_host = substitutes._to_host


def _to_host(value, originals):
    return value.get() if sparse.issparse(value) else _arrays_to_host(value, originals)


def _solver(ours):
    """The tests' operators are SciPy's, and so need their vectors on the host."""

    def on_device(op):
        if not hasattr(op, "matvec"):
            return op
        op = _AS_OPERATOR(op)
        both = [lambda x, f=f: xp.asarray(f(x.get())) for f in (op.matvec, op.rmatvec)]
        return sparse.linalg.LinearOperator(op.shape, *both, dtype=op.dtype)

    @functools.wraps(ours)
    def call(*args, **kwargs):
        return ours(*map(on_device, args), **{key: on_device(x) for key, x in kwargs.items()})

    return call


def _method(ours, name):
    @functools.wraps(getattr(ours, name))
    def call(self, *args, **kwargs):
        own, args = ours(self), [xp.asarray(x) if type(x) is np.matrix else x for x in args]
        pattern, data = own._pattern, own.data.get()
        found = getattr(own, name)(*args, **kwargs)
        if own._pattern is not pattern or own.data.get().tobytes() != data.tobytes():
            vars(self).clear()
            vars(self).update(vars(own.get()))
        is_matrix = sparse.isspmatrix(own) and name not in (
            "toarray",
            "__matmul__",
            "__mul__",
            "__rmul__",
            "__rmatmul__",
            "dot",
        )
        if is_matrix and type(found) is xp.ROCArray and found.ndim == 2:
            return np.asmatrix(found.get())
        return self if found is own else found

    return call


@pytest.hookimpl(trylast=True)
def pytest_configure():
    for name, own in _PREDICATES.items():  # the tests ask these about SciPy's classes
        setattr(scipy.sparse, name, own)
    substitutes._to_host = _to_host
    linalg = scipy.sparse.linalg
    for name in ("bicgstab", "cg", "eigsh", "gmres", "lsqr", "minres", "svds"):
        call = substitutes._for_tests(_solver(getattr(sparse.linalg, name)), getattr(linalg, name))
        for module in (linalg, linalg._isolve, linalg._eigen.arpack):
            if hasattr(module, name):
                setattr(module, name, call)
    listed = scipy.sparse._sputils.supported_dtypes  # the tests loop over it
    listed[:] = [each for each in listed if each not in (np.longdouble, np.clongdouble)]
    for kind in [f"{x}_{y}" for x in ("csr", "csc", "coo") for y in ("array", "matrix")]:
        ours, theirs = getattr(sparse, kind), getattr(scipy.sparse, kind)
        for name, _ in inspect.getmembers(ours, inspect.isfunction):
            is_public = not name.startswith("_") or name.endswith("__")
            if (
                is_public
                and name not in _NOT_METHODS
                and inspect.isfunction(getattr(theirs, name, None))
            ):
                setattr(
                    theirs, name, substitutes._for_tests(_method(ours, name), getattr(theirs, name))
                )
