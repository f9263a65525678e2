"""Cases for nn/pooling.hip."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rocarray import nn
from rocarray.ir import dtypes
from rocarray.tools.bench.convolution import host_windows
from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    yield Case(
        "max_pool2d",
        (Data((2, 5, 9, 8), dtypes.bfloat16),),
        lambda xp, x: nn.max_pool2d(x, 3, 2, 1),
        lambda _, x: host_windows(x, 3, 2, 1, -np.inf).max(axis=(4, 5)),
    )
    yield Case(
        "avg_pool2d",
        (Data((2, 5, 9, 8)),),
        lambda xp, x: nn.avg_pool2d(x, 3, 2, 1),
        lambda _, x: host_windows(x, 3, 2, 1).mean(axis=(4, 5)),
    )
