"""Each inexact elementwise function's worst error against mpmath, as a Markdown table.

    python benchmarks/accuracy.py [--device hip:0] [--samples 3000]

It exits with 1 if a special value differs from NumPy's, or a real error passes its stated bound.
"""

from __future__ import annotations

import argparse
import itertools
import math
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import mpmath
import numpy as np

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.elementwise import OPS, Op
from rocarray.tools.case import Host

DTYPES = tuple(dtype for dtype in dtypes.ALL if dtypes.kind(dtype) in "fc")
#: Enough for a sum of two doubles of any sizes to be exact where it matters.
BITS = 300
NAMED = """acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 hypot log log1p log10 sin sinh
sqrt tan tanh""".split()  # noqa: SIM905
EXACT: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "pow": mpmath.power,
    "remainder": lambda a, b: a % b,
    "sign": mpmath.sign,
    "log2": lambda a: mpmath.log(a, 2),
    "logaddexp": lambda a, b: max(a, b) + mpmath.log1p(mpmath.exp(-abs(a - b))),
    "logaddexp2": lambda a, b: max(a, b) + mpmath.log1p(2 ** -abs(a - b)) / mpmath.ln2,
    "exp2": lambda a: 2**a,
    "cbrt": lambda a: mpmath.sign(a) * mpmath.cbrt(abs(a)),
    "deg2rad": mpmath.radians,
    "rad2deg": mpmath.degrees,
    **{name: getattr(mpmath, name) for name in NAMED},
}


def samples(dtype: DType, count: int, seed: int) -> Host:
    """A third each: of any size that the dtype holds, up to 20, and close to 1 or -1."""
    rng, info = np.random.default_rng(seed), dtypes.float_info(dtype)
    is_complex = dtypes.kind(dtype) == "c"
    low, high = (math.log2(float(each)) for each in (info.smallest_subnormal, info.max))
    low, high = (-20, 6) if is_complex else (low, high - 0.01)

    def part() -> Host:
        sizes = [
            2 ** rng.uniform(low, high, count // 3),
            rng.uniform(0.001, 20, count // 3),
            1 + rng.uniform(-1, 1, count // 3) * 2 ** rng.uniform(-info.nmant, -1, count // 3),
        ]
        return np.asarray(
            rng.permutation(np.concatenate(sizes)) * rng.choice([-1, 1], count // 3 * 3)
        )

    return np.asarray(part() + 1j * part() if is_complex else part()).astype(dtype)


def widened(x: Host) -> Host:
    return x.astype(dtypes.promote(x.dtype, xp.float64))


def worst_ulps(name: str, dtype: DType, inputs: list[Host], results: Host) -> float:
    """A complex error is the distance in the plane, in ULPs of the exact magnitude."""
    info, worst = dtypes.float_info(dtype), 0.0
    # logaddexp's two terms cancel near 0, so there its error is absolute.
    least = 1.0 if name.startswith("logaddexp") else float(info.smallest_normal)
    most = float(info.max)
    with mpmath.workprec(BITS):
        for got, *arguments in zip(results.tolist(), *(x.tolist() for x in inputs), strict=True):
            exact = EXACT[name](*map(mpmath.mpmathify, arguments))
            size = abs(exact)
            if dtypes.kind(dtype) == "f" and (mpmath.im(exact) or size > most):
                outside = math.isnan(got) if mpmath.im(exact) else abs(got) >= most
                worst = worst if outside else math.inf
            elif size <= most:
                unit = mpmath.ldexp(1, mpmath.frexp(max(size, least))[1] - 1 - int(info.nmant))
                error = float(abs(exact - got) / unit)
                worst = math.inf if math.isnan(error) else max(worst, error)
    return worst


def special_values_agree(op: Op, dtype: DType) -> bool:
    """Whether zeros, ones, infinities and NaN give NumPy's zeros, infinities and NaNs."""
    values = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]
    inputs = np.array(list(itertools.product(values, repeat=op.arity))).T
    got = widened(getattr(xp, op.name)(*(xp.asarray(x.astype(dtype)) for x in inputs)).get())
    with np.errstate(all="ignore"):
        wanted = op.reference(*inputs)
    special = ~np.isfinite(wanted) | (wanted == 0) | ~np.isfinite(got)
    signed = special & ~np.isnan(wanted)
    return np.array_equal(got[special], wanted[special], equal_nan=True) and np.array_equal(
        np.signbit(got[signed]), np.signbit(wanted[signed])
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--samples", type=int, default=3000, help="for each function and dtype")
    options = parser.parse_args()
    jobs, faults = {}, []
    context = multiprocessing.get_context("spawn")
    with xp.Device(options.device) as device, ProcessPoolExecutor(mp_context=context) as pool:
        for name, dtype in itertools.product(sorted(EXACT), DTYPES):
            op = OPS[name]
            if dtypes.kind(dtype) in "".join(op.code):
                inputs = [samples(dtype, options.samples, seed) for seed in range(op.arity)]
                results = widened(getattr(xp, name)(*map(xp.asarray, inputs)).get())
                exact = list(map(widened, inputs))
                jobs[name, dtype] = pool.submit(worst_ulps, name, dtype, exact, results)
                if dtypes.kind(dtype) == "f" and not special_values_agree(op, dtype):
                    faults.append(f"{name}, {dtype}: a special value differs from NumPy's")
        errors = {key: job.result() for key, job in jobs.items()}

    print(f"{device} ({device.model})\n\n| Function | {' | '.join(map(str, DTYPES))} |")
    print("|---" * (1 + len(DTYPES)) + "|")
    for name in sorted(EXACT):
        cells = (f"{errors[name, d]:.1f}" if (name, d) in errors else "" for d in DTYPES)
        print(f"| `{name}` | {' | '.join(cells)} |")
    for (name, dtype), error in errors.items():
        bound = math.inf if dtypes.kind(dtype) == "c" else max(OPS[name].ulps, 0.51)
        if error > bound or math.isinf(error):
            faults.append(f"{name}, {dtype}: {error:.2f} ULPs")
    print(*faults, sep="\n", end="", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
