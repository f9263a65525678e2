"""The kernels' NVIDIA branch compiles. NVRTC needs no GPU."""

import pytest

from rocarray.backends.cuda.compiler import CudaCompiler
from rocarray.runtime import kernel_cache
from rocarray.tools import catalogue
from tests.audit import audit

PARTS = 8


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS))
def test_a_sample_of_the_catalogue_compiles(part):
    compiler = CudaCompiler("sm_90")
    kernels = [x.kernel for x in audit.sample(catalogue.entries(compiler.target))][part::PARTS]
    binary = kernel_cache.build(compiler, kernels)
    assert kernels
    assert [x.name for x in kernels if x.symbol.encode() not in binary] == []
