"""What a signal handler raises reaches the program, and leaves each array wholly old or new."""

import gc
import itertools
import threading

import numpy as np
import pytest

import rocarray as xp
from rocarray import interrupts
from rocarray.backends import disk_cache
from tests.interrupting import interrupt_at
from tests.support import run_python

SIZE = 3000


def run(m, code, names):
    exec(code, {"m": m, "np": np, "evaluate": getattr(m, "evaluate", lambda *_: None)}, names)


def values(names):
    """Taken in reverse, so that later arrays are computed while earlier ones are still deferred."""
    arrays = [name for name in reversed(names) if hasattr(names[name], "shape")]
    return {name: np.array(names[name]) for name in arrays}


PROGRAMS = {
    "a result overwrites its dead input": ("x = x * 2 + 1", "evaluate(x)"),
    "and has readers of its own": ("x = x * 2 + 1; y = x + 5", "evaluate(x); evaluate(y)"),
    "an update takes over the array": ("", "x += 1; evaluate(x); float(x[0])"),
    "two updates": ("x *= 3", "x += 1"),
    "a value is assigned over its input": ("y = x * 2 + 1", "x[...] = y"),
    "an input of others is written": ("y = x + 1; z = y * x", "x[1:] = x[:-1]"),
    "a view is updated": ("v = x[::2]; y = x + 1", "v += 7"),
    "elements and scalars": ("s = x[5]", "s += x[x.argmax()]; x[0] = s * 2"),
    "index arrays": ("i = m.asarray([5, 1, 5])", "x[i] = m.asarray([1, 2, 3], dtype='i4')"),
    "a mask": ("", "x[x > 5] = 0"),
    "a masked update": ("k = x > 5; y = x[k] * 2", "x[k] = y"),
    "a roll over its input": ("y = m.roll(x, 1)", "x[...] = y + 1"),
    "sorting in place": ("v = x[::-1]", "v.sort()"),
    "a borrowed array is dropped": (
        "",
        "y = x + m.asarray(m.from_dlpack(np.ones(1, 'i4')).item())",
    ),
    "copies to the host": ("y = x * 2", "np.asarray(y[::3]); y.tolist()"),
}


@pytest.mark.parametrize("mode", ["never", "auto", "always"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_signal_at_every_moment(name, mode):
    setup, action = (compile(code, name, "exec") for code in PROGRAMS[name])

    def start(m):
        names = {"x": m.asarray(np.arange(SIZE, dtype="i4"))}
        run(m, setup, names)
        return names

    old = values(expected := start(np))
    run(np, action, expected)
    new = values(expected)
    with xp.fusion.mode(mode):
        for _ in range(3):  # the first calls plan and compile, which takes thousands of moments
            run(xp, action, names := start(xp))
            values(names)
            xp.fusion.wait()
        for moment in itertools.count():
            names = start(xp)
            if not interrupt_at(moment, lambda: run(xp, action, names)):  # noqa: B023
                break
            for each, found in values(names).items():
                wanted = (new[each], old.get(each))
                assert any(np.array_equal(found, w) for w in wanted), f"{each} at moment {moment}"
    assert moment > 5


def test_a_graph_runs_wholly_or_not_at_all(device):
    x = xp.zeros(4)
    with xp.Graph() as graph:
        x += 1
        x[::-1] += 2
    for moment in itertools.count():
        if not interrupt_at(moment, graph.launch):
            break
        assert set((x.get() % 3).tolist()) == {0}
    assert moment > 5


def test_an_interrupted_capture_ends():
    def capture():
        with xp.Graph():
            x[...] = x[::-1]

    with xp.Device("cpu") as cpu:
        x = xp.asarray([1, 2])
        capture()  # a compile runs `subprocess` and `tempfile`, which hide some exceptions
    for moment in itertools.count():
        with xp.Device.over("cpu", cpu.backend) as device:
            device.kernels = cpu.kernels
            x = xp.asarray([1, 2])
            x[...] = x[::-1]
            if not interrupt_at(moment, capture):
                break
            assert x.tolist() == [2, 1]
            device.synchronize()
    assert moment > 5


def test_streams_events_and_graphs_end_without_hiding_a_signal(device):
    def things():
        with xp.Graph() as graph:
            xp.ones(4)
        return [xp.Stream(), xp.Event(), graph, xp.from_dlpack(np.ones(2))]

    assert sum(interrupt_at(moment, things().clear) for moment in range(8)) < 8


def test_no_destructor_runs_on_the_thread_that_keeps_signals_out():
    """It could need a lock that the main thread holds while it waits."""

    class Cycle:
        def __del__(self):
            threads.add(threading.get_ident())

    def litter():
        for _ in range(5000):
            cycle = Cycle()
            cycle.itself = cycle

    threads = set()
    interrupts.run_whole(litter)
    assert gc.isenabled()
    gc.collect()
    assert threads == {threading.get_ident()}


def test_interruptions_lose_no_memory(fresh):
    x = xp.ones(SIZE)
    for _ in range(3):
        float((x + x * 2).sum())
        xp.fusion.wait()
    before = xp.memory.stats().in_use
    for moment in itertools.count():
        if not interrupt_at(moment, lambda: float((x + x * 2).sum())):
            break
    assert xp.memory.stats().in_use == before


def test_a_timeout_is_not_taken_for_a_failure_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path / "cache"))

    def write_and_read():
        disk_cache.write("name", b"binary")
        assert disk_cache.read("name") == b"binary"

    write_and_read()
    moments = itertools.takewhile(lambda at: interrupt_at(at, write_and_read), itertools.count())
    assert len(list(moments)) > 20


@pytest.mark.parametrize("exception", ["KeyboardInterrupt", "SystemExit", "TimeoutError"])
def test_timers_during_kernels_that_fill_the_cores(exception):
    script = f"""
        import random, signal, numpy as np, rocarray as xp
        def handler(*_):
            raise {exception}
        signal.signal(signal.SIGALRM, handler)
        xp.fusion.set_mode("always")
        ones = np.ones(2**20)
        def forever():
            global x
            while True:
                x += 1
                float(x[0])
        x = xp.asarray(ones) * 2 + 1
        for _ in range(3):  # a compile runs `subprocess` and `tempfile`, which hide some exceptions
            xp.evaluate(x)
            x += 1
            float(x[0])
        for turn in range(60):
            x = xp.asarray(ones)
            x = x * 2 + 1
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3) if turn else 5)
                xp.evaluate(x)
                while turn and turn % 2 == 0:
                    pass
                forever() if turn else (x + 1)[0]
                signal.setitimer(signal.ITIMER_REAL, 0)
            except {exception}:
                found = np.unique(x.get())
                assert len(found) == 1 and (found[0] == 3 or turn % 2 and found[0] > 3), found
        print("done")
    """
    result = run_python(script)
    assert (result.stdout, result.stderr) == ("done\n", "")


@pytest.mark.parametrize("work", ["float((x * 2 + 1).sum())", "x @ x", "xp.linalg.inv(x)"])
def test_a_fork_beside_threads_that_fill_the_cores(work):
    script = f"""
        import faulthandler, os, signal, threading, warnings, rocarray as xp
        warnings.simplefilter("ignore", DeprecationWarning)
        xp.fusion.set_mode("always")
        x, busy = xp.eye(400), True
        def work():
            while busy:
                {work}
        {work}
        faulthandler.dump_traceback_later(90, exit=True)
        for _ in range(2):
            threading.Thread(target=work).start()
        for _ in range(10):
            if not os.fork():
                signal.alarm(60)
                {work}
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), end="")
        busy = False
    """
    result = run_python(script, ROCARRAY_DEVICE="cpu", OPENBLAS_NUM_THREADS=2)
    assert (result.stdout, result.stderr) == ("0" * 10, "")


@pytest.mark.parametrize("part", ["xp.ones(1)", "xp.linalg.inv(xp.eye(2))", "xp.random.rand()"])
def test_a_fork_while_another_thread_loads_a_part_of_the_library(part):
    script = f"""
        import os, signal, sys, threading, warnings, rocarray as xp
        warnings.simplefilter("ignore", DeprecationWarning)
        parent, loading, forked = os.getpid(), threading.Event(), threading.Event()
        def pause(event, arguments):
            if event == "exec" and os.getpid() == parent and "rocarray" in repr(arguments[0]):
                loading.set()
                forked.wait()
        sys.addaudithook(pause)
        threading.Thread(target=lambda: {part}).start()
        loading.wait()
        if not os.fork():
            signal.alarm(90)
            {part}
            os._exit(0)
        forked.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    result = run_python(script, ROCARRAY_DEVICE="cpu")
    assert (result.stdout, result.stderr) == ("0\n", "")
