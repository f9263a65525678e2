"""Sparse matrices on the device, in the CSR, CSC and COO formats."""

from rocarray.scipy.lacking import refusal as _refusal
from rocarray.scipy.sparse import linalg
from rocarray.scipy.sparse.construction import (
    block_array,
    block_diag,
    bmat,
    diags,
    diags_array,
    eye,
    eye_array,
    find,
    hstack,
    identity,
    kron,
    kronsum,
    load_npz,
    rand,
    random,
    random_array,
    save_npz,
    spdiags,
    tril,
    triu,
    vstack,
)
from rocarray.scipy.sparse.formats import (
    SparseEfficiencyWarning,
    SparseWarning,
    coo_array,
    coo_matrix,
    csc_array,
    csc_matrix,
    csr_array,
    csr_matrix,
    issparse,
    isspmatrix,
    isspmatrix_coo,
    isspmatrix_csc,
    isspmatrix_csr,
    sparray,
    spmatrix,
)

__all__ = [
    *("block_array", "block_diag", "bmat", "coo_array", "coo_matrix", "csc_array", "csc_matrix"),
    *("csr_array", "csr_matrix", "diags", "diags_array", "eye", "eye_array", "find", "hstack"),
    *("identity", "issparse", "isspmatrix", "isspmatrix_coo", "isspmatrix_csc", "isspmatrix_csr"),
    *("kron", "kronsum", "linalg", "load_npz", "random", "random_array", "save_npz", "sparray"),
    *("spdiags", "spmatrix", "tril", "triu", "vstack", "rand"),
    *("SparseEfficiencyWarning", "SparseWarning"),
]
__getattr__ = _refusal("sparse")


def __dir__() -> list[str]:
    return __all__
