"""Every elementwise function, as one row: the standard's, `special`'s and `nn`'s activations.

A row gives the public function, its docstring and types, its node in generated kernels, and its
accuracy test.
"""

from rocarray.primitives.elementwise import activations, special, standard
from rocarray.primitives.elementwise.op import Namespace, Op

__all__ = ["COMPARISONS", "OPS", "Op", "rows_of"]

OPS = {op.name: op for table in (standard, special, activations) for op in table.ROWS}
COMPARISONS = frozenset(
    OPS[name] for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
)


def rows_of(namespace: Namespace) -> dict[str, Op]:
    return {name: op for name, op in OPS.items() if op.namespace == namespace}
