"""Cases for the variants of nn/convolution*.hip that have no benchmark."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.nn.convolution import conv2d_without_miopen
from rocarray.tools.bench.convolution import host_conv2d
from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    for label, x, weight, dtype, tolerance in (
        ("in tiles", (2, 8, 9, 7), (10, 8, 3, 3), dtypes.float32, 16),
        ("summed in parts", (1, 128, 4, 4), (16, 128, 3, 3), dtypes.float16, 1),
        ("with few channels", (2, 3, 9, 7), (2, 3, 3, 3), dtypes.float16, 1),
    ):
        yield Case(
            f"conv2d {label}, {dtype}",
            (Data(x, dtype, -1, 1), Data(weight, dtype, -1, 1)),
            lambda xp, x, weight: conv2d_without_miopen(x, weight, stride=2, padding=1),
            lambda np, x, weight: host_conv2d(x, weight, 2, 1),
            tolerance,
        )
    yield Case(
        "conv2d of over 2^31 elements",
        (Data((64, 64, 1024, 1024), dtypes.float16), Data((128, 64, 3, 3), dtypes.float16)),
        lambda xp, x, weight: conv2d_without_miopen(x, weight),
        compile_only=True,
    )
