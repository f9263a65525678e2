"""Checks against NumPy for fixtures/cuda/, which is source as people write it for NVIDIA's GPUs.

A check takes a namespace and a module, and uses only what CuPy has too, so it runs on either.
"""

import bisect
import math
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)


class Sample(NamedTuple):
    code: str
    names: tuple[str, ...]
    check: Any

    def run(self, xp):
        self.check(xp, xp.RawModule(code=self.code, name_expressions=self.names))


SAMPLES = {}


def sample(*names):
    def enter(check):
        code = (Path(__file__).parent / f"fixtures/cuda/{check.__name__}.cu").read_text()
        SAMPLES[check.__name__] = Sample(code, names, check)

    return enter


@sample("total<float>", "total<unsigned long long>")
def warps(xp, module):
    for name, dtype in (("float", np.float32), ("unsigned long long", np.uint64)):
        x = RNG.integers(0, 100, 5000).astype(dtype) * dtype(2**33)
        out = xp.asarray(np.zeros(1, dtype))
        module.get_function(f"total<{name}>")((3,), (160,), (xp.asarray(x), out, np.int32(x.size)))
        assert out.get()[0] == x.sum()

    out = xp.asarray(np.zeros((96, 14), np.int32))
    module.get_function("lanes")((1,), (16, 6), (out,))
    for t, row in enumerate(out.get().view(np.uint32).tolist()):
        first, lane = t - t % 32, t % 32
        warp = np.arange(first, first + 32)
        thirds = warp % 3 == 0

        def bits(votes):
            return sum(1 << int(n) for n in np.flatnonzero(votes))

        sources = [first + 5, t - 3 * (lane >= 3), t + 3 * (lane < 29), t ^ 17, t - t % 8 + 2]
        sources += [t + 5 * (t % 8 < 3), t & ~8]
        assert row == [
            *(source**2 for source in sources),
            bits(thirds),
            (40 in warp) + 2 * (70 not in warp),
            bits(warp % 5 == t % 5),
            warp[thirds][0] ** 2 if t % 3 == 0 else bits(~thirds & (warp % 2 == 1)),
            warp[thirds].sum() if t % 3 == 0 else 0,
            warp[-1] ** 2 + 32 + lane,
            t ^ 1,
        ], t


@sample("reverse<double>")
def shared_memory(xp, module):
    a, b = (RNG.integers(-9, 9, shape).astype(np.float32) for shape in ((33, 40), (40, 21)))
    c = xp.asarray(np.zeros((33, 21), np.float32))
    sizes = map(np.int32, (33, 21, 40))
    module.get_function("product")((2, 3), (16, 16), (xp.asarray(a), xp.asarray(b), c, *sizes))
    assert_array_equal(c.get(), a @ b)

    host = RNG.integers(0, 99, (3, 200)).astype(np.float64)
    x, odd = xp.asarray(host), xp.asarray(np.zeros(3, np.int32))
    module.get_function("reverse<double>")((3,), (200,), (x, odd), shared_mem=1600)
    assert_array_equal(x.get(), host[:, ::-1])
    assert_array_equal(odd.get(), (host % 2).sum(1))

    shape = (4, 3, 2, 3, 5, 7)
    out = xp.asarray(np.zeros(shape, np.int32))
    module.get_function("places")((2, 3, 4), (7, 5, 3), (out,), shared_mem=420)
    assert_array_equal(out.get(), np.tensordot(10 ** np.arange(5, -1, -1), np.indices(shape), 1))


@sample()
def atomics(xp, module):
    x = RNG.integers(3, 250, 40_123).astype(np.uint8)
    sizes = ((256, np.uint32), (7, np.int32), (1, np.float32), (1, np.float64))
    results = [xp.asarray(np.zeros(*each)) for each in sizes]
    module.get_function("tally")((70,), (256,), (xp.asarray(x), np.int32(x.size), *results))
    bins, ints, top, total = (each.get() for each in results)
    v = x.astype(np.int32)
    assert_array_equal(bins, np.bincount(x, minlength=256))
    bitwise = [np.bitwise_or.reduce(1 << v % 20), np.bitwise_xor.reduce(v * 77)]
    assert ints.tolist() == [v.min() - 300, v.max(), -v.sum(), *bitwise, 123, 7]
    assert (top[0], total[0]) == (v.max() / 2, v.sum() / 4)


@sample()
def half_precision(xp, module):
    for name, dtype in (("f16", np.float16), ("bf16", ml_dtypes.bfloat16)):
        x, y = RNG.standard_normal((2, 64)).astype(dtype)
        passed = np.float16 if name == "f16" else np.uint16
        given = (x, y, np.zeros((5, 64), dtype), np.zeros(2, dtype))
        arrays = [xp.asarray(each.view(passed)) for each in given]
        module.get_function(name)((1,), (64,), tuple(arrays))
        swapped = x.reshape(-1, 2)[:, ::-1].ravel()
        chosen = np.where(x > y, -x, np.maximum(abs(x), y))
        expected = np.stack([x * y, (x + y) / dtype(3), chosen, swapped, swapped * (x + x)])
        assert_array_equal(arrays[2].get().view(np.uint16), expected.view(np.uint16))
        assert arrays[3].get().view(dtype).tolist() == [32, 32]

    v = np.float32([*RNG.standard_normal(58), 1e-9, -1e-9, 1e5, -1e5, 0.5, 2049])
    out = xp.asarray(np.zeros((64, 7), np.float32))
    module.get_function("convert")((1,), (64,), (xp.asarray(v), out, np.float16(2)))
    with np.errstate(over="ignore"):
        near, end = v.astype(np.float16), np.float16(np.inf)
        down = np.where(near > v, np.nextafter(near, -end), near)
        up = np.where(near < v, np.nextafter(near, end), near)
    brain, counts = v.astype(ml_dtypes.bfloat16), np.float16(np.arange(64) * 41)
    columns = [near, down, up, np.where(v < 0, up, down), brain, 2 * np.float32(near), counts]
    assert_array_equal(out.get(), np.transpose([each.astype(np.float32) for each in columns]))


@sample("app::limits<float, 3>", "app::limits<int8_t, 4>")
def types_and_math(xp, module):
    record = np.dtype([("flag", "i1"), ("scale", "f8"), ("counts", "i4", 3)], align=True)
    four = np.float32([1, 2, 3, 4]).view([(name, "f4") for name in "xyzw"])
    out = xp.asarray(np.zeros(12))
    given = (np.int8(-3), np.array([(2, 1.25, (7, 8, 9))], record), np.uint16(60000), four)
    given += (np.bool_(True), np.int64(2**40 + 1), np.complex64(1 - 2j), None, out)
    module.get_function("parameters")((1,), (1,), given)
    assert out.get().tolist() == [
        -3,
        2.5,
        9,
        60000,
        10,
        1,
        2**40 + 1,
        -2,
        1,
        2**30,
        0.75,
        2**32 - 1,
    ]

    for name, info, last in (("float, 3", np.finfo("f4"), 3), ("int8_t, 4", np.iinfo("i1"), -4)):
        out = xp.asarray(np.zeros(3, info.dtype))
        module.get_function(f"app::limits<{name}>")((1,), (1,), (out,))
        assert out.get().tolist() == [info.min, info.max, last]

    z = RNG.standard_normal(20).view(np.complex128)
    out = xp.asarray(np.zeros_like(z))
    module.get_function("spin")((1,), (10,), (xp.asarray(z), out))
    assert_allclose(out.get(), np.exp(z) * z.conj() / (2 + z * z) + abs(z), rtol=1e-13)

    v = np.float32(RNG.uniform(0.1, 3, 32)).astype(np.float64)
    out, bits = xp.asarray(np.zeros((15, 32), np.float32)), xp.asarray(np.zeros(7, np.uint32))
    module.get_function("functions")((1,), (32,), (xp.asarray(np.float32(v)), out, bits))
    erf = np.vectorize(math.erf)
    expected = [v**-0.5, np.exp(v), erf(v), v**2.5, np.sin(v), np.cos(v), np.sin(np.pi * v)]
    expected += [np.cos(np.pi * v), v.clip(0, 1), 1 / v, np.floor(-v), (1 + erf(v / 2**0.5)) / 2]
    assert_allclose(out.get(), [*expected, np.tanh(v), v / 4, -v], rtol=3e-6)
    u, dot = 0x80F01234, 5 + 0x34 * 4 + 0x12 * 3 - 16 * 2 - 128
    assert bits.get().tolist() == [int(f"{u:b}"[::-1], 2), 5, u * u >> 32, 0xAA12DD34, 0x18, dot, 1]
    module.get_function("nothing")((1,), (1,), ())


@sample()
def groups(xp, module):
    x = RNG.standard_normal((7, 77)).astype(np.float32)
    out, ranks = xp.asarray(np.zeros_like(x)), xp.asarray(np.zeros((7, 32), np.int32))
    given = (xp.asarray(x), out, ranks, np.int32(7), np.int32(77))
    module.get_function("softmax")((2,), (128,), given)
    powers = np.exp(x.astype(np.float64))
    assert_allclose(out.get(), powers / powers.sum(1, keepdims=True), rtol=2e-6)
    assert_array_equal(ranks.get(), [(np.arange(32) // 4 * 4 + 1) * 16 + 12] * 7)


@sample()
def cupy_headers(xp, module):
    z, w = 0.5 - 0.25j, 0.5 + 2.75j
    out = xp.asarray(np.zeros(10, complex))
    module.get_function("complexes")((1,), (1,), (xp.asarray([z, w]), out))
    expected = [np.log1p(z), np.log2(z), np.expm1(z), np.rint(w), z, w, w, z]
    assert_allclose(out.get(), [*expected, -0.25 + 0.5j, 1 + 1j], rtol=1e-14)

    x = np.float16([0, -0.0, 1, 1, -1, -1, 65504, 2, np.nan, 6e-8])
    goal = np.float16([-1, 1, 2, 0, 0, -2, np.inf, 2, 1, 0])
    out, kinds = xp.asarray(np.zeros_like(x)), xp.asarray(np.zeros(10, np.int32))
    given = (xp.asarray(x), xp.asarray(goal), out, kinds, np.int32(10))
    module.get_function("narrow")((2,), (2,), given)
    with np.errstate(over="ignore"):
        assert_array_equal(out.get(), np.nextafter(x, goal))
    tests = [x == 0, np.isnan(x), np.isinf(x), np.isfinite(x), np.signbit(x)]
    assert_array_equal(kinds.get(), [1, 2, 4, 8, 16] @ np.array(tests))

    cells = [xp.asarray(np.zeros(1, dtype)) for dtype in (np.float32, np.float64, np.int64)]
    module.get_function("gather")((1,), (64,), tuple(cells))
    total = ((np.arange(64) - 20) // 3).sum() << 33
    assert [each.get()[0] for each in cells] == [6, -63, total]

    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    y = xp.asarray(np.zeros((3, 4), np.float32))
    module.get_function("strided")((2,), (4,), (np.int8(2), xp.asarray(x).T[::-2], np.int16(5), y))
    assert_array_equal(y.get(), 3 * x.T[::-2] + 5)


@sample()
def half_rounding(xp, module):
    x = [0, 1, 2049, 2051, 65519, 70000, 2**24 + 2**16 + 1, 2**40 + 1, 2**62 + 2**54 + 1, 2**63 - 1]
    x += [-each for each in x] + [-(2**63)]
    formats = (np.float16, ml_dtypes.bfloat16)
    outs = [xp.asarray(np.zeros((4, len(x)), t)) for t in formats]
    module.get_function("from_integers")((1,), (len(x),), (xp.asarray(x), *outs))
    for out, dtype in zip(outs, formats, strict=True):
        every = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float32)
        values = sorted(every[~np.isnan(every)].tolist())  # Python compares these with ints exactly
        for n, row in zip(x, out.get().view(dtype).astype(float).T.tolist(), strict=True):
            down, up = values[bisect.bisect(values, n) - 1], values[bisect.bisect_left(values, n)]
            assert row[:3] == [down, up, min(down, up, key=abs)], (n, dtype)
            if dtype is np.float16:
                with np.errstate(over="ignore"):
                    assert row[3] == np.float16(float(n))
            else:
                assert abs(int(row[3]) - n) == min(n - int(down), int(up) - n)

    given, out = np.float16([[1.5, 4], [2, -3]]), xp.asarray(np.zeros((5, 2), np.float16))
    words, constants = xp.asarray(np.zeros(5, np.uint32)), xp.asarray(np.zeros(4))
    module.get_function("pairs")((1,), (1,), (xp.asarray(given), out, words, constants))
    product = (1.5 + 4j) * (2 - 3j) + (1.5 + 4j)
    expected = [[1.5, 4], [2.5, 5], [product.real, product.imag], [1, 0], [-1.5, 0]]
    assert out.get().tolist() == expected
    assert words.get().tolist() == [0xFFFF, 0xFFFF0000, given.view(np.uint16)[1, 1], 2, 255]
    expected = [np.pi / 2, np.float32(np.log2(10)), np.sin(np.pi), np.sqrt(2 * np.pi)]
    assert_allclose(constants.get(), expected, rtol=3e-16)
