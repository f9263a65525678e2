"""Users' own kernels, called as CuPy's are.

These classes import the rest of the package when they need it, so `import rocarray` stays quick.
"""

from rocarray.raw.kernels import ElementwiseKernel, RawKernel, RawModule, ReductionKernel

__all__ = ["ElementwiseKernel", "RawKernel", "RawModule", "ReductionKernel"]
