"""What a signal handler raises reaches the program, and leaves each array wholly old or new."""

import _thread
import dis
import itertools
import signal
import sys

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends import disk_cache
from tests.support import run_python

SIZE = 3000
#: Python looks for signals during these, and when a function starts.
CHECKS = {code for name, code in dis.opmap.items() if "CALL" in name or "BACKWARD" in name}


class Alarm(TimeoutError, ValueError, TypeError, KeyError, IndexError, OverflowError, RuntimeError):
    """Every `except` in the library that could catch a handler's exception catches this one."""


def handler(_number, _frame):
    raise Alarm


@pytest.fixture
def alarm():
    previous = signal.signal(signal.SIGUSR1, handler)
    yield
    signal.signal(signal.SIGUSR1, previous)


def interrupt_at(moment, action):
    """Run `action`, with a signal at that one of its checks. Returns whether it has so many."""
    left, tracer = moment + 1, sys.gettrace()

    def trace(frame, event, _argument):
        nonlocal left
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        if event == "call" or (event == "opcode" and frame.f_code.co_code[frame.f_lasti] in CHECKS):
            left -= 1
            if not left:
                sys.settrace(None)
                # With no call after this, the handler runs in the code that is being traced.
                return [*map(_thread.interrupt_main, [signal.SIGUSR1])][0]  # noqa: RUF015
        return trace

    sys._getframe().f_trace_opcodes = True
    try:
        sys.settrace(trace)
        action()
        sys.settrace(tracer)
    except Alarm:
        sys.settrace(tracer)
        return True
    assert left > 0, f"the exception of moment {moment} was lost"
    return False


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
    "sorting in place": ("v = x[::-1]", "v.sort()"),
    "a borrowed array is dropped": (
        "",
        "y = x + m.asarray(m.from_dlpack(np.ones(1, 'i4')).item())",
    ),
    "copies to the host": ("y = x * 2", "np.asarray(y[::3]); y.tolist()"),
}


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_signal_at_every_moment(alarm, name, mode):
    setup, action = (compile(code, name, "exec") for code in PROGRAMS[name])

    def start(m):
        names = {"x": m.asarray(np.arange(SIZE, dtype="i4"))}
        run(m, setup, names)
        return names

    old = values(expected := start(np))
    run(np, action, expected)
    new = values(expected)
    with xp.fusion.mode(mode):
        run(xp, action, names := start(xp))
        values(names)
        for moment in itertools.count():
            names = start(xp)
            if not interrupt_at(moment, lambda: run(xp, action, names)):  # noqa: B023
                break
            for each, found in values(names).items():
                wanted = (new[each], old.get(each))
                assert any(np.array_equal(found, w) for w in wanted), f"{each} at moment {moment}"
    assert moment > 5


def test_a_graph_runs_wholly_or_not_at_all(alarm, device):
    x = xp.zeros(4)
    with xp.Graph() as graph:
        x += 1
        x[::-1] += 2
    for moment in itertools.count():
        if not interrupt_at(moment, graph.launch):
            break
        assert set((x.get() % 3).tolist()) == {0}
    assert moment > 5


def test_streams_events_and_graphs_end_without_hiding_a_signal(alarm, device):
    def things():
        with xp.Graph() as graph:
            xp.ones(4)
        return [xp.Stream(), xp.Event(), graph, xp.from_dlpack(np.ones(2))]

    assert sum(interrupt_at(moment, things().clear) for moment in range(8)) < 8


def test_interruptions_lose_no_memory(alarm, fresh):
    x = xp.ones(SIZE)
    float((x + x * 2).sum())
    before = xp.memory.stats().in_use
    for moment in itertools.count():
        if not interrupt_at(moment, lambda: float((x + x * 2).sum())):
            break
    assert xp.memory.stats().in_use == before


def test_a_timeout_is_not_taken_for_a_failure_of_the_cache(alarm, tmp_path, monkeypatch):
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
