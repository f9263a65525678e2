"""RawKernel and RawModule."""

import io
import os
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.cuda.compiler import CudaCompiler
from rocarray.raw import loading
from rocarray.raw.program import program_of
from tests.raw_sources import SAMPLES
from tests.support import ROOT, assert_same, run_python

SCALE = xp.RawKernel(
    """extern "C" __global__ void scale(const float* x, float* y, float factor, int n) {
         const int i = blockIdx.x * blockDim.x + threadIdx.x;
         if (i < n) y[i] = factor * x[i];
       }""",
    "scale",
)
PTX = """__global__ void lane(int* out) {
  /* asm("mov.u32 %0, 0;");
     is a comment */
#if FAST
  asm volatile ("mov.u32 %0, %%laneid;" : "=r"(out[threadIdx.x]));
#else
  asm volatile("" ::: "memory");
  out[threadIdx.x] = threadIdx.x % 32;
#endif
}"""


@pytest.mark.parametrize("name", ["warps", "shared_memory"])
def test_cuda_source_runs_unchanged(device, name):
    SAMPLES[name].run(xp)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(SAMPLES) - {"warps", "shared_memory"}))
def test_more_cuda_source_runs_unchanged(device, name):
    SAMPLES[name].run(xp)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "arch"),
    [("old", "gfx90a"), ("old", "gfx1100"), ("new", "gfx950"), ("new", "gfx1201")],
)
def test_cuda_source_compiles_with_hiprtc(release, arch):
    python = sys.executable if release == "old" else os.environ.get("ROCARRAY_TEST_NEW_PYTHON")
    if not python:
        pytest.skip("ROCARRAY_TEST_NEW_PYTHON is not set")
    script = f"""if True:
        from rocarray.backends.hip.compiler import HipCompiler
        from rocarray.raw import loading, program
        from tests.audit.code_object import CodeObject
        from tests.raw_sources import SAMPLES
        for name, each in SAMPLES.items():
            options = ["--use_fast_math"] * (name == "groups")
            source = program.program_of(name, each.code, options, each.names)
            built = loading.build(HipCompiler({arch!r}), source)
            kernels = CodeObject(built.binary).kernels
            assert set(built.symbols) <= set(kernels)
            print(*(each[".private_segment_fixed_size"] for each in kernels.values()))
    """
    result = subprocess.run([python, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    kernels = sum(each.code.count('"C" __global__') + len(each.names) for each in SAMPLES.values())
    assert result.stdout.split() == ["0"] * kernels  # no wrapper has pushed a value into memory


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_cuda_source_compiles_with_nvrtc(name):
    code, names, _ = SAMPLES[name]
    program = loading.with_c_kernels(CudaCompiler("sm_90"), program_of(name, code, (), names))
    assert len(program.names) == code.count('"C" __global__') + len(names)


@pytest.mark.slow
def test_hip_source_sees_whole_waves(device):
    code = """#include <hip/hip_runtime.h>
    __global__ void waves(unsigned long long* out) {
      int sum = 1;
      for (int distance = SIZE / 2; distance; distance /= 2) sum += __shfl_xor(sum, distance);
      const auto all = __ballot(1), own = 0ull + __ballot_sync(0xffffffff, threadIdx.x >= 48);
      const int last = __shfl_sync(~0ull, int(threadIdx.x), SIZE - 1);
      if (threadIdx.x == 63) out[0] = sum, out[1] = all, out[2] = own, out[3] = last;
    }"""
    out, wave = xp.zeros(4, dtype=xp.uint64), device.wave_size
    xp.RawKernel(code.replace("SIZE", str(wave)), "waves")((1,), (64,), (out,))
    assert out.tolist() == [wave, 2**wave - 1, 0xFFFF0000, 63]
    if wave == 64:
        with pytest.raises(xp.CompileError, match="warpSize is 64 on this chip"):
            xp.RawKernel(code.replace("SIZE", "warpSize"), "waves").compile()


def test_numbers_take_their_parameters_types_and_views_start_where_they_lie(device):
    x, y = xp.arange(10, dtype=xp.float32), xp.zeros(10, dtype=xp.float32)
    SCALE((1,), (32,), (x[2:], y[5:], 2, 3))
    SCALE(1, 32, [x.data.ptr + 4, y.data, 0.5, np.uint32(2)])
    SCALE((0,), (32,), (x, y, 9.0, 10))
    assert_same(y, np.float32([0.5, 1, 0, 0, 0, 4, 6, 8, 0, 0]))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x, y: (x, y, 2.0), TypeError, r"takes 4 arguments \(a pointer to float32, .*has 3"),
        (lambda x, y: (x, y, 2.0, 4, 4), TypeError, "args has 5"),
        (lambda x, y: (x.get(), y, 2.0, 4), TypeError, r"args\[0\] is a host array.*asarray"),
        (lambda x, y: (x[:1].get(), y, 2.0, 1), TypeError, "host array"),
        (lambda x, y: ([1.0], y, 2.0, 1), TypeError, "host array"),
        (lambda x, y: (4, y, 2.0, x), TypeError, "must be a pointer to float32, not int"),
        (lambda x, y: (x, y, x[0], 4), TypeError, "must be float32, not ROCArray"),
        (lambda x, y: (x, y, np.float64(2), 4), TypeError, r"float32, not float64 \(8 bytes\)"),
        (lambda x, y: (x, y, 2.0, np.int64(4)), TypeError, "int32, not int64"),
        (lambda x, y: (x, y, np.int32(2), 4), TypeError, "float32, not int32"),
        (lambda x, y: (x, y, 2.0, 2**31), OverflowError, "cannot hold 2147483648"),
        (lambda x, y: (x, y, 2.0, 3.5), TypeError, "cannot hold 3.5"),
        (lambda x, y: (x, y, "2", 4), TypeError, "not str"),
        (lambda x, y: (x.astype(float), y, 2.0, 4), TypeError, "the array is float64"),
        (lambda x, y: (x.to_device("cpu:gfx90a"), y, 2.0, 4), ValueError, "different devices"),
        (lambda x, y: x, TypeError, r"args must be a tuple"),
    ],
)
def test_wrong_arguments_are_refused_before_the_launch(device, change, error, message):
    x, y = xp.ones(4, dtype=xp.float32), xp.zeros(4, dtype=xp.float32)
    with pytest.raises(error, match=f"scale: .*{message}"):
        SCALE((1,), (4,), change(x, y))
    assert y.tolist() == [0] * 4


@pytest.mark.parametrize(
    ("grid", "block", "shared", "message"),
    [
        ((1,), (1025,), 0, "a block has 1 to 1024 threads"),
        ((1,), (0,), 0, "a block has"),
        ((1,), (1, 1, 65), 0, "a block has"),
        ((1, 65536), (1,), 0, "a grid has at most"),
        ((2**22,), (1024,), 0, r"fewer than 2\*\*32"),
        ((-1,), (1,), 0, "none negative"),
        ((1, 1, 1, 1), (1,), 0, "one to three"),
        ((10 / 4,), (1,), 0, "tuple of integers"),
        ((1,), (1,), -1, "shared_mem can be 0 to"),
        ((1,), (1,), 2**20, "shared_mem can be 0 to"),
    ],
)
def test_launches_that_a_gpu_would_refuse(device, grid, block, shared, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SCALE(grid, block, (None, None, 1.0, 0), shared_mem=shared)


def test_a_kernel_counts_as_writing_all_the_memory_of_its_arguments(device):
    with xp.fusion.mode("always"):
        y = xp.asarray(np.float32([1, 2, 3, 4]))
        before, x = y[2:] + 1, y * 10
        SCALE((1,), (4,), (x, y[:1], 2, 4))
        assert (before.tolist(), y.tolist()) == ([4, 5], [20, 40, 60, 80])


def test_a_kernel_that_casts_const_away_spoils_no_earlier_value(device):
    clear = xp.RawKernel("__global__ void k(const float* x) { const_cast<float*>(x)[1] = 0; }", "k")
    with xp.fusion.mode("always"):
        y = xp.asarray(np.float32([1, 2]))
        before = y[1:] + 1
        clear(1, 1, (y[:1],))
        assert (before.tolist(), y.tolist()) == ([3], [1, 0])


def test_read_only_memory_needs_a_const_pointer():
    host = np.float32([1, 2])
    host.flags.writeable = False
    x, y = xp.from_dlpack(host), xp.zeros(2, dtype=xp.float32, device="cpu")
    SCALE((1,), (2,), (x, y, 3, 2))
    with pytest.raises(ValueError, match="read-only"):
        SCALE((1,), (2,), (y, x, 3, 2))
    assert (y.tolist(), host.tolist()) == ([3, 6], [1, 2])


def test_a_result_that_is_not_row_major_is_refused_unless_its_address_is_asked_for(device):
    """CuPy's `a.T + 1` is row-major, so a kernel written for it would read ours transposed."""
    host = np.arange(6, dtype=np.float32).reshape(2, 3)
    a, y = xp.asarray(host), xp.zeros(6, dtype=xp.float32)
    for x in (a.T + 1, xp.cumsum(a.T, axis=0), xp.zeros_like(a.T), xp.asarray(host.T)):
        with pytest.raises(ValueError, match=r"args\[0\] .*ascontiguousarray"):
            SCALE((1,), (6,), (x, y, 1, 1))
    SCALE((1,), (6,), (xp.ascontiguousarray(a.T + 1), y, 1, 6))
    assert_same(y, (host.T + 1).ravel())
    SCALE((1,), (6,), (a.T, y, 1, 6))
    assert_same(y, host.ravel())
    for chosen in ((a.T + 1).data, xp.asfortranarray(a.T + 1)):
        SCALE((1,), (6,), (chosen, y, 1, 6))
        assert_same(y, host.ravel() + 1)
        y[...] = 0
    with pytest.raises(ValueError, match=r"args\[1\], whose pointer is not const.*read-only"):
        SCALE((1,), (6,), (a, xp.broadcast_to(y, (2, 6)).data, 1, 6))


def test_an_included_header_gives_all_of_its_names(device):
    code = """#include <cupy/complex.cuh>
    template <class T> __global__ void twice(T* x) { x[threadIdx.x] += x[threadIdx.x]; }"""
    module = xp.RawModule(code=code, name_expressions=["twice<complex<double>>"])
    z = xp.asarray([1 + 2j, -3j])
    module.get_function("twice<complex<double>>")((1,), (2,), (z,))
    assert_same(z, [2 + 4j, -6j])


def test_names_that_no_line_spells_out(device, tmp_path):
    (tmp_path / "own.h").write_text("#include <cuComplex.h>\n#include <cupy/complex.cuh>\n")
    code = """#include "own.h"
    #include PRECISION
    #include <limits>
    #include <cooperative_groups.h>
    #define JOIN(a, b) a##b
    __global__ void k(float* out) {
      out[0] = JOIN(cuCab, sf)(JOIN(make_cuCom, plex)(3, 4));
      out[1] = sqrt(JOIN(__ha, lf)(9));
      out[2] = JOIN(s, td)::numeric_limits<short>::max();
      out[3] = JOIN(cooperative, _groups)::this_thread_block().size();
      out[4] = NUMBER<float>(1, 2).imag();
    }"""
    options = (f"-I{tmp_path}", "-DPRECISION=<cuda_fp16.h>", "-DNUMBER=complex")
    out = xp.zeros(5, dtype=xp.float32)
    xp.RawKernel(code, "k", options)((1,), (1,), (out,))
    assert out.tolist() == [5, 3, 32767, 1, 2]


def test_a_carray_parameter_takes_any_order_and_is_checked():
    code = """#include <cupy/carray.cuh>
    __global__ void k(CArray<const double, 2> x, CArray<double, 1, true> y, CArray<int, 0> n) {
      const CArray<double, 2> rows(&y[0], {2, 2}), columns(&y[0], {2, 2}, {8, 16});
      rows[{0, 1}] = x[{0, 1}], columns[{0, 1}] = x.strides()[0] + n[0];
    }"""
    kernel, y, n = xp.RawKernel(code, "k"), xp.zeros(4), xp.asarray(100, dtype=xp.int32)
    x = xp.asarray([[1.0, 2.0], [3.0, 4.0]]).T + 1
    kernel((1,), (1,), (x, y, n))
    assert y.tolist() == [0, 4, 108, 0]
    for bad in (y[::2], y[None], y.astype(xp.complex128), None):
        with pytest.raises(TypeError, match=r"args\[1\] must be a row-major 1-d array of float64"):
            kernel((1,), (1,), (x, bad, n))


def test_the_constants_of_half_precision():
    names = ["INF", "NAN", "MIN_DENORM", "MAX_NORMAL", "NEG_ZERO", "ZERO", "ONE"]
    listed = ", ".join(f"CUDART_{name}_{kind}" for kind in ("FP16", "BF16") for name in names)
    kernel = xp.ElementwiseKernel("", "float32 y", f"const float all[] = {{{listed}}}; y = all[i]")
    expected = [
        (np.inf, np.nan, info.smallest_subnormal, info.max, -0.0, 0, 1)
        for info in map(ml_dtypes.finfo, (np.float16, ml_dtypes.bfloat16))
    ]
    assert_same(kernel(xp.empty(14, xp.float32)), np.array(expected, np.float32).ravel())


def test_complex_powers_of_mixed_types():
    operation = (
        "y = pow(2.0, z) + 3.0 * pow(z, 1.5) + 5.0 * pow(complex<float>(2, 1), z) + pow(z, 2)"
    )
    z = np.array([0.5 - 0.25j, -2 + 1j])
    result = xp.ElementwiseKernel("T z", "T y", operation)(xp.asarray(z))
    np.testing.assert_allclose(
        result.get(), 2**z + 3 * z**1.5 + 5 * (2 + 1j) ** z + z**2, rtol=1e-14
    )


def test_a_raw_argument_goes_on_as_a_carray():
    preamble = "__device__ double corner(CArray<double, 2> a) { return a[{1, 0}] + a.size(); }"
    kernel = xp.ElementwiseKernel("raw T x", "T y", "y = corner(x)", preamble=preamble)
    assert kernel(xp.asarray([[1.0, 2.0], [3.0, 4.0]]).T, size=1).tolist() == [6]


def test_the_names_of_other_headers_are_free(device):
    code = """struct cuComplex { float r, i; };
    template <class T> struct complex { T half; };
    __global__ void k(float* out) { *out = std::move(complex<cuComplex>{{1, 2}}).half.i; }"""
    out = xp.zeros(1, dtype=xp.float32)
    xp.RawKernel(code, "k")((1,), (1,), (out,))
    assert out.item() == 2


def test_streams_graphs_and_profiles(device):
    x, y = xp.ones(8, dtype=xp.float32), xp.zeros(8, dtype=xp.float32)
    stream = xp.Stream(non_blocking=True)
    xp.synchronize()
    SCALE((1,), (8,), (x, y, 2, 8), stream=stream)
    with stream:
        assert y.tolist() == [2] * 8
    with xp.Graph() as graph:
        SCALE((1,), (8,), (y + x, y, 2, 8))
        SCALE((1,), (8,), (y, y, 5, 4))
    assert y.tolist() == [2] * 8
    graph.launch()
    graph.launch()
    with xp.profile() as seen:
        SCALE((1,), (8,), (y, x, 1, 8))
    assert x.tolist() == [310] * 4 + [14] * 4
    assert [(each.name, each.bytes) for each in seen.launches] == [("scale", 64)]


def test_a_modules_kernels_share_its_variables(device):
    module = xp.RawModule(
        code="""
        __constant__ float weights[3];
        __device__ int index = 40;
        #define KERNEL(name, value) \\
          extern "C" __global__ void name##_it(float* x) { x[threadIdx.x] = value; }
        KERNEL(weigh, weights[threadIdx.x] * x[threadIdx.x])
        KERNEL(count, ++index)
        #if 0
        extern "C" __global__ void absent() {}
        #endif
        extern "C" __device__ int helper() { return 1; }
        __global__ void mangled() {}"""
    )
    x = xp.ones(3, dtype=xp.float32)
    module.get_global("weights", xp.float32)[:] = [2, 3, 4]
    module.get_function("weigh_it")((1,), (3,), (x,))
    module.get_function("count_it")((1,), (1,), (x,))
    assert (x.tolist(), module.get_global("index", xp.int32).tolist()) == ([41, 3, 4], [41])
    for name in ("absent", "helper", "mangled"):
        with pytest.raises(ValueError, match=r"has count_it, weigh_it, not.*name_expressions"):
            module.get_function(name)
    with pytest.raises(ValueError, match="has index, weights, not 'bias'"):
        module.get_global("bias")
    with pytest.raises(ValueError, match="12 bytes"):
        module.get_global("weights", xp.float64)


def test_options_and_headers_of_ones_own(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a.cuh").write_text('#pragma once\n#include "b.h"\nconstexpr int A = B;\n')
    code = """\ufeff#include <deep/a.cuh>\r
        #include "deep/a.cuh" // again
        #ifdef NEVER
        #include <thrust/sort.h>
        #endif
        __global__ void k(T* out) { *out = A + TWICE(N) + FLAG; }"""
    options = ("-I", str(tmp_path), "-DT=int", "-D", "N=4", "-DTWICE(x)=2*x", "--define-macro=FLAG")
    options += ("--std=c++11", "-lineinfo", "--maxrregcount=64", "-O3", "--fmad=false")
    out = xp.zeros(1, dtype=xp.int32)
    for value in (100, 200):  # the cache notices the change
        (tmp_path / "deep/b.h").write_text(f'#include "a.cuh"\n#define B {value}')
        xp.RawKernel(code, "k", options)((1,), (1,), (out,))
        assert out.item() == value + 9
    with pytest.raises(xp.CompileError, match=r"code[:(]4.*thrust/sort.h is neither built in"):
        xp.RawKernel(code, "k", (*options, "-DNEVER")).compile()


def test_inline_ptx_is_refused_by_its_line_unless_it_is_left_out(device):
    out = xp.zeros(40, dtype=xp.int32)
    fast = xp.RawKernel(PTX, "lane", ("-DFAST",))
    if device.kind == "cuda":
        fast((1,), (40,), (out,))
    else:
        with pytest.raises(
            xp.CompileError, match=r"inline PTX.*\n  line 5 of code: asm.*laneid.*\nW"
        ):
            fast((1,), (40,), (out,))
        xp.RawKernel(PTX, "lane")((1,), (40,), (out,))
    assert out.tolist() == [each % 32 for each in range(40)]


def test_compile_errors_name_the_users_lines():
    log = io.StringIO()
    with pytest.raises(xp.CompileError, match=r"k did not compile(.|\n)*code[:(]3.*oops"):
        xp.RawKernel("/* a\nb */ __global__ void k(int* x) {\n *x = oops; }", "k").compile(log)
    assert "oops" in log.getvalue()
    with pytest.raises(xp.CompileError, match="must define a __global__ function for other"):
        xp.RawKernel("__global__ void k() {}", "other").compile()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xp.RawKernel(b"", "k"), "code must be a str"),
        (lambda: xp.RawKernel("", "k); int y = (1"), "not the name of a kernel"),
        (lambda: xp.RawKernel("", "k", "-DN=1"), r"tuple of str, such as \('-DN=1',\)"),
        (lambda: xp.RawKernel("", "k", ("--std=fortran",)).compile(), "not a value"),
        (lambda: xp.RawKernel("", "k", enable_cooperative_groups=True), "launch two kernels"),
        (lambda: xp.RawModule(path="k.cubin"), "pass its source"),
    ],
)
def test_what_cannot_be_a_kernel(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("name", ["cpu", "cpu:gfx942"])
def test_the_cpu_reports_what_would_be_undefined_on_a_gpu(name):
    kernel = xp.RawKernel(
        """__global__ void faulty(int* x, int fault) {
          extern __shared__ int staged[];
          staged[threadIdx.x] = 1;
          assert(fault != 1);
          if (fault == 1) x[1 << 30] = 0;
          if (fault == 2 && threadIdx.x < 16) x[0] = __shfl_sync(0xffffffff, 1, 0);
          __syncthreads();
        }""",
        "faulty",
    )
    x = xp.zeros(1, dtype=xp.int32, device=name)
    faults = {(0, 128): "pass a larger shared_mem", (1, 256): "`fault != 1`", (2, 256): "the mask"}
    for (fault, shared), message in faults.items():
        with pytest.raises(xp.DeviceError, match=f"faulty: .*{message}"):
            kernel((2,), (64,), (x, fault), shared_mem=shared)
    kernel((2,), (64,), (x, 0), shared_mem=256)


@pytest.mark.slow
def test_launch_bounds_and_attributes(device):
    code = """__global__ void __launch_bounds__(64) k(int* x) {
      __shared__ int s[100]; s[threadIdx.x] = *x; __syncthreads(); *x = s[*x] + 1; }"""
    kernel, x = xp.RawKernel(code, "k"), xp.zeros(1, dtype=xp.int32)
    kernel((1,), (1,), (x,))
    assert x.item() == 1
    if device.kind == "cpu":
        assert (kernel.max_threads_per_block, kernel.num_regs) == (1024, -1)
    else:
        assert (kernel.max_threads_per_block, kernel.shared_size_bytes) == (64, 400)
        with pytest.raises(ValueError, match="allow 64 threads in a block, not 96"):
            kernel((1,), (96,), (x,))
    kernel((1,), (1,), (xp.zeros_like(x),), shared_mem=60_000)


def test_kernels_pickle_after_use():
    x = xp.ones(2, dtype=xp.float32)
    SCALE((1,), (2,), (x, x, 2, 2))
    pickle.loads(pickle.dumps(SCALE))((1,), (2,), (x, x, 3, 2))
    assert x.tolist() == [6, 6]


def test_the_cpus_workers_finish_despite_an_interrupt_and_are_not_needed_at_exit():
    result = run_python(
        """
        import atexit, signal, rocarray as xp
        late = xp.RawKernel('''__global__ void late(int* x) {
          if (blockIdx.x == 0) for (const long start = clock(); clock() - start < 300000;) {}
          ++x[blockIdx.x]; }''', "late")
        x = xp.zeros(2, dtype=xp.int32)
        late(2, 1, (x,))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            late(2, 1, (x,))
        except KeyboardInterrupt:
            print(x.tolist())
        atexit.register(lambda: (late(2, 1, (x,)), print(x.tolist())))
        """,
        ROCARRAY_DEVICE="cpu",
    )
    assert result.stdout == "[2, 2]\n[3, 3]\n", result.stderr


def test_printf_and_a_light_import():
    result = run_python(
        r"""
        import sys, rocarray as xp
        assert "rocarray.raw.dialect" not in sys.modules
        xp.RawKernel('__global__ void k(float x) { printf("// %.1f\\n", x); }', "k")(1, 2, (1.5,))
        xp.synchronize()
        """
    )
    assert result.stdout == "// 1.5\n" * 2, result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_cupy_passes_the_same_checks_with_nvidias_own_headers(name):
    if xp.Device().kind != "cuda":
        pytest.skip("needs an NVIDIA GPU")
    SAMPLES[name].run(pytest.importorskip("cupy"))


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("TINYGRAD_DIR"), reason="optional: needs the emulator")
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_warps_keep_their_meaning_in_amds_machine_code(arch):
    command = [sys.executable, "-m", "tests.raw_machine_code", arch, "warps", "groups"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.stdout == "warps\ngroups\n", result.stderr
