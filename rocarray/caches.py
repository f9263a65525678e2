"""Keeping a dictionary's size bounded. It stays a plain dict, whose lookups are the fastest."""

from __future__ import annotations

from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


def remember(cache: dict[_K, _V], key: _K, value: _V, limit: int) -> _V:
    """Enter and return `value`. A cache of `limit` entries first loses its oldest quarter.

    Other threads may use the cache meanwhile.
    """
    if len(cache) >= limit:
        for old in list(cache)[: len(cache) - limit * 3 // 4]:
            cache.pop(old, None)
    cache[key] = value
    return value
