"""Indexing and assignment with arrays of integers, `take` and `take_along_axis`."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import rocarray as xp
from rocarray.primitives.picks import Picks, describe
from tests.support import assert_same, counted_reads, random_array

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
LEADING = Picks("indexing", (0,), (0,), 0, (False,))
SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=250,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def on_device(key):
    return tuple(xp.asarray(each) if isinstance(each, np.ndarray) else each for each in key)


@st.composite
def keys(draw, shape):
    """An index for `shape`, with at least one array or bool. Now and then it is a bad one."""
    common = draw(arrays.array_shapes(min_dims=0, max_dims=2, min_side=1, max_side=3))
    entries, axis, ellipsis = [], 0, False
    while axis < len(shape):
        extent = shape[axis]
        kind = draw(st.sampled_from(["array"] * 3 + ["slice"] * 2 + ["int", "mask", "new", "..."]))
        beyond = not extent or draw(st.integers(0, 24)) == 7
        numbers = st.integers(-extent - beyond, extent - 1 + beyond)
        used = 1
        if kind == "array":
            own = tuple(draw(st.sampled_from([n, n, 1])) for n in common[draw(st.integers(0, 1)) :])
            entry = draw(arrays.arrays(np.int64, own, elements=numbers, fill=st.nothing()))
            entries.append(entry.tolist() if own and draw(st.booleans()) else entry)
        elif kind == "mask":
            used = draw(st.integers(1, len(shape) - axis))
            entries.append(draw(arrays.arrays(bool, shape[axis : axis + used], fill=st.nothing())))
        elif kind == "new":
            used = 0
            entries.append(draw(st.sampled_from([None, None, None, True, np.array(True), False])))
        elif kind == "..." and not ellipsis:
            used, ellipsis = draw(st.integers(0, len(shape) - axis)), True
            entries.append(...)
        else:
            entries.append(draw(numbers if kind == "int" else st.slices(extent)))
        axis += used
    if not any(isinstance(each, (np.ndarray, list, bool)) for each in entries):
        entries.insert(draw(st.integers(0, len(entries))), True)
    return tuple(entries)


@st.composite
def indexings(draw):
    """Distinct numbers, a way to view them, and an index for that view."""
    shape = tuple(draw(st.lists(st.sampled_from([2, 3, 4, 1, 2, 3, 4, 0]), max_size=4)))
    host = np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
    view = draw(
        st.sampled_from([lambda x: x, lambda x: x.T, lambda x: x[..., ::-1] if x.ndim else x])
    )
    return host, view, draw(keys(view(host).shape))


@SEEDED
@given(case=indexings())
def test_random_keys_read_what_numpy_reads(device, case):
    host, view, key = case
    x = view(xp.asarray(host))
    try:
        expected = view(host)[key]
    except (IndexError, DeprecationWarning):  # NumPy before 2.3 only warns if nothing is selected
        with pytest.raises(IndexError):
            x[on_device(key)]
    else:
        assert_same(x[on_device(key)], expected)


@SEEDED
@given(case=indexings(), data=st.data())
def test_random_keys_write_what_numpy_writes(device, case, data):
    host, view, key = case
    x = xp.asarray(host)
    try:
        selected = view(host)[key].shape
    except (IndexError, DeprecationWarning):
        with pytest.raises(IndexError):
            view(x)[on_device(key)] = -1
    else:
        kept = selected[data.draw(st.sampled_from([0, 0, 0, 1, 2, 9])) :]
        shape = tuple(data.draw(st.sampled_from([n, n, n, 1])) for n in kept)
        values = -1 - np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
        view(x)[on_device(key)] = xp.asarray(values) if shape else -1
        # One element at a time: NumPy does not promise its order where strides are negative.
        places = view(host)[key].reshape(-1)
        host = host.copy()
        for place, value in zip(places, np.broadcast_to(values, selected).flat, strict=True):
            host.flat[place] = value
    assert_same(x, host)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_every_integer_dtype_indexes(device, dtype):
    host = random_array(300, np.float64)
    indices = np.array([0, 127, 5, 5, -128 if np.iinfo(dtype).min else 255], dtype)
    assert_same(xp.asarray(host)[xp.asarray(indices)], host[indices])
    extreme = np.iinfo(dtype).max
    with pytest.raises(IndexError, match=f"index {extreme} is out of bounds .* with size 100"):
        xp.asarray(host)[:100][np.array([1, extreme], dtype)]


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.complex128])
@pytest.mark.parametrize("columns", [slice(None), slice(1, None), slice(34), slice(None, None, -2)])
def test_whole_rows_move_at_any_alignment(device, dtype, columns):
    host, values = random_array((50, 48), dtype), random_array((900, 48), dtype, seed=1)
    rows = np.random.default_rng(0).integers(-45, 45, 900)
    x = xp.asarray(host)
    assert_same(x[xp.asarray(rows), columns], host[rows, columns])
    x[xp.asarray(rows), columns] = xp.asarray(values)[:, columns]
    for row, value in zip(rows, values, strict=True):
        host[row, columns] = value[columns]
    assert_same(x, host)


@pytest.mark.parametrize("bad", [5, -6, 2**32, 2**63 - 1, -(2**63)])
def test_a_bad_index_is_named_and_changes_nothing(device, bad):
    host = random_array((3, 4, 5), np.float32)
    x, indices = xp.asarray(host), xp.zeros(5000, dtype=xp.int64)
    indices[4321] = bad
    message = f"index {bad} is out of bounds for axis 2 with size 5"
    for call in (
        lambda: x[1, None, [2], indices],
        lambda: x[:0, :, indices],
        lambda: xp.take(x, indices, axis=-1),
        lambda: xp.take_along_axis(x, indices[None, None]),
        lambda: x.__setitem__((..., indices), 7),
        lambda: x.__setitem__((0, [1], indices), xp.arange(5000)),
    ):
        with pytest.raises(IndexError, match=message):
            call()
    assert_same(x, host)


def test_long_rows_are_checked_before_they_move(device):
    host = random_array((3, 2**16), np.complex128)
    x = xp.asarray(host)
    assert_same(x[[2, -3, 1, 2]], host[[2, -3, 1, 2]])
    with xp.profile() as profile, pytest.raises(IndexError, match="index 3 is out of bounds"):
        x[[2, 3, 1, 2]]
    assert "gather_items" not in [launch.name for launch in profile.launches]


def test_no_index_fits_an_empty_axis(device):
    x = xp.zeros((0, 3))
    with pytest.raises(IndexError, match="index 0 is out of bounds for axis 0 with size 0"):
        x[[0]]
    assert x[[]].shape == (0, 3)
    assert x[[], [7]].shape == (0,)
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 1 with size 3"):
        x[[], xp.asarray(7)]


def test_offsets_beyond_32_bits(device):
    x = xp.empty((5, 2**30), dtype=xp.int8)  # on the cpu, only touched pages take memory
    x[[4, 0, 2, 4], [-1, 0, 7, -1]] = [9, 1, 2, 3]
    assert_same(x[[0, 2, -1], [0, 7, -1]], np.array([1, 2, 3], np.int8))
    assert int(x[4, -1]) == 3
    del x
    xp.memory.release()


def test_take(device):
    host, indices = random_array((4, 5, 6), np.float64), np.array([[3, -1], [0, 3]])
    x = xp.asarray(host)
    for axis in (0, 1, -1):
        for given_indices in (indices, indices[0], 2, []):
            assert_same(xp.take(x, given_indices, axis=axis), np.take(host, given_indices, axis))
    assert_same(xp.take(x[0, 0], xp.asarray(indices).T), host[0, 0][indices.T])


def test_take_along_axis(device):
    host = random_array((30, 1, 90), np.float32)
    for axis in (0, -1):
        for shape in ((30, 2, 90), (1, 1, 1)):
            indices = np.random.default_rng(0).integers(-30, 30, shape, np.int32)
            got = xp.take_along_axis(xp.asarray(host), xp.asarray(indices), axis=axis)
            assert_same(got, np.take_along_axis(host, indices, axis))


def test_a_selection_is_a_copy(device):
    x = xp.zeros((2, 2))
    for key in (xp.asarray(0), True, [0, 1]):
        x[key][...] = 1
    assert_same(x, np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x[x[0]], IndexError, "integers or bools, not float64"),
        (lambda x: x[[0, None]], IndexError, "this list is no array of indices"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, r"\(2,\) and \(3,\) cannot be broadcast"),
        (lambda x: x[x > 0, 0], IndexError, "3 indices are too many"),
        (lambda x: x[[0], 4], IndexError, "index 4 is out of bounds for axis 1"),
        (lambda x: x[xp.asarray([0], device="cpu:gfx90a")], ValueError, "different devices"),
        (lambda x: x.__setitem__([0, 1], x), ValueError, r"\(3, 4\) does not broadcast"),
        (lambda x: xp.take(x, [0], mode="fold"), ValueError, "mode must be"),
        (lambda x: xp.take(x, [True], axis=0), TypeError, "must be integers, not bool"),
        (lambda x: xp.take_along_axis(x, [0]), ValueError, "same number of axes"),
        (lambda x: xp.take_along_axis(x, [[0], [0]]), ValueError, "cannot be broadcast"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.zeros((3, 4)))


def test_lengths_that_keep_changing_share_plans(device):
    host, picks = (
        random_array((9000, 8), np.float32),
        np.random.default_rng(0).integers(0, 90, 6000),
    )
    x, indices, plans = xp.asarray(host), xp.asarray(picks), set()
    for count in (*range(1, 40, 3), 127, 128, 129, 1024, 1025, *range(5121, 6000, 97)):
        extent = 90 + count
        assert_same(x[:extent][indices[:count]], host[picks[:count]])
        assert_same(x[:extent, 3][indices[:count]], host[picks[:count], 3])
        with pytest.raises(IndexError, match=f"index {extent} is out of bounds"):
            x[:extent][[0] * count + [extent]]
        plans.add(describe(LEADING, x[:extent]._layout, indices[:count]._layout).covering)
    assert len(plans) < 12


def test_indices_are_checked_once_until_they_are_written(device):
    x, indices = xp.arange(10.0), xp.asarray([9, -10, 3, 3])
    x[indices]
    with xp.fusion.mode("always"), xp.profile() as profile:
        total = (x[indices[1:]] * 2 + x[indices[:3]]).sum()
    assert (len(profile.launches), profile.transfers, float(total)) == (1, [], 24)
    with pytest.raises(IndexError, match="with size 9"):
        x[:9][indices]
    with pytest.raises(IndexError, match="index 18446744073709551606 is out"):
        x[indices.view(xp.uint64)]
    with xp.Graph() as graph:
        indices[0] = 10
    for write in (graph.launch, lambda: xp.add.at(indices, [0], 1), lambda: indices.fill(10)):
        indices[...] = 9
        x[indices]
        write()
        with pytest.raises(IndexError, match="index 10 is out of bounds"):
            x[indices] = 0


@pytest.mark.parametrize("dtype", [np.int64, np.uint32, np.int16])
def test_a_loop_over_slices_of_indices_is_checked_ahead(fresh, monkeypatch, dtype):
    host, order = np.arange(50.0) ** 2, (np.arange(1000) * 7 % 50).astype(dtype)
    order[[901, 980]] = 50
    x, indices, reads = xp.asarray(host), xp.asarray(order), counted_reads(fresh, monkeypatch)
    batches = [x[indices[first : first + 10]] for first in range(0, 900, 10)]
    assert len(reads) == 9
    assert_same(xp.concat(batches), host[order[:900]])
    for first in range(900, 1000, 10):
        if first in (900, 980):
            with pytest.raises(IndexError, match="index 50 is out of bounds"):
                x[indices[first : first + 10]]
        else:
            assert_same(x[indices[first : first + 10]], host[order[first : first + 10]])
    indices[500] = 77
    with pytest.raises(IndexError, match="index 77 is out of bounds"):
        x[indices[500:510]]


def test_a_selection_of_checked_indices_is_checked(fresh, monkeypatch):
    x, indices = xp.arange(10) * 3, xp.asarray([9, 2, -10, 5, 11])
    x[indices[:4]]
    good, bad = (each[each != 2] for each in (indices[:4], indices))
    reads = counted_reads(fresh, monkeypatch)
    picked = x[good]
    assert not reads
    assert_same(picked, [27, 0, 15])
    for array, key in ((x, bad), (x[:9], good)):
        with pytest.raises(IndexError, match="out of bounds"):
            array[key]


def test_a_check_vouches_only_for_what_it_read(device):
    x, indices = xp.arange(4), xp.asarray([0, 7, 1, 2, 3, 7])
    for good, bad in ((np.s_[::2], np.s_[:3]), (np.s_[:1], np.s_[:2]), (np.s_[2:5], np.s_[1:3])):
        x[indices[good]]
        with pytest.raises(IndexError, match="index 7"):
            x[indices[bad]]
    x[x] = xp.asarray([0, 1, 2, 7])
    with pytest.raises(IndexError, match="index 7"):
        x[x]


def test_a_graph_checks_indices_that_were_good_before(device):
    x, indices = xp.arange(4), xp.asarray([0, 1])
    x[indices]
    with xp.Graph() as graph:
        picked = x[indices] + 1
    graph.launch()
    assert_same(picked, [1, 2])
    indices[0] = 4
    graph.launch()
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        xp.synchronize()


def test_a_write_that_is_repeated_still_voids_the_check(device):
    x, indices, source = xp.arange(4), xp.asarray([0, 1]), xp.asarray([0, 1])
    for write in (
        lambda: indices.__setitem__(..., source),
        lambda: indices.__iadd__(source - indices),
    ):
        source[0] = 0
        for _ in range(40):
            write()
            assert_same(x[indices], [0, 1])
        source[0] = 4
        write()
        with pytest.raises(IndexError, match="index 4"):
            x[indices]
