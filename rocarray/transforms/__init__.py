"""Functions that take a function of arrays, and give another."""

from rocarray.transforms.jitted import jit

__all__ = ["jit"]
