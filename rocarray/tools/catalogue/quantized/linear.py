"""Cases for products with a quantized weight, and for nn/quantized/pack.hip, which packs one."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.nn.layers import linear
from rocarray.nn.quantized.formats import FORMATS
from rocarray.tools.bench.quantized import FULL_SHAPE, TARGETS
from rocarray.tools.case import Case, Data
from rocarray.tools.quantized_reference import Sample


def _case(sample: Sample, dtype: DType, count: int, *, tuned: bool = False) -> Case:
    rows, columns = sample.shape
    label = " and ".join((sample.format, *sample.extras))
    # A few elements pass LLM.int8's threshold.
    x = Data((count, columns), dtype, -6, 6.05)
    return Case(
        f"linear of {count} {dtype} rows by {label}, {rows} x {columns}",
        (x, *sample.inputs().values()),
        lambda _xp, x, *plain: linear(x, sample.packed(plain)),
        lambda _np, x, *plain: sample.product(x, plain),
        tolerance=2 if dtype in dtypes.HALVES else 16,
        scale=2 * math.sqrt(columns),
        tuned=tuned,
        compile_only=rows * columns > 1 << 20,
        adjust=lambda x, *drawn: [x, *sample.adjusted(drawn)],
    )


def cases() -> Iterator[Case]:
    half, brain = dtypes.float16, dtypes.bfloat16
    for format, count in TARGETS:
        yield _case(Sample(format, FULL_SHAPE), half, count, tuned=True)
    yield _case(Sample("int4", (4096, 4096), scale_dtype=brain), brain, 1, tuned=True)

    yield _case(Sample("int4", (19, 2100), extras=("order",)), brain, 9)
    yield _case(Sample("int4", (19, 328)), half, 35)
    yield _case(Sample("iq4_xs", (19, 512)), half, 1)
    yield _case(Sample("int4_sparse", (19, 200)), half, 5)
    yield _case(Sample("nf4", (19, 192), extras=("nested_scales",)), brain, 1)
    yield _case(Sample("q5_k", (19, 256)), half, 2)
    yield _case(Sample("q2_k", (19, 256)), half, 1)
    yield _case(Sample("mxfp4", (19, 256)), half, 1)
    yield _case(Sample("iq2_s", (19, 256)), brain, 4)
    yield _case(Sample("llm_int8", (19, 200)), half, 3)
    yield _case(Sample("fp8", (19, 200)), dtypes.float32, 3)

    # Every other format once, at sizes that take turns, to find what the compiler makes of them.
    others = [format for format in FORMATS if format not in ("int4", "fp4")]
    for turn, format in enumerate(others):
        yield _case(Sample(format, (4096, 4096)), brain, (64, 16, 4)[turn % 3])
