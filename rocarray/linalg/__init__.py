"""The Array API's linear algebra extension. Every function takes stacks of matrices.

>>> import rocarray as xp
>>> xp.linalg.solve(xp.asarray([[2.0, 0.0], [0.0, 4.0]]), xp.asarray([1.0, 1.0])).tolist()
[0.5, 0.25]
"""

from typing import TYPE_CHECKING

from numpy.linalg import LinAlgError

from rocarray.functions.contractions import tensordot, vecdot
from rocarray.functions.matmul import matmul
from rocarray.functions.views import matrix_transpose
from rocarray.interop.missing_names import module_getattr
from rocarray.linalg import derivatives as _derivatives
from rocarray.linalg.derived import cond, multi_dot, tensorinv, tensorsolve
from rocarray.linalg.factors import cholesky, det, inv, matrix_power, qr, slogdet, solve
from rocarray.linalg.norms import matrix_norm, norm, vector_norm
from rocarray.linalg.products import cross, diagonal, outer, trace
from rocarray.linalg.spectra import (
    eig,
    eigh,
    eigvals,
    eigvalsh,
    lstsq,
    matrix_rank,
    pinv,
    svd,
    svdvals,
)

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__)
