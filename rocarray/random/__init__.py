"""Random numbers, made on the device by Philox4x32-10.

>>> import rocarray as xp
>>> xp.random.default_rng(7).normal(10.0, 2.0, size=(3, 4)).shape
(3, 4)

One seed gives the same draws on every device, but not NumPy's.
"""

from rocarray.random.generator import Generator, default_rng
from rocarray.random.shared import (
    choice,
    normal,
    permutation,
    rand,
    randint,
    randn,
    random,
    seed,
    shuffle,
    standard_normal,
    uniform,
)

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]


def __dir__() -> list[str]:
    return __all__
