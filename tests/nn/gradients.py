"""Comparing a function's results and gradients with PyTorch's in float64."""

import numpy as np
import torch

import rocarray as xp
from rocarray.tools.case import as_tuple
from tests.support import assert_close, exact, random_array


def floats(dtype, *shapes):
    return [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def assert_gradients(ours, theirs, hosts, ulps=None):
    """Each element lies within `ulps` of the largest one: 2 for halves, and otherwise 32."""
    results, pull = xp.vjp(lambda *arrays: as_tuple(ours(*arrays)), *map(xp.asarray, hosts))
    seeds = [random_array(each.shape, each.dtype, 20 + n) for n, each in enumerate(results)]
    gradients = pull(tuple(map(xp.asarray, seeds)))

    tensors = [torch.tensor(exact(each), requires_grad=True) for each in hosts]
    expected = as_tuple(theirs(*tensors))
    seeds = [torch.tensor(exact(each)) for each in seeds]
    expected += torch.autograd.grad(expected, tensors, seeds, materialize_grads=True)
    assert [each.dtype for each in gradients] == [each.dtype for each in hosts]
    for got, wanted in zip((*results, *gradients), expected, strict=True):
        wanted = wanted.detach().numpy()
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        assert_close(got, wanted, got.dtype, ulps or (2 if got.itemsize == 2 else 32), largest)


def bytes_kept(function, *arrays):
    """What `vjp` holds for the pass back, beyond the arguments and the results."""
    results, pull = xp.vjp(function, *arrays)
    xp.evaluate(*as_tuple(results))
    held = xp.memory.stats().in_use
    del pull
    return held - xp.memory.stats().in_use


def restart_peak():
    """Gives the bytes in use, from which the peak then counts."""
    xp.memory.release()
    xp.memory.reset_peak()
    return xp.memory.stats().in_use
