"""Seeded Hypothesis tests: random shapes, strides and dtypes against NumPy."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import rocarray as xp
from tests.support import assert_same, random_array

SEEDED = settings(
    max_examples=20,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5) | st.lists(
    st.integers(13, 70), min_size=2, max_size=2
).map(tuple)


@st.composite
def views(draw, shape, dtypes):
    """The same values on the host and the device, with permuted, stepped and offset axes."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    skips = [draw(st.integers(0, 1)) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) + skips[axis] for axis in order]
    host = random_array(stored, draw(st.sampled_from(dtypes)), draw(st.integers(0, 9)))

    def pick(library, x):
        x = library.permute_dims(x, [order.index(axis) for axis in range(len(shape))])
        return x[(*(slice(skip, None) for skip in skips), ...)][
            (*(slice(None, None, step) for step in steps), ...)
        ]

    return pick(np, host), pick(xp, xp.asarray(host))


@SEEDED
@given(data=st.data())
def test_elementwise_operations_broadcast_and_promote(device, data):
    shape = data.draw(SHAPES)
    other = data.draw(hnp.broadcastable_shapes(shape, max_dims=len(shape), min_side=0))
    a, x = data.draw(views(shape, ["u1", "i4", "f2", "f8"]))
    b, y = data.draw(views(other, ["?", "i2", "f4"]))
    assert_same(x - y, np.subtract(a, b))


@SEEDED
@given(data=st.data())
def test_reductions_over_any_axes(device, data):
    shape = data.draw(SHAPES)
    a, x = data.draw(views(shape, ["?", "i1", "u4"]))
    options = {
        "axis": data.draw(hnp.valid_tuple_axes(len(shape))),
        "keepdims": data.draw(st.booleans()),
    }
    assert_same(xp.sum(x, **options), np.sum(a, **options))


@SEEDED
@given(data=st.data())
def test_basic_indexing_and_assignment(device, data):
    shape = data.draw(SHAPES)
    a, x = data.draw(views(shape, ["i2", "c8"]))
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    assert_same(x[key], a[key])
    b, y = data.draw(views(np.shape(a[key]), ["i1"]))
    a[key], x[key] = b, y
    assert_same(x, a)
