"""ElementwiseKernel and ReductionKernel."""

import pickle

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.support import assert_close, assert_same, exact, random_array

SQUARED = xp.ElementwiseKernel("T x, T y", "T z", "z = (x - y) * (x - y)", "squared")
TOTAL = xp.ReductionKernel("T x, T y", "T z", "x * y", "a + b", "z = a", "0", "total")


def whole(shape, seed=0):
    """Floats whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float64)


def test_broadcasting_views_and_numbers(device):
    a, b = whole((37, 50)), whole((50, 37), 1)
    x, y = xp.asarray(a), xp.asarray(b)
    assert_same(SQUARED(x, y.T), (a - b.T) ** 2)
    assert_same(SQUARED(x[::-1, 1::2], y[:25, 0]), (a[::-1, 1::2] - b[:25, 0]) ** 2)
    assert_same(SQUARED(x, 2), (a - 2) ** 2)
    assert_same(SQUARED(x[3, 4], np.float32(0.5)), (a[3, 4] - 0.5) ** 2)
    assert_same(SQUARED(x[:0], 1), a[:0])


@pytest.mark.parametrize("size", [1, 255, 1025, 70_001])
def test_every_element_and_no_other(device, size):
    a, out = whole(size), xp.zeros(size + 2)
    assert SQUARED(xp.asarray(a), 1, out[1:-1]).shape == (size,)
    assert_same(out, np.pad((a - 1) ** 2, 1))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "bfloat16", "complex64"])
def test_dtypes(device, dtype):
    dtype = dtypes.as_dtype("test", dtype)
    a, b = random_array(300, dtype), random_array(300, dtype, 1)
    kernel = xp.ElementwiseKernel("T x, T y", "T z, bool same", "z = x * y + x; same = x == y")
    z, same = kernel(xp.asarray(a), xp.asarray(b))
    if dtypes.kind(dtype) in "fc":  # half precision is rounded once, at the end
        scale = 4.0 * (dtypes.kind(dtype) == "c")
        assert_close(z, exact(a) * exact(b) + exact(a), dtype, 0.51 + scale, scale)
    else:
        assert_same(z, a * b + a)
    assert_same(same, a == b)


@pytest.mark.slow
def test_half_precision_mixes_with_numbers(device):
    operation = "T t = max(x, 0) + abs(x) * 2; t += 1; y = t > 2 ? exp(-t) : sqrt(t) / s"
    a = np.float16([-3, -0.25, 0.25, 1])
    got = xp.ElementwiseKernel("T x, T s", "T y", operation)(xp.asarray(a), 2)
    t = np.maximum(exact(a), 0) + abs(exact(a)) * 2 + 1
    assert_close(got, np.where(t > 2, np.exp(-t), np.sqrt(t) / 2), np.float16, 0.51)


def test_outputs_that_overlap_inputs(device):
    a = np.arange(3000.0)
    x = xp.asarray(a)
    SQUARED(x[:-1], 1, x[1:])
    assert_same(x, np.append(0, (a[:-1] - 1) ** 2))
    with xp.fusion.mode("always"):
        y = xp.asarray(a)
        before = y + 1
        assert SQUARED(y, 2, y) is y
        assert_same(before, a + 1)
    assert_same(y, (a - 2) ** 2)


def test_raw_arrays_and_the_index(device):
    a, b = whole((4, 5)), whole((5, 4), 1)
    operation = "if (x < -5) return; if (x < -2) break; if (x < 0) continue;"
    operation += "z += x + y[_ind.size() - i - 1] * y.shape()[0]"
    out = xp.ones((4, 5))
    xp.ElementwiseKernel("T x, raw T y", "T z", operation)(xp.asarray(a), xp.asarray(b).T, out)
    assert_same(out, np.where(a < 0, 1, 1 + a + b.T[::-1, ::-1] * 4))


@pytest.mark.slow
def test_the_other_arguments_of_cupys(device):
    bins = xp.zeros(7, dtype=xp.int32)
    count = xp.ElementwiseKernel(
        "int64 step",
        "raw int32 bins",
        "atomicAdd(&bins[place(i * step)], one); ++own",
        preamble="__device__ int place(long n) { return n % BINS; }",
        loop_prep="const int one = 1; int own = 0",
        after_loop="atomicAdd(&bins[6], own)",
        options=("-DBINS=6",),
        no_return=True,
    )
    assert count(4, bins, size=40_000, block_size=64) is None
    assert bins.tolist() == [*np.bincount(np.arange(40_000) * 4 % 6, minlength=6), 40_000]

    operation = "ptrdiff_t at[] = {_ind.get()[1], _ind.get()[0]}; z = y[at] + x"
    flip = xp.ElementwiseKernel(
        "T x, raw T y", "T z", operation, reduce_dims=False, return_tuple=True
    )
    a = whole((3, 4))
    (z,) = flip(xp.zeros((4, 3)), xp.asarray(a))
    assert_same(z, a.T)

    vote = xp.ElementwiseKernel("bool x", "uint32 y", "y = __ballot_sync(0xffffffff, x)")
    bits = random_array(192, bool)
    assert_same(vote(xp.asarray(bits))[::32], np.packbits(bits, bitorder="little").view(np.uint32))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: SQUARED(x), r"squared: it takes 2 arguments, or 3 with the outputs \(x, y, z\)"),
        (lambda x: SQUARED(x, x.get()), "y is a host array"),
        (lambda x: SQUARED(x, [1, 2, 3]), "y is a host array"),
        (lambda x: SQUARED(x, None), "y must be an array or a number"),
        (lambda x: SQUARED(x, x.astype("int8")), "y must be float64, as an earlier .* not int8"),
        (lambda x: SQUARED(x, x[:2]), "cannot be broadcast"),
        (lambda x: SQUARED(x, x, x[:1]), r"z must have shape \(3,\)"),
        (lambda x: SQUARED(x, x, 1.0), "z is an output"),
        (lambda x: SQUARED(x, 1, xp.broadcast_to(xp.ones(()), (3,))), "read-only"),
        (lambda x: SQUARED(x, 1j), "y is float64, which cannot hold 1j"),
        (lambda x: SQUARED(1, 2), "pass the loop's size="),
        (lambda x: SQUARED(x, x, size=3), "all raw"),
        (lambda x: SQUARED(x, x, block_size=0), "block_size must be 1 to 1024"),
        (lambda x: SQUARED(x, x, stream=0), "must be a rocarray.Stream"),
        (lambda x: xp.ElementwiseKernel("T x", "U y", "")(x), "which dtype U is"),
        (lambda x: xp.ElementwiseKernel("T x", "raw T y", "")(x), "raw output is unknown"),
        (lambda x: xp.ElementwiseKernel("T", "T y", ""), "'T' is not a parameter"),
        (lambda x: xp.ElementwiseKernel("real x", "T y", ""), "not a supported dtype"),
        (lambda x: xp.ElementwiseKernel("T i", "T y", ""), "the loop's index"),
        (lambda x: xp.ElementwiseKernel("T x", "T x", ""), "two parameters are called x"),
        (lambda x: xp.ElementwiseKernel("T x", "T y", "", "a b"), "C identifier"),
        (lambda x: TOTAL(x, x, axis=1), "out of bounds"),
        (lambda x: TOTAL(x, x, out=x), r"z must have shape \(\)"),
        (lambda x: TOTAL(x, x, x, out=x), "out= is for one output"),
        (lambda x: TOTAL(1, 2), "one input must be an array"),
        (lambda x: xp.ReductionKernel("T x", "T y", "x", "a", "y = a", None)(x[:0]), "no identity"),
    ],
)
def test_bad_calls(call, message):
    x = xp.ones(3)
    with pytest.raises((TypeError, ValueError), match=message):
        call(x)
    assert x.tolist() == [1, 1, 1]


def test_errors_name_the_piece_and_its_line():
    with pytest.raises(xp.CompileError, match=r"operation[:(]2.*oops"):
        xp.ElementwiseKernel("T x", "T y", "y = x;\ny += oops")(xp.ones(3))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((100_003,), None),
        ((3, 20_001), 1),
        ((20_001, 3), 0),
        ((700, 70), 0),
        ((700, 5), -1),
        ((5, 1), 1),
        ((4, 0), 1),
        ((0, 4), 1),
        ((), None),
        ((3, 4), ()),
    ],
)
def test_reductions_of_every_proportion(device, shape, axis):
    a, b = whole(shape), whole(shape, 1)
    assert_same(TOTAL(xp.asarray(a), xp.asarray(b), axis=axis) + 0, (a * b).sum(axis) + 0)


@pytest.mark.slow
def test_reducing_several_axes_of_views_into_a_view(device):
    a, b = whole((6, 7, 8, 9)), whole(7)
    x, out = xp.asarray(a).transpose(3, 0, 2, 1)[:, ::-1], xp.zeros((9, 1, 16, 1))
    TOTAL(x, xp.asarray(b), axis=[3, 1], keepdims=True, out=out[:, :, ::2])
    expected = np.zeros(out.shape)
    expected[:, :, ::2] = (a.transpose(3, 0, 2, 1) * b).sum((1, 3), keepdims=True)
    assert_same(out, expected)
    square = xp.asarray(a[0, 0, :, :8])
    TOTAL(square, square, square[-1], axis=1)
    assert_same(square[-1], (a[0, 0, :, :8] ** 2).sum(1))


@pytest.mark.slow
def test_a_struct_as_the_state_and_two_outputs(device):
    kernel = xp.ReductionKernel(
        "T x",
        "int64 place, T mean",
        "Best(x, _J, x)",
        "Best(a.top > b.top ? a.top : b.top, a.top > b.top ? a.at : b.at, a.sum + b.sum)",
        "place = a.at; mean = a.sum / (_in_ind.size() / _out_ind.size())",
        "Best(-INFINITY, -1, 0)",
        reduce_type="Best",
        preamble="""struct Best {
            T top; long long at; double sum;
            __device__ Best(T top, long long at, double sum) : top(top), at(at), sum(sum) {} };""",
    )
    a = np.random.default_rng(0).permutation(90_000).reshape(3, -1).astype(np.float32)
    place, mean = kernel(xp.asarray(a), axis=1)
    assert_same(place, a.argmax(1))
    assert_same(mean, exact(a).mean(1).astype(np.float32))


@pytest.mark.slow
def test_a_long_float32_sum_keeps_its_digits(device):
    a = np.full(2**22, 0.1, np.float32)
    assert_close(TOTAL(xp.asarray(a), 1), exact(a).sum(), np.float32, 100)


def test_streams_graphs_profiles_and_pickles(device):
    x, stream = xp.ones(100_000), xp.Stream()
    with xp.Graph() as graph:
        total = TOTAL(SQUARED(x, 4), x)
    x[...] = 2
    graph.launch()
    assert total.item() == 800_000
    with xp.profile() as seen:
        again = pickle.loads(pickle.dumps(TOTAL))(SQUARED(x, 4, stream=stream), x, stream=stream)
    assert [each.name for each in seen.launches] == ["squared", "total", "total"]
    assert again.item() == 800_000


def test_each_element_has_its_own_loop_prep(device):
    thrice = xp.ElementwiseKernel(
        "T x", "T y", "for (int j = 0; j < 3; j++) s += x; y = s + i", loop_prep="T s = 0"
    )
    assert_same(thrice(xp.ones(2000, xp.float32)), np.arange(3, 2003, dtype=np.float32))


def test_a_reduction_without_an_identity_merges_only_elements(device):
    largest = xp.ReductionKernel("T x", "T y", "x", "max(a, b)", "y = a", None)
    for shape, axis in [((3, 5), 0), ((3, 5), 1), ((1, 3), 0), ((2, 70_001), 1), ((70_001, 2), 0)]:
        x = -1 - abs(whole(shape))
        assert_same(largest(xp.asarray(x), axis=axis), x.max(axis))


def test_code_that_arrives_through_options_and_headers(device, tmp_path):
    """Types, a `return`, an input's address and a barrier, none of them in the operation."""
    host = np.arange(256, dtype=np.float32)
    x = xp.asarray(host)
    options = ("-DSKIP=return", "-DNARROW=float16", "-DPAIR=complex", "-DAT(v)=&v")
    operation = "if (i % 2) SKIP; y = PAIR<T>(NARROW(x), (AT(x))[1]).imag()"
    got = xp.ElementwiseKernel("T x", "T y", operation, options=options)(x, xp.zeros_like(x))
    assert_same(got, np.where(host % 2, 0, host + 1))
    (tmp_path / "mirror.h").write_text("""__device__ float mirror(float x) {
        __shared__ float all[128];
        all[threadIdx.x] = x;
        __syncthreads();
        return all[blockDim.x - 1 - threadIdx.x]; }""")
    mirror = xp.ElementwiseKernel(
        "T x", "T y", "y = mirror(x)", preamble='#include "mirror.h"', options=(f"-I{tmp_path}",)
    )
    assert_same(mirror(x), host.reshape(2, 128)[:, ::-1].ravel())
