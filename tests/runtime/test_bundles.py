"""Brief launches that are held and started as one: that they are, and that no program can tell."""

import gc
import itertools
import threading

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import bundle
from rocarray.runtime import bundles
from rocarray.runtime.held import Held
from tests.interrupting import interrupt_at
from tests.support import assert_same, prefer_vendors, random_array

HOT_RUNS = 4


@pytest.fixture
def gpu(monkeypatch):
    """The GPU, or else an emulated one, with bundles of its own. The plain cpu has none."""
    monkeypatch.setattr(bundles, "HOT_RUNS", HOT_RUNS)
    chosen = xp.Device("cpu:gfx942") if xp.Device().target.serial else xp.Device()
    with xp.fusion.mode("auto"), xp.Device.over(chosen.name, chosen.backend) as own:
        yield own
        own.synchronize()
    gc.collect()
    own.pool.release()


@pytest.fixture
def started(monkeypatch):
    """The number of records in each launch of held work."""
    counts, start = [], Held.start

    def counting(held):
        counts.extend([len(held.records)] if held.records else [])
        start(held)

    monkeypatch.setattr(Held, "start", counting)
    return counts


def warm(step):
    """Run `step` until its kernels are built, and then their bundle."""
    for _ in range(4):
        for _ in range(4 * HOT_RUNS):
            step()
        xp.fusion.wait()
    xp.Device().synchronize()


@pytest.fixture
def counter(gpu):
    """Four zeros, and what adds one to them by a launch that is held."""
    x = xp.asarray(np.zeros(4))

    def count(times=1):
        for _ in range(times):
            x.__iadd__(1.0)

    def count_held(times=3):
        count(times)
        assert len(gpu.pool.held.records) >= times

    warm(count)
    x.__iadd__(-float(x[0]))
    gpu.synchronize()
    return x, count_held


def test_a_loop_starts_few_launches(counter, started):
    x, _ = counter
    for _ in range(500):
        x += 1.0
    assert x.tolist() == [500] * 4
    assert sum(started) == 500
    assert len(started) <= 500 * 128 // bundle.CAPACITY


STEP = """
b += 3
h *= -1.0
c *= 1j
a[1:, 1:] += a[0, 1:]
sums += [a.sum(axis=1), b.argmax(), w @ a[0]]
"""


def start(m):
    hosts = {
        "a": (random_array((20, 100), "u1") % 4).astype("f4"),
        "b": random_array(2000, "i1"),
        "h": random_array(7, "f2"),
        "c": random_array(5, "c16"),
        "w": (random_array((1, 100), "u1") % 4).astype("f4"),
    }
    return {name: m.asarray(host) for name, host in hosts.items()} | {"sums": []}


def test_maps_reductions_and_products_of_several_dtypes_share_a_launch(gpu, started):
    spare = start(xp)
    warm(lambda: exec(STEP, spare))
    ours, theirs = start(xp), start(np)
    started.clear()
    for _ in range(3):
        exec(STEP, ours)
        exec(STEP, theirs)
    gpu.synchronize()
    assert sum(started) == 3 * 7
    assert len(started) <= 2
    for name in "abhc":
        assert_same(ours[name], theirs[name])
    for found, expected in zip(ours["sums"], theirs["sums"], strict=True):
        assert_same(found, expected)


def test_a_member_gives_the_bits_of_its_own_kernel(gpu, started):
    x = xp.asarray(random_array(2000, "f4"))

    def step():
        xp.evaluate(y := xp.exp(x) * x + x)
        return y, y.sum()

    with xp.fusion.mode("always"):
        alone = [each.tobytes() for each in step()]
    assert not started
    warm(step)
    started.clear()
    assert [each.tobytes() for each in step()] == alone
    assert started[0] == 2


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.get()[0],
        lambda x: float(x[0]),
        lambda x: float(xp.cumsum(x)[0]),
        lambda x: float(xp.sort(x)[0]),
        lambda x: float(xp.broadcast_to(x, (2000, 4)).copy()[-1, 0]),
        lambda x: float(xp.jit(lambda x: x + 0.0)(x)[0]),
    ],
    ids=["a download", "an element", "a scan", "a sort", "a long launch", "jit"],
)
def test_other_work_comes_after_what_is_held(counter, read):
    x, count = counter
    for total in (3, 6):
        count()
        assert read(x) == total


def test_blas_comes_after_what_is_held(counter, monkeypatch):
    prefer_vendors(monkeypatch.setattr)
    x, count = counter
    square = x.reshape(2, 2)
    count()
    product = square @ square
    count()
    assert product.tolist() == [[18, 18]] * 2


@pytest.mark.parametrize(
    "wait",
    [
        lambda: xp.Device().synchronize(),
        lambda: xp.get_current_stream().synchronize(),
        lambda: xp.get_current_stream().done,
        lambda: xp.get_current_stream().ptr,
        lambda: xp.Event().record(),
        xp.Stream,
    ],
    ids=["the device", "the stream", "done", "ptr", "an event", "a new stream"],
)
def test_waiting_starts_what_is_held(gpu, counter, started, wait):
    counter[1]()
    wait()
    assert started == [3]
    assert not gpu.pool.held.records


@pytest.mark.parametrize("non_blocking", [False, True])
def test_other_streams_hold_nothing_and_keep_the_order(gpu, counter, non_blocking):
    (x, count), stream = counter, xp.Stream(non_blocking=non_blocking)
    for _ in range(2):
        count()
        if non_blocking:
            stream.wait_event(xp.get_current_stream().record())
        with stream:
            x[:2] = x[2:]
            x *= 2.0
            x += 1.0
            assert not gpu.pool.held.records
        xp.get_current_stream().wait_event(stream.record())
    assert x.tolist() == [21] * 4


def test_a_graph_holds_none_of_them_and_comes_after_them(counter):
    x, count = counter
    count()
    with xp.Graph() as graph:
        x *= 2.0
        x += 1.0
    for _ in range(2):
        count()
        graph.launch()
    count()
    assert x.tolist() == [((6 * 2 + 1) + 3) * 2 + 1 + 3] * 4


def test_a_profile_lists_each_launch_and_no_earlier_one(counter):
    x, count = counter
    count()
    with xp.profile() as profile:
        x += 1.0
        x += 1.0
    assert len(profile.launches) == 2
    assert x.tolist() == [5] * 4


@pytest.mark.parametrize("releases", [False, True])
def test_memory_is_reused_or_freed_only_after_them(gpu, counter, releases):
    y = xp.asarray(np.zeros(4))
    for _ in range(3):
        y += 1.0
    assert len(gpu.pool.held.records) == 3
    del y
    if releases:
        assert xp.memory.release()
        assert not gpu.pool.held.records
    assert xp.asarray(np.full(4, 7.0)).tolist() == [7] * 4


def test_the_oldest_member_makes_way_and_can_come_back(gpu, counter, started, monkeypatch):
    monkeypatch.setattr(bundles, "MAX_MEMBERS", 1)
    (x, count), y = counter, xp.asarray(np.ones(4))
    warm(lambda: y.__imul__(-1.0))
    y *= 3.0
    assert len(gpu.pool.held.records) == 1
    x += 1.0
    assert not gpu.pool.held.records
    warm(lambda: x.__iadd__(1.0))
    count()
    assert (x.tolist(), y.tolist()) == ([16 * HOT_RUNS + 4] * 4, [3] * 4)


def test_threads_share_the_held_launches(gpu, counter, started):
    def count(results):
        x = xp.asarray(np.zeros(4), device=gpu)
        for _ in range(20):
            for _ in range(25):
                x += 1.0
            results.append(float(x[0]))

    found = [[], [], []]
    threads = [threading.Thread(target=count, args=(each,)) for each in found]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [list(range(25, 501, 25))] * 3
    assert max(started) > 1


@pytest.mark.parametrize("held", [1, 3, "all that fit"])
def test_a_signal_at_every_moment_loses_and_repeats_no_launch(gpu, counter, held):
    x, count = counter
    if held == "all that fit":
        count(1)
        held = bundle.CAPACITY // len(gpu.pool.held.records[0])

    def action():
        x.__iadd__(1000.0)
        x.get()

    for moment in itertools.count():
        before = x.get()[0]
        count(held)
        was_interrupted = interrupt_at(moment, action)
        assert (x.get() - before - held).tolist() in ([0] * 4, [1000] * 4), moment
        if not was_interrupted:
            break
    assert moment > 5


def test_a_signal_while_the_members_change_loses_no_launch(gpu, counter):
    """The bundle is in the disk cache by now, so the launch that makes a kernel hot switches."""
    for moment in itertools.count(0, 7):
        with xp.Device.over(gpu.name, gpu.backend) as device:
            device.kernels = device._bundler._kernels = gpu.kernels
            x = xp.asarray(np.zeros(4))
            for _ in range(HOT_RUNS - 1):
                x += 1.0
            was_interrupted = interrupt_at(moment, lambda: x.__iadd__(1000.0))  # noqa: B023
            for _ in range(HOT_RUNS):
                x += 1.0
            assert device.pool.held.records
            assert (x.get() % 1000).tolist() == [2 * HOT_RUNS - 1] * 4
        if not was_interrupted:
            break
    assert moment > 5


def test_a_copy_to_another_device_follows_held_launches(counter):
    x, count_held = counter
    count_held(3)
    assert_same(x.to_device("cpu"), np.full(4, 3.0))


@pytest.mark.parametrize(
    "use",
    [
        lambda shared, x: shared.__iadd__(1.0),
        lambda shared, x: x.__iadd__(shared),
        lambda shared, x: shared + 1.0,
        lambda shared, x: shared.reshape(2, 2) @ shared.reshape(2, 2),
        lambda shared, x: x.data_ptr(),
    ],
    ids=["written", "read by a write", "read", "read by a primitive", "shared now"],
)
def test_nothing_is_held_on_memory_that_another_library_has(gpu, counter, use):
    x, count_held = counter
    shared, other = xp.asarray(np.zeros(4)), xp.asarray(np.zeros(4))
    shared.data_ptr()
    warm(lambda: use(shared, other))
    count_held()
    use(shared, x)
    assert not gpu.pool.held.records
