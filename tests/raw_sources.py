"""CUDA source as people write it for NVIDIA's GPUs, each with a check against NumPy.

A check takes a namespace and a module, and uses only what CuPy has too, so it runs on either.
"""

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(0)


class Sample(NamedTuple):
    code: str
    names: tuple[str, ...]
    check: Any

    def run(self, xp):
        self.check(xp, xp.RawModule(code=self.code, name_expressions=self.names))


SAMPLES = {}


def sample(code, *names):
    def enter(check):
        SAMPLES[check.__name__] = Sample(code, names, check)

    return enter


@sample(
    r"""
#define FULL_MASK 0xffffffff
template <typename T> __inline__ __device__ T warp_sum(T v) {
  for (int offset = warpSize / 2; offset > 0; offset /= 2)
    v += __shfl_down_sync(FULL_MASK, v, offset);
  return v;
}
template <typename T> __global__ void __launch_bounds__(256, 2) total(const T* x, T* out, int n) {
  static __shared__ T partial[32];
  T v = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) v += x[i];
  v = warp_sum(v);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  if (threadIdx.x < 32) {
    v = warp_sum(threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : T(0));
    if (threadIdx.x == 0) atomicAdd(out, v);
  }
}
extern "C" __global__ void lanes(int* out) {
  const int t = threadIdx.y * blockDim.x + threadIdx.x, lane = t & 31, v = t * t;
  int* o = out + t * 14;
  o[0] = __shfl_sync(FULL_MASK, v, 37);
  o[1] = __shfl_up_sync(FULL_MASK, v, 3);
  o[2] = __shfl_down_sync(FULL_MASK, v, 3);
  o[3] = __shfl_xor_sync(FULL_MASK, v, 17);
  o[4] = __shfl_sync(FULL_MASK, v, 2, 8);
  o[5] = __shfl_down_sync(FULL_MASK, v, 5, 8);
  o[6] = __shfl_xor_sync(FULL_MASK, v, 8, 8);
  const unsigned thirds = o[7] = __ballot_sync(FULL_MASK, t % 3 == 0);
  o[8] = __any_sync(FULL_MASK, t == 40) + 2 * __all_sync(FULL_MASK, t != 70);
  o[9] = __match_any_sync(FULL_MASK, t % 5);
  if (t % 3 == 0) {
    o[10] = __shfl_sync(thirds, v, __ffs(thirds) - 1);
    o[11] = __reduce_add_sync(thirds, t);
  } else {
    o[10] = __ballot_sync(~thirds, t % 2);
    o[11] = __popc(__activemask() & thirds);
  }
  __syncwarp();
  o[12] = __reduce_max_sync(FULL_MASK, v) + warpSize + lane;
  o[13] = __shfl_xor_sync(FULL_MASK, (long long)t << 33, 1) >> 33;
}
""",
    "total<float>",
    "total<unsigned long long>",
)
def warps(xp, module):
    for name, dtype in (("float", np.float32), ("unsigned long long", np.uint64)):
        x = RNG.integers(0, 100, 5000).astype(dtype) * dtype(2**33)
        out = xp.asarray(np.zeros(1, dtype))
        module.get_function(f"total<{name}>")((3,), (160,), (xp.asarray(x), out, np.int32(x.size)))
        assert out.get()[0] == x.sum()

    out = xp.asarray(np.zeros((96, 14), np.int32))
    module.get_function("lanes")((1,), (16, 6), (out,))
    for t, row in enumerate(out.get().view(np.uint32).tolist()):
        first, lane = t - t % 32, t % 32
        warp = np.arange(first, first + 32)
        thirds = warp % 3 == 0

        def bits(votes):
            return sum(1 << int(n) for n in np.flatnonzero(votes))

        sources = [first + 5, t - 3 * (lane >= 3), t + 3 * (lane < 29), t ^ 17, t - t % 8 + 2]
        sources += [t + 5 * (t % 8 < 3), t & ~8]
        assert row == [
            *(source**2 for source in sources),
            bits(thirds),
            (40 in warp) + 2 * (70 not in warp),
            bits(warp % 5 == t % 5),
            warp[thirds][0] ** 2 if t % 3 == 0 else bits(~thirds & (warp % 2 == 1)),
            warp[thirds].sum() if t % 3 == 0 else 0,
            warp[-1] ** 2 + 32 + lane,
            t ^ 1,
        ], t


@sample(
    r"""
constexpr int TILE = 16;
extern "C" __global__ void product(const float* __restrict__ a, const float* __restrict__ b,
                                   float* c, int m, int n, int k) {
  __shared__ float as[TILE][TILE], bs[TILE][TILE];
  const int row = blockIdx.y * TILE + threadIdx.y, col = blockIdx.x * TILE + threadIdx.x;
  float sum = 0.f;
  for (int t = 0; t < k; t += TILE) {
    as[threadIdx.y][threadIdx.x] = row < m && t + threadIdx.x < k ? a[row * k + t + threadIdx.x] : 0;
    bs[threadIdx.y][threadIdx.x] = col < n && t + threadIdx.y < k ? b[(t + threadIdx.y) * n + col] : 0;
    __syncthreads();
    #pragma unroll
    for (int i = 0; i < TILE; ++i) sum = fmaf(as[threadIdx.y][i], bs[i][threadIdx.x], sum);
    __syncthreads();
  }
  if (row < m && col < n) c[row * n + col] = sum;
}
template <class T> __global__ void reverse(T* x, int* odd) {
  extern __shared__ __align__(sizeof(T)) unsigned char bytes[];
  T* staged = reinterpret_cast<T*>(bytes);
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = x[i];
  odd[blockIdx.x] = __syncthreads_count(int(x[i]) & 1);
  x[i] = staged[blockDim.x - 1 - threadIdx.x];
}
extern __shared__ int everywhere[];
extern "C" __global__ void places(int* out) {
  const dim3 size = blockDim;
  const int t = (threadIdx.z * size.y + threadIdx.y) * size.x + threadIdx.x;
  const int b = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  everywhere[t] = 100000 * blockIdx.z + 10000 * blockIdx.y + 1000 * blockIdx.x +
                  100 * threadIdx.z + 10 * threadIdx.y + threadIdx.x;
  __syncthreads();
  const int count = size.x * size.y * size.z;
  out[b * count + count - 1 - t] = everywhere[count - 1 - t];
}
""",
    "reverse<double>",
)
def shared_memory(xp, module):
    a, b = (RNG.integers(-9, 9, shape).astype(np.float32) for shape in ((33, 40), (40, 21)))
    c = xp.asarray(np.zeros((33, 21), np.float32))
    sizes = map(np.int32, (33, 21, 40))
    module.get_function("product")((2, 3), (16, 16), (xp.asarray(a), xp.asarray(b), c, *sizes))
    assert_array_equal(c.get(), a @ b)

    host = RNG.integers(0, 99, (3, 200)).astype(np.float64)
    x, odd = xp.asarray(host), xp.asarray(np.zeros(3, np.int32))
    module.get_function("reverse<double>")((3,), (200,), (x, odd), shared_mem=1600)
    assert_array_equal(x.get(), host[:, ::-1])
    assert_array_equal(odd.get(), (host % 2).sum(1))

    shape = (4, 3, 2, 3, 5, 7)
    out = xp.asarray(np.zeros(shape, np.int32))
    module.get_function("places")((2, 3, 4), (7, 5, 3), (out,), shared_mem=420)
    assert_array_equal(out.get(), np.tensordot(10 ** np.arange(5, -1, -1), np.indices(shape), 1))


@sample(
    r"""
__device__ float atomicMax(float* address, float value) {
  int old = *(int*)address, assumed;
  do {
    assumed = old;
    old = atomicCAS((int*)address, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (assumed != old);
  return __int_as_float(old);
}
extern "C" __global__ void tally(const unsigned char* x, int n, unsigned* bins, int* ints,
                                 float* top, double* sum) {
  __shared__ unsigned local[256];
  local[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) {
    const int v = __ldg(x + i);
    atomicAdd(&local[v], 1);
    atomicMin(ints, v - 300); atomicMax(ints + 1, v); atomicSub(ints + 2, v);
    atomicOr(ints + 3, 1 << v % 20); atomicXor(ints + 4, v * 77); atomicInc((unsigned*)ints + 5, 999);
    atomicExch(ints + 6, 7);
    atomicMax(top, v * 0.5f); atomicAdd(sum, v * 0.25);
  }
  __syncthreads();
  atomicAdd(bins + threadIdx.x, local[threadIdx.x]);
}
"""
)
def atomics(xp, module):
    x = RNG.integers(3, 250, 40_123).astype(np.uint8)
    sizes = ((256, np.uint32), (7, np.int32), (1, np.float32), (1, np.float64))
    results = [xp.asarray(np.zeros(*each)) for each in sizes]
    module.get_function("tally")((70,), (256,), (xp.asarray(x), np.int32(x.size), *results))
    bins, ints, top, total = (each.get() for each in results)
    v = x.astype(np.int32)
    assert_array_equal(bins, np.bincount(x, minlength=256))
    bitwise = [np.bitwise_or.reduce(1 << v % 20), np.bitwise_xor.reduce(v * 77)]
    assert ints.tolist() == [v.min() - 300, v.max(), -v.sum(), *bitwise, 123, 7]
    assert (top[0], total[0]) == (v.max() / 2, v.sum() / 4)


@sample(
    r"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
template <class H, class H2> __device__ void both(const H* x, const H* y, H* out, H* sum) {
#if __CUDA_ARCH__ >= 800
  const int i = threadIdx.x, n = blockDim.x;
  const H a = x[i], b = y[i];
  out[i] = a * b;
  out[n + i] = __hdiv(__hadd(a, b), H(3.0f));
  out[2 * n + i] = a > b ? __hneg(a) : __hmax(__habs(a), b);
  out[3 * n + i] = __shfl_xor_sync(0xffffffff, a, 1);
  if (i < n / 2) {
    const H2 pair = reinterpret_cast<const H2*>(x)[i];
    reinterpret_cast<H2*>(out + 4 * n)[i] = __hmul2(__lowhigh2highlow(pair), pair + pair);
  }
  atomicAdd(sum + i % 2, H(1.0f));
#endif
}
extern "C" __global__ void f16(const half* x, const half* y, half* out, half* sum) {
  both<half, half2>(x, y, out, sum);
}
extern "C" __global__ void bf16(const void* x, const void* y, void* out, void* sum) {
  using B = __nv_bfloat16;
  both<B, __nv_bfloat162>((const B*)x, (const B*)y, (B*)out, (B*)sum);
}
extern "C" __global__ void convert(const float* x, float* out, __half scale) {
  const float v = x[threadIdx.x];
  float* o = out + threadIdx.x * 7;
  o[0] = __half2float(__float2half(v));
  o[1] = __half2float(__float2half_rd(v));
  o[2] = __half2float(__float2half_ru(v));
  o[3] = __half2float(__float2half_rz(v));
  o[4] = __bfloat162float(__float2bfloat16(v));
  const float2 pair = __half22float2(__floats2half2_rn(1.0f, v));
  o[5] = pair.x * pair.y * __half2float(scale);
  o[6] = __half2int_rn(__int2half_rn(threadIdx.x * 41));
}
"""
)
def half_precision(xp, module):
    for name, dtype in (("f16", np.float16), ("bf16", ml_dtypes.bfloat16)):
        x, y = RNG.standard_normal((2, 64)).astype(dtype)
        passed = np.float16 if name == "f16" else np.uint16
        given = (x, y, np.zeros((5, 64), dtype), np.zeros(2, dtype))
        arrays = [xp.asarray(each.view(passed)) for each in given]
        module.get_function(name)((1,), (64,), tuple(arrays))
        swapped = x.reshape(-1, 2)[:, ::-1].ravel()
        chosen = np.where(x > y, -x, np.maximum(abs(x), y))
        expected = np.stack([x * y, (x + y) / dtype(3), chosen, swapped, swapped * (x + x)])
        assert_array_equal(arrays[2].get().view(np.uint16), expected.view(np.uint16))
        assert arrays[3].get().view(dtype).tolist() == [32, 32]

    v = np.float32([*RNG.standard_normal(58), 1e-9, -1e-9, 1e5, -1e5, 0.5, 2049])
    out = xp.asarray(np.zeros((64, 7), np.float32))
    module.get_function("convert")((1,), (64,), (xp.asarray(v), out, np.float16(2)))
    with np.errstate(over="ignore"):
        near, end = v.astype(np.float16), np.float16(np.inf)
        down = np.where(near > v, np.nextafter(near, -end), near)
        up = np.where(near < v, np.nextafter(near, end), near)
    brain, counts = v.astype(ml_dtypes.bfloat16), np.float16(np.arange(64) * 41)
    columns = [near, down, up, np.where(v < 0, up, down), brain, 2 * np.float32(near), counts]
    assert_array_equal(out.get(), np.transpose([each.astype(np.float32) for each in columns]))


@sample(
    r"""
#include <cuda/std/cstdint>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cupy/complex.cuh>
using cuda::std::int8_t; using cuda::std::uint16_t; using cuda::std::int64_t;
struct Settings { char flag; double scale; int counts[3]; };
__device__ float3 operator+(float3 a, float3 b) { return make_float3(a.x + b.x, a.y + b.y, a.z + b.z); }
__device__ void operator+=(float3& a, float3 b) { a = a + b; }
extern "C" __global__ void parameters(int8_t a, Settings s, uint16_t b, float4 v, bool c, int64_t d,
                                      complex<float> z, const int* absent, double* out) {
  float3 sum = make_float3(v.x, v.y, v.z);
  sum += sum;
  const double seen[] = {double(a), s.flag * s.scale, double(s.counts[2]), double(b), sum.z + v.w,
                         double(c), double(d), z.imag(), double(absent == nullptr),
                         double(min(size_t(d), 1 << 30)), max(0.5f, 0.75), double(max(-1, 1u))};
  for (int i = 0; i < 12; ++i) out[i] = seen[i];
}
namespace app {
template <class T, int N> __global__ void limits(T* out) {
  using L = cuda::std::numeric_limits<T>;
  out[0] = L::lowest(), out[1] = L::max();
  out[2] = cuda::std::is_floating_point<T>::value ? N : -N;
}
}
extern "C" __global__ void spin(const complex<double>* z, complex<double>* out) {
  const complex<double> w = z[threadIdx.x];
  out[threadIdx.x] = exp(w) * conj(w) / (2.0 + w * w) + abs(w);
}
extern "C" __global__ void functions(const float* x, float* out, unsigned* bits) {
  const float v = x[threadIdx.x];
  float s, c;
  sincosf(v, &s, &c);
  const float seen[] = {rsqrtf(v), __expf(v), erff(v), powf(v, 2.5f), s, c, sinpif(v), cospif(v),
                        __saturatef(v), __fdividef(1, v), float(__float2int_rd(-v)), normcdff(v), tanh(v),
                        erfinvf(erff(v / 4)), normcdfinvf(normcdff(-v))};
  for (int i = 0; i < 15; ++i) out[i * blockDim.x + threadIdx.x] = seen[i];
  const unsigned u = 0x80f01234u;
  const unsigned got[] = {__brev(u), unsigned(__clz(u >> 5)), __umulhi(u, u), __byte_perm(u, 0xaabbccdd, 0x7140),
                          __funnelshift_l(u, 1, 4), unsigned(__dp4a(int(u), 0x01020304, 5)), unsigned(__popc(1) - 2 < 0)};
  for (int i = 0; i < 7; ++i) bits[i] = got[i];
}
extern "C" __global__ void nothing() {}
""",
    "app::limits<float, 3>",
    "app::limits<int8_t, 4>",
)
def types_and_math(xp, module):
    record = np.dtype([("flag", "i1"), ("scale", "f8"), ("counts", "i4", 3)], align=True)
    four = np.float32([1, 2, 3, 4]).view([(name, "f4") for name in "xyzw"])
    out = xp.asarray(np.zeros(12))
    given = (np.int8(-3), np.array([(2, 1.25, (7, 8, 9))], record), np.uint16(60000), four)
    given += (np.bool_(True), np.int64(2**40 + 1), np.complex64(1 - 2j), None, out)
    module.get_function("parameters")((1,), (1,), given)
    assert out.get().tolist() == [
        -3,
        2.5,
        9,
        60000,
        10,
        1,
        2**40 + 1,
        -2,
        1,
        2**30,
        0.75,
        2**32 - 1,
    ]

    for name, info, last in (("float, 3", np.finfo("f4"), 3), ("int8_t, 4", np.iinfo("i1"), -4)):
        out = xp.asarray(np.zeros(3, info.dtype))
        module.get_function(f"app::limits<{name}>")((1,), (1,), (out,))
        assert out.get().tolist() == [info.min, info.max, last]

    z = RNG.standard_normal(20).view(np.complex128)
    out = xp.asarray(np.zeros_like(z))
    module.get_function("spin")((1,), (10,), (xp.asarray(z), out))
    assert_allclose(out.get(), np.exp(z) * z.conj() / (2 + z * z) + abs(z), rtol=1e-13)

    v = np.float32(RNG.uniform(0.1, 3, 32)).astype(np.float64)
    out, bits = xp.asarray(np.zeros((15, 32), np.float32)), xp.asarray(np.zeros(7, np.uint32))
    module.get_function("functions")((1,), (32,), (xp.asarray(np.float32(v)), out, bits))
    erf = np.vectorize(math.erf)
    expected = [v**-0.5, np.exp(v), erf(v), v**2.5, np.sin(v), np.cos(v), np.sin(np.pi * v)]
    expected += [np.cos(np.pi * v), v.clip(0, 1), 1 / v, np.floor(-v), (1 + erf(v / 2**0.5)) / 2]
    assert_allclose(out.get(), [*expected, np.tanh(v), v / 4, -v], rtol=3e-6)
    u, dot = 0x80F01234, 5 + 0x34 * 4 + 0x12 * 3 - 16 * 2 - 128
    assert bits.get().tolist() == [int(f"{u:b}"[::-1], 2), 5, u * u >> 32, 0xAA12DD34, 0x18, dot, 1]
    module.get_function("nothing")((1,), (1,), ())


@sample(
    r"""
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
extern "C" __global__ void softmax(const float* x, float* out, int* ranks, int rows, int n) {
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  const int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
  if (row >= rows) return;
  float top = -1e30f, sum = 0;
  for (int i = warp.thread_rank(); i < n; i += warp.size()) top = fmaxf(top, x[row * n + i]);
  top = cg::reduce(warp, top, cg::greater<float>{});
  for (int i = warp.thread_rank(); i < n; i += warp.size()) sum += expf(x[row * n + i] - top);
  sum = cg::reduce(warp, sum, cg::plus<float>{});
  for (int i = warp.thread_rank(); i < n; i += warp.size())
    __stcs(out + row * n + i, expf(__ldcs(x + row * n + i) - top) / sum);
  auto four = cg::tiled_partition<4>(warp);
  ranks[row * 32 + warp.thread_rank()] = four.shfl(warp.thread_rank(), 1) * 16 + four.ballot(four.thread_rank() > 1);
}
"""
)
def groups(xp, module):
    x = RNG.standard_normal((7, 77)).astype(np.float32)
    out, ranks = xp.asarray(np.zeros_like(x)), xp.asarray(np.zeros((7, 32), np.int32))
    given = (xp.asarray(x), out, ranks, np.int32(7), np.int32(77))
    module.get_function("softmax")((2,), (128,), given)
    powers = np.exp(x.astype(np.float64))
    assert_allclose(out.get(), powers / powers.sum(1, keepdims=True), rtol=2e-6)
    assert_array_equal(ranks.get(), [(np.arange(32) // 4 * 4 + 1) * 16 + 12] * 7)
