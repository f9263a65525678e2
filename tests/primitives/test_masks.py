"""`nonzero`, and reading and writing through boolean masks."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir.target import amd_target
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.support import assert_same, counted_reads, random_array


def test_multiples_of_three(device):
    x = xp.arange(777)
    chosen = x[x % 3 == 0]
    assert (chosen.size, int(chosen[-1])) == (259, 774)
    assert_same(chosen, np.arange(0, 777, 3))


@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
def test_lengths_around_packs_and_tiles(device, share):
    host = random_array(40003, np.float32)
    host_mask = np.random.default_rng(0).random(host.size) < share
    x, mask = xp.asarray(host), xp.asarray(host_mask)
    for key in (*(slice(n) for n in (0, 1, 15, 17, 4095, 4096, 4097, 40003)), slice(3, 9000)):
        assert_same(x[key][mask[key]], host[key][host_mask[key]])
        assert_same(xp.nonzero(mask[key])[0], np.nonzero(host_mask[key])[0])


@pytest.mark.parametrize("size", [33 * 4096 + 1, 128 * 4096, 128 * 4096 + 1])
def test_lengths_around_what_one_block_counts(device, size):
    host = random_array(size, np.bool_)
    assert_same(xp.nonzero(xp.asarray(host))[0], np.nonzero(host)[0])


@pytest.mark.parametrize(
    ("program", "waits"),
    [
        ("a[a > 0] = a[a > 0] * 3", 1),
        ("a = a * 2 - 1; a[a > 0] = a[a > 0] * 3", 1),
        ("a = a * 2 - 1; b = a[a > 0]; m = a > 0; a[m] = b + 1; a[0] = m.sum()", 1),
        ("b = a[a > 0]; c = a[a > 1]; a[0] = b.sum() - c.sum()", 2),
        ("b = a[a > 0]; a -= 5; c = a[a > 0]; a[0] = b.sum() - c.sum()", 2),
        ("m = a > 0; b = a[m]; m[:9] = True; a[0] = b.sum() - a[a > 0].sum()", 2),
        ("b = a * 2; c = a * -2; a[0] = b[c > 0].sum() - b[b > 0].sum()", 2),
    ],
)
def test_a_small_array_tested_twice_alike_has_one_mask(fresh, monkeypatch, program, waits):
    hosts = {"a": random_array((40, 30), np.int64) % 19 - 9}
    arrays, reads = {"a": xp.asarray(hosts["a"])}, counted_reads(fresh, monkeypatch)
    exec(program, arrays)
    assert len(reads) == waits
    exec(program, hosts)
    assert_same(arrays["a"], hosts["a"])


def test_nonzero_is_in_row_major_order(device):
    host = random_array((7, 30, 41), np.int8) // 100
    x = xp.asarray(host)
    for got, expected in ((x, host), (x.T[::-1], host.T[::-1]), (x[:, :0], host[:, :0])):
        for results in (xp.nonzero(got), xp.where(got)):
            for axis, wanted in zip(results, np.nonzero(expected), strict=True):
                assert_same(axis, wanted)


def test_what_counts_as_zero(device):
    assert_same(xp.nonzero(xp.asarray([-0.0, np.nan, 5e-324, 0]))[0], [1, 2])
    assert_same(xp.nonzero(xp.asarray([0, 1j, -0.0j, 2]))[0], [1, 3])


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.complex128])
def test_reading_and_writing_a_strided_array(device, dtype):
    host, mask = random_array((90, 140), dtype), random_array((70, 90), np.bool_, seed=1)
    values = random_array(2 * mask.sum(), dtype, seed=2)
    x = xp.asarray(host)
    assert_same(x.T[::-2][xp.asarray(mask)], host.T[::-2][mask])
    x.T[::-2][xp.asarray(mask)] = xp.asarray(values)[::2]
    host.T[::-2][mask] = values[::2]
    assert_same(x, host)


def test_one_value_for_a_mask_does_not_wait(device):
    host = random_array((6, 5, 4), np.float32)
    x = xp.asarray(host)
    mask, row = x[:, :, 0] > 0, xp.arange(4)
    with xp.profile() as profile:
        x[mask] = row
        x[x < 0] = -1
    assert profile.transfers == []
    host[host[:, :, 0] > 0] = np.arange(4)
    host[host < 0] = -1
    assert_same(x, host)


def test_the_mask_and_the_values_may_overlap_the_destination(device):
    host = random_array(20016, np.bool_)
    x, before = xp.asarray(host), host.copy()
    count = int(host[:-16].sum())
    x[16:][x[:-16]] = x[:count]
    host[16:][before[:-16]] = before[:count]
    assert_same(x, host)
    x[x[::-1]] = False
    assert_same(x, host & ~host[::-1])


def test_a_mask_axis_may_be_empty(device):
    x = xp.zeros((3, 4))
    assert x[xp.zeros(0, dtype=xp.bool)].shape == (0, 4)
    assert x[xp.zeros((3, 0), dtype=xp.bool)].shape == (0,)


def test_errors_change_nothing(device):
    x = xp.arange(6)
    with pytest.raises(ValueError, match=r"shape \(2,\) does not broadcast to shape \(3,\)"):
        x[x > 2] = [1, 2]
    with pytest.raises(IndexError, match=r"size 5 where axis 0 .* has size 6"):
        x[x[1:] > 2] = 0
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(x[0], (6,))[x > 3] = [1, 2]
    with pytest.raises(ValueError, match="0-dimensional"):
        xp.nonzero(x[0])
    with pytest.raises(ValueError, match="both x1 and x2, or neither"):
        xp.where(x > 2, x)
    assert_same(x, np.arange(6))


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_huge_launches_stay_inside_the_limits(arch):
    with RecordingDevice.for_target(amd_target(arch)) as device:
        mask = xp.empty((2**18, 2**18 + 1), dtype=xp.bool)
        xp.evaluate(mask[mask], *xp.nonzero(mask))
    launches = [each for each in device.launches if each.kernel.family == "array/masks.hip"]
    assert len(launches) == 3
    for launch in launches:
        assert launch.grid[0] * launch.kernel.threads < 2**32
        assert ("i64", "size") in launch.kernel.params


@pytest.mark.slow
def test_more_than_2_to_the_32_elements():
    places = [3, 2**31, 2**32 + 4]
    x = xp.zeros(2**32 + 5, dtype=xp.bool)
    x[places] = [True] * 3
    assert_same(xp.nonzero(x)[0], places)
    assert_same(x[x], [True] * 3)
    assert_same(xp.take(x, [-1, -2, 2**31]), [True, False, True])
    del x
    xp.memory.release()


def launched(work):
    """The names of the kernels that `work()` launches when fused, and its number of transfers."""
    with xp.fusion.mode("always"), xp.profile() as profile:
        work()
    return [each.name for each in profile.launches], len(profile.transfers)


@pytest.mark.parametrize(
    "statement",
    [
        "z[m] = z[m] ** 2 + c[m]",
        "z[m] += c[m]",
        "z[m] = c[m]",
        "z[m] = (z[m] - c[::-1][m]) * c[0, 0]",
        "z[z > 0] = 7 // z[z > 0]",
    ],
)
@pytest.mark.parametrize("shape", [(6, 7), (300, 201)], ids=str)
def test_a_masked_update_is_one_kernel_after_the_count(device, statement, shape):
    hosts = {name: random_array(shape, np.int32, seed) % 19 - 9 for seed, name in enumerate("zc")}
    hosts["m"] = random_array(shape, np.bool_)
    arrays = {name: xp.asarray(each) for name, each in hosts.items()}
    names, transfers = launched(lambda: exec(statement, arrays))
    exec(statement, hosts)
    assert_same(arrays["z"], hosts["z"])
    assert (names.count("count_short_mask"), transfers) == (1, 1)
    later = names[names.index("count_short_mask") + 1 :]
    assert ["where" in name for name in later] == [True]


@pytest.mark.parametrize(
    "program",
    [
        "old = z[m]; new = old * 2; z[m] = new; z += 1; kept = old, new",
        "new = z[m] + 1; more = new * 3; z[m] = new; kept = (more,)",
        "new = z[m] + 1; c[m] = new; z[m] = new; m[0] = ~m[0]; kept = (new,)",
        "z[m] = z[m][::-1] + c[m] - z[m].max()",
        "z[m] = z[m] - z[m].max()",
        "z[m] = z[m] * 1.5",
        "z[::-1][m] = z[m] + 1",
        "z[m[::-1]] = z[m] + 1",
        "z.T[m.T] = z.T[m.T] * 2 + c.T[m.T]",
        "m[m] = ~m[m] | (z[m] > 0)",
        "new = z[z > 0] * 2; z *= -1; kept = new, z[z > 0]",
        "first = z > 0; a = z[first]; first[0] = False; kept = a, z[z > 0], z[first]",
        "a = z[z > 0]; k = z > 0; b = c[k]; z[...] = 0; kept = a, b, k, c[k]",
        "a = z[z > 0]; kept = a, z[z > 1], z[z >= 0], z[1:][z[1:] > 0]",
        "a = z[m]; np.logical_not(m, m); b = z[m]; m &= z > 0; kept = a, b, z[m]",
        "a = z[m]; m.view('u1')[[0, 2]] = 1; kept = a, z[m]",
    ],
)
@pytest.mark.parametrize("mode", ["auto", "always"])
def test_selections_keep_their_values(device, program, mode):
    def outcome(library):
        hosts = {name: random_array((6, 7), np.int32, n) % 19 - 9 for n, name in enumerate("zc")}
        hosts["m"] = random_array((6, 7), np.bool_)
        names = {name: library.array(each) for name, each in hosts.items()}
        exec(program, names | {"np": library}, names)
        return [*map(names.get, "zcm"), *names.get("kept", ())]

    with xp.fusion.mode(mode):
        for got, expected in zip(outcome(xp), outcome(np), strict=True):
            assert_same(got, expected)


def test_a_mask_is_counted_again_after_any_write(device):
    x, mask = xp.arange(4), xp.asarray([True, False, False, False])
    with xp.Graph() as graph:
        mask[1] = True
    assert_same(x[mask], [0])
    assert launched(lambda: xp.nonzero(mask)) == (["list_coordinates"], 0)
    graph.launch()
    assert_same(x[mask], [0, 1])
    other = xp.from_dlpack(mask)
    assert_same(x[mask], [0, 1])
    other[3] = True
    assert_same(x[mask], [0, 1, 3])
