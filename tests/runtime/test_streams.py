"""Streams, events and graphs. Over the stand-in runtime, a missing wait gives a wrong answer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same

MIB = 1 << 20


@pytest.fixture(autouse=True, params=["never", "auto", "always"])
def own(fresh, request):
    """Every test runs in each mode."""
    with xp.fusion.mode(request.param):
        yield fresh


def streams():
    return xp.Stream(non_blocking=True), xp.Stream(non_blocking=True)


def keep_busy():
    """Queue enough on a real GPU that what follows on this stream is still to come."""
    if xp.Device().kind == "cuda":
        xp.evaluate(xp.sum(xp.ones(2**28)))


def test_the_current_stream_nests_and_belongs_to_its_thread(own):
    first, second = streams()
    default = xp.get_current_stream()
    assert default == xp.Stream(null=True)
    with first:
        with second:
            assert xp.get_current_stream().ptr == second.ptr != first.ptr
        assert xp.get_current_stream() == first
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(xp.get_current_stream, own).result() == default
    assert xp.get_current_stream() == default


def test_an_event_orders_two_streams():
    first, second = streams()
    with first:
        keep_busy()
        x = xp.arange(100) * 2
        ready = first.record()
    with second:
        second.wait_event(ready)
        assert int(xp.sum(x + 1)) == 10_000
    first.synchronize()
    assert first.done
    assert ready.done


def test_a_value_that_an_event_passed_over_is_safe_on_another_stream():
    first, second = streams()
    with first:
        x = xp.asarray(np.arange(100))
        doubled = x * 2
        xp.sum(doubled)
        second.wait_event(first.record())
        keep_busy()
        later = xp.sum(doubled + 1)
    with second:
        x[...] = 0
        assert int(xp.sum(doubled)) == 9900
    xp.synchronize(x.device)
    assert int(later) == 10_000


def test_an_event_on_a_blocking_stream_passes_over_the_default_streams_values():
    blocking, other = xp.Stream(), xp.Stream(non_blocking=True)
    x = xp.asarray(np.arange(100))
    doubled = x * 2
    other.wait_event(blocking.record())
    keep_busy()
    later = xp.sum(doubled + 1)
    del doubled
    with other:
        x[...] = 0
        other.synchronize()
    assert int(later) == 10_000


def test_a_value_that_a_download_passed_over_is_safe_from_another_stream():
    first, second = streams()
    with first:
        x = xp.asarray(np.arange(100))
        doubled = x * 2
        assert int(xp.sum(doubled)) == 9900
        keep_busy()
        later = xp.sum(doubled + 1)
        del doubled
    with second:
        x[...] = 0
        second.synchronize()
    with first:
        assert int(later) == 10_000


def test_memory_is_not_reused_while_another_stream_reads_it():
    first, second = streams()
    with first:
        x = xp.full(1000, 3)
        first.synchronize()
    with second:
        keep_busy()
        total = xp.sum(x)
    del x
    with first:
        xp.evaluate(xp.full(1000, -1))
        first.synchronize()
    with second:
        assert int(total) == 3000


def test_a_copy_to_another_device_follows_the_stream_that_it_is_given():
    stream, _ = streams()
    with stream:
        keep_busy()
        x = xp.full(100, 7)
    assert_same(x.to_device("cpu:gfx1030", stream=stream), np.full(100, 7))
    with pytest.raises(ValueError, match="must be a Stream or None, not 3"):
        x.to_device("cpu", stream=3)


def test_streams_take_turns_with_the_blas_workspace(own, monkeypatch):
    x = xp.ones((600, 600))
    first, second = streams()  # the first stream waits for all earlier work
    waits = []
    monkeypatch.setattr(own.pool, "order_streams", lambda *pair: waits.append(pair))
    for stream in (first, first, second):
        with stream:
            assert (x @ x).tolist() == [[600.0] * 600] * 600
    assert waits == [(0, first.ptr), (first.ptr, second.ptr)]


def test_streams_that_have_ended_give_their_memory_back():
    for _ in range(40):
        with xp.Stream():
            xp.empty(MIB, dtype=xp.uint8)
    assert xp.memory.stats().cached <= 2 * MIB


def test_events_time_deferred_work_too():
    x = xp.ones(5000)
    start, end = xp.Event(), xp.Event()
    start.record()
    with xp.profile() as profile:
        y = xp.exp(x) + 1
        end.record()
        assert profile.launches
    assert xp.get_elapsed_time(start, end) > 0
    assert y.shape == x.shape
    with pytest.raises(ValueError, match="both events must be recorded"):
        xp.get_elapsed_time(start, xp.Event())


def test_a_graph_runs_at_each_launch_and_not_at_capture():
    x, weights = xp.zeros((4, 4)), xp.eye(4) * 2
    count = xp.zeros((), dtype=xp.int64)
    stream = xp.Stream()
    with stream:
        stream.begin_capture()
        assert stream.is_capturing()
        y = xp.sum((x + 1) @ weights, axis=0) - 1
        count += 1
        graph = stream.end_capture()
    assert int(count) == 0
    for value in (1.0, 5.0):
        x[...] = value
        graph.launch(stream)
        assert_same(y, np.full(4, 8 * (value + 1) - 1))
    assert int(count) == 2


def test_a_launch_leaves_earlier_results_alone_and_writes_the_same_arrays():
    x = xp.ones(10)
    with xp.Graph() as graph:
        y = x * 2
    graph.launch()
    kept = y + 1
    x += 1
    y += 100
    graph.launch()
    assert_same(kept, np.full(10, 3.0))
    assert_same(y, np.full(10, 4.0))


def test_a_graph_keeps_its_memory_until_it_ends():
    x = xp.ones(MIB // 8)
    with xp.Graph() as graph:
        total = xp.sum((x * 2)[::-1] + x)
    del x
    xp.memory.release()
    others = [xp.full(MIB // 8, -1.0) for _ in range(4)]
    graph.launch()
    assert float(total) == 3 * MIB // 8
    assert all(float(xp.max(each)) == -1 for each in others)
    del graph, others
    xp.memory.release()
    assert xp.memory.stats().in_use < MIB
    assert float(total) == 3 * MIB // 8


def test_a_launch_is_one_entry_in_a_profile():
    x = xp.ones(4)
    with xp.Graph() as graph:
        x[::2] += x[1::2]
    with xp.profile() as profile:
        graph.launch()
    assert [launch.name for launch in profile.launches] == ["graph"]


@pytest.mark.parametrize(
    "action",
    [float, lambda x: x + np.ones(1), lambda x: x.device.synchronize(), lambda x: x.__dlpack__()],
)
def test_waiting_inside_a_capture_is_refused_and_the_device_goes_on(action):
    x, graph = xp.asarray(2.0), xp.Graph()
    with pytest.raises(RuntimeError, match="cannot be part of a graph"), graph:
        action(x + 1)
    with pytest.raises(RuntimeError, match="nothing was captured"):
        graph.launch()
    assert float(x + 1) == 3


def test_a_bad_index_in_a_graph_is_raised_by_the_next_synchronization(own):
    x, index = xp.arange(5.0), xp.asarray([1])
    with xp.Graph() as graph:
        chosen = x[index] * 2
    for place in (7, 2):
        index[0] = place
        graph.launch()
    with pytest.raises(IndexError, match="in a graph: index 7 is out of bounds"):
        own.synchronize()
    graph.launch()
    own.synchronize()
    assert_same(chosen, [4.0])


def test_a_graph_checks_many_indices_with_few_downloads(own):
    x, good, last = xp.arange(5.0), xp.asarray([1]), xp.asarray([1])
    with xp.Graph() as graph:
        for index in [good] * 400 + [last]:
            x[index]
    with xp.profile() as seen:
        graph.launch()
        own.synchronize()
    assert len(seen.transfers) == 2
    last[0] = -6
    graph.launch()
    with pytest.raises(IndexError, match="in a graph: index -6 is out of bounds"):
        own.synchronize()


def test_misuse_of_captures_is_named():
    with pytest.raises(RuntimeError, match="default stream cannot be captured"):
        xp.Stream(null=True).begin_capture()
    with pytest.raises(RuntimeError, match="not being captured"):
        xp.Stream().end_capture()
    with xp.Graph() as graph, pytest.raises(RuntimeError, match="another capture"):
        xp.Stream().begin_capture()
    with pytest.warns(RuntimeWarning, match="the graph is empty"):
        graph.launch()
    with pytest.raises(RuntimeError, match="captured once"), graph:
        pass


def test_another_stream_cannot_use_what_a_capture_has_not_computed():
    x, other = xp.ones(4), xp.Stream(non_blocking=True)
    with xp.Graph() as graph:
        y = x * 2
        xp.evaluate(y)
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="has not ended"):
            pool.submit(lambda: other.use() and y + 1).result()
    graph.launch()
    assert_same(y, np.full(4, 2.0))


@pytest.mark.parametrize("code", ["x += 1", "x + x", "x @ x", "x[0]", "x.get()", "far += 1"])
def test_work_that_a_graph_would_miss_is_refused(code):
    names = {"x": xp.ones(4), "far": xp.ones(4, device="cpu:gfx1030")}
    stream = xp.Stream(non_blocking=True)
    for _ in range(2):  # the shortcuts are ready, too
        exec(code, names)
    before = {name: names[name].get() for name in ("x", "far")}
    with xp.Graph(), stream, pytest.raises(RuntimeError, match="another stream or device"):
        exec(code, names)
    stream.begin_capture()
    with pytest.raises(RuntimeError, match="another stream or device"):
        exec(code, names)
    stream.end_capture()
    for name, value in before.items():
        assert_same(names[name], value)


def test_other_threads_work_during_a_capture(own):
    x, y, stream = xp.ones(4), xp.ones(4), xp.Stream(non_blocking=True)

    def double():
        with stream:
            return x * 2

    with xp.Graph() as graph, ThreadPoolExecutor(1) as pool:
        doubled = pool.submit(double).result()
        x += y
    stream.synchronize()
    graph.launch()
    assert_same(doubled + x, np.full(4, 4.0))


@pytest.mark.parametrize("code", ["y.get()", "y[::2] + 1", "y[0]", "y += 1", "y @ y", "repr(y)"])
def test_a_graphs_result_cannot_be_read_before_its_launch(code):
    x = xp.ones(4)
    with xp.Graph() as graph:
        given = xp.empty(4)
        y = x + given
    with xp.Graph() as follower:
        z = y * 2
    with pytest.raises(RuntimeError, match=r"graph\.launch\(\) first"):
        exec(code, {"y": y})
    with pytest.raises(RuntimeError, match="launch that one first"):
        follower.launch()
    given[...] = 2
    graph.launch()
    follower.launch()
    assert_same(z, np.full(4, 6.0))


def test_a_flush_inside_a_capture_does_not_wait():
    x = xp.ones(4)
    with xp.Graph() as graph:
        y = x * 2
        total = xp.sum(y)
        xp.Device().flush()
    graph.launch()
    assert (float(total), y.tolist()) == (8, [2] * 4)


def test_an_update_after_use_on_another_stream_needs_no_memory():
    x = xp.ones(MIB // 8)
    with xp.Stream():
        xp.sum(x)
    xp.memory.set_limit(3 * MIB // 2)
    x += 1
    assert float(x[0]) == 2


@pytest.mark.parametrize("waits", [False, True])
def test_a_capture_whose_stream_is_gone_blocks_nothing(own, waits):
    x, stream = xp.ones(4), xp.Stream(non_blocking=True)
    with stream:
        stream.begin_capture()
        x += 10
    del stream
    if waits:
        xp.synchronize(own)
    with xp.Graph() as graph:
        x += 1
    graph.launch()
    assert_same(x, np.full(4, 2.0))


def test_what_is_no_event_is_refused():
    with pytest.raises(TypeError, match="get_elapsed_time: takes an Event, not int"):
        xp.get_elapsed_time(1, 2)
    with pytest.raises(TypeError, match=r"Stream\.record: takes an Event, not int"):
        xp.Stream().record(0)
