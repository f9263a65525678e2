"""Condition numbers, tensor equations, chains of products, and NumPy's further options."""

import numpy as np
import pytest

import rocarray as xp
from tests.lib.lines import assert_agrees, cases, on_rocarray

LINES = """
L.cond(m); L.cond(t[..., :2], -2); L.cond(z, 1); L.cond(m[:, 1:], "fro"); L.cond(z, "nuc")
L.cond(np.stack([m[:, 1:], 0 * m[:, 1:]]), np.inf); L.cond(0 * m); L.cond(n[:4].reshape(2, 2), -1)
L.tensorinv(np.kron(z, z).reshape(4, 2, 2), 1); L.tensorsolve(np.kron(z, z).reshape(2, 2, 4), z)
L.tensorsolve(np.kron(z, z).reshape(2, 4, 2), v, (0, 2)); L.multi_dot([v, m.T, m, m.T, m, v])
L.multi_dot([m, m.T, m]); L.multi_dot([m, v]); L.qr(m, "r"); L.qr(m.T, "raw"); L.qr(z * 99, "raw")
L.qr(t[:, :2], "raw"); L.qr(m[:0], "raw"); L.svd(z, compute_uv=False, hermitian=True)
L.pinv(z, hermitian=True); L.matrix_rank(np.triu(m[:, :3]), hermitian=True); L.matrix_rank(v)
L.matrix_rank(0 * v)
"""


@pytest.mark.parametrize("code", cases(LINES))
def test_a_function_is_numpys(code):
    assert_agrees(code.replace("L.", "np.linalg."), 1e-12)


def test_a_chain_takes_the_cheap_order():
    column, row = xp.ones((1 << 20, 1)), xp.ones((1, 1 << 20))  # their outer product is 8 TiB
    assert float(xp.linalg.multi_dot([column, row, column])[5, 0]) == 1 << 20


@pytest.mark.parametrize(
    "code",
    cases(
        """
        L.cond(m, 1); L.cond(m[:0]); L.tensorinv(t); L.tensorsolve(t, v); L.multi_dot([m, v, m])
        L.solve(0 * z, z[:, :0])
        """
    ),
)
def test_bad_input_is_named(code):
    with pytest.raises(np.linalg.LinAlgError, match=f"^{code[2:].partition('(')[0]}: "):
        on_rocarray(code.replace("L.", "np.linalg."))
