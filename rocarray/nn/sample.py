"""`sample`: drawing the next token from logits, with no sort and no wait for the device."""

from __future__ import annotations

import math

from rocarray.core import storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive, bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_integer
from rocarray.functions.selection import where
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.floats import float_arrays, fraction, real_number
from rocarray.nn.sample_plan import MAX_ROWS, MAX_TOKENS, plan_sample
from rocarray.random.generator import Generator, Seeded
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import INTEGERS, no_derivative

_OPERATION = "sample"


def sample(
    logits: ArrayLike,
    rng: Generator,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> ROCArray:
    """For logits (..., vocabulary), int64 tokens (...) drawn from softmax(logits / temperature).

    `top_k` keeps that many of the likeliest tokens. Of those, `top_p` keeps the fewest that have
    this share of their probability, and at least one. Tokens that tie with a kept one are kept.
    A temperature of 0 takes the first of the likeliest, and draws nothing from `rng`.

    NaN counts as -inf, which is never drawn; a row of only those gives 0. Logits of +inf share all
    the probability. It never waits for the device, and draws advance in a `Graph` and under `jit`.

    >>> import rocarray as xp
    >>> logits = xp.asarray([[0.0, 9.0, 1.0], [5.0, 0.0, 1.0]])
    >>> xp.nn.sample(logits, xp.random.default_rng(0), temperature=0.7, top_p=0.9).tolist()
    [1, 0]
    """
    (x,) = float_arrays(_OPERATION, logits=logits)
    if not isinstance(rng, Seeded):
        raise TypeError(
            f"{_OPERATION}: rng is a {type(rng).__module__}.{type(rng).__name__}, and must come "
            "from rocarray.random.default_rng"
        )
    if not x.ndim or not 0 < x.shape[-1] <= MAX_TOKENS or x.size > MAX_ROWS * x.shape[-1]:
        raise ValueError(
            f"{_OPERATION}: logits has shape {x.shape}; its axes must be (..., vocabulary), with "
            f"from 1 to {MAX_TOKENS} tokens in each of at most {MAX_ROWS} rows"
        )
    if not 0 <= (heat := real_number(_OPERATION, "temperature", temperature)) < math.inf:
        raise ValueError(
            f"{_OPERATION}: temperature is {temperature}, and must be finite and at least 0"
        )
    tokens = x.shape[-1]
    if (count := tokens if top_k is None else as_integer(_OPERATION, "top_k", top_k)) < 1:
        raise ValueError(
            f"{_OPERATION}: top_k is {top_k}, and must be at least 1; pass None to keep all tokens"
        )
    share = 1.0 if top_p is None else fraction(_OPERATION, "top_p", top_p)
    if not heat:
        return reductions.argmax(where(elementwise.isnan(x), -math.inf, x), axis=-1)

    rows = reshape(x, (x.size // tokens, tokens))
    bits = rng._source.integers(_OPERATION, x.device, dtypes.uint64, rows.shape[:1], 0, 2**64 - 1)
    # As 0 or inf, it would make NaN of an infinite or a zero difference.
    limits = dtypes.float_info(dtypes.widened(x.dtype))
    coldness = min(max(1 / heat, float(limits.smallest_normal)), float(limits.max))
    tail = min(2**64 - int(share * 2**64), 2**64 - 1)
    out = bind(SAMPLE, (rows, bits), coldness, count if count < tokens else 0, tail)
    return reshape(out, x.shape[:-1])


def _lower(
    out: ROCArray, x: ROCArray, bits: ROCArray, coldness: float, top_k: int, tail: int
) -> None:
    if out._layout.size:
        plan, layout = once(out._device, _plan, x._layout, bool(top_k) + bool(tail))
        notes = None if layout is None else storage.allocate(_OPERATION, out._device, layout)
        launch(plan, (x, bits), (out, notes), coldness, top_k, tail)


def _plan(device: Device, x: Layout, cuts: int) -> tuple[Plan, Layout | None]:
    """With the layout of its scratch memory."""
    planned = plan_sample(device.target, x, cuts)
    start = device.prepare(planned.launch)

    def in_steps(out: int, notes: int, logits: int, bits: int, *numbers: float) -> None:
        for step in range(planned.steps):
            start(out, notes, logits, bits, step, *numbers)

    return in_steps, planned.notes


#: Of logits (rows, tokens) and 64 random bits for each row; then the kernel's three numbers.
SAMPLE = Primitive(_OPERATION, lambda _, bits, *__: layout_of(dtypes.int64, bits.shape), _lower)
no_derivative(INTEGERS, SAMPLE)
