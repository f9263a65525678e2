"""partition and argpartition, against NumPy's stable sort."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.ir.target import amd_target
from rocarray.primitives import partition
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.primitives.test_sort import assert_same_bits, awkward, stable_order
from tests.support import compile_together, random_array


def check(host, kth, axis=-1, view=lambda x: x):
    """The stable sort's elements lie at each kth, and between any two of them."""
    whole = xp.asarray(host)
    x, given = view(whole), view(host)
    indices = xp.argpartition(x, kth, axis).get()
    assert_same_bits(xp.partition(x, kth, axis), np.take_along_axis(given, indices, axis))
    assert_same_bits(whole, host)
    found, wanted = (np.moveaxis(each, axis, -1) for each in (indices, stable_order(given, axis)))
    places = np.unique(np.atleast_1d(kth) % found.shape[-1])
    cuts = np.stack([places, places + 1], -1).reshape(-1)
    for got, expected in zip(np.split(found, cuts, -1), np.split(wanted, cuts, -1), strict=True):
        np.testing.assert_array_equal(np.sort(got), np.sort(expected))


def check_all(device, cases):
    def work():
        for host, kth in cases:
            xp.partition(xp.asarray(host), kth)
            xp.argpartition(xp.asarray(host), kth)

    compile_together(device, work)
    for host, kth in cases:
        check(host, kth)


@pytest.fixture
def split_rows(device, monkeypatch):
    monkeypatch.setattr(partition, "_LONG_ROW", 0)
    monkeypatch.setattr(partition, "_LEAST_SPAN", 700)
    monkeypatch.setattr(device, "plans", {})


def test_every_dtype_with_ties_zeros_and_nans(device):
    hosts = [awkward((2, 1100), dtype) for dtype in dtypes.ALL]
    check_all(device, [(host, kth) for host in hosts for kth in (0, 200, 550, -50, -1)])


def test_lengths_around_each_kernel_and_tile(device):
    lengths = [1, 2, 1024, 1025, 2047, 2048, 2049, 2**14 - 1, 2**14, 3 * 2**13 + 1]
    check_all(device, [(random_array((2, n), "float32"), n // 3) for n in lengths])


def test_several_kth(device):
    hosts = [random_array((2, 2500), "float32"), awkward((2500,), "float32")]
    several = [(7, 8), (-1, 0, 1250), (5, -2495, 5), (1249, 1250, 1251, -1), range(0, 2500, 100)]
    check_all(device, [(host, kth) for host in hosts for kth in several])


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
def test_rows_that_are_split_among_blocks(device, split_rows, dtype):
    hosts = [awkward((2, 2101), dtype), random_array((2100,), dtype)]
    check_all(device, [(host, kth) for host in hosts for kth in (-50, (0, 699, 700))])


def test_equal_and_ordered_rows(device):
    rising = np.arange(3000, dtype=np.float32)
    host = np.stack([rising, -rising, rising * 0, rising * np.nan, rising % 2])
    check_all(device, [(host, 1500), (host, (0, 1499, 2999))])


@pytest.mark.parametrize(
    ("shape", "view", "axis"),
    [
        ((1100, 3), lambda x: x, 0),
        ((3, 2, 1100), lambda x: x[::-1, 1, 1:], -1),
        ((3, 3, 1100), lambda x: x[:, :2], 2),
        ((2, 2300, 2), lambda x: x[:, ::-2], 1),
    ],
)
def test_axes_and_strides(device, shape, view, axis):
    check(awkward(shape, "float32"), -9, axis, view)


def test_it_selects_in_one_launch_and_keeps_the_order_of_each_side(device):
    host = random_array(5000, "float32")
    x, pivot = xp.asarray(host), np.sort(host)[1234]
    with xp.profile() as profile:
        found = xp.partition(x, 1234)
    assert [each.name for each in profile.launches] == ["partition_b32"]
    assert_same_bits(found, np.concatenate([host[host < pivot], [pivot], host[host > pivot]]))


def test_empty_flattened_and_bad_arguments():
    assert xp.partition(xp.empty((0, 2000)), 3).shape == (0, 2000)
    assert xp.argpartition(xp.empty((2, 0)), 0).shape == (2, 0)
    assert xp.partition(xp.asarray([[4, 1], [3, 2]]), 2, None)[2] == 3
    with pytest.raises(ValueError, match=r"argpartition: kth \(1, -4\) is out of bounds"):
        xp.argpartition(xp.empty(3), (1, -4))
    with pytest.raises(TypeError, match=r"partition: kth must be an integer, not 0\.5"):
        xp.partition(xp.empty(3), 0.5)


@pytest.mark.parametrize("shape", [(2**33 + 1,), (70, 2**30 + 1), (2**23, 2000)])
def test_huge_launches_cover_the_rows(shape):
    with RecordingDevice.for_target(amd_target("gfx942")) as device:
        xp.evaluate(xp.partition(xp.empty(shape, dtype=xp.int16), 5))
    last = device.launches[-1]
    sizes = last.constants
    assert sizes["span"] <= 2**30
    assert sizes["splits"] * sizes["span"] >= shape[-1]
    assert np.prod(last.grid) >= sizes["rows"] * sizes["splits"]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_large(device, dtype):
    emulated = device.kind == "cpu" and not device.target.serial
    shapes = [(2**17 + 3,)] if emulated else [(2**21 + 3,), (8, 128_256), (3, 300_000)]
    hosts = [make(shape, dtype) for shape in shapes for make in (awkward, random_array)]
    check_all(device, [(host, kth) for host in hosts for kth in (-50, (0, 50_000, 50_001))])
