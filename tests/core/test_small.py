"""Small arrays, whose deferred values are expressions: what runs, and that a program cannot tell.

A profile turns the shortcuts off, so launches are counted at the back end here.
"""

import ctypes
import gc
import itertools
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rocarray as xp
from rocarray.core import policy, small
from rocarray.runtime import bundles
from tests.support import assert_same

#: The first calls of a statement leave what the later ones take as a shortcut.
ROUNDS = 4


@pytest.fixture(autouse=True)
def auto(monkeypatch):
    """With no compiles in the background, and no launches held back."""
    for name in ("HOT_RUNS", "WORTH_COMPILING_SECONDS", "WORTH_WAITING_SECONDS"):
        monkeypatch.setattr(policy, name, 1 << 60)
    monkeypatch.setattr(bundles, "HOT_RUNS", 1 << 60)
    with xp.fusion.mode("auto"):
        yield


@pytest.fixture
def launches(fresh, monkeypatch):
    """The names of the kernels that have been started."""
    started, load = [], fresh._load

    def counting(launch):
        launcher = load(launch)

        def start(*arguments, **options):
            started.append(launch.kernel.name)
            launcher(*arguments, **options)

        return start

    monkeypatch.setattr(fresh, "_load", counting)
    return started


def start(m):
    rng = np.random.default_rng(0)
    names = {"x": (6,), "w": (6,), "a": (6, 6)}
    arrays = {name: m.asarray(rng.integers(-99, 99, shape)) for name, shape in names.items()}
    evaluate = getattr(m, "evaluate", lambda *_: None)
    return {"m": m, "evaluate": evaluate, "i": m.asarray([4, 1, 0, 5, 2, 3]), **arrays}


def check(text):
    """Every array that the text leaves is NumPy's. The latest are asked for first."""
    exec(text, theirs := start(np))
    for _ in range(ROUNDS):
        exec(text, ours := start(xp))
        for name in reversed(ours):
            if isinstance(ours[name], xp.ROCArray):
                assert_same(ours[name], theirs[name])


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("y = (x + w) * 3 - x; evaluate(y)", 1),
        ("a[1:, 1:] = a[:-1, 0, None] * 3 + x[1:]", 1),
        ("x += w * 3", 1),
        ("x[1] = x[0] + x[1] * x[2]", 1),
        ("y = x * 3; y += w; y *= 3; evaluate(y)", 1),
        ("y = x + w", 0),
        ("y = x + w; evaluate(y * 3)", 1),
        ("y = x + w; evaluate(y * 3, y * 3, y * 3)", 4),
        ("y = x.copy(); evaluate(y * 3, y * 3, y * 3)", 3),
        ("y = a[0] * 3; a[1] = x", 1),
        ("y = a[:, 0] * 3; a[:, 1] = x", 1),
        ("y = a[0] * 3; a[:, 1] = x", 2),
        ("y = x * 3; x[...] = y", 1),
        ("x[1:] = x[:-1] * 3", 2),
        ("int(x[3])", 0),
    ],
)
def test_what_a_statement_launches(launches, text, count):
    for _ in range(ROUNDS):
        ours, theirs = start(xp), start(np)
        xp.evaluate(ours["x"] + 0)  # a device's first operation takes a longer way
        launches.clear()
        exec(text, ours)
        assert len(launches) == count
        exec(text, theirs)
        for name in ours.keys() & set("yxa"):
            assert_same(ours[name], theirs[name])


@pytest.mark.parametrize(
    "text",
    [
        "y = x + 1; x[...] = y; x[...] = y; x += y",
        "y = x + 1; x[...] = y; y += 1; y[0] = 5",
        "y = x + 1; z = y * 3; x[...] = y; x[0] = 5",
        "y = x.copy(); x[...] = y; x[0] = 5",
        "t = a.T; y = t + 1; t[...] = y; t[0] = 5",
        "s = x[1] + 1; x[2] = s; x[3] = s; x[2] = 0",
        "x[0], x[1] = x[1], x[0]",
        "x += x[1]; w += w[1, ...]",
        "a += a.T; a -= a[1]",
        "y = x * 3; y += y[::-1]; y *= y; y += y[0]",
        "y = x * 3; z = y; y += 1",
        "y = m.broadcast_to(x[:1], (6,)).copy(); x[...] = y; x[0] = 5",
        "y = x.view('u8')[1:2].view('i8') + 1; x.view('u8')[1] = 7",
        "y = x + 1; y.shape = (2, 3); x[0] = 5",
        "y = x + 1; s = x[2]; x.shape = (2, 3); x += 1",
        "y = m.roll(x, 1); x[...] = y + 1",
        "y = x[i]; z = w[i]; i[0] = 1; x[1] = 5; v = x[i]",
        "k = x > 0; y = x[k]; k[:] = w > 0; z = x[k]",
        "y = m.arange(1) + x; z = m.arange(6) + a",
        "y = w\nfor j in range(150): y = y + x; x[j % 6] = j",
        "y = w\nfor j in range(150): y = y * y + x",
        "many = [x + j for j in range(300)]; x[...] = 0; y = sum(many)",
        "many = list(a.ravel()); a[...] = 0; y = sum(many)",
    ],
)
def test_programs_that_write_what_they_have_read(device, text):
    check(text)


def test_an_operator_checks_each_number_that_it_is_given(device):
    x, host = xp.asarray([1, 2]), np.array([1, 2])
    for number in (3, 3, 3, 2**63 - 1, -(2**63), 2**63, True, 3):
        assert_same(x < number, host < number)
    for _ in range(ROUNDS):
        x += 1
    with pytest.raises(OverflowError):
        x += 2**63
    with pytest.raises(TypeError, match="cannot be stored in place"):
        x += 0.5
    assert_same(x, host + ROUNDS)


ENTRIES = [
    *(0, -1, 2, 3, -4, 2**70, np.int8(-2), np.uint64(1), None, ..., 1.0),
    *np.s_[:, 1:, :-1, 1:2, 2:1, -9:9, 7:, ::2, ::-1, np.int32(1) :, 0.5:, ::0],
]


@pytest.mark.parametrize("shape", [(3,), (3, 4), (3, 1, 4)], ids=str)
def test_plain_keys_select_what_numpys_do(device, shape):
    host = np.arange(2 * np.prod(shape)).reshape(*shape, 2)
    x = xp.asarray(host)
    pairs = itertools.product(ENTRIES, repeat=2)
    triples = itertools.product([1, -4, None, np.s_[1:], np.s_[:1]], repeat=3)
    x, host = x[::-1, ..., 1], host[::-1, ..., 1]
    for key in [(), *ENTRIES, *zip(ENTRIES), *pairs, *triples]:
        try:
            expected = host[key]
        except (IndexError, TypeError, ValueError, OverflowError):
            with pytest.raises((IndexError, TypeError, ValueError)):
                x[key]
            continue
        found = x[key]
        assert (found.shape, found.tolist()) == (expected.shape, expected.tolist()), key
        is_view = isinstance(expected, np.ndarray)
        assert xp.may_share_memory(found, x) == (is_view and expected.size > 0), key


def test_plain_keys_assign_where_numpys_do(device):
    host = np.zeros((3, 4), int)
    x, entries = xp.asarray(host), [1, -1, np.int8(2), None, *np.s_[:, 1:, :-1, 2:1, ::-2]]
    for number, key in enumerate([*entries, *itertools.product(entries, repeat=2)]):
        values = np.arange(host[key].size).reshape(host[key].shape)
        x[key], host[key] = xp.asarray(values) + number, values + number
        x[key] += 1
        host[key] += 1
        assert x.tolist() == host.tolist(), key


def test_an_integer_on_the_device_is_a_plain_key(device):
    check("r = a[i[1]]; s = a[i[0], i[1]]; a[i[1], i[2] :] = x; x[i[3]] = s")


def by_raw_kernel(x):
    code = 'extern "C" __global__ void put(long long* x) { x[1] = 77; }'
    xp.RawKernel(code, "put")((1,), (1,), (x[:1],))


def by_jit(x):
    put = xp.jit(lambda x: x.__setitem__(1, 77))
    put(xp.zeros_like(x))
    put(x)


def by_jit_from_a_closure(x):
    xp.jit(lambda: x.__setitem__(1, 77))()


def by_dlpack(x):
    """Given one of our own arrays, `from_dlpack` would only make a view."""
    peer = types.SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    xp.from_dlpack(peer)[1] = 77


def by_address(x):
    host = ctypes.c_int64(77)
    x.device.backend.upload(x.data_ptr() + 8, ctypes.addressof(host), 8, x.device.stream)
    x.device.synchronize()


#: Each puts 77 in x[1], given [0, 1, 77, 78].
WRITES = {
    "an element": lambda x: x.__setitem__(1, 77),
    "an element from another": lambda x: x.__setitem__(1, x[2]),
    "a deferred value": lambda x: x.__setitem__(..., x + 76),
    "an overlapping slice": lambda x: x.__setitem__(slice(3), x[1:]),
    "host data": lambda x: x.__setitem__(..., np.full(4, 77)),
    "an operator": lambda x: x.__iadd__(76),
    "an operator with an array": lambda x: x.__iadd__(xp.asarray([0, 76, 0, 0])),
    "a view": lambda x: x[::-1][2:].__imul__(77),
    "a view of another dtype": lambda x: x.view("u8").__setitem__(1, 77),
    "out=": lambda x: xp.add(xp.asarray([0, 70, 0, 0]), 7, out=x),
    "a reduction's out=": lambda x: xp.asarray([70, 7]).sum(out=x[1, ...]),
    "matmul's out=": lambda x: xp.matmul(xp.asarray([[7]]), xp.asarray([11]), out=x[1:2]),
    "a mask": lambda x: x.__setitem__(x == 1, 77),
    "indices": lambda x: x.__setitem__(xp.asarray([1]), xp.asarray([77])),
    "flat": lambda x: x.flat.__setitem__(1, 77),
    "fill": lambda x: x.fill(77),
    "copyto": lambda x: xp.copyto(x, xp.asarray(77)),
    "put": lambda x: x.put(1, 77),
    "add.at": lambda x: xp.add.at(x, xp.asarray([1, 1]), 38),
    "sort": lambda x: x[::-1].sort(),
    "a raw kernel": by_raw_kernel,
    "jit": by_jit,
    "jit, from a closure": by_jit_from_a_closure,
    "DLPack": by_dlpack,
    "its address": by_address,
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_reaches_later_reads_and_no_earlier_value(fresh, name):
    for _ in range(ROUNDS):
        x = xp.asarray([0, 1, 77, 78])
        assert [int(x[j]) for j in (0, 1, 2, 1)] == [0, 1, 77, 1]
        element, value = x[1], x + 1
        WRITES[name](x)
        assert [int(x[1]) for _ in range(3)] == [77] * 3
        assert (int(element), value.tolist()) == (1, [1, 2, 78, 79])


def test_reads_follow_a_graph_and_a_random_fill(fresh):
    x, rng = xp.asarray(np.zeros(4)), xp.random.default_rng(0)
    for _ in range(2):
        before = [float(each) for each in x]
        rng.random(out=x)
        assert before != [float(each) for each in x] == x.tolist()
    x[...] = 0
    with xp.Graph() as graph:
        x += 1
    for count in range(3):
        assert [float(each) for each in x] == [count] * 4
        element = x[0]
        graph.launch()
        assert float(element) == count


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "i4", "f4", "u8", "f8", "c8"])
def test_elements_are_read_across_the_ends_of_pages(device, dtype):
    host = (np.arange(1100) % 251).astype(dtype)
    x = xp.asarray(host)
    for key in np.s_[3:, ::-7]:
        assert [each.item() for each in x[key]] == host[key].tolist()


def test_neighbouring_elements_are_read_together(fresh, monkeypatch):
    x, sizes, read = xp.asarray(np.arange(640)), [], fresh.backend.read
    xp.evaluate(x + 1)

    def counting(address, nbytes, stream):
        sizes.append(nbytes)
        return read(address, nbytes, stream)

    monkeypatch.setattr(fresh.backend, "read", counting)
    assert [int(each) for each in x] == list(range(640))
    assert len(sizes) <= (640 if fresh.pool.is_exact else 11)
    sizes.clear()
    for j in range(5):
        x[j] = 0
        assert int(x[j + 1]) == j + 1
    assert sizes == [8] * 5


def calls_made(action):
    """The calls of Python's and of C functions, as a measure of work that no load can sway."""
    counter, previous = itertools.count(), sys.getprofile()
    gc.disable()
    sys.setprofile(lambda *_: next(counter))
    try:
        action()
    finally:
        sys.setprofile(previous)
        gc.enable()
    return next(counter)


@pytest.mark.parametrize(
    "text",
    [
        "kept.append(x + 1)",
        "kept.append(m.asarray([1, 2]) * 3)",
        "w[1] = 5",
        "w += x",
        "kept.append(x + 1); x[1] = 5",
        "int((x + 1)[0]); int(x[1])",
        "kept.append(x + 1); x.device.synchronize()",
    ],
)
def test_work_does_not_grow_with_the_live_values(fresh, text):
    loop, counts = compile(f"for _ in range(200): {text}", text, "exec"), []
    exec(loop, start(xp) | {"kept": []})
    for live in (200, 1600):
        names = start(xp)
        names["kept"] = [names["x"] + j for j in range(live)]
        fresh.pool.release()
        counts.append(calls_made(lambda: exec(loop, names)))  # noqa: B023
        assert len(fresh.recorded) <= small.LONG
    # Either may have to store the few values that are still deferred.
    assert counts[1] < 1.5 * counts[0] + 100 * small.LONG


def test_values_free_their_inputs_without_the_collector(fresh):
    text = "y = x + w; x[...] = y; s = a[0, 0]; int(s); k = a > 0; z = a[k]; v = x[i]"
    exec(text, start(xp))
    gc.collect()
    own = xp.memory.stats().in_use  # where the device notes bad indices
    gc.disable()
    try:
        exec(text, names := start(xp))
        assert xp.memory.stats().in_use > own
        names.clear()
        assert xp.memory.stats().in_use == own
    finally:
        gc.enable()


def test_elements_do_not_keep_large_arrays_alive(fresh):
    host = np.arange(1 << 17)
    elements = [xp.asarray(host + j)[5] for j in range(20)]
    assert xp.memory.stats().peak < 4 * host.nbytes
    assert [int(each) for each in elements] == list(range(5, 25))


def test_running_out_of_memory_loses_no_value(fresh):
    x = xp.asarray([1, 2])
    y = x + 1
    xp.memory.set_limit(xp.memory.stats().in_use)
    with pytest.raises(MemoryError):
        x[0] = 7
    xp.memory.set_limit(None)
    assert (x.tolist(), y.tolist()) == ([1, 2], [2, 3])


@pytest.mark.parametrize("non_blocking", [False, True])
def test_values_pass_between_streams(fresh, non_blocking):
    x, host, stream = xp.asarray([1, 2]), np.array([1, 2]), xp.Stream(non_blocking=non_blocking)
    for _ in range(ROUNDS):
        before = x * 3
        stream.wait_event(xp.get_current_stream().record())
        with stream:
            inside, element = before + x, x[0]
            x += 1
        xp.get_current_stream().wait_event(stream.record())
        x *= 3
        assert_same(inside + element + before, 7 * host + host[0])
        host = (host + 1) * 3
        assert [int(each) for each in x] == host.tolist()


def run_together(*works):
    failures, interval = [], sys.getswitchinterval()

    def guarded(work):
        try:
            work()
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=guarded, args=(work,)) for work in works]
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert failures == []


def test_threads_store_each_others_values_as_they_write(device):
    def count():
        x = xp.asarray([0, 0], device=device)
        for n in range(60):
            kept, element = [x + 1 for _ in range(2 * small.MOST_KEPT)], x[1]
            x += 1
            x[0] = x[1] + 1
            assert [int(each) for each in (element, *x, kept[3][1])] == [n, n + 2, n + 1, n + 1]

    run_together(count, count, count)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_child_process_has_the_values_of_its_parent():
    x = xp.asarray([1, 2], device="cpu")
    assert ((x + 1).tolist(), int(x[0]), int(x[1])) == ([2, 3], 1, 2)
    x[0] = 1
    y = x + 1
    if not (child := os.fork()):
        is_right = False
        try:
            x[0] = 7
            is_right = (y.tolist(), int(x[0])) == ([2, 3], 7)
        finally:
            os._exit(not is_right)
    assert os.waitpid(child, 0)[1] == 0
    assert (y.tolist(), int(x[0])) == ([2, 3], 1)


def test_a_value_may_be_read_while_another_thread_assigns_it_over_its_input(device):
    total, latest, wrong = xp.asarray(np.zeros(4, np.int64)), [], []

    def count():
        for step in range(1, 2001):
            value = total + 1
            latest[:] = [(value, step)]
            total[...] = value

    def read(factor):
        while counting.is_alive():
            for value, step in latest.copy():
                if (value * factor if factor > 1 else value).tolist() != [factor * step] * 4:
                    wrong.append(step)

    ((total + 1) * 2).get()
    counting, interval = threading.Thread(target=count), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        counting.start()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(read, (1, 2)))
    finally:
        sys.setswitchinterval(interval)
    assert (wrong, total.tolist()) == ([], [2000] * 4)
