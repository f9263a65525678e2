"""The interpreter's reductions meet the elements in the order of the generated kernels."""

import math

import numpy as np
import pytest

import rocarray as xp
from rocarray.compiler import interpreter_reduce
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation
from rocarray.ir import dtypes
from rocarray.ir.dtypes import bool_, float32, float64, int64
from rocarray.tools.catalogue.interpreter import reduced
from tests.support import assert_same, compile_together, random_array

SUM = Reducer("sum", "Sum", float32, float32)
VARIANCE = Reducer("var", "Variance", float64, float64)
#: A shape, the view of it to reduce, and the axes.
LAYOUTS = [
    ((1,), ..., (0,)),
    ((0, 3), ..., (0,)),
    ((700,), np.s_[::-1], (0,)),
    ((5, 6, 7), np.s_[:, ::2], (0, 2)),
    ((4099,), ..., (0,)),
    ((150001,), ..., (0,)),
    ((70, 133), np.s_[:, 2:], (0, 1)),
    ((300, 11), ..., (1,)),
    ((3, 40000), ..., (1,)),
    ((2000, 6), ..., (0,)),
    ((40001, 3), ..., (0,)),
    ((9, 40, 37), np.s_[:, ::-1, 1:], (1,)),
    ((9, 40, 37), ..., (0, 2)),
]


def assert_same_bits(device, cases):
    """Each is a reducer, a host array, the key of a view, and the axes."""

    def divisor(x, axes):
        return max(1, math.prod(x.shape[axis] for axis in axes))

    def generated():
        with xp.fusion.mode("always"):
            for reducer, host, key, axes in cases:
                x = xp.asarray(host)[key]
                out = evaluation.reduce(
                    x.device, reducer, x, x.shape, axes, divisor=divisor(x, axes)
                )
                xp.evaluate(out)
                yield out

    compile_together(device, lambda: list(generated()))
    for (reducer, host, key, axes), wanted in zip(cases, list(generated()), strict=True):
        x = xp.asarray(host)[key]
        got = reduced(reducer, x, axes, divisor(x, axes))
        assert got.get().tobytes() == wanted.get().tobytes(), (reducer, x.dtype, x.shape, axes)


@pytest.mark.parametrize("reducer", [SUM, VARIANCE], ids=lambda reducer: reducer.name)
def test_every_arrangement_gives_the_bits_of_its_own_kernel(device, reducer):
    cases = [(reducer, random_array(shape, reducer.result), *rest) for shape, *rest in LAYOUTS]
    assert_same_bits(device, cases)


@pytest.mark.parametrize(
    "dtype",
    [pytest.param(d, marks=() if d == float32 else pytest.mark.slow) for d in dtypes.NUMPY_OWN],
    ids=str,
)
def test_every_reducer_gives_the_bits_of_its_own_kernel(device, dtype):
    wide, kind = dtypes.widened(dtype), dtypes.kind(dtype)
    total = {"b": int64, "i": int64, "u": dtypes.uint64}.get(kind, wide)
    mean = wide if kind in "fc" else float64
    reducers = [
        *(Reducer("extreme", name, wide, dtype) for name in ("Max", "Min")),
        *(Reducer("place", name, wide, int64, True) for name in ("ArgMax", "ArgMin")),
        *(Reducer("total", name, total, total) for name in ("Sum", "Product")),
        Reducer("mean", "Mean", mean, dtype if kind in "fc" else mean),
        *(Reducer("var", name, mean, dtypes.real_of(mean)) for name in ("Variance", "Deviation")),
        *([Reducer("any", "Max", bool_, bool_)] if dtype.itemsize <= 8 else []),
    ]
    host = random_array((3, 1001), dtype)
    assert_same_bits(device, [(reducer, host, ..., (1,)) for reducer in reducers])


def test_a_place_counts_row_major_and_a_bool_may_be_any_byte(device):
    host = random_array((7, 5, 4), float32)
    host[3, 2, 1] = host[5, 0, 1] = np.nan
    found = reduced(Reducer("argmax", "ArgMax", float32, int64, True), xp.asarray(host).T, (1, 2))
    assert_same(found, host.T.reshape(4, -1).argmax(axis=1))
    mask = xp.asarray(np.array([0, 2, 255, 0], np.uint8)).view(bool_)
    assert_same(reduced(Reducer("sum", "Sum", int64, int64), mask, (0,)), np.int64(2))


def test_the_main_dtypes_share_one_kernel_and_an_unknown_reducer_is_declined():
    chosen = [
        interpreter_reduce.choose(reducer, dtype)
        for reducer, dtype in [(SUM, float32), (VARIANCE, int64), (VARIANCE, bool_)]
    ]
    assert len({each.reducers for each in chosen}) == 1
    assert interpreter_reduce.choose(SUM._replace(struct="Median"), float32) is None
