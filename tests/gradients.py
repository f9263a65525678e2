"""Gradients from two independent sources: PyTorch, and NumPy's central differences."""

import numpy as np

import rocarray as xp
from tests.support import random_array


def _several(found):
    return list(found) if isinstance(found, (tuple, list)) else [found]


def _weights(results):
    """A fixed gradient for each result."""
    return [
        random_array(
            tuple(x.shape), "complex128" if "complex" in str(x.dtype) else "float64", n + 9
        )
        for n, x in enumerate(results)
    ]


def weighted(m, found):
    """One real number that depends on every floating element of the results."""
    results = [x for x in _several(found) if "float" in str(x.dtype) or "complex" in str(x.dtype)]
    pairs = zip(results, _weights(results), strict=True)
    return sum((x * m.asarray(w.conj())).real.sum() for x, w in pairs)


def ours(function, hosts, order=1):
    """Of `weighted(function(xp, *arrays))`. Order 2 weights the gradients, and goes on."""

    def loss(*arrays):
        return weighted(xp, function(xp, *arrays))

    places = tuple(range(len(hosts)))
    gradient = xp.grad(loss, places)
    if order == 2:
        gradient = xp.grad(lambda *arrays: weighted(xp, xp.grad(loss, places)(*arrays)), places)
    return [x.get() for x in gradient(*map(xp.asarray, hosts))]


def pytorchs(function, hosts, order=1):
    """Copies of the saved tensors let PyTorch, too, go back past any write."""
    import torch

    leaves = [torch.tensor(host, requires_grad=True) for host in hosts]
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x):
        found = function(torch, *[x.clone() for x in leaves])
        for _ in range(order):
            loss = weighted(torch, found) + 0 * weighted(torch, leaves)
            found = torch.autograd.grad(loss, leaves, create_graph=True)
    return [x.detach().resolve_conj().numpy() for x in found]


def differences(function, hosts, step=1e-4):
    """The rule of five points, whose error is near step ** 4."""

    def loss(place, index, shift):
        moved = [host.copy() for host in hosts]
        moved[place][index] += shift
        return weighted(np, [np.asarray(x) for x in _several(function(np, *moved))])

    def slope(place, index, h):
        far, near = (loss(place, index, n * h) - loss(place, index, -n * h) for n in (2, 1))
        return (8 * near - far) / (12 * step)

    found = [np.zeros_like(host) for host in hosts]
    for place, host in enumerate(hosts):
        for index in np.ndindex(host.shape):
            found[place][index] = slope(place, index, step)
            if host.dtype.kind == "c":
                found[place][index] += 1j * slope(place, index, 1j * step)
    return found


def assert_all_close(found, expected, bound, note=""):
    """Each element, within `bound` of the largest one or of 1."""
    for got, wanted in zip(found, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), note
        assert np.isfinite(wanted).all(), note
        scale = max(1, np.abs(wanted).max(initial=0))
        np.testing.assert_allclose(got, wanted, rtol=0, atol=bound * scale, err_msg=note)


def assert_as_pytorch(function, hosts, theirs=None, orders=(1, 2), bound=1e-11, note=""):
    for order in orders:
        expected = pytorchs(theirs or function, hosts, order)
        assert_all_close(ours(function, hosts, order), expected, bound, f"{note}, order {order}")
