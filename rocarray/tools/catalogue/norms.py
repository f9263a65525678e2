"""Cases for nn/norms.hip, beyond those of the benchmark."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.tools.bench.layers import EPS, layer_norm, softmax
from rocarray.tools.case import Case, Data


def _layer_norm_gradients(np: Any, grad: Any, x: Any, weight: Any) -> Any:
    normalized, weighted = layer_norm(np, x, 1, 0), grad * weight
    along = (weighted * normalized).mean(-1, keepdims=True)
    across = weighted - weighted.mean(-1, keepdims=True) - normalized * along
    grad_x = across / np.sqrt(x.var(-1, keepdims=True) + EPS)
    return grad_x, (grad * normalized).sum(0), grad.sum(0)


def _group_norm_gradient(xp: Any, grad: Any, x: Any, weight: Any) -> Any:
    return xp.vjp(lambda x: xp.nn.group_norm(x, 2, weight, eps=EPS), x)[1](grad)


def _group_norm_reference(np: Any, grad: Any, x: Any, weight: Any) -> Any:
    groups = [each.reshape(2 * len(x), -1) for each in (grad * weight[:, None], x)]
    return _layer_norm_gradients(np, groups[0], groups[1], 1)[0].reshape(x.shape)


def cases() -> Iterator[Case]:
    yield Case(
        "softmax of a row in parts",
        (Data((1, 17000)),),
        lambda xp, x: xp.nn.softmax(x),
        softmax,
        tolerance=16,
        scale=1e-12,
    )
    yield Case(
        "layer_norm of 2^23 + 1 short rows",
        (Data((2**23 + 1, 3)),),
        lambda xp, x: xp.nn.layer_norm(x),
        compile_only=True,
    )
    yield Case(
        "layer_norm_backward",
        (Data((5, 200)), Data((5, 200)), Data((200,))),
        lambda xp, *arrays: xp.nn.layer_norm_backward(*arrays, EPS),
        _layer_norm_gradients,
        tolerance=16,
        scale=4,
    )
    yield Case(
        "the gradient of group_norm",
        (Data((2, 6, 24)), Data((2, 6, 24)), Data((6,))),
        _group_norm_gradient,
        _group_norm_reference,
        tolerance=16,
        scale=4,
    )
