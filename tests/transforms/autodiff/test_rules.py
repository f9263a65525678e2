"""The derivatives of the other primitives, of first and second order, against PyTorch's."""

import importlib
import re
import sys

import numpy as np
import pytest

import rocarray as xp
from rocarray.core.primitive import Primitive
from rocarray.transforms.autodiff.rules import REASONS, RULES
from tests.gradients import assert_all_close, assert_as_pytorch, differences, ours
from tests.support import random_array

pytestmark = pytest.mark.usefixtures("device")

DTYPES = ["float64", pytest.param("complex128", marks=pytest.mark.slow)]
SHAPES = {
    "a": (3, 4),
    "b": (4, 3),
    "c": (2, 3, 4),
    "q": (3, 3),
    "s": (2, 3, 3),
    "v": (4,),
    "w": (3,),
}


def test_every_primitive_has_a_rule_or_a_reason():
    for name in ("fft", "linalg", "nn", "random", "special"):
        importlib.import_module(f"rocarray.{name}")
    named = {
        each.origin: f"{name}: {each.name}"
        for name, module in list(sys.modules.items())
        if name.startswith("rocarray.")
        for value in list(vars(module).values())
        for each in (list(value.values()) if type(value) is dict else [value])
        if type(each) is Primitive
    }
    assert len(named) > 50
    assert [name for each, name in named.items() if each not in RULES | REASONS] == []
    assert not RULES.keys() & REASONS.keys()


def cases(text):
    """Each is an expression in `m` and SHAPES; PyTorch's follows a | if it differs."""
    return [line.strip() for line in re.sub(r"\n +\|", " |", text).strip().splitlines()]


def functions_of(row, dtype):
    sources = [f"[{each}]" for each in row.split(" | ")]
    names = [name for name in SHAPES if name in compile(sources[0], "", "eval").co_names]
    hosts = [random_array(SHAPES[name], dtype, ord(name)) for name in names]

    def function(source):
        def call(m, *arrays):
            known = {"m": m, "i": m.asarray([2, 0, 2]), "I": m.eye(3, dtype=m.float64), **HELPERS}
            return eval(source, known | dict(zip(names, arrays, strict=True)))

        return call

    return function(sources[0]), hosts, function(sources[-1])


def assigned(x, key, value):
    x = x * 1
    x[key] = value
    return x


def applied_at(ufunc, x, key, value):
    ufunc.at(x := x * 1, key, value)
    return x


def adjoint(x):
    return x.swapaxes(-1, -2).conj()


def from_lower(m, x):
    return m.tril(x, -1) + adjoint(m.tril(x, -1)) + m.triu(m.tril(x)).real


def free_of_phase(values, vectors):
    return values, abs(vectors) ** 2


def polar(u, s, vh):
    return s, u @ vh, abs(u) ** 2, abs(vh) ** 2


def spectral(m, values, vectors):
    """These do not depend on the order of the eigenvalues."""
    return m.exp(values).sum(), (abs(vectors) ** 2 * values).sum(-1)


HELPERS = {
    f.__name__: f
    for f in (assigned, applied_at, adjoint, from_lower, free_of_phase, polar, spectral)
}

ANY_DTYPE = cases("""
    a.sum(), c.sum((0, 2)), a.mean(1), (a * v).sum(0)
    a.var(1), c.std() | a.var(1, correction=0), c.std(correction=0)
    c.prod(1), assigned(a, (slice(2), 0), 0).prod(), assigned(a, (0, 0), 0).prod(1)
    a.cumsum(1), v.cumprod(0), assigned(a, (1, 1), 0).cumprod(1)
    a @ b, a @ v, v @ b, v @ v, c @ b, s @ a, c @ v, a.T @ a, c @ c.mT
    m.einsum("ij,kij,j->k", a, c, v), m.outer(v, w), m.linalg.cross(w, q[0])
    a[i], a[:, i], a[i, i], c[:, i, 1:], a[a.real > 0]
    assigned(a, i[:2], v), assigned(a, a.real > 0, (a * a)[a.real > 0]), assigned(a, a.real > 0, 1)
    applied_at(m.add, a, i, b.T) | a.index_add(0, i, b.T)
    m.concat([a, b.T, v[None]]), m.stack([a, b.T], 1), m.roll(a, (1, 2), (0, 1))
    m.pad(a, 1), m.tile(a, (2, 1)) | m.nn.functional.pad(a, (1, 1, 1, 1)), m.tile(a, (2, 1))
    a[::-1, ::-2], a.T.reshape(2, 6), m.broadcast_to(v, (2, 4)), q.diagonal()
      | a.flip(0, 1)[:, ::2], a.T.reshape(2, 6), v.expand(2, 4), q.diagonal()
    m.lib.stride_tricks.sliding_window_view(c, (2, 3), (1, 2)) | c.unfold(1, 2, 1).unfold(2, 3, 1)
    m.fft.fft(a), m.fft.ifft(a, 6, 0, "ortho"), m.fft.fftn(c, (2, 5), (1, 2))
    m.fft.irfft(a), m.fft.irfft(a, 5), m.fft.hfft(a, 9), m.fft.irfftn(c, (4, 4), (1, 2))
    m.fft.rfft(a.real), m.fft.rfft(a.real, 7, 0), m.fft.ihfft(a.real), m.fft.rfftn(c.real)
    m.linalg.solve(s, a), m.linalg.solve(q, w), m.linalg.inv(s)
    m.linalg.det(s), *m.linalg.slogdet(s)
    m.linalg.cholesky(s + 9 * I) | m.linalg.cholesky(from_lower(m, s + 9 * I))
    m.linalg.cholesky(q + 9 * I, upper=True) | m.linalg.cholesky(from_lower(m, q.T + 9 * I)).T
    *m.linalg.qr(a), *m.linalg.qr(b), *m.linalg.qr(s)
    *free_of_phase(*m.linalg.eigh(s)), m.linalg.eigvalsh(q)
      | *free_of_phase(*m.linalg.eigh(from_lower(m, s))), m.linalg.eigvalsh(from_lower(m, q))
    *polar(*m.linalg.svd(a, full_matrices=False)), *polar(*m.linalg.svd(b, full_matrices=False))
    *polar(*m.linalg.svd(s)), m.linalg.svdvals(c), m.linalg.pinv(a)
    *spectral(m, *m.linalg.eig(q)), m.exp(m.linalg.eigvals(q)).sum()
    m.linalg.norm(a), m.linalg.norm(v, 3), m.linalg.norm(a, 1), m.linalg.norm(a, "nuc")
""")
REAL = cases("""
    m.amax(c, (0, 2)), m.amin(a), m.amax(m.stack([v, v]), 0), m.clip(a, -0.5, 0.5)
    m.sort(a, axis=0), m.sort(v, descending=True) | m.sort(a, 0)[0], m.sort(v, descending=True)[0]
    m.sort(m.partition(a, 2)[:, :2]), m.median(a, 0) | m.sort(a)[0][:, :2], m.median(a, 0)[0]
    m.quantile(a, m.asarray([0, 0.3, 1], dtype=m.float64), 1), m.quantile(c, 0.42)
    m.nanquantile(assigned(a, (0, 1), m.nan), 0.4, 1), m.nansum(assigned(a, (0, 1), m.nan))
    applied_at(m.maximum, v, i, w) | v.scatter_reduce(0, i, w, "amax")
    m.linalg.lstsq(b, v)[0], m.linalg.pinv(I + 0 * q), m.linalg.pinv(m.outer(v, w))
      | m.linalg.pinv(b) @ v, m.linalg.pinv(I + 0 * q), m.linalg.pinv(m.outer(v, w))
    m.take_along_axis(a, m.stack([i, i, i]), 1), m.take_along_axis(a[:1], i[:, None], 1)
      | a[:, i], a[0][i[:, None]]
    m.take_along_axis(a, m.argsort(a), 1) | m.take_along_dim(a, m.argsort(a), 1)
""")
#: PyTorch lacks these, or leaves them undefined.
BY_DIFFERENCES = cases("""
    assigned(a, i, b.T), assigned(v, i, w[0])
    m.convolve(v, w), m.correlate(w, v, "same"), m.correlate(v, w)
    m.interp(a, m.sort(v), b[:, 0], w[0], w[1])
    m.bincount(i, w), m.histogram(m.arange(4.0), 2, (0.5, 3), weights=v)[0]
    m.nanmax(x := assigned(a, (0, 1), m.nan), 1), m.nanvar(x, 1), m.nanmean(x), m.nanstd(x)
    m.sinc(a), m.ldexp(w, i), m.frexp(a)[0], m.modf(a)[0]
    m.nan_to_num(assigned(v, 0, m.inf), posinf=w[0])
""")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("row", ANY_DTYPE)
def test_real_and_complex(row, dtype):
    assert_as_pytorch(*functions_of(row, dtype), bound=1e-10)


@pytest.mark.parametrize("row", REAL)
def test_real(row):
    assert_as_pytorch(*functions_of(row, "float64"))


@pytest.mark.parametrize("row", BY_DIFFERENCES)
def test_what_pytorch_lacks(row):
    function, hosts, _ = functions_of(row, "float64")
    assert_all_close(ours(function, hosts), differences(function, hosts), 1e-8)


def test_of_many_repeated_places_the_last_has_the_gradient():
    places = np.arange(5000) % 7
    found = xp.grad(lambda y: assigned(xp.zeros(7), xp.asarray(places), y).sum())(xp.ones(5000))
    np.testing.assert_array_equal(found.get(), np.arange(5000) >= 5000 - 7)


def test_the_determinant_of_a_singular_matrix():
    hosts = [np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 5]])]

    def function(m, x):
        return m.linalg.det(x)

    assert_all_close(ours(function, hosts), differences(function, hosts), 1e-9)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: xp.unique(x), NotImplementedError, "unique_values has no derivative. Index"),
        (lambda x: xp.linalg.qr(x, "complete")[0], NotImplementedError, "mode 'reduced'"),
        (lambda x: xp.linalg.svd(x)[0], NotImplementedError, "full_matrices=False"),
        (lambda x: xp.linalg.svd(x + 1j, False)[0].real, ValueError, "phase of svd"),
        (lambda x: xp.quantile(x, abs(x[0, 0]) / 9), (NotImplementedError, RuntimeError), "grad"),
        (lambda x: applied_at(xp.multiply, x, [0], 2), NotImplementedError, r"multiply\.at"),
    ],
)
def test_what_has_no_derivative_raises(function, error, message):
    with pytest.raises(error, match=message):
        xp.grad(lambda x: function(x).sum())(xp.asarray(random_array((4, 3), "float64")))
