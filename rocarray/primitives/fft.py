"""Planning array/fft.hip."""

from __future__ import annotations

import functools

from rocarray.compiler import indexing
from rocarray.ir.dtypes import C_TYPES
from rocarray.ir.fft import Transform
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target


def plan_hermitian(target: Target, transform: Transform) -> Launch:
    """The launch that readies the input of a "to_real" transform. Per call: its address."""
    rows, columns, length = (1, 1, *transform.lengths)[-3:]
    planes = 1 if length % 2 else 2
    count = transform.batch * rows * columns * planes
    threads = target.block_threads(256)
    return Launch(
        _kernel(C_TYPES[transform.dtype], threads),
        (indexing.grid_size(target, indexing.ceil_div(count, threads)), 1, 1),
        {
            "count": count,
            "rows": rows,
            "columns": columns,
            "bins": length // 2 + 1,
            "planes": planes,
        },
        2 * count * transform.dtype.itemsize,
    )


@functools.lru_cache(maxsize=8)
def _kernel(ctype: str, threads: int) -> Kernel:
    return Kernel(
        name=f"make_hermitian_{ctype}",
        family="array/fft.hip",
        params=parse_params(f"{ctype}* x, i64 count, i64 rows, i64 columns, i64 bins, i64 planes"),
        body=f"make_hermitian<{threads}>(x, count, rows, columns, bins, planes);",
        threads=threads,
    )
