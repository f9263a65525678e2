"""Our own kernels for small matrices, by a block for each and by a thread for each."""

import numpy as np
import pytest

import rocarray as xp
from rocarray import linalg
from rocarray.primitives import solve
from rocarray.primitives.solve import MANY
from tests.support import assert_close, assert_same, compile_together, eps, exact, random_array

#: With the longest side that a thread takes, and that a block does.
SIDES = {xp.float32: (8, 64), xp.float64: (7, 64), xp.complex64: (6, 64), xp.complex128: (4, 49)}
each_way = pytest.mark.parametrize("count", [5, MANY], ids=["blocks", "threads"])


def definite(shape, dtype):
    a = exact(random_array(shape, dtype))
    return (a @ a.conj().mT / shape[-1] + np.eye(shape[-1])).astype(dtype)


def everything(a, b, positive):
    return (
        *(linalg.solve(a, b), linalg.inv(a), linalg.det(a), *linalg.slogdet(a)),
        *(linalg.cholesky(positive), linalg.cholesky(positive, upper=True)),
    )


def assert_solves(a, x, b):
    """The residual of each element is a few roundings, however ill conditioned a is."""
    bound = 4 * a.shape[-1] * eps(a.dtype)
    a, x = exact(a), exact(x.get())
    scale = np.abs(a).max(axis=(-2, -1), keepdims=True) * np.abs(x).max(axis=-2, keepdims=True)
    assert (np.abs(a @ x - b) <= bound * scale).all()


@pytest.mark.parametrize("dtype", SIDES, ids=str)
def test_random_matrices_take_one_launch(device, dtype, monkeypatch):
    monkeypatch.setattr(solve, "_MOST_ON_ONE_THREAD", 1 << 30)
    in_registers, in_shared = SIDES[dtype]
    shapes = [(MANY + 1, 3, 3), (MANY, in_registers, in_registers), (1, 1), (3, 17, 17)]
    stacks = [
        (random_array(each, dtype), random_array((*each[:-1], 3), dtype, 1), definite(each, dtype))
        for each in [*shapes, (in_shared, in_shared)]
    ]
    compile_together(device, lambda: [everything(*map(xp.asarray, each)) for each in stacks])
    for a, b, positive in stacks:
        given = list(map(xp.asarray, (a, b, positive)))
        with xp.profile() as seen:
            solution, inverse, det, sign, logarithm, lower, upper = everything(*given)
        assert [launch.name.partition("_")[0] for launch in seen.launches] == [
            *("solve", "solve", "det", "det", "cholesky", "cholesky")
        ]
        assert_solves(a, solution, b)
        assert_solves(a, inverse, np.eye(a.shape[-1]))
        slack = 4 * a.shape[-1] * eps(dtype) * np.linalg.cond(exact(a))
        expected = np.linalg.slogdet(exact(a))
        assert (np.abs(sign.get() - expected.sign) <= slack).all()
        assert (np.abs(logarithm.get() - expected.logabsdet) <= slack).all()
        if a.shape[-1] < 20:
            assert (np.abs(det.get() / np.linalg.det(exact(a)) - 1) <= slack).all()
        assert_close(lower, np.linalg.cholesky(exact(positive)), dtype, 16, 1)
        assert_close(upper, np.linalg.cholesky(exact(positive), upper=True), dtype, 16, 1)


def test_a_matrix_gets_the_same_bits_alone_as_among_many(device):
    shape = (MANY, 3, 3)
    hosts = *(random_array(shape, xp.float32, seed) for seed in (0, 1)), definite(shape, xp.float32)
    many, few = everything(*map(xp.asarray, hosts)), everything(*(xp.asarray(x[:9]) for x in hosts))
    for whole, part in zip(many, few, strict=True):
        assert_same(part, whole.get()[:9])


@each_way
def test_failures_stay_with_their_matrix(device, count):
    a = np.tile(np.float32([[4, 1, 0], [1, 3, 1], [0, 1, 5]]), (count, 1, 1))
    a[1, 2, 0], a[2, 1, 1] = np.nan, np.inf
    spoiled = np.isin(np.arange(count), (1, 2))
    x = xp.asarray(a)
    assert (np.isnan(linalg.inv(x).get()) == spoiled[:, None, None]).all()
    for result in (linalg.det(x), *linalg.slogdet(x)):
        assert (np.isnan(result.get()) == spoiled).all()
    with pytest.raises(linalg.LinAlgError, match=rf"\(1,\) .* NaN or infinity \(2 of {count}"):
        linalg.cholesky(x)

    a[1], a[2], a[3, 2], a[4, :, 0] = a[0], a[0], a[3, 1], 0
    x = xp.asarray(a)
    with pytest.raises(linalg.LinAlgError, match=rf"^inv: .*\(3,\) .* singular.*\(2 of {count}"):
        linalg.inv(x)
    assert_same(linalg.det(x)[3:5], np.float32([0, 0]))
    assert_same(linalg.slogdet(x).logabsdet[3:5], np.float32([-np.inf, -np.inf]))
    with pytest.raises(linalg.LinAlgError, match=r"\(3,\) .* not positive definite \(2 of"):
        linalg.cholesky(x)


@each_way
def test_a_repeated_singular_matrix_is_counted_once(device, count):
    a, b = xp.asarray(np.float32([np.eye(3), np.zeros((3, 3))])), xp.ones((count, 1, 3, 1), "f")
    with pytest.raises(linalg.LinAlgError, match=r"at \(1,\) in the batch .*\(1 of 2 "):
        linalg.solve(a, b)
    with pytest.raises(linalg.LinAlgError, match="solve: the matrix is singular"):
        linalg.solve(a[1], b)


def test_one_failure_among_more_flags_than_are_fetched(device):
    a = np.tile(np.eye(3, dtype=np.float32), (9000, 1, 1))
    assert_same(linalg.inv(xp.asarray(a)), a)
    a[8765] = 0
    with pytest.raises(linalg.LinAlgError, match=r"\(8765,\)"):
        linalg.inv(xp.asarray(a))


@each_way
def test_any_strides_and_orders(device, count):
    a, b = random_array((2, count, 6, 6), xp.float32), random_array((count, 2, 3), xp.float32, 1)
    for view in (lambda x: x[0, ::-1, ::-2, 1::2], lambda x: x[:, :, 1:4, :3].mT):
        solution = linalg.solve(view(xp.asarray(a)), xp.asarray(b).mT)
        assert_solves(view(a), solution, b.mT)
    swapped = a[..., :3, :3].swapaxes(0, 1)
    inverse = linalg.inv(xp.asarray(a)[..., :3, :3].swapaxes(0, 1))
    assert_solves(swapped, inverse, np.eye(3))
    assert inverse.strides == np.linalg.inv(swapped).strides
