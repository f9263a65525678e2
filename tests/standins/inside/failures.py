"""Each call and each allocation of the hip back end fails in turn, and the GPU is lost at each.

tests/backends/test_faults.py says on which machines. ROCARRAY_FUSE must be "always".
"""

import functools
import gc
import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import rocarray as xp
from examples.quantize_colors import k_means
from rocarray.backends.gpu import fft as gpu_fft
from rocarray.backends.gpu import solver as gpu_solver
from rocarray.backends.hip import bindings, driver, miopen
from rocarray.ir import dtypes
from rocarray.ir.fft import Transform
from tests.standins.inside import programs
from tests.standins.inside.faults import (
    FAIL_ONE_CALL,
    FILL_MEMORY,
    LIBRARY_HANDLES,
    LOSE_THE_GPUS,
    harm,
)
from tests.standins.inside.trials import Trials

SWITCHES = ("hipGetDevice", "hipSetDevice")
#: The calls that give something back, and what is left behind if one fails. A stream is kept while
#: a library's handle is on it.
RELEASES = {
    "hipFree": "allocation",
    "hipModuleUnload": "module",
    "hipEventDestroy": "event",
    "hipGraphDestroy": "graph",
    "hipGraphExecDestroy": "executable graph",
    "hipfftDestroy": "hipfft",
    "hipsolverDnDestroySyevjInfo": "SyevjInfo",
    "hipsolverDnDestroyParams": "Params",
    "miopenDestroyTensorDescriptor": "Tensor",
    "miopenDestroyConvolutionDescriptor": "Convolution",
    **dict.fromkeys(
        ("hipStreamDestroy", "hipblasSetStream", "hipsolverDnSetStream", "miopenSetStream"),
        "stream",
    ),
}
#: What may fail without a word, because another try or our own kernels give the answer.
FALLBACKS = r"hipblasCreate|hipfft(Create|SetAutoAllocation|MakePlanMany64)|miopen(?!Destroy).*"
#: Finding room for MIOpen's handle, and lending it to a stream, are part of trying MIOpen.
LENDING = ("hipMemGetInfo", "hipEventCreateWithFlags", "hipEventRecord", "hipStreamWaitEvent")
FLOATS = (xp.float32, xp.float64, xp.complex64, xp.complex128)
PIXELS = np.random.default_rng(0).integers(256, size=(40, 3)).astype(np.float32)


def clustering(_given):
    found = k_means(xp, xp.asarray(PIXELS), xp.asarray(PIXELS[:4]), 2)
    for ours, numpys in zip(found, k_means(np, PIXELS, PIXELS[:4], 2), strict=True):
        np.testing.assert_array_equal(ours.get(), numpys)


@functools.cache
def trials():
    """On the last GPU: with two, every call has to make it current and then undo that."""
    gc.freeze()
    gc.disable()
    return Trials(f"hip:{xp.device_count() - 1}")


@functools.cache
def unharmed(program):
    trials().run(program)  # compiles and loads
    clean = trials().run(program)
    assert (clean.error, clean.warnings) == (None, [])
    assert set(clean.left) <= set(LIBRARY_HANDLES)
    return clean


def leaked(trial, clean):
    return dict(trial.left - clean.left)


def may_be_silent(program, calls, at):
    subject = next(name for name in calls[at:] if name not in SWITCHES)
    # In a capture, planning a transform begins with a pause.
    starts_a_plan = subject == "hipStreamEndCapture" and "hipfftCreate" in calls[at:]
    return (
        re.fullmatch(FALLBACKS, subject)
        or (program in (programs.convolution, programs.convolution_gradient) and subject in LENDING)
        or (calls[at] in SWITCHES and starts_a_plan)
        or (subject == "hipModuleLaunchKernel" and xp.device_count() == 1)
    )


@functools.cache
def fail_each_call(program):
    """The names of the calls that failed."""
    clean = unharmed(program)
    for at, name in enumerate(clean.calls):
        trial, where = trials().run(program, FAIL_ONE_CALL, at), f"call {at}, {name}"
        assert trial.calls[: at + 1] == clean.calls[: at + 1], where
        if trial.error:
            assert name in trial.error.text, where
            assert (leaked(trial, clean), trial.warnings) == ({}, []), where
        elif trial.warnings:
            assert name in (*RELEASES, *SWITCHES, "hipDeviceSynchronize"), where
            assert [name in warning for warning in trial.warnings] == [True], where
            assert leaked(trial, clean) == ({RELEASES[name]: 1} if name in RELEASES else {}), where
        else:
            assert may_be_silent(program, clean.calls, at), where
            assert not leaked(trial, clean), where
    return set(clean.calls)


each_program = pytest.mark.parametrize("program", programs.ALL)


@each_program
def test_each_call_fails(program):
    assert fail_each_call(program)


@pytest.mark.parametrize("program", [*programs.ALL, clustering])
def test_memory_is_full_at_each_allocation(program):
    clean = unharmed(program)
    errors = 0
    for at in range(clean.allocations):
        trial = trials().run(program, FILL_MEMORY, at)
        assert trial.allocations > at
        assert (leaked(trial, clean), trial.warnings) == ({}, []), at
        if trial.error:
            assert issubclass(trial.error.kind, MemoryError), trial.error
            errors += 1
    # The one program that allocates nothing computes in the place of its input.
    assert errors or program is programs.deferred


def everything_is_refused(given):
    x, device = given.x, given.x.device
    if not device._lost:  # the other GPU gave the news, and this one has not been asked since
        with pytest.raises(xp.DeviceError, match="is lost"):
            x.get()
    for use in (
        *(lambda: x * 2, lambda: x @ x, lambda: xp.sum(x), lambda: x.__imul__(2)),
        *(lambda: xp.empty(9), lambda: xp.asarray(programs.HOST), lambda: x.to_device("cpu")),
        *(lambda: xp.linalg.inv(x), lambda: xp.fft.rfft(given.signal)),
        *(x.get, given.doubled.get, device.synchronize, xp.Stream, xp.Event),
    ):
        with pytest.raises(xp.DeviceError, match=r"GPU \d is lost.*Restart the process"):
            use()


@each_program
def test_the_gpu_is_lost_at_each_call(program):
    for at, name in enumerate(unharmed(program).calls):
        if name not in SWITCHES or at < 3:
            trial = trials().run(program, LOSE_THE_GPUS, at, everything_is_refused)
            assert "is lost" in trial.error.text, (at, name)
            assert not trial.warnings


def fail_each_of(action, error):
    """For what is done once, or leaves nothing to check: the names of the calls that failed."""
    action()
    with harm() as clean:
        action()
    for at, name in enumerate(clean.calls):
        if name not in SWITCHES:
            with harm(FAIL_ONE_CALL, at), pytest.raises(error, match=name):
                action()
    return set(clean.calls)


@functools.cache
def fail_opening():
    def open_a_gpu():
        bindings.runtime_version.cache_clear()
        driver.HipDriver().describe(0)

    return fail_each_of(open_a_gpu, (xp.DeviceError, xp.DeviceUnavailableError))


def fail_by_name(action):
    """Fail the last library call of an action that is given no real memory, and so is refused."""
    with harm() as clean, pytest.raises(xp.DeviceError):
        action()
    works = (name not in (*SWITCHES, *RELEASES) for name in clean.calls)
    at, name = list(itertools.compress(enumerate(clean.calls), works))[-1]
    with harm(FAIL_ONE_CALL, at), pytest.raises(xp.DeviceError, match=f"to {name} ") as caught:
        action()
    assert caught.match("INTERNAL_ERROR|EXECUTION_FAILED")  # and not the refusal again
    return name


@functools.cache
def fail_each_dtype():
    """The programs use one dtype and some routines. The rest differ only in the function's name."""
    backend, failed = xp.Device("hip:0").backend, set()
    solver, nowhere = backend.solver(), 256
    for name, routine in gpu_solver._ROUTINES.items():
        values = dict.fromkeys(routine.parameters.split(), nowhere)
        values.update(m=-1, n=-1, k=1, count=1, lwork=4096, job=b"N", device_bytes=0, host_bytes=0)
        for dtype in FLOATS:
            actions = [functools.partial(solver.call, name, dtype, values, 0)]
            if routine.query:
                actions.append(functools.partial(solver.workspace, name, dtype, values))
            for action in actions:
                with pytest.raises(xp.DeviceError):
                    action()  # makes the handle
                failed.add(fail_by_name(action))
    for kind, dtype in gpu_fft._TYPES:
        plan = backend.fft().plan(Transform(kind, dtypes.complex_of(dtype), (4,), 1))
        failed.add(fail_by_name(functools.partial(plan.run, 0, 0, 0, False, 0)))
    return failed


def calls_in_the_source():
    """Every function of ROCm that the back end names, or makes a name for. hiprtc's are apart."""
    text = "".join(path.read_text() for path in Path(driver.__file__).parent.glob("*.py"))
    hip = bindings.binding("hip")
    words = set(re.findall(r"\bhip[A-Z]\w+", text))
    names = {
        word
        for word in words
        if callable(f := getattr(hip, word, 0)) and type(f) is type(hip.hipFree)
    }
    names |= set(re.findall(r"\bhipblas[A-Z]\w+", text))
    names |= set(xp.Device("hip:0").backend.driver.queue_calls().names.values())
    names |= {f"hipfft{name}" for name in ("Create", *gpu_fft._ARGUMENTS)}
    names |= {f"miopen{name}" for name in miopen._ARGUMENTS}
    names |= {"hipsolverDnCreate", "hipsolverDnSetStream"}
    solver = xp.Device("hip:0").backend.solver()
    for name, routine in gpu_solver._ROUTINES.items():
        for suffix in ("", "_bufferSize")[: 1 + bool(routine.query)]:
            names |= {solver._function(name, dtype, suffix).__name__ for dtype in FLOATS}
        if routine.options:
            names |= {f"hipsolverDn{verb}{routine.options}" for verb in ("Create", "Destroy")}
    return names


def test_every_call_of_the_back_end_has_failed():
    calls = xp.Device("hip:0").backend.driver
    failed = fail_each_of(lambda: calls.free_pinned(calls.allocate_pinned(64)), xp.DeviceError)
    failed |= fail_opening().union(fail_each_dtype(), *map(fail_each_call, programs.ALL))
    # Two have no failure to report, and the third is hipBLAS 2's, which fails with one GPU.
    unfailing = {"hipGetLastError", "hipblasStatusToString", "hipblasGemmStridedBatchedEx_v2"}
    assert failed == calls_in_the_source() - unfailing
