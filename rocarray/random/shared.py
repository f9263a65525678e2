"""NumPy's older functions, over one `RandomState` that the whole process shares."""

from __future__ import annotations

import os

from rocarray.random.bits import BitGenerator
from rocarray.random.legacy import RandomState
from rocarray.random.source import Source, refuse_in_capture
from rocarray.runtime.device import Device


def new_state() -> RandomState:
    """Seeded by `$CUPY_SEED`, or else by the system."""
    given = os.environ.get("CUPY_SEED")
    if given and not given.isdecimal():
        raise ValueError(f"CUPY_SEED must be a non-negative integer, not {given!r}")
    state = RandomState(int(given) if given else None)
    state._source.seeded_in = None  # the first import may come in a capture
    return state


_state = new_state()


def get_random_state() -> RandomState:
    """The `RandomState` that these functions draw from, on every device."""
    return _state


def set_random_state(rs: RandomState) -> None:
    """Have these functions draw from `rs`."""
    global _state
    if not isinstance(rs, RandomState):
        raise TypeError(
            f"set_random_state: it takes a rocarray.random.RandomState, not {type(rs).__name__}"
        )
    refuse_in_capture("set_random_state", "restart the draws")
    _state = rs


def get_bit_generator() -> BitGenerator:
    """The bit generator that these functions draw from."""
    return _state._bit_generator


def set_bit_generator(bitgen: BitGenerator) -> None:
    """Have these functions draw from `bitgen`."""
    set_random_state(RandomState(bitgen))


class _Following(Source):
    """The source of whichever state is the shared one, so that graphs follow a change too."""

    def take(self, count: int) -> tuple[int, int]:
        return _state._source.take(count)


class _Shared(RandomState):
    """Stands for whichever state is the shared one."""

    _source = _Following(0, repeatable=False)

    def __init__(self) -> None:
        pass

    def __reduce__(self) -> str:
        return "_shared"

    @property
    def _bit_generator(self) -> BitGenerator:  # type: ignore[override]
        return _state._bit_generator

    @property
    def _device(self) -> Device | None:  # type: ignore[override]
        return _state._device


_shared = _Shared()

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
get_state = _shared.get_state
gumbel = _shared.gumbel
hypergeometric = _shared.hypergeometric
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
logseries = _shared.logseries
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
noncentral_chisquare = _shared.noncentral_chisquare
noncentral_f = _shared.noncentral_f
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = _shared.random
random_integers = _shared.random_integers
random_sample = ranf = sample = _shared.random_sample
rayleigh = _shared.rayleigh
seed = _shared.seed
set_state = _shared.set_state
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
uniform = _shared.uniform
vonmises = _shared.vonmises
wald = _shared.wald
weibull = _shared.weibull
zipf = _shared.zipf
