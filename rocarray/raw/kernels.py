"""The four public classes. What compiles and launches is imported at the first call."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from rocarray.backends.base import ATTRIBUTES
from rocarray.backends.errors import CompileError
from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DTypeLike
from rocarray.runtime.device import Device, DeviceLike
from rocarray.runtime.streams import Stream

if TYPE_CHECKING:
    from rocarray.raw.loading import Function, Loaded

_T = TypeVar("_T")


@functools.cache
def _raw_launch() -> Callable[..., None]:
    from rocarray.raw.arguments import launch

    return launch


@functools.cache
def _elementwise_run() -> Callable[..., Sequence[ROCArray]]:
    from rocarray.raw.elementwise import run

    return run


@functools.cache
def _reduction_run() -> Callable[..., Sequence[ROCArray]]:
    from rocarray.raw.reduction import run

    return run


def _on_stream(
    name: str, stream: Stream, args: Sequence[Any], run: Callable[..., _T], *given: Any
) -> _T:
    from rocarray.raw.arguments import on_stream

    with on_stream(name, stream, args):
        return run(*given)


def _text(kind: str, what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{kind}: {what} must be a str, not {type(value).__name__}")
    return value


def _texts(kind: str, what: str, values: Iterable[str]) -> tuple[str, ...]:
    if isinstance(values, str):
        raise TypeError(f"{kind}: {what} must be a tuple of str, such as ({values!r},)")
    return tuple(_text(kind, f"each of {what}", each) for each in values)


def _identifier(kind: str, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", _text(kind, "name", name), re.ASCII):
        raise ValueError(f"{kind}: name must be a C identifier, not {name!r}")
    return name


class RawModule:
    """CUDA or HIP source with several kernels, which share its variables.

    `get_function` finds the kernels that are `extern "C"` or in `name_expressions`. `backend`,
    `translate_cucomplex` and `jitify` are taken for CuPy's sake, and change nothing.
    """

    __module__ = "rocarray"  # for pickles

    def __init__(
        self,
        *,
        code: str | None = None,
        path: str | None = None,
        options: Iterable[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Iterable[str] | None = None,
        jitify: bool | None = None,
    ) -> None:
        if path is not None:
            raise ValueError(
                f"RawModule: a compiled file such as {path!r} runs on one chip alone, and says "
                "nothing of its parameters; pass its source as code="
            )
        if enable_cooperative_groups:
            raise ValueError(
                "enable_cooperative_groups: blocks cannot wait for each other here; launch two "
                "kernels instead. Groups within a block work without this option."
            )
        self.code = _text("RawModule", "code", code)
        self.options = _texts("RawModule", "options", options)
        self.backend = backend
        self.name_expressions = _texts("RawModule", "name_expressions", name_expressions or ())
        for name in self.name_expressions:
            if not re.fullmatch(r"[A-Za-z_:][\w:<>,.*&()\[\]+\- ]*", name, re.ASCII):
                raise ValueError(f"{name!r} is not the name of a kernel, as `scale<float>` is")
        #: The one kernel of a RawKernel, which saves looking for the others.
        self._only: str | None = None
        self._loaded: dict[Device, Loaded] = {}

    def _on(self, device: Device) -> Loaded:
        if device not in self._loaded:
            from rocarray.raw import loading
            from rocarray.raw.program import program_of

            program = program_of(
                self._only or "RawModule", self.code, self.options, self.name_expressions
            )
            if not self._only:
                program = loading.with_c_kernels(device.backend.compiler, program)
            self._loaded.setdefault(device, loading.load(device, program))
        return self._loaded[device]

    def _function(self, name: str, device: Device) -> Function:
        loaded = self._on(device)
        names = loaded.program.names
        if name not in names:
            raise ValueError(
                f"get_function: the module has {', '.join(names) or 'no kernel'}, not {name!r}. "
                'Declare a kernel extern "C", or list it in name_expressions.'
            )
        from rocarray.raw.loading import Function

        return Function(loaded, names.index(name), name)

    def compile(self, log_stream: TextIO | None = None, *, device: DeviceLike = None) -> None:
        """Compile now instead of at first use. Any errors also go to `log_stream`."""
        try:
            self._on(Device(device))
        except CompileError as error:
            if log_stream is not None:
                print(error, file=log_stream)
            raise

    def get_function(self, name: str) -> RawKernel:
        """The kernel with this name, or with this entry of `name_expressions`."""
        kernel = RawKernel(self.code, name, self.options, self.backend)
        kernel._module = self
        kernel._on(Device())
        return kernel

    def get_global(
        self, name: str, dtype: DTypeLike = "uint8", *, device: DeviceLike = None
    ) -> ROCArray:
        """A one-axis array over a `__device__` or `__constant__` variable."""
        from rocarray.raw.variables import array_over

        return array_over(self._on(Device(device)), name, dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loaded": {}}


class RawKernel:
    """One kernel of CUDA or HIP source, compiled for each device at its first call there.

    >>> import rocarray as xp
    >>> double = xp.RawKernel('__global__ void twice(float* x) { x[threadIdx.x] *= 2; }', 'twice')
    >>> x = xp.arange(4, dtype=xp.float32)
    >>> double((1,), (4,), (x,))
    >>> x.tolist()
    [0.0, 2.0, 4.0, 6.0]
    """

    __module__ = "rocarray"  # for pickles

    def __init__(
        self,
        code: str,
        name: str,
        options: Iterable[str] = (),
        backend: str = "nvrtc",
        *,
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        jitify: bool | None = None,
    ) -> None:
        self.code = _text("RawKernel", "code", code)
        self.name = self.__name__ = _text("RawKernel", "name", name)
        self.options = _texts("RawKernel", "options", options)
        self.backend = backend
        #: Any launch may ask for all the shared memory of its chip, whatever this is set to.
        self.max_dynamic_shared_size_bytes = 48 * 1024
        self._module = RawModule(
            code=code,
            options=self.options,
            enable_cooperative_groups=enable_cooperative_groups,
            name_expressions=[name],
        )
        self._module._only = name
        self._functions: dict[Device, Function] = {}

    def _on(self, device: Device) -> Function:
        if device not in self._functions:
            self._functions[device] = self._module._function(self.name, device)
        return self._functions[device]

    def __call__(
        self,
        grid: Sequence[int] | int,
        block: Sequence[int] | int,
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Stream | None = None,
    ) -> None:
        """Queue `grid` blocks of `block` threads on the device of the arrays in `args`.

        An array is passed as the address of its first element. A Python number takes its
        parameter's type.
        """
        name = self.name
        if not isinstance(args, (tuple, list)):
            raise TypeError(
                f"{name}: args must be a tuple, such as (x,), not {type(args).__name__}"
            )
        if stream is None:
            _raw_launch()(name, self._on, grid, block, args, shared_mem)
        else:
            _on_stream(
                name, stream, args, _raw_launch(), name, self._on, grid, block, args, shared_mem
            )

    def compile(self, log_stream: TextIO | None = None, *, device: DeviceLike = None) -> None:
        """Compile now instead of at the first call. Any errors also go to `log_stream`."""
        self._module.compile(log_stream, device=device)

    @property
    def attributes(self) -> dict[str, int]:
        """What the current device's driver says of it; -1 for what that device cannot tell."""
        return dict.fromkeys(ATTRIBUTES, -1) | self._on(Device()).attributes

    max_threads_per_block = property(lambda self: self.attributes["max_threads_per_block"])
    shared_size_bytes = property(lambda self: self.attributes["shared_size_bytes"])
    const_size_bytes = property(lambda self: self.attributes["const_size_bytes"])
    local_size_bytes = property(lambda self: self.attributes["local_size_bytes"])
    num_regs = property(lambda self: self.attributes["num_regs"])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_functions": {}}

    def __repr__(self) -> str:
        return f"<RawKernel {self.name}>"


class _DeclaredKernel:
    """What ElementwiseKernel and ReductionKernel share."""

    def __init__(
        self, in_params: str, out_params: str, name: str, preamble: str, options: Iterable[str]
    ) -> None:
        from rocarray.raw.declared import parse

        kind = type(self).__name__
        self.name = self.__name__ = _identifier(kind, name)
        self.preamble = _text(kind, "preamble", preamble)
        self.options = _texts(kind, "options", options)
        self.params = parse(
            name, _text(kind, "in_params", in_params), _text(kind, "out_params", out_params)
        )
        self.nout = sum(each.is_output for each in self.params)
        self.nargs = len(self.params)
        self.nin = self.nargs - self.nout

    def _run(
        self, run: Callable[..., _T], args: Sequence[Any], stream: Stream | None, *options: Any
    ) -> _T:
        if stream is None:
            return run(self, args, *options)
        return _on_stream(self.name, stream, args, run, self, args, *options)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "params": [*map(tuple, self.params)]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from rocarray.raw.declared import Declared

        vars(self).update(state, params=tuple(map(Declared._make, state["params"])))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class ElementwiseKernel(_DeclaredKernel):
    """C++ statements that run for each element of broadcast arrays.

    >>> import rocarray as xp
    >>> squared_error = xp.ElementwiseKernel("T x, T y", "T z", "z = (x - y) * (x - y)")
    >>> squared_error(xp.arange(4.0), 1).tolist()
    [1.0, 0.0, 1.0, 4.0]
    """

    __module__ = "rocarray"  # for pickles

    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        *,
        options: Iterable[str] = (),
        loop_prep: str = "",
        after_loop: str = "",
    ) -> None:
        super().__init__(in_params, out_params, name, preamble, options)
        if any(each.name == "i" for each in self.params):
            raise ValueError(f"{name}: i is the loop's index, and cannot be a parameter")
        self.operation = _text(name, "operation", operation)
        self.loop_prep = _text(name, "loop_prep", loop_prep)
        self.after_loop = _text(name, "after_loop", after_loop)
        self.reduce_dims, self.no_return, self.return_tuple = reduce_dims, no_return, return_tuple

    def __call__(
        self,
        *args: Any,
        size: int | None = None,
        block_size: int | None = None,
        stream: Stream | None = None,
    ) -> Any:
        """The outputs, which are made unless they follow the inputs in `args`.

        `size` is the length of the loop where every array is raw.
        """
        outputs = self._run(_elementwise_run(), args, stream, size, block_size)
        if self.no_return:
            return None
        return outputs[0] if self.nout == 1 and not self.return_tuple else tuple(outputs)


class ReductionKernel(_DeclaredKernel):
    """Maps each element, merges pairs `a` and `b` in any order, and maps the last `a` to a result.

    >>> import rocarray as xp
    >>> length = xp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0")
    >>> length(xp.asarray([[3.0, 4.0], [5.0, 12.0]]), axis=1).tolist()
    [5.0, 13.0]
    """

    __module__ = "rocarray"  # for pickles

    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: str | float | None,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: Iterable[str] = (),
    ) -> None:
        super().__init__(in_params, out_params, name, preamble, options)
        if not self.nout:
            raise ValueError(f"{name}: out_params must name an output")
        if any(each.name == "a" and each.is_output for each in self.params):
            raise ValueError(f"{name}: a is the reduced value, and cannot be an output")
        self.map_expr = _text(name, "map_expr", map_expr)
        self.reduce_expr = _text(name, "reduce_expr", reduce_expr)
        self.post_map_expr = _text(name, "post_map_expr", post_map_expr)
        self.identity = None if identity is None or identity == "" else str(identity)
        self.reduce_type, self.reduce_dims = reduce_type, reduce_dims

    def __call__(
        self,
        *args: Any,
        out: ROCArray | None = None,
        axis: int | Sequence[int] | None = None,
        keepdims: bool = False,
        stream: Stream | None = None,
    ) -> Any:
        """The output, or a tuple of them. It is made unless it is `out` or follows the inputs."""
        if out is not None and (len(args) != self.nin or self.nout != 1):
            raise TypeError(
                f"{self.name}: out= is for one output, after {self.nin} inputs and nothing else"
            )
        given = args if out is None else (*args, out)
        outputs = self._run(_reduction_run(), given, stream, axis, keepdims)
        return outputs[0] if self.nout == 1 else tuple(outputs)
