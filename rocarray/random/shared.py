"""NumPy's older functions, over one generator that the whole process shares."""

from __future__ import annotations

from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DTypeLike, int64
from rocarray.random.generator import Generator, Parameter, Seed, Size
from rocarray.runtime import open_captures

_generator = Generator()


def seed(seed: Seed = None) -> None:
    """Restart these functions, which then draw as `default_rng(seed)` would."""
    if open_captures.of_this_thread() is not None:
        raise RuntimeError(
            "seed: a graph would not restart the draws at each launch; call it before the capture, "
            "or draw from a default_rng(seed) that is made inside it"
        )
    _generator._source.restart(Generator(seed)._source.key)  # graphs go on drawing from it


def rand(*shape: int) -> ROCArray:
    """Uniform float64 values in [0, 1)."""
    return _generator.random(shape or None)


def randn(*shape: int) -> ROCArray:
    """Standard normal float64 values."""
    return _generator.standard_normal(shape or None)


def random(size: Size = None) -> ROCArray:
    """Uniform float64 values in [0, 1)."""
    return _generator.random(size)


def standard_normal(size: Size = None) -> ROCArray:
    """Standard normal float64 values."""
    return _generator.standard_normal(size)


def uniform(low: Parameter = 0.0, high: Parameter = 1.0, size: Size = None) -> ROCArray:
    """Uniform values in [low, high)."""
    return _generator.uniform(low, high, size)


def normal(loc: Parameter = 0.0, scale: Parameter = 1.0, size: Size = None) -> ROCArray:
    """Normal values of mean `loc` and standard deviation `scale`."""
    return _generator.normal(loc, scale, size)


def randint(
    low: int, high: int | None = None, size: Size = None, dtype: DTypeLike = int64
) -> ROCArray:
    """Integers in [low, high), or in [0, low)."""
    return _generator.integers(low, high, size, dtype)


def choice(
    a: Parameter, size: Size = None, replace: bool = True, p: Parameter | None = None
) -> ROCArray:
    """Elements of `a`, or of `arange(a)`, drawn with probabilities `p`."""
    return _generator.choice(a, size, replace, p)


def permutation(x: Parameter) -> ROCArray:
    """A shuffled copy of x, or of `arange(x)`."""
    return _generator.permutation(x)


def shuffle(x: ROCArray) -> None:
    """Shuffle x's rows in place."""
    _generator.shuffle(x)
