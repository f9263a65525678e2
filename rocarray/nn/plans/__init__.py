"""The planners of the kernels under `kernels/nn/`."""
