"""Sparse matrices, against SciPy's."""

import io
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse

import rocarray as xp
from rocarray.scipy import sparse
from tests.functions.test_result_order import rows
from tests.gradients import assert_as_pytorch
from tests.support import random_array

CLASSES = ["csr_array", "csc_matrix", "coo_array"]
CLASSES += [
    pytest.param(x, marks=pytest.mark.slow) for x in ("csr_matrix", "csc_array", "coo_matrix")
]


def entries(shape, seed, dtype="float64", count=14):
    """In no order, with repeats and a stored zero."""
    rng = np.random.default_rng(seed)
    data = random_array(count, "complex128" if dtype == "complex128" else "float64", seed) * 3
    data[0] = 0
    return data.astype(dtype), tuple(rng.integers(size, size=count) for size in shape)


def assert_like(found, expected, note=""):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_like(*pair, note)
        return
    assert sparse.issparse(found) == scipy.sparse.issparse(expected), note
    if sparse.issparse(found):
        assert sparse.isspmatrix(found) == scipy.sparse.isspmatrix(expected), note
        np.testing.assert_array_equal(found.get().toarray(), found.toarray().get(), note)
        found, expected = found.toarray(), expected.toarray()
    found, expected = xp.asnumpy(found), np.asarray(expected)
    assert found.shape == expected.shape, note
    assert found.dtype == expected.dtype or found.dtype.kind == expected.dtype.kind == "i", note
    np.testing.assert_allclose(
        found, expected, 1e-5 if found.itemsize == 4 else 1e-12, 1e-14, err_msg=note
    )


def changed(x, statement, names):
    exec(statement, {**names, "x": (x := x.copy())})
    return x


def compare(row, kind, dtype="float64"):
    found = []
    for m, s in ((xp, sparse), (np, scipy.sparse)):
        names = {"m": m, "s": s, "K": getattr(s, kind)}
        for seed, (name, shape) in enumerate({"a": (5, 6), "b": (5, 6), "q": (6, 6)}.items()):
            names[name] = names["K"](entries(shape, seed, dtype), shape)
        names |= {"v": m.linspace(1, 2, 6), "d": m.arange(1.0, 31).reshape(5, 6)}
        names["changed"] = lambda x, statement, names=names: changed(x, statement, names)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found.append(eval(row, names))
    assert_like(*found, row)


EXPRESSIONS = rows("""
    a; a.T; a.tocsr(); a.tocsc(); a.tocoo(); a.copy(); a.reshape(3, 10); a.reshape(10, 3, order="F")
    K(d * (d % 4 == 0)); K((2, 3)); K(a.T); K(a, dtype="complex128"); a.astype("float32")
    a @ v; a @ d.T; a @ d.T[:, :2]; d[:, 0] @ a; d.T @ a; a.T @ d; a.dot(v); a @ q; a.T @ b
    a + b; a - b.tocsc(); a.multiply(b); a + d; d - a; a + 0; -a; abs(a); a * 2; 3 * a; a / 4
    a.multiply(d); a.multiply(v); a.multiply(d[:, :1]); a / d; a.multiply(K(v[None])); q * q; q**2
    a.maximum(b); a.minimum(0); a.maximum(1); a != b; a == b; a > b; a < 1; a > 0.5; a >= d
    a.sum(); a.sum(0); a.sum(1); a.mean(); a.mean(-1); a.max(); a.min(0); a.max(1); abs(a).min()
    a.diagonal(); a.diagonal(2); a.diagonal(-3); q.trace(); a.count_nonzero(); a.tocsr().nonzero()
    a.power(2); a.sin(); a.sign(); a.conj(); a.real; a.tocsr().nnz; (a - a).nnz; s.find(a)
    s.tril(a); s.triu(a, 1); s.kron(a, q); s.kron(d[:2], a); s.kronsum(q, q.T); s.hstack([a, b])
    s.vstack([a, q]); s.bmat([[a, None], [q, q]]); s.block_diag([a, q]); s.block_array([[a, b]])
    changed(a, "x *= 2"); changed(a, "x.data[:] = 1"); changed(a, "x.eliminate_zeros()").nnz
    changed(a, "x.sum_duplicates()").nnz; changed(a, "x.setdiag(v, 1)"); changed(a, "x.setdiag(0)")
    s.linalg.norm(a); s.linalg.norm(a, 1); s.linalg.norm(a, m.inf); s.linalg.norm(a, axis=0)
""")
KEYS = rows("""
    2; -1; 1:4; ::-2; :, 3; :, 1:5:2; 1:3, 2:; [4, 0, 4]; :, [5, 1]; 1, [2, 3]; 3:3; ..., 1
    [1, 2, 0], [0, 5, 5]; d[:, 0] > 9; m.ix_([0, 2], [1, 3, 3]); 2, 1:; d > 20; 1:, [0, 3]
""")


@pytest.mark.parametrize("kind", CLASSES)
def test_expressions(device, kind):
    for row in EXPRESSIONS:
        compare(row, kind)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "complex128"])
def test_other_dtypes(dtype):
    for row in rows(
        "a; a + b; a.multiply(b); a @ q; a @ v; a @ q.toarray(); a.sum(0); a.T.conj(); a.diagonal()"
    ):
        compare(row, "csr_array", dtype)


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix"])
def test_indexing(device, kind):
    for key in KEYS:
        compare(f"a[{key}]", kind)
        compare(f"changed(a, 'x[{key}] = 7')", kind)
    compare("tuple(a[i, j] for i in range(5) for j in range(6))", kind)
    compare("changed(a, 'x[[1, 1, 2], [0, 0, 3]] = [4, 5, 0]')", kind)
    compare("changed(a, 'x[1:3] = b[:2]')", kind)


@pytest.mark.parametrize("kind", CLASSES)
def test_places_of_extremes_powers_and_dense_operands(kind):
    for row in rows("""
        a.argmax(0); a.argmin(1); abs(a).argmin(0); (-abs(a)).argmax(1); K(d).argmin(1)
        a.argmax(); a.argmin(); abs(a).argmin(); K(d).argmin(); K((2, 3)).argmax(0)
        K(d * (d > 9)).argmin(1, explicit=True); K(m.where(d == 9, m.nan, d)).argmax(1)
        a.maximum(d - 9); a.minimum(v); s.linalg.matrix_power(q, 3); s.linalg.matrix_power(q, 1)
        changed(a, "x.tocoo(copy=True).data[:] = 1"); s.rand(4, 5, 0.5, "csr").nnz
        changed(a, "x.has_canonical_format = False")
        changed(a.tocsr(), "x.has_sorted_indices = False")
    """):
        compare(row, kind)
    compare("K(a.tocsr()) / 4, a.tocsr() / K(d, dtype='float32')", kind, "float32")


def test_older_spellings_and_refusals():
    host = scipy.sparse.csr_matrix([[0, 1j], [2, 0]])
    x = sparse.csr_matrix(host)
    x.prune()
    assert_like((x.A, x.H, (x**0).toarray()), (host.toarray(), host.getH(), (host**0).toarray()))
    assert_like(sparse.csr_array(x).mT, scipy.sparse.csr_array(host).T)
    assert (x.get_shape(), x.getformat(), str(x)) == (host.get_shape(), "csr", str(host))
    assert issubclass(sparse.SparseEfficiencyWarning, sparse.SparseWarning)
    for error, words, call in (
        (ValueError, "A.power", lambda: x**1.5),
        (TypeError, "must be square", lambda: x[:1] ** 2),
        (IndexError, "three axes", lambda: x[[[0, 0], [1, 1]]]),
        (ValueError, "csr_matrix: it has at most two", lambda: type(x)(xp.ones((1, 1, 1)))),
        (ValueError, "a matrix's ord", lambda: sparse.linalg.norm(x, 3)),
        (NotImplementedError, "SciPy's own", x.tolil),
    ):
        with pytest.raises(error, match=words):
            call()


def test_vectors_and_constructors(device):
    for row in rows("""
        a[1] @ v; q @ a[1]; a[1] @ q; a[1] + a[2]; a[1].sum(); a[1] * v; K(v)[2]; K(v)[1:4]; a[1].T
        s.eye(3, 4, 1); s.eye_array(3, k=-1); s.identity(2, "int8")
        s.diags([1.0, -2], [1, 0], (4, 5))
        s.diags_array([v, v[1:]], offsets=[0, -1]); s.diags(v); s.spdiags(d[:2], [1, -2], 4, 6)
        K(([1, 2, 3], [2, 0, 2], [0, 3, 3])); K(([], [], [0, 0]), (1, 3)) @ v[:3]; K((0, 6)) @ v
    """):
        compare(row, "csr_array")


@pytest.mark.parametrize("columns", [(), (2,), (33,)])
def test_rows_of_very_uneven_length(device, columns):
    """Whole numbers add up exactly, so one entry that is missed or taken twice shows."""
    rng = np.random.default_rng(0)
    lengths = np.concatenate(
        [[0, 5000, 0, 1023, 1], np.zeros(1500, int), rng.zipf(1.7, 300) % 700, [2049, 70_000, 0]]
    )
    parts = rng.integers(1, 9, lengths.sum()) * 1.0, rng.integers(500, size=lengths.sum())
    theirs = scipy.sparse.csr_array((*parts, np.cumsum([0, *lengths])))
    x = rng.integers(1, 9, (500, *columns)) * 1.0
    np.testing.assert_array_equal((sparse.csr_array(theirs) @ x).get(), theirs @ x)
    np.testing.assert_array_equal(sparse.csr_array(theirs).sum(1).get(), theirs.sum(1))


@pytest.mark.parametrize(("kind", "total"), [("csr", 6), ("coo", 6), ("csc", 3)])
def test_tocoo_shares_its_data_where_scipys_does(kind, total):
    x = sparse.eye_array(3, format=kind)
    x.tocoo().data[:] *= 2
    assert x.sum() == total


def test_a_product_of_two_goes_in_batches(device, monkeypatch):
    monkeypatch.setattr("rocarray.scipy.sparse.products._TERMS", 5)
    compare("a @ q", "csr_array")


def test_a_huge_shape_takes_no_more_than_its_entries(device):
    a = sparse.coo_array(([1.0, 2, 3], ([2**40, 5, 2**40], [7, 2**41, 7])), (2**42, 2**42))
    a.sum_duplicates()
    assert (a.row.tolist(), a.col.tolist(), a.data.tolist()) == ([5, 2**40], [2**41, 7], [2, 4])


def test_gradients_pass_to_the_dense_operand_and_to_the_values(device):
    data, (row, col) = entries((5, 6), 0)

    def ours(_, data, x):
        a = sparse.csr_array((data, (row, col)), (5, 6))
        return a @ x, x[:, 0] @ a.T, a.T @ (a @ x[:, 1]), a.sum(0)

    def theirs(m, data, x):
        a = m.zeros((5, 6), dtype=data.dtype).index_put(
            (m.asarray(row), m.asarray(col)), data, True
        )
        return a @ x, x[:, 0] @ a.T, a.T @ (a @ x[:, 1]), a.sum(0)

    assert_as_pytorch(ours, [data, random_array((6, 5), "float64")], theirs)


def test_jit_follows_the_values_of_a_matrix(device):
    named, x = sparse.coo_array(entries((6, 6), 0), (6, 6)), xp.arange(6.0)
    step = xp.jit(lambda given, x: given @ x + named.T @ x)
    for n in range(4):
        given = named.tocsc() if n % 2 else named * n
        assert_like(step(given, x), given.get() @ x.get() + named.get().T @ x.get())
        named.data = named.data + 1


def test_files_pickles_and_random_matrices(device):
    a = sparse.random(20, 30, 0.25, "csc", rng=1)
    assert (a.nnz, a.count_nonzero(), a.format, type(a.get())) == (
        150,
        150,
        "csc",
        scipy.sparse.csc_matrix,
    )
    sparse.save_npz(file := io.BytesIO(), a)
    for back in (sparse.load_npz(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(a))):
        assert type(back) is sparse.csc_matrix
        assert_like(back, a.get())


@pytest.mark.parametrize(
    ("given", "shape", "message"),
    [
        (([1, 2], [0, 3], [0, 1, 2]), (2, 3), "index 3 is outside axis 1"),
        (([1, 2], [-1, 0], [0, 1, 2]), (2, 3), "index -1"),
        (([1, 2], [0, 2**32], [0, 1, 2]), (2, 3), "index 4294967296"),
        (([1, 2], [0, 1], [0, 2, 1]), (2, 3), "falls on the way"),
        (([1, 2], [0, 1], [1, 1, 2]), (2, 3), "from 1 to 2"),
        (([1, 2], [0, 1], [0, 1, 3]), (2, 3), "from 0 to 3"),
        (([1, 2], [0, 1], [0, 2]), (2, 3), "an indptr one longer"),
        (([1, 2], ([0, 2], [0, 1])), (2, 3), "index 2 is outside axis 0"),
        (([1, 2], ([0], [0, 1])), (2, 3), "as many indices"),
        (([], ([], [])), None, "cannot be inferred"),
    ],
)
def test_bad_indices_raise_at_construction(device, given, shape, message):
    with pytest.raises(ValueError, match=f"csr_array: .*{message}"):
        sparse.csr_array(given, shape)


def test_indices_cannot_go_bad_later(device):
    indices = xp.asarray([0, 1], xp.int32)
    a = sparse.csr_array((xp.ones(2), indices, xp.arange(3)))
    indices[:] = 99
    assert (a @ xp.arange(2.0)).tolist() == [0, 1]
    with pytest.raises(ValueError, match="indices, which cannot change"):
        a.indices[0] = 99
    with pytest.raises(ValueError, match="has 2 entries"):
        a.data = xp.ones(1)
    with pytest.raises(IndexError, match="out of bounds"):
        a[2]


def test_nothing_goes_dense_or_to_the_host_unasked(device):
    theirs, x = scipy.sparse.eye(2, format="csr"), xp.ones(2)
    for product in (
        lambda: theirs @ x,
        lambda: x @ theirs,
        lambda: theirs * x,
        lambda: theirs.dot(x),
    ):
        with pytest.raises(TypeError, match=r"rocarray\.scipy\.sparse\.csr_array"):
            product()
    with pytest.raises(TypeError, match="toarray"):
        np.asarray(sparse.eye(2))
    with pytest.raises(NotImplementedError, match="'lil'"):
        sparse.eye(2, format="lil")


def test_a_value_of_zero_has_a_gradient(device):
    for build in (
        sparse.diags_array,
        lambda v: sparse.csr_array(xp.diag(v)) + sparse.eye_array(2) * 0,
    ):
        found = xp.grad(lambda v, build=build: ((build(v) @ xp.ones(2) + 1) ** 2).sum())(
            xp.zeros(2)
        )
        assert found.tolist() == [2, 2]


@pytest.mark.slow
def test_narrow_dtypes_with_repeats(device):
    for row in rows("a.astype(float); a.sum(); a.multiply(d); sum([a, a])"):
        compare(row, "coo_array", "bool")
    assert sparse.csr_array(np.full((2, 5000), 20, "float16")).mean() == 20
