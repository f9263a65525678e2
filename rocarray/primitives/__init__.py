"""The primitives: a module for each family, named as its file under `kernels/array/`."""
