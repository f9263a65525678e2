// cupy/carray.cuh: the half-precision types of CuPy's kernels, whose arithmetic is done in float.

typedef ra::cuda::Half<ra::cuda::Binary16, false> float16;
typedef ra::cuda::Half<ra::cuda::Brain16, false> bfloat16;
