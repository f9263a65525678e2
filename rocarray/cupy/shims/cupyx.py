"""Puts rocarray's layer in its own place."""

from rocarray.cupy import cupyx, importing

if __name__ == "cupyx":
    importing.alias("cupyx", cupyx)
    importing.install()
