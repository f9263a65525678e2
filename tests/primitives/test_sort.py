"""sort and argsort, bit for bit against NumPy's stable sort."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.ir.target import amd_target
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.support import compile_together, random_array

ONE_OF_EACH_SIZE = ["bool", "int16", "float32", "uint64", "complex64", "complex128"]


def awkward(shape, dtype, seed=0):
    """Random elements, half of them from a few special values: the ends, both zeros, and NaNs."""
    dtype = np.dtype(dtype)
    host = random_array(shape, dtype, seed)
    kind = dtypes.kind(dtype)
    if kind == "b":
        return host
    part = dtypes.real_of(dtype)
    bits = np.dtype(f"u{part.itemsize}")
    top = 1 << 8 * part.itemsize - 1
    special = [0, 1, top - 1]
    if kind in "fc":
        infinity = int(np.array(np.inf, part).view(bits))
        special += [infinity - 1, infinity, infinity + 1]
    special = np.array([*special, *(each + top for each in special)], bits)
    rng = np.random.default_rng(seed)
    words = host.reshape(-1).view(bits)
    chosen = rng.random(words.size) < 0.5
    words[chosen] = rng.choice(special, chosen.sum())
    return host


def widened(host):
    """NumPy does not order bfloat16's NaNs."""
    with np.errstate(invalid="ignore"):
        return host.astype(dtypes.widened(host.dtype))


def stable_order(host, axis=-1, descending=False):
    keys = widened(host)
    if descending:
        with np.errstate(invalid="ignore"):
            keys = -keys if keys.dtype.kind in "fc" else ~keys
    return np.argsort(keys, axis=axis, kind="stable")


def assert_same_bits(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    got, wanted = (np.frombuffer(each.tobytes(), np.uint8) for each in (result.get(), expected))
    np.testing.assert_array_equal(got, wanted)


def check(host, view=lambda x: x, **options):
    whole = xp.asarray(host)
    x, order = view(whole), stable_order(view(host), **options)
    assert_same_bits(xp.argsort(x, **options), order)
    expected = np.take_along_axis(view(host), order, options.get("axis", -1))
    assert_same_bits(xp.sort(x, **options), expected)
    assert_same_bits(whole, host)


def check_shapes(device, dtype, shapes, **options):
    def work():
        for shape in shapes:
            xp.sort(xp.empty(shape, dtype=dtype))
            xp.argsort(xp.empty(shape, dtype=dtype))

    compile_together(device, work)
    for shape in shapes:
        check(awkward(shape, dtype), **options)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_dtype(device, dtype, descending):
    check_shapes(device, dtype, [(5, 50), (300,)], descending=descending)


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex64"])
def test_a_long_row(device, dtype):
    check_shapes(device, dtype, [(4300,)], descending=dtype != "float32")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16"])
@pytest.mark.parametrize("descending", [False, True])
def test_padding_stays_behind_the_last_keys(device, dtype, descending):
    check(awkward((4100,), dtype), descending=descending)


def test_lengths_around_each_kernel_and_tile(device):
    lengths = [1, 2, 63, 64, 65, 511, 512, 513, 1024, 1025, 2049, 4096, 4097, 5632, 8192, 8193]
    check_shapes(device, "int8", [(2, length) for length in lengths])


def test_many_rows_and_many_tiles(device):
    check_shapes(device, "uint8", [(1100, 3), (300, 65), (3, 12300), (140_000,)])


@pytest.mark.parametrize("dtype", ["int8", "float16"])
@pytest.mark.parametrize(
    ("shape", "view", "axis"),
    [
        ((4, 5, 6), lambda x: x, 0),
        ((4, 5, 6), lambda x: x[::-1, 1:, ::2], 1),
        ((2, 3, 4, 70), lambda x: x[:, ::2, 1:, ::-1], -1),
        ((70, 3), lambda x: x, -2),
        ((4100, 2), lambda x: x[::-1], 0),
        ((4200,), lambda x: x[1:], 0),
    ],
)
def test_axes_and_strides(device, dtype, shape, view, axis):
    check(awkward(shape, dtype), view, axis=axis)


@pytest.mark.parametrize("length", [9, 200, 4200])
def test_equal_elements_keep_their_order(device, length):
    x = xp.broadcast_to(xp.asarray(7, dtype=xp.int8), (2, length))
    for descending in (False, True):
        expected = np.tile(np.arange(length), (2, 1))
        assert_same_bits(xp.argsort(x, descending=descending), expected)


def test_zeros_and_nans_by_hand(device):
    x = xp.asarray([np.nan, 0.0, 2.0, -0.0, -np.inf, -np.nan, 0.0], dtype=xp.float32)
    assert xp.argsort(x).tolist() == [4, 1, 3, 6, 2, 0, 5]
    assert xp.argsort(x, descending=True).tolist() == [2, 1, 3, 6, 4, 0, 5]


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (0, 5000)])
def test_empty(device, shape):
    check(np.empty(shape, np.float32))


def test_bad_arguments(device):
    with pytest.raises(np.exceptions.AxisError, match="sort: axis 2 is out of bounds"):
        xp.sort(xp.empty((2, 3)), axis=2)
    with pytest.raises(np.exceptions.AxisError, match="argsort"):
        xp.argsort(xp.asarray(1.0), axis=1)
    with pytest.raises(TypeError, match=r"sort: an axis must be an integer, not 0\.5"):
        xp.sort(xp.empty(3), axis=0.5)


def test_no_axis_means_flattened(device):
    host = random_array((5, 7), xp.float32).T
    x = xp.asarray(host)
    np.testing.assert_array_equal(xp.sort(x, axis=None).get(), np.sort(host, axis=None))
    np.testing.assert_array_equal(xp.argsort(x, None).get(), np.argsort(host, None, kind="stable"))


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("shape", [(2**25, 1), (2**32 + 5, 1), (4097, 4000), (1000, 2**12)])
@pytest.mark.parametrize("function", [xp.sort, xp.argsort])
def test_plans_stay_within_the_memory_that_is_promised(function, shape, dtype):
    with RecordingDevice.for_target(amd_target("gfx942")) as device:
        x = xp.empty(shape, dtype=dtype)
        before = device.pool.stats().in_use
        result = function(x, axis=0)
        after = device.pool.stats()
    assert after.in_use + after.cached - before <= 2.5 * result.nbytes


def test_64_bit_offsets(device, monkeypatch):
    monkeypatch.setattr("rocarray.compiler.indexing.MAX_32_BIT", 0)
    monkeypatch.setattr(device, "plans", {})
    check(awkward((2, 6200), "int8"))


def test_more_blocks_than_one_axis_of_the_grid(device, monkeypatch):
    monkeypatch.setattr("rocarray.primitives.sort.GRID_CAP", 4)
    monkeypatch.setattr(device, "plans", {})
    check(awkward((11, 70), "int8"))
    check(awkward((7, 4100), "int8"))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "float32", "int64", "float64", "complex128"])
def test_large(device, dtype):
    if device.kind == "cpu" and not device.target.serial:
        shapes = [(20_000,)]
    else:
        shapes = [(2**21 + 3,), (1500, 1024), (150, 10_000), (40_000, 31)]
    check_shapes(device, dtype, shapes)
