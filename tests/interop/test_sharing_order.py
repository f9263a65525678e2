"""Races between our streams and those of PyTorch, CuPy and JAX, on a GPU.

One side fills an array after a long delay, and the other reads it at once on another stream. Each
race is also run without the ordering, where it must be lost.
"""

import contextlib
import functools
import os
from types import SimpleNamespace

import numpy as np
import pytest

import rocarray as xp

LATE_FILL = """extern "C" __global__ void fill(float* x, float value) {
  for (const long long start = clock64(); clock64() - start < 200000000;) {}
  x[threadIdx.x] = value;
}"""
FILL = xp.RawKernel(LATE_FILL, "fill")


@functools.cache
def peer(name):
    if xp.Device().kind == "cpu":
        pytest.skip("needs a GPU")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = pytest.importorskip(name)
    if name == "torch":
        if not library.cuda.is_available():
            pytest.skip("this PyTorch has no GPU")
        stream = library.cuda.Stream()
        return SimpleNamespace(
            on_stream=lambda: library.cuda.stream(stream),
            zeros=lambda: library.zeros(8, device="cuda"),
            fill=lambda x: (library.cuda._sleep(200_000_000), x.fill_(5))[1],
            dlpack=library.from_dlpack,
            interface=lambda x: library.as_tensor(x, device="cuda"),
            address=lambda x: x.data_ptr(),
        )
    if name == "cupy":
        stream, fill = library.cuda.Stream(non_blocking=True), library.RawKernel(LATE_FILL, "fill")
        return SimpleNamespace(
            on_stream=lambda: stream,
            zeros=lambda: library.zeros(8, np.float32),
            fill=lambda x: fill((1,), (8,), (x, np.float32(5))) or x,
            dlpack=library.from_dlpack,
            interface=library.asarray,
            address=lambda x: x.data.ptr,
        )
    numpy = library.numpy

    @library.jit
    def fill(x):
        square = numpy.full((8192, 8192), x[0])
        for _ in range(20):
            square = square @ square
        return square[0, :8] + 5

    return SimpleNamespace(
        on_stream=contextlib.nullcontext,
        zeros=lambda: numpy.zeros(8),
        fill=fill,
        dlpack=numpy.from_dlpack,
        interface=numpy.asarray,
        address=lambda x: x.unsafe_buffer_pointer(),
    )


def only(x, protocol, **changes):
    """An object that offers x through one protocol, with `changes` to what it says or is asked."""
    if protocol == "interface":
        return SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__ | changes, x=x)
    return SimpleNamespace(
        __dlpack_device__=x.__dlpack_device__,
        __dlpack__=lambda **options: x.__dlpack__(**options | changes),
    )


def totals(race):
    """The first run compiles, which takes longer than the delay."""
    return {race() for _ in range(3)}


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
@pytest.mark.parametrize("name", ["torch", "cupy", "jax"])
def test_they_wait_for_our_stream(name, protocol, monkeypatch):
    other, ours = peer(name), xp.Stream(non_blocking=True)

    def race():
        x = xp.zeros(8, dtype=xp.float32)
        xp.synchronize()
        with ours, other.on_stream():
            FILL((1,), (8,), (x, 5))
            theirs = getattr(other, protocol)(x)
            total = float(theirs.sum())
        # JAX's asarray is free to copy.
        assert other.address(theirs) == x.data.ptr or (name, protocol) == ("jax", "interface")
        xp.synchronize()
        return total

    assert totals(race) == {40}
    monkeypatch.setattr(xp.Device().backend.queues, "await_event", lambda *_: None)
    monkeypatch.setattr(xp.Device().backend.queues, "finish_stream", lambda *_: None)
    assert 0 in totals(race)


@pytest.mark.parametrize(
    ("name", "protocol", "unordered"),
    [("torch", "dlpack", -1), ("cupy", "dlpack", -1), ("cupy", "interface", None), ("jax", "", 0)],
)
@pytest.mark.parametrize("default_stream", [False, True])
def test_we_wait_for_their_stream(name, protocol, unordered, default_stream):
    other, ours = peer(name), xp.Stream(null=default_stream, non_blocking=True)

    def race(offer):
        theirs = other.zeros()
        xp.synchronize()
        with ours, other.on_stream():
            theirs = other.fill(theirs)
            x = xp.asarray(offer(theirs), copy=False)
            total = float(xp.sum(x))
        assert x.data.ptr == other.address(theirs)
        return total

    assert totals(lambda: race(lambda theirs: theirs)) == {40}
    if protocol:  # JAX has no way to ask for an array that is not ready
        assert totals(lambda: race(lambda theirs: only(theirs, protocol))) == {40}
        assert 0 in totals(lambda: race(lambda theirs: only(theirs, protocol, stream=unordered)))


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_memory_is_not_reused_while_they_still_write_it(name):
    other = peer(name)
    for _ in range(3):
        theirs = other.dlpack(xp.zeros(8, dtype=xp.float32))
        xp.synchronize()
        with other.on_stream():
            other.fill(theirs)
        del theirs
        later = [xp.ones(8, dtype=xp.float32) for _ in range(50)]
        xp.synchronize()
        assert xp.stack(later).max().item() == 1


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_our_kernels_take_their_arrays(name):
    theirs = peer(name).zeros()
    FILL((1,), (4,), (theirs[4:], 3))
    xp.ElementwiseKernel("T x", "T y", "y = x + i")(theirs, theirs)
    assert theirs.tolist() == [0, 1, 2, 3, 7, 8, 9, 10]
