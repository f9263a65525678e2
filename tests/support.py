"""Inputs and comparisons that the tests share."""

import math
import os
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

import rocarray as xp
from rocarray.core.launch import launch
from rocarray.ir import dtypes
from rocarray.ir.target import amd_target
from rocarray.primitives import solve
from rocarray.primitives.matmul import direct, sums
from rocarray.tools import catalogue
from rocarray.tools.catalogue.recording import RecordingDevice

ROOT = Path(__file__).parents[1]


def random_array(shape, dtype, seed=0):
    """Integers over their whole range; floats from a normal distribution."""
    dtype = np.dtype(dtype)
    rng = np.random.default_rng([seed, zlib.crc32(dtype.name.encode())])
    kind = dtypes.kind(dtype)
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind in "iu":
        info = np.iinfo(dtype)
        return np.asarray(rng.integers(info.min, info.max, shape, dtype, endpoint=True))
    values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if kind == "c" else values, dtype)


def exact(host):
    """Floats in double precision, for a reference that is better than the result under test."""
    wide = {"f": np.float64, "c": np.complex128}.get(dtypes.kind(host.dtype))
    return host.astype(wide) if wide else host


def eps(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def assert_same(result, expected):
    """The same shape, dtype and values. NaNs match each other; the two zeros do not."""
    assert isinstance(result, xp.ROCArray)
    expected = np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    got, wanted = exact(result.get()), exact(expected)
    np.testing.assert_array_equal(got, wanted)
    if wanted.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[wanted == 0]))


def assert_close(result, expected, dtype, ulps, scale=0.0):
    """Every element within `ulps` * eps * max(|expected|, scale), and the result of `dtype`."""
    expected = np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, dtype)
    bound = ulps * eps(dtype)
    scale = max(scale, float(ml_dtypes.finfo(dtype).smallest_normal))  # below it, steps are even
    np.testing.assert_allclose(exact(result.get()), expected, rtol=bound, atol=bound * scale)


def counted_reads(device, monkeypatch):
    """A list that grows whenever the host waits for a few bytes. A profile would defer less."""
    reads, read = [], device.backend.read
    monkeypatch.setattr(device.backend, "read", lambda *given: reads.append(given) or read(*given))
    monkeypatch.setattr(device.backend, "receive", lambda *_given: None)
    return reads


def address_of(x):
    """Where x's first element lies, without telling x that anyone knows."""
    found = []
    launch(found.append, [x], [])
    return found[0]


def compile_together(device, work):
    """Compile all that `work()` will launch as one binary. `work` must not look at values."""
    with RecordingDevice.for_target(device.target) as recording:
        work()
    device.kernels.load_together(each.kernel for each in recording.launches)


def prefer_vendors(assign=setattr):
    """Send even small products and systems to the BLAS and the solver, in plans not yet made."""
    assign(direct, "suits", lambda *_: False)
    assign(sums, "beats_blas", lambda _, stacks: stacks.a.shape[-2] == stacks.b.shape[-1] == 1)
    assign(solve, "suits", lambda *_: False)


def run_python(code, timeout=300, **environment):
    """Run a script in a new process. A variable given as None is unset."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = {**os.environ, "PYTHONPATH": paths, **environment}
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def smallest_cases(arch):
    """For each kernel family, the name of the catalogue's smallest case that launches it."""
    runnable = [case for case in catalogue.all_cases() if not case.compile_only]
    runnable.sort(key=lambda case: sum(math.prod(data.shape) for data in case.inputs))
    smallest = {}
    for entry in catalogue.entries(amd_target(arch), runnable):
        smallest.setdefault(entry.kernel.family, entry.cases[0].name)
    return smallest
