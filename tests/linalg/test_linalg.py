"""The factorizations, against NumPy in double precision or by multiplying the factors back."""

import itertools
from functools import partial

import numpy as np
import pytest

import rocarray as xp
from rocarray import linalg
from rocarray.linalg import own_kernels
from rocarray.linalg.matrices import Matrices
from rocarray.tools.case import as_tuple
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.support import (
    assert_close,
    assert_same,
    eps,
    exact,
    prefer_vendors,
    random_array,
    run_python,
)

DTYPES = [xp.float32, xp.float64, xp.complex64, xp.complex128]
#: On a GPU: one call, the batched routine, and a call for each matrix.
STACKS = [(5, 5), (2, 9, 7, 7), (2, 70, 70), (1, 1), (3, 1, 1)]
RECTANGLES = [(9, 4), (4, 9), (6, 6), (20, 7, 3), (20, 3, 7), (2, 40, 33), (2, 33, 40), (3, 1, 1)]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
SQUARE_ONLY = ["cholesky", "det", "slogdet", "inv", "eig", "eigvals", "eigh", "eigvalsh"]
ITERATIVE = ["eig", "eigvals", "eigh", "eigvalsh", "svd", "svdvals", "pinv", "matrix_rank"]


@pytest.fixture
def solver(device):
    """The device, unless it is an emulated chip: there the solver is the plain cpu's again."""
    if device.kind == "cpu" and not device.target.serial:
        pytest.skip("the same LAPACK as on the plain cpu")
    return device


@pytest.fixture(params=["own kernels", "vendor"])
def either(request, solver, monkeypatch):
    """`solver`, where small matrices take our own kernels, and then where they do not."""
    if request.param == "vendor":
        prefer_vendors(monkeypatch.setattr)
    return solver


def compile_for(device, shapes, dtype, *calls):
    """Compile the kernels around the solver as one binary, for each call on each shape."""
    with RecordingDevice.for_target(device.target) as recording:
        if device.kind == "cpu":
            # Plan for NumPy's LAPACK, which must not be let near these addresses.
            recording.backend.solver = lambda: None
            recording.submit = lambda _name, _nbytes, work, transfer=False: transfer and work()
        for shape, call in itertools.product(shapes, calls):
            for result in as_tuple(call(xp.empty(shape, dtype=dtype))):
                result.get()
    device.kernels.load_together(launch.kernel for launch in recording.launches)


def adjoint(a):
    return a.conj().mT


def real(dtype):
    return np.finfo(dtype).dtype


def invertible(shape, dtype):
    """Well conditioned, yet in need of row swaps."""
    n = shape[-1]
    return (random_array(shape, dtype) + 5 * n**0.5 * np.roll(np.eye(n), 1, axis=0)).astype(dtype)


def positive_definite(shape, dtype):
    a = exact(random_array(shape, dtype))
    return (a @ adjoint(a) / shape[-1] + np.eye(shape[-1])).astype(dtype)


def assert_near(got, wanted, dtype, ulps):
    """Every element, relative to the largest of its matrix."""
    assert got.shape == wanted.shape
    scale = np.abs(wanted).max(axis=(-2, -1), keepdims=True)
    assert (np.abs(got - wanted) <= ulps * eps(dtype) * scale).all()


def assert_orthonormal(columns, dtype, ulps):
    gram = adjoint(columns) @ columns
    assert_near(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), dtype, ulps)


def fetched(result, dtype):
    assert result.dtype == dtype
    return exact(result.get())


def check_qr(a, q, r, columns):
    q, r = fetched(q, a.dtype), fetched(r, a.dtype)
    assert q.shape == (*a.shape[:-1], columns)
    assert not np.tril(r, -1).any()
    assert not np.linalg.diagonal(r).imag.any()
    assert_orthonormal(q, a.dtype, 32)
    assert_near(q @ r, exact(a), a.dtype, 32)


def check_svd(a, u, values, vh, full):
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    u, values, vh = fetched(u, a.dtype), fetched(values, real(a.dtype)), fetched(vh, a.dtype)
    assert (u.shape[-2:], vh.shape[-2:]) == (((m, m), (n, n)) if full else ((m, k), (k, n)))
    assert (np.diff(values) <= 0).all()
    assert_near(values[..., None], np.linalg.svdvals(exact(a))[..., None], a.dtype, 64)
    assert_orthonormal(u, a.dtype, 128)
    assert_orthonormal(adjoint(vh), a.dtype, 128)
    assert_near((u[..., :k] * values[..., None, :]) @ vh[..., :k, :], exact(a), a.dtype, 256)


@each_dtype
def test_cholesky_reads_one_triangle(either, dtype):
    compile_for(either, STACKS, dtype, linalg.cholesky, partial(linalg.cholesky, upper=True))
    for shape in STACKS:
        a = positive_definite(shape, dtype)
        spoiled = np.triu(np.full(shape, np.nan, dtype), 1)
        for upper, given in ((False, a + spoiled), (True, a + spoiled.mT)):
            expected = np.linalg.cholesky(exact(a), upper=upper)
            assert_close(linalg.cholesky(xp.asarray(given), upper=upper), expected, dtype, 16, 1)


@each_dtype
def test_solve_inv_and_determinants(either, dtype):
    compile_for(either, STACKS, dtype, linalg.inv, linalg.det, lambda x: linalg.solve(x, x))
    for shape in STACKS:
        a, b = invertible(shape, dtype), random_array((*shape[:-1], 3), dtype, seed=1)
        x = xp.asarray(a)
        assert_near(fetched(linalg.solve(x, b), dtype), np.linalg.solve(exact(a), b), dtype, 64)
        assert_near(fetched(linalg.inv(x), dtype), np.linalg.inv(exact(a)), dtype, 64)
        (sign, logarithm), expected = linalg.slogdet(x), np.linalg.slogdet(exact(a))
        assert_close(sign, expected.sign, dtype, 64)
        assert_close(logarithm, expected.logabsdet, real(dtype), 16, 1)
        if shape[-1] < 10:
            assert_close(linalg.det(x), np.linalg.det(exact(a)), dtype, 64)
        assert_same(x, a)


@pytest.mark.parametrize(
    ("batch", "right"),
    [
        ((), (4,)),
        ((4,), (4,)),
        ((), (5, 4, 2)),
        ((3,), (4, 4)),
        ((3, 1), (5, 4, 2)),
        ((1, 5), (2, 3, 1, 4, 1)),
        ((2, 1, 3), (5, 1, 4, 2)),
    ],
)
def test_solve_broadcasts(either, batch, right):
    a, b = invertible((*batch, 4, 4), xp.float64), random_array(right, xp.float32)
    assert_close(linalg.solve(xp.asarray(a), b), np.linalg.solve(a, b), xp.float64, 16, 1)


def test_any_strides(either):
    whole = random_array((3, 12, 12), xp.float64)
    for view in (lambda x: x.mT, lambda x: x[::-1, ::-2, 1::2], lambda x: x[1, 2:7, 3:8]):
        a, x = view(whole), view(xp.asarray(whole))
        assert_near(linalg.inv(x).get(), np.linalg.inv(a), a.dtype, 4096)
        check_qr(a, *linalg.qr(x), a.shape[-1])
        check_svd(a, *linalg.svd(x), full=True)
    repeated = xp.broadcast_to(xp.asarray(whole[0]), (4, 12, 12))
    assert_close(linalg.det(repeated), np.full(4, np.linalg.det(whole[0])), xp.float64, 1024)


def test_determinants_survive_extreme_pivots(either):
    a = np.diag(np.float32([1e30, -1e30, 1e30, 1e-30, 1e-30, 3e-30]))
    stack = np.stack([a, np.zeros_like(a), np.abs(a).max() * np.eye(6, dtype=a.dtype)])
    x, expected = xp.asarray(stack), np.linalg.slogdet(exact(stack))
    assert_close(linalg.det(x), [np.linalg.det(exact(a)), 0, np.inf], xp.float32, 8)
    assert_same(linalg.slogdet(x).sign, np.float32([-1, 0, 1]))
    assert_close(linalg.slogdet(x).logabsdet, expected.logabsdet, xp.float32, 32, 1)
    assert_same(linalg.slogdet(xp.zeros((2, 2), dtype=xp.complex64)).sign, np.complex64(0))


@each_dtype
def test_qr(solver, dtype):
    compile_for(solver, RECTANGLES, dtype, linalg.qr, partial(linalg.qr, mode="complete"))
    for shape in RECTANGLES:
        a = random_array(shape, dtype)
        check_qr(a, *linalg.qr(xp.asarray(a)), min(shape[-2:]))
        check_qr(a, *linalg.qr(xp.asarray(a), mode="complete"), shape[-2])


@each_dtype
def test_svd(solver, dtype):
    compile_for(solver, RECTANGLES, dtype, linalg.svd, partial(linalg.svd, full_matrices=False))
    for shape in RECTANGLES:
        a = random_array(shape, dtype)
        for full in (True, False):
            check_svd(a, *linalg.svd(xp.asarray(a), full_matrices=full), full)
        expected = np.linalg.svdvals(exact(a))
        assert_close(linalg.svdvals(xp.asarray(a)), expected, real(dtype), 64, expected.max())


@each_dtype
def test_eigh_reads_the_lower_triangle(solver, dtype):
    compile_for(solver, STACKS, dtype, linalg.eigh)
    for shape in STACKS:
        a = random_array(shape, dtype)
        a = a + adjoint(a)
        ignored = np.triu(np.full(shape, np.nan), 1) + (
            1j * np.eye(shape[-1]) if a.imag.any() else 0
        )
        x, expected = xp.asarray((a + ignored).astype(dtype)), np.linalg.eigvalsh(exact(a))
        values, vectors = linalg.eigh(x)
        for each in (values, linalg.eigvalsh(x)):
            assert_close(each, expected, real(dtype), 64, np.abs(expected).max())
        values, vectors = exact(values.get()), fetched(vectors, dtype)
        assert_orthonormal(vectors, dtype, 128)
        assert_near((vectors * values[..., None, :]) @ adjoint(vectors), exact(a), dtype, 256)


@each_dtype
def test_eig(solver, dtype):
    wanted = np.result_type(dtype, np.complex64)
    shapes = [(6, 6), (2, 3, 5, 5), (1, 1), (40, 40)]
    compile_for(solver, shapes, dtype, linalg.eig)
    for shape in shapes:
        a = random_array(shape, dtype)
        values, vectors = (fetched(each, wanted) for each in linalg.eig(xp.asarray(a)))
        assert_near(vectors * values[..., None, :], exact(a) @ vectors, dtype, 256)
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=-2), 1, rtol=32 * eps(dtype))
        expected = np.linalg.eigvals(exact(a))
        for each in (values, fetched(linalg.eigvals(xp.asarray(a)), wanted)):
            distances = np.abs(each[..., :, None] - expected[..., None, :])
            worst = max(distances.min(axis=-1).max(), distances.min(axis=-2).max())
            assert worst <= 256 * eps(dtype) * np.abs(expected).max()


@each_dtype
@pytest.mark.parametrize("batch", [(), (12,)])
def test_rank_and_pinv_of_deficient_matrices(solver, dtype, batch):
    """The third value is one that a method which squares the matrix would lose."""
    u, v = (np.linalg.qr(exact(random_array((*batch, side, 4), dtype))).Q for side in (8, 6))
    compile_for(solver, [(*batch, 8, 6)], dtype, linalg.pinv, linalg.matrix_rank)
    small = 200 * eps(dtype)
    a = ((u * [1, 0.5, small, 0]) @ adjoint(v)).astype(dtype)
    for host in (a, a.mT):
        x = xp.asarray(host)
        assert_same(linalg.matrix_rank(x), np.full(batch, 3))
        assert_same(linalg.matrix_rank(x, rtol=xp.full(batch, 0.7)), np.full(batch, 1))
        expected = np.linalg.pinv(exact(host), rtol=0.01)
        assert_near(fetched(linalg.pinv(x, rtol=0.01), dtype), expected, dtype, 128)
    assert_same(linalg.pinv(xp.zeros((*batch, 2, 3))) + 0.0, np.zeros((*batch, 3, 2)))


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("scale", [1e37, 1e-34])
def test_matrices_whose_squares_overflow_or_vanish(solver, batch, scale):
    a = positive_definite((*batch, 5, 5), xp.float32) * np.float32(scale)
    x = xp.asarray(a)
    check_qr(a, *linalg.qr(x), 5)
    check_svd(a, *linalg.svd(x), full=True)
    assert_close(linalg.eigvalsh(x), np.linalg.eigvalsh(exact(a)), xp.float32, 64, scale)
    assert_same(linalg.matrix_rank(x), np.full(batch, 5))


def hard_stack(m, n, dtype):
    """Random, zero, of rank one, with repeated and with graded columns, and orthogonal already."""
    a = random_array((7, m, n), dtype)
    a[1], a[2], a[3, :, -1], a[5] = 0, 1, a[3, :, 0], np.eye(m, n)
    a[4] *= np.logspace(0, -30, n)
    return a


@each_dtype
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (5, 3), (17, 9), (33, 16)], ids=str)
def test_our_batched_kernels(device, dtype, shape):
    a = hard_stack(*shape, dtype)
    for host in (a, a.mT):
        for columns in {min(shape), host.shape[-2]}:
            q, r = own_kernels.qr(Matrices.of("qr", xp.asarray(host)), columns)
            check_qr(host, q, xp.asarray(np.triu(r.get())), columns)
    x = Matrices.of("svd", xp.asarray(a))
    for columns in set(shape):
        info, values, u, vh = own_kernels.svd(x, columns)
        assert not info.get().any()
        check_svd(a, u, values, vh, full=columns == shape[0])
    assert_same(own_kernels.svd(x, 0)[1], values.get())


def test_our_kernels_on_more_columns_than_a_block_has_threads(device):
    a = random_array((2, 131, 131), xp.float32)
    q, r = own_kernels.qr(Matrices.of("qr", xp.asarray(a)), 131)
    check_qr(a, q, xp.asarray(np.triu(r.get())), 131)
    _, values, u, vh = own_kernels.svd(Matrices.of("svd", xp.asarray(a)), 131)
    check_svd(a, u, values, vh, full=True)


def test_a_batch_longer_than_a_grid_axis_takes_few_launches(either):
    a = positive_definite((66000, 2, 2), xp.float64)
    x = xp.asarray(a)
    with xp.profile() as seen:
        results = linalg.inv(x), linalg.cholesky(x), linalg.eigvalsh(x), linalg.svdvals(x)
        q, r = linalg.qr(x)
    assert len(seen.launches) < 50
    for name, result in zip(("inv", "cholesky", "eigvalsh", "svdvals"), results, strict=True):
        assert_close(result, getattr(np.linalg, name)(a), xp.float64, 256, 1)
    check_qr(a, q, r, 2)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 6, -1, -3])
def test_matrix_power(solver, n):
    for a in (invertible((2, 3, 3), xp.float64), np.array([[1, 1], [1, 0]])):
        x, expected = xp.asarray(a), np.linalg.matrix_power(a, n)
        result = linalg.matrix_power(x, n)
        assert result.dtype == expected.dtype
        assert_near(result.get(), expected, xp.float64, 64)
        assert xp.may_share_memory(result, x) == np.may_share_memory(expected, a)
        assert_same(x, a)


@pytest.mark.parametrize("dtype", [xp.bool, xp.int16, xp.float16, xp.bfloat16], ids=str)
def test_other_dtypes(either, dtype):
    a = np.array([[1.0, 0], [0, 1]] if dtype == xp.bool else [[4.0, 1], [1, 3]])
    x, wanted = xp.asarray(a.astype(dtype)), xp.float64 if dtype.kind in "bi" else dtype
    names = ("cholesky", "inv", "det", "eigvalsh", "svdvals", "pinv")
    calls = [getattr(linalg, name) for name in (*names, "qr", "svd", "eigh", "slogdet")]
    compile_for(either, [a.shape], dtype, *calls)
    for name in names:
        assert_close(getattr(linalg, name)(x), getattr(np.linalg, name)(a), wanted, 8, 1)
    for result in (*linalg.qr(x), *linalg.svd(x), *linalg.eigh(x), *linalg.slogdet(x)):
        assert result.dtype == wanted
    assert linalg.solve(x, x).dtype == wanted


def test_failures_name_their_place(either):
    for n in (3, 200):
        a = np.tile(np.eye(n), (2, 3, 1, 1))
        a[1, 0, 1, 1] = a[1, 2, 0, 0] = 0
        x = xp.asarray(a)
        place = r": the matrix at \(1, 0\) in the batch is "
        with pytest.raises(np.linalg.LinAlgError, match=f"^solve{place}singular.*2 of 6"):
            linalg.solve(x, xp.ones(n))
        with pytest.raises(np.linalg.LinAlgError, match=f"^inv{place}singular"):
            linalg.inv(x)
        with pytest.raises(np.linalg.LinAlgError, match=f"^cholesky{place}not positive definite"):
            linalg.cholesky(x)
        with pytest.raises(np.linalg.LinAlgError, match=r"^matrix_power: the matrix is singular"):
            linalg.matrix_power(x[1, 0], -2)
        assert_same(linalg.det(x), [[1.0, 1, 1], [0, 1, 0]])
        assert_same(x, a)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_and_infinity(either, poison):
    a = positive_definite((3, 4, 4), xp.float32)
    a[2, 3, 1] = poison
    x = xp.asarray(a)
    for name in (*ITERATIVE, "cholesky"):
        with pytest.raises(linalg.LinAlgError, match=rf"^{name}: .* \(2,\) .* NaN or infinity"):
            getattr(linalg, name)(x)
        with pytest.raises(linalg.LinAlgError, match=f"^{name}: the matrix holds NaN or infinity"):
            getattr(linalg, name)(x[2])
    assert np.isfinite(linalg.qr(x).R.get()).all(axis=(1, 2)).tolist() == [True, True, False]


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("n", [4, 600])
def test_lu_of_a_matrix_that_is_not_finite_gives_nan(either, poison, n):
    """cuSOLVER's LU of a large matrix loses a NaN."""
    a, b = invertible((2, n, n), xp.float64), random_array((3, 1, n, 2), xp.float64)
    solution, logarithm = np.linalg.solve(a, b), np.linalg.slogdet(a).logabsdet
    a[1, 1, 1], solution[:, 1], logarithm[1] = poison, np.nan, np.nan
    x = xp.asarray(a)
    assert_close(linalg.solve(x, b), solution, xp.float64, 64, 1)
    assert_close(linalg.slogdet(x).logabsdet, logarithm, xp.float64, 64)
    for result in (linalg.inv(x), linalg.det(x), linalg.slogdet(x).sign):
        assert np.isnan(result[1].get()).all()
        assert not np.isnan(result[0].get()).any()


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (3, 0), (2, 0, 3)], ids=str)
def test_empty_arrays(solver, shape):
    a = np.zeros(shape, np.complex64)
    x, (m, n), k = xp.asarray(a), shape[-2:], min(shape[-2:])
    for name in [*(SQUARE_ONLY if m == n else []), "qr", "pinv"]:
        got, wanted = getattr(linalg, name)(x), getattr(np.linalg, name)(a)
        for pair in zip(got, wanted, strict=True) if isinstance(got, tuple) else [(got, wanted)]:
            assert_same(*pair)
    assert_same(linalg.matrix_rank(x), np.zeros(shape[:-2], np.int64))
    assert_same(linalg.svdvals(x), np.zeros((*shape[:-2], k), np.float32))
    identity = np.broadcast_to(np.eye(m, dtype=a.dtype), (*shape[:-2], m, m))
    assert_same(linalg.svd(x).U, identity)
    assert_same(linalg.qr(x, mode="complete").Q, identity)
    assert linalg.svd(x, full_matrices=False).Vh.shape == (*shape[:-2], k, n)
    assert_same(linalg.solve(xp.asarray(identity), x), a)


@pytest.mark.parametrize("name", SQUARE_ONLY)
def test_shapes_that_are_not_square(name):
    for shape in ((3,), (2, 3)):
        with pytest.raises(linalg.LinAlgError, match=f"^{name}: it takes square matrices"):
            getattr(linalg, name)(xp.empty(shape))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: linalg.solve(x, xp.empty((2, 3))), ValueError, r"x2\[..., None\]"),
        (lambda x: linalg.solve(x, xp.empty(())), ValueError, "x2 must have shape"),
        (lambda x: linalg.solve(x, xp.empty((4, 3, 1))), ValueError, "cannot be broadcast"),
        (lambda x: linalg.qr(x, mode="full"), ValueError, "'reduced', 'complete'"),
        (lambda x: linalg.matrix_power(x, 0.5), TypeError, "n must be an integer"),
        (lambda x: linalg.pinv(x, rtol=xp.empty(5)), ValueError, "broadcast to the batch"),
        (lambda x: linalg.matrix_rank(x, rtol=1j), TypeError, "rtol must be real"),
        (lambda x: linalg.svd("text"), TypeError, "svd: expected an array"),
    ],
)
def test_bad_arguments(call, error, text):
    with pytest.raises(error, match=text):
        call(xp.empty((2, 3, 3)))


def test_it_loads_on_first_use_and_without_scipy():
    script = """
        import sys
        import rocarray as xp
        print("rocarray.linalg" in sys.modules, "linalg" in dir(xp))
        print(float(xp.linalg.det(xp.eye(2))), "scipy" in sys.modules)
        print(xp.Device().features["solver"])
    """
    result = run_python(script, ROCARRAY_DEVICE="cpu")
    assert result.stdout.split() == ["False", "True", "1.0", "False", "True"], result.stderr
