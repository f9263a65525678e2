"""concat, stack, roll, tile and repeat against NumPy."""

import itertools

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.ir.target import amd_target
from rocarray.primitives import join_plan
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.support import assert_same, compile_together, random_array


def agree(device, function, *hosts):
    """`function(library, *arrays)` gives a list of results, the same as NumPy's."""
    compile_together(device, lambda: function(xp, *map(xp.asarray, hosts)))
    results = function(xp, *map(xp.asarray, hosts))
    for got, expected in zip(results, function(np, *hosts), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.complex128])
def test_concat_and_stack_along_every_axis(device, dtype):
    def joins(library, x):
        views = [x, x[::-1, :, ::-1], library.broadcast_to(x[:1, :1], x.shape), x.T.copy().T]
        return [
            *(
                library.concat(pieces, axis=axis)
                for axis in (0, 1, -1, None)
                for pieces in ([x, x], views)
            ),
            *(library.stack(views, axis=axis) for axis in (0, 2, -1)),
            library.concat([x[:, :1], x[:, :0], x[:, 1:], x[:, 2:]], axis=1),
            library.concat([x[..., 1:], x[..., :17]], axis=2),
            library.concat([x[:0], x[:0]]),
            library.stack([x[0, 0, 0], x[1, 1, 1]]),
            library.concat(x),
        ]

    agree(device, joins, random_array((5, 9, 32), dtype))


def test_mixed_dtypes_promote(device):
    hosts = [random_array((3, 4), dtype) for dtype in (np.bool_, np.int8, np.uint8, np.float16)]
    agree(device, lambda library, *x: [library.concat(x), library.stack(x[:3], axis=1)], *hosts)
    assert_same(xp.concat([xp.asarray([1]), [2.5], np.array([3])]), [1, 2.5, 3])
    brain = random_array(5, dtypes.bfloat16)
    assert_same(xp.concat([xp.asarray(brain)] * 2), np.concat([brain] * 2))


def test_pieces_that_take_a_launch_of_their_own(device, monkeypatch):
    monkeypatch.setattr(join_plan, "_LARGE_BYTES", 4000)

    def joins(library, x, y):
        return [library.concat([x.T, x.T]), library.concat([y[:3], y, y[5:9]])]

    agree(device, joins, random_array((2, 3, 2, 3, 2), np.int16), random_array(2501, np.int16))


@pytest.mark.parametrize(("count", "launches"), [(8, 1), (64, 1), (150, 3)])
def test_many_small_inputs_share_launches(device, count, launches):
    host = random_array(9000, np.float32)
    keys = [slice(n, n + (8000 if n == 5 else 2 * n + 1), 1 + n % 3) for n in range(count)]
    x = xp.asarray(host)
    pieces = [x[key] for key in keys]
    xp.evaluate(*pieces)
    with xp.profile() as profile:
        result = xp.concat(pieces)
    assert (len(profile.launches), profile.transfers) == (launches, [])
    assert_same(result, np.concat([host[key] for key in keys]))


@pytest.mark.parametrize(("count", "launches"), [(65, 1), (128, 1), (129, 2), (330, 3)])
def test_more_inputs_share_a_launch_if_they_are_alike(device, count, launches):
    host = random_array((count, 6, 8), np.float32)
    x = xp.asarray(host)
    for key in (np.s_[:], np.s_[::-2, 1:4]):
        pieces = [each[key] for each in x]
        xp.evaluate(*pieces)
        for join, axis in (("concat", 0), ("concat", 1), ("concat", None), ("stack", 2)):
            getattr(xp, join)(pieces, axis=axis)  # a small join is planned when it is met again
            with xp.profile() as profile:
                result = getattr(xp, join)(pieces, axis=axis)
            assert len(profile.launches) == launches
            assert_same(result, getattr(np, join)([each[key] for each in host], axis=axis))


@pytest.mark.parametrize("odd", [np.s_[:3], np.s_[::-1], np.s_[:0]])
def test_one_input_that_is_unlike_the_others(device, odd):
    host = random_array((100, 4), np.float32)

    def join(library, x):
        pieces = list(x)
        return [library.concat([*pieces[:70], x[0][odd], *pieces[70:]]) for _ in range(2)]

    agree(device, join, host)


def test_alike_inputs_of_two_dtypes(device):
    hosts = random_array((70, 5), np.int8), random_array((70, 5), np.float32)
    in_turn = itertools.chain.from_iterable
    agree(
        device, lambda library, a, b: [library.stack(list(in_turn(zip(a, b, strict=True))))], *hosts
    )


def test_arguments_fit_4_kb_and_far_regions_are_reached():
    with RecordingDevice.for_target(amd_target("gfx942")) as device:
        small, huge = xp.empty(5, dtype=xp.int8), xp.empty(2**32, dtype=xp.int8)
        xp.concat([small] * 64)
        assert [launch.kernel.packer().size <= 4096 - 256 for launch in device.launches] == [True]
        device.launches.clear()
        xp.concat([small, huge, small])
    # The offset of the last piece does not fit the shared kernel's 32 bits.
    assert [launch.grid[1] for launch in device.launches] == [1, 1, 1]


def test_roll(device):
    def rolls(library, x):
        shifts = [(3, None), (-200, None), (0, 0), (7, -1), ((1, -2), (0, 2)), (2, (0, 1, 2))]
        shifts += [((1, 2), (1, 1)), ((1, 2), None)]
        many = library.reshape(x, (2,) * 7)
        return [
            *(library.roll(v, shift, axis=axis) for v in (x, x.T, x[:0]) for shift, axis in shifts),
            library.roll(many, 1, axis=tuple(range(7))),
            library.roll(x[0, 0, 0], 1),
        ]

    agree(device, rolls, random_array((4, 4, 8), np.float32))


def test_results_are_copies(device):
    x = xp.arange(4)
    for result in (xp.roll(x, 0), xp.concat([x]), xp.tile(x, 1), xp.repeat(x, 1)):
        result[...] = 9
    assert_same(x, np.arange(4))


def test_tile_and_repeat_by_a_number(device):
    def spreads(library, x):
        views = (x, x.T[::-1], x[:0], x[0, 0])
        return [
            *(
                library.tile(v, counts)
                for v in views
                for counts in ((), 2, (3, 1), (2, 0, 2), (2, 1, 3))
            ),
            *(library.repeat(v, n, axis=a) for v in views for n in (0, 3) for a in (None, 0, -1)),
        ]

    agree(device, spreads, random_array((3, 5), np.int32))


def test_repeat_by_an_array(device):
    rng = np.random.default_rng(0)
    host = random_array((3000, 2), np.float32)
    x = xp.asarray(host)
    sparse = np.zeros(3000, np.int64)
    sparse[[7, 8, 1500, 2999]] = 5, 1, 2500, 2
    for counts in (rng.integers(0, 4, 3000, np.uint8), sparse, sparse * 0, np.array([2])):
        assert_same(xp.repeat(x, xp.asarray(counts), axis=0), np.repeat(host, counts, axis=0))
    assert_same(xp.repeat(x[:2].T, [1, 0, 2, 3]), np.repeat(host[:2].T, [1, 0, 2, 3]))
    assert_same(xp.repeat(x[:0], [], axis=0), host[:0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.concat([]), ValueError, "at least one array"),
        (lambda x: xp.concat(each for each in x), TypeError, "list or tuple"),
        (lambda x: xp.concat([x, x.T]), ValueError, r"array 1 has \(4, 3\)"),
        (lambda x: xp.concat([x, x[0]]), ValueError, r"array 1 has \(4,\)"),
        (lambda x: xp.concat([x[0, 0]]), ValueError, "use stack"),
        (lambda x: xp.concat([x], axis=2), IndexError, "concat: axis 2"),
        (lambda x: xp.concat([x, x.to_device("cpu:gfx90a")]), ValueError, "different devices"),
        (lambda x: xp.stack([x, x[1:]]), ValueError, r"array 1 has \(2, 4\)"),
        (lambda x: xp.roll(x, (1, 2, 3), axis=(0, 1)), ValueError, "must pair up"),
        (lambda x: xp.roll(x, 1.5), TypeError, "a shift must be an integer"),
        (lambda x: xp.tile(x, (1, -1)), ValueError, "must not be negative"),
        (lambda x: xp.repeat(x, -1), ValueError, "0 or more"),
        (lambda x: xp.repeat(x, [2, -1, 2], axis=0), ValueError, "0 or more"),
        (lambda x: xp.repeat(x, [2**63 - 1, 2**63 - 1, 5], axis=0), ValueError, r"2\*\*63"),
        (lambda x: xp.repeat(x, [1, 2], axis=0), ValueError, r"shape \(3,\) or \(1,\)"),
        (lambda x: xp.repeat(x, x[0], axis=1), TypeError, "must be integers"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.zeros((3, 4)))


@pytest.mark.parametrize("count", [2, 8, 19])
def test_a_join_is_the_same_when_its_shapes_are_met_again(fresh, count):
    hosts = [random_array((3, 1 + 150 * (n % 3), 4), np.int16, n) for n in range(count)]
    pieces = [xp.asarray(each) for each in hosts]
    for _ in range(3):
        for axis in (1, None):
            assert_same(xp.concat(pieces, axis=axis), np.concat(hosts, axis=axis))
        for axis in (0, 3):
            assert_same(xp.stack(pieces[::3], axis=axis), np.stack(hosts[::3], axis=axis))


@pytest.mark.parametrize("join", ["concat", "stack"])
def test_a_known_join_sees_deferred_pieces_and_later_writes(fresh, join):
    hosts = [random_array((5, 6), np.float32, n) for n in range(9)]
    pieces = [xp.asarray(each) for each in hosts]

    def steps(library, pieces):
        for turn in range(4):
            pieces[turn] = pieces[turn] * 2
            pieces[-1][turn] = turn
            yield getattr(library, join)([*pieces, pieces[0][::-1]], axis=-1)

    for got, expected in zip(list(steps(xp, pieces)), steps(np, hosts), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("join", [xp.concat, xp.stack])
def test_a_bad_join_is_refused_each_time(fresh, join):
    pieces = [xp.zeros((2, 3))] * 6
    for _ in range(3):
        with pytest.raises(ValueError, match=r"array 6 has \(2, 4\)"):
            join([*pieces, xp.zeros((2, 4))])
        with pytest.raises(np.exceptions.AxisError):
            join(pieces, axis=3)
