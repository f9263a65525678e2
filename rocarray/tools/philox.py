"""What array/random.hip must draw, in NumPy: the reference of the catalogue and the benchmark."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rocarray.ir.dtypes import DType
from rocarray.tools.case import Host

_HALF = 2**32 - 1
#: Draws that are made at a time, so that they stay in the cache.
_PIECE = 1 << 18


def philox(key: int, low: Host, high: int) -> Host:
    """Philox4x32-10's four words for each counter `low + 2**64 * high`."""
    a, b = low & _HALF, low >> 32
    c, d = np.full_like(low, high & _HALF), np.full_like(low, high >> 32)
    for step in range(10):
        key0, key1 = (key + step * 0x9E3779B9) & _HALF, ((key >> 32) + step * 0xBB67AE85) & _HALF
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ key0, second & _HALF, first >> 32 ^ d ^ key1, first & _HALF
    return np.stack([a, b, c, d], axis=-1).astype("<u4")


def words(seed: int, nbytes: int, start: int, stop: int, attempt: int = 0) -> Host:
    """The words of `nbytes` for a new generator's draws from `start`, a multiple of 4."""
    key = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    blocks = np.arange(start * nbytes // 16, -(-stop * nbytes // 16), dtype=np.uint64)
    return philox(key, blocks, attempt).view(f"<u{nbytes}").reshape(-1)


def _uniform(bits: Host, dtype: DType) -> Host:
    digits = np.finfo(dtype).nmant + 1
    result: Host = (bits >> (8 * dtype.itemsize - digits)) * 2.0**-digits
    return result


def _exponential(bits: Host, dtype: DType) -> Host:
    inside = (bits.astype(dtype) + 0.5) * 2.0 ** (-8 * dtype.itemsize)
    result: Host = -np.log(inside, dtype=np.float64)
    return result


def normal(bits: Host, dtype: DType) -> Host:
    width, turn = 8 * dtype.itemsize, bits[1::2]
    radius = np.sqrt(2 * _exponential(bits[::2], dtype)) * np.where(turn >> (width - 1), -1, 1)
    angle = (turn << 2).view(f"i{dtype.itemsize}") * (np.pi / 2 * 2.0**-width)
    pairs = np.stack([np.cos(angle), np.sin(angle)], axis=-1) * radius[:, None]
    upright = turn >> (width - 2) & 1
    result: Host = np.where(upright[:, None], pairs[:, ::-1], pairs)
    return result.reshape(-1)


_METHODS: dict[str, Callable[[Host, DType], Host]] = {
    "random": _uniform,
    "standard_exponential": _exponential,
    "standard_normal": normal,
}


def reals(method: str, seed: int, size: int, dtype: DType) -> Host:
    """The first draws of a generator's `method` for `dtype`, in double precision."""

    def piece(start: int) -> Host:
        stop = min(size, start + _PIECE)
        return _METHODS[method](words(seed, dtype.itemsize, start, stop), dtype)[: stop - start]

    with ThreadPoolExecutor(4) as pool:
        return np.concatenate(list(pool.map(piece, range(0, size, _PIECE))))


def integers(seed: int, ranges: list[int], nbytes: int) -> list[int]:
    """The first draws from `range(n)` for each n of `ranges`, made with words of `nbytes`."""
    modulus = 256**nbytes
    draws: dict[int, int] = {}
    attempt = 0
    while len(draws) < len(ranges):
        bits = words(seed, nbytes, 0, len(ranges), attempt).tolist()
        for place, count in enumerate(ranges):
            draw, fraction = divmod(bits[place] * count, modulus)
            if fraction >= modulus % count:
                draws.setdefault(place, draw)
        attempt += 1
    return [draws[place] for place in range(len(ranges))]
