"""A stored pickle of every kind must keep loading, and new ones name only public paths."""

import copy
import importlib
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from tests.support import assert_same, run_python

#: `pickle.dumps(objects(), 4)` in each release that changed them. Add to them; never rewrite one.
STORED = sorted(Path(__file__).parent.glob("objects-v*.pickle"))
#: Every 32 of them reach 127, so int8 holds them exactly.
WEIGHT = np.tile(np.float32([127, *range(-15, 16)]), (2, 1))
SOURCE = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'


def objects():
    generator = xp.random.default_rng(7, device="cpu")
    generator.random(3)
    return {
        "array": xp.asarray(WEIGHT).T,
        "scalar": xp.asarray(WEIGHT)[0, 0],
        "device": xp.Device("cpu"),
        "generator": generator,
        "quantized": nn.quantize(WEIGHT, "int8"),
        "blockwise": nn.quantize_blockwise(np.float32([0, 3, 3])),
        "raw": xp.RawKernel(SOURCE, "twice"),
        "module": xp.RawModule(code=SOURCE),
        "elementwise": xp.ElementwiseKernel("T x", "T y", "y = x * x"),
        "reduction": xp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = a", "0"),
    }


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
def test_stored_pickles_load(file):
    old = pickle.loads(file.read_bytes())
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


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
def test_stored_pickles_load_before_rocarray_is_imported(file):
    done = run_python(f"import pickle; print(pickle.load(open({str(file)!r}, 'rb'))['array'][0])")
    assert done.stdout == "[127. 127.]\n", done.stderr


def test_new_pickles_name_only_public_paths():
    named = {
        argument
        for code, argument, _ in pickletools.genops(pickle.dumps(objects(), 3))
        if code.name == "GLOBAL" and argument.startswith("rocarray")
    }
    assert len(named) == 10
    for path, name in map(str.split, named):
        assert path in ("rocarray", "rocarray.nn", "rocarray.random")
        assert name in dir(importlib.import_module(path))


def test_a_shallow_copy_of_a_generator_shares_its_stream():
    rng, twin = (xp.random.default_rng(7) for _ in range(2))
    assert_same(copy.copy(rng).random(3), twin.random(3).get())
    assert_same(rng.random(3), twin.random(3).get())
