"""The iterative solvers, against SciPy's and against dense answers."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import rocarray as xp
from rocarray.core import policy
from rocarray.cupy import cupyx
from rocarray.scipy.sparse import linalg
from tests.support import counted_reads, random_array

pytestmark = pytest.mark.usefixtures("device")

N = 60
DTYPES = ["float64", *(pytest.param(x, marks=pytest.mark.slow) for x in ("float32", "complex128"))]


def matrix(dtype="float64", hermitian=True):
    above = random_array(N - 1, dtype) / 2
    below = above.conj() if hermitian else -above / 3
    return scipy.sparse.diags_array(
        [below, np.linspace(2, 9, N), above], offsets=[-1, 0, 1], dtype=dtype
    ).tocsr()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["cg", "minres", "bicgstab", "gmres"])
def test_systems(name, dtype):
    A, b = matrix(dtype, name in ("cg", "minres")), random_array(N, dtype, 1)
    rtol = 1e-5 if dtype == "float32" else 1e-11
    exact, M = np.linalg.solve(A.toarray(), b), scipy.sparse.diags_array(1 / A.diagonal())
    for options in ({}, {"M": M, "x0": b[::-1].copy()}):
        x, info = getattr(linalg, name)(A, b, rtol=rtol, **options)
        assert (info, x.dtype) == (0, dtype)
        np.testing.assert_allclose(x.get(), exact, rtol=0, atol=100 * rtol)
    x, info = getattr(linalg, name)(A, 0 * b)
    assert (info, x.any()) == (0, False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cg", "minres", "bicgstab", "gmres"])
def test_a_preconditioner_leaves_the_dtype_to_the_system(name):
    A, b = matrix("float32"), random_array(N, "float32", 1)
    M = scipy.sparse.diags_array(1 / A.diagonal().astype("float64"))
    x, info = getattr(linalg, name)(A, b, M=M)
    assert (info, x.dtype) == (0, "float32")
    np.testing.assert_allclose(x.get(), np.linalg.solve(A.toarray(), b), rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", ["cg", "minres", "bicgstab", "gmres"])
def test_a_few_steps_are_scipys_and_say_that_they_fell_short(name):
    A, b, seen = matrix(), random_array(N, "float64", 1), ([], [])
    options = {"maxiter": 3, "rtol": 1e-14} | (
        {"restart": 2, "callback_type": "pr_norm"} if name == "gmres" else {}
    )
    (x, info), (expected, theirs) = (
        getattr(module, name)(
            A, b, callback=lambda x, log=log: log.append(xp.asnumpy(x).copy()), **options
        )
        for module, log in zip((linalg, scipy.sparse.linalg), seen, strict=True)
    )
    assert info == theirs == 3
    np.testing.assert_allclose(x.get(), expected, rtol=1e-10)
    np.testing.assert_allclose(*seen, rtol=1e-10)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cg_replays_scipys_steps(dtype):
    """It is far from converged, and ends amid a run of steps."""
    line = np.ones(400, dtype)
    A = scipy.sparse.diags_array([-line[1:], 2 * line, -line[1:]], offsets=[-1, 0, 1]).tocsr()
    b, M = (
        random_array(400, dtype, 1),
        scipy.sparse.diags_array(np.linspace(1, 2, 400, dtype=dtype)),
    )
    for options in ({"maxiter": 43}, {"maxiter": 40, "M": M}):
        x, info = linalg.cg(A, b, **options)
        expected, theirs = scipy.sparse.linalg.cg(A, b, **options)
        assert info == theirs == options["maxiter"]
        allowed = 1000 * np.finfo(dtype).eps * abs(expected).max()
        np.testing.assert_allclose(x.get(), expected, rtol=0, atol=allowed)


def test_cg_on_a_large_system_stops_where_scipy_does(device):
    line = np.ones(policy.LARGE[device.target.serial])
    A = scipy.sparse.diags_array([-line[1:], 2.1 * line, -line[1:]], offsets=[-1, 0, 1]).tocsr()
    b = random_array(line.size, "float64")
    for options in ({}, {"maxiter": 19}):
        (x, info), (expected, theirs) = (
            f(A, b, **options) for f in (linalg.cg, scipy.sparse.linalg.cg)
        )
        assert info == theirs
        np.testing.assert_allclose(x.get(), expected, rtol=0, atol=1e-12 * abs(expected).max())


def test_cg_stops_at_the_same_step_though_it_seldom_waits(device, monkeypatch):
    A, b, steps = linalg.aslinearoperator(matrix()), xp.ones(N), []
    expected, _ = linalg.cg(A, b, callback=steps.append)
    reads = counted_reads(device, monkeypatch)
    x, _ = linalg.cg(A, b)
    assert len(reads) < len(steps) / 2
    np.testing.assert_array_equal(x.get(), expected.get())
    assert linalg.cg(xp.eye(N), b)[0].tolist() == [1] * N


@pytest.mark.parametrize(
    "options", [{}, {"damp": 0.5, "calc_var": True}, {"x0": np.ones(40)}, {"iter_lim": 4}]
)
def test_lsqr(options):
    A, b = matrix(hermitian=False)[:, :40], random_array(N, "float64", 1)
    options = {"atol": 1e-3, "btol": 1e-3, **options}
    expected = list(scipy.sparse.linalg.lsqr(A, b, **options))
    expected[3] = np.linalg.norm(b - A @ expected[0])  # with damping, SciPy's lags by a step
    for found, wanted in zip(linalg.lsqr(A, b, **options), expected, strict=True):
        np.testing.assert_allclose(xp.asnumpy(found), wanted, rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_eigsh(dtype):
    A = (matrix(dtype) - 5 * scipy.sparse.eye_array(N)).astype(dtype)
    exact, bound = np.linalg.eigvalsh(A.toarray()), 200 * np.finfo(dtype).eps
    by_size = exact[np.argsort(abs(exact))]
    wanted = {
        "LA": exact[-3:],
        "SA": exact[:3],
        "LM": by_size[-3:],
        "SM": by_size[:3],
        "BE": exact[[0, -2, -1]],
    }
    for which, expected in wanted.items():
        values, vectors = (x.get() for x in linalg.eigsh(A, 3, which=which, ncv=30))
        np.testing.assert_allclose(values, np.sort(expected), atol=bound)
        np.testing.assert_allclose(A @ vectors, vectors * values, atol=bound)
        np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(3), atol=bound)


@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
def test_eigsh_without_vectors_has_scipys_order_and_cupys(which):
    A, options = np.diag([-9, -7.5, -2, -0.5, 0.2, 1, 3, 8, 10]), {"return_eigenvectors": False}
    expected = scipy.sparse.linalg.eigsh(A, 4, which=which, **options)
    np.testing.assert_allclose(linalg.eigsh(A, 4, which=which, **options).get(), expected)
    found = cupyx.scipy.sparse.linalg.eigsh(a=A, k=4, which=which, **options)
    np.testing.assert_allclose(found.get(), np.sort(expected))


def test_eigsh_with_equal_values_a_shift_and_too_few_restarts():
    values, vectors = linalg.eigsh(xp.eye(N) * 2, 4)
    np.testing.assert_allclose(values.get(), 2)
    np.testing.assert_allclose((vectors.T @ vectors).get(), np.eye(4), atol=1e-14)
    A = matrix().toarray()
    exact = np.linalg.eigvalsh(A)
    near = linalg.eigsh(
        A, 2, sigma=5, OPinv=np.linalg.inv(A - 5 * np.eye(N)), return_eigenvectors=False
    )
    np.testing.assert_allclose(near.get(), np.sort(exact[np.argsort(abs(exact - 5))[:2]]))
    with pytest.raises(linalg.ArpackNoConvergence, match="no convergence in 1 restarts"):
        linalg.eigsh(A, 3, maxiter=1, ncv=5)
    with pytest.raises(NotImplementedError, match="sigma without OPinv"):
        linalg.eigsh(A, sigma=1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("key", [np.s_[:, :40], np.s_[:40]])
def test_svds(key, dtype):
    A, bound = matrix(dtype, False)[key], 200 * np.finfo(dtype).eps
    u, s, vh = (x.get() for x in linalg.svds(A, 3))
    np.testing.assert_allclose(s, np.linalg.svd(A.toarray())[1][2::-1], atol=bound)
    np.testing.assert_allclose(A @ vh.conj().T, u * s, atol=bound)


def test_operators_combine():
    class Shift(linalg.LinearOperator):
        def __init__(self):
            super().__init__(float, (4, 4))

        def _matvec(self, x):
            return xp.roll(x, 1, 0)

        def _rmatvec(self, x):
            return xp.roll(x, -1, 0)

    a, x, shift = (
        random_array((4, 4), "complex128"),
        random_array((4, 2), "complex128", 1),
        np.roll(np.eye(4), 1, 0),
    )
    op = linalg.LinearOperator(
        (4, 4), lambda v: xp.asarray(a) @ v, lambda v: xp.asarray(a.conj().T) @ v
    )
    found = (2j * op @ Shift() - op.T**2 / 3).H
    expected = (2j * a @ shift - a.T @ a.T / 3).conj().T
    np.testing.assert_allclose((found @ x).get(), expected @ x)
    np.testing.assert_allclose((xp.asarray(x[:, 0]) @ found).get(), x[:, 0] @ expected)
    with pytest.raises(ValueError, match="dimension mismatch"):
        op @ xp.ones(3)
    with pytest.raises(TypeError, match="computes on the host"):
        linalg.cg(scipy.sparse.linalg.aslinearoperator(a), x[:, 0])
    with pytest.raises(NotImplementedError, match="no rmatvec"):
        linalg.LinearOperator((4, 4), lambda v: v).rmatvec(x[:, 0])


def test_a_huge_value_does_not_drown_the_others():
    A = scipy.sparse.diags_array(np.r_[1.0:N, 1e18])
    np.testing.assert_allclose(linalg.eigsh(A, 3, which="SA")[0].get(), [1, 2, 3], rtol=1e-12)
    A = scipy.sparse.diags_array(np.r_[1.0:N, 1e12])  # svds works on the squares
    np.testing.assert_allclose(linalg.svds(A, 3)[1].get(), [N - 2, N - 1, 1e12], rtol=1e-12)


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_a_matrix_of_low_rank(rank):
    factor = np.stack([np.ones(N), random_array(N, "float64")], 1)[:, :rank]
    values, vectors = (x.get() for x in linalg.eigsh(factor @ factor.T, 4))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(factor @ factor.T)[-4:], atol=1e-12)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-14)


@pytest.mark.parametrize("seed", range(3))
def test_eigsh_finds_each_copy_of_a_value(seed):
    ring = 2 * np.eye(N) - np.roll(np.eye(N), 1, 0) - np.roll(np.eye(N), -1, 0)
    found = linalg.eigsh(ring, 5, which="SA", rng=seed, return_eigenvectors=False)
    np.testing.assert_allclose(found.get(), np.linalg.eigvalsh(ring)[4::-1], atol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_far_from_1(scale):
    A, b = matrix("float32"), np.full(N, scale, "float32")
    for solver in (linalg.cg, linalg.bicgstab, linalg.gmres, linalg.minres):
        x, info = solver(A, b, rtol=1e-6)
        assert info == 0
        np.testing.assert_allclose(A @ x.get(), b, rtol=1e-4)
    for factor in (1, np.float32(scale)):
        x, reason = linalg.lsqr(A * factor, b, atol=0, btol=1e-6)[:2]
        assert reason in (1, 4)
        np.testing.assert_allclose(A @ x.get() * factor, b, rtol=1e-4)
    largest = np.linalg.eigvalsh(A.toarray())[-1] * scale
    np.testing.assert_allclose(linalg.eigsh(A * np.float32(scale), 1)[0].get(), largest, rtol=1e-5)
    np.testing.assert_allclose(linalg.svds(A * np.float32(scale), 1)[1].get(), largest, rtol=1e-5)


@pytest.mark.parametrize(("of_a", "of_b"), [(1e-9, 1e-9), (1e-4, 1e-8), (1, 1e5)])
def test_minres_stops_alike_in_any_units(of_a, of_b):
    A, b = matrix() * of_a, random_array(N, "float64", 1) * of_b
    x, info = linalg.minres(A, b, rtol=1e-10)
    exact = np.linalg.solve(A.toarray(), b)
    assert info == 0
    np.testing.assert_allclose(x.get(), exact, rtol=0, atol=1e-8 * abs(exact).max())


@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
def test_a_warm_start_far_above_a_tiny_b(name):
    A, b = matrix("float32"), np.full(N, 1e-22, "float32")
    x, info = getattr(linalg, name)(A, b, np.ones_like(b), atol=xp.asarray(1e-4))
    assert info == 0
    assert np.linalg.norm(A @ x.get() - b) < 1.1e-4


def test_a_subclass_that_keeps_a_matrix_as_a_is_called_at_every_step():
    def products(base, solve, A):
        class Counting(base):
            def _matvec(self, x):
                self.lengths.append(float(x @ x))
                return self.A @ x

        op = Counting(A.dtype, A.shape)
        op.A, op.lengths = A, []
        solve(op, np.ones(N))
        return op.lengths

    theirs = products(scipy.sparse.linalg.LinearOperator, scipy.sparse.linalg.cg, matrix())
    ours = products(linalg.LinearOperator, linalg.cg, xp.scipy.sparse.csr_array(matrix()))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_an_infinite_b_raises():
    with pytest.raises(ValueError, match="cg: b holds NaN or infinity"):
        linalg.cg(xp.eye(2), [np.inf, 1])


def test_an_operator_follows_its_matrix():
    A = xp.scipy.sparse.eye_array(2)
    op = linalg.aslinearoperator(A)
    A[0, 1] = 5
    assert (op @ xp.ones(2)).tolist() == [6, 1]


def test_a_stack_of_matrices_is_no_operator():
    with pytest.raises(ValueError, match="two axes, not shape"):
        xp.scipy.sparse.linalg.aslinearoperator(xp.ones((2, 2, 2)))


def test_a_gradient_of_b_is_refused_by_the_solvers_name():
    with pytest.raises(NotImplementedError, match="cg's b has no derivative"):
        xp.grad(lambda b: linalg.cg(matrix(), b)[0].sum())(xp.ones(N))
