"""Workloads for sorting, partitioning and the set functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rocarray.tools.case import Case, Data

#: As in sampling from a language model: the likeliest tokens of its vocabulary.
_TOP, _VOCABULARY = 50, 128_256


def _sort(xp: Any, a: Any) -> Any:
    result = xp.sort(a, axis=-1)
    # PyTorch gives the indices too.
    return result[0] if isinstance(result, tuple) else result


def _unique_values(xp: Any, a: Any) -> Any:
    """NumPy's `unique_values` need not sort; its `unique` does."""
    return (getattr(xp, "unique", None) or xp.unique_values)(a)


def _argsort(xp: Any, a: Any) -> Any:
    """CuPy's is always stable, and has no such option."""
    return xp.argsort(a) if xp.__name__ == "cupy" else xp.argsort(a, stable=True)


def _largest(xp: Any, a: Any) -> Any:
    if xp.__name__ == "torch":
        return xp.topk(a, _TOP).values
    return xp.sort(xp.partition(a, -_TOP, axis=-1)[:, -_TOP:], axis=-1)


def _places_of_largest(xp: Any, a: Any) -> Any:
    """Each library has its own order within a partition, so the few places are then sorted."""
    if xp.__name__ == "torch":
        return xp.topk(a, _TOP).indices
    return xp.sort(xp.argpartition(a, -_TOP, axis=-1)[:, -_TOP:], axis=-1)


def _places_by_sorting(np: Any, a: Any) -> Any:
    return np.sort(np.argsort(a, stable=True)[:, -_TOP:])


def _exact(name: str, shape: tuple[int, ...], function: Callable[..., Any]) -> Case:
    return Case(name, (Data(shape),), function, tolerance=0)


def cases(size: int) -> Iterator[tuple[str, Case]]:
    """Each case, after its group. They have up to a quarter of `size` elements."""
    count = size // 4
    yield "sorting", _exact("sort", (count,), _sort)
    yield "sorting", _exact("argsort", (count,), _argsort)
    for length in (32, 1024, min(count // 2, 2**16)):
        yield "sorting", _exact(f"sort, rows of {length}", (count // length, length), _sort)
    length = min(count, _VOCABULARY)
    logits = Data((min(64, count // length), length))
    label = f"largest {_TOP} of {logits.shape[0]} x {length}"
    yield "partition", _exact(f"partition, {label}", logits.shape, _largest)
    yield (
        "partition",
        Case(f"argpartition, {label}", (logits,), _places_of_largest, _places_by_sorting),
    )
    yield "sets", _exact("unique_values", (count,), _unique_values)
