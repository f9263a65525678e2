"""Planning array/random.hip."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple, TypeAlias

from rocarray.compiler import indexing
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

Distribution: TypeAlias = Literal["uniform", "normal", "exponential"]

_PHILOX_BYTES = 16
_THREADS = 256
#: The Philox blocks that a thread of `reals` takes at a time, by item size.
_BATCH = {4: 4, 8: 2}
#: Large arrays give each thread this many blocks in all, to repay its start.
_BLOCKS_A_THREAD = 8
#: With a grid of this size every GPU is full.
_FULL_GRID = 4096


class Sampler(NamedTuple):
    """A kernel but for its block size.

    Per call: the array, a graph's origin or null, the key, the counter, then `params`.
    """

    name: str
    #: The type of an element, and its size.
    ctype: str
    itemsize: int
    #: The random bytes that one attempt at a draw takes.
    word_bytes: int
    params: tuple[str, ...]
    #: The family's function, with `{}` for the block size.
    function: str
    batch: int = 1

    def counters(self, size: int) -> int:
        """How far `size` draws advance the counter."""
        return indexing.ceil_div(size * self.word_bytes, _PHILOX_BYTES)


@functools.lru_cache(maxsize=16)
def reals(distribution: Distribution, dtype: DType, scaled: bool) -> Sampler:
    """Standard draws; if `scaled`, times `scale` and plus `shift`."""
    ctype, size = C_TYPES[dtype], dtype.itemsize
    struct = f"random::{distribution.title()}<{ctype}>"
    function = f"reals<{{}}, {_BATCH[size]}, {str(scaled).lower()}, {struct}>"
    params = (f"{ctype} scale", f"{ctype} shift")
    return Sampler(distribution, ctype, size, size, params, function, _BATCH[size])


def integers(itemsize: int, span: int) -> Sampler:
    """Draws from [low, low + span], modulo 2^bits. Their values do not depend on `itemsize`."""
    word_bytes = 4 if span < 2**32 else 8
    function = f"integers<{{}}, u{8 * word_bytes}>"
    params = ("u64 low", "u64 span")
    return Sampler("integers", f"u{8 * itemsize}", itemsize, word_bytes, params, function)


#: Replaces each element by a draw from 0 to that element.
INTEGERS_WITHIN = Sampler("integers_within", "u64", 8, 8, (), "integers_within<{}>")


def plan_draws(target: Target, sampler: Sampler, size: int) -> Launch:
    """The launch that fills `size` elements, at least one, which are dense and aligned."""
    threads = target.block_threads(_THREADS)
    blocks = indexing.ceil_div(sampler.counters(size), threads)
    blocks = max(
        min(indexing.ceil_div(blocks, sampler.batch), _FULL_GRID), blocks // _BLOCKS_A_THREAD
    )
    grid = (indexing.grid_size(target, blocks), 1, 1)
    return Launch(_kernel(sampler, threads), grid, {"size": size}, size * sampler.itemsize)


@functools.lru_cache(maxsize=64)
def _kernel(sampler: Sampler, threads: int) -> Kernel:
    first = (f"{sampler.ctype}* out", "const u64* origin", "u64 key", "u64 first")
    params = parse_params(", ".join((*first, *sampler.params, "i64 size")))
    stream = "random::Stream::of(origin, key, first)"
    arguments = ", ".join(("out", stream, *(param.name for param in params[len(first) :])))
    return Kernel(
        name=f"random_{sampler.name}_{sampler.ctype}",
        family="array/random.hip",
        params=params,
        body=f"random::{sampler.function.format(threads)}({arguments});",
        threads=threads,
    )


_SET_ORIGIN = Kernel(
    name="random_origin",
    family="array/random.hip",
    params=parse_params("u64* origin, u64 key, u64 first"),
    body="origin[0] = key, origin[1] = first;",
    threads=1,
)


def plan_origin(_target: Target) -> Launch:
    """The launch that tells a graph's draws where to start. Per call: the origin, key, counter."""
    return Launch(_SET_ORIGIN, (1, 1, 1), {}, 16)
