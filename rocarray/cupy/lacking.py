"""What CuPy has and rocarray does not, and what to use instead."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

_KERNEL = "write the kernel as a RawKernel or an ElementwiseKernel"
_PRODUCTS = "call cupy.matmul, cupy.einsum or cupy.linalg, which use the device's own libraries"
_SPARSE = "use the matrices and the operators of cupyx.scipy.sparse"
_SHARING = "share the memory with cupy.from_dlpack or cupy.asarray"
_POOL = "arrays come from one pool for each device; see cupy.get_default_memory_pool()"
_PROFILE = "use `with rocarray.profile():`, or run the program under rocprof"
_PLANS = "plans are made and kept for you; call the transform without one"

_INSTEAD = {
    "cupy.cuda.{cublas,cusolver,cutensor,get_cublas_handle}": _PRODUCTS,
    "cupy.{cublas,cusolver,cutensor}": _PRODUCTS,
    "cupyx.{cusolver,cutensor,lapack,linalg}": _PRODUCTS,
    "cupyx.{cusparselt}": _SPARSE,
    "cupy.{sparse,cusparse}": _SPARSE,
    "cupy.cuda.{cusparse}": _SPARSE,
    "cupy.cuda.{cufft}": "call cupy.fft",
    "cupy.fft.config.{set_cufft_callbacks}": "apply the callback as array operations, which fuse",
    "cupy.fft.config.{show_plan_cache_info,set_plan_cache_size}": _PLANS,
    "cupy.fft.config.{set_cufft_gpus}": "give each GPU its own part of the batch",
    "cupyx.scipy.sparse.{dia_matrix,dia_array}": "call spdiags(data, offsets, m, n)",
    "cupyx.scipy.sparse.linalg.{spsolve,splu,spilu,factorized,spsolve_triangular,cgs}": (
        "iterate with cg, bicgstab or gmres, or if it is small give A.toarray() to cupy.linalg"
    ),
    "cupyx.scipy.sparse.linalg.{lsmr}": "call lsqr",
    "cupyx.scipy.sparse.linalg.{lobpcg}": "call eigsh",
    "cupyx.scipy.linalg.{lu}": "call lu_factor, whose result holds L below U",
    "cupy.cuda.{curand}": "call cupy.random",
    "cupy.cuda.{cub,thrust}": "call cupy.sort, cupy.cumsum and the reductions",
    "cupy.cuda.{cudnn}": "use rocarray.nn",
    "cupyx.{cudnn}": "use rocarray.nn",
    "cupy.cuda.{nccl}": "use Dask, with rocarray.local_cluster()",
    "cupyx.{distributed}": "use Dask, with rocarray.local_cluster()",
    "cupy.cuda.{texture}": "pass the kernel an array, and interpolate in its code",
    "cupy.cuda.{nvrtc,driver,function,Function,Module,compile_with_cache}": _KERNEL,
    "cupy.cuda.compiler.{compile_with_cache,compile_using_nvrtc}": _KERNEL,
    "cupyx.{jit,GeneralizedUFunc}": _KERNEL,
    "cupyx.{optimizing}": "run `python -m rocarray tune`",
    "cupy.cuda.{ManagedMemory,malloc_managed}": (
        "keep what does not fit in cupyx.empty_pinned arrays, and copy it in pieces"
    ),
    "cupy.cuda.{MemoryAsync,MemoryAsyncPool,malloc_async}": _POOL,
    "cupy.cuda.{PythonFunctionAllocator,CFunctionAllocator,using_allocator}": _POOL,
    "cupy.cuda.{MemoryHook,memory_hook,memory_hooks}": "read rocarray.memory.stats()",
    "cupy.cuda.{UnownedMemory,BaseMemory,Memory,MemoryPointer}": _SHARING,
    "cupy.{fromDlpack}": "pass the array itself to cupy.from_dlpack",
    "cupy.cuda.{ExternalStream}": "make a cupy.cuda.Stream, and give its `ptr` to the other side",
    "cupy.cuda.{profile,profiler}": _PROFILE,
    "cupy.cuda.runtime.{profilerStart,profilerStop}": _PROFILE,
    "cupyx.{allow_synchronize,DeviceSynchronized}": "`rocarray.profile()` lists each transfer",
    "cupy.cuda.{get_cuda_path,get_nvcc_path}": "no toolkit is needed to compile a RawKernel",
    "cupy.cuda.runtime.{malloc,free,mallocManaged,hostAlloc,freeHost}": (
        "make an array, and use its `data.ptr`"
    ),
    "cupy.cuda.runtime.{memcpy,memcpyAsync,memcpyPeer,memset,memsetAsync}": (
        "assign to an array, or call its `get`, `set`, `fill` or `to_device`"
    ),
    "cupy.cuda.runtime.{deviceEnablePeerAccess,deviceDisablePeerAccess}": (
        "a kernel reads one device's memory; copy with x.to_device"
    ),
    "cupy.cuda.runtime.{streamSynchronize,streamCreate,eventCreate}": (
        "use cupy.cuda.Stream and cupy.cuda.Event"
    ),
    "cupy.cuda.runtime.{driverGetVersion}": "call runtimeGetVersion",
    "cupyx.{get_runtime_info}": "run `python -m rocarray doctor`",
}
_KNOWN = {
    module + name: way
    for names, way in _INSTEAD.items()
    for module, listed in [names.removesuffix("}").split("{")]
    for name in listed.split(",")
}
#: These modules repeat names of `cupy.cuda`.
_PARTS_OF_CUDA = ("device", "memory", "pinned_memory", "stream")


def _refuse(path: str, way: str) -> NoReturn:
    raise AttributeError(f"{path} is not in rocarray, which stands in for CuPy here: {way}")


def refuse_known(path: str) -> None:
    """Raise AttributeError if the table has a way forward for this name."""
    module, _, name = path.rpartition(".")
    is_part = module.removeprefix("cupy.cuda.") in _PARTS_OF_CUDA
    if way := _KNOWN.get(f"cupy.cuda.{name}" if is_part else path):
        _refuse(path, way)


def refusal(
    module: str, way: str = "rocarray's docs/cupy.md lists what there is"
) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`. `way` is for the names that the table lacks."""

    def refuse(name: str) -> NoReturn:
        refuse_known(f"{module}.{name}")
        _refuse(f"{module}.{name}", way)

    return refuse
