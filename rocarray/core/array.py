"""`ROCArray`: a layout over a buffer on one device."""

from __future__ import annotations

import contextlib
import dis
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from types import ModuleType
from typing import Any, ClassVar, Literal, NoReturn, TypeAlias

import numpy as np
import numpy.typing as npt

from rocarray import interrupts
from rocarray.core.methods import Methods
from rocarray.core.table import Table
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape
from rocarray.runtime.blocks import Buffer
from rocarray.runtime.device import Device, DeviceLike
from rocarray.runtime.streams import Stream
from rocarray.runtime.tracing import traces, untraced

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

PythonScalar: TypeAlias = bool | int | float | complex
#: What operations accept. Host data is copied to the device of the other operands.
ArrayLike: TypeAlias = "ROCArray | PythonScalar | np.generic | npt.NDArray[Any]"

_Unary: TypeAlias = "Callable[[ROCArray], ROCArray]"
_Binary: TypeAlias = "Callable[[ROCArray, ArrayLike], ROCArray]"


def _is_asked_by_bytearray() -> bool:
    """Python 3.11 has no `__buffer__`. There `bytearray(x)` tries `__index__`, and then iterates.

    It leaves no frame of its own, so this looks for its name on the line that is running.
    """
    caller = sys._getframe(2)
    return "bytearray" in caller.f_code.co_names and any(
        each.argval == "bytearray" and each.positions and each.positions.lineno == caller.f_lineno
        for each in dis.get_instructions(caller.f_code)
    )


class Memory:
    """Where an array's elements start."""

    def __init__(self, array: ROCArray) -> None:
        self.array = array

    @property
    def ptr(self) -> int:
        return self.array.data_ptr()

    @property
    def device(self) -> Device:
        return self.array.device

    @property
    def size(self) -> int:
        """The bytes from there to the end of the array's last element in memory."""
        return self.array._layout.high if self.array.size else 0

    @property
    def mem(self) -> Memory:
        """That of the array's base."""
        return self if (base := self.array.base) is None else Memory(base)

    def __int__(self) -> int:
        return int(self.ptr)

    def __add__(self, offset: int) -> NoReturn:
        raise TypeError("data takes no offset; slice the array first, as in x[n:].data")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"an array's data has ptr, size, mem and device, but no {name}; to copy or set memory, "
            "assign to the array, or call its get, set or fill"
        )


class ROCArray(Methods):
    """An n-dimensional array on a device. Make one with `asarray`, `zeros` and their kin.

    Slices, transposes and broadcasts are views, and share memory as NumPy's do. Where NumPy gives a
    scalar, as for `x[0]` or a sum, this is a 0-d array that behaves as a value.
    """

    __slots__ = (
        "__weakref__",
        "_arguments",
        "_device",
        "_expression",
        "_last_row",
        "_layout",
        "_memory",
        "_offset",
        "_queue",
    )

    _table: Table[ROCArray]
    #: Its Buffer. The deferred value of a small array has none, but its stream's token, and the
    #: next three; see expressions.py. `_arguments` is None in every other array.
    _memory: Any
    _arguments: Any
    _expression: Any
    _queue: Any
    #: The bytes from the buffer's start to the first element.
    _offset: int
    _device: Device
    _layout: Layout
    #: The last integer that it was indexed by, if any.
    _last_row: int

    #: Above NumPy's, and below Dask's 11: a mixed result is of the type with the higher one.
    __array_priority__ = 10

    def __new__(
        cls,
        shape: int | Sequence[int],
        dtype: dtypes.DTypeLike | None = None,
        memptr: Memory | None = None,
        strides: Sequence[int] | None = None,
        order: Literal["C", "F"] = "C",
        *,
        device: DeviceLike = None,
    ) -> ROCArray:
        """What `empty` gives; or with another array's `data` as `memptr`, a view of that."""
        if cls is not ROCArray:
            raise TypeError(f"{cls.__name__}: ROCArray has no subclasses; hold one in an attribute")
        return cls._table.construct(shape, dtype, memptr, strides, order, device)

    @property
    def _buffer(self) -> Buffer:
        """What it shares with its views. Asking stores a small deferred value."""
        if self._arguments is not None:
            self._table.store_small(self)
        buffer: Buffer = self._memory
        return buffer

    @_buffer.setter
    def _buffer(self, buffer: Buffer) -> None:
        self._memory, self._arguments, self._queue = buffer, None, None

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @shape.setter
    def shape(self, shape: int | Sequence[int]) -> None:
        self._table.set_shape(self, shape)

    @property
    def ndim(self) -> int:
        return self._layout.ndim

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def itemsize(self) -> int:
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as NumPy's."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    @property
    def device(self) -> Device:
        return self._device

    @property
    def T(self) -> ROCArray:
        """A view with the axes reversed."""
        return self._table.reversed_axes(self)

    @property
    def mT(self) -> ROCArray:
        """A view with the last two axes swapped."""
        return self._table.matrix_transpose(self)

    def to_device(self, device: DeviceLike, /, *, stream: Stream | None = None) -> ROCArray:
        """This array if it is on `device`, else a copy there, made on `stream` if one is given."""
        if stream is not None and not isinstance(stream, Stream):
            raise ValueError(f"to_device: stream must be a Stream or None, not {stream!r}")
        with stream or contextlib.nullcontext():
            return self._table.to_device(self, Device(device))

    def get(
        self,
        stream: Stream | None = None,
        order: Literal["C", "F", "A", "K"] = "K",
        out: npt.NDArray[Any] | None = None,
        blocking: bool = True,
    ) -> npt.NDArray[Any]:
        """A writable NumPy copy, in the same memory order; or `out`, filled.

        It waits, unless `blocking` is false and `out` is from `empty_pinned`.
        """
        if stream is None and out is None and order == "K":
            return self._table.download(self)
        return self._table.get(self, stream, order, out, blocking)

    def set(
        self, arr: npt.NDArray[Any], stream: Stream | None = None, *, blocking: bool = True
    ) -> None:
        """Fill it from a NumPy array of its shape and dtype.

        It waits, unless `blocking` is false and `arr` is from `empty_pinned`.
        """
        self._table.set(self, arr, stream, blocking)

    def to_numpy(self) -> npt.NDArray[Any]:
        """`get`, as xarray and matplotlib call it."""
        return self.get()

    def item(self, *index: int | tuple[int, ...]) -> PythonScalar:
        """The only element as a Python number; or the one at a row-major or a full index."""
        if index:
            (key,) = index if len(index) == 1 else (index,)
            return (self[key] if isinstance(key, tuple) else self.flat[key]).item()
        if self._layout.size != 1:
            raise ValueError(f"item: the array must have one element, not shape {self.shape}")
        return self._table.item(self)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.get().tolist()

    def tobytes(self, order: Literal["C", "F", "A"] = "C") -> bytes:
        """The bytes of the elements, on the host."""
        self._table.require_own_bytes("tobytes", self)
        return self.ravel(order).get().tobytes()

    def __bytes__(self) -> bytes:
        is_length = not self.ndim and self.dtype.kind in "iu"  # as for NumPy's, and for an int
        return bytes(int(self)) if is_length else self.tobytes()

    #: Without this, `bytearray(x)` would iterate. From Python 3.12 on, NumPy too tries it first.
    __buffer__ = staticmethod(
        interrupts.refusal(TypeError, "a ROCArray has no buffer; use x.tobytes() or x.get()")
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._table.array_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        arguments: tuple[Any, ...],
        options: dict[str, Any],
    ) -> Any:
        return self._table.array_function(self, function, types, arguments, options)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> npt.NDArray[Any]:
        return self._table.host_copy(self, dtype, copy)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"__array_namespace__: version {api_version!r} is not one of {API_VERSIONS}"
            )
        return sys.modules["rocarray"]

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule that shares this array's memory, ready for work on `stream`."""
        return self._table.to_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return self._table.dlpack_device(self._device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Describes a GPU array to libraries that lack DLPack. It waits for the current stream."""
        return self._table.cuda_array_interface(self)

    @property
    def data(self) -> Memory:
        """`x.data.ptr` is `x.data_ptr()`, as CuPy spells it."""
        return Memory(self)

    def data_ptr(self) -> int:
        """The address of the first element, for work on the current stream while x lives.

        Operations on this memory are no longer deferred, since anything may now write it.
        """
        return self._table.address_of(self)

    def _number(self, conversion: str, kinds: str) -> Any:
        if self._layout.shape or dtypes.kind(self._layout.dtype) not in kinds:
            raise TypeError(
                f"{conversion}: a {self.dtype} array of shape {self.shape} does not convert; "
                "it takes a 0-dimensional array of that kind or a narrower one"
            )
        return self._table.item(self)

    def _shown(self) -> Any:
        """The only element, for a use that cuts no gradient."""
        return untraced(self._table.item, self) if traces else self._table.item(self)

    def __bool__(self) -> bool:
        if self._layout.size != 1:
            raise ValueError(
                f"the truth value of an array of shape {self.shape} is ambiguous; use any or all"
            )
        return bool(self._shown())

    def __index__(self) -> int:
        if self.ndim and self.dtype != dtypes.uint8 and _is_asked_by_bytearray():
            raise BufferError("bytearray: a ROCArray has no buffer; use bytearray(x.tobytes())")
        return int(self._number("index", "iu"))

    def __int__(self) -> int:
        return int(untraced(self._number, "int", "biuf"))

    def __float__(self) -> float:
        return float(self._number("float", "biuf"))

    def __complex__(self) -> complex:
        return complex(self._number("complex", "biufc"))

    def __round__(self, ndigits: int | None = None) -> float:
        """A Python number, as for NumPy's scalars."""
        # NumPy scales before it rounds, which settles a case such as 0.15 the other way.
        nearest = self.round(ndigits) if ndigits and self.dtype.kind in "fV" else self
        rounded: float = round(nearest._number("round", "biuf"), ndigits)
        return rounded

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len: a 0-dimensional array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[ROCArray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool(self._table.any(self == value))

    def __copy__(self) -> ROCArray:
        return self.copy("K")

    def __deepcopy__(self, _memo: object) -> ROCArray:
        return self.copy("K")

    def __reduce__(self) -> Any:
        return self._table.pickled(self)

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    def __dir__(self) -> list[str]:
        """The public names, which completion offers."""
        return [name for name in dir(type(self)) if name[0] != "_" or name.endswith("__")]

    def __repr__(self) -> str:
        return untraced(self._table.array_repr, self)

    def __str__(self) -> str:
        return untraced(self._table.array_str, self)

    def _repr_html_(self) -> str:
        return untraced(self._table.array_html, self)

    def __format__(self, spec: str) -> str:
        return (
            format(self._shown(), spec) if spec and not self.ndim else object.__format__(self, spec)
        )

    # The table sets these itself, which saves each a call.
    __getitem__: ClassVar[Callable[[ROCArray, Any], ROCArray]]
    __setitem__: ClassVar[Callable[[ROCArray, Any, ArrayLike], None]]
    __add__: ClassVar[_Binary]
    __radd__: ClassVar[_Binary]
    __iadd__: ClassVar[_Binary]
    __sub__: ClassVar[_Binary]
    __rsub__: ClassVar[_Binary]
    __isub__: ClassVar[_Binary]
    __mul__: ClassVar[_Binary]
    __rmul__: ClassVar[_Binary]
    __imul__: ClassVar[_Binary]
    __truediv__: ClassVar[_Binary]
    __rtruediv__: ClassVar[_Binary]
    __itruediv__: ClassVar[_Binary]
    __floordiv__: ClassVar[_Binary]
    __rfloordiv__: ClassVar[_Binary]
    __ifloordiv__: ClassVar[_Binary]
    __mod__: ClassVar[_Binary]
    __rmod__: ClassVar[_Binary]
    __imod__: ClassVar[_Binary]
    __pow__: ClassVar[_Binary]
    __rpow__: ClassVar[_Binary]
    __ipow__: ClassVar[_Binary]
    __matmul__: ClassVar[_Binary]
    __rmatmul__: ClassVar[_Binary]
    __imatmul__: ClassVar[_Binary]
    __and__: ClassVar[_Binary]
    __rand__: ClassVar[_Binary]
    __iand__: ClassVar[_Binary]
    __or__: ClassVar[_Binary]
    __ror__: ClassVar[_Binary]
    __ior__: ClassVar[_Binary]
    __xor__: ClassVar[_Binary]
    __rxor__: ClassVar[_Binary]
    __ixor__: ClassVar[_Binary]
    __lshift__: ClassVar[_Binary]
    __rlshift__: ClassVar[_Binary]
    __ilshift__: ClassVar[_Binary]
    __rshift__: ClassVar[_Binary]
    __rrshift__: ClassVar[_Binary]
    __irshift__: ClassVar[_Binary]
    __eq__: ClassVar[_Binary]  # type: ignore[assignment]
    __ne__: ClassVar[_Binary]  # type: ignore[assignment]
    __lt__: ClassVar[_Binary]
    __le__: ClassVar[_Binary]
    __gt__: ClassVar[_Binary]
    __ge__: ClassVar[_Binary]
    __neg__: ClassVar[_Unary]
    __pos__: ClassVar[_Unary]
    __abs__: ClassVar[_Unary]
    __invert__: ClassVar[_Unary]

    def __hash__(self) -> int:
        return self._table.scalar_hash(self)

    def __divmod__(self, other: ArrayLike) -> tuple[ROCArray, ROCArray]:
        return (self // other, self % other) if isinstance(other, OPERANDS) else NotImplemented

    def __rdivmod__(self, other: ArrayLike) -> tuple[ROCArray, ROCArray]:
        if not isinstance(other, OPERANDS):
            return NotImplemented
        return self.__rfloordiv__(other), self.__rmod__(other)


ROCArray.__module__ = "rocarray"
#: What operators take. They leave anything else to its own class.
TYPED = (ROCArray, float, int, complex, np.generic, np.ndarray)
OPERANDS = (*TYPED, list, tuple, range)
