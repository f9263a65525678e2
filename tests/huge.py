"""Work for each kernel family on more than a given number of elements, with exact checks.

Most inputs repeat a few rows, so NumPy can afford the reference. The period is odd, so an index
that wraps at a power of two lands on another row.
"""

import math

import numpy as np

import rocarray as xp
from rocarray import nn
from rocarray.core.launch import launch, planned
from rocarray.functions.matmul import matmul_without_blas
from rocarray.ir.fft import Transform
from rocarray.linalg import own_kernels
from rocarray.linalg.matrices import Matrices
from rocarray.nn.convolution import conv2d_without_miopen
from rocarray.nn.quantized.unpack import from_ggml
from rocarray.primitives.fft import plan_hermitian
from rocarray.primitives.peaks import Goal
from rocarray.scipy import ndimage, signal
from rocarray.scipy.signal.peaks import Terrain
from rocarray.scipy.sparse.pattern import Pattern
from rocarray.scipy.sparse.products import times_dense
from rocarray.tools import attention_reference
from rocarray.tools.bench import layers
from rocarray.tools.bench.convolution import host_conv2d, host_windows
from rocarray.tools.case import as_tuple
from rocarray.tools.catalogue.convolution import weights_gradient
from rocarray.tools.catalogue.distances import envelope
from rocarray.tools.catalogue.interpolation import doubled
from rocarray.tools.catalogue.labels import labelled
from rocarray.tools.catalogue.recurrence import stepped
from tests.support import assert_close, assert_same, exact, random_array

PERIOD = 7
#: Each takes the size, and returns a function that checks what it computed.
WORK = {}
#: The families that are never given large arrays.
ONLY_SMALL = {"array/bundle.hip", "array/interpreter.hip", "array/interpreter_reduce.hip"}
ONLY_SMALL |= {"array/join.hip", "array/staging.hip"}


def work(function):
    WORK[function.__name__] = function
    return function


def repeated(host, times):
    x = xp.broadcast_to(xp.asarray(host), (times, *host.shape)).copy()
    return xp.reshape(x, (times * len(host), *host.shape[1:]))


def assert_repeats(result, expected, ulps=0):
    """Every period of the result is within `ulps`, as its least and its greatest are."""
    periods = xp.reshape(result, (-1, *expected.shape))
    for extreme in (xp.min(periods, axis=0), xp.max(periods, axis=0)):
        if ulps:
            assert_close(extreme, expected, result.dtype, ulps, scale=1)
        else:
            assert_same(extreme, expected.astype(result.dtype))


def by_rows(name, shapes, dtype, function, reference=None, ulps=0):
    """Enter `function(xp, *inputs)`, which treats the entries of the first axis alike."""

    def run(size):
        hosts = [random_array((PERIOD, *each), dtype, seed) for seed, each in enumerate(shapes)]
        results = as_tuple(function(xp, *(repeated(x, size // hosts[0].size + 1) for x in hosts)))
        xp.evaluate(*results)

        def check():
            expected = as_tuple((reference or function)(np, *map(exact, hosts)))
            for result, wanted in zip(results, expected, strict=True):
                assert_repeats(result, wanted, ulps)

        return check

    WORK[name] = run


BYTES, HALF = np.int8, np.float16
MATRIX = random_array((48, 40), BYTES)
FILTERS = random_array((8, 8, 3, 3), HALF) / 8


def _attention(xp, q, k, v, grad_out):
    out, lse = nn.attention(q, k, v, return_lse=True)
    return out, *nn.attention_backward(grad_out, q, k, v, out, lse)


def _paged(xp, k, v):
    """Each sequence is one page, and its query the first key."""
    table = xp.arange(len(k), dtype=xp.int32)[:, None]
    lengths = xp.full(len(k), k.shape[1], dtype=xp.int32)
    return nn.paged_attention(k[:, 0], k, v, table, lengths)


def _paged_reference(np, k, v):
    k, v = k.swapaxes(1, 2), v.swapaxes(1, 2)
    return attention_reference.results(k[:, :, :1], k, v, None, None, causal=False)[0][:, :, 0]


def _determinant(xp, lu):
    pivots = xp.broadcast_to(xp.arange(1, 9, dtype=xp.int32), lu.shape[:-1]).copy()
    return own_kernels.determinants(Matrices.of("det", lu), lu, pivots)[0]


by_rows("elementwise", [(1001,), (1001,)], BYTES, lambda xp, a, b: (a + b, a[:, ::-1] - b))
by_rows("transposing", [(48, 80)], BYTES, lambda xp, a: a.mT.copy())
by_rows("reducing", [(33, 65)], BYTES, lambda xp, a: (xp.sum(a, axis=1), xp.argmax(a, axis=2)))
by_rows("scanning", [(33, 65)], BYTES, lambda xp, a: tuple(a.cumsum(n, a.dtype) for n in (1, 2)))
by_rows("joining", [(64,), (3,)], BYTES, lambda xp, a, b: xp.concat([a, b], axis=1))
by_rows("gathering", [(64,)], BYTES, lambda xp, a: a[:, np.arange(65) * 5 % 64])
by_rows(
    "changing_rate",
    [(100,)],
    np.float32,
    lambda xp, a: signal.upfirdn(np.float32([1, 2]), a, 1, 2)[:, 1:-1],
    lambda np, a: a[:, 2::2] + 2 * a[:, 1:-1:2],
    ulps=4,
)
by_rows(
    "recursing",
    [(100,)],
    np.float32,
    lambda xp, a: signal.lfilter(np.float32([1]), np.float32([1, -0.5]), a),
    lambda np, a: stepped(np.ones(1), np.array([1, -0.5]), a),
    ulps=8,
)
by_rows("sorting_rows", [(100,)], BYTES, lambda xp, a: xp.sort(a, axis=1))
by_rows(
    "multiplying",
    [(16, 48)],
    BYTES,
    lambda xp, a: matmul_without_blas(a, MATRIX),
    lambda np, a: a @ MATRIX,
)
by_rows(
    "filtering",
    [(70,)],
    BYTES,
    lambda xp, a: ndimage.median_filter(a, 3, mode="wrap", axes=1),
    lambda np, a: np.median([np.roll(a, n, 1) for n in (-1, 0, 1)], axis=0),
)
by_rows(
    "resampling",
    [(70,)],
    np.float32,
    lambda xp, a: ndimage.shift(a, (0, 3), order=0, mode="grid-wrap"),
    lambda np, a: np.roll(a, 3, 1),
)
by_rows("softmax", [(200,)], HALF, lambda xp, x: nn.softmax(x), layers.softmax, ulps=1)
by_rows(
    "pooling",
    [(3, 9, 8)],
    HALF,
    lambda xp, x: nn.max_pool2d(x, 3, 1, 1),
    lambda np, x: host_windows(x, 3, 1, 1, -np.inf).max(axis=(4, 5)),
)
by_rows(
    "convolving",
    [(8, 9, 7)],
    HALF,
    lambda xp, x: conv2d_without_miopen(x, FILTERS, padding=1),
    lambda np, x: host_conv2d(x, exact(FILTERS), 1, 1),
    ulps=1,
)
by_rows(
    "convolving_by_channel",
    [(8, 9, 7)],
    HALF,
    lambda xp, x: conv2d_without_miopen(x, FILTERS[:, :1], padding=1, groups=8),
    lambda np, x: host_conv2d(x, exact(FILTERS[:, :1]) * np.eye(8)[..., None, None], 1, 1),
    ulps=1,
)
by_rows(
    "resizing",
    [(3, 4, 5), (3, 8, 10)],
    HALF,
    lambda xp, x, grad: doubled(xp, x, grad, "bilinear"),
    ulps=1,
)
by_rows(
    "attending",
    [(1, 40, 64)] * 4,
    HALF,
    _attention,
    lambda np, *inputs: tuple(attention_reference.results(*inputs, None, causal=False)),
    ulps=4,
)
by_rows("paged_tiles", [(20, 2, 64)] * 2, HALF, _paged, _paged_reference, ulps=1)
by_rows("paged", [(20, 2, 63)] * 2, HALF, _paged, _paged_reference, ulps=1)
by_rows(
    "sampling",
    [(9000,)],
    np.float32,
    lambda xp, x: nn.sample(x, xp.random.default_rng(0), top_k=1),
    lambda np, x: x.argmax(axis=1),
)
by_rows(
    "determinants",
    [(8, 8)],
    np.float32,
    _determinant,
    lambda np, lu: np.linalg.diagonal(lu).prod(axis=-1),
    ulps=16,
)
by_rows("centring", [(100,)], BYTES, lambda xp, a: a - xp.max(a, axis=1, keepdims=True))
by_rows("selecting_ranks", [(9000,)], HALF, lambda xp, a: xp.partition(a, 70, axis=1)[:, 70] + 0)
by_rows("crossing", [(3,), (3,)], HALF, lambda xp, a, b: xp.linalg.cross(a, b), ulps=2)
by_rows("tiny_products", [(5, 5), (5, 1)], HALF, lambda xp, a, b: a @ b, ulps=1)
by_rows("tiny_determinants", [(2, 2)], np.float32, lambda xp, a: xp.linalg.det(a), ulps=16)
by_rows("quantiles", [(100,)], BYTES, lambda xp, a: xp.median(a, axis=1))
by_rows(
    "interpolating",
    [(64,)],
    np.float64,
    lambda xp, x: xp.interp(x, [-1.0, 0.0, 2.0], [1.0, 0.0, 4.0]),
    ulps=2,
)


def _ends(size):
    """Zeros, with a one at both ends."""
    x = xp.zeros(size + 5, dtype=xp.int8)
    x[0] = x[-1] = 1
    return x


@work
def running_sum(size):
    sums = xp.cumulative_sum(_ends(size), dtype=xp.int8)
    found = xp.stack([xp.min(sums[:-1]), xp.max(sums[:-1]), sums[-1]])
    return lambda: assert_same(found, np.int8([1, 1, 2]))


@work
def summing_patches(size):
    """Only the last images have a gradient."""
    host = random_array((PERIOD, 8, 9, 7), HALF)
    x = repeated(host, size // host.size + 1)
    grad = xp.zeros_like(x)
    grad[-PERIOD:] = xp.asarray(host)
    found = weights_gradient(grad, x)
    expected = np.einsum("nohw,nchwij->ocij", exact(host), host_windows(exact(host), 3, 1, 1))
    return lambda: assert_close(found, expected, HALF, 1, scale=1)


@work
def selecting(size):
    (places,) = xp.nonzero(_ends(size))
    return lambda: assert_same(places, [0, size + 4])


@work
def scattering(size):
    x = _ends(size)
    x[np.array([3, size + 3])] = np.int8([5, 7])
    found = xp.stack([xp.sum(x), xp.argmax(x)])
    return lambda: assert_same(found, [14, size + 3])


@work
def joining_small_pieces(size):
    x = xp.concat([_ends(size), *[xp.asarray(np.int8([n, n])) for n in range(2, 7)]])
    found = xp.stack([xp.sum(x), xp.argmax(x)])
    return lambda: assert_same(found, [42, size + 13])


@work
def adding_at(size):
    x = _ends(size)
    xp.add.at(x, np.array([3, size + 3, size + 3]), np.int8([5, 7, 2]))
    found = xp.stack([xp.sum(x), xp.argmax(x)])
    return lambda: assert_same(found, [16, size + 3])


@work
def sorting_and_searching(size):
    host, times = np.int8([5, -3, 0, 127, -128, 1, 2]), size // PERIOD + 1
    ordered = xp.sort(repeated(host, times))
    starts = xp.searchsorted(ordered, np.sort(host))
    rows = xp.reshape(ordered, (PERIOD, times))

    def check():
        assert_repeats(rows.T, np.sort(host))
        assert_same(starts, np.arange(PERIOD) * times)

    return check


@work
def counting_runs(size):
    values, counts = xp.unique_counts(_ends(size))
    return lambda: (assert_same(values, np.int8([0, 1])), assert_same(counts, [size + 3, 2]))


@work
def drawing(size):
    """The draws past `size` are uniform, and are not the first ones again."""
    x = xp.random.default_rng(1).integers(0, 256, size + 4096, dtype=xp.uint8)
    mean, alike = xp.mean(x[size:]), xp.sum(x[size:] == x[:4096])

    def check():
        assert abs(float(mean) - 127.5) < 5 * 74 / math.sqrt(4096)
        assert int(alike) < 40

    return check


@work
def drawing_counts(size):
    """By a table, and by rejection."""
    rng, means, found = xp.random.default_rng(1), (4, 100), []
    for mean in means:
        x = rng.poisson(mean, size + 4096, dtype=xp.uint8)
        found.append((xp.mean(x[size:]), xp.sum(x[size:] == x[:4096])))
        xp.evaluate(*found[-1])

    def check():
        for mean, (drawn, alike) in zip(means, found, strict=True):
            assert abs(float(drawn) - mean) < 5 * math.sqrt(mean / 4096)
            assert int(alike) < 4096 / 5

    return check


@work
def layer_norm_of_many_rows(size):
    """At 2^32 it is 2^23 + 1 rows, whose blocks would hold more threads than HIP's grid does."""
    result = nn.layer_norm(repeated(np.float32([[1, 2, 3]]), size // 512 + 1), eps=0)
    return lambda: assert_repeats(result, np.sqrt(1.5) * np.array([[-1, 0, 1]]), ulps=2)


@work
def tallying(size):
    counts, _ = xp.histogram(_ends(size), 2, (0, 1))
    return lambda: assert_same(counts, [size + 3, 2])


@work
def correlating(size):
    host, taps = np.arange(PERIOD, dtype=HALF), HALF([1, -2, 3])
    result = xp.correlate(repeated(host, size // PERIOD + 2), taps)[: 2 - PERIOD]
    return lambda: assert_repeats(result, np.correlate(np.tile(host, 2), taps)[:PERIOD])


@work
def walking_to_peaks(size):
    """A few walks, because a walk from each sample would not fit in memory."""
    x = xp.zeros(size + 9, dtype=xp.float64)
    x[size + 3] = 1
    starts = xp.asarray([0, size - 1, size + 4])
    found = Terrain(x).walk(starts, xp.full(3, x.size), xp.zeros(3), 1, Goal.RISE)
    return lambda: assert_same(found, np.array([size + 3, size + 3, size + 9]))


@work
def making_hermitian(size):
    """The kernel alone, because a whole transform of this size would not fit in memory."""
    host = random_array((PERIOD, 9), np.complex64)
    x = repeated(host, size // host.size + 1)
    call = Transform("to_real", x.dtype, (16,), len(x))
    launch(planned(x.device, plan_hermitian, call), (), (x,))
    host.imag[:, [0, -1]] = 0
    return lambda: assert_repeats(x.view(np.float32) + 0, host.view(np.float32))


#: Whole numbers that int4 holds exactly, since every group spans -5 to 10.
WEIGHT = np.random.default_rng(0).integers(-5, 11, (PERIOD, 256)).astype(HALF)
WEIGHT[:, ::128], WEIGHT[:, 1::128] = -5, 10


@work
def quantizing_and_multiplying(size):
    packed = nn.quantize(repeated(WEIGHT, size // WEIGHT.size + 1), "int4")
    x = np.random.default_rng(1).integers(-1, 2, (3, 256))
    products = [nn.linear(x.astype(dtype), packed) for dtype in (HALF, np.float32)]
    dense = packed.dequantize()

    def check():
        assert_repeats(dense + 0, WEIGHT)
        for product in products:
            assert_repeats(product.T + 0, exact(WEIGHT) @ x.T)

    return check


@work
def rounding_activations(size):
    """A row of x is multiples of 1/32 up to 127/32, and one outlier, so nothing is lost."""
    x = np.random.default_rng(1).integers(-127, 128, (PERIOD, 256)) / 32
    x[:, 0], x[:, 1] = 127 / 32, 8
    weight = np.random.default_rng(2).integers(-127, 128, (16, 256)) / 128
    weight[:, 0] = 127 / 128
    packed = nn.quantize(weight.astype(HALF), "llm_int8")
    result = nn.linear(repeated(x.astype(HALF), size // x.size + 1), packed)
    return lambda: assert_repeats(result, x @ weight.T, ulps=1)


@work
def choosing_experts(size):
    """Many tokens, and then the last of many experts. Small integers make the sums exact."""
    rng = np.random.default_rng(1)
    x, weights = rng.integers(-2, 3, (PERIOD, 256)), rng.integers(-2, 3, (PERIOD, 16, 256))
    experts, times = rng.integers(0, PERIOD, (PERIOD, 1)), size // x.size + 1
    tokens = repeated(HALF(x), times), HALF(weights), repeated(experts, times)
    many = nn.expert_linear(*tokens)
    stack = repeated(HALF(weights), size // weights.size + 1)
    last = nn.expert_linear(HALF(x[:1]), stack, [[len(stack) - 1]])

    def check():
        assert_repeats(many, np.einsum("ti,tkoi->tko", x, weights[experts]))
        assert_same(last[0], HALF(x[:1] @ weights[-1].T))

    return check


@work
def labelling(size):
    """The stripes run through all the rows. With 17 bytes an element, half the size must do."""
    stripes = np.tile(np.arange(70) % 5 > 1, (PERIOD, 1))
    labels = labelled(xp, repeated(stripes, size // 2 // stripes.size + 1))
    return lambda: assert_repeats(labels, labelled(np, stripes))


@work
def measuring_distances(size):
    """Each element takes 24 bytes, so it has half as many: still more than an int32 counts."""
    costs = np.random.default_rng(0).integers(0, 99, (PERIOD, 70)).astype(float)
    least, _ = envelope(xp, repeated(costs, size // 2 // costs.size + 1))
    return lambda: assert_repeats(least, envelope(np, costs)[0])


@work
def unpacking(size):
    """A block of Q8_0 is a float16 scale and 32 codes."""
    codes, scales = random_array((PERIOD, 4, 32), BYTES), np.full((PERIOD, 4, 1), 0.5, HALF)
    host = np.concatenate([scales.view(np.uint8), codes.view(np.uint8)], axis=2)
    blocks = repeated(host, size // codes.size + 1)
    dense = from_ggml(blocks, 8, (len(blocks), 128)).dequantize(HALF)
    return lambda: assert_repeats(dense, codes.reshape(PERIOD, 128) / 2)


@work
def blockwise_and_adam(size):
    """A block holds one number, which its scale keeps. Adam's first step has the length lr."""
    host = np.repeat(HALF([[3], [-2], [1], [-4], [5], [6], [-7]]), 256, axis=1)
    grad = repeated(host, size // host.size + 1)
    back, weight = nn.quantize_blockwise(abs(grad)).dequantize(), xp.zeros_like(grad)
    nn.adam_step(weight, grad, nn.adam_moments(weight), 1, lr=0.5)
    return lambda: (assert_repeats(back, abs(host)), assert_repeats(weight, -np.sign(host) / 2))


@work
def sparse_products(size):
    """Each row has PERIOD entries, and so the offsets of the last ones need 64 bits."""

    host, rows = np.arange(PERIOD * PERIOD, dtype=np.float32), size // PERIOD**2 * PERIOD + PERIOD
    values = repeated(host, rows // PERIOD)
    columns = xp.broadcast_to(xp.zeros((), xp.int8), values.shape)
    pattern = Pattern((rows, 1), columns, indptr=xp.arange(rows + 1) * PERIOD)
    found = times_dense(pattern, values, xp.full(1, 2, xp.float32))
    return lambda: assert_repeats(found, 2 * host.reshape(PERIOD, PERIOD).sum(1))


@work
def losses_and_dropout(size):
    """The dropped share is near a half in the last part too, and the others are doubled."""
    host, targets = random_array((PERIOD, 100), HALF), np.arange(PERIOD)
    x = repeated(host, size // host.size + 1)
    losses = nn.cross_entropy(x, repeated(targets, len(x) // PERIOD), reduction="none")
    tail = nn.dropout(x, 0.5, generator=xp.random.default_rng(0))[-PERIOD * 100 :].copy()

    def check():
        wide = exact(host)
        assert_repeats(losses, np.log(np.exp(wide).sum(1)) - wide[targets, targets], 2)
        kept = tail.get() != 0
        assert abs(kept.mean() - 0.5) < 0.02
        np.testing.assert_array_equal(
            tail.get()[kept], 2 * np.tile(host, (len(tail) // PERIOD, 1))[kept]
        )

    return check
