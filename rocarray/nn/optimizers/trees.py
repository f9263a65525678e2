"""Optimizers over a tree of weights. All that changes from step to step is on the device."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, cast

from rocarray.core import evaluation, hazards, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import STAND_INS, StandIn
from rocarray.functions.arguments import common_device
from rocarray.functions.creation import zeros
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.nn.floats import require_float
from rocarray.nn.optimizers.update import (
    Moment,
    Rule,
    adam_rule,
    coded_zeros,
    parts,
    setting,
    sgd_rule,
    update,
)
from rocarray.nn.quantized.blockwise import BlockwiseArray
from rocarray.transforms.pytrees import flatten


class _State(NamedTuple):
    """What is kept for one weight."""

    path: str
    shape: tuple[int, ...]
    dtype: DType
    master: ROCArray | None
    moments: dict[str, Moment]


class Optimizer:
    """What SGD and AdamW share."""

    # A jitted step would miss a setting that was assigned later, so none but `lr` can be.
    __slots__ = ("_count", "_lr", "_name", "_rule", "_states", "_tree")

    def __init__(
        self, name: str, weights: Any, lr: Any, rule: Rule, moments: dict[str, bool], bits: int
    ) -> None:
        """`moments` has the name of each, and whether it is signed."""
        if bits not in (8, 32):
            raise ValueError(f"{name}: state_bits must be 32 or 8, not {bits!r}")
        self._name, self._rule = name, rule
        leaves, self._tree = flatten(weights)
        if not leaves:
            raise ValueError(f"{name}: weights holds no array; pass a list, tuple or dict of them")
        named = dict(zip(self._tree.paths(), leaves, strict=True))
        for path, weight in named.items():
            _check_weight(name, path, weight)
        _refuse_overlaps(name, named)
        device = common_device(name, *leaves)
        self._states = [
            _new_state(name, path, weight, moments, is_coded=bits == 8)
            for path, weight in named.items()
        ]
        self._count = zeros((), dtype=dtypes.int64, device=device)
        self._lr = zeros((), dtype=dtypes.float64, device=device)
        self.lr = lr

    @property
    def lr(self) -> Any:
        """The learning rate, as a 0-d array. Assign a number or such an array to change it."""
        return self._lr[()]

    @lr.setter
    def lr(self, value: float | ROCArray) -> None:
        if type(value) is ROCArray:
            if value.ndim or dtypes.kind(value.dtype) not in "iuf":
                raise ValueError(
                    f"{self._name}: lr has shape {value.shape} and dtype {value.dtype}, and must "
                    "be one real number"
                )
        else:
            check = functools.partial(setting, self._name, "lr")
            # A look at a stand-in would cost jit a recording a value.
            is_varying = type(value) in STAND_INS
            value = cast(StandIn, value).passed_through(check) if is_varying else check(value)
        self._lr[...] = value

    @property
    def count(self) -> ROCArray:
        """The number of steps so far, as a 0-d array."""
        return self._count[()]

    def step(self, weights: Any, grads: Any) -> None:
        """Update `weights` in place. `grads` has their structure and shapes. It never waits."""
        name, tree = self._name, self._tree
        leaves = tree.leaves_of(name, "weights", weights)
        gradients = tree.leaves_of(name, "grads", grads)
        for state, weight, grad in zip(self._states, leaves, gradients, strict=True):
            _check_weight(name, state.path, weight)
            check_array(name, f"grads{state.path}", grad)
            if (weight.shape, weight.dtype, grad.shape) != (state.shape, state.dtype, state.shape):
                raise ValueError(
                    f"{name}: weights{state.path} is {weight.dtype} of shape {weight.shape}, with "
                    f"a gradient of shape {grad.shape}, and the optimizer was made for "
                    f"{state.dtype} of shape {state.shape}"
                )
        common_device(name, self._count, *leaves, *gradients)
        gradients = _apart_from(leaves, gradients)
        # Stored together, they share their work, and none is left to read a weight that changes.
        evaluation.evaluate(*gradients)
        self._count[...] = self._count + 1
        settings = {
            wide: (self._lr.astype(wide, copy=False), self._count.astype(wide))
            for wide in dict.fromkeys(dtypes.widened(each.dtype) for each in self._states)
        }
        for state, weight, grad in zip(self._states, leaves, gradients, strict=True):
            moments, now = [*state.moments.values()], settings[dtypes.widened(state.dtype)]
            update(name, self._rule, weight, state.master, moments, grad, *now)

    def state_dict(self) -> dict[str, Moment]:
        """The count, the learning rate and each weight's state, for `nn.save`. Not copies."""
        found: dict[str, Moment] = {"count": self._count, "lr": self._lr}
        for state in self._states:
            own = state.moments | ({} if state.master is None else {"master": state.master})
            found |= {f"{kind}{state.path}": each for kind, each in own.items()}
        return found

    def load_state_dict(self, state: Mapping[str, Moment]) -> None:
        """Copy in what `state_dict` gave for such weights and settings, from any device."""
        if not isinstance(state, Mapping):
            raise TypeError(
                f"{self._name}: the state must be a dict, as nn.load gives, not "
                f"{type(state).__name__}"
            )
        own = self.state_dict()
        for key in (*own, *state):
            if (given := _described(state.get(key))) != (wanted := _described(own.get(key))):
                raise ValueError(
                    f"{self._name}: for {key!r} the state has {given}, and this optimizer "
                    f"{wanted}; make it with the weights and settings of the one that was saved"
                )
        for key, each in own.items():
            for goal, source in zip(parts(each), parts(state[key]), strict=True):
                if goal is not None and source is not None:
                    goal[...] = source.to_device(goal.device)


class SGD(Optimizer):
    """`torch.optim.SGD` over nested lists, tuples and dicts of weights, which `step` updates.

    `state_bits=8` keeps the momentum in a byte. Half-precision weights get float32 master copies.

    >>> import rocarray as xp
    >>> weights = {"w": xp.ones(2)}
    >>> xp.nn.SGD(weights, lr=0.25).step(weights, {"w": xp.asarray([2.0, -4.0])})
    >>> weights["w"].tolist()
    [0.5, 2.0]
    """

    __module__ = "rocarray.nn"
    __slots__ = ()

    def __init__(
        self,
        weights: Any,
        lr: float | ROCArray = 1e-3,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        state_bits: int = 32,
    ) -> None:
        rule = sgd_rule("SGD", momentum, nesterov, weight_decay)
        moments = {"momentum_buffer": True} if momentum else {}
        super().__init__("SGD", weights, lr, rule, moments, state_bits)


class AdamW(Optimizer):
    """`torch.optim.AdamW` over nested lists, tuples and dicts of weights, which `step` updates.

    `state_bits=8` keeps each moment in a byte. Half-precision weights get float32 master copies.
    """

    __module__ = "rocarray.nn"
    __slots__ = ()

    def __init__(
        self,
        weights: Any,
        lr: float | ROCArray = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        state_bits: int = 32,
    ) -> None:
        rule = adam_rule("AdamW", betas, eps, weight_decay)
        moments = {"exp_avg": True, "exp_avg_sq": False}
        super().__init__("AdamW", weights, lr, rule, moments, state_bits)


def check_array(operation: str, name: str, x: object) -> None:
    if not isinstance(x, ROCArray):
        if x is None:
            advice = "give it zeros, or make the optimizer without its weight"
        elif hasattr(x, "shape"):
            advice = "convert it with rocarray.asarray, or leave it out"
        elif isinstance(x, Iterable) and not isinstance(x, str):
            advice = "collect the arrays in a list or a dict"
        else:
            advice = "leave it out; weights with other settings take an optimizer of their own"
        raise TypeError(f"{operation}: {name} must be a ROCArray, not {type(x).__name__}; {advice}")
    require_float(operation, name, x.dtype)


def _check_weight(operation: str, path: str, weight: Any) -> None:
    check_array(operation, f"weights{path}", weight)
    hazards.require_writable(f"{operation}: weights{path}", weight)


def _apart_from(weights: list[ROCArray], gradients: list[ROCArray]) -> list[ROCArray]:
    """With a copy of each gradient that the step on some weight could change."""
    written = {weight._buffer for weight in weights}
    # Another library may have lent the same memory twice.
    is_lent = any(buffer.notes and buffer.notes.is_exposed for buffer in written)
    return [
        evaluation.copy(x) if x._buffer in written or (is_lent and x._buffer.notes) else x
        for x in gradients
    ]


def _refuse_overlaps(operation: str, weights: dict[str, ROCArray]) -> None:
    by_buffer: dict[object, list[str]] = {}
    for path, weight in weights.items():
        by_buffer.setdefault(weight._buffer, []).append(path)
    for paths in by_buffer.values():
        for first, second in itertools.combinations(paths, 2):
            if storage.may_overlap(weights[first], weights[second]):
                raise ValueError(
                    f"{operation}: weights{first} and weights{second} lie in the same memory; "
                    "list a tied weight once, or give each its own with copy()"
                )


def _new_state(
    operation: str, path: str, weight: ROCArray, kinds: dict[str, bool], *, is_coded: bool
) -> _State:
    wide = dtypes.widened(weight.dtype)
    if is_coded and wide != dtypes.float32:
        raise TypeError(
            f"{operation}: weights{path} is {wide}, which 8-bit state does not serve; convert it "
            "to float32, or leave out state_bits"
        )

    def floats() -> ROCArray:
        return zeros(weight.shape, dtype=wide, device=weight.device)

    moments: dict[str, Moment] = {
        kind: coded_zeros(weight, signed=signed) if is_coded else floats()
        for kind, signed in kinds.items()
    }
    # A master of zeros is not the weight's, so the first step starts from the weight.
    master = None if wide == weight.dtype else floats()
    return _State(path, weight.shape, weight.dtype, master, moments)


def _described(x: object) -> str:
    if isinstance(x, BlockwiseArray):
        sign = "signed" if x.signed else "unsigned"
        return f"{sign} 8-bit codes of shape {x.shape}, in blocks of {x.block_size}"
    if isinstance(x, ROCArray):
        return f"{x.dtype} of shape {x.shape}"
    return "nothing" if x is None else f"a {type(x).__name__}"
