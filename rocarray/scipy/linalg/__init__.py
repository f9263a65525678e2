"""Of `scipy.linalg`: triangular, LU and Cholesky solves, `expm`, and structured matrices.

The solves and `expm` take stacks of matrices.
The `overwrite_` options permit a write, and none is made.
"""

from numpy.linalg import LinAlgError

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.scipy.linalg.exponential import expm
from rocarray.scipy.linalg.solves import (
    cho_factor,
    cho_solve,
    lu_factor,
    lu_solve,
    solve_triangular,
)
from rocarray.scipy.linalg.structured import block_diag, circulant, hankel, toeplitz

__all__ = [
    "LinAlgError",
    "block_diag",
    "cho_factor",
    "cho_solve",
    "circulant",
    "expm",
    "hankel",
    "lu_factor",
    "lu_solve",
    "solve_triangular",
    "toeplitz",
]
__getattr__ = _refusal("linalg")


def __dir__() -> list[str]:
    return __all__
