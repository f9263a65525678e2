"""Of `cupyx.cusparse`, what sorts a matrix's indices in place."""

from typing import Any

from rocarray.cupy.lacking import refusal


def csrsort(x: Any) -> None:
    x.sort_indices()


cscsort = csrsort
__getattr__ = refusal("cupyx.cusparse", "use the matrices and the operators of cupyx.scipy.sparse")
