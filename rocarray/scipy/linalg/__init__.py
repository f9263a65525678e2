"""Of `scipy.linalg`: triangular, LU and Cholesky solves, and the matrix exponential.

All take stacks of matrices. The `overwrite_` options permit a write, and none is made.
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

__all__ = [
    "LinAlgError",
    "cho_factor",
    "cho_solve",
    "expm",
    "lu_factor",
    "lu_solve",
    "solve_triangular",
]
__getattr__ = _refusal("linalg")


def __dir__() -> list[str]:
    return __all__
