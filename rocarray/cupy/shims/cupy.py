"""Puts rocarray's layer in its own place."""

from rocarray import cupy
from rocarray.cupy import importing

if __name__ == "cupy":
    importing.alias("cupy", cupy)
    importing.install()
