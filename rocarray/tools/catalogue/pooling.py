"""Cases for nn/pooling.hip."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray import nn
from rocarray.ir import dtypes
from rocarray.tools.bench.convolution import host_windows
from rocarray.tools.case import Case, Data, Host


def _pooled(xp: Any, x: Any, grad: Any, name: str) -> tuple[Any, Any]:
    out, pull = xp.vjp(lambda x: getattr(nn, name)(x, 3, 2, 1), x)
    return out, *pull(grad)


def _on_host(_: Any, x: Host, grad: Host, name: str) -> tuple[Host, Host]:
    is_max, shape = name == "max_pool2d", (*grad.shape, 9)
    taps = host_windows(x, 3, 2, 1, -np.inf if is_max else 0).reshape(shape)
    shares = np.eye(9)[taps.argmax(-1)] if is_max else np.full(shape, 1 / 9)
    # The padding's share goes to one further pixel.
    pixels = host_windows(np.arange(x.size).reshape(x.shape), 3, 2, 1, x.size)
    spread = np.bincount(pixels.ravel(), (shares * grad[..., None]).ravel())
    return taps.max(-1) if is_max else taps.mean(-1), spread[:-1].reshape(x.shape)


def cases() -> Iterator[Case]:
    for name, dtype in (("max_pool2d", dtypes.bfloat16), ("avg_pool2d", dtypes.float32)):
        yield Case(
            f"{name} and its gradient",
            (Data((2, 5, 9, 8), dtype), Data((2, 5, 5, 4), dtype)),
            functools.partial(_pooled, name=name),
            functools.partial(_on_host, name=name),
        )
