"""Small programs that between them make every call of the hip back end.

Each takes the `Given` arrays, and checks its own results against NumPy.
"""

from types import SimpleNamespace

import numpy as np

import rocarray as xp
from rocarray import nn
from rocarray.runtime.kernel_cache import KernelCache
from tests.support import address_of, prefer_vendors

prefer_vendors()

HOST = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 5]])
STACK = np.stack([HOST, HOST + np.eye(3)])
IMAGE = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
SIGNAL = np.cos(np.arange(20.0))
RAW_SOURCE = """
__device__ double step;
extern "C" __global__ void advance(double* x) { x[threadIdx.x] += step; }
"""


def same(array, expected):
    np.testing.assert_allclose(array.get(), expected, rtol=1e-12, atol=1e-12)


class Given:
    """Arrays from before a failure."""

    def __init__(self):
        self.x, self.stack, self.image, self.signal = map(xp.asarray, (HOST, STACK, IMAGE, SIGNAL))
        #: Deferred, and computed in the place of its input: doing that twice would show.
        self.doubled = xp.asarray(HOST) * 2

    def check(self):
        arrays = (self.x, self.stack, self.image, self.signal, self.doubled)
        for array, host in zip(arrays, (HOST, STACK, IMAGE, SIGNAL, HOST * 2), strict=True):
            np.testing.assert_array_equal(array.get(), host)


def copies(given):
    device, out = given.x.device, xp.empty((3, 3))
    device.backend.copy(address_of(out), address_of(given.x), out.nbytes, device.stream)
    same(out.to_device("hip:0").to_device("cpu").to_device(device), HOST)
    foreign = SimpleNamespace(__cuda_array_interface__=out.__cuda_array_interface__)
    same(xp.asarray(foreign), HOST)
    free, total = device.backend.memory_info()
    assert 0 < free < total


def deferred(given):
    same(given.doubled, HOST * 2)


def loading(given):
    given.x.device.kernels = KernelCache(given.x.device.backend)
    same(given.x * 2, HOST * 2)


def own_kernel(given):
    module, x = xp.RawModule(code=RAW_SOURCE), xp.asarray(HOST)
    kernel, step = module.get_function("advance"), module.get_global("step", xp.float64)
    given.x.device.backend.upload(address_of(step), HOST.ctypes.data, 8, 0)
    kernel((1,), (9,), (x,))
    same(x, HOST + 4)
    assert kernel.attributes["max_threads_per_block"] >= 9


def streams(given):
    first, second = xp.Stream(non_blocking=True), xp.Stream(non_blocking=True)
    start, end = xp.Event(), xp.Event()
    with first:
        start.record()
        y = given.x * 2
        end.record()
    assert {end.done, first.done} <= {False, True}
    second.wait_event(end)
    with second:
        z = y * 2
        second.record()
    del y  # the first stream must wait for the second before it uses this block again
    with first:
        same(xp.asarray(HOST), HOST)
    with second:
        same(z, HOST * 4)
    assert xp.get_elapsed_time(start, end) > 0


def profiled(given):
    with xp.profile() as seen:
        # Made here, because a profile begins by storing what was deferred.
        given.doubled = xp.asarray(HOST) * 2
        same(given.doubled, HOST * 2)
    assert all(each.seconds > 0 for each in (*seen.launches, *seen.transfers))


def graph(given):
    with xp.Graph() as captured:
        y = given.x * 2
    captured.launch()
    same(y, HOST * 2)


def paused_graph(given):
    """The capture stops while the transform is planned, and gives two graphs."""
    with xp.Graph() as captured:
        y = xp.fft.rfft(given.signal)
    captured.launch()
    same(y, np.fft.rfft(SIGNAL))


def products(given):
    with xp.Stream():
        same(given.x @ given.x, HOST @ HOST)
    same(given.x @ given.x, HOST @ HOST)


def solving(given):
    with xp.Stream():
        same(xp.linalg.inv(given.x), np.linalg.inv(HOST))


def solving_many(given):
    same(xp.linalg.inv(given.stack), np.linalg.inv(STACK))


def decompositions(given):
    same(xp.linalg.eigvalsh(given.stack), np.linalg.eigvalsh(STACK))
    found = np.sort(xp.linalg.eigvals(given.x).get())
    np.testing.assert_allclose(found, np.linalg.eigvalsh(HOST), rtol=1e-12)


def transform(given):
    same(xp.fft.rfft(given.signal), np.fft.rfft(SIGNAL))


def convolution(given):
    with xp.Stream():
        same(nn.conv2d(given.image, given.image), np.sum(IMAGE**2).reshape(1, 1, 1, 1))


def convolution_gradient(given):
    same(xp.grad(lambda x: nn.conv2d(x, x).sum())(given.image), 2 * IMAGE)


ALL = (
    *(copies, deferred, loading, own_kernel, streams, profiled, graph, paused_graph),
    *(products, solving, solving_many, decompositions, transform),
    *(convolution, convolution_gradient),
)
