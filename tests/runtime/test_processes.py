"""Threads, child processes, Ctrl-C and exit."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same, run_python

THREADS = 8


@pytest.mark.parametrize("mode", ["never", "always"])
def test_eight_threads_share_arrays_and_streams(fresh, mode):
    streams = [xp.Stream(non_blocking=True) for _ in range(3)]
    shared, rows = xp.arange(3000), xp.zeros((THREADS, 3000), dtype=xp.int64)
    start = threading.Barrier(THREADS, timeout=120)

    def work(number):
        start.wait()
        totals = []
        for step in range(30):
            with fresh, streams[(number + step) % 3] as stream:
                rows[number] += doubled + number
                totals.append(int(xp.sum(rows[number])))
                stream.synchronize()
        return totals

    with xp.fusion.mode(mode):
        doubled = shared + shared
        xp.synchronize()
        with ThreadPoolExecutor(THREADS) as pool:
            found = list(pool.map(work, range(THREADS)))
    each_step = 2 * np.arange(3000) + np.arange(THREADS)[:, None]
    assert_same(rows, 30 * each_step)
    assert found == (each_step.sum(1)[:, None] * np.arange(1, 31)).tolist()


def test_arrays_travel_to_a_spawned_child_and_back():
    x = xp.asarray([1, 2, 3])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        total = pool.submit(xp.sum, x).result(timeout=240)
    assert total.device is x.device
    assert_same(total, np.int64(6))


def test_a_child_that_is_forked_while_other_threads_work_can_compute():
    script = """
        import os, signal, threading, warnings, rocarray as xp
        warnings.simplefilter("ignore", DeprecationWarning)
        xp.fusion.set_mode("always")
        x, busy = xp.arange(3000), True
        def work():
            while busy:
                int(xp.sum(x + x))
        int(xp.sum(x + x))
        (thread := threading.Thread(target=work)).start()
        for _ in range(20):
            if not os.fork():
                signal.alarm(20)
                os._exit(int(xp.sum(x + x)) != 2999 * 3000)
            print(status := os.waitstatus_to_exitcode(os.wait()[1]), end="")
            if status:
                break
        busy = False
    """
    assert run_python(script, ROCARRAY_DEVICE="cpu").stdout == "0" * 20


def test_ctrl_c_during_a_compile_is_prompt_and_the_program_goes_on(tmp_path):
    # A compiler that presses Ctrl-C once it is told to, and then hangs.
    compiler = tmp_path / "compiler"
    compiler.write_text(
        f'#!/bin/sh\nif rm "{tmp_path}/hang" 2>/dev/null\n'
        "then kill -INT $PPID; exec sleep 600; fi\n"
        'exec c++ "$@"\n'
    )
    compiler.chmod(0o700)
    script = f"""
        import rocarray as xp
        x = xp.asarray([1, 2, 3])
        open("{tmp_path}/hang", "w").close()
        try:
            xp.sum(x)
        except KeyboardInterrupt:
            print(int(xp.sum(x)))
    """
    variables = {"CXX": compiler, "ROCARRAY_CACHE_DIR": tmp_path / "cache"}
    assert run_python(script, 120, ROCARRAY_DEVICE="cpu", **variables).stdout == "6\n"


def test_exit_with_work_in_flight_and_arrays_alive():
    script = """
        import threading, rocarray as xp
        x = xp.ones(2**22)
        with xp.Graph() as graph:
            y = x + x
        stream, event, started = xp.Stream(), xp.Event(), threading.Event()
        def work():
            while True:
                xp.sum(x)
                started.set()
        threading.Thread(target=work, daemon=True).start()
        started.wait()
        with stream:
            for _ in range(20):
                graph.launch()
            event.record()
            deferred = y * y
        cycle = [deferred, graph, stream]
        cycle.append(cycle)
        raise SystemExit(7)
    """
    result = run_python(script)
    assert (result.returncode, result.stderr) == (7, "")
