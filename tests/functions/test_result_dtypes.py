"""Results have NumPy's dtypes, also for bools, small integers, halves and NumPy's scalars.

Each row is an expression in `m`, a matrix `a`, a vector `v` and a NumPy scalar `s` of one dtype,
and in the float32 matrix `f` and the int8 one `i`.
"""

import warnings

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir.target import amd_target
from rocarray.primitives.elementwise import rows_of
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.functions.test_result_order import ANY_SHAPE, REDUCTIONS, SQUARE, each, rows

ROWS = rows_of("rocarray")
UNARY, BINARY = (" ".join(n for n, op in ROWS.items() if op.arity == k) for k in (1, 2))
ROWS = [
    *ANY_SHAPE,
    *SQUARE,
    *each(f"{UNARY} angle sinc nan_to_num frexp modf fix degrees radians around", "F(a); F(s)"),
    *each(f"{BINARY} float_power ldexp divmod dot kron isclose", "F(a, a); F(f, s); F(s, i)"),
    *each(f"{BINARY} float_power ldexp dot kron outer inner append", "F(a, 2); F(2.5, a)"),
    *each(f"{REDUCTIONS} cumsum cumprod nancumsum nancumprod", "F(a); F(s)"),
    *each("add multiply maximum fmin logaddexp bitwise_or logical_or logical_xor", "F.reduce(a)"),
    *each("convolve correlate outer vdot inner polyval trapezoid cross", "F(v, v); F(v, f[0])"),
    *each("quantile percentile nanquantile", "F(a, 1); F(a, 0.5); F(a, [1]); F(f, s); F(i, s)"),
    *rows("""
    m.angle(a, True); m.round(a, -1); m.clip(a, 0, 1); m.clip(a, 0.5, 1); m.clip(f, s, s)
    m.clip(i, a, None); m.clip(f, a, a); m.clip(s, 0, 1); m.where(i > 0, f, s)
    m.select([i > 0], [a]); m.select([i > 0], [f], s); m.polyval(v, 2); m.polyval(v, 2.5)
    m.polyval([1, 2], s); m.trapezoid(f, dx=s); m.trapezoid(v); m.gradient(f, s)
    m.gradient(f, v, axis=0); m.interp(v, v, v); m.average(a, weights=f); m.cov(a); m.corrcoef(a)
    m.average(a, returned=True); m.diff(a, prepend=0); m.diff(f, prepend=s); m.diag(v)
    m.sum(f, initial=s.real); m.max(f, initial=s.real); m.geomspace(s.real, 2, 3)
    m.quantile(a, 0.5, method="lower"); m.quantile(a, 0.5, method="midpoint")
    m.linalg.lstsq(a, v); m.linalg.solve(a, f); m.linalg.norm(v, 0); m.linalg.norm(v, 3)
    m.linalg.norm(v, m.inf); m.linalg.outer(v, v); m.logspace(0, 1, 3, base=s)
    m.einsum("ij,jk", a, f); m.einsum("ii", a); m.einsum(",ij", s, f); m.tri(2, dtype=a.dtype)
    """),
]


def dtypes_of(row, m, dtype):
    a, f, i = (m.asarray(np.eye(3).astype(each)) for each in (dtype, "float32", "int8"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = eval(row, {"m": m, "a": a, "v": a[0], "s": dtype.type(1), "f": f, "i": i})
    return [np.dtype(x.dtype) for x in (found if isinstance(found, (tuple, list)) else [found])]


@pytest.mark.parametrize("name", ["bool", "int8", "uint8", "uint64", "float16", "complex64"])
def test_results_have_numpys_dtypes(name):
    dtype, compared = np.dtype(name), 0
    with RecordingDevice.for_target(amd_target("gfx942")):
        for row in ROWS:
            try:
                wanted = dtypes_of(row, np, dtype)
            except (TypeError, ValueError, ZeroDivisionError):
                continue  # NumPy refuses it
            assert dtypes_of(row, xp, dtype) == wanted, row
            compared += 1
    assert compared > len(ROWS) * 2 // 3
