"""Pickles name private modules and fields, so a stored one of every kind must keep loading."""

import pickle
from pathlib import Path

import numpy as np

import rocarray as xp
from rocarray import nn
from tests.support import assert_same

#: `pickle.dumps(objects(), 4)` in the first release. Add later files beside it; never rewrite it.
STORED = Path(__file__).with_name("objects-v1.pickle")
#: Every 32 of them reach 127, so int8 holds them exactly.
WEIGHT = np.tile(np.float32([127, *range(-15, 16)]), (2, 1))
SOURCE = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'


def objects():
    generator = xp.random.default_rng(7, device="cpu")
    generator.random(3)
    return {
        "array": xp.asarray(WEIGHT).T,
        "device": xp.Device("cpu"),
        "generator": generator,
        "quantized": nn.quantize(WEIGHT, "int8"),
        "blockwise": nn.quantize_blockwise(np.float32([0, 3, 3])),
        "raw": xp.RawKernel(SOURCE, "twice"),
        "module": xp.RawModule(code=SOURCE),
        "elementwise": xp.ElementwiseKernel("T x", "T y", "y = x * x"),
        "reduction": xp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = a", "0"),
    }


def test_the_first_releases_pickles_load():
    old = pickle.loads(STORED.read_bytes())
    assert_same(old["array"], WEIGHT.T)
    assert old["device"] is xp.Device("cpu")
    assert_same(old["generator"].random(3), objects()["generator"].random(3).get())
    assert_same(old["quantized"].dequantize(), WEIGHT)
    assert_same(old["blockwise"].dequantize(), np.float32([0, 3, 3]))
    x = xp.asarray([1, 2], xp.float32)
    for twice in (old["raw"], old["module"].get_function("twice")):
        twice((1,), (2,), (x,))
    assert_same(old["elementwise"](x), np.float32([16, 64]))
    assert_same(old["reduction"](x), np.float32(80))
