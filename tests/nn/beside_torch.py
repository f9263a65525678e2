"""A layer's result and gradients, beside those of its namesake in PyTorch in float64."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F

import rocarray as xp
from rocarray import nn
from rocarray.ir import dtypes
from tests.support import assert_close, compile_together, exact, random_array


def channels_last(host):
    return xp.moveaxis(xp.asarray(np.moveaxis(host, 1, -1).copy()), -1, 1)


def theirs(layer, hosts):
    """A gradient for the result of `layer(F, *hosts)`; and the result, and each host's gradient."""
    leaves = [torch.tensor(exact(host), requires_grad=True) for host in hosts]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using padding='same' with even kernel")
        out = layer(F, *leaves)
    grad = random_array(tuple(out.shape), hosts[0].dtype, 9)
    out.backward(torch.tensor(exact(grad)))
    return grad, [each.numpy() for each in (out.detach(), *(leaf.grad for leaf in leaves))]


def ours(layer, hosts, grad, arrange=xp.asarray):
    out, pull = xp.vjp(
        lambda *arrays: layer(nn, *arrays), arrange(hosts[0]), *map(xp.asarray, hosts[1:])
    )
    results = [out, *pull(arrange(grad))]
    xp.evaluate(*results)
    return results


def assert_near(result, expected, dtype):
    """Halves may be off by two roundings, and wider types by the error of a sum."""
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert_close(
        result, expected, dtype, *(1, largest / 4) if dtypes.is_half(dtype) else (32, largest)
    )


def check(calls, arrange=xp.asarray):
    """Each call is `layer(module, *arrays)`, and the hosts for those."""
    expected = [theirs(*call) for call in calls]

    def work():
        return [ours(*call, grad, arrange) for call, (grad, _) in zip(calls, expected, strict=True)]

    with xp.fusion.mode("always"):
        compile_together(xp.Device(), work)
        for (_, hosts), results, (_, wanted) in zip(calls, work(), expected, strict=True):
            for like, result, each in zip((hosts[0], *hosts), results, wanted, strict=True):
                assert_near(result, each, like.dtype)


def call(name, shapes, dtype, **options):
    """For `check`, with random arrays."""
    hosts = [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    return (lambda module, *arrays: getattr(module, name)(*arrays, **options)), hosts
